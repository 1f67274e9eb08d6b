"""HDBSCAN as an estimator."""

import functools
import math
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from spanlink.estimators.base import TreeClusterer, clusters_below, within_rows
from spanlink.estimators.rows import FittedRows
from spanlink.runtime.arguments import whole_number
from spanlink.runtime.buckets import buckets
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers, spans
from spanlink.tree.cuts import NOISE, with_noise_assigned
from spanlink.tree.fold import Edges
from spanlink.tree.membership import membership_vectors
from spanlink.tree.selection import Selection, details
from spanlink.tree.similarity import checked_distance

_PAIRS = 2**20  # measured at a time


class HDBSCAN(TreeClusterer):
    """Takes the place of ``sklearn.cluster.HDBSCAN``, and can ``predict``.

    Parameters
    ----------
    min_cluster_size, cluster_selection_epsilon, max_cluster_size, cluster_selection_method, allow_single_cluster
        As in ``Hierarchy.hdbscan``.
    min_samples : int, optional
        Counts the row itself, unless X is a sparse graph that stores no diagonal. By default, ``min_cluster_size``.
    metric, algorithm, random_state, n_jobs
        As in ``spanlink.fit``. scikit-learn's algorithms all mean "exact".
    metric_params, algorithm_params : dict, optional
        Further keywords of ``spanlink.fit``.
    store_centers : None, "centroid", "medoid" or "both"
        Both weigh rows by their probabilities. A medoid takes every distance within its cluster.
    copy : bool
        Whether to keep a copy of X for ``predict``, and not X itself. X is never changed.
    assign_noise : bool
        Give each noise row the cluster that the tree joins it to first, and each new row that of its nearest row.
    alpha, leaf_size, prediction_data
        ``alpha`` must be 1. The others have no effect: every fitted model can place new rows.

    Attributes
    ----------
    labels_, probabilities_, outlier_scores_ : (n_samples,)
        Each row's cluster or -1, its strength of membership, and its GLOSH score, as in ``Details``.
    centroids_, medoids_ : (n_clusters, n_features)
        The centres that ``store_centers`` asked for.
    tree_ : Hierarchy
        The tree, from which other clusterings need no refit.
    """

    # For pickles that were saved without them.
    assign_noise = prediction_data = False
    _member_reach: Array | None = None  # where ``assign_noise`` has lifted the reach of ``predict``, what it was

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = False,
        *,
        assign_noise: bool = False,
        prediction_data: bool = False,
        algorithm_params: dict[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.assign_noise = assign_noise
        self.prediction_data = prediction_data
        self.algorithm_params = algorithm_params
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of ``X``, and return this estimator. ``y`` is ignored."""
        least = whole_number("min_cluster_size", self.min_cluster_size, 2)
        selection = Selection(
            self.cluster_selection_method,
            self.cluster_selection_epsilon,
            self.max_cluster_size,
            self.allow_single_cluster,
        )
        if self.alpha != 1:
            raise ValueError(f"spanlink does not scale distances, so alpha must be 1; got {self.alpha!r}")
        if self.store_centers not in (None, "centroid", "medoid", "both"):
            raise ValueError(f'store_centers must be None, "centroid", "medoid" or "both"; got {self.store_centers!r}')
        if self.store_centers and self._metric_name == "precomputed":
            raise ValueError('store_centers needs the rows, so it cannot be used with metric="precomputed"')
        X = self._checked(X, copy=self.copy is True and self._metric_name != "precomputed")
        min_samples = within_rows("min_samples", least if self.min_samples is None else self.min_samples, X)
        if self._metric_name == "precomputed" and sparse.issparse(X) and not _stores_diagonal(X):
            min_samples += 1  # scikit-learn counts a row's stored values, and ``fit`` counts the row itself too
        self._keep(X, self._fit_tree(X, min_samples))
        found = details(self.tree_.condensed(least), selection)
        self.labels_, self.probabilities_, self.outlier_scores_, self._reach = found
        if self._rows is not None and self.store_centers in ("centroid", "both"):
            self.centroids_ = self._centroids(X)
        if self._rows is not None and self.store_centers in ("medoid", "both"):
            self.medoids_ = (X if sparse.issparse(X) else np.asarray(X))[self._medoids(self._rows)]
        self._member_reach = self._reach if self.assign_noise else None
        if self.assign_noise:
            self.labels_, self._reach = with_noise_assigned(self.labels_, self.tree_.edges), math.inf
        return self

    def membership_vectors(self, X: Any = None) -> Array:
        """Each row's shares in the clusters, which sum to 1, for the new rows X or else for the fitted ones.

        A new row that is near enough to a cluster takes the label and the strength of its nearest fitted row. With
        ``metric="precomputed"``, X is needed, and holds each row's distances to the fitted ones.
        """
        check_is_fitted(self, "tree_")
        reach = self._reach if self._member_reach is None else self._member_reach
        labels = fitted_labels = np.where(reach > 0, self.labels_, NOISE)
        strengths, edges = self.probabilities_, Edges(self.tree_.edges, self.tree_.heights)
        if self._rows is None and (X is None or sparse.issparse(X)):
            raise ValueError(
                'with metric="precomputed", pass each row\'s distances to the fitted rows as a dense array'
            )
        if X is not None:
            X = self._checked(X, reset=False)
            nearest, is_reached = self._closest(X, reach)
            labels, strengths = np.where(is_reached, labels[nearest], NOISE), strengths[nearest] * is_reached
        with Workers(self.n_jobs) as workers:
            measure = functools.partial(_looked_up, X) if self._rows is None else self._rows.measure(X, workers)
            return membership_vectors(edges, fitted_labels, labels, strengths, measure)

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """The labels of DBSCAN's clusters, without their border rows.

        As in scikit-learn, links of ``cut_distance`` or more are cut. Clusters under ``min_cluster_size`` are noise.
        """
        check_is_fitted(self, "tree_")
        count = clusters_below(self.tree_, checked_distance("cut_distance", cut_distance, self.tree_.metric))
        return self.tree_.cut(count, min_cluster_size=min_cluster_size)

    def _centroids(self, X: Any) -> Array:
        rows = np.flatnonzero(self.labels_ != NOISE)
        labels, weights = self.labels_[rows], self.probabilities_[rows]
        shares = weights / np.bincount(labels, weights)[labels]
        centroids = sparse.csr_array((shares, (labels, rows)), shape=(self.labels_.max() + 1, X.shape[0])) @ X
        return centroids.toarray() if sparse.issparse(centroids) else centroids

    def _medoids(self, fitted: FittedRows) -> Array:
        members, starts = buckets(self.labels_, self.labels_.max() + 1)
        medoids = np.empty(len(starts) - 1, np.int64)
        with Workers(self.n_jobs) as workers:
            space = fitted.space(workers)
            for label in range(len(medoids)):
                rows = members[starts[label] : starts[label + 1]]
                points, firsts, copies = np.unique(space.point_of[rows], return_index=True, return_inverse=True)
                weights, totals = np.bincount(copies, self.probabilities_[rows]), np.empty(len(points))
                for part in spans(len(points), max(1, _PAIRS // len(points))):
                    pairs = np.stack(np.broadcast_arrays(points[part, None], points), axis=-1).reshape(-1, 2)
                    totals[part] = space.distances(pairs, workers).reshape(-1, len(points)) @ weights
                medoids[label] = rows[firsts[totals.argmin()]]
        return medoids


def _looked_up(distances: Array, rows: Array, others: Array) -> Array:
    return distances[rows, others].clip(min=0)


def _stores_diagonal(graph: Any) -> bool:
    rows, columns = graph.tocoo().coords
    count = len(np.unique(rows[rows == columns]))
    if 0 < count < min(graph.shape):
        raise ValueError(
            f"X stores the distance to itself of only {count:,} of its {graph.shape[0]:,} rows, so min_samples would "
            "count some rows and not others; store it for all of them, with X.setdiag(0)"
        )
    return count > 0
