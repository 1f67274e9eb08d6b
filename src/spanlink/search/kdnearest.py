"""Exact nearest neighbours and core distances on the k-d tree.

Each query collects the points under its limit in a buffer of about 1.5 k entries. When that fills, selection keeps the
nearest k and lowers the limit, so a query takes time in proportion to k. Squared distances between embedded rows only
choose the points; every distance that is returned is the space's own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.bits import bit_count, float_bits, from_float_bits, lowest_bit
from spanlink.runtime.buckets import buckets
from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, pointer, stack
from spanlink.runtime.sorting import merge_sort, sort_bin
from spanlink.runtime.units import Units, is_stopped, share, take
from spanlink.runtime.workers import Workers, spans
from spanlink.search.kdtree import AXIS, LEAF, PATH, RIGHT, KDTree, build_tree, lanes_of, push, push_children
from spanlink.search.packets import (
    PACKET,
    count_below,
    equal_to,
    first_lanes,
    keep_items,
    keep_numbers,
    keep_values,
    near_box,
    near_point,
    select,
    up_to,
)
from spanlink.space.rows import distance
from spanlink.space.space import Space

_BUFFERED = 2**16  # entries in all of a thread's buffers. With a large k, fewer queries go together.
_BATCH = 8192  # leaves between reports of progress
_TRIAL_LEAVES = 16
_ROWS = 1024  # of a unit of work that lists rows
_PACKET_COST, _PACKET_COST_PER_AXIS = 12, 3  # cycles to compare a query with a leaf; a box takes twice as many
# Relative errors of a distance: of a sum of 16 squares, and of one minus a cosine that is at least 2**-10.
_ROUNDING, _ANGULAR_ROUNDING = 2.0**-48, 2.0**-36


class Neighbours(NamedTuple):
    """What a search writes. It leaves out the work for arrays that are empty."""

    distances: Array  # (points, k), ascending
    points: Array  # (points, k); equally near ones are in ascending order
    cores: Array  # of each point
    core_squares: Array  # of each slot, in the tree's coordinates
    slots: Array  # (slots, k): the nearest, in no order, with the slot itself
    squares: Array  # (slots, k)


class _Question(NamedTuple):
    k: int
    min_samples: int
    counts: Array  # of each point; empty if all are 1
    # A distance r may turn out the shorter against any distance up to r * stretch + pad. With 0, ties do not matter.
    stretch: float
    pad: float


class _Buffers(NamedTuple):
    """One thread's. Each query has a row, and the last row is spare."""

    squares: Array
    slots: Array
    pairs: Array  # (2, entries, 2), for sorting


def nearest_rows(
    tree: KDTree, space: Space, k: int, workers: Workers, queries: Space | None = None, budget: float = math.inf
) -> tuple[Array, Array] | None:
    """The (rows, k) distances and numbers of the nearest rows of the tree's space, ordered by distance and then row.

    ``queries`` is a space that it adopted. Without one, each row is a query for the other rows. There must be k rows
    to find. The result is None if a trial shows that a query would cost more than ``budget`` cycles, or if the
    queries' values do not suit the tree's scale.
    """
    asking = tree if queries is None else build_tree(queries, workers, tree.shift)
    if asking is None:
        return None
    is_own, queries = queries is None, space if queries is None else queries
    count, pad = min(k + is_own, len(space)), space.metric.radius.of(0.0)
    stretch = 1 + (_ANGULAR_ROUNDING if pad else _ROUNDING)
    question = _Question(count, 0, np.empty(0, np.int32), stretch, math.ldexp(2 * pad + 2.0**-1073, tree.shift))
    found = _neighbours(len(queries), 0, count, 0)
    if not _search_all(tree, space, asking, queries, question, found, workers, budget):
        return None
    return rows_of_points(found.distances, found.points, space, queries.point_of, k, is_own, workers)


def core_distances(
    tree: KDTree,
    space: Space,
    counts: Array,
    min_samples: int,
    workers: Workers,
    listed: int = 0,
    budget: float = math.inf,
) -> Neighbours | None:
    """Each point's distance to its ``min_samples``-th nearest row, where a point stands for ``counts`` rows.

    A point's own rows count. It can also list each slot's nearest, at least ``min_samples`` of them. The result is None
    if a trial shows that a point would cost more than ``budget`` cycles.
    """
    listed = min(listed, tree.size)
    counts = np.require(counts if counts.max() > 1 else counts[:0], np.int32, ["C", "W"])
    question = _Question(listed or min(min_samples, tree.size), min_samples, counts, 0.0, 0.0)
    found = _neighbours(tree.size, len(tree.points), 0, listed)
    return found if _search_all(tree, space, tree, space, question, found, workers, budget) else None


def rows_of_points(
    distances: Array, points: Array, space: Space, point_of: Array, k: int, is_own: bool, workers: Workers
) -> tuple[Array, Array]:
    """From each query point's nearest points, ordered by distance and then number, to each query row's nearest rows.

    If the queries are the space's own rows, each list has its own point too, and each row is left out of its result.
    """
    members, starts = buckets(space.point_of, len(space))
    out = np.empty((len(point_of), k)), np.empty((len(point_of), k), np.int64)

    def fill(units: Units) -> None:
        pairs = np.empty((2, 3 * k + 2, 2), np.int64)
        _list_rows(units, distances, points, members, starts, point_of, is_own, pairs, *out)

    share(workers, fill, -(-len(point_of) // _ROWS))
    return out


def _neighbours(points: int, slots: int, ordered: int, listed: int) -> Neighbours:
    nearest = np.empty((points, ordered)), np.empty((points, ordered), np.int32)
    lists = np.empty((slots, listed), np.int32), np.empty((slots, listed))
    return Neighbours(*nearest, np.empty(points if slots else 0), np.empty(slots), *lists)


def _search_all(
    tree: KDTree,
    space: Space,
    asking: KDTree,
    queries: Space,
    question: _Question,
    found: Neighbours,
    workers: Workers,
    budget: float,
) -> bool:
    room = question.k + (question.k + 1) // 2 + 2 * PACKET
    together, leaves = min(max(_BUFFERED // room, 1), PACKET), len(asking.packets)
    cost, step, works = _PACKET_COST + _PACKET_COST_PER_AXIS * tree.packets.shape[1], 1, []

    def search(units: Units) -> None:
        shape, pairs = (together + 1, room), np.empty((2, room if question.stretch else 0, 2), np.int64)
        buffers = _Buffers(np.empty(shape), np.empty(shape, np.int32), pairs)
        sides = tree, space.record, asking, queries.record
        works.append(_search(units, step, *sides, question, found, buffers))

    if cost * len(tree.packets) > budget:
        step = max(1, leaves // _TRIAL_LEAVES)
        share(workers, search, leaves // step)
        if cost * sum(works) > budget * (leaves // step) * asking.size / leaves:
            return False
        step = 1
    workers.progress.stage("searching", leaves)
    for batch in spans(leaves, _BATCH):
        share(workers, search, batch.stop, batch.start)
        workers.progress.advance(_BATCH)
    queries.check()
    return True


@kernel
def _search(
    units: Units,
    step: int,
    tree: KDTree,
    rows: Any,
    asking: KDTree,
    queries: Any,
    question: _Question,
    found: Neighbours,
    buffers: _Buffers,
) -> int:
    """A unit is every ``step``-th leaf of queries. Returns how many packets it compared."""
    limits, sizes, path = stack(PACKET, np.float64), stack(PACKET, np.int64), stack(PATH, np.int64)
    (squares, slots, pairs), k, work = buffers, question.k, 0
    together, full = len(squares) - 1, squares.shape[1] - 2 * PACKET
    while True:
        unit = take(units)
        if unit < 0:
            return work
        leaf = unit * step + step // 2
        own, present = address(asking.packets[leaf]), lanes_of(asking, leaf)
        for first in range(0, bit_count(present), together):
            lanes = present & (first_lanes(together) << first)
            for lane in range(PACKET):
                limits[lane], sizes[lane] = np.inf, 0
            depth = push(path, as_int64(0), as_int64(0), lanes, lanes)
            while depth and not is_stopped(units):
                depth, due, compared = _collect(tree, own, path, depth, first, k, limits, sizes, squares, slots)
                due, work = due if depth else lanes, work + compared
                while due:
                    lane = lowest_bit(due)
                    due &= due - 1
                    row, slot, point = lane - first, leaf * PACKET + lane, as_int64(asking.points[leaf * PACKET + lane])
                    values, items, spare = address(squares[row]), address(slots[row]), address(squares[-1])
                    if sizes[lane] > k or limits[lane] == np.inf:
                        sizes[lane], limit = _shrink(
                            values, items, sizes[lane], k, question.stretch, question.pad, spare
                        )
                        limits[lane] = min(limits[lane], limit)
                    # Where ties keep a buffer crowded, true distances and the points' numbers decide among them.
                    if question.stretch and (not depth or 2 * sizes[lane] > k + full):
                        _order(queries, point, rows, tree.points, buffers, row, sizes[lane])
                        sizes[lane] = k
                        for rank in range(k):
                            found.distances[point, rank] = from_float_bits(pairs[0, rank, 0])
                            found.points[point, rank] = pairs[0, rank, 1] >> 32
                    elif not depth:
                        for rank in range(found.slots.shape[1]):
                            found.slots[slot, rank] = slots[row, rank]
                            found.squares[slot, rank] = squares[row, rank]
                        core, other = 0.0, point
                        if question.min_samples > 1:
                            core, other = _core(tree.points, question, values, items, limits[lane], spare)
                        found.core_squares[slot] = core
                        found.cores[point] = distance(rows, point, rows, other) if other != point else 0.0


@jitable
def _collect(
    tree: KDTree,
    own: int,
    path: Any,
    depth: int,
    first: int,
    k: int,
    limits: Any,
    sizes: Any,
    squares: Array,
    slots: Array,
) -> tuple[int, int, int]:
    """Walk on until some buffers are due to shrink: they are full, or hold k points for the first time.

    Lane ``first`` has the first row. Returns the walk's depth, the lanes that are due, and the packets compared.
    """
    fresh, axes, room, due, work = stack(PACKET, np.float64), tree.packets.shape[1], squares.shape[1], 0, 0
    while depth and not due:
        depth -= 3
        node, work = np.uint64(path[depth]), work + 2
        near = path[depth + 1] & near_box(own, axes, address(tree.boxes[node]), address(limits))
        right = as_int64(tree.nodes[node, RIGHT])
        if near and right:
            across = own + 8 * PACKET * tree.nodes[node, AXIS]
            depth = push_children(path, depth, right, across, tree.splits[node], near)
            continue
        start, work = PACKET * as_int64(tree.nodes[node, LEAF]), work + bit_count(near)
        packet = address(tree.packets) + 8 * axes * start
        while near:
            lane = lowest_bit(near)
            near &= near - 1
            hits = near_point(packet, axes, own + 8 * lane, limits[lane], address(fresh))
            end = (lane - first) * room + sizes[lane]
            keep_values(address(fresh), hits, address(squares) + 8 * end)
            keep_numbers(start, hits, address(slots) + 4 * end)
            sizes[lane] += bit_count(hits)
            due |= (sizes[lane] >= (k if limits[lane] == np.inf else room - 2 * PACKET)) << lane
    return depth, due, work


@jitable
def _shrink(squares: int, slots: int, count: int, k: int, stretch: float, pad: float, spare: int) -> tuple[int, float]:
    """Keep a buffer's nearest k, and any that rounding may hide among them. Returns its new size and its limit."""
    limit = select(squares, count, k - 1, spare)
    if stretch:
        limit, ties = np.nextafter((math.sqrt(limit) * stretch + pad) ** 2, np.inf), 0
    else:
        ties = k - count_below(squares, count, limit)
    kept = 0
    for start in range(0, count, PACKET):
        mask, ties = up_to(squares + 8 * start, first_lanes(count - start), limit, ties)
        keep_values(squares + 8 * start, mask, squares + 8 * kept)
        keep_items(slots + 4 * start, mask, slots + 4 * kept)
        kept += bit_count(mask)
    return kept, limit


@jitable
def _order(queries: Any, query: int, rows: Any, points: Array, buffers: _Buffers, row: int, count: int) -> None:
    """Order a buffer by true distance and then point. ``pairs[0]`` gets each distance's bits and its point << 32."""
    squares, slots, pairs = buffers
    for place in range(count):
        point = as_int64(points[slots[row, place]])
        is_same = queries.source == rows.source and point == query
        pairs[0, place, 0] = 0 if is_same else float_bits(distance(queries, query, rows, point))
        pairs[0, place, 1] = (point << 32) + place
        squares[-1, place], slots[-1, place] = squares[row, place], slots[row, place]
    sort_bin(address(pairs[0]), count, address(pairs[1]))
    for place in range(count):
        old = pairs[0, place, 1] & (2**32 - 1)
        squares[row, place], slots[row, place] = squares[-1, old], slots[-1, old]


@jitable
def _core(points: Array, question: _Question, start: int, items: int, farthest: float, spare: int) -> tuple[float, int]:
    """The squared distance within which a buffer of k has ``min_samples`` rows, and a point that is so far away."""
    squares, slots, k, counts = pointer(start, np.float64), pointer(items, np.uint32), question.k, question.counts
    copies = 0
    for place in range(k if len(counts) else 0):
        copies += counts[points[slots[place]]] - 1
    # Repeated rows bring the rank forward by at most their number.
    low, high = max(question.min_samples - copies, 1), min(question.min_samples, k)
    while low < high:
        middle, within = (low + high) // 2, 0
        core = select(start, k, middle - 1, spare)
        for place in range(k):
            within += counts[points[slots[place]]] * (squares[place] <= core)
        low, high = (low, middle) if within >= question.min_samples else (middle + 1, high)
    core, first = farthest if high == k else select(start, k, high - 1, spare), 0
    while not equal_to(start + 8 * first, core):
        first += PACKET
    return core, as_int64(points[slots[first + lowest_bit(equal_to(start + 8 * first, core))]])


@kernel
def _list_rows(
    units: Units,
    distances: Array,
    points: Array,
    members: Array,
    starts: Array,
    point_of: Array,
    is_own: bool,
    pairs: Array,
    row_distances: Array,
    rows: Array,
) -> None:
    k = rows.shape[1]
    while True:
        unit = take(units)
        if unit < 0:
            break
        for row in range(unit * _ROWS, min((unit + 1) * _ROWS, len(rows))):
            query, rank, count = point_of[row], 0, 0
            while count < k and rank < points.shape[1]:
                # The rows of equally distant points may interleave, so each such run is sorted.
                length, first, opening, worst = distances[query, rank], count, rank, len(members)
                run, spare = address(pairs) + 16 * first, address(pairs[1])
                while rank == opening or (rank < points.shape[1] and distances[query, rank] == length):
                    point, rank = points[query, rank], rank + 1
                    for place in range(starts[point], min(starts[point + 1], starts[point] + k + 1)):
                        if members[place] > worst:
                            break
                        pairs[0, count, 0], pairs[0, count, 1] = float_bits(length), members[place]
                        count += not (is_own and members[place] == row)
                    if count > 2 * k:
                        merge_sort(run, count - first, spare)
                        count, worst = k, pairs[0, k - 1, 1]
                if rank > opening + 1:
                    merge_sort(run, count - first, spare)
            for rank in range(k):
                row_distances[row, rank], rows[row, rank] = from_float_bits(pairs[0, rank, 0]), pairs[0, rank, 1]
