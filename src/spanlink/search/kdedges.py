"""The search of Borůvka's algorithm on the k-d tree: for a leaf's points, the lightest edges out of their components.

An edge weighs the most of its squared length and its two ends' floors. A search skips the nodes that lie wholly in the
query's component, and those whose box or least floor is beyond its limit.
"""

import math
from typing import NamedTuple

import numpy as np

from spanlink.runtime.bits import bit_count, lowest_bit
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, pointer, stack
from spanlink.search.kdtree import AXIS, LEAF, MOST_AXES, PATH, RIGHT, KDTree, push, push_children
from spanlink.search.packets import (
    PACKET,
    above,
    below,
    below_each,
    greatest_of,
    least_of,
    least_raised,
    lower_to,
    near_box,
    near_point,
    other_than,
    project,
    within_box,
)

MIXED = -1  # the label of a node whose points differ in theirs
_MANY = PACKET // 4  # queries or points: more of them repay a test of the whole leaf
_ROUNDING = 2.0**-44  # far more than the relative error of a sum over the axes


class Slots(NamedTuple):
    points: Array
    labels: Array  # the root of its component
    floors: Array  # its squared core distance
    lower: Array  # no edge out of its component weighs less, but for those to its listed neighbours
    best: Array  # the weight of the lightest such edge that is known
    partners: Array  # that edge's other end, or -1
    neighbours: Array  # (slots, listed)
    weights: Array  # (slots, listed)


class Nodes(NamedTuple):
    labels: Array
    floors: Array  # the least in each node
    hopeful: Array  # of each leaf: the lanes that may still know of an edge out of their component


@kernel
def sum_up_branches(links: Array, nodes: Nodes) -> None:
    labels, floors = nodes.labels, nodes.floors
    for node in range(len(links) - 1, -1, -1):
        right = as_int64(links[node, RIGHT])
        left, right = (node + 1, right) if right else (node, node)
        labels[node] = labels[left] if labels[left] == labels[right] else MIXED
        floors[node] = min(floors[left], floors[right])


@jitable
def search_leaf(tree: KDTree, slots: Slots, nodes: Nodes, leaf: int, queries: int, limits: int) -> int:
    """Find edges that leave some lanes' components and weigh less than their limits. Returns the lanes that found one.

    Only each component's lightest edge is wanted, so its lanes share their limit as it falls.
    """
    squares, path, axes, start = stack(PACKET, np.float64), stack(PATH, np.int64), tree.packets.shape[1], leaf * PACKET
    labels, floors, own = address(slots.labels), address(slots.floors), address(tree.packets) + 8 * axes * start
    depth, improved = push(path, as_int64(0), as_int64(0), queries, queries), 0
    own_box, is_inside = address(tree.boxes[tree.leaf_nodes[leaf]]), nodes.labels[tree.leaf_nodes[leaf]] != MIXED
    while depth and queries:
        depth -= 3
        node = np.uint64(path[depth])
        near = path[depth + 1] & queries & other_than(labels + 4 * start, nodes.labels[node])
        near &= above(limits, nodes.floors[node]) & near_box(own, axes, address(tree.boxes[node]), limits)
        right = as_int64(tree.nodes[node, RIGHT])
        if not near:
            continue
        if right:
            depth = push_children(
                path, depth, right, own + 8 * PACKET * tree.nodes[node, AXIS], tree.splits[node], near
            )
            continue
        other = PACKET * as_int64(tree.nodes[node, LEAF])
        packet = address(tree.packets) + 8 * axes * other
        if is_inside and bit_count(near) > _MANY:
            limit = greatest_of(limits, near)
            others = below(floors + 8 * other, limit) & other_than(labels + 4 * other, slots.labels[start])
            near = _narrow(own, own_box, near, packet, address(tree.boxes[node]), others, axes, limit)
        while near:
            lane = lowest_bit(near)
            near &= near - 1
            slot, limit = np.uint64(start + lane), pointer(limits, np.float64)[lane]
            hits = near_point(packet, axes, own + 8 * lane, limit, address(squares))
            hits &= below(floors + 8 * other, limit) & other_than(labels + 4 * other, slots.labels[slot])
            if hits:
                floor = slots.floors[slot]
                hit = lowest_bit(least_raised(address(squares), floors + 8 * other, floor, hits))
                weight = max(squares[hit], floor, slots.floors[np.uint64(other + hit)])
                slots.best[slot], slots.partners[slot], improved = weight, other + hit, improved | 1 << lane
                lower_to(limits, ~other_than(labels + 4 * start, slots.labels[slot]), weight)
                queries &= below_each(address(slots.lower) + 8 * start, limits)
                near &= queries
    return improved


@jitable
def _narrow(own: int, own_box: int, queries: int, packet: int, box: int, others: int, axes: int, limit: float) -> int:
    """Those of a leaf's queries that may be within a squared distance of some points of another leaf.

    From far away, the corners of a leaf's box can seem near to every query although none of its points is. These two
    tests use the points, and each costs about as much as three queries do.
    """
    ours, theirs, values = pointer(own_box, np.float64), pointer(box, np.float64), stack(PACKET, np.float64)
    others &= within_box(packet, axes, own_box, limit)
    if bit_count(others) <= _MANY:
        near = 0
        while others:
            near |= near_point(own, axes, packet + 8 * lowest_bit(others), limit, address(values))
            others &= others - 1
        return queries & near
    # No two points are nearer than they are along the line between the leaves' centres.
    origin, direction, length, error = stack(MOST_AXES, np.float64), stack(MOST_AXES, np.float64), 0.0, 0.0
    for axis in range(axes):
        low, high, other_low, other_high = ours[2 * axis], ours[2 * axis + 1], theirs[2 * axis], theirs[2 * axis + 1]
        origin[axis], direction[axis] = low, step = low, (other_low - low) + (other_high - high)
        length += step * step
        error += abs(step) * (max(high, other_high) - min(low, other_low))
    project(packet, axes, address(origin), address(direction), address(values))
    nearest = least_of(address(values), others)
    reach = (1 + _ROUNDING) * math.sqrt(length) * math.sqrt(limit) + _ROUNDING * error
    project(own, axes, address(origin), address(direction), address(values))
    return queries & ~below(address(values), nearest - reach)
