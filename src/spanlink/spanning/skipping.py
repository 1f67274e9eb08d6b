"""Skipping most pairs between two groups, by the gap along the line between their centres.

Two rows are at least as far apart as their projections on any line. In high dimensions a cluster is far thinner along
one line than its radius, so this skips where balls around the centres overlap.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from spanlink.index.cells import means
from spanlink.kernels.buckets import Buckets, ranges
from spanlink.kernels.compile import Array, device, kernel, summing
from spanlink.kernels.memory import pointer
from spanlink.kernels.tiles import NO_LIMIT
from spanlink.space.codes import Codes, keys, limit, starting_at
from spanlink.spanning.scan import Layout, Rectangles

_KEY_WORK = 12  # a lone key, in tile pairs
_SAMPLE = 256  # rows of a group that place its centre
_LIST_ROOM = 2**16
_KEYS_PER_CALL = 2**22


class Skipper:
    """For linear codes in a leaf order, with (groups, 2) starts and stops."""

    def __init__(self, codes: Codes, layout: Layout, groups: Array, loose: Array) -> None:
        self._codes, self._layout, self._groups, self._loose = codes, layout, groups, loose
        self._sizes = groups[:, 1] - groups[:, 0]
        taken = np.minimum(self._sizes, _SAMPLE)
        steps = np.repeat(self._sizes // taken, taken)
        positions = np.repeat(groups[:, 0], taken) + steps * ranges(0 * taken, taken)
        self._centres = means(codes, Buckets(layout.members[positions], np.append(0, np.cumsum(taken))))

    def rectangles(self, group: int, columns: Array, starts: Array) -> Iterator[Rectangles]:
        """All that may matter among the pairs of some consecutive columns of a group with the rows before them."""
        codes, largest = self._codes, int(self._sizes[: group + 1].max())
        line = codes.coder.from_bytes(np.zeros((1, codes.bytes.shape[1])))
        query = (line.record, line.table.view(np.int8)[0], float(codes.coder.largest))
        places = np.empty(largest, np.int32), np.empty(len(columns), np.int32)
        rows, chosen = np.empty(largest + _LIST_ROOM, np.int32), np.empty(len(columns) + _LIST_ROOM, np.int32)
        bounds, is_near = np.zeros((group + 1, 2), np.int64), np.arange(group + 1) == group
        left = group
        while left:
            pairing = (self._groups, self._centres, group, left, int(columns[0]))
            lists = (rows, chosen, bounds, is_near)
            left, count, key_count = _prune(codes.record, self._layout, *pairing, *query, *places, *lists)
            kept = chosen[: bounds[count, 1]]
            yield Rectangles(rows, columns[kept], starts[kept], bounds[: count + 1], _KEY_WORK * key_count)
        near = ranges(self._groups[: group + 1][is_near, 0], self._sizes[: group + 1][is_near])
        loose = self._loose[: np.searchsorted(self._loose, columns[0])]
        yield Rectangles.single(np.sort(np.concatenate([loose, near], dtype=np.int32)), columns, starts)


@summing
def _aim(start: Array, end: Array, largest: float, line: Array) -> tuple[float, float]:
    """Write the direction from start to end as bytes. Returns the distance, and the length of the bytes."""
    squares, widest = 0.0, 1e-9
    for axis in range(len(start)):
        squares += (end[axis] - start[axis]) ** 2
        widest = max(widest, abs(end[axis] - start[axis]))
    length = 0.0
    for axis in range(len(start)):
        value = np.rint((end[axis] - start[axis]) * (largest / widest))
        line[axis] = np.int32(value)
        length += value * value
    return math.sqrt(squares), math.sqrt(length)


@device
def _project(codes: Any, line: Any, members: Array, first: int, count: int, places: Array) -> tuple[int, int]:
    """The dot products of a line with some consecutive members, and their least and greatest."""
    keys(codes, line, 0, starting_at(members, first), count, places)
    table, least, greatest = pointer(codes.data, np.int32), NO_LIMIT, -NO_LIMIT
    for offset in range(count):
        # The line's own term is 0, so the key is the member's half squared length less the product.
        places[offset] = table[members[first + offset] * codes.stride + codes.words + 1] - places[offset]
        least, greatest = min(least, places[offset]), max(greatest, places[offset])
    return least, greatest


@kernel
def _prune(
    codes: Any,
    layout: Layout,
    groups: Array,
    centres: Array,
    own: int,
    left: int,
    first_column: int,
    line: Any,
    line_bytes: Array,
    largest: float,
    row_places: Array,
    column_places: Array,
    rows: Array,
    chosen: Array,
    bounds: Array,
    is_near: Array,
) -> tuple[int, int, int]:
    """Work back through the ``left`` earlier groups, for a while. Each is skipped, cut to a rectangle, or near."""
    count = key_count = 0
    threshold, position = 0.0, groups[own, 0]
    while left and max(bounds[count, 0], bounds[count, 1]) <= _LIST_ROOM and key_count < _KEYS_PER_CALL:
        left -= 1
        start, size = groups[left, 0], groups[left, 1] - groups[left, 0]
        while position > start:
            threshold, position = layout.gaps[position], layout.previous[position]
        reach = math.sqrt(2.0 * limit(codes, threshold, 2 * codes.worst_error) + 2)
        apart, length = _aim(centres[left], centres[own], largest, line_bytes)
        is_near[left] = apart <= reach
        if is_near[left]:
            continue
        nearest_column = _project(codes, line, layout.members, first_column, len(column_places), column_places)[0]
        nearest_row = _project(codes, line, layout.members, start, size, row_places)[1]
        key_count += size + len(column_places)
        reach *= length
        if nearest_column - nearest_row > reach:
            continue
        row_end, column_end = bounds[count, 0], bounds[count, 1]
        for offset in range(size):
            rows[row_end] = start + offset
            row_end += nearest_column - row_places[offset] <= reach
        for offset in range(len(column_places)):
            chosen[column_end] = offset
            column_end += column_places[offset] - nearest_row <= reach
        count += 1
        bounds[count, 0], bounds[count, 1] = row_end, column_end
    return left, count, key_count
