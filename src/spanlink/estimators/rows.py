"""The rows that an estimator was fitted on, kept to place new ones."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers
from spanlink.search.index import ExactIndex
from spanlink.space.duplicates import checksum
from spanlink.space.inputs import open_space
from spanlink.space.matrix import rounding_error
from spanlink.space.metrics.definition import Metric
from spanlink.space.metrics.names import ON_CATEGORIES, find_metric
from spanlink.space.ownership import is_mapped, owned
from spanlink.space.pairs import row_distances
from spanlink.space.space import Space
from spanlink.space.validation import block_rows


class Closest(NamedTuple):
    """For each new row. Of fitted rows that are equally near, the first."""

    rows: Array
    distances: Array


class FittedRows:
    """Refers to the caller's array, so that a fit copies nothing. Its checksum shows if it has changed since."""

    _estimated: Any = ()  # the options that the metric estimated in the fit, which new rows must not change

    def __init__(self, data: Any, metric: Any, options: dict[str, Any], checksum: str, used: dict[str, Any]) -> None:
        """``options`` are those that were given, and ``used`` are the tree's."""
        self.data, self._metric, self._options, self._checksum = data, metric, options, checksum
        self._estimated = used if used and self.metric.fit else ()
        self._index: ExactIndex | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_index": None}  # it holds addresses

    @property
    def metric(self) -> Metric:
        return find_metric(self._metric, self._options)

    @property
    def options(self) -> dict[str, Any]:
        return self._options | dict(self._estimated)

    def space(self, workers: Workers) -> Space:
        space = open_space(self.data, self._metric, self.options, workers)
        if space.checksum != self._checksum:
            raise ValueError("the array that was fitted has been changed since; fit again, on a copy of it")
        return space

    def closest(self, X: Any, n_jobs: int | None) -> Closest:
        with Workers(n_jobs) as workers:
            if self._index is None:
                self.data = owned(self.data)
                self._index = ExactIndex(self.space(workers), workers)
            elif is_mapped(self.data):
                self.space(workers)  # which checks the rows
            distances, rows = self._index.search(self._index.space.adopt(self._alike(X), workers), 1, workers)
            return Closest(rows[:, 0], distances[:, 0])

    def measure(self, X: Any, workers: Workers) -> Callable[[Array, Array], Array]:
        """The distances from rows of X, or without it from fitted rows, to fitted rows."""
        space = self.space(workers)
        if X is None:
            return functools.partial(row_distances, space, workers=workers)
        return functools.partial(row_distances, space.adopt(self._alike(X), workers), workers=workers, fitted=space)

    def followed_by(self, X: Any, workers: Workers) -> tuple[Any, Space]:
        """All the rows in a new array, and their space."""
        X = self._alike(X)
        # Alone first, so that an error counts rows as the caller does.
        metric = open_space(X, self._metric, self.options, workers).metric
        if sparse.issparse(X):
            data = sparse.vstack([self.data, X], format="csr")
        else:
            data = _stacked(self.data, X, metric.name in ON_CATEGORIES, workers)
        space = open_space(data, self._metric, self.options, workers)
        if checksum(space.hashes[: self.data.shape[0]]) != self._checksum:
            self.space(workers)  # new categories change the old rows' hashes too, so only this can tell
        return data, space

    def _alike(self, X: Any) -> Any:
        if sparse.issparse(self.data):
            return sparse.csr_array(X)
        return X.toarray() if sparse.issparse(X) else X


def _stacked(first: Any, second: Any, are_labels: bool, workers: Workers) -> Array:
    """Labels of different types become objects: as floats, long hashes would lose their last digits."""
    old, new = (
        part.to_numpy(dtype=object) if hasattr(part, "iloc") and part.dtypes.nunique() > 1 else np.asarray(part)
        for part in (first, second)
    )
    dtype = object if are_labels and old.dtype.kind != new.dtype.kind else np.result_type(old, new)
    data = np.empty((len(old) + len(new), old.shape[1]), dtype)
    workers.each_block(lambda rows: np.copyto(data[rows], old[rows]), len(old), 4 * block_rows(old.shape[1]))
    data[len(old) :] = new
    return data


def check_distances(X: Any) -> None:
    """Of a dense or CSR matrix. The messages start with the words that scikit-learn's conventions ask for."""
    values = X.data if sparse.issparse(X) else X
    least = -rounding_error(values)
    if values.min(initial=0) >= least and values.max(initial=0) < np.inf:
        return
    place = np.argmin(np.isfinite(values) & (values >= least))
    row, column = (axis[place] for axis in X.tocoo().coords) if sparse.issparse(X) else divmod(place, X.shape[1])
    found = f"X has {values.flat[place]} at row {row}, column {column}"
    if np.isfinite(values.flat[place]):
        raise ValueError(f"Negative values in data are no distances: {found}; if that is only rounding, clip X at 0")
    raise ValueError(f"NaN and infinity are no distances: {found}; leave such pairs out of a sparse matrix")


def closest_of_distances(X: Any) -> Closest:
    """From (new rows, fitted rows) distances. In a sparse matrix, only what is stored counts."""
    if not sparse.issparse(X):
        return Closest(X.argmin(axis=1), X.min(axis=1).clip(min=0))
    counts = np.diff(X.indptr)
    best = np.lexsort((X.indices, X.data, np.repeat(np.arange(len(counts)), counts)))[X.indptr[:-1][counts > 0]]
    found = Closest(np.zeros(len(counts), np.int64), np.full(len(counts), np.inf))
    found.rows[counts > 0], found.distances[counts > 0] = X.indices[best], X.data[best].clip(min=0)
    return found
