"""The exactly nearest points to each of some queries, by the scan.

A query's threshold falls as nearer rows turn up. To start low, it takes a bound that is known already, or a guess: the
distance to its j-th nearest in a thin sample of the rows. The few queries whose guess was too low go again without it.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.heaps import Heaps
from spanlink.runtime.workers import Workers, spans
from spanlink.search.ladder import Ladder, Rectangles
from spanlink.search.plan import Pairs, Plan, Unit, unit_width
from spanlink.search.scan import Findings, Tree
from spanlink.space.codes.tiles import PANEL

_THINNING = 32  # the sample costs so much less than the search, and its guess lets a few times k rows pass
_SPARE = 3  # standard deviations by which j exceeds the sample's expected share of the k nearest
_MOST_ENTRIES = 2**19  # in the heaps of one scan
_NO_ROW = -(2**31 - 1)


class Neighbours(NamedTuple):
    """Of some queries, in no order. Where too few are within a query's bound, the rest are point -1, at infinity."""

    queries: Array  # their points
    lengths: Array  # (queries, k)
    points: Array


Consumer = Callable[[Neighbours], object]  # it is called on the threads, once for each query


class NearestSearch:
    """Among a ladder's code rows, in an order that breaks ties: the later position wins.

    ``asking`` is the ladder of the queries. If it is the same one, a point is its own neighbour, at distance 0.
    """

    def __init__(self, ladder: Ladder, members: Array, asking: Ladder, k: int, workers: Workers) -> None:
        self._ladder, self._members, self._asking, self._k, self._workers = ladder, members, asking, k, workers
        self._rng, self.counters = np.random.default_rng(0), Counter[str]()

    def of_queries(self, consume: Consumer) -> None:
        """For every query."""
        queries = np.arange(len(self._asking.wide), dtype=np.int32)
        bounds = np.full(len(queries), np.inf)
        starts = self._guesses(queries, bounds)
        self._shorten(queries, starts, len(queries) * len(self._members))
        # Queries with like thresholds need the same codes, and so should share panels.
        order = np.argsort(starts, kind="stable")
        self._search(queries[order], starts[order], bounds, None, consume)

    def of_members(self, bounds: Array, groups: Array, sides: Array | None, guesses: bool, consume: Consumer) -> None:
        """For the positions of a leaf order whose bound is not negative. ``groups`` and ``sides`` are as in a Plan.

        ``guesses`` is for bounds that may be far too high, and does not go with ``sides``.
        """
        members, is_wanted, starts = self._members, bounds >= 0, bounds.copy()
        if guesses:
            starts[is_wanted] = self._guesses(members[is_wanted], bounds[is_wanted])

        def thresholds(columns: Array, firsts: Array) -> Array:
            return np.nextafter(starts[columns].max(), np.inf)

        pairs = Pairs(len(members) * is_wanted, sides, thresholds)
        plan = Plan(self._ladder.wide, members, groups, pairs, 0, self._workers)
        self._shorten(members[is_wanted], starts[is_wanted], plan.compared)
        self._search(members, starts, bounds, plan, consume)

    def _shorten(self, queries: Array, thresholds: Array, pairs: float) -> None:
        def sample(size: int) -> tuple[Array, Array]:
            chosen = self._rng.integers(len(queries), size=size)
            return self._asking.wide.points[queries[chosen]], thresholds[chosen]

        self._ladder = self._ladder.shortened(self._asking, sample, pairs, self._workers)

    def _guesses(self, queries: Array, bounds: Array) -> Array:
        expected = self._k / max(_THINNING, self._k // _THINNING)
        j = math.ceil(expected + _SPARE * math.sqrt(expected))
        sample = self._rng.choice(self._members, int(len(self._members) * expected / self._k), replace=False)

        def guess(part: slice) -> Array:
            return -self._scan(sample, queries[part], bounds[part], j)[0].keys[::j]

        parts = spans(len(queries), unit_width(len(queries), len(sample)))
        return np.concatenate(list(self._workers.map(guess, parts))) if len(sample) > j else bounds

    def _search(self, queries: Array, starts: Array, bounds: Array, plan: Plan | None, consume: Consumer) -> None:
        """A unit's columns are places in the three arrays. Without a plan, each of those meets every row."""
        k, every_row, width = self._k, self._members[::-1].copy(), unit_width(len(queries), len(self._members))
        units = plan.units if plan else [Unit(np.r_[part]) for part in spans(len(queries), width)]
        most = max(_MOST_ENTRIES // (k * PANEL), 1) * PANEL
        units = [Unit(columns[part], block) for columns, block, _ in units for part in spans(len(columns), most)]

        def search(unit: Unit) -> tuple[int, Array, Counter[str]]:
            rows, own = self._members.take(plan.rectangles(unit).rows) if plan else every_row, unit.columns
            heaps, counters = self._scan(rows, queries[own], starts[own], k)
            places, lengths = -heaps.items.reshape(-1, k), -heaps.keys.reshape(-1, k)
            is_found = places < len(rows)
            points = np.full(places.shape, -1, np.int32)
            points[is_found], lengths[~is_found] = self._ladder.wide.points[rows[places[is_found]]], np.inf
            is_done = is_found[:, 0] | (starts[own] >= bounds[own])
            consume(Neighbours(self._asking.wide.points[queries[own[is_done]]], lengths[is_done], points[is_done]))
            return len(own), own[~is_done], counters

        self._workers.progress.stage("finding neighbours", sum(len(unit.columns) for unit in units))
        failed = [np.empty(0, np.intp)]
        for count, own, counters in self._workers.map(search, units):
            self._workers.progress.advance(count)
            self.counters.update(counters)
            failed.append(own)
        if len(again := np.concatenate(failed)):
            self._search(queries[again], bounds[again], bounds[again], None, consume)

    def _scan(self, rows: Array, queries: Array, bounds: Array, k: int) -> tuple[Heaps, Counter[str]]:
        heaps = Heaps(np.repeat(-bounds, k), np.full(k * len(queries), _NO_ROW, np.int32))
        nothing, no_positions = np.empty(0), np.empty(0, np.int32)
        tree = Tree(nothing, no_positions, nothing, math.inf, False, rows, queries, np.zeros(len(queries), np.int32))
        findings = Findings(no_positions.reshape(0, 2), nothing, 0, k, heaps)
        workers = self._workers
        return heaps, self._ladder.scan(
            Rectangles(queries, rows), self._asking, tree, findings, workers, workers.stop
        ).counters
