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
from spanlink.space.codes.tiles import NO_LIMIT
from spanlink.space.rows import distance
from spanlink.space.space import Space

_LEAF = 32  # rows at most
_DEPTH = 64  # of the search's stack: more than twice the tree's
_ROUNDING = 1e-9  # relative: more than the error of a float64 sum over the most columns allowed


class VantageTree(NamedTuple):
    rows: Any
    codes: Any  # leaves filter by their lower bounds
    points: Array  # of each code row
    places: Array  # the code row of each point
    radius: tuple[float, float, float]
    stretches: Array  # (nodes, 2) code rows
    shells: Array  # (nodes, 2): the least and the greatest radius from the parent's vantage point


def plant(space: Space, codes: Codes, rng: np.random.Generator, workers: Workers) -> tuple[VantageTree, Codes]:
    """The tree, and the reordered codes that it reads, which the caller must keep alive."""
    order, radius = rng.permutation(len(codes)), space.metric.radius
    level = np.array([[0, len(codes)]])
    stretches, shells = [level, level], [np.zeros((2, 2))]
    while np.ptp(level, axis=1).max() > _LEAF:
        starts, stops = level.T
        sizes = stops - starts - 1
        # The row farthest from the parent's vantage point lies at the rim, from where distances vary most.
        order[starts], order[stops - 1] = order[stops - 1], order[starts]
        places, nodes = ranges(starts + 1, sizes), np.repeat(np.arange(len(level)), sizes)
        lengths = space.distances(codes.points[order[np.column_stack([starts[nodes], places])]], workers)
        ranks = np.lexsort((lengths, nodes))
        order[places], radii = order[places[ranks]], np.zeros(len(codes))
        radii[places] = radius.of(lengths[ranks])
        middles = starts + 1 + sizes // 2
        level = np.column_stack([starts + 1, middles, middles, stops]).reshape(-1, 2)
        stretches.append(level)
        shells.append(radii[level - [0, 1]])
    codes = codes.take(order)
    places = np.argsort(codes.points).astype(np.int32)
    factor, pad, power = map(float, radius)
    sides = (space.record, codes.record, codes.points, places, (factor, pad, power))
    return VantageTree(*sides, np.concatenate(stretches), np.concatenate(shells)), codes


class TreeSearchers(NamedTuple):
    """Searcher p looks for the neighbours of point p."""

    tree: VantageTree
    cores: Array  # a pair weighs at least both its core distances
    ceiling: float  # heavier pairs are left out
    weights: Array  # (points, count), ascending
    neighbours: Array  # (points, count), then DRY if there are no more
    taken: Array
    is_joined: Array  # whether a node is known to lie within one cluster

    @classmethod
    def start(cls, tree: VantageTree, count: int, cores: Array, ceiling: float, workers: Workers) -> "TreeSearchers":
        """Searchers that each hold their ``count`` nearest neighbours."""
        size = len(tree.points)
        lists = (np.empty((size, count)), np.empty((size, count), np.int32), np.zeros(size, np.int32))
        searchers, parents = cls(tree, cores, ceiling, *lists, np.zeros(len(tree.shells), bool)), singletons(size)

        def fill(part: slice) -> int:
            _fill_all(searchers, tree.points[part], parents, workers.stop)
            return part.stop - part.start

        workers.progress.stage("starting the searchers", size)
        for done in workers.map(fill, spans(size, 64)):
            workers.progress.advance(done)
        return searchers

    def with_room(self) -> "TreeSearchers":
        return self


@jitable
def _radius(tree: VantageTree, length: float) -> float:
    factor, pad, power = tree.radius
    return factor * length + pad if power == 1.0 else (factor * length + pad) ** power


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
    for row in range(tree.stretches[node, 0], tree.stretches[node, 1]):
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
    floor = 4 * _radius(tree, 1e-300)  # covers a radius's own padding, and distances that underflow
    nodes, bounds = stack(_DEPTH, np.int64), stack(_DEPTH, np.float64)
    nodes[0], bounds[0], depth = 1, 0.0, 1
    while depth:
        depth -= 1
        node, worst = nodes[depth], searchers.weights[query, -1]
        if worst <= searchers.cores[query] and searchers.neighbours[query, -1] != DRY:
            return
        if bounds[depth] > _radius(tree, worst) + floor:
            continue
        vantage = as_int64(tree.points[tree.stretches[node, 0]])
        is_own = find(parents, vantage) == root
        if is_own and is_joined[node]:
            continue
        if 2 * node >= len(tree.shells):
            _search_leaf(searchers, query, node, parents, root)
            continue
        is_whole = is_own
        for child in (2 * node, 2 * node + 1):
            is_whole = (
                is_whole and is_joined[child] and find(parents, as_int64(tree.points[tree.stretches[child, 0]])) == root
            )
        if is_whole:
            is_joined[node] = True
            continue
        length = distance(tree.rows, query, tree.rows, vantage)
        if not is_own:
            _consider(searchers, query, vantage, length)
        radius, inherited = _radius(tree, length), bounds[depth]
        farther = 2 * node + (radius < tree.shells[2 * node + 1, 0])
        for child in (farther, farther ^ 1):
            least, greatest = tree.shells[child, 0], tree.shells[child, 1]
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
