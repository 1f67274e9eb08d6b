"""Building the layered graph in batches, so that it is the same for any number of threads.

1. Each node of a batch searches the graph as it stood before the batch. The best node that it finds is its *home*.
2. Each picks its own neighbours. The nodes of a batch cannot find one another in the graph, so besides its beam a node
   considers its *mates*: those of its batch whose home is in that beam.
3. The links back are made, each row by one thread and in the order of the nodes.

Nodes arrive in the order of their levels, highest first, so a new node's layers all hold the same nodes so far. One
search serves them all.
"""

from typing import NamedTuple

import numpy as np

from spanlink.paper.graph import SEARCHES_PER_TASK, Graph, Layers, Scratch, explore, has_link
from spanlink.paper.outliers import N_OUTLIERS, link_outliers
from spanlink.paper.scores import NO_ENTRY, Scorer, entry, insert, node_of, score
from spanlink.runtime.arguments import whole_number
from spanlink.runtime.capacity import require_memory
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, aligned, is_raised, prefetch
from spanlink.runtime.workers import Workers, spans
from spanlink.space.space import Space

MAX_DEGREE, EF_CONSTRUCTION = 48, 96  # the defaults, each near the middle of the paper's range
_LEAST_DEGREE = 4  # each layer is 2 / degree of the one below, and must be smaller
_LARGEST_DEGREE = 1024  # ten times the paper's largest. Choosing a row's links takes up to its square in scores.
_BATCH_SHARE = 8  # a batch adds an eighth to the graph, so a beam has about an eighth as many mates as entries
_LARGEST_BATCH = 4096  # 32 tasks for the threads, whose beams take 3 MB at the default width
_LEAST_BATCH = 8  # the first nodes may all share one home, so this is also the least room for mates
_TILE_PAIRS = 2**13  # what a node's search costs: some 500 keys of random rows, at 16 tile pairs each
_SIGHTINGS = 8  # room for each place in the records; on average about one is needed
_AHEAD = 8  # links back between prefetching a row and writing to it, to cover the latency of memory
_OWNED_ROWS = 16  # consecutive rows that one thread links back, so that threads share few cache lines

_SIGHTING = np.dtype([("node", np.int64), ("entry", np.int64)])  # an entry for an older node's record
_LINK_BACK = np.dtype([("row", np.int64), ("node", np.int64)])  # a new node for an older node's row of links


class _Linking(NamedTuple):
    """The graph under construction, as compiled code sees it."""

    layers: Layers
    scorer: Scorer
    recorded: Array
    settled: Array  # how many of each row's first links are known to be diverse among themselves


class _Choice(NamedTuple):
    """One thread's room for choosing neighbours."""

    candidates: Array  # entries
    nodes: Array
    scores: Array

    @classmethod
    def sized(cls, count: int) -> "_Choice":
        return cls(np.empty(count, np.int64), np.empty(count, np.int32), np.empty(count, np.int32))


class _Batch(NamedTuple):
    begin: int
    level: int  # the highest layer that its nodes are in
    beams: Array  # (nodes, width) entries
    residents: Array  # for each node of the graph, the last whose home it has been
    earlier: Array  # for each node of the batch, the one before it with the same home; or some node of an older batch


def build_graph(
    space: Space,
    rng: np.random.Generator,
    workers: Workers,
    max_degree: int | None = None,
    ef_construction: int | None = None,
    n_recorded: int | None = None,
    n_outliers: int | None = None,
) -> Graph:
    degree = whole_number(
        "max_degree", MAX_DEGREE if max_degree is None else max_degree, _LEAST_DEGREE, _LARGEST_DEGREE
    )
    width = whole_number("ef_construction", EF_CONSTRUCTION if ef_construction is None else ef_construction, 1)
    n_recorded = whole_number("n_recorded", 0 if n_recorded is None else n_recorded, 0, _LARGEST_DEGREE)
    n_outliers = whole_number("n_outliers", N_OUTLIERS if n_outliers is None else n_outliers, 0)
    count = len(space)
    size = count * (4 * degree + 8 * n_recorded)
    require_memory(size, f"a graph of {count:,} distinct rows", "lower max_degree or n_recorded")
    codes = space.encode(rng, workers, _TILE_PAIRS).take(rng.permutation(count))
    sizes = [count]
    while sizes[-1] >= degree:
        sizes.append(sizes[-1] // (degree // 2))
    layers = Layers(aligned((sum(sizes), 1 + degree), np.int32), np.cumsum([0, *sizes]))
    graph = Graph(space, codes, layers, width, np.full((count, n_recorded), NO_ENTRY))

    builder, begin = _Builder(graph, workers), 1
    workers.progress.stage("building the graph", count)
    for level in reversed(range(len(sizes))):
        while begin < sizes[level]:
            end = min(begin + min(max(begin // _BATCH_SHARE, _LEAST_BATCH), _LARGEST_BATCH), sizes[level])
            builder.add(begin, end, level)
            space.check()
            workers.progress.advance(end - begin)
            begin = end
    if n_outliers and count > 1:
        link_outliers(graph, builder.linking.scorer, n_outliers, workers)
    return graph


class _Builder:
    def __init__(self, graph: Graph, workers: Workers) -> None:
        self._graph, self._workers = graph, workers
        scorer = Scorer.between(graph.space, graph.codes, graph.space, graph.codes)
        self.linking = _Linking(graph.layers, scorer, graph.recorded, np.zeros(len(graph.layers.links), np.int32))
        self._residents = np.zeros(len(graph.codes), np.int32)

    def add(self, begin: int, end: int, level: int) -> None:
        graph, linking, workers = self._graph, self.linking, self._workers
        width, tasks = min(graph.ef_construction, begin), spans(end - begin, SEARCHES_PER_TASK)
        beams = np.empty((end - begin, width), np.int64)
        batch = _Batch(begin, level, beams, self._residents, np.empty(end - begin, np.int32))

        def search(part: slice) -> Array:
            sightings = np.empty((part.stop - part.start) * graph.recorded.shape[1] * _SIGHTINGS, _SIGHTING)
            scratch = Scratch.sized(begin, width)
            count = _search(linking, batch, part.start, part.stop, scratch, sightings, workers.stop)
            return sightings[:count]

        def link_out(part: slice) -> Array:
            returns = np.empty((part.stop - part.start) * (level + 1) * graph.max_degree, _LINK_BACK)
            choice = _Choice.sized(2 * width + _LEAST_BATCH)
            count = _link_out(linking, batch, part.start, part.stop, choice, returns, workers.stop)
            return returns[:count]

        _note_searches(batch, graph.recorded, np.concatenate(list(workers.map(search, tasks))))
        returns = np.concatenate(list(workers.map(link_out, tasks)))
        owners = min(workers.threads, len(tasks))

        def link_back(owner: int) -> None:
            choice = _Choice.sized(graph.max_degree + 1)
            _link_back(linking, returns, owner, owners, np.empty(len(returns) + 1, np.int64), choice, workers.stop)

        workers.each(link_back, range(owners))


@jitable
def _choose(layers: Layers, settled: Array, scorer: Scorer, row: int, choice: _Choice, count: int) -> None:
    """Link a row to a diverse few of the sorted candidates: each is nearer to the row's node than to those before it.

    Two flagged candidates have passed this test together before.
    """
    candidates, nodes, scores = choice
    most, kept = _most_links(layers, row), 0
    while kept < min(count, most):
        chosen = candidates[kept]
        kept += 1
        layers.links[row, kept] = node_of(chosen)
        asked = as_int64(0)
        for slot in range(kept, count):
            nodes[np.uint64(asked)] = node_of(candidates[np.uint64(slot)])
            asked += 1 - (chosen & candidates[np.uint64(slot)] & 1)
        if asked:
            score(scorer, node_of(chosen), nodes, as_int64(0), asked, scores)
            left, asked = kept, as_int64(0)
            for slot in range(kept, count):
                other = candidates[np.uint64(slot)]
                has_passed = chosen & other & 1
                candidates[np.uint64(left)] = other
                left += has_passed | (scores[np.uint64(asked)] >= other >> 32)
                asked += 1 - has_passed
            count = left
    layers.links[row, 0] = settled[row] = kept


@jitable
def _most_links(layers: Layers, row: int) -> int:
    return (layers.links.shape[1] - 1) // (1 if row < layers.starts[1] else 2)


@kernel
def _search(
    linking: _Linking, batch: _Batch, first: int, last: int, scratch: Scratch, sightings: Array, stop: Array
) -> int:
    """Fill some beams of a batch. Lists a sighting for each pair that would improve an older node's record."""
    links, starts, scorer, recorded = linking.layers.links, linking.layers.starts, linking.scorer, linking.recorded
    sighted, width = 0, len(scratch.beam)
    for place in range(first, last):
        if is_raised(stop):
            break
        node, size = batch.begin + place, as_int64(0)
        for layer in range(len(starts) - 2, -1, -1):
            size, seen = explore(links, starts[layer], batch.begin, scorer, node, scratch, size, 1 if layer else width)
        for slot in range(width):
            batch.beams[place, slot] = scratch.beam[slot] & ~1
        for position in range(seen if recorded.shape[1] else 0):
            other, item = scratch.trail[position], entry(scratch.scores[position], node)
            if item < recorded[other, -1] and sighted < len(sightings):
                sightings[sighted].node, sightings[sighted].entry = other, item
                sighted += 1
    return sighted


@kernel
def _note_searches(batch: _Batch, recorded: Array, sightings: Array) -> None:
    """Chain the nodes that share a home, and enter the sightings."""
    for place in range(len(batch.beams)):
        home = node_of(batch.beams[place, 0])
        batch.earlier[place], batch.residents[home] = batch.residents[home], batch.begin + place
    for position in range(len(sightings)):
        node, item = sightings[position].node, sightings[position].entry
        if item < recorded[node, -1]:
            insert(recorded[node], recorded.shape[1] - 1, item)


@kernel
def _link_out(
    linking: _Linking, batch: _Batch, first: int, last: int, choice: _Choice, returns: Array, stop: Array
) -> int:
    """Write some nodes' own rows. Lists the links back in ``returns``."""
    layers, settled, scorer, recorded = linking.layers, linking.settled, linking.scorer, linking.recorded
    links, starts = layers.links, layers.starts
    returned = 0
    for place in range(first, last):
        if is_raised(stop):
            break
        node = batch.begin + place
        for layer in range(batch.level + 1):
            count = _gather(scorer, batch, place, choice)
            for slot in range(min(count, recorded.shape[1])):
                recorded[node, slot] = choice.candidates[slot]
            row = starts[layer] + node
            _choose(layers, settled, scorer, row, choice, count)
            for slot in range(1, links[row, 0] + 1):
                returns[returned].row, returns[returned].node = starts[layer] + links[row, slot], node
                returned += 1
    return returned


@jitable
def _gather(scorer: Scorer, batch: _Batch, place: int, choice: _Choice) -> int:
    """Make a node's beam and its mates the candidates, and return their number."""
    node, width, mates = batch.begin + place, batch.beams.shape[1], as_int64(0)
    for slot in range(width):
        choice.candidates[slot] = batch.beams[place, slot]
        mate = batch.residents[node_of(batch.beams[place, slot])]
        while mate >= batch.begin and width + mates < len(choice.candidates):
            choice.nodes[mates] = mate
            mates += mate != node
            mate = batch.earlier[mate - batch.begin]
    score(scorer, node, choice.nodes, as_int64(0), mates, choice.scores)
    for slot in range(mates):
        insert(choice.candidates, width + slot, entry(choice.scores[slot], choice.nodes[slot]))
    return width + mates


@kernel
def _link_back(
    linking: _Linking, returns: Array, owner: int, owners: int, owned: Array, choice: _Choice, stop: Array
) -> None:
    """Add the links back to the rows of one owner. A row that overflows chooses again."""
    layers, settled, scorer = linking.layers, linking.settled, linking.scorer
    links, starts = layers.links, layers.starts
    count = 0
    for position in range(len(returns)):
        owned[count] = position
        count += np.uint32(returns[position].row) // np.uint32(_OWNED_ROWS) % np.uint32(owners) == owner
    for position in range(count):
        if is_raised(stop):
            return
        later = returns[owned[min(position + _AHEAD, count - 1)]].row
        prefetch(address(links) + later * links.strides[0], links.strides[0])
        row, node = returns[owned[position]].row, returns[owned[position]].node
        degree = as_int64(links[row, 0])
        if has_link(links, row, node):
            continue
        if degree < _most_links(layers, row):
            links[row, 0], links[row, degree + 1] = degree + 1, node
            continue
        layer = 0
        while starts[layer + 1] <= row:
            layer += 1
        for slot in range(degree):
            choice.nodes[slot] = links[row, slot + 1]
        choice.nodes[degree] = node
        score(scorer, row - starts[layer], choice.nodes, as_int64(0), degree + 1, choice.scores)
        for slot in range(degree + 1):
            insert(choice.candidates, slot, entry(choice.scores[slot], choice.nodes[slot]) | (slot < settled[row]))
        _choose(layers, settled, scorer, row, choice, degree + 1)
