"""The fold under mutual reachability: an edge weighs the most of its length and its two ends' core distances.

Core distances are learnt from the edges offered, so they only fall, and an edge dropped under a high one may be needed
later. Such an edge is shorter than that core distance, so it is in that point's list of nearest neighbours, and is
offered again whenever either end's list changes.
"""

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.workers import spans
from spanlink.tree.fold import Edges, Forest, spanning_edges


def new_forest(counts: Array, min_samples: int) -> Forest:
    """An empty forest over points that stand for ``counts`` rows each."""
    return Forest(len(counts)) if min_samples == 1 else ReachabilityForest(counts, min_samples)


class ReachabilityForest(Forest):
    """Takes 12 bytes a point for each of its ``min_samples - 1`` neighbours."""

    def __init__(self, counts: Array, min_samples: int) -> None:
        super().__init__(len(counts))
        self._counts, self._min_samples = counts, min_samples
        shape = (self.size, min(min_samples, max(self.size, 2)) - 1)
        self._neighbours, self._distances = np.full(shape, -1, np.int32), np.full(shape, np.inf)
        self._cores = np.where(counts >= min_samples, 0.0, np.inf)
        self._changed = np.zeros(self.size, bool)  # whose lists, since the last fold
        self._lengths = np.empty(0)  # of the forest's edges

    @property
    def cores(self) -> Array:
        return self._cores

    def known(self) -> Edges:
        ends = self.edges.ends
        points, slots = np.nonzero(self._neighbours >= 0)
        listed = Edges(np.column_stack([points, self._neighbours[points, slots]]), self._distances[points, slots])
        return Edges.join([Edges(ends, self._lengths), listed])

    def add(self, edges: Edges) -> None:
        """An edge that enters a list waits there. The others, and those pushed out, wait for the fold."""
        ends, lengths = np.require(edges.ends, np.int32, ["C", "W"]), edges.weights
        rest = Edges(np.empty((2 * len(ends), 2), np.int32), np.empty(2 * len(ends)))
        lists = (self._neighbours, self._distances, self._counts, self._min_samples, self._cores, self._changed)
        count = _learn(ends, lengths, *lists, rest.ends, rest.weights)
        self._is_stale |= len(ends) > 0
        super().add(Edges(rest.ends[:count].copy(), rest.weights[:count].copy()))

    def _fold(self, waiting: list[Edges]) -> Edges:
        for part in spans(self.size, max(1, 4 * self.size // self._neighbours.shape[1])):
            room = self._neighbours[part].size
            listed = Edges(np.empty((room, 2), np.int32), np.empty(room))
            count = _list(self._neighbours, self._distances, self._changed, part.start, part.stop, *listed)
            self._edges = self._span([Edges(self._edges.ends, self._lengths), *waiting, listed.pick(slice(count))])
            waiting.clear()
        self._changed[:] = False
        return self._edges

    def _span(self, parts: list[Edges]) -> Edges:
        ends, lengths = Edges.join(parts)
        edges = Edges(ends, np.maximum(lengths, np.maximum(self._cores[ends[:, 0]], self._cores[ends[:, 1]])))
        kept = spanning_edges(edges, self.size)
        self._lengths = lengths[kept]
        return edges.pick(kept)


@kernel
def _learn(
    ends: Array,
    lengths: Array,
    neighbours: Array,
    distances: Array,
    counts: Array,
    min_samples: int,
    cores: Array,
    changed: Array,
    rest_ends: Array,
    rest_lengths: Array,
) -> int:
    """Enter each edge in both ends' lists and update their core distances. Returns how many edges are left over."""
    rest, last = 0, neighbours.shape[1] - 1
    for edge in range(len(ends)):
        is_listed = ends[edge, 0] == ends[edge, 1]
        for side in range(0 if is_listed else 2):
            point, other, length = ends[edge, side], ends[edge, 1 - side], lengths[edge]
            if length >= cores[point]:
                continue
            is_listed = True
            if _is_among(neighbours, point, other):
                continue
            if neighbours[point, last] >= 0:
                rest_ends[rest, 0], rest_ends[rest, 1] = point, neighbours[point, last]
                rest_lengths[rest] = distances[point, last]
                rest += 1
            slot = last
            while slot > 0 and distances[point, slot - 1] > length:
                neighbours[point, slot] = neighbours[point, slot - 1]
                distances[point, slot] = distances[point, slot - 1]
                slot -= 1
            neighbours[point, slot], distances[point, slot], changed[point] = other, length, True
            rows, slot = as_int64(counts[point]), 0
            while rows < min_samples and slot <= last and neighbours[point, slot] >= 0:
                rows += counts[neighbours[point, slot]]
                slot += 1
            if rows >= min_samples:
                cores[point] = distances[point, slot - 1]
        if not is_listed:
            rest_ends[rest, 0], rest_ends[rest, 1], rest_lengths[rest] = ends[edge, 0], ends[edge, 1], lengths[edge]
            rest += 1
    return rest


@jitable
def _is_among(neighbours: Array, point: int, other: int) -> bool:
    found = False
    for slot in range(neighbours.shape[1]):
        found |= neighbours[point, slot] == other
    return found


@kernel
def _list(
    neighbours: Array, distances: Array, changed: Array, begin: int, end: int, ends: Array, lengths: Array
) -> int:
    """The entries of some points' lists that have an end whose list has changed."""
    count = 0
    for point in range(begin, end):
        for slot in range(neighbours.shape[1]):
            ends[count, 0], ends[count, 1], lengths[count] = point, neighbours[point, slot], distances[point, slot]
            count += (neighbours[point, slot] >= 0) & (changed[point] | changed[neighbours[point, slot]])
    return count
