"""Skipping most pairs between two groups, by the gap along the line between their centres.

Two rows are at least as far apart as their projections on any line. In high dimensions a cluster is far thinner along
one line than its radius, so this skips where balls around the centres overlap.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from spanlink.methods.groups import group_centres
from spanlink.runtime.buckets import ranges
from spanlink.runtime.compile import Array, jitable, kernel, vectorised
from spanlink.runtime.memory import pointer, stack
from spanlink.runtime.workers import spans
from spanlink.search.scan import Layout, Rectangles
from spanlink.space.codes.coder import Codes, keys, limit, starting_at
from spanlink.space.codes.tiles import NO_LIMIT, PANEL
from spanlink.space.space import Space
from spanlink.space.validation import block_rows

_KEY_WORK = 24  # a lone key, in tile pairs
_STAIRS, _BINS = 6, 64  # stairs double in width, so the first takes a 32nd of the columns
# Groups that span fewer code errors than this along the line are blurred; a few pairs are measured regardless.
_BLURRED, _FEW = 6, 2**14
_PLACE_WORK, _ROUNDING = 256, 2.0**-48
_LIST_ROOM = 2**16
_KEYS_PER_CALL = 2**22


class Skipper:
    """For linear codes in a leaf order, with (groups, 2) starts and stops."""

    def __init__(self, space: Space, codes: Codes, layout: Layout, groups: Array, loose: Array) -> None:
        self._codes, self._layout, self._groups, self._loose = codes, layout, groups, loose
        self._space = space
        self._sizes = groups[:, 1] - groups[:, 0]
        self._centres = group_centres(codes, layout.members, groups)

    def rectangles(self, group: int, columns: Array, starts: Array, row_end: int) -> Iterator[Rectangles]:
        """All that may matter among the pairs of some consecutive columns of a group with the rows before them.

        Rows from ``row_end`` on may be left out.
        """
        codes, largest = self._codes, int(self._sizes[: group + 1].max())
        line = codes.coder.from_bytes(np.zeros((1, codes.bytes.shape[1])))
        query = (line.record, line.table.view(np.int8)[0], float(codes.coder.largest))
        places = np.empty(largest, np.int32), np.empty(len(columns), np.int32)
        rows, chosen = (
            np.empty(_STAIRS * largest + _LIST_ROOM + 1, np.int32),
            np.empty(len(columns) + _LIST_ROOM, np.int32),
        )
        bounds, is_near = np.zeros((_STAIRS * group + 1, 2), np.int64), np.arange(group + 1) == group
        blurred = np.zeros(group)  # the threshold of each group whose gap the codes are too coarse to judge
        left = min(group, int(np.searchsorted(self._groups[:, 0], min(starts[-1], row_end))))
        while left:
            pairing = (self._groups, self._centres, group, left, int(columns[0]))
            lists = (rows, chosen, bounds)
            left, count, key_count = _prune(
                codes.record, self._layout, *pairing, *query, *places, lists, is_near, blurred
            )
            kept = chosen[: bounds[count, 1]]
            yield Rectangles(rows, columns[kept], starts[kept], bounds[: count + 1], _KEY_WORK * key_count)
        for other in np.flatnonzero(blurred):
            yield from self._finer(np.arange(*self._groups[other], dtype=np.int32), columns, starts, blurred[other])
        near = ranges(self._groups[: group + 1][is_near, 0], self._sizes[: group + 1][is_near])
        rest = np.concatenate([self._loose[: np.searchsorted(self._loose, columns[0])], near], dtype=np.int32)
        yield Rectangles.single(np.sort(rest[rest < row_end]), columns, starts)

    def _finer(self, rows: Array, columns: Array, starts: Array, threshold: float) -> Iterator[Rectangles]:
        """The same test in float64, for clusters that are tiny beside the distance between them."""
        space = self._space
        row_points, column_points = (self._codes.points[self._layout.members[part]] for part in (rows, columns))
        origin, target = space.embed(np.array([row_points[0], column_points[0]]))
        with np.errstate(all="ignore"):
            line = (target - origin) / np.abs(target - origin).max()
            line /= np.linalg.norm(line)
            row_places, column_places = (_places(space, points, origin, line) for points in (row_points, column_points))
            reach = space.metric.radius.of(threshold) * (1 + len(line) * _ROUNDING)
            # Written so that a place past the float range keeps its pairs.
            lows, highs = column_places[0] - column_places[1] - reach, row_places[0] + row_places[1]
            lows, highs = np.where(np.isfinite(lows), lows, -np.inf), np.where(np.isfinite(highs), highs, np.inf)
        order = np.argsort(lows)
        order, work = order[lows[order] <= highs.max()], _PLACE_WORK * (len(rows) + len(columns))
        for stair in np.split(order, PANEL << np.arange((len(order) // PANEL).bit_length())):
            reached = rows[highs >= lows[stair].min(initial=np.inf)]
            yield Rectangles.single(reached, columns[stair], starts[stair])._replace(work=work)
            work = 0


def _places(space: Space, points: Array, origin: Array, line: Array) -> Array:
    """(2, points): each one's place along a unit vector, and a bound on the rounding of that."""
    places = np.empty((2, len(points)))
    for part in spans(len(points), block_rows(len(line))):
        block = space.embed(points[part]) - origin
        places[:, part] = block @ line, np.abs(block) @ np.abs(line) * len(line) * _ROUNDING
    return places


@vectorised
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


@jitable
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
    lists: Any,
    is_near: Array,
    blurred: Array,
) -> tuple[int, int, int]:
    """Work back through the ``left`` earlier groups, for a while. Each is skipped, cut to a few rectangles, or near."""
    bounds, count, key_count = lists[2], 0, 0
    threshold, position = 0.0, groups[own, 0]
    while left and max(bounds[count, 0], bounds[count, 1]) <= _LIST_ROOM and key_count < _KEYS_PER_CALL:
        left -= 1
        start, size = groups[left, 0], groups[left, 1] - groups[left, 0]
        while position > start:
            threshold, position = layout.gaps[position], layout.previous[position]
        reach = math.sqrt(2.0 * limit(codes, threshold, 2 * codes.worst_error) + 2)
        apart, length = _aim(centres[left], centres[own], largest, line_bytes)
        if apart == 0 or apart + _BLURRED * codes.worst_error <= reach:
            is_near[left] = True
            continue
        nearest_column, farthest_column = _project(
            codes, line, layout.members, first_column, len(column_places), column_places
        )
        farthest_row, nearest_row = _project(codes, line, layout.members, start, size, row_places)
        key_count += size + len(column_places)
        reach *= length
        if nearest_column - nearest_row > reach:
            continue
        # Thin groups, all of whose rows are in doubt, would all pass the tiles as well.
        thickness = max(nearest_row - farthest_row, farthest_column - nearest_column)
        if thickness < _BLURRED * codes.worst_error * length and size * len(column_places) > _FEW:
            blurred[left] = threshold
            continue
        count = _add_stairs(row_places[:size], start, column_places, nearest_column, nearest_row, reach, lists, count)
    return left, count, key_count


@jitable
def _add_stairs(
    row_places: Array,
    start: int,
    column_places: Array,
    nearest: int,
    nearest_row: int,
    reach: float,
    lists: Any,
    count: int,
) -> int:
    """Add rectangles that cover the pairs within reach along the line: the nearer the columns, the more the rows."""
    rows, chosen, bounds = lists
    # Sort the columns that any row reaches into bins, by counting.
    bins, per_place = stack(_BINS, np.int64), (_BINS - 1) / (nearest_row + reach - nearest + 1)
    for slot in range(_BINS):
        bins[slot] = 0
    for place in column_places:
        if place - nearest_row <= reach:
            bins[int((place - nearest) * per_place) + 1] += 1
    for slot in range(_BINS - 1):
        bins[slot + 1] += bins[slot]
    first, total = bounds[count, 1], bins[_BINS - 1]
    for offset in range(len(column_places)):
        if column_places[offset] - nearest_row <= reach:
            slot = int((column_places[offset] - nearest) * per_place)
            chosen[first + bins[slot]] = offset
            bins[slot] += 1

    done, stair = 0, PANEL * (1 + total // (PANEL << (_STAIRS - 1)))
    while done < total:
        stair, least = min(max(stair, done), total - done), NO_LIMIT
        for slot in range(done, done + stair):
            least = min(least, column_places[chosen[first + slot]])
        row_end = bounds[count, 0]
        for offset in range(len(row_places)):
            rows[row_end] = start + offset
            row_end += least - row_places[offset] <= reach
        done, count = done + stair, count + 1
        bounds[count, 0], bounds[count, 1] = row_end, first + done
    return count
