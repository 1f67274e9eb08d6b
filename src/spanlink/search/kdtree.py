"""A k-d tree for few dimensions, searched by a whole leaf of queries at once.

Each leaf is one packet, and all but the last are full. Points are named by their *slot*, ``leaf * PACKET + lane``.
Nodes are in preorder, so a subtree of L leaves is 2 L - 1 nodes in a row, and threads build subtrees independently.
The tree takes 9 bytes a point for each axis, and 6 more.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.bits import bit_count, lowest_bit
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, pointer
from spanlink.runtime.units import Units, if_many, share, take
from spanlink.runtime.workers import Workers
from spanlink.search.packets import (
    PACKET,
    below,
    count_below,
    first_lanes,
    keep_items,
    select,
    up_to,
)
from spanlink.space.codes.quantiser import Quantiser
from spanlink.space.space import Space
from spanlink.space.validation import block_rows

MOST_AXES = 16
_SAMPLE = 32  # points of a node that choose its split
_UNEVEN = 8  # a child has at least one in so many of its parent's leaves, so no tree is deeper than 140
PATH = 3 * 2 * 144  # room for a walk: three numbers an entry, and two waiting entries a level
_SUBTREES, _LEAST_SUBTREE = 128, 64  # units of the build, and their least number of leaves
# Two different values differ by at least 2**-53 of the smaller, and a square spans twice the exponents.
_LARGEST, _SMALLEST = 2.0**500, 2.0**-440
RIGHT, AXIS, FIRST, LEAVES = range(4)  # a node's second child (0 in a leaf), its split axis, and its range of leaves


class KDTree(NamedTuple):
    nodes: Array  # (nodes, 4) int32; a node's first child follows it
    splits: Array
    boxes: Array  # (nodes, axes, 2)
    packets: Array  # (leaves, axes, PACKET); spare lanes lie at infinity
    points: Array  # of each slot, or -1
    leaf_nodes: Array
    size: int  # the number of points
    shift: int  # coordinates are the embedded rows times 2**shift, which keeps their squares in the float range


def build_tree(space: Space, workers: Workers, shift: int | None = None) -> KDTree | None:
    """None if the metric is not Euclidean once embedded, the columns are many, or no shift suits all the values."""
    if space.is_remote or space.metric.coder is not Quantiser:
        return None
    size, axes = len(space), space.embed(np.zeros(1, np.int32)).shape[1]
    if axes > MOST_AXES:
        return None
    leaves = -(-size // PACKET)
    coordinates, points, extremes = np.empty((size, axes)), np.empty(leaves * PACKET, np.int32), []
    points[size:] = -1

    def read(part: slice) -> None:
        points[part] = np.arange(part.start, part.stop, dtype=np.int32)
        coordinates[part] = space.embed(points[part])
        extremes.append(_magnitudes(coordinates[part].ravel()))

    workers.each_block(read, size, block_rows(axes))
    smallest, largest = min(pair[0] for pair in extremes), max(pair[1] for pair in extremes)
    if shift is None:
        shift = 0 if smallest >= _SMALLEST and largest <= _LARGEST else 480 - math.frexp(largest)[1]
    with np.errstate(over="ignore", under="ignore"):
        if np.ldexp(smallest, shift) < _SMALLEST or np.ldexp(largest, shift) > _LARGEST:
            return None
    if shift:
        np.ldexp(coordinates, shift, out=coordinates)

    count, raw = 2 * leaves - 1, np.empty(leaves * axes * PACKET + 8)
    packets = raw[-raw.ctypes.data % 64 // 8 :][: len(raw) - 8].reshape(leaves, axes, PACKET)
    nodes, boxes = np.empty((count, 4), np.int32), np.empty((count, axes, 2))
    tree = KDTree(nodes, np.empty(count), boxes, packets, points, np.empty(leaves, np.int32), size, shift)
    _grow(tree, coordinates, workers)
    return tree


def _grow(tree: KDTree, coordinates: Array, workers: Workers) -> None:
    """Split the top of the tree level by level, then build the subtrees under it whole."""
    nodes, most = tree.nodes, max(_LEAST_SUBTREE, len(tree.packets) // _SUBTREES)
    nodes[0, FIRST], nodes[0, LEAVES] = 0, len(tree.packets)

    def run(roots: Array, is_whole: bool) -> None:
        def split(units: Units) -> None:
            _build(units, tree, coordinates, roots, is_whole, np.empty((2, room)))

        room = PACKET * (int(nodes[roots, LEAVES].max()) + 1)
        share(if_many(workers, tree.size), split, len(roots))

    level, top, subtrees = np.zeros(1, np.int32), [], []
    while len(level):
        is_large = nodes[level, LEAVES] > most
        subtrees.append(level[~is_large])
        top.append(level := level[is_large])
        if len(level):
            run(level, False)
            level = np.concatenate([level + 1, nodes[level, RIGHT]])
    run(np.concatenate(subtrees), True)
    _enclose_all(tree, np.concatenate(top[::-1]))


@kernel
def _magnitudes(values: Array) -> tuple[float, float]:
    """The least magnitude but zero, and the greatest."""
    smallest, largest = np.inf, 0.0
    for value in values:
        smallest, largest = min(smallest, abs(value) if value else np.inf), max(largest, abs(value))
    return smallest, largest


@kernel
def _build(units: Units, tree: KDTree, coordinates: Array, roots: Array, is_whole: bool, scratch: Array) -> None:
    while True:
        unit = take(units)
        if unit < 0:
            break
        root = as_int64(roots[unit])
        end = root + (2 * tree.nodes[root, LEAVES] - 1 if is_whole else 1)
        for node in range(root, end):
            if tree.nodes[node, LEAVES] > 1:
                _split(tree, coordinates, node, address(scratch[0]), address(scratch[1]))
            else:
                _fill_leaf(tree, coordinates, node)
        for node in range(end - 1, root - 1 if is_whole else end, -1):
            _enclose(tree.nodes, tree.boxes, node)


@jitable
def _split(tree: KDTree, coordinates: Array, node: int, values: int, spare: int) -> None:
    """Split along a sample's widest axis, at the whole number of leaves that is nearest to the sample's mean."""
    nodes, first, leaves = tree.nodes, as_int64(tree.nodes[node, FIRST]), as_int64(tree.nodes[node, LEAVES])
    count, start = min(leaves * PACKET, tree.size - first * PACKET), address(tree.points) + 4 * PACKET * first
    points, widest, axis, mean = pointer(start, np.uint32), -1.0, 0, 0.0
    for other in range(coordinates.shape[1]):
        low, high, total = np.inf, -np.inf, 0.0
        for sample in range(_SAMPLE):
            value = coordinates[points[sample * count // _SAMPLE], other]
            low, high, total = min(low, value), max(high, value), total + value
        if high - low > widest:
            widest, axis, mean = high - low, other, total / _SAMPLE
    for position in range(count):
        pointer(values, np.float64)[position] = coordinates[points[position], axis]
    least = -(-leaves // _UNEVEN)
    left = (count_below(values, count, mean) + PACKET // 2) // PACKET if widest > 0 else leaves // 2
    left = min(max(left, least), leaves - least)
    split = select(values, count, left * PACKET, spare)
    ties, kept, moved = left * PACKET - count_below(values, count, split), 0, 0
    for position in range(0, count, PACKET):
        lanes = first_lanes(count - position)
        mask, ties = up_to(values + 8 * position, lanes, split, ties)
        keep_items(start + 4 * position, lanes & ~mask, spare + 4 * moved)
        keep_items(start + 4 * position, mask, start + 4 * kept)
        kept, moved = kept + bit_count(mask), moved + bit_count(lanes & ~mask)
    for position in range(moved):
        points[kept + position] = pointer(spare, np.uint32)[position]
    right = node + 2 * left
    nodes[node, RIGHT], nodes[node, AXIS], tree.splits[node] = right, axis, split
    nodes[node + 1, FIRST], nodes[node + 1, LEAVES] = first, left
    nodes[right, FIRST], nodes[right, LEAVES] = first + left, leaves - left


@jitable
def _fill_leaf(tree: KDTree, coordinates: Array, node: int) -> None:
    leaf = as_int64(tree.nodes[node, FIRST])
    count = min(PACKET, tree.size - leaf * PACKET)
    tree.nodes[node, RIGHT], tree.leaf_nodes[leaf] = 0, node
    for axis in range(coordinates.shape[1]):
        low, high = np.inf, -np.inf
        for lane in range(count):
            tree.packets[leaf, axis, lane] = value = coordinates[np.uint32(tree.points[leaf * PACKET + lane]), axis]
            low, high = min(low, value), max(high, value)
        for lane in range(count, PACKET):
            tree.packets[leaf, axis, lane], tree.points[leaf * PACKET + lane] = np.inf, -1
        tree.boxes[node, axis, 0], tree.boxes[node, axis, 1] = low, high


@jitable
def _enclose(nodes: Array, boxes: Array, node: int) -> None:
    right = nodes[node, RIGHT]
    for axis in range(boxes.shape[1] if right else 0):
        boxes[node, axis, 0] = min(boxes[node + 1, axis, 0], boxes[right, axis, 0])
        boxes[node, axis, 1] = max(boxes[node + 1, axis, 1], boxes[right, axis, 1])


@kernel
def _enclose_all(tree: KDTree, branches: Array) -> None:
    for node in branches:
        _enclose(tree.nodes, tree.boxes, as_int64(node))


@jitable
def push(path: Any, depth: int, node: int, queries: int, inside: int) -> int:
    """Add a node to a walk, with the lanes that are to visit it and those that lie in it. Returns the new depth."""
    path[depth], path[depth + 1], path[depth + 2] = node, queries, inside
    return depth + 3


@jitable
def push_children(path: Any, depth: int, right: int, coordinates: int, split: float, queries: int) -> int:
    """Replace the branch that was last taken from a walk by its children, given the queries' coordinates on its axis.

    The queries go together, to the side that one of them is on first. Yet each must see its own leaf before any other
    to get a good limit, so those inside the other child put off their visit until they have been there.
    """
    left, inside, is_left = path[depth] + 1, path[depth + 2] & queries, below(coordinates, split)
    goes_left = is_left >> lowest_bit(inside if inside else queries) & 1
    near, far = (left, right) if goes_left else (right, left)
    late = inside & (~is_left if goes_left else is_left)
    if late:
        depth = push(path, depth, near, late, as_int64(0))
    return push(path, push(path, depth, far, queries, late), near, queries & ~late, inside & ~late)
