"""The exactly nearest rows of a space, by the k-d tree where that is faster, and otherwise by the scan."""

import functools

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers
from spanlink.search.kdnearest import nearest_rows, rows_of_points
from spanlink.search.kdtree import build_tree
from spanlink.search.ladder import Ladder
from spanlink.search.nearest import NearestSearch, Neighbours
from spanlink.space.codes.costs import scan_cycles
from spanlink.space.space import Space


class ExactIndex:
    """It keeps what it builds, so that later searches start at once."""

    def __init__(self, space: Space, workers: Workers) -> None:
        self.space, self._tree = space, build_tree(space, workers)
        self._ladder: Ladder | None = None

    def search(self, queries: Space | None, k: int, workers: Workers) -> tuple[Array, Array]:
        """The (rows, k) distances and numbers of the nearest rows, ordered by distance and then by row.

        ``queries`` is a space that this one adopted. Without it, each row is a query for the other rows.
        """
        space, is_own = self.space, queries is None
        if self._tree is not None:
            found = nearest_rows(self._tree, space, k, workers, queries, scan_cycles(len(space), space.axes, k))
            if found is not None:
                return found
        asking = space if queries is None else queries
        shape = (len(asking), min(k + is_own, len(space)))
        lengths, points = np.empty(shape), np.empty(shape, np.int32)
        self._scan(queries, shape[1], workers).of_queries(functools.partial(_put_in_order, lengths, points))
        asking.check()
        if points.min() < 0:
            raise ValueError(f"some {space.metric.name} distances are too large for a float; scale the rows down")
        return rows_of_points(lengths, points, space, asking.point_of, k, is_own, workers)

    def _scan(self, queries: Space | None, k: int, workers: Workers) -> NearestSearch:
        if self._ladder is None:
            self._ladder = Ladder(self.space, self.space.encode(np.random.default_rng(0), workers, 0))
        ladder = asking = self._ladder
        if queries is not None:
            asking = Ladder(
                queries, ladder.wide.coder.encode(queries, np.arange(len(queries), dtype=np.int32), workers)
            )
        return NearestSearch(ladder, np.arange(len(self.space), dtype=np.int32)[::-1], asking, k, workers)


def _put_in_order(lengths: Array, points: Array, found: Neighbours) -> None:
    order = np.lexsort((found.points, found.lengths))
    lengths[found.queries] = np.take_along_axis(found.lengths, order, axis=1)
    points[found.queries] = np.take_along_axis(found.points, order, axis=1)
