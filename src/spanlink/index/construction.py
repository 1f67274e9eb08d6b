"""Building the layered graph in batches, so that it is the same for any number of threads.

First each node of a batch searches the graph as it stood before the batch, and picks its own neighbours. Then the links
back are made, each row by one thread and in the order of the nodes. The nodes of a batch cannot find one another in the
graph, so each is also told its nearest few among them.
"""

from typing import NamedTuple

import numpy as np

from spanlink.arguments import whole_number
from spanlink.index.graph import SEARCHES_PER_TASK, Graph, Layers, Scratch, explore, has_link
from spanlink.index.nearest import Apart, Nearest
from spanlink.index.scores import NO_ENTRY, Scorer, entry, insert, node_of, score
from spanlink.kernels.compile import Array, device, kernel, wide
from spanlink.kernels.memory import address, aligned, is_raised, prefetch
from spanlink.kernels.workers import Workers, spans
from spanlink.space.codes import Demand
from spanlink.space.space import Space

MAX_DEGREE, EF_CONSTRUCTION = 48, 96  # the defaults
_LARGEST_DEGREE = 1024
_BATCH_SHARE = 8  # a batch adds an eighth to the graph, so the mates stand for a node's nearest 32
_MATES = 4
_LARGEST_BATCH = 2048  # comparing a node with its batch then costs a twentieth of its search
_KEY_COST = 16  # a key of a random row, in tile pairs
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
    mates: Array  # (nodes, _MATES) positions in the batch, or -1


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
    codes = space.encode(rng, workers, Demand(pairs_per_row=_KEY_COST * 2**9)).take(rng.permutation(count))
    sizes = [count]
    while sizes[-1] >= degree:
        sizes.append(sizes[-1] // (degree // 2))
    layers = Layers(aligned((sum(sizes), 1 + degree), np.int32), np.cumsum([0, *sizes]))
    graph = Graph(space, codes, layers, width, np.full((count, n_recorded), NO_ENTRY))

    builder, begin = _Builder(graph, workers), 1
    workers.progress.stage("building the graph", count)
    for level in reversed(range(len(sizes))):
        while begin < sizes[level]:
            end = min(begin + min(max(begin // _BATCH_SHARE, _MATES), _LARGEST_BATCH), sizes[level])
            builder.add(begin, end, level)
            workers.progress.advance(end - begin)
            begin = end
    return graph


class _Builder:
    def __init__(self, graph: Graph, workers: Workers) -> None:
        self._graph, self._workers = graph, workers
        self._scorer = Scorer.between(graph.space, graph.codes, graph.space, graph.codes)
        self._width = min(graph.ef_construction, len(graph.codes))
        # How many of a row's first links are known to be diverse among themselves.
        self._settled = np.zeros(len(graph.layers.links), np.int32)

    def add(self, begin: int, end: int, level: int) -> None:
        graph, workers = self._graph, self._workers
        batch = _Batch(begin, level, self._mates(begin, end))
        shared = (graph.layers, self._settled, self._scorer)

        def link_out(part: slice) -> tuple[Array, Array]:
            count = part.stop - part.start
            room = (Scratch.sized(len(graph.codes), self._width), _Choice.sized(self._width + _MATES))
            returns = np.empty((count * (level + 1) * graph.max_degree, 2), np.int64)
            sightings = np.empty((count * graph.recorded.shape[1] * _SIGHTINGS, 2), np.int64)
            nodes = (begin + part.start, begin + part.stop)
            made = _link_out(*shared, batch, *nodes, *room, graph.recorded, returns, sightings, workers.stop)
            return returns[: made[0]], sightings[: made[1]]

        tasks = spans(end - begin, SEARCHES_PER_TASK)
        returns, sightings = map(np.concatenate, zip(*workers.map(link_out, tasks), strict=True))
        owners = min(workers.threads, len(tasks))

        def link_back(owner: int) -> None:
            choice = _Choice.sized(graph.max_degree + 1)
            _link_back(*shared, returns, owner, owners, np.empty(len(returns) + 1, np.int64), choice, workers.stop)

        workers.each(link_back, range(owners))
        if len(sightings):
            _record(graph.recorded, sightings)

    def _mates(self, begin: int, end: int) -> Array:
        codes, places = self._graph.codes.take(np.arange(begin, end)), np.arange(end - begin, dtype=np.int32)
        nearest = Nearest(codes, codes, _MATES, Apart(places, places))
        nearest.offer_all(places, places, self._workers)
        return nearest.rows


@device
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
        asked = wide(0)
        for slot in range(kept, count):
            nodes[np.uint64(asked)] = node_of(candidates[np.uint64(slot)])
            asked += 1 - (chosen & candidates[np.uint64(slot)] & 1)
        if asked:
            score(scorer, node_of(chosen), nodes, wide(0), asked, scores)
            left, asked = kept, wide(0)
            for slot in range(kept, count):
                other = candidates[np.uint64(slot)]
                has_passed = chosen & other & 1
                candidates[np.uint64(left)] = other
                left += has_passed | (scores[np.uint64(asked)] >= other >> 32)
                asked += 1 - has_passed
            count = left
    layers.links[row, 0] = settled[row] = kept


@device
def _most_links(layers: Layers, row: int) -> int:
    return (layers.links.shape[1] - 1) // (1 if row < layers.starts[1] else 2)


@kernel
def _link_out(
    layers: Layers,
    settled: Array,
    scorer: Scorer,
    batch: _Batch,
    first: int,
    last: int,
    scratch: Scratch,
    choice: _Choice,
    recorded: Array,
    returns: Array,
    sightings: Array,
    stop: Array,
) -> tuple[int, int]:
    """Write some nodes' own rows. Lists (row, node) for each link back, and (node, entry) for each better record."""
    links, starts = layers
    returned = sighted = 0
    for node in range(first, last):
        if is_raised(stop):
            break
        size = wide(0)
        for layer in range(len(starts) - 2, -1, -1):
            present = min(batch.begin, starts[layer + 1] - starts[layer])
            width = len(scratch.beam) if layer <= batch.level else 1
            size, seen = explore(links, starts[layer], present, scorer, node, scratch, size, width)
            if layer > batch.level:
                continue
            count = _gather(scorer, batch, node, scratch.beam, size, choice)
            if layer == 0 and recorded.shape[1]:
                for slot in range(min(count, recorded.shape[1])):
                    recorded[node, slot] = choice.candidates[slot]
                for position in range(seen):
                    other, item = scratch.trail[position], entry(scratch.scores[position], node)
                    if item < recorded[other, -1] and sighted < len(sightings):
                        sightings[sighted, 0], sightings[sighted, 1] = other, item
                        sighted += 1
            row = starts[layer] + node
            _choose(layers, settled, scorer, row, choice, count)
            for slot in range(1, links[row, 0] + 1):
                returns[returned, 0], returns[returned, 1] = starts[layer] + links[row, slot], node
                returned += 1
    return returned, sighted


@device
def _gather(scorer: Scorer, batch: _Batch, node: int, beam: Array, size: int, choice: _Choice) -> int:
    """Make the beam and the node's mates the candidates, and return their number."""
    for slot in range(size):
        choice.candidates[slot] = beam[slot] & ~1
    mates = wide(0)
    while mates < _MATES and batch.mates[node - batch.begin, mates] >= 0:
        choice.nodes[mates] = batch.begin + batch.mates[node - batch.begin, mates]
        mates += 1
    score(scorer, node, choice.nodes, wide(0), mates, choice.scores)
    for mate in range(mates):
        insert(choice.candidates, size + mate, entry(choice.scores[mate], choice.nodes[mate]))
    return size + mates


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
        degree = wide(links[row, 0])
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
        score(scorer, row - starts[layer], choice.nodes, wide(0), degree + 1, choice.scores)
        for slot in range(degree + 1):
            insert(choice.candidates, slot, entry(choice.scores[slot], choice.nodes[slot]) | (slot < settled[row]))
        _choose(layers, settled, scorer, row, choice, degree + 1)


@kernel
def _record(recorded: Array, sightings: Array) -> None:
    for position in range(len(sightings)):
        node, item = sightings[position, 0], sightings[position, 1]
        if item < recorded[node, -1]:
            insert(recorded[node], recorded.shape[1] - 1, item)
