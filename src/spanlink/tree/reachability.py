"""The fold under mutual reachability: an edge weighs the most of its length and its two ends' core distances.

Core distances are learnt from the edges offered, so they only fall, and an edge dropped under a high one may be needed
later. Such an edge is shorter than that core distance, so it is in that point's list of nearest neighbours, and is
offered again whenever either end's core distance falls.
"""

import numpy as np

from spanlink.kernels.compile import Array, kernel, wide
from spanlink.kernels.workers import spans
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
        self._lengths = np.empty(0)  # of the forest's edges

    @property
    def cores(self) -> Array:
        self._flush()
        return self._cores

    def known(self) -> Edges:
        ends = self.edges.ends
        points, slots = np.nonzero(self._neighbours >= 0)
        listed = Edges(np.column_stack([points, self._neighbours[points, slots]]), self._distances[points, slots])
        return Edges.join([Edges(ends, self._lengths), listed])

    def _fold(self, waiting: list[Edges]) -> Edges:
        offered = Edges.join(waiting)
        waiting.clear()
        before = self._cores.copy()
        evicted = Edges(np.empty((2 * len(offered.ends), 2), np.int32), np.empty(2 * len(offered.ends)))
        lists = (self._neighbours, self._distances, self._counts, self._min_samples, self._cores)
        evicted = evicted.pick(slice(_learn(offered.ends, offered.weights, *lists, evicted.ends, evicted.weights)))
        edges = self._span([Edges(self._edges.ends, self._lengths), offered, evicted])

        fell = np.append(self._cores < before, False)  # an empty slot's -1 reads the last
        for part in spans(self.size, max(1, 4 * self.size // self._neighbours.shape[1])):
            neighbours = self._neighbours[part]
            points, slots = np.nonzero((fell[part, None] | fell[neighbours]) & (neighbours >= 0))
            if len(points):
                ends = np.column_stack([points + part.start, neighbours[points, slots]])
                edges = self._span(
                    [Edges(edges.ends, self._lengths), Edges(ends, self._distances[part][points, slots])]
                )
        return edges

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
    evicted_ends: Array,
    evicted_lengths: Array,
) -> int:
    """Enter each edge in both ends' lists, update the core distances, and return how many entries were pushed out."""
    evicted, last = 0, neighbours.shape[1] - 1
    for edge in range(len(ends)):
        for side in range(2):
            point, other, length = ends[edge, side], ends[edge, 1 - side], lengths[edge]
            if length >= cores[point] or point == other:
                continue
            is_known = False
            for slot in range(last + 1):
                is_known |= neighbours[point, slot] == other
            if is_known:
                continue
            if neighbours[point, last] >= 0:
                evicted_ends[evicted, 0], evicted_ends[evicted, 1] = point, neighbours[point, last]
                evicted_lengths[evicted] = distances[point, last]
                evicted += 1
            slot = last
            while slot > 0 and distances[point, slot - 1] > length:
                neighbours[point, slot], distances[point, slot] = (
                    neighbours[point, slot - 1],
                    distances[point, slot - 1],
                )
                slot -= 1
            neighbours[point, slot], distances[point, slot] = other, length
            rows, slot = wide(counts[point]), 0
            while rows < min_samples and slot <= last and neighbours[point, slot] >= 0:
                rows += counts[neighbours[point, slot]]
                slot += 1
            if rows >= min_samples:
                cores[point] = distances[point, slot - 1]
    return evicted
