"""Skipping most pairs under a tight ceiling, by boxes along the codes' leading directions.

Clusters that are apart at the ceiling may stand in any order. So those outside the groups are put in the order of a k-d
tree's leaves, and each *block* of them meets only the rows within reach of its box.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spanlink.methods.run import Run
from spanlink.runtime.buckets import ranges
from spanlink.runtime.compile import Array, kernel, vectorised
from spanlink.search.scan import Rectangles
from spanlink.space.codes.coder import Codes
from spanlink.space.codes.directions import principal_directions
from spanlink.space.validation import block_rows
from spanlink.tree.dendrogram import LeafOrder

_BLOCK = 1024  # columns: enough to repay fetching each row
_LEAST_BLOCKS = 32
_AXES = 8  # as many as a k-d tree of such blocks comes to split
_SAMPLE = 1024
_WIDEST_REACH = 1.5  # standard deviations of the leading direction. At that, 7 in 10 pairs are within reach along it.


class Boxes(NamedTuple):
    moved: Array  # the old position of each new one
    order: LeafOrder
    starts: Array  # of the blocks, and the end
    places: Array  # (positions, axes) float32
    lows: Array  # (blocks, axes)
    highs: Array
    reach: float

    def follow(self, stretches: Array) -> Array:
        """Where the (groups, 2) starts and stops of the old order are now."""
        firsts = np.flatnonzero(np.isin(self.moved, stretches[:, 0]))
        return stretches + (firsts - stretches[:, 0])[:, None]

    def rectangles(self, columns: Array, starts: Array) -> Iterator[Rectangles]:
        """All that may matter among the pairs of some ascending columns with the rows before their starts."""
        blocks, firsts = np.unique(np.searchsorted(self.starts, columns, "right") - 1, return_index=True)
        for block, *part in zip(blocks, np.split(columns, firsts[1:]), np.split(starts, firsts[1:]), strict=False):
            rows = np.empty(self.starts[block + 1], np.int32)
            count = _near_rows(self.starts, self.places, self.lows, self.highs, block, self.reach**2, rows)
            yield Rectangles.single(rows[:count], *part)


def box_up(run: Run, codes: Codes, order: LeafOrder, groups: Array, ceiling: float) -> Boxes | None:
    """A new order of some linear code rows, in which the groups stay whole. None if boxes would skip too little."""
    count = len(order.leaves)
    if ceiling == math.inf or count - (groups[:, 1] - groups[:, 0]).sum() < _LEAST_BLOCKS * _BLOCK:
        return None
    sample = codes.bytes[order.leaves[:: count // _SAMPLE]].astype(np.float64)
    axes = principal_directions(sample, min(_AXES, sample.shape[1]), np.random.default_rng(0))
    # A key is half a squared distance, rounded down twice. The rest allows for places in float32.
    reach = math.sqrt(2.0 * codes.limit(ceiling, 2 * codes.record["worst_error"]) + 2) * 1.001 + 0.5
    if reach > _WIDEST_REACH * (sample @ axes[:, 0]).std():
        return None
    places = np.empty((count, axes.shape[1]), np.float32)

    def place(part: slice) -> None:
        places[part] = codes.bytes[order.leaves[part]] @ axes

    run.workers.each_block(place, count, block_rows(len(axes)))

    # A piece is a stretch that must stay together. Those that hold a group go first.
    is_first = order.gaps > ceiling
    is_first[ranges(groups[:, 0] + 1, groups[:, 1] - groups[:, 0] - 1)] = False
    firsts = np.flatnonzero(is_first)
    sizes = np.diff(firsts, append=count)
    grouped = np.unique(np.searchsorted(firsts, groups[:, 0], "right") - 1)
    leaves = [grouped, *_leaves(places[firsts], np.delete(np.arange(len(firsts)), grouped))]
    pieces = np.concatenate(leaves)
    moved = ranges(firsts[pieces], sizes[pieces])
    ends = np.cumsum([0, *(sizes[leaf].sum() for leaf in leaves)])
    starts = np.concatenate([np.arange(start, stop, 2 * _BLOCK) for start, stop in itertools.pairwise(ends)])
    places = places[moved]
    order = LeafOrder(order.leaves[moved], np.where(is_first, np.inf, order.gaps)[moved])
    sides = np.minimum.reduceat(places, starts), np.maximum.reduceat(places, starts)
    return Boxes(moved, order, np.append(starts, count), places, *sides, reach)


def _leaves(places: Array, items: Array) -> list[Array]:
    if len(items) <= _BLOCK:
        return [items]
    axis = places[items[:: len(items) // _SAMPLE]].std(axis=0).argmax()
    halves = np.array_split(items[np.argpartition(places[items, axis], len(items) // 2)], 2)
    return [leaf for half in halves for leaf in _leaves(places, half)]


@vectorised
def _squared_gap(lows: Array, highs: Array, item: int, low: Array, high: Array) -> float:
    total = np.float32(0)
    for axis in range(len(low)):
        gap = max(lows[item, axis] - high[axis], low[axis] - highs[item, axis], np.float32(0))
        total += gap * gap
    return float(total)


@kernel
def _near_rows(starts: Array, places: Array, lows: Array, highs: Array, own: int, most: float, rows: Array) -> int:
    count, low, high = 0, lows[own], highs[own]
    for block in range(own + 1):
        if _squared_gap(lows, highs, block, low, high) <= most:
            for row in range(starts[block], starts[block + 1]):
                rows[count] = row
                count += _squared_gap(places, places, row, low, high) <= most
    return count
