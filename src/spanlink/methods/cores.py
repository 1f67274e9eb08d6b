"""Core distances: each point's distance to its ``min_samples``-th nearest row, counting its own rows.

Any neighbours of a point bound its core distance from above, and the search for the nearest makes the bound exact. Only
that one number is kept for each point, with a few neighbours that give the tree a good start.
"""

import math
import threading

import numpy as np

from spanlink.methods.run import Run
from spanlink.runtime.compile import Array, as_int64, kernel
from spanlink.runtime.heaps import Heaps, precedes, replace_least
from spanlink.runtime.workers import spans
from spanlink.search.groups import groups_to_skip
from spanlink.search.ladder import Ladder, Outcome
from spanlink.search.nearest import NearestSearch, Neighbours
from spanlink.search.plan import Unit
from spanlink.search.violations import Question, Violations
from spanlink.space.codes.coder import Codes
from spanlink.tree.dendrogram import LeafOrder
from spanlink.tree.fold import Edges

_KEPT, _OFFERED = 12, 4  # neighbours of a point, and those of them whose edges are folded in
MOST_LISTED = 256  # neighbours that a rough search lists. For more, the exact search costs less.
_SHARE_AT_ONCE = 0.99  # of the points. The highest bounds would raise the thresholds between whole clusters.
_ROOM_PER_NEIGHBOUR = 8  # pairs
_MEASURED = 2**15  # neighbours in a unit of work


def core_distances(lengths: Array, counts: Array, min_samples: int) -> Array:
    """From the distances and row counts of (queries, neighbours) points in any order, among them the query itself."""
    if lengths.shape[1] >= min_samples and counts.max(initial=1) == 1:
        return np.partition(lengths, min_samples - 1, axis=1)[:, min_samples - 1]
    order = np.argsort(lengths, axis=1)
    is_enough = np.cumsum(np.take_along_axis(counts, order, axis=1), axis=1) >= min_samples
    return np.where(is_enough, np.take_along_axis(lengths, order, axis=1), np.inf).min(axis=1)


def lowest_heights(tree: Edges, size: int) -> Array:
    """Of each point's edges under mutual reachability. None is below the point's core distance."""
    heights = np.full(size, np.inf)
    np.minimum.at(heights, tree.ends.ravel(), np.repeat(tree.weights, 2))
    return heights


class Cores:
    """Upper ``bounds`` on the core distances of a run's points."""

    def __init__(self, run: Run, bounds: Array | None = None) -> None:
        self._run, self._counts, size = run, run.space.counts, len(run.space)
        self.needed = min(run.min_samples, size) - 1  # other points, at most
        self.bounds = np.full(size, np.inf) if bounds is None else bounds
        self.bounds[self._counts >= run.min_samples] = 0
        shape = (size, _KEPT)
        self._points, self._lengths = np.full(shape, -1, np.int32), np.full(shape, np.inf)

    def learn(self, points: Array, neighbours: Array, linked: int) -> Edges:
        """Measure (points, neighbours) other points, or -1 for none. Returns the edges to the first ``linked``."""
        space, lengths = self._run.space, np.zeros((len(points), 1 + neighbours.shape[1]))
        listed = np.column_stack([points, neighbours])

        def measure(part: slice) -> None:
            own, others = np.broadcast_arrays(listed[part, :1], listed[part, 1:])
            found = space.measure(np.column_stack([own.ravel(), np.where(others < 0, own, others).ravel()]))
            lengths[part, 1:] = np.where(others < 0, np.inf, found.reshape(own.shape))
            self.take(Neighbours(points[part], lengths[part], listed[part]))

        self._run.workers.each_block(measure, len(points), 1 + _MEASURED // (8 * listed.shape[1]))
        space.check()
        return edges_to(points, listed[:, 1 : 1 + linked], lengths[:, 1 : 1 + linked])

    def mirror(self) -> None:
        """A point is also a neighbour of its own neighbours, whose search may have missed it."""
        if self.needed > _KEPT:
            return
        _mirror(self._points, self._lengths)

        def take(part: slice) -> None:
            self.take(_with_themselves(np.r_[part], self._lengths[part], self._points[part]))

        self._run.workers.each(take, spans(len(self.bounds), _MEASURED // _KEPT))

    def make_exact(self, ladder: Ladder, order: LeafOrder, is_wanted: Array, guesses: bool) -> None:
        """For the wanted points, unless above the ceiling. ``order`` is a leaf order of all the ladder's code rows."""
        run, points = self._run, ladder.wide.points[order.leaves]
        bounds = np.where(is_wanted & (self.bounds > 0), np.minimum(self.bounds, run.ceiling), -1)[points]
        if bounds.max() >= 0:
            search = NearestSearch(ladder, order.leaves, ladder, self.needed + 1, run.workers)
            search.of_members(bounds, groups_to_skip(order, []), None, guesses, self.take)
            run.counters.update(search.counters)
            run.space.check()

    def make_most_exact(self, ladder: Ladder, order: LeafOrder) -> float:
        """Find the nearest of nearly all points at once, in half the pairs.

        Returns the height up to which the bounds are then exact, or -1. ``order`` is that of a forest under these
        bounds, so a pair under either end's bound violates it.
        """
        run, size, k = self._run, len(self.bounds), self.needed
        reach = min(float(np.quantile(self.bounds, _SHARE_AT_ONCE, method="lower")), run.ceiling)
        question, starts = Question(reach, needs_all=True), order.cluster_starts(0)
        search = Violations(ladder, order, starts, groups_to_skip(order, []), question, run.workers)
        search.shorten(run.rng, math.inf)
        heaps, lock = Heaps(np.repeat(-self.bounds, k), np.full(size * k, 1, np.int32)), threading.Lock()

        def scan(unit: Unit) -> Outcome:
            pairs, outcome = search.scan(unit, _ROOM_PER_NEIGHBOUR * (k + 8) * max(len(unit.columns), 1024), stop)
            with lock:
                _enter(*pairs, heaps, k)
            return outcome

        def take(part: slice) -> None:
            # A heap's layout depends on which thread came first.
            places = np.argsort(heaps.items.reshape(size, k)[part], axis=1)
            lengths, points = (-np.take_along_axis(table.reshape(size, k)[part], places, axis=1) for table in heaps)
            self.take(_with_themselves(np.r_[part], lengths, points))

        stop = run.workers.flag()
        run.workers.progress.stage("finding neighbours", sum(unit.pairs for unit in search.plan.units))
        for unit, outcome in zip(search.plan.units, run.workers.map(scan, search.plan.units), strict=True):
            if not outcome.is_complete:  # the bounds are too poor
                stop[0] = 1
                return -1.0
            run.counters.update(outcome.counters)
            run.workers.progress.advance(unit.pairs)
        run.workers.each(take, spans(size, 1 + 4 * _MEASURED // k))
        return reach

    def reweigh(self, *known: Edges) -> None:
        """Give the run a new forest under these bounds, from the kept neighbours and some edges' true distances."""
        run = self._run
        run.restart(self.bounds.copy())
        for edges in known:
            run.forest.add(edges)

        def lightest(part: slice) -> Edges:
            """A point's nearest neighbours may have high core distances, so its edges are chosen anew."""
            points, lengths = self._points[part], self._lengths[part]
            weights = np.where(points < 0, np.inf, np.maximum(lengths, self.bounds[points]))
            return edges_to(np.r_[part], *least(_OFFERED, weights, points, lengths))

        for edges in run.workers.map(lightest, spans(len(self.bounds), _MEASURED // _KEPT)):
            run.forest.add(edges)

    def take(self, found: Neighbours) -> None:
        """Learn from measured neighbours, on any thread."""
        cores = core_distances(found.lengths, self._counts[found.points], self._run.min_samples)
        is_better = cores <= self.bounds[found.queries]
        queries, lengths, points = found.queries[is_better], found.lengths[is_better], found.points[is_better]
        others = np.where(points == queries[:, None], -1, points)
        lengths = np.where(others < 0, np.inf, lengths)
        points, lengths = least(_KEPT, lengths, others, lengths)
        self.bounds[queries], width = cores[is_better], points.shape[1]
        self._points[queries], self._lengths[queries] = -1, np.inf
        self._points[queries, :width], self._lengths[queries, :width] = points, lengths


def use_exact_cores(run: Run, codes: Codes) -> None:
    """Give a run that has no draft a forest under the exact core distances."""
    cores, order = Cores(run), LeafOrder(np.arange(len(codes), dtype=np.int32), np.full(len(codes), np.inf))
    cores.make_exact(Ladder(run.space, codes), order, np.ones(len(codes), bool), guesses=True)
    cores.reweigh()


def _with_themselves(queries: Array, lengths: Array, points: Array) -> Neighbours:
    lengths = np.column_stack([np.zeros(len(queries)), np.where(points < 0, np.inf, lengths)])
    return Neighbours(queries, lengths, np.column_stack([queries, points]))


def least(count: int, keys: Array, *tables: Array) -> list[Array]:
    """The entries of each table at the places of each row's least keys."""
    if keys.shape[1] <= count:
        return list(tables)
    places = np.argpartition(keys, count - 1, axis=1)[:, :count]
    return [np.take_along_axis(table, places, axis=1) for table in tables]


def edges_to(points: Array, neighbours: Array, lengths: Array) -> Edges:
    """From each point to its listed neighbours, where -1 stands for none."""
    rows, slots = np.nonzero(neighbours >= 0)
    return Edges(np.column_stack([points[rows], neighbours[rows, slots]]).astype(np.int32), lengths[rows, slots])


@kernel
def _enter(ends: Array, lengths: Array, heaps: Heaps, k: int) -> None:
    """Each point has a heap of its k nearest, as minus the distance and minus the point."""
    for pair in range(len(lengths)):
        for side in range(2):
            start, other = as_int64(ends[pair, side]) * k, as_int64(ends[pair, 1 - side])
            if precedes(heaps.keys[start], as_int64(heaps.items[start]), -lengths[pair], -other):
                replace_least(heaps, start, k, -lengths[pair], -other)


@kernel
def _mirror(points: Array, lengths: Array) -> None:
    """Put each point in its neighbours' lists, in place of their farthest."""
    for point in range(len(points)):
        for slot in range(_KEPT):
            other, farthest, is_listed = points[point, slot], 0, False
            for place in range(_KEPT if other >= 0 else 0):
                is_listed |= points[other, place] == point
                farthest = place if lengths[other, place] > lengths[other, farthest] else farthest
            if other >= 0 and not is_listed and lengths[point, slot] < lengths[other, farthest]:
                points[other, farthest], lengths[other, farthest] = point, lengths[point, slot]
