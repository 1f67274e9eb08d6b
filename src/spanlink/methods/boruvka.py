"""Few dimensions: Borůvka's algorithm on a k-d tree. It is exact, and near-linear where boxes bound well.

Each round finds every component's lightest edge to another. One search gives the core distances and a few neighbours
of each point, which settle most edges; a point searches again only while its lower bound is under its component's best
edge. All weights here are squared, and serve only to choose the edges, which are then measured.

The leaves are cut into units of work. Each unit first runs rounds of its own, which take only the edges that stay
inside it. That leaves few components for the joint rounds, in which the calling thread compares the units' findings.
"""

from typing import Any, NamedTuple

import numpy as np

from spanlink.methods.run import Run
from spanlink.runtime.bits import float_bits, from_float_bits, lowest_bit
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, stack
from spanlink.runtime.sets import find, unite
from spanlink.runtime.units import Units, is_stopped, share, take
from spanlink.runtime.workers import Workers
from spanlink.search.kdedges import MIXED, Nodes, Slots, search_leaf, sum_up_branches
from spanlink.search.kdnearest import Neighbours, core_distances
from spanlink.search.kdtree import KDTree, build_tree, lanes_of
from spanlink.search.packets import PACKET, below, below_each, other_than
from spanlink.tree.fold import Edges, Forest

_LEAVES = 32  # of a unit of work
_SLOTS = _LEAVES * PACKET
_REMEMBERED = 256  # components whose best edge a unit keeps in mind
_NEVER = 0x7FF << 52  # the bits of infinity
# In cycles for each point: one tile pair; the draft that tiles need; and what each neighbour adds to that.
_PAIR_COST_PER_AXIS, _DRAFT_COST, _NEIGHBOUR_COST = 1 / 96, 6000, 700
_SEARCHES = 1.3  # with enough axes for tiles to compete, the rounds add less than a third to the first search
# Leaves are less full than this only where values tie in every column. Distances then tie too, so a search mostly ends
# at once, on an edge that meets the point's lower bound, and further neighbours save nothing.
_LATTICE = 0.9
_OWN_ROUNDS, _CONSULT, _SEARCH = range(3)


class _Components(NamedTuple):
    """Each array but ``roots`` is indexed by a component's root."""

    roots: Array  # each unit's start at its first slot
    parents: Array
    names: Array  # the root that it has had since the last round
    bounds: Array  # the weight of its best edge so far; negative if it need not look
    winners: Array  # the slot that has that edge
    ends: Array  # by the root's point: the points of the edge by which it ceased to be a root


class _Findings(NamedTuple):
    """The slots that may have their component's best edge. Each unit lists them from its own first slot on."""

    slots: Array
    counts: Array  # of each unit
    root_counts: Array


def boruvka(run: Run, pairs_per_row: float) -> bool:
    """Give the run the exact tree as its forest, if the space suits a k-d tree better than tiles. Says if it did.

    Tiles would compare at most ``pairs_per_row``.
    """
    space, workers, min_samples = run.space, run.workers, run.min_samples
    tree = build_tree(space, workers) if len(space) > 1 else None
    if tree is None:
        return False
    pairs = min(len(space) / 2, pairs_per_row) * (1 if min_samples == 1 else 2)  # core distances take a scan too
    tiles = _DRAFT_COST + _NEIGHBOUR_COST * (min_samples - 1) + pairs * tree.packets.shape[1] * _PAIR_COST_PER_AXIS
    listed = _listed(tree, min_samples)
    found = core_distances(tree, space, space.counts, min_samples, workers, listed, tiles / _SEARCHES)
    if found is None:
        return False
    ends = _rounds(tree, found, workers)
    edges = Edges(ends, space.distances(ends, workers))
    run.forest = Forest.of_tree(edges, len(space), found.cores if min_samples > 1 else None, workers)
    return True


def _listed(tree: KDTree, min_samples: int) -> int:
    """How many neighbours of each point are worth keeping, with the point itself."""
    # With more axes a search costs more, so more neighbours repay their keep. A large min_samples leaves few rounds.
    axes = tree.packets.shape[1]
    if min_samples > max(2 * axes - 3, 1):
        return 0
    return max(min_samples, 2) if tree.size < _LATTICE * len(tree.points) else 3 + axes + min_samples // 2


def _rounds(tree: KDTree, found: Neighbours, workers: Workers) -> Array:
    """The pairs of points that the minimum spanning tree joins."""
    size, count = len(tree.points), -(-len(tree.packets) // _LEAVES)
    labels, partners, roots, parents, names, winners, listed = np.empty((7, size), np.int32)
    lower, best, bounds = np.empty((3, size))
    slots = Slots(tree.points, labels, found.core_squares, lower, best, partners, found.slots, found.squares)
    node_labels = np.full(len(tree.nodes), MIXED, np.int32)
    nodes = Nodes(node_labels, np.empty(len(tree.nodes)), np.empty(len(tree.packets), np.int64))
    components = _Components(roots, parents, names, bounds, winners, np.empty((tree.size, 2), np.int32))
    findings = _Findings(listed, *np.zeros((2, count), np.int64))
    state = tree, slots, nodes, components, findings

    def run(step: int) -> None:
        share(workers, lambda units: _advance(units, step, *state), count)

    share(workers, lambda units: _start(units, *state), count)
    sum_up_branches(tree.nodes, nodes)
    run(_OWN_ROUNDS)
    while _gather_roots(components, findings) > 1:
        run(_CONSULT)
        _compare_units(slots, components, findings, False)
        sum_up_branches(tree.nodes, nodes)
        run(_SEARCH)
        _compare_units(slots, components, findings, True)
    ends = components.ends
    ends[tree.points[roots[0]]] = ends[-1]
    return ends[:-1]


@kernel
def _start(units: Units, tree: KDTree, slots: Slots, nodes: Nodes, parts: _Components, findings: _Findings) -> None:
    floors = slots.floors
    while True:
        unit = take(units)
        if unit < 0:
            break
        end = unit * _SLOTS
        for leaf in range(unit * _LEAVES, min((unit + 1) * _LEAVES, len(tree.packets))):
            least = np.inf
            for slot in range(leaf * PACKET, (leaf + 1) * PACKET):
                slots.labels[slot] = parts.names[slot] = slot
                slots.partners[slot] = parts.parents[slot] = -1
                slots.best[slot] = slots.lower[slot] = parts.bounds[slot] = np.inf
                if tree.points[slot] < 0:
                    floors[slot] = np.inf
                    continue
                parts.roots[end], end, lower = slot, end + 1, floors[slot]
                for place in range(slots.weights.shape[1]):
                    square, other = slots.weights[slot, place], np.uint32(slots.neighbours[slot, place])
                    lower, slots.weights[slot, place] = max(lower, square), max(square, floors[slot], floors[other])
                slots.lower[slot], least = lower, min(least, floors[slot])
            nodes.floors[tree.leaf_nodes[leaf]], nodes.hopeful[leaf] = least, lanes_of(tree, leaf)
        findings.root_counts[unit] = end - unit * _SLOTS


@kernel
def _advance(
    units: Units, step: int, tree: KDTree, slots: Slots, nodes: Nodes, parts: _Components, findings: _Findings
) -> None:
    """In its own rounds, a unit may read other units' labels while they change. They never equal any of its own."""
    while True:
        unit = take(units)
        if unit < 0:
            break
        first, last = unit * _LEAVES, min((unit + 1) * _LEAVES, len(tree.packets))
        begin, is_search = unit * _SLOTS, step == _SEARCH
        while True:
            if is_search:
                findings.counts[unit] = _search(units, tree, slots, nodes, parts.bounds, first, last, findings.slots)
            else:
                findings.counts[unit] = _consult(tree, slots, nodes, parts.names, first, last, findings.slots)
            if step != _OWN_ROUNDS:
                findings.counts[unit] = _thin(slots, findings.slots, begin, findings.counts[unit])
                break
            _compare(slots, parts, findings, unit)
            if is_search:
                before = findings.root_counts[unit]
                findings.root_counts[unit] = _join(slots, parts, begin, before, begin + _SLOTS)
                # A round costs a pass over the slots, which a few joins do not repay.
                if before - findings.root_counts[unit] < _SLOTS // 64:
                    _rename(tree, slots.labels, nodes.labels, parts.names, first, last)
                    break
            is_search = not is_search


@jitable
def _rename(tree: KDTree, labels: Array, node_labels: Array, names: Array, first: int, last: int) -> None:
    for leaf in range(first, last):
        start, label = leaf * PACKET, node_labels[tree.leaf_nodes[leaf]]
        if label != MIXED and names[label] == label:
            continue
        for slot in range(start, start + PACKET):
            labels[np.uint64(slot)] = names[np.uint32(labels[np.uint64(slot)])]
        others = other_than(address(labels) + 4 * start, labels[start]) & lanes_of(tree, leaf)
        node_labels[tree.leaf_nodes[leaf]] = MIXED if others else labels[start]


@jitable
def _consult(tree: KDTree, slots: Slots, nodes: Nodes, names: Array, first: int, last: int, listed: Array) -> int:
    """Set each slot's best edge from what is known: its neighbours, and its last best edge if that still leaves.

    Lists the slots that have one, and returns their number. Other units may not have renamed their slots yet.
    """
    labels, end = slots.labels, first * PACKET
    _rename(tree, labels, nodes.labels, names, first, last)
    for leaf in range(first, last):
        lanes, hopeful = nodes.hopeful[leaf], 0
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            slot = np.uint64(leaf * PACKET + lane)
            label, partner = labels[slot], slots.partners[slot]
            best = float_bits(slots.best[slot])
            if partner < 0 or names[np.uint32(labels[np.uint32(partner)])] == label:
                best = _NEVER
                for place in range(slots.weights.shape[1]):
                    other = slots.neighbours[slot, place]
                    is_joined = names[np.uint32(labels[np.uint32(other)])] == label
                    weight = float_bits(slots.weights[slot, place]) | (_NEVER & -is_joined)
                    partner ^= (partner ^ other) & ((weight - best) >> 63)
                    best = min(best, weight)
                slots.best[slot], slots.partners[slot] = from_float_bits(best), partner if best < _NEVER else -1
            listed[end] = slot
            end, hopeful = end + (best < _NEVER), hopeful | (best < _NEVER) << lane
        nodes.hopeful[leaf] = hopeful
    return end - first * PACKET


@jitable
def _search(
    units: Units, tree: KDTree, slots: Slots, nodes: Nodes, bounds: Array, first: int, last: int, listed: Array
) -> int:
    """Lists the slots that have beaten their component's bound, and returns their number."""
    limits, end, labels = stack(PACKET, np.float64), first * PACKET, slots.labels
    # Bounds that this unit has lowered stay its own, so that the result does not depend on other threads.
    known_labels, known_bounds = stack(_REMEMBERED, np.int32), stack(_REMEMBERED, np.float64)
    for entry in range(_REMEMBERED):
        known_labels[entry] = -1
    for leaf in range(first, last):
        start, label = leaf * PACKET, nodes.labels[tree.leaf_nodes[leaf]]
        lower = address(slots.lower) + 8 * start
        if label != MIXED and not below(lower, _bound(label, bounds, known_labels, known_bounds)):
            continue
        for lane in range(PACKET):
            limits[lane] = bounds[np.uint32(labels[np.uint64(start + lane)])]
        lanes, queries = below_each(lower, address(limits)), 0
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            slot = np.uint64(start + lane)
            limit = _bound(labels[slot], bounds, known_labels, known_bounds)
            queries |= (slots.lower[slot] < limit) << lane
            limits[lane] = min(limit, slots.best[slot])
        if not queries or is_stopped(units):
            continue
        nodes.hopeful[leaf] |= search_leaf(tree, slots, nodes, leaf, queries, address(limits))
        while queries:
            lane = lowest_bit(queries)
            queries &= queries - 1
            slot = np.uint64(start + lane)
            label, best = labels[slot], slots.best[slot]
            entry = label & (_REMEMBERED - 1)
            slots.lower[slot] = max(slots.lower[slot], limits[lane])
            if best < _bound(label, bounds, known_labels, known_bounds):
                known_labels[entry], known_bounds[entry], listed[end] = label, best, slot
                end += 1
    return end - first * PACKET


@jitable
def _bound(label: int, bounds: Array, known_labels: Any, known_bounds: Any) -> float:
    entry = label & (_REMEMBERED - 1)
    return known_bounds[entry] if known_labels[entry] == label else bounds[np.uint32(label)]


@jitable
def _thin(slots: Slots, listed: Array, begin: int, count: int) -> int:
    """Drop most of the listed slots that another of their component beats, which spares the calling thread."""
    places, end = stack(_REMEMBERED, np.int64), begin
    for entry in range(_REMEMBERED):
        places[entry] = begin
    for position in range(begin, begin + count):
        slot = listed[position]
        entry = slots.labels[slot] & (_REMEMBERED - 1)
        rival = listed[places[entry]]
        if end == begin or slots.labels[rival] != slots.labels[slot]:
            places[entry], listed[end], end = end, slot, end + 1
        elif slots.best[slot] < slots.best[rival]:
            listed[places[entry]] = slot
    return end - begin


@jitable
def _compare(slots: Slots, parts: _Components, findings: _Findings, unit: int) -> None:
    bounds, winners = parts.bounds, parts.winners
    for position in range(unit * _SLOTS, unit * _SLOTS + findings.counts[unit]):
        slot = np.uint32(findings.slots[position])
        label, best = np.uint32(slots.labels[slot]), slots.best[slot]
        winners[label] ^= (winners[label] ^ slot) & -(best < bounds[label])
        bounds[label] = min(bounds[label], best)


@jitable
def _join(slots: Slots, parts: _Components, begin: int, count: int, end: int) -> int:
    """Take the best edge of ``count`` roots from ``begin`` on, if it ends in ``begin:end``. Returns how many remain."""
    roots, parents = parts.roots, parts.parents
    for position in range(begin, begin + count):
        root = as_int64(roots[position])
        if 0 <= parts.bounds[root] < np.inf:
            slot = parts.winners[root]
            other = as_int64(slots.partners[slot])
            if begin <= other < end:
                first, second = find(parents, root), find(parents, as_int64(slots.labels[other]))
                if first != second:  # tied edges can close a cycle
                    joined = slots.points[first + second - unite(parents, first, second)]
                    parts.ends[joined, 0], parts.ends[joined, 1] = slots.points[slot], slots.points[other]
    left = begin
    for position in range(begin, begin + count):
        root = as_int64(roots[position])
        parts.names[root], parts.bounds[root], roots[left] = find(parents, root), np.inf, root
        left += parts.names[root] == root
    return left - begin


@kernel
def _compare_units(slots: Slots, parts: _Components, findings: _Findings, is_last: bool) -> None:
    for unit in range(len(findings.counts)):
        _compare(slots, parts, findings, unit)
    if is_last:
        findings.root_counts[0] = _join(slots, parts, as_int64(0), findings.root_counts[0], len(parts.roots))


@kernel
def _gather_roots(parts: _Components, findings: _Findings) -> int:
    """Move all the roots to the first unit's list, and return their number. The largest component need not look."""
    count, largest = 0, parts.roots[0]
    for unit in range(len(findings.counts)):
        for position in range(unit * _SLOTS, unit * _SLOTS + findings.root_counts[unit]):
            parts.roots[count] = root = parts.roots[position]
            largest, count = root if parts.parents[root] < parts.parents[largest] else largest, count + 1
        findings.root_counts[unit] = 0
    findings.root_counts[0], parts.bounds[largest] = count, -1.0
    return count
