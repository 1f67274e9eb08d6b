"""Yianilos's vantage-point tree, and exact incremental searchers over it.

A searcher that kept its whole frontier would, in high dimensions, hold a distance to nearly every point, and all of
them together n². So each keeps only its next few neighbours, and searches again when they are used up. It needs no
memory of what it has yielded, as that has joined its cluster, which it skips.

Node 1 is the root, and node k has children 2k and 2k + 1. A node is a stretch of code rows: first its vantage point,
then the nearer half of the rest, then the farther half. Bounds are in radii, which obey the triangle inequality.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.paper.searcher import DRY
from spanlink.runtime.buckets import ranges
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import is_raised, stack
from spanlink.runtime.sets import find, singletons
from spanlink.runtime.workers import Workers, spans
from spanlink.space.codes.coder import Codes, keys, limit
from spanlink.space.codes.quantiser import Radius
from spanlink.space.codes.tiles import NO_LIMIT
from spanlink.space.rows import distance
from spanlink.space.space import Space

_LEAF = 32  # rows at most. Their keys, taken in one call, cost less than the true distances of further levels would.
_DEPTH = 64  # of the search's stack: more than twice the tree's
_ROUNDING = 1e-9  # relative: more than the error of a float64 sum over the most columns allowed
_TINY = 1e-300  # a distance just above those that lose digits by underflow
_SEARCHES_PER_TASK = 64  # few, as in many dimensions one search can meet every row

# A stretch of code rows, and their least and greatest radius from the parent's vantage point.
_NODE = np.dtype([("start", np.int64), ("stop", np.int64), ("least", np.float64), ("greatest", np.float64)])


class VantageTree(NamedTuple):
    rows: Any
    codes: Any  # leaves filter by their lower bounds
    code_arrays: tuple[Array, Array]  # the table and the errors, of which the record ``codes`` has only the addresses
    points: Array  # of each code row
    places: Array  # the code row of each point
    radius: Radius
    nodes: Array


def plant(space: Space, codes: Codes, rng: np.random.Generator, workers: Workers) -> VantageTree:
    """A tree over some codes, which holds its own reordered copy of them."""
    order, radius = rng.permutation(len(codes)), space.metric.radius
    level = np.zeros(1, _NODE)
    level["stop"] = len(codes)
    levels = [level, level]  # node 0 is not used
    while (level["stop"] - level["start"]).max() > _LEAF:
        starts, stops = level["start"], level["stop"]
        sizes = stops - starts - 1
        # The row farthest from the parent's vantage point lies at the rim, from where distances vary most.
        order[starts], order[stops - 1] = order[stops - 1], order[starts]
        places, nodes = ranges(starts + 1, sizes), np.repeat(np.arange(len(level)), sizes)
        lengths = space.distances(codes.points[order[np.column_stack([starts[nodes], places])]], workers)
        ranks = np.lexsort((lengths, nodes))
        order[places], radii = order[places[ranks]], np.zeros(len(codes))
        radii[places] = radius.of(lengths[ranks])
        middles = starts + 1 + sizes // 2
        level = np.empty(2 * len(level), _NODE)
        level["start"] = np.column_stack([starts + 1, middles]).ravel()
        level["stop"] = np.column_stack([middles, stops]).ravel()
        level["least"], level["greatest"] = radii[level["start"]], radii[level["stop"] - 1]
        levels.append(level)
    codes = codes.take(order)
    return VantageTree(
        rows=space.record,
        codes=codes.record,
        code_arrays=(codes.table, codes.errors),
        points=codes.points,
        places=np.argsort(codes.points).astype(np.int32),
        radius=Radius._make(map(float, radius)),
        nodes=np.concatenate(levels),
    )


class TreeSearchers(NamedTuple):
    """Searcher p looks for the neighbours of point p."""

    tree: VantageTree
    cores: Array  # a pair weighs at least both its core distances
    ceiling: float  # heavier pairs are left out
    weights: Array  # (points, count), ascending
    neighbours: Array  # (points, count), then DRY if there are no more
    taken: Array  # how many of its neighbours each searcher has yielded
    is_joined: Array  # whether a node is known to lie within one cluster

    @classmethod
    def start(cls, tree: VantageTree, count: int, cores: Array, ceiling: float, workers: Workers) -> "TreeSearchers":
        """Searchers that each hold their ``count`` nearest neighbours."""
        size = len(tree.points)
        searchers = cls(
            tree=tree,
            cores=cores,
            ceiling=ceiling,
            weights=np.empty((size, count)),
            neighbours=np.empty((size, count), np.int32),
            taken=np.zeros(size, np.int32),
            is_joined=np.zeros(len(tree.nodes), bool),
        )
        parents = singletons(size)

        def fill(part: slice) -> int:
            _fill_all(searchers, tree.points[part], parents, workers.stop)
            return part.stop - part.start

        workers.progress.stage("starting the searchers", size)
        for done in workers.map(fill, spans(size, _SEARCHES_PER_TASK)):
            workers.progress.advance(done)
        return searchers

    def with_room(self) -> "TreeSearchers":
        return self


@jitable
def _radius(tree: VantageTree, length: float) -> float:
    padded = tree.radius.factor * length + tree.radius.pad
    return padded if tree.radius.root == 1.0 else padded**tree.radius.root


@jitable
def _consider(searchers: TreeSearchers, query: int, point: int, length: float) -> None:
    weights, neighbours = searchers.weights[query], searchers.neighbours[query]
    weight, slot = max(length, searchers.cores[query], searchers.cores[point]), len(weights) - 1
    if weight < weights[slot] or (neighbours[slot] == DRY and weight == weights[slot]):
        while slot > 0 and (weights[slot - 1] > weight or neighbours[slot - 1] == DRY):
            weights[slot], neighbours[slot] = weights[slot - 1], neighbours[slot - 1]
            slot -= 1
        weights[slot], neighbours[slot] = weight, point


@jitable
def _search_leaf(searchers: TreeSearchers, query: int, node: int, parents: Array, root: int) -> None:
    tree, rows, found = searchers.tree, stack(_LEAF, np.int32), stack(_LEAF, np.int32)
    count = 0
    for row in range(tree.nodes[node].start, tree.nodes[node].stop):
        rows[count] = row
        count += find(parents, as_int64(tree.points[row])) != root
    if count == 0:
        searchers.is_joined[node] = True
        return
    keys(tree.codes, tree.codes, as_int64(tree.places[query]), rows, count, found)
    reach = np.nextafter(searchers.weights[query, -1], math.inf)
    bound = limit(tree.codes, reach, 2 * tree.codes.worst_error) if reach < math.inf else NO_LIMIT
    for slot in range(count):
        if found[slot] < bound:
            point = as_int64(tree.points[rows[slot]])
            _consider(searchers, query, point, distance(tree.rows, query, tree.rows, point))


@jitable
def _fill(searchers: TreeSearchers, query: int, parents: Array) -> None:
    """Find a point's lightest pairs outside its cluster: depth first, and the nearer child first."""
    tree, is_joined, root = searchers.tree, searchers.is_joined, find(parents, query)
    for slot in range(searchers.weights.shape[1]):
        searchers.weights[query, slot], searchers.neighbours[query, slot] = searchers.ceiling, DRY
    searchers.taken[query] = 0
    floor = 4 * _radius(tree, _TINY)  # covers a radius's own padding, and distances that underflow
    nodes, bounds = stack(_DEPTH, np.int64), stack(_DEPTH, np.float64)
    nodes[0], bounds[0], depth = 1, 0.0, 1
    while depth:
        depth -= 1
        node, worst = nodes[depth], searchers.weights[query, -1]
        if worst <= searchers.cores[query] and searchers.neighbours[query, -1] != DRY:
            return
        if bounds[depth] > _radius(tree, worst) + floor:
            continue
        vantage = as_int64(tree.points[tree.nodes[node].start])
        is_own = find(parents, vantage) == root
        if is_own and is_joined[node]:
            continue
        if 2 * node >= len(tree.nodes):
            _search_leaf(searchers, query, node, parents, root)
            continue
        is_whole = is_own
        for child in (2 * node, 2 * node + 1):
            is_whole = (
                is_whole and is_joined[child] and find(parents, as_int64(tree.points[tree.nodes[child].start])) == root
            )
        if is_whole:
            is_joined[node] = True
            continue
        length = distance(tree.rows, query, tree.rows, vantage)
        if not is_own:
            _consider(searchers, query, vantage, length)
        radius, inherited = _radius(tree, length), bounds[depth]
        farther = 2 * node + (radius < tree.nodes[2 * node + 1].least)
        for child in (farther, farther ^ 1):
            least, greatest = tree.nodes[child].least, tree.nodes[child].greatest
            bound = max(least - radius, radius - greatest) - _ROUNDING * (radius + greatest)
            # A distance that overflows makes the bound NaN or -inf, which proves nothing.
            nodes[depth], bounds[depth] = child, bound if bound > inherited else inherited
            depth += 1


@kernel
def _fill_all(searchers: TreeSearchers, queries: Array, parents: Array, stop: Array) -> None:
    for query in queries:
        if not is_raised(stop):
            _fill(searchers, as_int64(query), parents)


@jitable
def next_in_tree(searchers: TreeSearchers, searcher: int, parents: Array) -> tuple[float, int]:
    """A searcher's next weight and point, in ascending order. It may be in its query's set by now."""
    if searchers.taken[searcher] == searchers.weights.shape[1]:
        _fill(searchers, searcher, parents)
    slot = searchers.taken[searcher]
    searchers.taken[searcher] += 1
    return searchers.weights[searcher, slot], as_int64(searchers.neighbours[searcher, slot])
