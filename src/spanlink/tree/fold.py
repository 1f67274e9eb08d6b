"""The fold: MST(A + B) = MST(MST(A) + B), so one Kruskal serves every source of edges, in linear memory.

Edges are ordered by (weight, i, j). That order is total, so the forest depends neither on the order in which edges
arrive nor on when the buffer is folded.
"""

from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, prefetch_line
from spanlink.runtime.sets import AHEAD, find, prefetch_ends, singletons, unite

_LEAST_BUFFER = 2**20  # edges


class Edges(NamedTuple):
    ends: Array  # (count, 2) int32
    weights: Array  # (count,) float64, none negative

    @classmethod
    def join(cls, parts: "list[Edges]") -> "Edges":
        ends = np.concatenate([np.empty((0, 2), np.int32), *(part.ends for part in parts)], dtype=np.int32)
        return cls(ends, np.concatenate([np.empty(0), *(part.weights for part in parts)]))

    def pick(self, which: Array | slice) -> "Edges":
        if isinstance(which, slice):
            return Edges(self.ends[which], self.weights[which])
        which = np.flatnonzero(which) if which.dtype == bool else which
        return Edges(self.ends.take(which, axis=0), self.weights[which])


class Forest:
    """The minimum spanning forest of all the edges added so far.

    With ``cores``, an edge weighs its mutual reachability: the most of its length and its two ends' core distances.
    """

    def __init__(self, size: int, cores: Array | None = None) -> None:
        self.size, self._fixed_cores = size, cores
        self._edges = Edges.join([])
        self._waiting: list[Edges] = []
        self._waiting_count, self._is_stale = 0, False

    def add(self, edges: Edges) -> None:
        """Offer pairs of points with their true distances."""
        if len(edges.weights):
            if self._fixed_cores is not None:
                first, second = (self._fixed_cores[ends] for ends in edges.ends.T)
                edges = Edges(edges.ends, np.maximum(edges.weights, np.maximum(first, second)))
            self._waiting.append(edges)
            self._waiting_count += len(edges.weights)
            self._is_stale = True
        if self._waiting_count >= max(2 * self.size, _LEAST_BUFFER):
            self._flush()

    @property
    def edges(self) -> Edges:
        """In ascending order, each with i < j."""
        self._flush()
        return self._edges

    @property
    def cores(self) -> Array:
        """The height at which each point's own copies merge."""
        return np.zeros(self.size) if self._fixed_cores is None else self._fixed_cores

    def known(self) -> Edges:
        """True distances from which another forest learns all that this one knows."""
        return self.edges

    def _flush(self) -> None:
        if self._is_stale:
            waiting, self._waiting, self._waiting_count, self._is_stale = self._waiting, [], 0, False
            self._edges = self._fold(waiting)

    def _fold(self, waiting: list[Edges]) -> Edges:
        edges = Edges.join([self._edges, *waiting])
        waiting.clear()
        return edges.pick(spanning_edges(edges, self.size))


def spanning_edges(edges: Edges, size: int) -> Array:
    """The positions of the minimum spanning forest's edges, ascending. Turns every edge in place so that i < j."""
    count = len(edges.weights)
    # Sorting plain integers is several times faster than argsort. Each is a weight's leading bits, then a position.
    low = 2 ** count.bit_length() - 1
    order = edges.weights.view(np.int64) & ((2**63 - 1) ^ low)
    order |= np.arange(count)
    order.sort()
    return order[: _kruskal(edges.ends, edges.weights, order, low, singletons(size))]


@kernel
def _kruskal(ends: Array, weights: Array, order: Array, low: int, parents: Array) -> int:
    for edge in range(len(ends)):
        i, j = ends[edge, 0], ends[edge, 1]
        ends[edge, 0], ends[edge, 1] = min(i, j), max(i, j)
    kept = stop = 0
    while stop < len(order) and kept < len(parents) - 1:
        # Take a run with the same leading bits, drop what is joined already, and put the rest in their exact order.
        start = useful = stop
        leading = order[start] & ~low
        while stop < len(order) and order[stop] & ~low == leading:
            edge = order[stop] & low
            if stop + 2 * AHEAD < len(order):
                prefetch_line(address(ends) + 8 * (order[stop + 2 * AHEAD] & low))
                prefetch_line(address(weights) + 8 * (order[stop + 2 * AHEAD] & low))
                prefetch_ends(parents, ends, order[stop + AHEAD] & low)
            stop += 1
            if find(parents, as_int64(ends[edge, 0])) != find(parents, as_int64(ends[edge, 1])):
                order[useful] = edge
                useful += 1
        if useful - start > 1:
            _sort_run(ends, weights, order, start, useful)
        for position in range(start, useful):
            edge = order[position]
            first, second = find(parents, as_int64(ends[edge, 0])), find(parents, as_int64(ends[edge, 1]))
            if first != second:
                unite(parents, first, second)
                order[kept] = edge
                kept += 1
    return kept


@jitable
def _sort_run(ends: Array, weights: Array, order: Array, start: int, stop: int) -> None:
    """Shell's sort, with gaps that shrink by 2.25. Most runs are tiny; with tied weights a run can be everything."""
    gap = stop - start
    while gap > 1:
        gap = max(1, gap * 4 // 9)
        for position in range(start + gap, stop):
            edge = order[position]
            weight, pair = weights[edge], (as_int64(ends[edge, 0]) << 32) + ends[edge, 1]
            while position - gap >= start:
                other = order[position - gap]
                if weights[other] < weight:
                    break
                if weights[other] == weight and (as_int64(ends[other, 0]) << 32) + ends[other, 1] <= pair:
                    break
                order[position] = other
                position -= gap
            order[position] = edge
