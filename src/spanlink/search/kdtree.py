"""A k-d tree for few dimensions, searched by a whole leaf of queries at once.

Each leaf is one packet. Points are named by their *slot*, ``leaf * PACKET + lane``. Splits fall between whole packets,
so leaves are full, except where that would cut through many tied values and make boxes overlap. The tree takes 9 bytes
a slot for each axis, and 6 more.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.bits import bit_count, lowest_bit
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import CACHE_LINE, address, pointer, stack
from spanlink.runtime.units import Units, if_many, share, share_blocks, take, take_block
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
_UNEVEN = 16  # a child has at least one in so many of its parent's points, so no tree is deeper than 280
_LEAST_LEAF = PACKET // 4
_THIN = 16  # a split may cut through tied values if they are less than one in so many of the node's
PATH = 3 * 2 * 288  # room for a walk: three numbers an entry, and two waiting entries a level
_SUBTREES, _LEAST_SUBTREE = 128, 2048  # units of the build, and their least number of points
# Two different values differ by at least 2**-53 of the smaller, and a square spans twice the exponents.
_LARGEST, _SMALLEST = 2.0**500, 2.0**-440
RIGHT, AXIS, LEAF = range(3)  # a node's second child (0 in a leaf) and split axis; or, in a leaf, its number
_BEGIN, _END, _ACROSS, _CHILDREN = range(4)  # a part's range of points, its split axis, and its first child or 0


class KDTree(NamedTuple):
    nodes: Array  # (nodes, 3) int32, in preorder, so that a node's first child follows it
    splits: Array
    boxes: Array  # (nodes, axes, 2)
    packets: Array  # (leaves, axes, PACKET); spare lanes lie at infinity
    points: Array  # of each slot, or -1
    leaf_nodes: Array
    leaf_sizes: Array
    size: int  # the number of points
    shift: int  # coordinates are the embedded rows times 2**shift, which keeps their squares in the float range


class _Draft(NamedTuple):
    """The parts into which the points are split. Threads number them by where a split falls, which leaves gaps."""

    coordinates: Array
    order: Array  # of the points, with a packet's room to spare
    parts: Array
    splits: Array


def build_tree(space: Space, workers: Workers, shift: int | None = None) -> KDTree | None:
    """None if the metric is not Euclidean once embedded, the columns are many, or no shift suits all the values."""
    if space.is_remote or space.metric.coder is not Quantiser:
        return None
    size, axes = len(space), space.embed(np.zeros(1, np.int32)).shape[1]
    if axes > MOST_AXES:
        return None
    coordinates, points, extremes = np.empty((size, axes)), np.empty(size + PACKET, np.int32), []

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
    room = 2 * (size // _LEAST_LEAF + 1)
    draft = _Draft(coordinates, points, np.empty((room, 4), np.int32), np.empty(room))
    _split_all(draft, if_many(workers, size))
    return _lay_out(draft, shift, if_many(workers, size))


def _split_all(draft: _Draft, workers: Workers | None) -> None:
    """Split the top of the tree level by level, then the subtrees under it whole."""
    parts, most = draft.parts, max(_LEAST_SUBTREE, len(draft.coordinates) // _SUBTREES)
    parts[0] = 0, len(draft.coordinates), 0, 0

    def run(roots: Array, is_whole: bool) -> None:
        room = int((parts[roots, _END] - parts[roots, _BEGIN]).max()) + 2 * PACKET
        share(workers, lambda units: _split_parts(units, draft, roots, is_whole, np.empty((2, room))), len(roots))

    level, subtrees = np.zeros(1, np.int32), []
    while len(level):
        is_large = parts[level, _END] - parts[level, _BEGIN] > most
        subtrees.append(level[~is_large])
        if len(level := level[is_large]):
            run(level, False)
            level = np.concatenate([parts[level, _CHILDREN], parts[level, _CHILDREN] + 1])
    run(np.concatenate(subtrees), True)


def _lay_out(draft: _Draft, shift: int, workers: Workers | None) -> KDTree:
    size, axes = draft.coordinates.shape
    nodes, splits = np.empty((len(draft.parts), 3), np.int32), np.empty(len(draft.parts))
    leaf_nodes, bounds = np.empty((2, len(draft.parts) // 2 + 1), np.int32)
    leaves = _number_nodes(draft, nodes, splits, leaf_nodes, bounds)
    count, raw = 2 * leaves - 1, np.empty(leaves * axes * PACKET + CACHE_LINE // 8)
    packets = raw[-raw.ctypes.data % CACHE_LINE // 8 :][: leaves * axes * PACKET].reshape(leaves, axes, PACKET)
    branches = nodes[:count], splits[:count], np.empty((count, axes, 2))
    points, sizes = np.empty(leaves * PACKET, np.int32), np.diff(bounds[: leaves + 1])
    tree = KDTree(*branches, packets, points, leaf_nodes[:leaves], sizes, size, shift)
    share_blocks(workers, lambda units: _fill_leaves(units, tree, draft, bounds), len(points))
    _enclose(tree.nodes, tree.boxes)
    return tree


@kernel
def _magnitudes(values: Array) -> tuple[float, float]:
    """The least magnitude but zero, and the greatest."""
    smallest, largest = np.inf, 0.0
    for value in values:
        smallest, largest = min(smallest, abs(value) if value else np.inf), max(largest, abs(value))
    return smallest, largest


@kernel
def _split_parts(units: Units, draft: _Draft, roots: Array, is_whole: bool, scratch: Array) -> None:
    waiting, parts = stack(PATH, np.int64), draft.parts
    while True:
        unit = take(units)
        if unit < 0:
            break
        waiting[0], depth = roots[unit], 1
        while depth:
            depth -= 1
            part = waiting[depth]
            if parts[part, _END] - parts[part, _BEGIN] > PACKET:
                _split(draft, part, address(scratch[0]), address(scratch[1]))
                waiting[depth], waiting[depth + 1] = parts[part, _CHILDREN] + 1, parts[part, _CHILDREN]
                depth += 2 * is_whole


@jitable
def _split(draft: _Draft, part: int, values: int, spare: int) -> None:
    """Split along a sample's widest axis, near the sample's mean."""
    coordinates, parts = draft.coordinates, draft.parts
    begin, end = as_int64(parts[part, _BEGIN]), as_int64(parts[part, _END])
    count, start = end - begin, address(draft.order) + 4 * begin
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

    natural, least = count_below(values, count, mean) if widest else count // 2, max(count // _UNEVEN, _LEAST_LEAF)
    fewest, most = -(-least // PACKET), (count - least) // PACKET
    left = min(max((natural + PACKET // 2) // PACKET, fewest), most) * PACKET if fewest <= most else count - least
    split = select(values, count, left, spare)
    before = count_below(values, count, split)
    tied = count_below(values, count, np.nextafter(split, np.inf)) - before if before < left else 0
    if widest and _THIN * tied >= count and least <= natural <= count - least:
        left, before, split = natural, natural, mean

    ties, kept, moved, aside = left - before, 0, 0, spare + 4 * (count + PACKET)
    for position in range(0, count, PACKET):
        lanes = first_lanes(count - position)
        mask, ties = up_to(values + 8 * position, lanes, split, ties)
        keep_items(start + 4 * position, mask, spare + 4 * kept)
        keep_items(start + 4 * position, lanes & ~mask, aside + 4 * moved)
        kept, moved = kept + bit_count(mask), moved + bit_count(lanes & ~mask)
    for position in range(kept):
        points[position] = pointer(spare, np.uint32)[position]
    for position in range(moved):
        points[kept + position] = pointer(aside, np.uint32)[position]
    child = 2 * ((begin + left) // _LEAST_LEAF)
    parts[part, _ACROSS], parts[part, _CHILDREN], draft.splits[part] = axis, child, split
    parts[child, _BEGIN], parts[child, _END], parts[child, _CHILDREN] = begin, begin + left, 0
    parts[child + 1, _BEGIN], parts[child + 1, _END], parts[child + 1, _CHILDREN] = begin + left, end, 0


@kernel
def _number_nodes(draft: _Draft, nodes: Array, splits: Array, leaf_nodes: Array, bounds: Array) -> int:
    """Returns the number of leaves. ``bounds`` gets where each one's points begin in the order, and then the end."""
    waiting, parents, parts = stack(PATH, np.int64), stack(PATH, np.int64), draft.parts
    waiting[0], parents[0], bounds[0], depth, node, leaves = 0, 0, 0, 1, 0, 0
    while depth:
        depth -= 1
        part = waiting[depth]
        nodes[parents[depth], RIGHT], nodes[node, RIGHT], nodes[node, LEAF] = node, 0, leaves
        if parts[part, _CHILDREN]:
            nodes[node, AXIS], splits[node] = parts[part, _ACROSS], draft.splits[part]
            waiting[depth], waiting[depth + 1] = parts[part, _CHILDREN] + 1, parts[part, _CHILDREN]
            parents[depth] = parents[depth + 1] = node  # the second child comes later, and so has the last word
            depth += 2
        else:
            leaf_nodes[leaves], bounds[leaves + 1], leaves = node, parts[part, _END], leaves + 1
        node += 1
    return leaves


@kernel
def _fill_leaves(units: Units, tree: KDTree, draft: _Draft, bounds: Array) -> None:
    while True:
        begin, end = take_block(units, len(tree.points))
        if begin == end:
            break
        for leaf in range(begin // PACKET, end // PACKET):
            points, count = pointer(address(draft.order) + 4 * bounds[leaf], np.uint32), tree.leaf_sizes[leaf]
            for lane in range(PACKET):
                tree.points[leaf * PACKET + lane] = points[lane] if lane < count else -1
            for axis in range(tree.packets.shape[1]):
                low, high, node = np.inf, -np.inf, tree.leaf_nodes[leaf]
                for lane in range(count):
                    tree.packets[leaf, axis, lane] = value = draft.coordinates[points[lane], axis]
                    low, high = min(low, value), max(high, value)
                for lane in range(count, PACKET):
                    tree.packets[leaf, axis, lane] = np.inf
                tree.boxes[node, axis, 0], tree.boxes[node, axis, 1] = low, high


@kernel
def _enclose(nodes: Array, boxes: Array) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        right = nodes[node, RIGHT]
        for axis in range(boxes.shape[1] if right else 0):
            boxes[node, axis, 0] = min(boxes[node + 1, axis, 0], boxes[right, axis, 0])
            boxes[node, axis, 1] = max(boxes[node + 1, axis, 1], boxes[right, axis, 1])


@jitable
def lanes_of(tree: KDTree, leaf: int) -> int:
    """The lanes of a leaf that hold a point."""
    return first_lanes(as_int64(tree.leaf_sizes[leaf]))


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
