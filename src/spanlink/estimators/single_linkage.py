"""Single linkage as an estimator."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_memory

from spanlink.api import fit
from spanlink.estimators.base import TreeClusterer, clusters_below, within_rows
from spanlink.fitted import check_function, outcome
from spanlink.hierarchy import Hierarchy
from spanlink.methods.insertion import insert
from spanlink.methods.run import Run
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers
from spanlink.space.inputs import open_space
from spanlink.space.metrics.names import find_metric
from spanlink.space.space import Space
from spanlink.tables.request import Data
from spanlink.tree.dendrogram import merges
from spanlink.tree.fold import Edges
from spanlink.tree.similarity import checked_distance

# An insertion compares all of new x all pairs, and a fit half of all x all, but with shorter codes and a better draft.
_REFIT_SHARE = 1 / 8


class SingleLinkage(TreeClusterer):
    """Takes the place of ``AgglomerativeClustering(linkage="single")``, and can ``predict`` and ``partial_fit``.

    Parameters
    ----------
    n_clusters : int or None
        The number of clusters, or None if ``distance_threshold`` is given.
    distance_threshold : float, optional
        As in scikit-learn, links of this length or more are cut.
    metric, algorithm, random_state, n_jobs
        As in ``spanlink.fit``.
    metric_params, algorithm_params : dict, optional
        Further keywords of ``spanlink.fit``.
    connectivity : (n_samples, n_samples) matrix, or a function of X that returns one, optional
        Only the pairs that it marks may be linked.
    memory : str or joblib.Memory, optional
        Where to cache trees.
    linkage, compute_full_tree, compute_distances
        ``linkage`` must be "single". The whole tree and its distances are always computed.

    Attributes
    ----------
    labels_ : (n_samples,) int64
        Each row's cluster.
    n_clusters_, n_leaves_, n_connected_components_ : int
        The numbers of clusters, of rows, and of components in the tree.
    children_, distances_ : (n_samples - 1, 2) and (n_samples - 1,)
        The two nodes of each merge and its height, as in scikit-learn.
    merged_ : dict
        For each cluster in which the last ``partial_fit`` joined earlier ones, their labels.
    tree_ : Hierarchy
        The tree, from which other clusterings need no refit.
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "single",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "exact",
        algorithm_params: dict[str, Any] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.algorithm_params = algorithm_params
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of ``X``, and return this estimator. ``y`` is ignored."""
        X = self._checked(X)
        self._check_level(X)
        build = check_memory(self.memory).cache(fit)
        checksum = None
        if self.connectivity is None:
            tree = build(Data(X), self.metric, **self._metric_options(), **self._keywords())
        else:
            graph, checksum = self._graph(X)
            tree = build(graph, "precomputed", **self._keywords())
        self._next_label = 0
        self._label(tree, np.empty(0, np.int64))
        self._keep(X, tree, checksum)
        return self

    def _takes_rows(self) -> bool:
        if self._metric_name == "precomputed" or self.connectivity is not None:
            raise AttributeError('partial_fit needs rows, and works with neither metric="precomputed" nor connectivity')
        return True

    @available_if(_takes_rows)
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows of ``X`` after the fitted ones, and return this estimator. ``y`` is ignored.

        What was exact stays exact, and the clusters keep their labels.
        """
        if not hasattr(self, "tree_"):
            return self.fit(copy.deepcopy(X))  # callers often refill one buffer
        fitted, metric = self._rows, find_metric(self.metric, self._metric_options())
        if fitted is None or self.tree_.metric != metric.name or fitted.metric != metric:
            raise ValueError(
                "metric, metric_params or connectivity has changed since the fit, and one tree cannot mix two kinds of "
                "distance; set it back, or call fit"
            )
        X = self._checked(X, reset=False)
        with Workers(self.n_jobs) as workers:
            data, space = fitted.followed_by(X, workers)
            check_function(self.tree_, space, workers)
            self._check_level(data)
            if X.shape[0] > _REFIT_SHARE * data.shape[0]:
                tree = fit(Data(data), self.metric, **fitted.options, **self._keywords())
            else:
                tree = _extended(self.tree_, space, workers, self._keywords()["random_state"])
        self._label(tree, self.labels_)
        self._keep(data, tree)
        return self

    def _check_level(self, X: Any) -> None:
        if self.linkage != "single":
            raise ValueError(f'spanlink does single linkage only, so linkage must be "single"; got {self.linkage!r}')
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("set exactly one of n_clusters and distance_threshold, and the other to None")
        if self.distance_threshold is None:
            within_rows("n_clusters", self.n_clusters, X)
        else:
            checked_distance("distance_threshold", self.distance_threshold, self._metric_name or "")

    def _label(self, tree: Hierarchy, previous: Array) -> None:
        reach = math.inf if self.distance_threshold is None else self.distance_threshold
        count = self.n_clusters or clusters_below(tree, reach)
        self.labels_ = np.asarray(tree.cut(count, previous=previous, next_label=self._next_label))
        self.merged_ = tree.merged(previous, self.labels_)
        self._reach, self._next_label = reach, max(self._next_label, int(self.labels_.max()) + 1)
        self.n_clusters_, self.n_leaves_, self.n_connected_components_ = count, tree.n_rows, tree.n_components
        self.children_, self.distances_ = np.sort(merges(tree.edges, tree.n_rows)[0]), tree.heights.copy()

    def _graph(self, X: Any) -> tuple[Any, str]:
        """The distances of the pairs that ``connectivity`` marks, and the checksum of X."""
        marks = sparse.csr_array(self.connectivity(X) if callable(self.connectivity) else self.connectivity)
        if marks.shape != (X.shape[0], X.shape[0]):
            raise ValueError(f"connectivity has shape {marks.shape}, but X has {X.shape[0]:,} rows")
        pairs = np.column_stack(marks.nonzero())
        with Workers(self.n_jobs) as workers:
            space = open_space(X, self.metric, self._metric_options(), workers)
            lengths = space.distances(space.point_of[pairs], workers)
        return sparse.csr_array((lengths, tuple(pairs.T)), shape=marks.shape), space.checksum


def _extended(tree: Hierarchy, space: Space, workers: Workers, seed: int | None) -> Hierarchy:
    """A tree over a space's first rows, with the rest inserted."""
    run = Run(space, workers, 1, seed, tree.max_distance)
    run.forest.add(Edges(space.point_of[tree.edges], tree.heights))
    insert(run, int(space.point_of[: tree.n_rows].max()) + 1)
    space.check()
    edges = outcome(run, tree.exact_above, tree.exact_below, tree.max_distance)
    return replace(tree, **edges, n_rows=space.n_rows, checksum=space.checksum)
