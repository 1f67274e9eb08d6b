"""The draft: near neighbours from overlapping cells, bridges between what they leave apart, and the same in clumps."""

from typing import NamedTuple

import numpy as np

from spanlink.methods.clumps import blurred_sets
from spanlink.methods.draft.bridges import connect, repair
from spanlink.methods.run import Run
from spanlink.methods.sharpening import sharpened
from spanlink.runtime.compile import Array, kernel
from spanlink.runtime.workers import spans
from spanlink.search.candidates import Apart, Nearest
from spanlink.search.cells import Cells
from spanlink.space.codes.coder import Codes

_BATCH = 2**18  # pairs measured at a time


class Depth(NamedTuple):
    """How hard a draft looks. The default is enough where verification follows."""

    visits: int = 8  # cells that a point searches, at most
    neighbours: int = 4  # that it keeps and measures, since codes misjudge the order of the nearest few
    least_scouted: int = 2**14  # rows of a set; a scan mends the top of a smaller one for less than scouts do
    repairs: bool = True  # whether it goes on to shorten the top edges


def draft(run: Run, codes: Codes, depth: Depth = Depth()) -> Codes:
    """Fold a good tree over the coded points into the run's forest. Returns the codes: rearranged, and maybe wider."""
    level = _draft_each(run, [codes], depth)
    codes = level[0]
    while level:
        clumps = [
            part.points[rows]
            for part, order in zip(level, run.orders([part.points for part in level]), strict=True)
            for rows in blurred_sets(part, order)
        ]
        level = _draft_each(run, [run.encode(np.sort(points)) for points in clumps], depth)
    return codes


def _draft_each(run: Run, sets: list[Codes], depth: Depth) -> list[Codes]:
    """Each step is taken for all the sets before the next, since a fold costs as much for one as for all."""
    indexes = [Cells(codes, depth.visits, run.rng, run.workers) for codes in sets]
    for cells in indexes:
        _link_neighbours(run, cells, depth.neighbours)
    connect(run, indexes)
    del indexes
    if not depth.repairs:
        return sets
    sets = [sharpened(run, codes) for codes in sets]
    if run.demand.ceiling == np.inf:
        repair(run, sets, depth.least_scouted)
    return sets


def _link_neighbours(run: Run, cells: Cells, least: int) -> None:
    cells.arrange()
    codes = cells.codes
    needed = min(run.min_samples, len(codes)) - 1
    count = needed + needed // 4 + least - (needed > 0)
    neighbours = cells.neighbours(count)
    # Every point needs a finite core distance, even one whose cells are nearly empty.
    short = np.flatnonzero(neighbours[:, needed - 1] < 0) if needed else np.empty(0, np.intp)
    if len(short):
        everyone = np.arange(len(codes), dtype=np.int32)
        nearest = Nearest(codes.take(short), codes, count, Apart(everyone[short], everyone))
        nearest.offer_all(np.arange(len(short)), everyone, run.workers)
        neighbours[short] = nearest.rows

    # Measuring cell by cell finds most rows already in the cache.
    for part in spans(len(codes), max(1, _BATCH // count)):
        rows = np.arange(part.start, part.stop)
        ends = np.empty((len(rows) * count, 2), np.int32)
        run.offer(ends[: _list_pairs(neighbours, rows, codes.points, ends)])


@kernel
def _list_pairs(neighbours: Array, rows: Array, points: Array, ends: Array) -> int:
    """Each pair of a row and a neighbour, as points; only once where each lists the other."""
    count = 0
    for row in rows:
        for slot in range(neighbours.shape[1]):
            other = neighbours[row, slot]
            is_listed = other < 0
            if 0 <= other < row:
                for back in range(neighbours.shape[1]):
                    is_listed |= neighbours[other, back] == row
            if not is_listed:
                ends[count, 0], ends[count, 1] = points[row], points[other]
                count += 1
    return count
