"""A local search for the shortest pair between two parts.

Each part's *frontier* is its few rows nearest to an anchor in the other part. The best pair of the two frontiers gives
the next anchors. A move costs the parts' sizes, where trying all pairs would cost their product.
"""

from typing import Any

import numpy as np

from spanlink.runtime.buckets import Buckets
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, is_raised, stack
from spanlink.runtime.workers import Workers, spans
from spanlink.search.shortlists import EMPTY, LINE, enter
from spanlink.space.codes.coder import Codes, keys, starting_at
from spanlink.space.codes.tiles import NO_LIMIT

FRONTIER = 3 * LINE
# Moves, and keys for each row in one move of all the searches together, which keeps their cost linear. Centres are
# such good anchors that one move is enough.
_FROM_ROWS, _FROM_CENTRES = (3, 16), (1, 256)
_KEY_BATCH = 1024


def shortest_pairs(
    codes: Codes, parts: Buckets, pairs: Array, anchors: Codes, starts: Array, workers: Workers
) -> Array:
    """For each of the (searches, 2) ``pairs`` of parts, a code row in either.

    ``starts`` holds the first anchors, as rows of ``anchors``. In parts too large for the cost to stay linear, an
    anchor that is one of the codes stays where it is; otherwise the search sees only the part's first rows.
    """
    moves, keys_per_row = _FROM_ROWS if anchors is codes else _FROM_CENTRES
    sizes, counts = np.unique(parts.sizes[pairs], return_counts=True)
    # The greatest size to which parts can be cut within the allowance.
    spent, beyond = np.cumsum(sizes * counts) - sizes * counts, np.cumsum(counts[::-1])[::-1]
    largest = max(int(((keys_per_row * len(codes) - spent) // beyond).max(initial=0)), FRONTIER)
    pairs, ends = pairs.astype(np.int32), starts.astype(np.int32)

    def search(part: slice) -> None:
        sets = (codes.record, anchors.record, anchors is codes, moves)
        _search(*sets, parts.items, parts.starts, pairs[part], ends[part], largest, workers.stop)

    workers.each(search, spans(len(ends), 64))
    return ends


@jitable
def _frontier(codes: Any, anchors: Any, anchor: int, members: Array, begin: int, end: int, rows: Any) -> int:
    found, best = stack(_KEY_BATCH, np.int32), stack(FRONTIER, np.int64)
    for slot in range(FRONTIER):
        best[slot] = EMPTY
    for batch in range(begin, end, _KEY_BATCH):
        count = min(_KEY_BATCH, end - batch)
        keys(codes, anchors, anchor, starting_at(members, batch), count, found)
        for offset in range(count):
            if found[offset] < best[FRONTIER - 1] >> 32:
                enter(address(best), FRONTIER, (as_int64(found[offset]) << 32) + members[batch + offset])
    for slot in range(FRONTIER):
        rows[slot] = best[slot]
    return min(FRONTIER, end - begin)


@kernel
def _search(
    codes: Any,
    anchors: Any,
    are_rows: bool,
    moves: int,
    members: Array,
    starts: Array,
    pairs: Array,
    ends: Array,
    largest: int,
    stop: Array,
) -> None:
    frontiers = stack(FRONTIER, np.int32), stack(FRONTIER, np.int32)
    counts, found = stack(2, np.int64), stack(FRONTIER, np.int32)
    for search in range(len(ends)):
        best = NO_LIMIT
        for _ in range(moves):
            for side in range(2):
                begin, end = starts[pairs[search, side]], starts[pairs[search, side] + 1]
                if end - begin > largest and are_rows:
                    frontiers[side][0], counts[side] = ends[search, side], 1
                else:
                    anchor, end = as_int64(ends[search, 1 - side]), min(end, begin + largest)
                    counts[side] = _frontier(codes, anchors, anchor, members, begin, end, frontiers[side])
            before = best
            for first in range(counts[0]):
                keys(codes, codes, as_int64(frontiers[0][first]), frontiers[1], counts[1], found)
                for second in range(counts[1]):
                    if found[second] < best:
                        best, ends[search, 0], ends[search, 1] = (
                            found[second],
                            frontiers[0][first],
                            frontiers[1][second],
                        )
            if best == before or is_raised(stop):
                break
