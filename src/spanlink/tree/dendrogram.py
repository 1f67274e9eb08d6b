"""From a forest's ascending edges to its merges, its leaf order and its flat clusters."""

from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, as_int64, kernel
from spanlink.runtime.sets import AHEAD, Joins, find, join, prefetch_ends, singletons, unite
from spanlink.runtime.units import Units, share_blocks, take_block
from spanlink.runtime.workers import Workers
from spanlink.tree.fold import Edges, Forest


class LeafOrder(NamedTuple):
    """Leaves with the larger child of each merge first.

    ``gaps[k]`` is the height at which leaves k - 1 and k join: inf for k = 0 and between components. The cophenetic
    distance of positions i < j is ``max(gaps[i + 1:j + 1])``.
    """

    leaves: Array  # int32
    gaps: Array

    def restrict(self, subsets: list[Array]) -> "list[LeafOrder]":
        """The order within each of some disjoint sets of leaves, with positions in the set for leaves."""
        positions, orders = self.positions(), []
        for subset in subsets:
            places = positions[subset]
            first = places.min()
            slots = np.full(places.max() + 1 - first, -1, np.int32)
            slots[places - first] = np.arange(len(subset), dtype=np.int32)
            kept = np.flatnonzero(slots >= 0)
            orders.append(LeafOrder(slots[kept], self.gaps_among(first + kept)))
        return orders

    def gaps_among(self, positions: Array) -> Array:
        """The gaps of the order that only some ascending positions form."""
        gaps = self.gaps[positions[0] : positions[-1] + 1]
        if len(gaps) > len(positions):
            gaps = np.maximum.reduceat(gaps, np.append(0, positions[:-1] + 1 - positions[0]))
        return np.append(np.inf, gaps[1:])

    def part(self, start: int, stop: int) -> "LeafOrder":
        return LeafOrder(self.leaves[start:stop], np.append(np.inf, self.gaps[start + 1 : stop]))

    def positions(self) -> Array:
        """Where each leaf is."""
        positions = np.empty(len(self.leaves), np.int32)
        positions[self.leaves] = np.arange(len(positions), dtype=np.int32)
        return positions

    def cophenetic(self, first: Array, second: Array) -> Array:
        """The heights at which pairs of different leaves join."""
        positions = self.positions()
        first, second = positions[first], positions[second]
        return self.between(np.minimum(first, second), np.maximum(first, second), self.previous())

    def between(self, earlier: Array, later: Array, previous: Array) -> Array:
        """The same for pairs of positions."""
        later = later.copy()
        waiting = np.arange(len(later))
        while len(waiting := waiting[previous[later[waiting]] > earlier[waiting]]):
            later[waiting] = previous[later[waiting]]
        return self.gaps[later]

    def cluster_starts(self, height: float) -> Array:
        """For each position, where its cluster at that height starts."""
        return np.maximum.accumulate(np.where(self.gaps > height, np.arange(len(self.gaps), dtype=np.int32), 0))

    def previous(self) -> Array:
        """For each position k, the last earlier one with a larger gap, or 0.

        Leaf k is at the one cophenetic distance ``gaps[k]`` from all of ``previous[k]:k``, at ``gaps[previous[k]]``
        from the stretch before that, and so on. Each stretch at least doubles the cluster, so there are few.
        """
        previous = np.zeros(len(self.gaps), np.int32)
        _link_previous(self.gaps, previous)
        return previous


def merges(ends: Array, size: int) -> tuple[Array, Array]:
    """Each edge's two children, the larger first, and the number of leaves under every node.

    Nodes are numbered as in SciPy: the leaves, then ``size + k`` for edge k.
    """
    children, sizes = np.empty((len(ends), 2), np.int64), np.ones(size + len(ends), np.int32)
    ends = np.require(ends, np.int32, ["C", "W"])
    if not _merge(ends, singletons(size), np.empty(size, np.int64), children, sizes):
        raise ValueError("the edges do not form a forest")
    return children, sizes


def leaf_order(edges: Edges, size: int, workers: Workers | None = None) -> LeafOrder:
    joins = Joins.none(size)
    if not _join_all(np.require(edges.ends, np.int32, ["C", "W"]), *joins):
        raise ValueError("the edges do not form a forest")
    return _order_of(joins, edges.weights, workers)


def forest_order(forest: Forest) -> LeafOrder:
    """The same order for a forest's edges. The fold has made the joins already, which is most of the work."""
    if forest.joins is None:
        return leaf_order(forest.edges, forest.size, forest.workers)
    return _order_of(forest.joins, forest.edges.weights, forest.workers)


def _order_of(joins: Joins, heights: Array, workers: Workers | None) -> LeafOrder:
    """Components come in descending order of their last edges, and points that are alone follow them."""
    size, heights = len(joins.parents), np.require(heights, float, ["C", "W"])
    order, history = LeafOrder(np.empty(size, np.int32), np.empty(size)), joins.history[: len(heights)]
    positions = np.empty(len(heights), np.int32)
    _locate(joins.parents, history, np.full(size, -1, np.int32), positions, *order)
    share_blocks(workers, lambda units: _place(units, history, positions, heights, *order), len(heights))
    return order


def linkage_matrix(edges: Edges, size: int) -> Array:
    children, sizes = merges(edges.ends, size)
    first, second = children.T
    return np.column_stack([np.minimum(first, second), np.maximum(first, second), edges.weights, sizes[size:]])


def linkage_edges(linkage: Any) -> Edges:
    """Edges that give the same dendrogram as one of SciPy's linkage matrices."""
    matrix = np.asarray(linkage, np.float64)
    if matrix.ndim != 2 or matrix.shape[1] != 4:
        raise ValueError(f"a linkage matrix has shape (n - 1, 4), not {matrix.shape}")
    size, children, heights = len(matrix) + 1, matrix[:, :2], matrix[:, 2].copy()
    if not (np.isfinite(heights).all() and (np.diff(heights, prepend=0) >= 0).all()):
        raise ValueError("a linkage matrix's heights must be finite, not negative, and ascending")
    uses_each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * size - 2))
    if not (uses_each_once and (children.max(axis=1) < size + np.arange(size - 1)).all()):
        raise ValueError("a linkage matrix must merge each cluster exactly once, after the row that forms it")
    nodes = children.astype(np.int64)
    leaf_under = np.append(np.arange(size), nodes[:, 0])
    while leaf_under.max() >= size:  # each round doubles the depth reached
        leaf_under = leaf_under[leaf_under]
    return Edges(leaf_under[nodes].astype(np.int32), heights)


def components(ends: Array, size: int) -> Array:
    """Labels for what the edges connect, numbered from 0 in the order of each component's first member."""
    labels = np.full(size, -1, np.int64)
    _label(np.require(ends, np.int32, ["C", "W"]), singletons(size), labels)
    return labels


@kernel
def _merge(ends: Array, parents: Array, nodes: Array, children: Array, sizes: Array) -> bool:
    for edge in range(len(ends)):
        prefetch_ends(parents, ends, min(edge + AHEAD, len(ends) - 1))
        first, second = find(parents, as_int64(ends[edge, 0])), find(parents, as_int64(ends[edge, 1]))
        if first == second:
            return False
        # A root of size 1 is its own node, which spares most of the reads of ``nodes``.
        first_node = first if parents[first] == -1 else nodes[first]
        second_node = second if parents[second] == -1 else nodes[second]
        root = unite(parents, first, second)
        children[edge, 0], children[edge, 1] = (first_node, second_node) if root == first else (second_node, first_node)
        nodes[root] = len(parents) + edge
        sizes[nodes[root]] = -parents[root]
    return True


@kernel
def _join_all(ends: Array, parents: Array, history: Array) -> bool:
    for edge in range(len(ends)):
        prefetch_ends(parents, ends, min(edge + AHEAD, len(ends) - 1))
        first, second = find(parents, as_int64(ends[edge, 0])), find(parents, as_int64(ends[edge, 1]))
        if first == second:
            return False
        join(parents, history, first, second, edge)
    return True


@kernel
def _locate(parents: Array, history: Array, starts: Array, positions: Array, leaves: Array, gaps: Array) -> None:
    """Find the position of each join's gap, from the last join back, and place the first leaf of each component.

    A set's root is its first leaf, and the set follows the one that it joined.
    """
    placed = 0
    for edge in range(len(history) - 1, -1, -1):
        root = np.uint32(history[edge, 0])
        if starts[root] < 0:
            starts[root], leaves[placed], gaps[placed] = placed, root, np.inf
            placed -= parents[root]
        starts[np.uint32(history[edge, 2])] = positions[edge] = starts[root] + history[edge, 1]
    for item in range(len(parents) if placed < len(parents) else 0):
        if parents[item] == -1:
            leaves[placed], gaps[placed] = item, np.inf
            placed += 1


@kernel
def _place(units: Units, history: Array, positions: Array, heights: Array, leaves: Array, gaps: Array) -> None:
    while True:
        begin, end = take_block(units, len(heights))
        if begin == end:
            break
        for edge in range(begin, end):
            leaves[np.uint32(positions[edge])], gaps[np.uint32(positions[edge])] = history[edge, 2], heights[edge]


@kernel
def _label(ends: Array, parents: Array, labels: Array) -> None:
    for edge in range(len(ends)):
        prefetch_ends(parents, ends, min(edge + AHEAD, len(ends) - 1))
        first, second = find(parents, as_int64(ends[edge, 0])), find(parents, as_int64(ends[edge, 1]))
        if first != second:
            unite(parents, first, second)
    count = 0
    for item in range(len(labels)):
        root = find(parents, item)
        if labels[root] < 0:
            labels[root] = count
            count += 1
        labels[item] = labels[root]


@kernel
def _link_previous(gaps: Array, previous: Array) -> None:
    for position in range(1, len(gaps)):
        earlier = position - 1
        while earlier > 0 and gaps[earlier] <= gaps[position]:
            earlier = previous[earlier]
        previous[position] = earlier
