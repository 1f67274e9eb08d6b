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
from spanlink.paper.outliers import link_outliers
from spanlink.paper.scores import NO_ENTRY, Scorer, entry, insert, node_of, score
from spanlink.runtime.arguments import whole_number
from spanlink.runtime.capacity import require_memory
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, aligned, is_raised, prefetch
from spanlink.runtime.workers import Workers, spans
from spanlink.space.space import Space

MAX_DEGREE, EF_CONSTRUCTION = 48, 96  # the defaults
_LARGEST_DEGREE = 1024
_BATCH_SHARE = 8  # a batch adds an eighth to the graph, so a beam has about an eighth as many mates as entries
_LARGEST_BATCH = 4096
_LEAST_BATCH = 8  # and the least room for mates
_TILE_PAIRS = 2**13  # what a node's search costs: some 500 keys of random rows, at 16 tile pairs each
_SIGHTINGS = 8  # room for each place in the records; on average about one is needed
_AHEAD = 8  # rows prefetched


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
) -> Graph:
    degree = whole_number("max_degree", MAX_DEGREE if max_degree is None else max_degree, 4, _LARGEST_DEGREE)
    width = whole_number("ef_construction", EF_CONSTRUCTION if ef_construction is None else ef_construction, 1)
    n_recorded = whole_number("n_recorded", 0 if n_recorded is None else n_recorded, 0, _LARGEST_DEGREE)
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
    if count > 1:
        link_outliers(graph, builder.scorer, workers)
    return graph


class _Builder:
    def __init__(self, graph: Graph, workers: Workers) -> None:
        self._graph, self._workers = graph, workers
        self.scorer = Scorer.between(graph.space, graph.codes, graph.space, graph.codes)
        self._residents = np.zeros(len(graph.codes), np.int32)
        # How many of a row's first links are known to be diverse among themselves.
        self._settled = np.zeros(len(graph.layers.links), np.int32)

    def add(self, begin: int, end: int, level: int) -> None:
        graph, workers = self._graph, self._workers
        width, tasks = min(graph.ef_construction, begin), spans(end - begin, SEARCHES_PER_TASK)
        beams = np.empty((end - begin, width), np.int64)
        batch = _Batch(begin, level, beams, self._residents, np.empty(end - begin, np.int32))
        shared = (graph.layers, self._settled, self.scorer)

        def search(part: slice) -> Array:
            sightings = np.empty(((part.stop - part.start) * graph.recorded.shape[1] * _SIGHTINGS, 2), np.int64)
            work = (batch, part.start, part.stop, Scratch.sized(begin, width))
            return sightings[: _search(graph.layers, self.scorer, *work, graph.recorded, sightings, workers.stop)]

        def link_out(part: slice) -> Array:
            returns = np.empty(((part.stop - part.start) * (level + 1) * graph.max_degree, 2), np.int64)
            choice = _Choice.sized(2 * width + _LEAST_BATCH)
            count = _link_out(*shared, batch, part.start, part.stop, choice, graph.recorded, returns, workers.stop)
            return returns[:count]

        _take_stock(batch, graph.recorded, np.concatenate(list(workers.map(search, tasks))))
        returns = np.concatenate(list(workers.map(link_out, tasks)))
        owners = min(workers.threads, len(tasks))

        def link_back(owner: int) -> None:
            choice = _Choice.sized(graph.max_degree + 1)
            _link_back(*shared, returns, owner, owners, np.empty(len(returns) + 1, np.int64), choice, workers.stop)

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
    layers: Layers,
    scorer: Scorer,
    batch: _Batch,
    first: int,
    last: int,
    scratch: Scratch,
    recorded: Array,
    sightings: Array,
    stop: Array,
) -> int:
    """Fill some beams of a batch. Lists a sighting, (node, entry), for each pair that would better an old record."""
    links, starts = layers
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
                sightings[sighted, 0], sightings[sighted, 1] = other, item
                sighted += 1
    return sighted


@kernel
def _take_stock(batch: _Batch, recorded: Array, sightings: Array) -> None:
    """Chain the nodes that share a home, and enter the sightings."""
    for place in range(len(batch.beams)):
        home = node_of(batch.beams[place, 0])
        batch.earlier[place], batch.residents[home] = batch.residents[home], batch.begin + place
    for position in range(len(sightings)):
        node, item = sightings[position, 0], sightings[position, 1]
        if item < recorded[node, -1]:
            insert(recorded[node], recorded.shape[1] - 1, item)


@kernel
def _link_out(
    layers: Layers,
    settled: Array,
    scorer: Scorer,
    batch: _Batch,
    first: int,
    last: int,
    choice: _Choice,
    recorded: Array,
    returns: Array,
    stop: Array,
) -> int:
    """Write some nodes' own rows. Lists (row, node) for each link back."""
    links, starts = layers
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
                returns[returned, 0], returns[returned, 1] = starts[layer] + links[row, slot], node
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
    layers: Layers,
    settled: Array,
    scorer: Scorer,
    returns: Array,
    owner: int,
    owners: int,
    owned: Array,
    choice: _Choice,
    stop: Array,
) -> None:
    """Add the links back to the rows of one owner. A row that overflows chooses again."""
    links, starts = layers
    count = 0
    for position in range(len(returns)):
        owned[count] = position
        count += np.uint32(returns[position, 0] >> 4) % np.uint32(owners) == owner  # by 16, to share few cache lines
    for position in range(count):
        if is_raised(stop):
            return
        later = returns[owned[min(position + _AHEAD, count - 1)], 0]
        prefetch(address(links) + later * links.strides[0], links.strides[0])
        row, node = returns[owned[position], 0], returns[owned[position], 1]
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
