"""Verification: a forest is minimal exactly when no pair is closer than its cophenetic distance in it.

Columns are scanned from the end of the leaf order, which is the top of the tree. A scanned column has met every other
row, so what is left is always a *job*: all pairs within some set of rows. Three things follow.

* A job can be ordered afresh at any time. That happens when a scan finds so many pairs that the order must be stale.
* A large group's inner pairs can be left to a job of their own, with finer codes if it is a clump.
* Wherever the work stops, every cut at or above the tallest unfinished job is exact. Take any pair closer than the
  cut: either it lies in one job, whose rows are all joined by then, or it has been checked.

Thresholds only ever come from folds at points fixed by the data, so the number of threads changes nothing.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from spanlink.methods.boxes import Boxes, box_up
from spanlink.methods.clumps import LEAST_CLUMP, find_clumps
from spanlink.methods.groups import LEAST_GROUPED, groups_to_skip
from spanlink.methods.run import Run
from spanlink.methods.satellites import Satellites
from spanlink.methods.skipping import Skipper
from spanlink.runtime.buckets import ranges
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import spans
from spanlink.search.scan import Outcome, Rectangles, Scanner
from spanlink.space.codes.coder import Codes
from spanlink.space.codes.tiles import PANEL
from spanlink.tree.dendrogram import LeafOrder

_MOST_COLUMNS = 2048  # of a unit: enough to repay fetching each row
_LEAST_UNITS, _LEAST_PAIRS = 16, 2**19


@dataclass
class _Job:
    codes: Codes
    order: LeafOrder  # of code rows
    is_fitted: bool = False  # whether the codes were fitted to just these rows
    split: int = 0  # if above 0, only pairs across this position matter
    later: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))  # groups that become jobs
    stop: Array = field(init=False)
    unfinished: int = 0  # the length of the part of the order that the scans did not finish

    @property
    def height(self) -> float:
        return float(self.order.gaps[1:].max(initial=0))


class _Unit(NamedTuple):
    job: _Job
    scanner: Scanner
    parts: Iterable[Rectangles]
    columns: int
    end: int  # once this unit is done, the order is unfinished up to here
    pairs: int


def scan_room(run: Run) -> int:
    """The pairs that a scan may find before it stops: enough to repay the linear cost of a fold and a new order."""
    return 2**16 + len(run.space) // 8


def verify(
    run: Run, codes: Codes, floor: float = 0.0, ceiling: float = math.inf, budget: float = math.inf, advice: str = ""
) -> float:
    """Make the run's forest exact between two heights, from the top down, within a budget of tile pairs.

    Returns the height from which cuts up to the ceiling are proven: the floor, unless the budget ran out.
    """
    job = _Job(codes, run.orders([codes.points])[0], is_fitted=True)
    return _Verifier(run, floor, ceiling, budget).verify(job, advice)


def verify_across(run: Run, codes: Codes, order: LeafOrder, split: int) -> None:
    """Find at least the violating pairs that cross a position in an order of the code rows, up to the run's ceiling."""
    _Verifier(run, 0.0, run.demand.ceiling, math.inf).verify(_Job(codes, order, is_fitted=True, split=split), "")


class _Verifier:
    def __init__(self, run: Run, floor: float, ceiling: float, budget: float) -> None:
        self._run, self._floor, self._ceiling, self._budget = run, floor, ceiling, budget
        self._room = scan_room(run)

    def verify(self, job: _Job, advice: str) -> float:
        run, jobs = self._run, [job]
        pairs = math.comb(len(job.codes), 2)
        self._counts_work = self._budget < pairs
        run.workers.progress.stage("verifying", min(pairs, self._budget), advice)
        while jobs and self._budget > 0:
            jobs = self._round(sorted(jobs, key=lambda job: -job.height))
        return max([self._floor, *(job.height for job in jobs)])

    def _round(self, jobs: list[_Job]) -> list[_Job]:
        """Scan some jobs, and return what is left of them."""
        run, allowed, room = self._run, self._budget, self._room
        for job in jobs:
            job.unfinished = len(job.order.leaves)
            job.stop = run.workers.flag()

        def scan(unit: _Unit) -> tuple[_Unit, Outcome]:
            return unit, unit.scanner.scan(unit.parts, unit.columns, room, allowed)

        before = run.forest.edges
        units = (unit for job in jobs if not job.stop[0] for unit in self._plan(job))
        for unit, outcome in run.workers.map(scan, units):
            # Results that only arrived because threads ran ahead are dropped.
            if unit.job.stop[0]:
                continue
            run.forest.add(outcome.pairs)
            self._budget -= outcome.work
            run.workers.progress.advance(outcome.work if self._counts_work else unit.pairs)
            if outcome.is_complete:
                unit.job.unfinished = unit.end
            else:
                unit.job.stop[0] = 1
            if self._budget <= 0:
                for job in jobs:
                    job.stop[0] = 1

        left = [
            _Job(job.codes, job.order.part(start, stop))
            for job in jobs
            for start, stop in job.later
            if stop > job.unfinished
        ]
        stale = [job for job in jobs if job.unfinished > 1]
        rows = [job.order.leaves[: job.unfinished] for job in stale]
        orders = run.orders([job.codes.points[part] for job, part in zip(stale, rows, strict=True)])
        for job, part, order in zip(stale, rows, orders, strict=True):
            is_whole = len(part) == len(job.order.leaves)
            left.append(_Job(job.codes, LeafOrder(part[order.leaves], order.gaps), job.is_fitted and is_whole))
        # Under mutual reachability, pairs that are already known count as found, and might fill the room for ever.
        if stale and np.array_equal(before.weights, run.forest.edges.weights):
            self._room *= 2
        return [job for job in left if job.height > self._floor]

    def _plan(self, job: _Job) -> Iterator[_Unit]:
        run, count = self._run, len(job.order.leaves)
        clumps = find_clumps(job.codes, job.order)
        if clumps == [(0, count)] and not job.is_fitted:
            job.codes, job.is_fitted = run.encode(job.codes.points[job.order.leaves]), True
            job.order = LeafOrder(np.arange(count, dtype=np.int32), job.order.gaps)
            clumps = find_clumps(job.codes, job.order)
        groups, boxes = job.later, None
        if job.codes.coder.linear and (count >= LEAST_GROUPED or clumps):
            groups = groups_to_skip(job.codes, job.order, clumps)
            job.later = groups[_is_for_later(job.order, groups, clumps) & (job.split == 0)]
            boxes = None if job.split else box_up(run, job.codes, job.order, groups, self._ceiling)
        elif clumps and not job.split and clumps != [(0, count)]:
            job.later = np.array(clumps)
        if boxes is not None:
            job.order, job.later, groups = boxes.order, boxes.follow(job.later), boxes.follow(groups)
        return self._units(job, groups, boxes or Satellites(run, job.codes, job.order, clumps, job.split or count))

    def _units(self, job: _Job, groups: Array, finder: Boxes | Satellites) -> Iterator[_Unit]:
        """From the end of the order. The ``finder`` chooses the rows for the columns that are in no group."""
        run, count = self._run, len(job.order.leaves)
        scanner = Scanner(run.space, job.codes, job.order, self._ceiling, job.stop)
        positions = np.arange(count, dtype=np.int32)
        starts = job.order.cluster_starts(self._floor)
        starts[: job.split], row_end = 0, job.split or count
        for start, stop in job.later:
            starts[start:stop] = starts[start]
        loose = np.delete(positions, ranges(groups[:, 0], groups[:, 1] - groups[:, 0]))
        if len(groups):
            skipper = Skipper(run.space, job.codes, scanner.order, groups, loose)

        width = min(-(-max(count // _LEAST_UNITS, _LEAST_PAIRS // count) // PANEL) * PANEL, _MOST_COLUMNS)
        wanted = loose[starts[loose] > 0][::-1]
        # The first units are narrow: the top is where a scan is most likely to stop, and waste what is under way.
        first = min(width, PANEL * (1 + _LEAST_PAIRS // count))
        narrow = np.cumsum(first * 2 ** np.arange((width // first).bit_length()))
        batches = np.split(wanted, np.append(narrow, np.arange(narrow[-1] + width, len(wanted), width)))
        plan = [(int(batch[0]) + 1, -1, batch[::-1].copy()) for batch in batches if len(batch)]
        for group, (start, stop) in enumerate(groups):
            # Each slice of a group projects all earlier groups, so slices are as wide as sharing the work allows.
            slices = spans(stop - start, max(width, count // (4 * _LEAST_UNITS))) if starts[stop - 1] else []
            plan += [(stop, group, positions[start:stop][part]) for part in slices]
        plan.sort(key=lambda unit: -unit[0])
        if not plan:
            plan = [(count, -1, positions[:0])]
        for number, (_, group, columns) in enumerate(plan, 1):
            if job.stop[0]:
                return
            if group >= 0:
                parts = skipper.rectangles(group, columns, starts[columns], row_end)
            else:
                parts = finder.rectangles(columns, starts[columns])
            end = plan[number][0] if number < len(plan) else 0
            yield _Unit(job, scanner, parts, len(columns), end, int(starts[columns].sum()))


def _is_for_later(order: LeafOrder, groups: Array, clumps: list[tuple[int, int]]) -> Array:
    """Which groups become jobs: those with a clump, and those whose inner pairs would hold up the work on the top."""
    if not len(groups):
        return np.zeros(0, bool)
    sizes = groups[:, 1] - groups[:, 0]
    heights = np.maximum.reduceat(np.append(order.gaps, 0), (groups + np.array([1, 0])).ravel())[::2]
    is_low = heights < order.gaps[groups[:, 0]].min()
    chosen = (sizes >= LEAST_CLUMP) & (is_low | (sizes > len(order.gaps) // _LEAST_UNITS))
    chosen[np.searchsorted(groups[:, 0], [start for start, _ in clumps], "right") - 1] = True
    return chosen
