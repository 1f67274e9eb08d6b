"""Deduplication: go through the points by rank, and keep each one that has no kept point within the threshold.

A dropped point's *survivor* is the nearest of the kept points that rank before it. Only points of one component of the
forest at the threshold can be that close, so each component is settled alone: its first half, then the nearest kept
point of that half for each point of the second half, and then the second half. Every point thus meets only kept points,
and no pairs are listed, so the memory is linear however many pairs are close.
"""

from typing import Any, NamedTuple

import numpy as np

from spanlink.methods.exact import mend
from spanlink.methods.precomputed import span_precomputed
from spanlink.methods.run import Run
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.units import Units, share, take
from spanlink.runtime.workers import Workers
from spanlink.search.ladder import Ladder
from spanlink.search.nearest import NearestSearch, Neighbours
from spanlink.space.codes.coder import Codes
from spanlink.space.graph import GraphSpace
from spanlink.space.rows import distance
from spanlink.tree.dendrogram import components
from spanlink.tree.fold import Edges

_MEASURED = 256  # points that are settled by true distances alone. Their pairs cost about as much as starting a search.
_OWN_CODES = 2**13  # points of a component that repay fitting codes to it
_NONE = -1


class Survivors(NamedTuple):
    """By point. A kept point is its own survivor, at 0. Until a point is settled, it has the best one so far."""

    points: Array
    lengths: Array


def find_survivors(run: Run, ranked: Array) -> Survivors:
    """``ranked`` lists all points, from the one to keep first. The threshold is the run's ceiling."""
    space, size = run.space, len(run.space)
    found = Survivors(np.full(size, _NONE, np.int32), np.full(size, np.inf))
    if isinstance(space, GraphSpace):
        _settle_graph(space, run.ceiling, ranked, found)
        return found
    labels = _components(run)[ranked]
    points, sizes = ranked[np.argsort(labels, kind="stable")], np.bincount(labels)
    stretches = np.column_stack([np.cumsum(sizes) - sizes, np.cumsum(sizes)])
    _settle_short(run, points, stretches[sizes <= _MEASURED], found, run.workers)

    run.workers.progress.stage("choosing rows", sizes[sizes > _MEASURED].sum())
    # The many searches get threads without a progress bar of their own.
    with Workers(run.workers.threads) as quiet:
        if (is_shared := (sizes > _MEASURED) & (sizes < _OWN_CODES)).any():
            halving = _Halving(run, points[np.repeat(is_shared, sizes)], found, quiet)
            for count, stop in zip(sizes[is_shared], np.cumsum(sizes[is_shared]), strict=True):
                halving.settle(int(stop - count), int(stop))
        for start, stop in stretches[sizes >= _OWN_CODES].tolist():
            _Halving(run, points[start:stop], found, quiet).settle(0, stop - start)
    space.check()
    return found


def _components(run: Run) -> Array:
    """Only the cut at the ceiling has to be exact, which spares the search all pairs within a cluster."""
    if not span_precomputed(run, "exact"):
        mend(run, Edges.join([]), run.ceiling)
    edges = run.forest.edges
    return components(edges.ends[edges.weights <= run.ceiling], len(run.space))


def _settle_short(run: Run, points: Array, stretches: Array, found: Survivors, workers: Workers | None) -> None:
    """Settle (count, 2) stretches of points, by the true distances from their kept points."""
    record, threshold = run.space.record, run.ceiling
    share(workers, lambda units: _measure(units, record, points, stretches, threshold, found), len(stretches))


class _Halving:
    """Settles stretches of some points, each of which is in the order of rank."""

    def __init__(self, run: Run, points: Array, found: Survivors, workers: Workers) -> None:
        self._run, self._points, self._found, self._workers = run, points, found, workers
        self._codes: Codes = run.encode(points)

    def settle(self, start: int, stop: int) -> None:
        """The stretch must have met the kept points before it."""
        run, points = self._run, self._points[start:stop]
        if len(points) <= _MEASURED:
            _settle_short(run, self._points, np.array([[start, stop]]), self._found, None)
        elif (self._found.points[points] == _NONE).any():
            middle = (start + stop) // 2
            self.settle(start, middle)
            first = self._points[start:middle]
            self._meet(start + np.flatnonzero(self._found.points[first] == first), np.arange(middle, stop))
            self.settle(middle, stop)
            return
        run.workers.progress.advance(len(points))

    def _meet(self, kept: Array, later: Array) -> None:
        """Offer each later point the nearest of some kept points. Both are given as code rows."""
        if not len(kept):
            return
        # Of two that are equally near, the search takes the later position.
        codes, found = self._codes.take(np.append(kept[::-1], later), self._workers), self._found
        count, ladder = len(codes), Ladder(self._run.space, codes)
        sides = np.repeat(np.array([0, 1], np.int8), [len(kept), len(later)])
        bounds = np.where(sides, np.minimum(found.lengths[codes.points], self._run.ceiling), -1)

        def offer(nearest: Neighbours) -> None:
            is_nearer = nearest.lengths[:, 0] < found.lengths[nearest.queries]
            queries = nearest.queries[is_nearer]
            found.points[queries], found.lengths[queries] = nearest.points[is_nearer, 0], nearest.lengths[is_nearer, 0]

        search = NearestSearch(ladder, np.arange(count, dtype=np.int32), ladder, 1, self._workers)
        search.of_members(bounds, np.array([[0, len(kept)], [len(kept), count]]), sides, False, offer)
        self._run.counters.update(search.counters)


def _settle_graph(graph: GraphSpace, threshold: float, ranked: Array, found: Survivors) -> None:
    """A graph lists its close pairs already."""
    is_close = graph.lengths <= threshold
    earlier, later = np.sort(np.argsort(ranked)[graph.ends[is_close]], axis=1).T
    order = np.lexsort((later, earlier))
    _follow_edges(ranked[earlier[order]], ranked[later[order]], graph.lengths[is_close][order], found)
    kept = np.flatnonzero(found.points == _NONE)
    found.points[kept], found.lengths[kept] = kept, 0


@jitable
def _offer(found: Survivors, point: int, kept: int, length: float) -> None:
    if length < found.lengths[point]:
        found.points[point], found.lengths[point] = kept, length


@kernel
def _follow_edges(earlier: Array, later: Array, lengths: Array, found: Survivors) -> None:
    """The edges are in the order of their earlier ends' ranks."""
    for edge in range(len(lengths)):
        if found.points[earlier[edge]] == _NONE:
            _offer(found, as_int64(later[edge]), as_int64(earlier[edge]), lengths[edge])


@kernel
def _measure(units: Units, space: Any, points: Array, stretches: Array, threshold: float, found: Survivors) -> None:
    while True:
        unit = take(units)
        if unit < 0:
            break
        for place in range(stretches[unit, 0], stretches[unit, 1]):
            kept = as_int64(points[place])
            if found.points[kept] != _NONE:
                continue
            found.points[kept], found.lengths[kept] = kept, 0.0
            for later in points[place + 1 : stretches[unit, 1]]:
                length = distance(space, as_int64(later), space, kept)
                if length <= threshold:
                    _offer(found, as_int64(later), kept, length)
