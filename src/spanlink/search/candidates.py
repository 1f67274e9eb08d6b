"""The code rows with the lowest keys, for many queries at once, through tiles."""

from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.bits import lowest_bit
from spanlink.runtime.buckets import Buckets
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, pointer, prefetch, stack
from spanlink.runtime.units import Units, is_stopped, share, take
from spanlink.runtime.workers import Workers
from spanlink.search.shortlists import enter, shortlists
from spanlink.space.codes.coder import Codes, pack, prefetch_codes, starting_at, tile
from spanlink.space.codes.tiles import NO_LIMIT, PANEL, TILE_ROWS

_UNIT_COST = 2**21  # see costs.py
_LIST_COST = 2**11  # of keeping one query's list
_CACHED_ROWS = 4096
_ROWS = 2 * TILE_ROWS  # of one call of a tile; the limits fall between calls
_KEYS = _ROWS * PANEL


class Apart(NamedTuple):
    """An int32 label for each query and each base row. A query ignores ``span`` labels, from its own upward."""

    queries: Array
    base: Array
    span: int = 1


class Nearest:
    """For each query, the ``count`` best base rows among those offered so far: best first, then -1."""

    def __init__(self, queries: Codes, base: Codes, count: int, apart: Apart | None = None) -> None:
        self._queries, self._base = queries, base
        self._apart = apart or Apart(np.empty(0, np.int32), np.empty(0, np.int32))
        self._count, self._lists = count, shortlists(len(queries), count)

    @property
    def rows(self) -> Array:
        """(queries, count) int32, in a new array."""
        return self._lists[:, : self._count].astype(np.int32)

    @property
    def keys(self) -> Array:
        """The rows' keys, and NO_LIMIT for none, as a view."""
        return self._lists.view(np.int32)[:, int(np.little_endian) :: 2][:, : self._count]

    def offer(self, visitors: Buckets, members: Buckets, workers: Workers | None) -> None:
        """Offer the base rows of each bucket to the queries in the bucket of that number. A query is in one at most."""
        if not len(visitors.items):
            return
        # Units are runs of whole panels, so that even a single bucket is shared among the threads.
        panel_counts = -(-visitors.sizes // PANEL)
        bucket = np.repeat(np.arange(len(panel_counts)), panel_counts)
        begin = visitors.starts[bucket] + PANEL * (
            np.arange(len(bucket)) - (np.cumsum(panel_counts) - panel_counts)[bucket]
        )
        end = np.minimum(begin + PANEL, visitors.starts[bucket + 1])
        plan = np.column_stack([begin, end, members.starts[bucket], members.starts[bucket + 1]])
        cost = np.cumsum(PANEL * (members.sizes[bucket] * self._base.coder.pair_cost + _LIST_COST))
        bounds = np.concatenate([[0], np.flatnonzero(np.diff(cost // _UNIT_COST)) + 1, [len(plan)]])

        def run(units: Units) -> None:
            codes = (self._queries.record, self._base.record, self._queries.panels(1))
            _offer_units(
                units, bounds, *codes, plan, visitors.items, members.items, self._apart, self._lists, self._count
            )

        share(workers, run, len(bounds) - 1)

    def offer_all(self, queries: Array, rows: Array, workers: Workers | None) -> None:
        visitors, members = (Buckets(part.astype(np.int32), np.array([0, len(part)])) for part in (queries, rows))
        self.offer(visitors, members, workers)


@kernel
def _offer_units(
    units: Units,
    bounds: Array,
    queries: Any,
    base: Any,
    panel: Array,
    plan: Array,
    visitors: Array,
    members: Array,
    apart: Apart,
    lists: Array,
    count: int,
) -> None:
    while True:
        unit = take(units)
        if unit < 0:
            break
        _offer(
            queries, base, panel, plan[bounds[unit] : bounds[unit + 1]], visitors, members, apart, lists, count, units
        )


@jitable
def _offer(
    queries: Any,
    base: Any,
    panel: Array,
    plan: Array,
    visitors: Array,
    members: Array,
    apart: Apart,
    lists: Array,
    count: int,
    units: Units,
) -> None:
    """A step of the plan is the begin and end of a panel's visitors, and of the members that they meet."""
    query_labels, base_labels, span = apart
    limits, keys, masks = stack(PANEL, np.int32), stack(_KEYS, np.int32), stack(_ROWS, np.int64)
    labels, length = stack(PANEL, np.int32), lists.shape[1]
    for step in range(len(plan)):
        begin, end, position, last = plan[step, 0], plan[step, 1], plan[step, 2], plan[step, 3]
        if (step == 0 or position != plan[step - 1, 2]) and last - position <= _CACHED_ROWS:
            prefetch_codes(base, members, position, last)
        # The next panel's queries arrive while this one works.
        for ahead in range(step + (step > 0), min(step + 2, len(plan))):
            prefetch_codes(queries, visitors, plan[ahead, 0], plan[ahead, 1])
            for visitor in range(plan[ahead, 0], plan[ahead, 1]):
                prefetch(address(lists) + 8 * length * visitors[visitor], 8 * length)
        for column in range(PANEL):
            limits[column] = -NO_LIMIT
        for column in range(end - begin):
            limits[column] = lists[visitors[begin + column], count - 1] >> 32
            labels[column] = query_labels[visitors[begin + column]] if len(base_labels) else 0
        pack(queries, starting_at(visitors, begin), end - begin, panel)
        own = pointer(starting_at(visitors, begin), np.uint32)
        while position < last and not is_stopped(units):
            tile(base, starting_at(members, position), min(_ROWS, last - position), panel, limits, 0, masks, keys)
            for offset in range(min(_ROWS, last - position)):
                row, mask = members[position + offset], masks[offset]
                label = base_labels[row] if mask and len(base_labels) else -1
                while mask:
                    column = lowest_bit(mask)
                    mask &= mask - 1
                    if np.uint64(label - labels[column]) >= np.uint64(span):
                        entry = (as_int64(keys[offset * PANEL + column]) << 32) + row
                        enter(address(lists) + 8 * length * own[column], length, entry)
                        limits[column] = lists[own[column], np.uint64(count - 1)] >> 32
            position += _ROWS
