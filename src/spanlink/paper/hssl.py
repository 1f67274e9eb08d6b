"""Heap-of-searchers single linkage: Algorithm 2 of Okkels et al., after Schubert.

Every point has a searcher, which waits in a heap under the weight of the neighbour that it has peeked at. The one loop
serves the searchers of the HNSW graph and those of the vantage-point tree.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from spanlink.paper.searcher import DRY, PAUSED, GraphSearchers, next_in_graph
from spanlink.paper.vptree import TreeSearchers, next_in_tree
from spanlink.runtime.compile import Array, as_int64, kernel
from spanlink.runtime.heaps import Heaps, pop, push, replace_least
from spanlink.runtime.memory import is_raised
from spanlink.runtime.sets import find, singletons, unite
from spanlink.runtime.workers import Workers

_STEPS_PER_CALL = 2**14
_STARTED, _WAITING, _MERGED = range(3)


class _State(NamedTuple):
    heap: Heaps  # of searchers
    peeked: Array
    parents: Array
    merges: Array
    counts: Array


def hssl_merges(searchers: GraphSearchers | TreeSearchers, size: int, workers: Workers) -> Array:
    """(merges, 2) points in the order of merging. Fewer than a whole tree's, if all the searchers run dry."""
    merges, counts = np.empty((size - 1, 2), np.int32), np.zeros(3, np.int64)
    state = _State(Heaps.empty(size), np.empty(size, np.int32), singletons(size), merges, counts)
    workers.progress.stage("merging", 2 * size)
    while counts[_MERGED] < size - 1 and (counts[_STARTED] < size or counts[_WAITING]):
        before = counts[_STARTED] + counts[_MERGED]
        workers.each(lambda searchers: _merge(searchers, state, workers.stop), [searchers])
        searchers = searchers.with_room()
        workers.progress.advance(counts[_STARTED] + counts[_MERGED] - before)
    return merges[: counts[_MERGED]]


def _peek(searchers: Any, searcher: int, parents: Array) -> tuple[float, int]:
    """A searcher's next weight and point. Compiled code gets the function that suits the searchers' type."""
    return (next_in_graph if isinstance(searchers, GraphSearchers) else next_in_tree)(searchers, searcher, parents)


@overload(_peek, jit_options={"_nrt": False}, strict=False)
def _compiled_peek(searchers: Any, searcher: Any, parents: Any) -> Any:
    chosen: Any = next_in_graph if searchers.instance_class is GraphSearchers else next_in_tree
    return lambda searchers, searcher, parents: chosen(searchers, searcher, parents)


@kernel
def _merge(searchers: Any, state: _State, stop: Array) -> None:
    """Lines 3 to 13, for a while, or until a searcher pauses. It then stays on top, and is asked again."""
    heap, peeked, parents, merges, counts = state
    for _ in range(_STEPS_PER_CALL):
        is_starting = counts[_STARTED] < len(peeked)
        if is_raised(stop) or not (is_starting or counts[_WAITING]):
            return
        p = counts[_STARTED] if is_starting else as_int64(heap.items[0])
        if not is_starting:
            first, second = find(parents, p), find(parents, as_int64(peeked[p]))
            if first != second:
                unite(parents, first, second)
                merges[counts[_MERGED], 0], merges[counts[_MERGED], 1] = p, peeked[p]
                counts[_MERGED] += 1
                if counts[_MERGED] == len(merges):
                    return
        weight, q = _peek(searchers, p, parents)
        if q == PAUSED:
            return
        peeked[p] = q
        if is_starting:
            counts[_STARTED] += 1
            if q != DRY:
                push(heap, as_int64(0), counts[_WAITING], weight, p)
                counts[_WAITING] += 1
        elif q == DRY:
            pop(heap, as_int64(0), counts[_WAITING])
            counts[_WAITING] -= 1
        else:
            replace_least(heap, as_int64(0), counts[_WAITING], weight, p)
