"""Genie as an estimator."""

from typing import Any, Self

from spanlink.estimators.base import TreeClusterer, within_rows
from spanlink.runtime.arguments import real_number


class Genie(TreeClusterer):
    """Single linkage that keeps the clusters' sizes even (Gagolewski, Bartoszuk and Cena, 2016).

    Parameters
    ----------
    n_clusters, gini_threshold
        As in ``Hierarchy.genie``.
    min_samples, metric, algorithm, random_state, n_jobs
        As in ``spanlink.fit``.
    metric_params, algorithm_params : dict, optional
        Further keywords of ``spanlink.fit``.

    Attributes
    ----------
    labels_ : (n_samples,) int64
        Each row's cluster.
    n_clusters_ : int
        The number of clusters.
    tree_ : Hierarchy
        The tree, from which other clusterings need no refit.
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        gini_threshold: float = 0.3,
        min_samples: int = 1,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "exact",
        algorithm_params: dict[str, Any] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.gini_threshold = gini_threshold
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.algorithm_params = algorithm_params
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of ``X``, and return this estimator. ``y`` is ignored."""
        X = self._checked(X)
        n_clusters = within_rows("n_clusters", self.n_clusters, X)
        threshold = real_number("gini_threshold", self.gini_threshold, 0, 1)
        tree = self._fit_tree(X, within_rows("min_samples", self.min_samples, X))
        self.labels_, self.n_clusters_ = tree.genie(n_clusters, gini_threshold=threshold), n_clusters
        self._keep(X, tree)
        return self
