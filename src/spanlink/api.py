"""The public functions."""

import math
from typing import Any

import numpy as np

from spanlink.algorithms import find_algorithm
from spanlink.fitted import outcome
from spanlink.hierarchy import Hierarchy
from spanlink.methods.precomputed import span_precomputed
from spanlink.methods.run import Run
from spanlink.runtime.arguments import whole_number
from spanlink.runtime.capacity import require_memory
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers
from spanlink.space.inputs import open_space, split_options
from spanlink.space.metrics.functions import FUNCTION
from spanlink.space.metrics.names import metric_name
from spanlink.space.validation import MAX_ROWS, as_array, naming_rows
from spanlink.tables.frames import as_data
from spanlink.tree.comparison import correlation
from spanlink.tree.dendrogram import linkage_edges
from spanlink.tree.similarity import find_ceiling

# The least that any fit holds, in bytes. A row has a hash, a point, and an edge both in the forest and in the result.
_ROW_BYTES = 8 + 4 + 16 + 24


def fit(
    X: Any,
    metric: Any = "euclidean",
    algorithm: str = "exact",
    *,
    min_samples: int = 1,
    max_distance: float | None = None,
    min_similarity: float | None = None,
    ids: Any = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Hierarchy:
    """Build the single-linkage hierarchy of the rows of ``X``.

    Parameters
    ----------
    X : (rows, columns) array, tensor, data frame or sparse matrix
        Of any real dtype and layout, or of labels for "hamming" and "allelic". With "precomputed": a square or
        condensed distance matrix, or a sparse graph. In a frame, a column of vectors is the data, and a column of
        names is the ids. A Dask array or frame is fitted on Dask. ``X`` is never changed.
    metric : str or function
        "euclidean", "sqeuclidean", "cosine", "correlation", "cityblock", "chebyshev", "minkowski", "seuclidean",
        "mahalanobis", "braycurtis", "canberra", "jensenshannon", "hamming", "jaccard", "dice" or "haversine", as in
        SciPy and scikit-learn. "bits" counts the bits that differ, and "allelic" the loci. "precomputed" reads the
        distances from ``X``. A function takes two rows, and numba must be able to compile it.
    algorithm : str
        - "exact", the default, gives the exact tree.
        - "approximate" takes about linear time, for millions of rows. The result says which cuts are proven exact.
        - "hnsw-mst", "hnsw-kruskal" and "hnsw-hssl" are the approximate methods of Okkels et al., on an HNSW graph.
        - "vptree-hssl" is their exact baseline, which is slower than "exact".
    min_samples : int
        Above 1, link by HDBSCAN's mutual reachability. It counts the row itself, as in scikit-learn.
    max_distance : float, optional
        Build only the forest up to and including this height, which is faster.
    min_similarity : float, optional
        The same as a similarity, under jaccard, dice, cosine or correlation.
    ids : sequence, optional
        A name for each row, kept as text for exports and saved trees. By default, a frame's index or names.
    random_state : int or None
        Seeds the search. With "exact" it can only change which of several tied edges is taken.
    n_jobs : int or None
        Threads; by default, every core that the process may use, up to OMP_NUM_THREADS. It never changes the result.
    progress : bool or None
        Whether to show a progress bar on stderr; by default, on long runs in a terminal or a notebook.
    **options
        Those of the algorithm and of the metric, listed below.

    Returns
    -------
    Hierarchy
        A tree, or a forest if ``max_distance``, ``min_similarity`` or a disconnected graph leaves rows apart.

    Other Parameters
    ----------------
    effort : float, default 1
        For "approximate". A higher value takes longer, and gives a closer tree with more of it proven.
    max_degree, ef_construction, n_outliers, n_recorded : int
        For the three HNSW algorithms: the settings of the graph, as in ``HNSW``. ``n_outliers=0`` gives a plain graph.
    index : HNSW, optional
        For the same: a graph of ``X`` to use instead of building one.
    layers : "all" or "bottom"
        For "hnsw-mst" and "hnsw-kruskal": the layers whose links the tree starts from.
    ef_search : int
        For "hnsw-hssl": the candidates that each searcher holds back. More give a closer tree, and take longer.
    p : float, default 2
        For "minkowski": the power.
    V, VI : array, optional
        The variances for "seuclidean", and the inverse covariance matrix for "mahalanobis". By default, those of ``X``.
    packed : bool, default False
        For "jaccard" and "dice": whether each integer holds several bits, as from ``numpy.packbits``.
    missing : sequence, optional
        For "allelic": the calls that mean a missing locus, in place of the usual ones such as 0, "-" and "LNF".
    max_missing : float, default 0.1
        For "allelic": the share of its loci that a row may lack. A row that lacks more is an error.
    unknown_calls : "error", "missing" or "allele"
        For "allelic": how to read a call such as "X" or "12?" among numbered alleles.

    Raises
    ------
    ValueError
        If the data or an argument cannot be used. Where particular rows are the cause, it is a ``RowError``.
    MemoryError
        If the job cannot fit in memory.
    """
    metric_options, options = split_options(options)
    build = find_algorithm(algorithm, options)
    min_samples = whole_number("min_samples", min_samples, 1)
    seed = None if random_state is None else whole_number("random_state", random_state, 0)
    ceiling = find_ceiling(metric_name(metric) or FUNCTION, max_distance, min_similarity)
    data = as_data(X, metric, metric_options)
    X, ids = data.rows, data.ids if ids is None else ids
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2 and isinstance(shape[0], int) and shape[0] <= MAX_ROWS:
        require_memory(shape[0] * _ROW_BYTES, f"a tree of {shape[0]:,} rows", "fit fewer rows")
    names = None if ids is None else np.array([str(name) for name in ids], np.dtypes.StringDType())
    with Workers(n_jobs, progress) as workers, naming_rows(names):
        space = open_space(X, metric, metric_options, workers)
        if names is not None and len(names) != space.n_rows:
            raise ValueError(f"there are {len(names):,} ids for {space.n_rows:,} rows")
        run = Run(space, workers, min_samples, seed, ceiling)
        proven_above = 0.0 if span_precomputed(run, algorithm) else build(run, **options)
        return Hierarchy(
            **outcome(run, proven_above, -math.inf, ceiling),
            n_rows=space.n_rows,
            metric=space.metric.name,
            min_samples=min_samples,
            algorithm=algorithm,
            checksum=space.checksum,
            max_distance=ceiling,
            metric_options=space.metric.options,
            ids=names,
        )


def linkage(
    X: Any = None,
    method: str = "single",
    metric: Any = "euclidean",
    optimal_ordering: bool = False,
    *,
    y: Any = None,
    **keywords: Any,
) -> Array:
    """Compute the linkage matrix that ``scipy.cluster.hierarchy.linkage(X, "single", metric)`` returns.

    Parameters
    ----------
    X, y
        The data, as in ``fit``, under either name. As in SciPy, a 1-D array is a condensed distance matrix, unless the
        metric is "bits".
    method, optimal_ordering
        They must be "single" and False.
    metric, **keywords
        As in ``fit``.

    Returns
    -------
    (rows - 1, 4) float64
        For each merge: its two clusters, its height and its number of rows.
    """
    if (X is None) == (y is None):
        raise TypeError("linkage takes its data once, either as X or as y")
    X = y if X is None else X
    if optimal_ordering:
        raise ValueError(
            "optimal_ordering needs every distance at once, so it must be False; for few rows, pass the result to "
            "scipy.cluster.hierarchy.optimal_leaf_ordering"
        )
    if method != "single":
        raise ValueError(f'spanlink does single linkage only, so method must be "single"; got {method!r}')
    X = as_data(X, metric, split_options(keywords)[0])
    shape = X.rows.shape if hasattr(X.rows, "shape") else as_array(X.rows).shape
    if len(shape) == 1 and metric_name(metric) != "bits":
        metric, keywords = "precomputed", split_options(keywords)[1]
    return fit(X, metric, **keywords).linkage


def cophenetic_correlation(a: Hierarchy | Array, b: Hierarchy | Array) -> float:
    """Pearson's correlation between two dendrograms' cophenetic distances, over all pairs, in near-linear time.

    Parameters
    ----------
    a, b : Hierarchy or linkage matrix
        Two trees of the same rows, in the same order. A forest is an error.

    Returns
    -------
    float
        NaN if either tree puts every pair at the same distance.
    """
    purpose = "a cophenetic correlation"
    first, second = (
        tree.whole_tree(purpose) if isinstance(tree, Hierarchy) else linkage_edges(tree) for tree in (a, b)
    )
    return correlation(first, second)
