"""Few dimensions: Borůvka's algorithm on a k-d tree. It is exact, and near-linear where boxes bound well.

Each round finds every component's shortest edge to another. One search for each point's nearest neighbours settles
most of them; a point searches again only while its lower bound is under its component's best edge. All lengths here
are squared, and serve only to choose the edges, which the fold then measures.
"""

import math
from typing import NamedTuple

import numpy as np

from spanlink.index.kdtree import KDTree, Marks, build, marks, search_leaf
from spanlink.kernels.compile import Array, kernel, wide
from spanlink.kernels.memory import is_raised, stack
from spanlink.kernels.packets import PACKET
from spanlink.kernels.sets import find, singletons, unite
from spanlink.kernels.workers import spans
from spanlink.space.quantiser import Quantiser
from spanlink.space.validation import block_rows
from spanlink.spanning.run import Run

_MOST_AXES = 16
_SPARE_NEIGHBOURS = 4
_LEAVES = 512  # of a unit of work
_TRIAL_LEAVES = 16
_REMEMBERED = 256  # components whose best edge a unit keeps in mind
# In cycles for each point: comparing one packet; one tile pair; and the draft that tiles need.
_PACKET_COST, _PACKET_COST_PER_AXIS, _PAIR_COST_PER_AXIS, _DRAFT_COST = 12, 4, 1 / 96, 6000
_SEARCHES = 2  # all rounds together cost about as much as the first search


class _Lists(NamedTuple):
    """For each slot: the nearest neighbours, and the best edge out of its component with a lower bound on that."""

    slots: Array
    squares: Array
    best_slots: Array  # (slots, 1)
    best_squares: Array
    lower: Array


def boruvka(run: Run) -> bool:
    """Fold the exact tree into the run's forest, if the space suits a k-d tree better than tiles. Says if it did."""
    coordinates = _coordinates(run)
    if coordinates is None:
        return False
    tree = build(coordinates)
    del coordinates
    size, leaves, axes = len(tree.points), len(tree.packets), tree.packets.shape[1]
    count = max(2, min(run.min_samples - 1 + _SPARE_NEIGHBOURS, len(run.space) - 1))
    shapes = ((size, count), (size, 1))
    near, best = ((np.full(shape, -1, np.int32), np.full(shape, np.inf)) for shape in shapes)
    lists = _Lists(*near, *best, np.empty(size))
    alone = marks(tree, np.arange(size, dtype=np.int32), np.zeros(size))

    def search(part: Array) -> int:
        return _find_neighbours(tree, alone, lists, part, np.empty(tree.depth + 2, np.int32), run.workers.stop)

    is_trial = np.arange(leaves) % max(1, leaves // _TRIAL_LEAVES) == 0
    work = search(np.flatnonzero(is_trial)) / is_trial.sum() * leaves / len(run.space)
    pairs = min(len(run.space) / 2, run.demand.pairs_per_row)
    if (
        _SEARCHES * work * (_PACKET_COST + _PACKET_COST_PER_AXIS * axes)
        > _DRAFT_COST + pairs * axes * _PAIR_COST_PER_AXIS
    ):
        return False
    rest = np.flatnonzero(~is_trial)
    run.workers.progress.stage("searching", len(rest))
    for _ in run.workers.map(search, (rest[part] for part in spans(len(rest), _LEAVES))):
        run.workers.progress.advance(_LEAVES)
    run.offer(tree.points[_rounds(run, tree, lists, _cores(run, tree, lists))])
    return True


def _coordinates(run: Run) -> Array | None:
    """Scaled by a power of two so that no square leaves the float range; None if none does that, or it is no use."""
    space, everyone = run.space, np.arange(len(run.space), dtype=np.int32)
    if (
        space.metric.coder is not Quantiser
        or len(space) < 2
        or (axes := space.embed(everyone[:1]).shape[1]) > _MOST_AXES
    ):
        return None
    coordinates, extremes = np.empty((len(space), axes)), []

    def read(part: slice) -> None:
        coordinates[part] = block = space.embed(everyone[part])
        sizes = np.abs(block)
        extremes.append((sizes.max(), np.where(sizes > 0, sizes, np.inf).min()))

    run.workers.each_block(read, len(space), block_rows(axes))
    largest, smallest = max(pair[0] for pair in extremes), min(pair[1] for pair in extremes)
    # Two different values differ by at least 2**-53 of the smaller, and a square spans twice the exponents.
    if smallest < largest * 2.0**-900:
        return None
    shift = 480 - math.frexp(largest)[1]
    if largest > 2.0**400 or smallest < 2.0**-400:
        np.ldexp(coordinates, shift, out=coordinates)
    return coordinates


def _cores(run: Run, tree: KDTree, lists: _Lists) -> Array:
    """The squared core distance of each slot. The run's forest learns them too, from the neighbours behind them."""
    cores = np.zeros(len(tree.points))
    if run.min_samples > 1:
        counts = np.append(run.space.counts, 0)[tree.points]
        needed = min(run.min_samples, len(run.space)) - 1
        for part in spans(len(cores), 1 + 2**20 // needed):
            neighbours = lists.slots[part, :needed]
            before = counts[part, None] + np.cumsum(counts[neighbours], axis=1) - counts[neighbours]
            is_needed = (before < run.min_samples) & (tree.points[part, None] >= 0)
            cores[part] = np.where(is_needed, lists.squares[part, :needed], 0).max(axis=1)
            slots, places = np.nonzero(is_needed)
            run.offer(tree.points[np.column_stack([slots + part.start, neighbours[slots, places]])])
    return cores


def _rounds(run: Run, tree: KDTree, lists: _Lists, cores: Array) -> Array:
    size, wanted = len(tree.points), len(run.space) - 1
    np.maximum(lists.squares[:, -1], cores, out=lists.lower)
    parents, labels, ends, found = singletons(size), np.arange(size, dtype=np.int32), np.empty((wanted, 2), np.int32), 0
    bounds, winners, units = np.empty(size), np.empty(size, np.int32), spans(len(tree.packets), _LEAVES)
    while found < wanted:
        now = marks(tree, labels, cores)

        def consult(part: slice, now: Marks = now) -> None:
            _consult_lists(now, lists, part.start, part.stop)

        run.workers.each(consult, units)
        _least(labels, lists, bounds, winners)
        largest = int(parents.argmin())
        bounds[largest] = -1.0  # it need not look: the others' edges are enough

        def search(part: slice, now: Marks = now) -> None:
            path = np.empty(tree.depth + 2, np.int32)
            _search_again(tree, now, lists, bounds, part.start, part.stop, path, run.workers.stop)

        run.workers.each(search, units)
        _least(labels, lists, bounds, winners)
        found = _join(lists, winners, largest, parents, labels, ends, found)
    return ends


@kernel
def _find_neighbours(tree: KDTree, alone: Marks, lists: _Lists, leaves: Array, path: Array, stop: Array) -> int:
    limits, work = stack(PACKET, np.float64), 0
    for leaf in leaves:
        for lane in range(PACKET):
            limits[lane] = np.inf
        if not is_raised(stop):
            work += search_leaf(tree, alone, leaf, limits, path, lists.slots, lists.squares)
    return work


@kernel
def _consult_lists(now: Marks, lists: _Lists, first_leaf: int, last_leaf: int) -> None:
    """Set each slot's best edge from what is known: its neighbours, and its last best edge if that still leaves."""
    labels, floors = now.labels, now.floors
    for slot in range(first_leaf * PACKET, last_leaf * PACKET):
        best, other = lists.best_squares[slot, 0], lists.best_slots[slot, 0]
        if other < 0 or labels[other] == labels[slot]:
            best, other = np.inf, -1
        for place in range(lists.slots.shape[1]):
            neighbour = lists.slots[slot, place]
            if neighbour < 0 or lists.squares[slot, place] >= best:
                break
            if labels[neighbour] != labels[slot]:
                weight = max(lists.squares[slot, place], floors[slot], floors[neighbour])
                if weight < best:
                    best, other = weight, neighbour
        if other < 0:
            lists.slots[slot, 0] = -1  # all its neighbours have joined it for good
        lists.best_squares[slot, 0], lists.best_slots[slot, 0] = best, other


@kernel
def _least(labels: Array, lists: _Lists, bounds: Array, winners: Array) -> None:
    for slot in range(len(labels)):
        bounds[slot], winners[slot] = np.inf, -1
    for slot in range(len(labels)):
        if lists.best_slots[slot, 0] >= 0 and lists.best_squares[slot, 0] < bounds[labels[slot]]:
            bounds[labels[slot]], winners[labels[slot]] = lists.best_squares[slot, 0], slot


@kernel
def _search_again(
    tree: KDTree, now: Marks, lists: _Lists, bounds: Array, first_leaf: int, last_leaf: int, path: Array, stop: Array
) -> None:
    limits = stack(PACKET, np.float64)
    # Bounds that this unit has lowered stay its own, so that the result does not depend on other threads.
    known_labels, known_bounds = stack(_REMEMBERED, np.int32), stack(_REMEMBERED, np.float64)
    for place in range(_REMEMBERED):
        known_labels[place] = -1
    for leaf in range(first_leaf, last_leaf):
        is_open = False
        for lane in range(PACKET):
            slot = leaf * PACKET + lane
            label = now.labels[slot]
            limit = known_bounds[label % _REMEMBERED] if known_labels[label % _REMEMBERED] == label else bounds[label]
            limits[lane] = limit if tree.points[slot] >= 0 and lists.lower[slot] < limit else -1.0
            is_open |= limits[lane] >= 0
        if is_open and not is_raised(stop):
            search_leaf(tree, now, leaf, limits, path, lists.best_slots, lists.best_squares)
            for lane in range(PACKET):
                slot = leaf * PACKET + lane
                if limits[lane] >= 0:
                    label = now.labels[slot]
                    lists.lower[slot] = max(lists.lower[slot], limits[lane])
                    known_labels[label % _REMEMBERED], known_bounds[label % _REMEMBERED] = label, limits[lane]


@kernel
def _join(lists: _Lists, winners: Array, skipped: int, parents: Array, labels: Array, ends: Array, found: int) -> int:
    for label in range(len(winners)):
        if winners[label] >= 0 and label != skipped:
            slot, other = wide(winners[label]), wide(lists.best_slots[winners[label], 0])
            first, second = find(parents, slot), find(parents, other)
            if first != second:  # tied edges can close a cycle
                unite(parents, first, second)
                ends[found, 0], ends[found, 1] = slot, other
                found += 1
    for slot in range(len(labels)):
        labels[slot] = find(parents, wide(labels[slot]))
    return found
