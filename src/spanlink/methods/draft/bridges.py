"""Bridges: short real pairs between the clusters at the top of a draft.

A tight cluster's neighbour lists all point inward, so a draft leaves it apart, or hangs it on some stray long edge.
So cut the draft's top into *parts*, and let a scout from each search the rows of all larger ones. A local search then
shortens each find.
"""

import sys

import numpy as np

from spanlink.methods.draft.frontiers import shortest_pairs
from spanlink.methods.run import Run
from spanlink.runtime.buckets import Buckets, buckets, ranges
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers
from spanlink.search.candidates import Apart, Nearest
from spanlink.search.cells import Cells, means
from spanlink.search.groups import LEAST_GROUPED, groups_to_link
from spanlink.space.codes.coder import Codes
from spanlink.tree.dendrogram import LeafOrder

_MOST_SCOUTS = 2048  # that see every row. A round then costs about half of what the cells do.
_ROWS_PER_SCOUT = 256
_CUT_RATIO = 4
_FINDS = 2  # of each scout
_SEARCHES = 2
_CENTRE_VISITS = 32


def connect(run: Run, indexes: list[Cells]) -> None:
    """Add bridges until the points of each index form one tree."""
    for is_local in (True, False):
        if len(run.forest.edges.weights) == run.forest.size - 1:
            return
        for cells, order in zip(indexes, run.orders([cells.codes.points for cells in indexes]), strict=True):
            breaks = np.count_nonzero(order.gaps[1:] == np.inf)
            if breaks > (_MOST_SCOUTS if is_local else 0):
                _bridge(run, cells.codes, order, sys.float_info.max, cells if is_local else None)


def link_groups(run: Run, sets: list[Codes], most: int) -> None:
    """In each set of codes, bridge each well-separated cluster to at most so many with the nearest centres."""
    sets = [codes for codes in sets if codes.coder.has_quick_keys and len(codes) >= LEAST_GROUPED]
    for codes, order in zip(sets, run.orders([codes.points for codes in sets]), strict=True):
        groups = groups_to_link(order)
        if len(groups) > 1:
            sizes = groups[:, 1] - groups[:, 0]
            parts = Buckets(order.leaves[ranges(groups[:, 0], sizes)], np.append(0, np.cumsum(sizes)))
            if codes.coder.linear:
                centres = codes.coder.from_bytes(means(codes, parts, run.workers))
            else:  # a group's first leaf lies in its densest part
                centres = codes.take(order.leaves[groups[:, 0]])
            pairs = near_pairs(centres, len(codes), most, run.rng, run.workers)
            run.offer(codes.points[shortest_pairs(codes, parts, pairs, centres, pairs, run.workers)])


def scout(run: Run, sets: list[Codes]) -> None:
    """Shorten the top edges of the tree over each set of codes. Each round cuts fewer edges, for larger parts."""
    waiting = [(codes, _scouts(codes)) for codes in sets]
    while waiting := [(codes, cuts) for codes, cuts in waiting if cuts >= _CUT_RATIO]:
        for (codes, cuts), order in zip(waiting, run.orders([codes.points for codes, _ in waiting]), strict=True):
            height = float(np.partition(order.gaps, -cuts - 2)[-cuts - 2])
            if height < order.gaps[1:].max():
                _bridge(run, codes, order, height)
        waiting = [(codes, cuts // _CUT_RATIO) for codes, cuts in waiting]


def _scouts(codes: Codes) -> int:
    return min(len(codes) // _ROWS_PER_SCOUT, _MOST_SCOUTS)


def _bridge(run: Run, codes: Codes, order: LeafOrder, height: float, cells: Cells | None = None) -> None:
    """Give each cluster at a height a bridge to a larger one. With ``cells``, look in the near ones only."""
    count = len(codes)
    sizes = np.diff(np.flatnonzero(order.gaps > height), append=count)
    ranks = np.empty(len(sizes), np.int32)
    ranks[np.argsort(-sizes, kind="stable")] = np.arange(len(sizes))
    labels = np.empty(count, np.int32)
    labels[order.leaves] = np.repeat(ranks, sizes)
    parts = buckets(labels, len(sizes))
    each = min(max(_scouts(codes) // len(sizes), 1), _CUT_RATIO)
    scouts = parts.items[np.unique(parts.starts[1:-1] + run.rng.integers(parts.sizes[1:], size=(each, len(sizes) - 1)))]
    targets = np.arange(count)
    if len(scouts) > 2 * _MOST_SCOUTS:
        # So many see only a sample. It holds a row of the largest part, so that each finds something.
        targets = np.union1d(run.rng.choice(count, count * _MOST_SCOUTS // len(scouts), replace=False), parts.items[:1])

    for _ in range(_SEARCHES):
        apart = Apart(labels[scouts], labels, len(sizes))
        if cells is not None:
            finds = cells.neighbours_of(scouts, _FINDS, apart)
        else:
            nearest = Nearest(codes.take(scouts), codes, _FINDS, apart)
            nearest.offer_all(np.arange(len(scouts)), targets, run.workers)
            finds = nearest.rows
        ends = np.column_stack([np.repeat(scouts, _FINDS), finds.ravel()])[finds.ravel() >= 0]
        starts = _distinct(ends, labels[ends])
        shortened = shortest_pairs(codes, parts, labels[starts], codes, starts, run.workers)
        run.offer(codes.points[np.concatenate([ends, shortened])])
        # Where the local search moved a scout's end, that end looks again.
        moved = np.setdiff1d(shortened[:, 0], scouts)
        scouts = moved[np.unique(labels[moved], return_index=True)[1]] if each == 1 else moved
        if not len(scouts):
            break


def near_pairs(centres: Codes, rows: int, most: int, rng: np.random.Generator, workers: Workers) -> Array:
    """(pairs, 2) rows of the centres: each with its nearest few, once. They stay few beside the groups' ``rows``."""
    count = min(max(rows // (4 * len(centres)), 4), most)
    near = Cells(centres, _CENTRE_VISITS, rng, workers).neighbours(count).ravel()
    pairs = np.sort(np.column_stack([np.repeat(np.arange(len(centres)), count), near])[near >= 0], axis=1)
    return _distinct(pairs, pairs)


def _distinct(items: Array, pairs: Array) -> Array:
    """The first item for each distinct pair of numbers."""
    return items[np.unique((pairs[:, 0].astype(np.int64) << 32) + pairs[:, 1], return_index=True)[1]]
