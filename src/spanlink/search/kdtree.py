"""A k-d tree for few dimensions, searched by a whole leaf of queries at once.

Each leaf is one packet. Points are named by their *slot*, ``leaf * PACKET + lane``. Spare lanes lie at infinity.
"""

from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.bits import lowest_bit
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, aligned, stack
from spanlink.runtime.workers import Workers
from spanlink.search.packets import PACKET, near_box, near_point, other_than

_SAMPLE = 32  # rows of a node that choose its split
MIXED = -1  # the label of a node whose points differ in theirs
LEFT, AXIS, LEAF = range(3)  # a node's first child (the second follows it) and split axis; or, in a leaf, its number


class KDTree(NamedTuple):
    nodes: Array  # (nodes, 3) int32; children come after their parent, and LEFT is 0 in a leaf
    splits: Array
    boxes: Array  # (nodes, axes, 2)
    packets: Array  # (leaves, axes, PACKET)
    points: Array  # of each slot, or -1
    leaf_nodes: Array
    depth: int


class Marks(NamedTuple):
    """A search ignores points with the query's label, and raises each squared distance to both ends' floors."""

    labels: Array  # int32, of each slot
    floors: Array
    node_labels: Array
    node_floors: Array  # the least in each node


def build(coordinates: Array, workers: Workers) -> KDTree:
    count, axes = coordinates.shape
    # Untouched pages cost nothing, and no tree has more nodes than this.
    nodes, splits, spans = np.zeros((2 * count, 3), np.int32), np.empty(2 * count), np.empty((2 * count, 3), np.int32)
    order = np.arange(count, dtype=np.int32)
    node_count, leaves, depth = _split(coordinates, order, nodes, splits, spans)
    nodes, splits = nodes[:node_count].copy(), splits[:node_count].copy()
    leaf_nodes = np.flatnonzero(nodes[:, LEFT] == 0)
    boxes, packets = np.empty((node_count, axes, 2)), aligned((leaves, axes, PACKET), np.float64)
    points, leaf_nodes = np.empty(leaves * PACKET, np.int32), leaf_nodes[np.argsort(nodes[leaf_nodes, LEAF])]
    tree = KDTree(nodes, splits, boxes, packets, points, leaf_nodes, depth)
    workers.each_block(lambda part: _fill_leaves(tree, coordinates, order, spans, part.start, part.stop), leaves, 512)
    _fill_branches(nodes, boxes)
    return tree


def marks(tree: KDTree, labels: Array, floors: Array) -> Marks:
    result = Marks(labels, floors, np.empty(len(tree.nodes), np.int32), np.empty(len(tree.nodes)))
    label_leaves(tree, result, 0, len(tree.packets))
    label_branches(tree, result)
    return result


@kernel
def _split(coordinates: Array, order: Array, nodes: Array, splits: Array, spans: Array) -> tuple[int, int, int]:
    """Split each node at a sample's mean along its widest axis. ``spans`` holds each node's range and depth."""
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, len(order), 0
    node = leaves = 0
    count = 1
    while node < count:
        begin, end = as_int64(spans[node, 0]), as_int64(spans[node, 1])
        if end - begin <= PACKET:
            leaves += 1
        else:
            widest, step = -1.0, (end - begin) // _SAMPLE
            for axis in range(coordinates.shape[1]):
                low, high, total = np.inf, -np.inf, 0.0
                for sample in range(_SAMPLE):
                    value = coordinates[order[begin + sample * step], axis]
                    low, high, total = min(low, value), max(high, value), total + value
                if high - low > widest:
                    widest, nodes[node, AXIS], splits[node] = high - low, axis, total / _SAMPLE
            middle, axis, split = begin, as_int64(nodes[node, AXIS]), splits[node]
            for position in range(begin, end):
                point = order[position]
                order[position], order[middle] = order[middle], point
                middle += coordinates[np.uint32(point), axis] < split
            middle = middle if begin < middle < end else (begin + end) // 2
            nodes[node, LEFT] = count
            spans[count, 0], spans[count, 1], spans[count + 1, 0], spans[count + 1, 1] = begin, middle, middle, end
            spans[count, 2] = spans[count + 1, 2] = spans[node, 2] + 1
            count += 2
        node += 1
    # Number the leaves from left to right, so that neighbours in space are mostly neighbours in memory.
    for node in range(count - 1, -1, -1):
        left = nodes[node, LEFT]
        nodes[node, LEAF] = nodes[left, LEAF] + nodes[left + 1, LEAF] if left else 1
    nodes[0, LEAF] = 0
    for node in range(count):
        left = nodes[node, LEFT]
        if left:
            nodes[left, LEAF], nodes[left + 1, LEAF] = nodes[node, LEAF], nodes[node, LEAF] + nodes[left, LEAF]
    return count, leaves, as_int64(spans[count - 1, 2])


@kernel
def _fill_leaves(tree: KDTree, coordinates: Array, order: Array, spans: Array, first: int, last: int) -> None:
    for leaf in range(first, last):
        node = tree.leaf_nodes[leaf]
        begin, size = spans[node, 0], spans[node, 1] - spans[node, 0]
        for lane in range(PACKET):
            tree.points[leaf * PACKET + lane] = order[begin + lane] if lane < size else -1
        for axis in range(coordinates.shape[1]):
            low, high = np.inf, -np.inf
            for lane in range(PACKET):
                tree.packets[leaf, axis, lane] = np.inf
            for lane in range(size):
                tree.packets[leaf, axis, lane] = value = coordinates[order[begin + lane], axis]
                low, high = min(low, value), max(high, value)
            tree.boxes[node, axis, 0], tree.boxes[node, axis, 1] = low, high


@kernel
def _fill_branches(nodes: Array, boxes: Array) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        for axis in range(boxes.shape[1] if left else 0):
            boxes[node, axis, 0] = min(boxes[left, axis, 0], boxes[left + 1, axis, 0])
            boxes[node, axis, 1] = max(boxes[left, axis, 1], boxes[left + 1, axis, 1])


@kernel
def label_leaves(tree: KDTree, marks: Marks, first: int, last: int) -> None:
    """Sum up the slots' marks for some leaves; ``label_branches`` then does so for the nodes above them."""
    for leaf in range(first, last):
        start, node = leaf * PACKET, tree.leaf_nodes[leaf]
        label, floor = marks.labels[start], marks.floors[start]
        others = other_than(address(marks.labels) + 4 * start, label)
        is_spare = other_than(address(tree.points) + 4 * start, np.int32(-1)) ^ (2**PACKET - 1)
        for slot in range(start, start + (PACKET if floor else 0)):
            floor = min(floor, marks.floors[slot]) if tree.points[slot] >= 0 else floor
        marks.node_labels[node], marks.node_floors[node] = MIXED if others & ~is_spare else label, floor


@kernel
def label_branches(tree: KDTree, marks: Marks) -> None:
    labels, floors = marks.node_labels, marks.node_floors
    for node in range(len(tree.nodes) - 1, -1, -1):
        left = tree.nodes[node, LEFT]
        if left:
            labels[node] = labels[left] if labels[left] == labels[left + 1] else MIXED
            floors[node] = min(floors[left], floors[left + 1])


@jitable
def search_leaf(tree: KDTree, marks: Marks, leaf: int, limits: Any, path: Array, slots: Array, squares: Array) -> int:
    """Enter what is under each query's limit into its ascending row of ``slots`` and ``squares``.

    Limits fall as the rows fill. With rows of length 1, only each label's nearest pair is wanted, so its queries
    share their least limit. ``path`` has room for the tree's depth plus 2. Returns how many packets it compared.
    """
    found, axes, last = stack(PACKET, np.float64), tree.packets.shape[1], slots.shape[1] - 1
    packets, labels, floors = address(tree.packets), address(marks.labels), address(marks.floors)
    first = leaf * PACKET
    own, own_floors, own_labels = packets + 8 * axes * first, floors + 8 * first, labels + 4 * first
    path[0], depth, work = 0, 1, 0
    while depth:
        depth -= 1
        node = path[depth]
        queries = other_than(own_labels, marks.node_labels[node])
        if queries:
            box = address(tree.boxes) + 16 * axes * node
            queries &= near_box(own, axes, own_floors, marks.node_floors[node], box, address(limits))
            work += 2
        if not queries:
            continue
        if tree.nodes[node, LEFT]:
            is_right = tree.packets[leaf, tree.nodes[node, AXIS], lowest_bit(queries)] >= tree.splits[node]
            path[depth], path[depth + 1] = tree.nodes[node, LEFT] + 1 - is_right, tree.nodes[node, LEFT] + is_right
            depth += 2
            continue
        start = as_int64(tree.nodes[node, LEAF]) * PACKET
        while queries:
            lane = lowest_bit(queries)
            queries &= queries - 1
            query, work = np.uint64(first + lane), work + 1
            packet, point = packets + 8 * axes * start, own + 8 * lane
            hits = near_point(
                packet, axes, floors + 8 * start, marks.floors[query], point, limits[lane], address(found)
            )
            hits &= other_than(labels + 4 * start, marks.labels[query])
            while hits:
                hit = lowest_bit(hits)
                hits &= hits - 1
                if found[hit] < limits[lane]:
                    place = last
                    while place > 0 and squares[query, place - 1] > found[hit]:
                        squares[query, place], slots[query, place] = squares[query, place - 1], slots[query, place - 1]
                        place -= 1
                    squares[query, place], slots[query, place] = found[hit], start + hit
                    limits[lane] = min(limits[lane], squares[query, last])
                    alike = 0 if last else other_than(own_labels, marks.labels[query]) ^ (2**PACKET - 1)
                    while alike:
                        limits[lowest_bit(alike)] = min(limits[lowest_bit(alike)], limits[lane])
                        alike &= alike - 1
    return work
