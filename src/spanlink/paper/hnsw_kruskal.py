"""HNSW-Kruskal, Algorithm 1 of Okkels et al.: each merge (i, j) also queues i with j's neighbours, and j with i's.

Line 11 weighs (j, k) by its own distance, and minPts is read as HDBSCAN's ``min_samples``. Two shortcuts leave the
merges as they are, because an edge comes off the heap only after every lighter one that is in it:

* Of the graph's own links, only those of its minimum spanning forest can merge. They wait in a sorted list.
* A pair that is heavier than its cophenetic distance in that forest cannot merge either, and is not queued. For most
  pairs the codes show that, without a true distance.

The set of seen pairs is a table of fixed size that forgets on a collision. A forgotten pair is merely measured again.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.methods.run import Run
from spanlink.paper.graph import Graph
from spanlink.paper.hnsw_stages import finish, layer_count, offer_links, open_graph
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.heaps import Heaps, pop, precedes, push
from spanlink.runtime.memory import is_raised, record
from spanlink.runtime.sets import find, singletons, unite
from spanlink.space.codes.coder import keys, limit
from spanlink.space.codes.tiles import NO_LIMIT
from spanlink.space.rows import distance
from spanlink.tree.dendrogram import leaf_order
from spanlink.tree.fold import Edges

_SEEN_PER_POINT = 4  # places in the table of seen pairs, 8 bytes each. Only pairs that pass the codes enter it.
_MERGES_PER_CALL = 2**14  # tens of milliseconds between updates of the progress bar
_SCATTER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: Knuth's multiplier for hashing
_COUNTS = np.dtype([("links_taken", np.int64), ("queued", np.int64), ("merged", np.int64)])


class _Pairs(NamedTuple):
    """All that is needed to list and to weigh the pairs around a merge."""

    links: Array
    rows: Any
    cores: Array
    codes: Any
    code_rows: Array
    errors: Array
    positions: Array  # of each point in the leaf order of the links' forest
    gaps: Array
    previous: Array
    seen: Array
    listed_points: Array  # room for one point's neighbours
    listed_rows: Array  # for their code rows
    listed_keys: Array  # and for their keys


def hnsw_kruskal(
    run: Run,
    max_degree: int | None = None,
    ef_construction: int | None = None,
    n_recorded: int | None = None,
    n_outliers: int | None = None,
    layers: str = "all",
    index: Any = None,
) -> float:
    used = layer_count(layers)
    graph = open_graph(
        run, index, max_degree=max_degree, ef_construction=ef_construction, n_recorded=n_recorded, n_outliers=n_outliers
    )
    offer_links(run, graph, used)
    merges = kruskal_merges(run, graph)
    if run.min_samples == 1:
        run.restart()  # the links that did not merge are no part of the result
    run.offer(merges)
    return finish(run, graph)


def kruskal_merges(run: Run, graph: Graph) -> Array:
    """(merges, 2) points in the order of merging, starting from the edges that the run's forest has been offered."""
    size, workers, spanning = run.forest.size, run.workers, run.forest.edges
    order = leaf_order(spanning, size)
    pairs = _Pairs(
        links=graph.bottom,
        rows=run.space.record,
        cores=run.forest.cores,
        codes=graph.codes.record,
        code_rows=graph.nodes,
        errors=graph.codes.errors,
        positions=order.positions(),
        gaps=order.gaps,
        previous=order.previous(),
        seen=np.zeros(_SEEN_PER_POINT * size, np.int64),
        listed_points=np.empty(graph.max_degree, np.int32),
        listed_rows=np.empty(graph.max_degree, np.int32),
        listed_keys=np.empty(graph.max_degree, np.int32),
    )
    parents, merges, counts = singletons(size), np.empty((size - 1, 2), np.int32), record(_COUNTS)
    heap = Heaps.empty(4 * graph.max_degree, np.int64)  # half of it holds all that one merge can queue
    workers.progress.stage("merging", size - 1)
    while counts["merged"] < size - 1 and (counts["queued"] or counts["links_taken"] < len(spanning.weights)):
        if 2 * counts["queued"] > len(heap.keys):
            heap = Heaps(*(np.concatenate([part, part]) for part in heap))
        before = counts["merged"]
        workers.each(lambda heap: _merge(pairs, spanning, heap, parents, merges, counts, workers.stop), [heap])
        workers.progress.advance(counts["merged"] - before)
    return merges[: counts["merged"]]


@jitable
def _pair(i: int, j: int) -> int:
    return min(i, j) << 32 | max(i, j)


@kernel
def _merge(
    pairs: _Pairs, spanning: Edges, heap: Heaps, parents: Array, merges: Array, counts: Any, stop: Array
) -> None:
    """Lines 4 to 11, for a while, or until the heap needs more room."""
    taken, queued, merged = counts.links_taken, counts.queued, counts.merged
    enough, most_queued = min(len(merges), merged + _MERGES_PER_CALL), len(heap.keys) - 2 * len(pairs.listed_points)
    while merged < enough and queued <= most_queued and not is_raised(stop):
        has_link = taken < len(spanning.weights)
        pair = _pair(as_int64(spanning.ends[taken, 0]), as_int64(spanning.ends[taken, 1])) if has_link else 0
        if queued and (not has_link or precedes(heap.keys[0], heap.items[0], spanning.weights[taken], pair)):
            _, pair = pop(heap, as_int64(0), queued)
            queued -= 1
        elif has_link:
            taken += 1
        else:
            break
        i, j = pair >> 32, pair & 0xFFFFFFFF
        first, second = find(parents, i), find(parents, j)
        if first != second:
            root = unite(parents, first, second)
            merges[merged, 0], merges[merged, 1] = i, j
            merged += 1
            queued = _queue_neighbours(pairs, i, j, parents, root, heap, queued)
            queued = _queue_neighbours(pairs, j, i, parents, root, heap, queued)
    counts.links_taken, counts.queued, counts.merged = taken, queued, merged


@jitable
def _queue_neighbours(pairs: _Pairs, i: int, j: int, parents: Array, root: int, heap: Heaps, queued: int) -> int:
    """Queue i with each neighbour of j in another cluster, and return the heap's new size."""
    points, code_rows, found = pairs.listed_points, pairs.listed_rows, pairs.listed_keys
    count = 0
    for slot in range(1, pairs.links[j, 0] + 1):
        k = as_int64(pairs.links[j, slot])
        points[count], code_rows[count] = k, pairs.code_rows[k]
        count += find(parents, k) != root
    keys(pairs.codes, pairs.codes, as_int64(pairs.code_rows[i]), code_rows, count, found)
    for slot in range(count):
        k = as_int64(points[slot])
        height = _cophenetic(pairs, i, k)
        slack, reach = pairs.errors[pairs.code_rows[i]] + pairs.errors[code_rows[slot]], np.nextafter(height, math.inf)
        if found[slot] >= (limit(pairs.codes, reach, slack) if reach < math.inf else NO_LIMIT):
            continue
        pair = _pair(i, k)
        place = (np.uint64(pair) * np.uint64(_SCATTER) >> np.uint64(24)) % np.uint64(len(pairs.seen))
        if pairs.seen[place] != pair:
            pairs.seen[place] = pair
            weight = max(distance(pairs.rows, i, pairs.rows, k), pairs.cores[i], pairs.cores[k])
            if weight <= height:
                push(heap, as_int64(0), queued, weight, pair)
                queued += 1
    return queued


@jitable
def _cophenetic(pairs: _Pairs, i: int, k: int) -> float:
    earlier, later = min(pairs.positions[i], pairs.positions[k]), max(pairs.positions[i], pairs.positions[k])
    while pairs.previous[later] > earlier:
        later = pairs.previous[later]
    return pairs.gaps[later]
