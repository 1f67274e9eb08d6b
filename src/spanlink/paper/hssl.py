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
from spanlink.runtime.memory import is_raised, record
from spanlink.runtime.sets import find, singletons, unite
from spanlink.runtime.workers import Workers

_STEPS_PER_CALL = 2**14  # tens of milliseconds between updates of the progress bar
_COUNTS = np.dtype([("started", np.int64), ("waiting", np.int64), ("merged", np.int64)])  # searchers, and merges


class _State(NamedTuple):
    heap: Heaps  # of searchers
    peeked: Array  # each searcher's next point
    parents: Array
    merges: Array
    counts: Any


def hssl_merges(searchers: GraphSearchers | TreeSearchers, size: int, workers: Workers) -> Array:
    """(merges, 2) points in the order of merging. Fewer than a whole tree's, if all the searchers run dry."""
    merges, counts = np.empty((size - 1, 2), np.int32), record(_COUNTS)
    state = _State(Heaps.empty(size), np.empty(size, np.int32), singletons(size), merges, counts)
    workers.progress.stage("merging", 2 * size)
    while counts["merged"] < size - 1 and (counts["started"] < size or counts["waiting"]):
        before = counts["started"] + counts["merged"]
        workers.each(lambda searchers: _merge(searchers, state, workers.stop), [searchers])
        searchers = searchers.with_room()
        workers.progress.advance(counts["started"] + counts["merged"] - before)
    return merges[: counts["merged"]]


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
        is_starting = counts.started < len(peeked)
        if is_raised(stop) or not (is_starting or counts.waiting):
            return
        p = counts.started if is_starting else as_int64(heap.items[0])
        if not is_starting:
            first, second = find(parents, p), find(parents, as_int64(peeked[p]))
            if first != second:
                unite(parents, first, second)
                merges[counts.merged, 0], merges[counts.merged, 1] = p, peeked[p]
                counts.merged += 1
                if counts.merged == len(merges):
                    return
        weight, q = _peek(searchers, p, parents)
        if q == PAUSED:
            return
        peeked[p] = q
        if is_starting:
            counts.started += 1
            if q != DRY:
                push(heap, as_int64(0), counts.waiting, weight, p)
                counts.waiting += 1
        elif q == DRY:
            pop(heap, as_int64(0), counts.waiting)
            counts.waiting -= 1
        else:
            replace_least(heap, as_int64(0), counts.waiting, weight, p)
