"""The draft: near neighbours from overlapping cells, and bridges between what they leave apart.

Where the codes are too coarse for the result, those rows are drafted again: a clump with codes of its own, and other
blurred rows with floats.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spanlink.methods.clumps import blurred_rows, find_clumps, is_badly_blurred
from spanlink.methods.cores import Cores
from spanlink.methods.draft.bridges import connect, link_groups, scout
from spanlink.methods.run import Run
from spanlink.runtime.compile import Array, kernel
from spanlink.runtime.workers import spans
from spanlink.search.cells import Cells, cell_size
from spanlink.space.codes.coder import Codes
from spanlink.tree.dendrogram import LeafOrder

_BATCH = 2**18  # pairs measured at a time
_LISTED = 2**22  # neighbours held at a time, for core distances
_OFFERED = 4  # rows that a point should meet for each neighbour that it keeps


class Depth(NamedTuple):
    """How hard a draft looks. The default is enough where verification follows."""

    visits: int = 4  # cells that a point searches, at most
    neighbours: int = 3  # that it keeps and measures, since codes misjudge the order of the nearest few
    near_groups: int = 16  # that each well-separated cluster is bridged to, at most; 0 leaves the top as it is
    # Whether most of it stays unverified. Then scouts look for shorter top edges, and every clump is drafted again.
    is_final: bool = False


def draft(run: Run, codes: Codes, depth: Depth = Depth(), cores: Cores | None = None) -> None:
    """Fold a good tree over the coded points into the run's forest, and teach ``cores``. Rearranges the codes."""
    level = [codes]
    while level:
        _draft_each(run, level, depth, cores)
        blurred = [part for part in level if part.coder.blur]
        orders = run.orders([part.points for part in blurred])
        level = [
            finer for part, order in zip(blurred, orders, strict=True) for finer in _finer(run, part, order, depth)
        ]


def _finer(run: Run, codes: Codes, order: LeafOrder, depth: Depth) -> Iterator[Codes]:
    clumps = [clump for clump in find_clumps(codes, order) if clump != (0, len(codes))]
    for start, stop in clumps:
        if depth.is_final or is_badly_blurred(codes, order, start, stop):
            yield run.encode(np.sort(codes.points[order.leaves[start:stop]]))
    if len(rows := blurred_rows(codes, order, clumps)) > 1:
        yield codes.coder.finest.encode(run.space, np.sort(codes.points[rows]), run.workers)


def _draft_each(run: Run, sets: list[Codes], depth: Depth, cores: Cores | None) -> None:
    """Each step is taken for all the sets before the next, since a fold costs as much for one as for all."""
    # Codes misjudge the order of the last few of many neighbours.
    count = depth.neighbours + (cores.needed + cores.needed // 4 - 1 if cores else 0)
    indexes = []
    for codes in sets:
        visits = max(depth.visits, _OFFERED * count // cell_size(len(codes)))
        indexes.append(cells := Cells(codes, visits, run.rng, run.workers))
        cells.arrange()
        for part in spans(len(codes), _LISTED // count if cores else len(codes)):
            neighbours = cells.neighbours(count, part)
            if cores:
                points = np.where(neighbours < 0, -1, codes.points[neighbours])
                run.forest.add(cores.learn(codes.points[part], points, depth.neighbours))
            else:
                _link(run, codes, neighbours)
    connect(run, indexes)
    del indexes, cells
    if run.ceiling == np.inf and depth.near_groups:
        link_groups(run, sets, depth.near_groups)
        if depth.is_final:
            scout(run, sets)


def _link(run: Run, codes: Codes, neighbours: Array) -> None:
    # Measuring cell by cell finds most rows already in the cache.
    for part in spans(len(codes), max(1, _BATCH // neighbours.shape[1])):
        rows = np.arange(part.start, part.stop)
        ends = np.empty((len(rows) * neighbours.shape[1], 2), np.int32)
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
