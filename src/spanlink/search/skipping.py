"""Skipping the rows that are far from a whole block, by the gap along the line between two blocks' centres.

Two rows are at least as far apart as their projections on any line. In high dimensions a block is far thinner along
one line than its radius, so this skips where balls around the centres overlap.

A row's *margin* towards another block is its key to that block's centre, less its key to its own. For rows r and c of
blocks with centres b and a, the two margins add up to exactly (r - c) . (b - a). Tiles find the least margin of every
block towards every other.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.buckets import Buckets
from spanlink.runtime.compile import Array, as_int64, kernel
from spanlink.runtime.memory import address, pointer, stack
from spanlink.runtime.units import Units, share, take
from spanlink.runtime.workers import Workers
from spanlink.search.cells import means
from spanlink.space.codes.coder import Codes, keys, limit, pack, starting_at, tile
from spanlink.space.codes.tiles import NO_LIMIT, PANEL, TILE_ROWS

_ROWS = 4 * TILE_ROWS  # of one call of a tile
_KEYS = _ROWS * PANEL


class _Blocks(NamedTuple):
    items: Array
    starts: Array
    members: Array  # the code row of each of ``items``
    own_keys: Array  # of each of ``items``, to its block's centre
    margins: Array  # [block, other]: the least
    numbers: Array  # of the blocks, as a list of the centres' code rows


class Skipper:
    """For blocks of items, where ``members`` gives each item's row of some linear codes."""

    def __init__(self, codes: Codes, members: Array, blocks: Buckets, workers: Workers) -> None:
        count, members = len(blocks.sizes), members[blocks.items]
        self._codes, self._centres = (
            codes,
            codes.coder.from_bytes(means(codes, Buckets(members, blocks.starts), workers)),
        )
        margins, numbers = (
            np.full((count, -(-count // PANEL) * PANEL), NO_LIMIT, np.int32),
            np.arange(count, dtype=np.int32),
        )
        self._blocks = _Blocks(*blocks, members, np.empty(len(members), np.int32), margins, numbers)
        panels = self._centres.panels(-(-count // PANEL))
        _pack_all(self._centres.record, numbers, panels)
        share(
            workers, lambda units: _find_margins(units, codes.record, self._centres.record, panels, self._blocks), count
        )

    def near(self, block: int, thresholds: Array) -> Array:
        """The items, in no order, that may be closer to some item of a block than their own block's threshold."""
        near, scratch = np.empty(len(self._blocks.items) + 1, np.int32), np.empty(len(thresholds), np.int32)
        return near[
            : _list_near(self._codes.record, self._centres.record, self._blocks, block, thresholds, scratch, near)
        ]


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
    codes: Any, centres: Any, blocks: _Blocks, own: int, thresholds: Array, apart: Array, near: Array
) -> int:
    keys(centres, centres, own, blocks.numbers, len(apart), apart)
    count = 0
    for block in range(len(apart)):
        if thresholds[block] <= 0:
            continue
        # A key is half a squared distance, rounded down by at most one.
        reach = math.sqrt(2.0 * limit(codes, thresholds[block], 2 * codes.worst_error) + 2)
        enough = reach * math.sqrt(2.0 * apart[block] + 2) - blocks.margins[own, block]
        if blocks.margins[block, own] > enough:
            continue
        start, size, first = blocks.starts[block], blocks.starts[block + 1] - blocks.starts[block], count
        # Testing each row only pays if it rules out those around the block's centre.
        is_tested = apart[block] > enough
        if is_tested:
            keys(codes, centres, own, starting_at(blocks.members, start), size, starting_at(near, first))
        for offset in range(size):
            margin = as_int64(near[first + offset]) - blocks.own_keys[start + offset]
            near[count] = blocks.items[start + offset]
            count += not (is_tested and margin > enough)
    return count
