"""The rows that an estimator was fitted on, kept to place new ones."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from spanlink.fitted import outcome
from spanlink.hierarchy import Hierarchy
from spanlink.index.closest import Closest, ClosestIndex
from spanlink.kernels.workers import Workers
from spanlink.space.duplicates import checksum
from spanlink.space.inputs import open_space
from spanlink.space.space import Space
from spanlink.spanning.insertion import insert
from spanlink.spanning.run import Run
from spanlink.tree.fold import Edges


class FittedRows:
    """Refers to the caller's array, so that a fit copies nothing. The tree's checksum shows if it has changed since."""

    def __init__(self, data: Any, metric: Any, tree: Hierarchy) -> None:
        self.data, self.metric, self.tree = data, metric, tree
        self._index: ClosestIndex | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_index": None}  # it holds addresses

    def space(self, data: Any, workers: Workers) -> Space:
        """Of some data that starts with the fitted rows."""
        space = open_space(data, self.metric, self.tree.metric_options, workers)
        if checksum(space.hashes[: self.tree.n_rows]) != self.tree.checksum:
            raise ValueError("the array that was fitted has been changed since; fit again, on a copy of it")
        return space

    def closest(self, X: Any, n_jobs: int | None) -> Closest:
        with Workers(n_jobs) as workers:
            if self._index is None:
                # The index is not checked again, so it needs rows that stay as they are.
                is_fixed = not sparse.issparse(self.data) and not self.data.flags.writeable
                data = self.data if is_fixed else self.data.copy()
                self._index, self.data = ClosestIndex(self.space(data, workers), workers), data
            return self._index.search(X, workers)

    def followed_by(self, X: Any, workers: Workers) -> tuple[Any, Space]:
        """All the rows, and their space."""
        if sparse.issparse(self.data) or sparse.issparse(X):
            data = sparse.vstack([sparse.csr_array(self.data), sparse.csr_array(X)], format="csr")
        else:
            are_alike = (self.data.dtype.kind in "biuf") == (X.dtype.kind in "biuf")
            data = np.concatenate([self.data, X], dtype=None if are_alike else object)
        return data, self.space(data, workers)

    def extended(self, space: Space, workers: Workers, seed: int | None) -> Hierarchy:
        """The tree, with the rest of that space's rows inserted."""
        tree = self.tree
        run = Run(space, workers, 1, seed, tree.max_distance)
        run.forest.add(Edges(space.point_of[tree.edges], tree.heights))
        insert(run, int(space.point_of[: tree.n_rows].max()) + 1)
        edges = outcome(run, tree.exact_above, tree.exact_below, tree.max_distance)
        return replace(tree, **edges, n_rows=space.n_rows, checksum=space.checksum)


def closest_of_distances(X: Any) -> Closest:
    """From (new rows, fitted rows) distances. In a sparse matrix, only what is stored counts."""
    values = X.data if sparse.issparse(X) else X
    if not values.min(initial=0) >= 0:
        raise ValueError("precomputed distances must not be negative or NaN")
    if not sparse.issparse(X):
        return Closest(X.argmin(axis=1), X.min(axis=1))
    counts = np.diff(X.indptr)
    best = np.lexsort((X.indices, values, np.repeat(np.arange(len(counts)), counts)))[X.indptr[:-1][counts > 0]]
    found = Closest(np.zeros(len(counts), np.int64), np.full(len(counts), np.inf))
    found.rows[counts > 0], found.distances[counts > 0] = X.indices[best], values[best]
    return found
