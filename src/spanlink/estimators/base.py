"""What the estimators share: scikit-learn's input conventions, the call to ``fit``, and ``predict``."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from spanlink.api import fit
from spanlink.estimators.rows import FittedRows, check_distances, closest_of_distances
from spanlink.hierarchy import Hierarchy
from spanlink.runtime.arguments import whole_number
from spanlink.runtime.compile import Array
from spanlink.space.inputs import split_options
from spanlink.space.metrics.bits import as_words
from spanlink.space.metrics.names import ON_CATEGORIES, metric_name
from spanlink.space.validation import as_rows, is_sparse
from spanlink.tables.frames import as_data
from spanlink.tables.request import Data
from spanlink.tree.cuts import NOISE

_EXACT = ("auto", "brute", "kd_tree", "ball_tree")  # scikit-learn's algorithms
_ON_SPARSE = ("euclidean", "cosine", "jaccard", "precomputed")


class TreeClusterer(ClusterMixin, BaseEstimator):
    metric: Any
    metric_params: dict[str, Any] | None
    algorithm: str
    algorithm_params: dict[str, Any] | None
    random_state: Any
    n_jobs: int | None

    tree_: Hierarchy
    labels_: Array
    _rows: FittedRows | None  # None for precomputed distances
    _columns: list[str] | None = None  # of a frame, those that were clustered
    _reach: Any = math.inf  # for all fitted rows, or for each: a new row must be nearer than this to take its label

    def predict(self, X: Any) -> Array:
        """The label of each row's exactly nearest fitted row, or -1 if it is too far away to be in that cluster.

        With ``metric="precomputed"``, X holds each new row's distances to the fitted ones.
        """
        check_is_fitted(self, "tree_")
        rows, is_reached = self._closest(self._checked(X, reset=False))
        return np.where(is_reached, self.labels_[rows], NOISE)

    def _closest(self, X: Any, reach: Any = None) -> tuple[Array, Array]:
        """Each row's nearest fitted row, and whether it is within that row's reach, or within the one given."""
        rows, distances = closest_of_distances(X) if self._rows is None else self._rows.closest(X, self.n_jobs)
        return rows, distances < np.broadcast_to(self._reach if reach is None else reach, self.labels_.shape)[rows]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._metric_name in _ON_SPARSE
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._metric_name == "precomputed"
        tags.input_tags.allow_nan = self._metric_name == "allelic"
        return tags

    @property
    def _metric_name(self) -> str | None:
        return metric_name(self.metric)

    def _checked(self, X: Any, reset: bool = True, copy: bool = False) -> Any:
        """Masked and non-finite values are left to ``as_rows`` and the space, whose errors say where they are."""
        if np.ma.is_masked(X):
            as_rows(X)
        data = as_data(X, self.metric, self._metric_options(), None if reset else self._columns)
        if reset:
            self._columns = data.columns if hasattr(X, "columns") else None
        are_labels = self._metric_name in ON_CATEGORIES
        if are_labels or hasattr(X, "iloc") or not (data.columns and data.columns[1:] and data.columns == X.columns):
            X = data.rows  # or else scikit-learn reads the frame, and notes its names
        if self._metric_name == "bits" and not is_sparse(X):
            X = as_words(X)
        checks = {"accept_sparse": "csr", "dtype": None if are_labels else "numeric", "ensure_all_finite": False}
        if self._metric_name == "precomputed":
            check_distances(check_array(X, **checks))
        # In a frame of labels, each column keeps its own type.
        X = validate_data(self, X, reset=reset, skip_check_array=are_labels and hasattr(X, "iloc"), **checks)
        return X.copy() if copy else X

    def _keywords(self, min_samples: int = 1) -> dict[str, Any]:
        """Those of ``fit``, but for the metric's."""
        algorithm = "exact" if self.algorithm in _EXACT else self.algorithm
        seed = self.random_state
        seed = int(seed.randint(2**31 - 1)) if isinstance(seed, np.random.RandomState) else seed
        own = {"min_samples": min_samples, "ids": None, "random_state": seed, "n_jobs": self.n_jobs}
        if taken := own.keys() & (self.algorithm_params or {}):
            raise ValueError(f"algorithm_params has {min(taken)!r}, which is not an option of any algorithm")
        return {"algorithm": algorithm, **own, **(self.algorithm_params or {})}

    def _metric_options(self) -> dict[str, Any]:
        options, others = split_options(self.metric_params or {})
        if others:
            raise ValueError(f"metric_params has {next(iter(others))!r}, which is not an option of any metric")
        return options

    def _fit_tree(self, X: Any, min_samples: int) -> Hierarchy:
        return fit(Data(X), self.metric, **self._metric_options(), **self._keywords(min_samples))

    def _keep(self, X: Any, tree: Hierarchy, checksum: str | None = None) -> None:
        """``checksum`` is that of X, if the tree was fitted on something else."""
        self.tree_ = tree
        rows = FittedRows(X, self.metric, self._metric_options(), checksum or tree.checksum, tree.metric_options)
        self._rows = None if self._metric_name == "precomputed" else rows


def clusters_below(tree: Hierarchy, height: float) -> int:
    """How many clusters there are when links of this height or more are cut, as scikit-learn cuts them."""
    below = math.nextafter(height, 0) if height < math.inf else height
    return tree.n_rows - (tree.merges_at(distance=below) if height else 0)


def within_rows(name: str, value: Any, X: Any) -> int:
    """Checked before the fit, which may be long."""
    if whole_number(name, value, 1) > X.shape[0]:
        raise ValueError(f"{name} is {value}, which is more than the rows of X: n_samples={X.shape[0]}")
    return int(value)
