"""Skipping the rows that are far from a whole block, by the gap along the line between two blocks' centres.

Two rows are at least as far apart as their projections on any line. In high dimensions a block is far thinner along
one line than its radius, so this skips where balls around the centres overlap.

A row's *margin* towards another block is its key to that block's centre, less its key to its own. For rows r and c of
blocks with centres b and a, the two margins add up to exactly (r - c) . (b - a). Tiles find the least margin of every
block towards every other.

A few columns with low margins would keep many rows from being skipped. So the panel of columns with the lowest margins
towards a block is its *front*, and the rows that only those columns need are met by the front alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.buckets import Buckets
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, pointer, stack
from spanlink.runtime.units import Units, share, take
from spanlink.runtime.workers import Workers
from spanlink.search.cells import means
from spanlink.search.ladder import Rectangles
from spanlink.search.packets import PACKET, select
from spanlink.space.codes.coder import Codes, keys, limit, pack, starting_at, tile
from spanlink.space.codes.tiles import NO_LIMIT, PANEL, TILE_ROWS

_ROWS = 4 * TILE_ROWS  # of one call of a tile
_MARGIN_COST, _FRONT_COST = 40, 2**14  # see costs.py: of finding and ranking a margin, and of setting up a panel
_KEYS = _ROWS * PANEL


class _Blocks(NamedTuple):
    items: Array
    starts: Array
    members: Array  # the code row of each of ``items``
    own_keys: Array  # of each of ``items``, to its block's centre
    margins: Array  # [block, other]: the least
    numbers: Array  # of the blocks, as a list of the centres' code rows


class _Near(NamedTuple):
    """What ``_list_near`` writes, and its scratch space."""

    rows: Array
    front_rows: Array
    front_columns: Array
    fronts: Array
    apart: Array  # the key from each centre to the unit's own
    keys: Array
    margins: Array  # (2, columns) float64


class Skipper:
    """For blocks of ascending items, where ``members`` gives each item's row of some linear codes."""

    def __init__(self, codes: Codes, members: Array, blocks: Buckets, workers: Workers) -> None:
        count, members = len(blocks.sizes), members[blocks.items]
        self._codes, self._largest = codes, int(blocks.sizes.max())
        self._centres = centres = codes.coder.from_bytes(means(codes, Buckets(members, blocks.starts), workers))
        panels, numbers = centres.panels(-(-count // PANEL)), np.arange(count, dtype=np.int32)
        margins = np.empty((count, len(panels) * PANEL), np.int32)
        self._blocks = _Blocks(*blocks, members, np.empty(len(members), np.int32), margins, numbers)
        _pack_all(centres.record, numbers, panels)
        share(workers, lambda units: _find_margins(units, codes.record, centres.record, panels, self._blocks), count)

    def near(self, block: int, thresholds: Array, pair_cost: float) -> Rectangles:
        """The items that may be closer to some item of a block than their own block's threshold.

        The columns are only those of the fronts. Each list of rows is in descending order. Fronts are chosen by
        the cost of a pair in a tile, so there are none for 0.
        """
        items, count = len(self._blocks.items) + 1, len(thresholds)
        lists = (
            np.empty(size, np.int32) for size in (items, items, count * PANEL + 1, count + 1, count, self._largest)
        )
        near = _Near(*lists, margins=np.empty((2, self._largest + PACKET)))  # type: ignore[misc]
        pairing = self._codes.record, self._centres.record, self._blocks, block, thresholds
        columns = int(self._blocks.starts[block + 1] - self._blocks.starts[block])
        saving = pair_cost * (columns - 2 * PANEL)  # for each row that the front alone meets
        worth = (_MARGIN_COST * columns + _FRONT_COST) / saving if saving > 0 else math.inf
        row_count, front_count = _list_near(*pairing, worth, near)
        fronts, rows = near.fronts[: front_count + 1], near.rows[:row_count]
        rows.sort()
        rows = np.concatenate([near.front_rows[: fronts[-1]], rows[::-1]])
        return Rectangles(near.front_columns[: front_count * PANEL], rows, fronts)


@kernel
def _pack_all(centres: Any, numbers: Array, panels: Array) -> None:
    for first in range(0, len(numbers), PANEL):
        pack(centres, starting_at(numbers, first), min(PANEL, len(numbers) - first), panels[first // PANEL])


@kernel
def _find_margins(units: Units, codes: Any, centres: Any, panels: Array, blocks: _Blocks) -> None:
    limits, masks, found = stack(PANEL, np.int32), stack(_ROWS, np.int64), stack(_KEYS, np.int32)
    least = stack(PANEL, np.int32)
    for column in range(PANEL):
        limits[column] = -NO_LIMIT
    while True:
        block = take(units)
        if block < 0:
            break
        start, stop = blocks.starts[block], blocks.starts[block + 1]
        keys(
            codes, centres, block, starting_at(blocks.members, start), stop - start, starting_at(blocks.own_keys, start)
        )
        for panel in range(len(panels)):
            for column in range(PANEL):
                least[column] = NO_LIMIT
            for first in range(start, stop, _ROWS):
                count = min(_ROWS, stop - first)
                tile(codes, starting_at(blocks.members, first), count, panels[panel], limits, 0, masks, found)
                for row in range(count):
                    own, row_keys = blocks.own_keys[first + row], pointer(address(found) + 4 * PANEL * row, np.int32)
                    for column in range(PANEL):
                        least[column] = min(least[column], np.int32(row_keys[column] - own))
            for column in range(PANEL):
                blocks.margins[block, panel * PANEL + column] = least[column]


@kernel
def _list_near(
    codes: Any, centres: Any, blocks: _Blocks, own: int, thresholds: Array, worth: float, near: _Near
) -> tuple[int, int]:
    """Returns how many rows all columns meet, and how many fronts there are. ``worth`` rows repay a front."""
    keys(centres, centres, own, blocks.numbers, len(thresholds), near.apart)
    count = fronts = near.fronts[0] = 0
    for block in range(len(thresholds)):
        if thresholds[block] <= 0:
            continue
        # Margins that add up to more put a pair out of reach. A key is half a squared distance, less at most one.
        reach = math.sqrt(2.0 * limit(codes, thresholds[block], 2 * codes.worst_error) + 2)
        separating = reach * math.sqrt(2.0 * near.apart[block] + 2)
        most_for_all = most_for_front = separating - blocks.margins[own, block]
        if blocks.margins[block, own] > most_for_front:
            continue
        start, size = blocks.starts[block], blocks.starts[block + 1] - blocks.starts[block]
        # The margin of a row at its block's centre is ``apart``. If such rows are needed, tests cannot pay.
        may_have_front = size > worth and separating < 2 * near.apart[block]
        if not may_have_front and near.apart[block] <= most_for_all:
            for offset in range(size):
                near.rows[count + offset] = blocks.items[start + offset]
            count += size
            continue
        _find_row_margins(codes, centres, blocks, block, own, near.keys)
        reached, margins = 0, near.keys[:size]
        for margin in margins:
            reached += margin <= most_for_front
        if may_have_front and reached > worth:
            most_for_all = separating - _choose_front(codes, centres, blocks, own, block, near, fronts)
        front_end = near.fronts[fronts]
        for offset in range(size - 1, -1, -1):
            near.rows[count] = near.front_rows[front_end] = blocks.items[start + offset]
            count += margins[offset] <= most_for_all
            front_end += (most_for_all < margins[offset]) & (margins[offset] <= most_for_front)
        if front_end > near.fronts[fronts]:
            fronts += 1
            near.fronts[fronts] = front_end
    return count, fronts


@jitable
def _find_row_margins(codes: Any, centres: Any, blocks: _Blocks, block: int, other: int, margins: Any) -> None:
    """Of a block's rows towards another, as int32."""
    start, size = blocks.starts[block], blocks.starts[block + 1] - blocks.starts[block]
    keys(codes, centres, other, starting_at(blocks.members, start), size, margins)
    own_keys = pointer(starting_at(blocks.own_keys, start), np.int32)
    for offset in range(size):
        margins[offset] -= own_keys[offset]


@jitable
def _choose_front(codes: Any, centres: Any, blocks: _Blocks, own: int, block: int, near: _Near, front: int) -> float:
    """List a panel of the columns that are nearest to a block. Returns the least margin of all the others."""
    start, size = blocks.starts[own], blocks.starts[own + 1] - blocks.starts[own]
    values, spare = near.margins[0], address(near.margins[1])
    _find_row_margins(codes, centres, blocks, own, block, pointer(spare, np.int32))
    for offset in range(size):
        values[offset] = pointer(spare, np.int32)[offset]
    least, count = select(address(values), size, as_int64(PANEL), spare), front * PANEL
    for offset in range(size):
        near.front_columns[count] = blocks.items[start + offset]
        count += values[offset] < least
    # Where margins tie, the panel is filled up with the first position, which has no row before it.
    near.front_columns[count : (front + 1) * PANEL] = 0
    return least
