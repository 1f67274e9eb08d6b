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
        names is the ids. It is never changed.
    metric : str or function
        By SciPy's or scikit-learn's name; "bits"; "allelic"; "precomputed"; or a function of two rows that numba can
        compile.
    algorithm : str
        "exact" is the default at every size.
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
        Of the algorithm, and of the metric: ``p`` (minkowski), ``V`` (seuclidean), ``VI`` (mahalanobis), ``packed``
        (jaccard, dice), ``missing``, ``max_missing`` and ``unknown_calls`` (allelic).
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
    """What ``scipy.cluster.hierarchy.linkage(X, "single", metric)`` returns. It takes the keywords of ``fit``.

    As in SciPy, ``X`` may be called ``y``, and a 1-D ``X`` is a condensed distance matrix under any metric but "bits".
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

    Each is a Hierarchy or a linkage matrix. The result is NaN if either puts every pair at the same distance.
    """
    purpose = "a cophenetic correlation"
    first, second = (
        tree.whole_tree(purpose) if isinstance(tree, Hierarchy) else linkage_edges(tree) for tree in (a, b)
    )
    return correlation(first, second)
