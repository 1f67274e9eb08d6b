"""The layered graph of Malkov and Yashunin's HNSW, and its beam search.

Nodes are the points in a random order, so each layer is simply the first so many nodes, and node 0 is in all of them.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spanlink.paper.scores import NO_ENTRY, Scorer, entry, insert, node_of, score
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, is_raised, prefetch
from spanlink.runtime.workers import Workers, spans
from spanlink.space.codes.coder import Codes
from spanlink.space.space import Space

SEARCHES_PER_TASK = 128  # a millisecond or two, which hides the cost of handing a task to a thread
_ROWS_AT_ONCE = 2**14  # that are renumbered together, so that the temporary copy takes a few megabytes


class Layers(NamedTuple):
    """Node v of layer l has row ``starts[l] + v`` of ``links``: its degree, then its neighbours. 0 is the bottom."""

    links: Array  # int32
    starts: Array  # int64, one more than there are layers


class Scratch(NamedTuple):
    """One thread's room for a search. Afterwards ``trail`` and ``scores`` begin with every node that it scored."""

    beam: Array
    visited: Array  # a bit for each node; all clear between searches
    trail: Array
    scores: Array

    @classmethod
    def sized(cls, nodes: int, width: int) -> "Scratch":
        trail, scores = np.empty((2, nodes + 1), np.int32)
        return cls(np.empty(width, np.int64), np.zeros(nodes // 32 + 1, np.uint32), trail, scores)


@dataclass(frozen=True, eq=False)
class Graph:
    space: Space
    codes: Codes  # a row for each node
    layers: Layers
    ef_construction: int
    recorded: Array  # (nodes, n_recorded) entries: the nearest nodes that construction met

    @property
    def max_degree(self) -> int:
        return self.layers.links.shape[1] - 1

    @property
    def n_layers(self) -> int:
        return len(self.layers.starts) - 1

    @functools.cached_property
    def nodes(self) -> Array:
        """The node of each point."""
        nodes = np.empty_like(self.codes.points)
        nodes[self.codes.points] = np.arange(len(nodes))
        return nodes

    @functools.cached_property
    def bottom(self) -> Array:
        """The bottom layer by points: a row holds that point's degree, then its neighbours."""
        links = self.layers.links[self.nodes]
        for part in spans(len(links), _ROWS_AT_ONCE):
            links[part, 1:] = self.codes.points[links[part, 1:]]
        return links

    def edges(self, layer: int, nodes: slice) -> Array:
        """(edges, 2) points: the links from some nodes of a layer. Two nodes that link to each other give one edge."""
        links = self.layers.links[self.layers.starts[layer] : self.layers.starts[layer + 1]]
        ends = np.empty((links[nodes, 0].sum(), 2), np.int32)
        return ends[: _list_edges(links, nodes.start, nodes.stop, self.codes.points, ends)]

    def recorded_edges(self, nodes: slice) -> Array:
        """(edges, 2) points: what construction recorded for some nodes."""
        owners, slots = np.nonzero(self.recorded[nodes] != NO_ENTRY)
        return self.codes.points[np.column_stack([owners + nodes.start, node_of(self.recorded[nodes][owners, slots])])]

    def search(self, space: Space, queries: Codes, part: slice, width: int, workers: Workers) -> Array:
        """(queries, width) near points for some code rows of a space, best first. ``width`` is at most the nodes'."""
        scorer = Scorer.between(space, queries, self.space, self.codes)
        found = np.empty((part.stop - part.start, width), np.int32)

        def search_some(some: slice) -> None:
            scratch = Scratch.sized(len(self.codes), width)
            first = part.start + some.start
            _search(self.layers, scorer, first, queries is self.codes, scratch, found[some], workers.stop)

        workers.each(search_some, spans(len(found), SEARCHES_PER_TASK))
        return found


@jitable
def _visit(visited: Array, node: int) -> int:
    """Mark a node, and return 1 if it is new."""
    word, bit = np.uint64(node >> 5), node & 31
    before = as_int64(visited[word])
    visited[word] = before | (1 << bit)
    return ~(before >> bit) & 1


@jitable
def explore(
    links: Array, start: int, present: int, scorer: Scorer, query: int, scratch: Scratch, size: int, width: int
) -> tuple[int, int]:
    """Search the ``present`` nodes of the layer at row ``start``, from the ``size`` entries of the beam.

    Returns the beam's new size, which is ``min(width, present)``, and the length of the trail. A flag marks an entry
    that has been expanded. A search that runs out of links with room to spare goes on from any node not yet visited.
    """
    beam, visited, trail, scores = scratch
    for slot in range(size):
        beam[slot] &= ~1
        trail[slot], scores[slot] = node_of(beam[slot]), beam[slot] >> 32
        _visit(visited, node_of(beam[slot]))
    seen, cursor, spare = size, as_int64(0), as_int64(0)
    while cursor < size or (size < width and spare < present):
        first = seen
        if cursor < size:
            beam[cursor] |= 1
            row = np.uint64(start + node_of(beam[cursor]))
            for slot in range(links[row, 0]):
                node = as_int64(links[row, np.uint64(slot + 1)])
                trail[np.uint64(seen)] = node
                seen += _visit(visited, node)
        else:
            trail[seen] = spare
            seen += _visit(visited, spare)
            spare += 1
        score(scorer, query, trail, first, seen, scores)
        for position in range(first, seen):
            item = entry(scores[np.uint64(position)], trail[np.uint64(position)])
            if size < width or item < beam[np.uint64(size - 1)]:
                size = min(size + 1, width)
                cursor = min(cursor, insert(beam, size - 1, item))
                prefetch(address(links) + (start + node_of(item)) * links.strides[0], links.strides[0])
        while cursor < size and beam[cursor] & 1:
            cursor += 1
    for position in range(seen):
        visited[np.uint64(trail[position] >> 5)] = 0
    return size, seen


@kernel
def _search(
    layers: Layers, scorer: Scorer, first: int, are_nodes: bool, scratch: Scratch, found: Array, stop: Array
) -> None:
    links, starts = layers
    for query in range(first, first + len(found)):
        if is_raised(stop):
            return
        # A node starts from itself, in the bottom layer; any other query descends from the top.
        scratch.beam[0] = entry(-(2**31), query)
        size = as_int64(are_nodes)
        for layer in range(0 if are_nodes else len(starts) - 2, -1, -1):
            present, width = starts[layer + 1] - starts[layer], 1 if layer else found.shape[1]
            size, _ = explore(links, starts[layer], present, scorer, query, scratch, size, width)
        for slot in range(size):
            found[query - first, slot] = scorer.points[node_of(scratch.beam[slot])]


@kernel
def _list_edges(links: Array, begin: int, end: int, points: Array, ends: Array) -> int:
    count = 0
    for node in range(begin, end):
        for slot in range(1, links[min(node + 1, end - 1), 0] + 1):
            prefetch(address(links) + links[min(node + 1, end - 1), slot] * links.strides[0], links.strides[0])
        for slot in range(1, links[node, 0] + 1):
            other = as_int64(links[node, slot])
            if other > node or not has_link(links, other, node):
                ends[count, 0], ends[count, 1] = points[node], points[other]
                count += 1
    return count


@jitable
def has_link(links: Array, row: int, neighbour: int) -> bool:
    found = False
    for slot in range(links[row, 0]):
        found |= links[row, np.uint64(slot + 1)] == neighbour
    return found
