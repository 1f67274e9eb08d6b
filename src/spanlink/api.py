"""The public functions."""

import math
from typing import Any

import numpy as np

from spanlink.arguments import real_number, whole_number
from spanlink.fitted import outcome
from spanlink.hierarchy import Hierarchy
from spanlink.kernels.compile import Array
from spanlink.kernels.workers import Workers
from spanlink.space.inputs import open_space, split_options
from spanlink.spanning.algorithms import find_algorithm
from spanlink.spanning.run import Run
from spanlink.tree.comparison import correlation
from spanlink.tree.dendrogram import linkage_edges


def fit(
    X: Any,
    metric: Any = "euclidean",
    algorithm: str = "exact",
    *,
    min_samples: int = 1,
    max_distance: float | None = None,
    ids: Any = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Hierarchy:
    """Build the single-linkage hierarchy of the rows of ``X``.

    Parameters
    ----------
    X : (rows, columns) array or data frame
        Of any real dtype and layout. It is never changed.
    metric : str
        By SciPy's name.
    algorithm : str
        "exact" is the default at every size.
    min_samples : int
        Above 1, link by HDBSCAN's mutual reachability. It counts the row itself, as in scikit-learn.
    max_distance : float, optional
        Build only the forest up to and including this height, which is faster.
    ids : sequence, optional
        A name for each row, kept as text for exports and saved trees.
    random_state : int or None
        Seeds the search. With "exact" it can only change which of several tied edges is taken.
    n_jobs : int or None
        Threads; by default, one for each core that the process may use. It never changes the result.
    progress : bool or None
        Whether to show a progress bar on stderr; by default, on long runs in a terminal or a notebook.
    **options
        Of the algorithm.
    """
    metric_options, options = split_options(options)
    build = find_algorithm(algorithm, options)
    min_samples = whole_number("min_samples", min_samples, 1)
    seed = None if random_state is None else whole_number("random_state", random_state, 0)
    ceiling = math.inf if max_distance is None else real_number("max_distance", max_distance)
    with Workers(n_jobs, progress) as workers:
        space = open_space(X, metric, metric_options, workers)
        names = None if ids is None else _names(ids, space.n_rows)
        run = Run(space, workers, min_samples, seed, ceiling)
        return Hierarchy(
            **outcome(run, build(run, **options), -math.inf, ceiling),
            n_rows=space.n_rows,
            metric=space.metric.name,
            min_samples=min_samples,
            algorithm=algorithm,
            checksum=space.checksum,
            max_distance=ceiling,
            metric_options=space.metric.options,
            ids=names,
        )


def _names(ids: Any, count: int) -> Array:
    names = np.array([str(name) for name in ids], np.dtypes.StringDType())
    if len(names) != count:
        raise ValueError(f"there are {len(names):,} ids for {count:,} rows")
    return names


def linkage(X: Any, method: str = "single", metric: Any = "euclidean", **keywords: Any) -> Array:
    """What ``scipy.cluster.hierarchy.linkage(X, "single", metric)`` returns. It takes the keywords of ``fit``."""
    if method != "single":
        raise ValueError(f'spanlink does single linkage only, so method must be "single"; got {method!r}')
    return fit(X, metric, **keywords).linkage


def cophenetic_correlation(a: Hierarchy | Array, b: Hierarchy | Array) -> float:
    """Pearson's correlation between two dendrograms' cophenetic distances, over all pairs, in near-linear time.

    Each is a Hierarchy or a linkage matrix. The result is NaN if either puts every pair at the same distance.
    """
    purpose = "a cophenetic correlation"
    first, second = (
        tree.whole_tree(purpose) if isinstance(tree, Hierarchy) else linkage_edges(tree) for tree in (a, b)
    )
    if len(first.weights) != len(second.weights):
        raise ValueError(f"the trees have {len(first.weights) + 1:,} and {len(second.weights) + 1:,} rows")
    return correlation(first, second)
