"""The fold: MST(A + B) = MST(MST(A) + B), so one Kruskal serves every source of edges, in linear memory.

Edges are ordered by (weight, i, j). That order is total, so the forest depends neither on the order in which edges
arrive nor on when the buffer is folded. The threads deal the edges into ascending bins. Wave by wave, they then drop
the edges whose ends are joined already and sort the rest, which leaves the calling thread little but the joins.
"""

from typing import NamedTuple

import numpy as np

from spanlink.runtime.bits import float_bits, from_float_bits
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, pointer, prefetch_line
from spanlink.runtime.sets import AHEAD, Joins, find, find_quietly, join
from spanlink.runtime.sorting import Bins, deal, sort_bin, sort_pairs
from spanlink.runtime.units import BLOCK, Units, if_many, share, share_blocks, take, take_block
from spanlink.runtime.workers import Workers

_LOW = 2**32 - 1  # an edge is packed as a pair: its weight's bits, and i << 32 | j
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
    With ``workers``, which must stay open while it is used, it folds on their threads.
    """

    def __init__(self, size: int, cores: Array | None = None, workers: Workers | None = None) -> None:
        self.size, self._fixed_cores, self.workers = size, cores, workers
        self._edges = Edges.join([])
        self._joins: Joins | None = None
        self._waiting: list[Edges] = []
        self._waiting_count = 0

    @classmethod
    def of_tree(cls, edges: Edges, size: int, cores: Array | None, workers: Workers | None) -> "Forest":
        """From edges that are known to form no cycle, and so need only be sorted."""
        forest = cls(size, cores, workers)
        forest._edges = _unpacked(sort_pairs(_packed([edges], cores, workers), workers), workers)
        return forest

    def add(self, edges: Edges) -> None:
        """Offer pairs of points with their true distances."""
        if len(edges.weights):
            self._waiting.append(edges)
            self._waiting_count += len(edges.weights)
        if self._waiting_count >= max(2 * self.size, _LEAST_BUFFER):
            self._flush()

    @property
    def edges(self) -> Edges:
        """In ascending order, each with i < j."""
        self._flush()
        return self._edges

    @property
    def joins(self) -> Joins | None:
        """How its edges join the points, if the last fold has left that behind."""
        self._flush()
        return self._joins

    @property
    def cores(self) -> Array:
        """The height at which each point's own copies merge."""
        return np.zeros(self.size) if self._fixed_cores is None else self._fixed_cores

    @property
    def has_cores(self) -> bool:
        return self._fixed_cores is not None

    def _flush(self) -> None:
        if not self._waiting:
            return
        pairs = _packed([self._edges, *self._waiting], self._fixed_cores, self.workers)
        self._waiting, self._waiting_count = [], 0
        bins, workers, self._joins = deal(pairs, self.workers), if_many(self.workers, len(pairs)), Joins.none(self.size)
        starts, parents, counts = bins.starts, self._joins.parents, np.empty(len(bins.starts), np.int64)
        first = kept = 0
        while first < len(starts) - 1 and kept < self.size - 1:
            # Waves grow, as ever fewer of their edges are left.
            wave = max(self.size // 2, starts[first] // 3, 4 * BLOCK)
            last = min(int(np.searchsorted(starts, starts[first] + wave)), len(starts) - 1)
            share(workers, lambda units: _sift(units, bins, parents, counts), last, first)
            first, kept = last, _join_bins(bins, counts, first, last, *self._joins, kept)
        self._edges = _unpacked(bins.pairs[:kept], workers)


def _packed(parts: list[Edges], cores: Array | None, workers: Workers | None) -> Array:
    parts = [
        Edges(np.ascontiguousarray(ends, np.int32), np.ascontiguousarray(weights, float)) for ends, weights in parts
    ]
    addresses = np.array([[array.ctypes.data for array in part] for part in parts])
    starts = np.cumsum([0, *(len(part.weights) for part in parts)])
    pairs, floors = np.empty((starts[-1], 2), np.int64), np.require(() if cores is None else cores, float, ["C", "W"])
    share_blocks(workers, lambda units: _pack(units, addresses, starts, floors, pairs), len(pairs))
    return pairs


def _unpacked(pairs: Array, workers: Workers | None) -> Edges:
    edges = Edges(np.empty((len(pairs), 2), np.int32), np.empty(len(pairs)))
    share_blocks(workers, lambda units: _unpack(units, pairs, *edges), len(pairs))
    return edges


@kernel
def _pack(units: Units, addresses: Array, starts: Array, cores: Array, pairs: Array) -> None:
    part = 0
    while True:
        begin, end = take_block(units, len(pairs))
        if begin == end:
            break
        for edge in range(begin, end):
            while edge >= starts[part + 1]:
                part += 1
            ends, place = pointer(addresses[part, 0], np.uint32), edge - starts[part]
            i, j, weight = ends[2 * place], ends[2 * place + 1], abs(pointer(addresses[part, 1], np.float64)[place])
            pairs[edge, 0] = float_bits(max(weight, cores[i], cores[j]) if len(cores) else weight)
            pairs[edge, 1] = as_int64(min(i, j)) << 32 | as_int64(max(i, j))


@kernel
def _unpack(units: Units, pairs: Array, ends: Array, weights: Array) -> None:
    while True:
        begin, end = take_block(units, len(pairs))
        if begin == end:
            break
        for edge in range(begin, end):
            ends[edge, 0], ends[edge, 1] = pairs[edge, 1] >> 32, pairs[edge, 1] & _LOW
            weights[edge] = from_float_bits(pairs[edge, 0])


@jitable
def _ends(pairs: Array, edge: int, parents: Array) -> tuple[int, int]:
    """An edge's ends. It starts fetching the sets of a later edge."""
    later = pairs[min(edge + AHEAD, len(pairs) - 1), 1]
    prefetch_line(address(parents) + 4 * (later >> 32))
    prefetch_line(address(parents) + 4 * (later & _LOW))
    return pairs[edge, 1] >> 32, pairs[edge, 1] & _LOW


@kernel
def _sift(units: Units, bins: Bins, parents: Array, counts: Array) -> None:
    """Keep the edges of each bin that join different sets, in ascending order."""
    pairs = bins.pairs
    while True:
        unit = take(units)
        if unit < 0:
            break
        start = end = as_int64(bins.starts[unit])
        for edge in range(start, bins.starts[unit + 1]):
            i, j = _ends(pairs, edge, parents)
            pairs[end, 0], pairs[end, 1] = pairs[edge, 0], pairs[edge, 1]
            end += find_quietly(parents, i) != find_quietly(parents, j)
        counts[unit] = end - start
        sort_bin(address(pairs) + 16 * start, end - start, address(bins.spare) + 16 * start)


@kernel
def _join_bins(bins: Bins, counts: Array, first: int, last: int, parents: Array, history: Array, kept: int) -> int:
    """Kruskal's algorithm. It moves the edges that it keeps to the front, and returns how many there are by now."""
    pairs = bins.pairs
    for number in range(first, last):
        for edge in range(bins.starts[number], bins.starts[number] + counts[number]):
            i, j = _ends(pairs, edge, parents)
            i, j = find(parents, i), find(parents, j)
            if i != j:
                join(parents, history, i, j, kept)
                pairs[kept, 0], pairs[kept, 1] = pairs[edge, 0], pairs[edge, 1]
                kept += 1
    return kept
