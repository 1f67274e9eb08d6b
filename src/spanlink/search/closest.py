"""The exactly nearest point to each new row, in one pass of tiles.

A query's limit is that of the nearest point measured so far. The points come in a random order, so the limit falls
about ln(n) times, however the rows were sorted.
"""

from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.bits import lowest_bit
from spanlink.runtime.compile import Array, as_int64, kernel
from spanlink.runtime.memory import address, is_raised, pointer, stack
from spanlink.runtime.workers import Workers, spans
from spanlink.space.codes.coder import Demand, limit, pack, starting_at, tile
from spanlink.space.codes.tiles import NO_LIMIT, PANEL, TILE_KEYS, TILE_ROWS
from spanlink.space.rows import distance
from spanlink.space.space import Space

_TASK_PANELS = 4  # share each chunk of code rows while it is in the cache
_CHUNK = 64 * TILE_ROWS


class Closest(NamedTuple):
    """For each query. Of rows that are equally near, the first."""

    rows: Array
    distances: Array


class ClosestIndex:
    def __init__(self, space: Space, workers: Workers) -> None:
        rng = np.random.default_rng(0)
        self._space, self._rows = space, np.arange(len(space), dtype=np.int32)
        self._codes = space.encode(rng, workers, Demand()).take(rng.permutation(self._rows))

    def search(self, X: Any, workers: Workers) -> Closest:
        new, base = self._space.adopt(X, workers), self._codes
        everyone = np.arange(len(new), dtype=np.int32)
        queries = base.coder.encode(new, everyone, workers)
        points, lengths = np.zeros(len(new), np.int32), np.full(len(new), np.inf)

        def search(part: slice) -> None:
            panels = queries.panels(-(-len(everyone[part]) // PANEL))
            limits = np.full(len(panels) * PANEL, -NO_LIMIT, np.int32)
            records = (new.record, queries.record, self._space.record, base.record)
            lists = (everyone[part], self._rows, base.points)
            _search(*records, *lists, panels, limits, points[part], lengths[part], workers.stop)

        panels_each = min(_TASK_PANELS, -(-len(new) // (PANEL * workers.threads)))
        workers.each(search, spans(len(new), panels_each * PANEL))
        new.check()
        return Closest(self._space.source[points][new.point_of], lengths[new.point_of])


@kernel
def _search(
    new: Any,
    queries: Any,
    space: Any,
    base: Any,
    columns: Array,
    rows: Array,
    points: Array,
    panels: Array,
    limits: Array,
    best: Array,
    lengths: Array,
    stop: Array,
) -> None:
    keys, masks = stack(TILE_KEYS, np.int32), stack(TILE_ROWS, np.int64)
    query_errors, errors = pointer(queries.errors, np.float32), pointer(base.errors, np.float32)
    for column in range(len(columns)):
        limits[column] = NO_LIMIT
    for first in range(0, len(columns), PANEL):
        pack(queries, starting_at(columns, first), min(PANEL, len(columns) - first), panels[first // PANEL])
    for begin in range(0, len(rows), _CHUNK):
        end = min(begin + _CHUNK, len(rows))
        for first in range(0, len(columns), PANEL):
            position, panel = begin, address(panels[first // PANEL])
            while position < end and not is_raised(stop):
                position = tile(base, rows, position, end, panel, starting_at(limits, first), keys, masks)
                for row in range(position, min(position + TILE_ROWS, end)):
                    mask, point = masks[row - position], points[row]
                    while mask:
                        column = first + lowest_bit(mask)
                        mask &= mask - 1
                        query, key = columns[column], keys[(row - position) * PANEL + column - first]
                        # A tie only matters if it is with an earlier point.
                        bound = np.nextafter(lengths[column], np.inf) if point < best[column] else lengths[column]
                        if key >= limit(base, bound, query_errors[query] + errors[row]):
                            continue
                        length = distance(new, as_int64(query), space, as_int64(point))
                        if length < bound:
                            best[column], lengths[column] = point, length
                            slack = query_errors[query] + base.worst_error
                            limits[column] = limit(base, np.nextafter(length, np.inf), slack)
                position += TILE_ROWS
