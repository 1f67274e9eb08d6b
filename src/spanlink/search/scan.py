"""The scan: among some pairs of a leaf order, find those that are closer than their cophenetic distance.

A *column* is compared with the *rows* before it. Going back from the column, its threshold rises in a few steps (see
``LeafOrder.previous``), so a tile needs only one limit for each column. What passes the tile is measured.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.bits import lowest_bit
from spanlink.runtime.compile import Array, jitable, kernel
from spanlink.runtime.memory import address, is_raised, pointer, stack
from spanlink.space.codes.coder import Codes, limit, pack, prefetch_codes, starting_at, tile
from spanlink.space.codes.tiles import NO_LIMIT, PANEL, TILE_KEYS, TILE_ROWS
from spanlink.space.rows import measure
from spanlink.space.space import Space
from spanlink.tree.dendrogram import LeafOrder
from spanlink.tree.fold import Edges

# Packed columns and the rows that pass them share the second-level cache, of 512 kB or more on current processors.
_PANEL_BYTES, _ROW_BYTES = 2**18, 2**17
_BATCH = 256  # pairs measured at a time, so that their rows can be prefetched
# Work is counted in tile pairs. A true distance costs about this many.
_DISTANCE_WORK = 256
_FOUND, _WAITING, _MEASURED, _WORK, _ALLOWED = range(5)  # the tally


class Rectangles(NamedTuple):
    """Pairs of positions to check: in each rectangle, each column with those rows that lie before its ``start``."""

    rows: Array  # int32, ascending within a rectangle
    columns: Array  # int32
    starts: Array  # int32; the column itself, or the start of a cluster whose inner pairs are left out
    bounds: Array  # rectangle r takes rows bounds[r, 0]:bounds[r + 1, 0], and columns bounds[r, 1]:bounds[r + 1, 1]
    work: int = 0  # that went into choosing them

    @classmethod
    def single(cls, rows: Array, columns: Array, starts: Array) -> "Rectangles":
        return cls(rows, columns, starts, np.array([[0, 0], [len(rows), len(columns)]]))


class Outcome(NamedTuple):
    pairs: Edges
    work: int
    measured: int  # true distances
    is_complete: bool  # or it ran out of room or of allowed work


class Layout(NamedTuple):
    members: Array  # the code row at each position
    points: Array  # of each code row
    gaps: Array
    previous: Array


class _Scratch(NamedTuple):
    panels: Array
    state: Array  # of each packed column: its code row, its limit, and the position back to which that holds
    thresholds: Array
    chunk: Array  # code rows
    ends: Array
    lengths: Array
    bounds: Array  # the thresholds of the pairs that wait to be measured
    tally: Array


class Scanner:
    """Scans parts of one leaf order of code rows, from any thread. Pairs farther apart than ``ceiling`` are ignored."""

    def __init__(self, space: Space, codes: Codes, order: LeafOrder, ceiling: float, stop: Array) -> None:
        self._space, self._codes, self._stop = space, codes, stop
        order = LeafOrder(order.leaves, np.minimum(order.gaps, np.nextafter(ceiling, np.inf)))
        self.order = Layout(order.leaves, codes.points, order.gaps, order.previous())
        self._panels = max(1, _PANEL_BYTES // (4 * int(codes.record["panel_words"])))
        self._chunk = max(4 * TILE_ROWS, _ROW_BYTES // codes.table.strides[0] // TILE_ROWS * TILE_ROWS)

    def scan(self, parts: Iterable[Rectangles], columns: int, room: int, allowed: float = math.inf) -> Outcome:
        """Stops early once it has found ``room`` pairs, or done more than the ``allowed`` work.

        ``columns`` is the most that a rectangle has.
        """
        panels = max(1, min(self._panels, -(-columns // PANEL)))
        room += _BATCH + TILE_KEYS
        scratch = _Scratch(
            self._codes.panels(panels),
            np.empty((3, panels * PANEL), np.int32),
            np.empty(panels * PANEL),
            np.empty(self._chunk, np.int32),
            np.empty((room, 2), np.int32),
            np.empty(room),
            np.empty(_BATCH + TILE_KEYS),
            np.array([0, 0, 0, 0, int(min(allowed, 2**62))]),
        )
        arguments = (self._space.record, self._codes.record, self.order, scratch)
        is_complete = True
        for rows, part_columns, starts, bounds, work in parts:
            scratch.tally[_WORK] += work
            if self._stop[0] or not _scan_parts(*arguments, rows, part_columns, starts, bounds, self._stop):
                is_complete = False
                break
        found = scratch.tally[_FOUND]
        pairs = Edges(scratch.ends[:found].copy(), scratch.lengths[:found].copy())
        return Outcome(pairs, int(scratch.tally[_WORK]), int(scratch.tally[_MEASURED]), is_complete)


@kernel
def _scan_parts(
    space: Any,
    codes: Any,
    order: Layout,
    scratch: _Scratch,
    rows: Array,
    columns: Array,
    starts: Array,
    bounds: Array,
    stop: Array,
) -> bool:
    state, thresholds, chunk, tally = scratch.state, scratch.thresholds, scratch.chunk, scratch.tally
    members, limits, reaches = state[0], state[1], state[2]
    for part in range(1, len(bounds)):
        for first in range(bounds[part - 1, 1], bounds[part, 1], len(members)):
            count, reach = min(len(members), bounds[part, 1] - first), 0
            for column in range(-(-count // PANEL) * PANEL):
                limits[column], reaches[column] = -NO_LIMIT, 0
            for column in range(count):
                members[column], reaches[column] = order.members[columns[first + column]], starts[first + column]
                reach = max(reach, reaches[column])
            for column in range(0, count, PANEL):
                pack(codes, starting_at(members, column), min(PANEL, count - column), scratch.panels[column // PANEL])

            end = _first_from(rows, bounds[part - 1, 0], bounds[part, 0], reach)
            while end > bounds[part - 1, 0]:
                begin = max(bounds[part - 1, 0], end - len(chunk))
                for position in range(begin, end):
                    chunk[position - begin] = order.members[rows[position]]
                prefetch_codes(codes, chunk, 0, end - begin)
                for column in range(0, count, PANEL):
                    last = end
                    while last > begin:
                        since = _raise_limits(codes, order, state, thresholds, column, rows[last - 1])
                        position = _first_from(rows, begin, last, since)
                        if not _filter(space, codes, order, scratch, column, position - begin, last - begin, stop):
                            return False
                        last = position
                tally[_WORK] += (end - begin) * count
                end = begin
    return _settle(space, scratch)


@jitable
def _first_from(rows: Array, begin: int, end: int, position: int) -> int:
    """The first index in ``begin:end`` whose row is at the position or after it."""
    while begin < end and rows[begin] < position:
        middle = (begin + end) // 2
        begin, end = (middle + 1, end) if rows[middle] < position else (begin, middle)
    return begin


@jitable
def _raise_limits(codes: Any, order: Layout, state: Array, thresholds: Array, first: int, row: int) -> int:
    """Set a panel's limits for a row's position, and return the position back to which they all hold."""
    since, errors = 0, pointer(codes.errors, np.float32)
    for column in range(first, first + PANEL):
        reach = state[2, column]
        if reach > row:
            while reach > row:
                thresholds[column], reach = order.gaps[reach], order.previous[reach]
            state[1, column] = limit(codes, thresholds[column], errors[state[0, column]] + codes.worst_error)
            state[2, column] = reach
        since = max(since, reach)
    return since


@jitable
def _filter(
    space: Any, codes: Any, order: Layout, scratch: _Scratch, first: int, row: int, end: int, stop: Array
) -> bool:
    """Run the chunk's ``row:end`` past a panel. Returns whether there is room and work left to go on."""
    found_keys, masks = stack(TILE_KEYS, np.int32), stack(TILE_ROWS, np.int64)
    state, chunk, tally, errors = scratch.state, scratch.chunk, scratch.tally, pointer(codes.errors, np.float32)
    panel, limits = address(scratch.panels[first // PANEL]), starting_at(state[1], first)
    while row < end:
        row = tile(codes, chunk, row, end, panel, limits, found_keys, masks)
        for offset in range(min(TILE_ROWS, end - row)):
            member, mask = chunk[row + offset], masks[offset]
            while mask:
                column = lowest_bit(mask)
                mask &= mask - 1
                other, threshold = state[0, first + column], scratch.thresholds[first + column]
                # The tile allowed for the worst row's error; this row's own is smaller.
                if found_keys[offset * PANEL + column] < limit(codes, threshold, errors[member] + errors[other]):
                    slot = tally[_FOUND] + tally[_WAITING]
                    scratch.ends[slot, 0], scratch.ends[slot, 1] = order.points[other], order.points[member]
                    scratch.bounds[tally[_WAITING]] = threshold
                    tally[_WAITING] += 1
        is_due = tally[_WAITING] >= _BATCH or tally[_WORK] > tally[_ALLOWED]
        if (is_due and not _settle(space, scratch)) or is_raised(stop):
            return False
        row += TILE_ROWS
    return True


@jitable
def _settle(space: Any, scratch: _Scratch) -> bool:
    """Measure the waiting pairs and keep those under their thresholds. Returns whether room and work are left."""
    ends, lengths, tally = scratch.ends, scratch.lengths, scratch.tally
    first = found = tally[_FOUND]
    measure(space, space, ends, first, first + tally[_WAITING], lengths)
    for slot in range(first, first + tally[_WAITING]):
        if lengths[slot] < scratch.bounds[slot - first]:
            ends[found, 0], ends[found, 1], lengths[found] = ends[slot, 0], ends[slot, 1], lengths[slot]
            found += 1
    tally[_MEASURED] += tally[_WAITING]
    tally[_WORK] += _DISTANCE_WORK * tally[_WAITING]
    tally[_FOUND], tally[_WAITING] = found, 0
    return bool(found + _BATCH + TILE_KEYS <= len(lengths) and tally[_WORK] <= tally[_ALLOWED])
