"""Few dimensions: Borůvka's algorithm on a k-d tree. It is exact, and near-linear where boxes bound well.

Each round finds every component's shortest edge to another. One search for each point's nearest neighbours settles
most of them; a point searches again only while its lower bound is under its component's best edge. All lengths here
are squared, and serve only to choose the edges, which the fold then measures.
"""

import math
from typing import NamedTuple

import numpy as np

from spanlink.methods.run import Run
from spanlink.runtime.compile import Array, as_int64, kernel
from spanlink.runtime.memory import is_raised, stack
from spanlink.runtime.sets import find, singletons, unite
from spanlink.runtime.workers import spans
from spanlink.search.kdtree import MIXED, KDTree, Marks, build, label_branches, label_leaves, marks, search_leaf
from spanlink.search.packets import PACKET
from spanlink.space.codes.quantiser import Quantiser
from spanlink.space.validation import block_rows

_MOST_AXES = 16
_SPARE_NEIGHBOURS = 4
_LEAVES = 1024  # of a unit of work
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
    tree = build(coordinates, run.workers)
    del coordinates
    size, leaves, axes = len(tree.points), len(tree.packets), tree.packets.shape[1]
    count = max(2, min(run.min_samples - 1 + _SPARE_NEIGHBOURS, len(run.space) - 1))
    shapes = ((size, count), (size, 1))
    near, best = ((np.empty(shape, np.int32), np.empty(shape)) for shape in shapes)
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
    size, wanted, found = len(tree.points), len(run.space) - 1, 0
    if run.min_samples > 1:
        np.maximum(lists.lower, cores, out=lists.lower)
    parents, ends = singletons(size), np.empty((wanted, 2), np.int32)
    now, roots = marks(tree, np.arange(size, dtype=np.int32), cores), np.flatnonzero(tree.points >= 0)
    bounds, winners, units = np.full(size, np.inf), np.arange(size, dtype=np.int32), spans(len(tree.packets), _LEAVES)
    # The candidates of a unit's leaves are listed from the unit's first slot on.
    candidates, counts = np.empty(size, np.int32), np.zeros((len(units), 2), np.int64)
    counts[:, 0] = [PACKET * part.start for part in units]

    def consult(unit: int) -> None:
        counts[unit, 1] = _consult_lists(now, lists, units[unit].start, units[unit].stop, candidates)

    def search(unit: int) -> None:
        leaves, path = (units[unit].start, units[unit].stop), np.empty(tree.depth + 2, np.int32)
        counts[unit, 1] = _search_again(tree, now, lists, bounds, *leaves, path, candidates, run.workers.stop)

    def rename(part: slice) -> None:
        _rename(now.labels, winners, PACKET * part.start, PACKET * part.stop)
        label_leaves(tree, now, part.start, part.stop)

    while True:
        # The largest component need not look: the others' edges are enough.
        bounds[roots[parents[roots].argmin()]] = -1.0
        for step in (consult, search):
            run.workers.each(step, range(len(units)))
            _least(now.labels, lists, candidates, counts, bounds, winners)
        found, left = _join(lists, roots, bounds, winners, parents, ends, found)
        if found == wanted:
            return ends
        roots = roots[:left]
        run.workers.each(rename, units)
        label_branches(tree, now)


@kernel
def _find_neighbours(tree: KDTree, alone: Marks, lists: _Lists, leaves: Array, path: Array, stop: Array) -> int:
    limits, work = stack(PACKET, np.float64), 0
    for leaf in leaves:
        for lane in range(PACKET):
            slot = leaf * PACKET + lane
            limits[lane], lists.best_slots[slot, 0], lists.best_squares[slot, 0] = np.inf, -1, np.inf
            for place in range(lists.slots.shape[1]):
                lists.slots[slot, place], lists.squares[slot, place] = -1, np.inf
        if not is_raised(stop):
            work += search_leaf(tree, alone, leaf, limits, path, lists.slots, lists.squares)
        for lane in range(PACKET):
            lists.lower[leaf * PACKET + lane] = limits[lane]
    return work


@kernel
def _consult_lists(now: Marks, lists: _Lists, first_leaf: int, last_leaf: int, candidates: Array) -> int:
    """Set each slot's best edge from what is known: its neighbours, and its last best edge if that still leaves.

    Lists the slots that have one, and returns where that list ends.
    """
    labels, floors, listed = now.labels, now.floors, first_leaf * PACKET
    for slot in range(first_leaf * PACKET, last_leaf * PACKET):
        if lists.best_slots[slot, 0] < 0 and lists.slots[slot, 0] < 0:
            continue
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
        candidates[listed] = slot
        listed += other >= 0
    return listed


@kernel
def _least(labels: Array, lists: _Lists, candidates: Array, counts: Array, bounds: Array, winners: Array) -> None:
    for unit in range(len(counts)):
        for position in range(counts[unit, 0], counts[unit, 1]):
            slot = np.uint32(candidates[position])
            label, best = np.uint32(labels[slot]), lists.best_squares[slot, 0]
            winners[label] = slot if best < bounds[label] else winners[label]
            bounds[label] = min(bounds[label], best)


@kernel
def _search_again(
    tree: KDTree,
    now: Marks,
    lists: _Lists,
    bounds: Array,
    first_leaf: int,
    last_leaf: int,
    path: Array,
    candidates: Array,
    stop: Array,
) -> int:
    """Lists the slots that may have beaten their component's bound, and returns where that list ends."""
    limits, listed = stack(PACKET, np.float64), first_leaf * PACKET
    # Bounds that this unit has lowered stay its own, so that the result does not depend on other threads.
    known_labels, known_bounds = stack(_REMEMBERED, np.int32), stack(_REMEMBERED, np.float64)
    for entry in range(_REMEMBERED):
        known_labels[entry] = -1
    # Deep inside a component, looking a little farther spares the next rounds' searches: about 4 times the volume.
    farther = 16.0 ** (1 / tree.packets.shape[1])
    for leaf in range(first_leaf, last_leaf):
        is_open, is_inside = False, now.node_labels[tree.leaf_nodes[leaf]] != MIXED
        for lane in range(PACKET):
            slot = np.uint64(leaf * PACKET + lane)
            label = np.uint32(now.labels[slot])
            place = label & (_REMEMBERED - 1)
            limit = known_bounds[place] if known_labels[place] == label else bounds[label]
            is_wanted = (tree.points[slot] >= 0) & (lists.lower[slot] < limit)
            limits[lane] = (
                min(limit * farther if is_inside else limit, lists.best_squares[slot, 0]) if is_wanted else -1.0
            )
            is_open |= is_wanted
        if is_open and not is_raised(stop):
            search_leaf(tree, now, leaf, limits, path, lists.best_slots, lists.best_squares)
            for lane in range(PACKET):
                slot = np.uint64(leaf * PACKET + lane)
                label, best = np.uint32(now.labels[slot]), lists.best_squares[slot, 0]
                place = label & (_REMEMBERED - 1)
                lists.lower[slot] = max(lists.lower[slot], limits[lane])
                if best < (known_bounds[place] if known_labels[place] == label else bounds[label]):
                    known_labels[place], known_bounds[place], candidates[listed] = label, best, slot
                    listed += 1
    return listed


@kernel
def _join(
    lists: _Lists, roots: Array, bounds: Array, winners: Array, parents: Array, ends: Array, found: int
) -> tuple[int, int]:
    """Take each component's best edge. Leaves the old roots' new ones in ``winners``, and those first in ``roots``."""
    for root in roots:
        if bounds[root] >= 0:
            slot, other = as_int64(winners[root]), as_int64(lists.best_slots[winners[root], 0])
            first, second = find(parents, root), find(parents, other)
            if first != second:  # tied edges can close a cycle
                unite(parents, first, second)
                ends[found, 0], ends[found, 1] = slot, other
                found += 1
    left = 0
    for root in roots:
        winners[root], bounds[root], roots[left] = find(parents, root), np.inf, root
        left += winners[root] == root
    return found, left


@kernel
def _rename(labels: Array, names: Array, begin: int, end: int) -> None:
    for slot in range(begin, end):
        labels[slot] = names[np.uint32(labels[slot])]
