"""Verification: a forest is minimal exactly when no pair is closer than its cophenetic distance in it.

Columns are scanned from the end of the leaf order, which is the top of the tree. A scanned column has met every other
row, so what is left is always a *job*: all pairs within some set of rows. Three things follow.

* A job can be ordered afresh at any time. That happens when a scan finds so many pairs that the order must be stale.
* A cluster's inner pairs can be left to a job of their own: a clump's, for finer codes, and within a budget any large
  group's, so that the top comes first.
* Wherever the work stops, every cut at or above the tallest unfinished job is exact. Take any pair closer than the
  cut: either it lies in one job, whose rows are all joined by then, or it has been checked.

Thresholds only ever come from folds at points fixed by the data, so the number of threads changes nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from spanlink.methods.clumps import LEAST_CLUMP, find_clumps
from spanlink.methods.run import Run
from spanlink.runtime.compile import Array
from spanlink.search.blocks import in_blocks
from spanlink.search.groups import LARGE_SHARE, groups_to_skip
from spanlink.search.ladder import Ladder, Outcome
from spanlink.search.plan import ANY, Unit
from spanlink.search.violations import Question, Violations
from spanlink.space.codes.coder import Codes
from spanlink.tree.dendrogram import LeafOrder
from spanlink.tree.fold import Edges

_LARGE_GROUP = 1 / 16  # of a job's rows; the inner pairs of a larger group would hold up the work on the top


class Scope(NamedTuple):
    """What is to be made exact, up to the run's ceiling."""

    floor: float = 0.0
    sides: Array | None = None  # of each point; pairs within side 0, or within side 1, are left out
    budget: float = math.inf  # of work, as in costs.py


@dataclass
class _Job:
    ladder: Ladder
    order: LeafOrder  # of code rows
    is_fitted: bool = False  # whether the codes were fitted to just these rows
    deferred: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))  # groups that become jobs
    stop: Array = field(init=False)
    unfinished: int = 0  # the length of the part of the order that the scans did not finish

    @property
    def height(self) -> float:
        return float(self.order.gaps[1:].max(initial=0))


class _Task(NamedTuple):
    job: _Job
    search: Violations
    unit: Unit
    end: int  # once this unit is done, the order is unfinished up to here


def scan_room(run: Run) -> int:
    """The pairs that a scan may find before it stops: enough to repay the linear cost of a fold and a new order."""
    return 2**16 + len(run.space) // 8


def lined_up(run: Run, codes: Codes) -> tuple[Ladder, LeafOrder]:
    """Rearrange the codes into the forest's leaf order, so that scans read them in sequence."""
    order = in_blocks(codes, run.orders([codes.points])[0], run.ceiling, run.workers)
    codes.rearrange(order.leaves, run.workers)
    return Ladder(run.space, codes), LeafOrder(np.arange(len(codes), dtype=np.int32), order.gaps)


def verify(run: Run, codes: Codes, scope: Scope, advice: str = "") -> float:
    """Make the run's forest exact, from the top down. Rearranges the codes.

    Returns the height from which cuts up to the ceiling are proven: the floor, unless the budget ran out.
    """
    return _Verifier(run, scope).verify(_Job(*lined_up(run, codes), is_fitted=True), advice)


class _Verifier:
    def __init__(self, run: Run, scope: Scope) -> None:
        self._run, self._scope, self._budget = run, scope, scope.budget
        self._question = Question(run.ceiling, run.forest.cores if run.forest.has_cores else None, scope.sides)

    def verify(self, job: _Job, advice: str) -> float:
        jobs, self._pairs = [job], math.comb(len(job.order.leaves), 2)
        self._pairs_left, self._is_extended = self._pairs, False
        self._run.workers.progress.stage("verifying", 1, advice)
        while (jobs := [job for job in jobs if self._matters(job)]) and self._budget > 0:
            jobs = self._round(sorted(jobs, key=lambda job: -job.height))
        return max([self._scope.floor, *(job.height for job in jobs)])

    def _matters(self, job: _Job) -> bool:
        sides = None if self._scope.sides is None else self._scope.sides[job.ladder.wide.points[job.order.leaves]]
        return job.height > self._scope.floor and (sides is None or not ANY < sides.min() == sides.max())

    def _round(self, jobs: list[_Job]) -> list[_Job]:
        """Scan some jobs, and return what is left of them."""
        run, room = self._run, scan_room(self._run)
        for job in jobs:
            job.unfinished, job.stop = len(job.order.leaves), run.workers.flag()

        def scan(task: _Task) -> tuple[_Task, Edges, Outcome]:
            return task, *task.search.scan(task.unit, room, task.job.stop)

        tasks = (task for job in jobs if not job.stop[0] for task in self._plan(job))
        for task, pairs, outcome in run.workers.map(scan, tasks):
            # Results that only arrived because threads ran ahead are dropped.
            if task.job.stop[0]:
                continue
            run.forest.add(pairs)
            run.counters.update(outcome.counters)
            if outcome.is_complete:
                task.job.unfinished = task.end
            else:
                task.job.stop[0] = 1
            if not self._pay(outcome.work, outcome.is_complete * task.unit.pairs):
                for job in jobs:
                    job.stop[0] = 1

        left = [
            _Job(job.ladder, job.order.part(*group))
            for job in jobs
            for group in job.deferred
            if group[1] > job.unfinished
        ]
        stale = [job for job in jobs if job.unfinished > 1]
        rows = [job.order.leaves[: job.unfinished] for job in stale]
        orders = run.orders([job.ladder.wide.points[part] for job, part in zip(stale, rows, strict=True)])
        for job, part, order in zip(stale, rows, orders, strict=True):
            is_whole = len(part) == len(job.order.leaves)
            left.append(_Job(job.ladder, LeafOrder(part[order.leaves], order.gaps), job.is_fitted and is_whole))
        return left

    def _pay(self, work: float, pairs: int) -> bool:
        """Account for a unit, and say if budget is left. With half of the pairs done, it is granted once more."""
        self._budget, self._pairs_left = self._budget - work, self._pairs_left - pairs
        self._run.workers.progress.advance(max(pairs / self._pairs, work / self._scope.budget))
        if self._budget <= 0 and not self._is_extended and 2 * self._pairs_left <= self._pairs:
            self._budget, self._is_extended = self._budget + self._scope.budget, True
        return self._budget > 0

    def _plan(self, job: _Job) -> Iterator[_Task]:
        run, count = self._run, len(job.order.leaves)
        clumps = find_clumps(job.ladder.wide, job.order)
        if clumps == [(0, count)] and not job.is_fitted:
            job.ladder, job.is_fitted = Ladder(run.space, run.encode(job.ladder.wide.points[job.order.leaves])), True
            job.order = LeafOrder(np.arange(count, dtype=np.int32), job.order.gaps)
            clumps = find_clumps(job.ladder.wide, job.order)
        if self._scope.budget == math.inf:
            groups, job.deferred = (
                groups_to_skip(job.order, clumps),
                np.array(clumps if clumps != [(0, count)] else [], int),
            )
        else:
            groups = groups_to_skip(job.order, clumps, LARGE_SHARE)
            job.deferred = groups[_holds_up_the_top(job.order, groups, clumps)]
        starts = job.order.cluster_starts(self._scope.floor)
        for start, stop in job.deferred:
            starts[start:stop] = starts[start]
        search = Violations(job.ladder, job.order, starts, groups, self._question, run.workers)
        if count == len(job.ladder.wide):
            job.ladder = search.shorten(run.rng, self._scope.budget / job.ladder.wide.coder.pair_cost)
        # An empty unit stands for a plan without any, so that the job still comes to its end in turn.
        units = search.plan.units or [Unit(starts[:0])]
        for unit, end in zip(units, [int(unit.columns[-1]) + 1 for unit in units[1:]] + [0], strict=True):
            if not job.stop[0]:
                yield _Task(job, search, unit, end)


def _holds_up_the_top(order: LeafOrder, groups: Array, clumps: list[tuple[int, int]]) -> Array:
    """Which groups' inner pairs would: those of a large or a low group, or of one with a clump."""
    if not len(groups):
        return np.zeros(0, bool)
    sizes = groups[:, 1] - groups[:, 0]
    heights = np.maximum.reduceat(np.append(order.gaps, 0), (groups + np.array([1, 0])).ravel())[::2]
    is_low = heights < order.gaps[groups[:, 0]].min()
    chosen = (sizes >= LEAST_CLUMP) & (is_low | (sizes > _LARGE_GROUP * len(order.gaps)))
    for start, stop in clumps:
        chosen |= (groups[:, 0] <= start) & (stop <= groups[:, 1])
    return chosen
