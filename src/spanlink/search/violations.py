"""The search for the pairs that *violate* a tree: those that are closer than the height at which it joins them."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.heaps import Heaps
from spanlink.runtime.workers import Workers
from spanlink.search.ladder import Ladder, Outcome, Rectangles
from spanlink.search.plan import Pairs, Plan, Unit
from spanlink.search.scan import MOST_WAITING, Findings, Tree, including
from spanlink.tree.dendrogram import LeafOrder
from spanlink.tree.fold import Edges


class Question(NamedTuple):
    """The arrays are by point."""

    ceiling: float  # pairs that weigh more do not count
    cores: Array | None = None  # with them, a pair weighs its mutual reachability
    sides: Array | None = None  # as in ``Pairs``
    needs_all: bool = False  # or it may leave out the pairs that others make needless


class Violations:
    """A search in a leaf order of a ladder's code rows. A column meets the rows before its entry in ``starts``."""

    def __init__(
        self, ladder: Ladder, order: LeafOrder, starts: Array, groups: Array, question: Question, workers: Workers
    ) -> None:
        self._ladder, self._question, self._workers = ladder, question, workers
        self._order = LeafOrder(
            order.leaves, np.where(order.gaps > question.ceiling, including(question.ceiling), order.gaps)
        )
        self._previous, points = self._order.previous(), ladder.wide.points[order.leaves]
        self._cores = np.empty(0) if question.cores is None else question.cores[points]
        # A column whose highest threshold is its own core distance is in no lighter pair.
        highest = np.append(0, np.maximum.accumulate(self._order.gaps[1:]))
        self._starts = np.where(highest > (self._cores if len(self._cores) else 0), starts, 0).astype(np.int32)
        sides = None if question.sides is None else question.sides[points]
        pairs = Pairs(self._starts, sides, self._thresholds)
        self.plan = Plan(ladder.wide, order.leaves, groups, pairs, ladder.lowest.pair_cost, workers)

    def shorten(self, rng: np.random.Generator, most_pairs: float) -> Ladder:
        """Go on with the short codes that suit the thresholds of the first so many pairs, and return their ladder."""
        units, pairs = self.plan.units, min(self.plan.compared, most_pairs)

        def sample(size: int) -> tuple[Array, Array]:
            columns = np.concatenate(
                [unit.columns for unit in units[: 1 + int(len(units) * pairs / self.plan.compared)]]
            )
            columns = rng.choice(columns, size, p=self._starts[columns] / self._starts[columns].sum(dtype=float))
            thresholds = self._order.between(rng.integers(self._starts[columns]), columns, self._previous)
            return self._ladder.wide.points[self._order.leaves[columns]], thresholds

        self._ladder = self._ladder.shortened(self._ladder, sample, pairs, self._workers)
        self.plan.pair_cost = self._ladder.lowest.pair_cost
        return self._ladder

    def scan(self, unit: Unit, room: int, stop: Array) -> tuple[Edges, Outcome]:
        """Violating pairs of points, with their true distances. It stops early once it has found more than ``room``."""
        if not len(unit.columns):
            return Edges.join([]), Outcome(True, 0, Counter())
        order, question, pairs = self._order, self._question, self.plan.rectangles(unit)
        thresholds = (order.gaps, self._previous, self._cores, float(question.ceiling), not question.needs_all)
        tree = Tree(*thresholds, pairs.rows, pairs.columns, self._starts.take(pairs.columns))
        size = room + 2 * MOST_WAITING
        findings = Findings(np.empty((size, 2), np.int32), np.empty(size), room, 0, Heaps.empty(0))
        members = Rectangles(order.leaves.take(pairs.columns), order.leaves.take(pairs.rows), pairs.fronts)
        outcome = self._ladder.scan(members, self._ladder, tree, findings, self._workers, stop)
        if unit.block >= 0:
            outcome.counters["skipped"] = max(unit.pairs - self.plan.left(pairs), 0)
        found = outcome.counters["found"]
        return Edges(findings.ends[:found].copy(), findings.lengths[:found].copy()), outcome

    def _thresholds(self, columns: Array, firsts: Array) -> Array:
        steps = [int(columns[-1])]
        while steps[-1]:
            steps.append(int(self._previous[steps[-1]]))
        steps.reverse()
        return np.append(self._order.gaps[steps], 0)[np.searchsorted(steps, firsts, "right")]
