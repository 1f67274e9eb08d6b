"""Blocks: sets of code rows that lie close together, cut from larger sets by halving along their widest direction."""

import numpy as np

from spanlink.runtime.buckets import Buckets, ranges
from spanlink.runtime.compile import Array, kernel, vectorised
from spanlink.runtime.workers import Workers
from spanlink.search.groups import LEAST_GROUPED, groups_to_skip
from spanlink.space.codes.coder import Codes
from spanlink.space.codes.tiles import PANEL
from spanlink.tree.dendrogram import LeafOrder

_SAMPLE, _ITERATIONS = 64, 3  # rows and rounds of the power method, which only has to find a direction that is wide
MOST_BLOCKS = 4096  # about; skipping keeps a table of all pairs of blocks
_LEAST_BLOCK, _BLOCK = 4 * PANEL, 16 * PANEL  # the largest size of a block in a small search, and in a large one


def block_size(count: int) -> int:
    """The most rows in a block, among so many."""
    return max(min(max(count // PANEL, _LEAST_BLOCK), _BLOCK), 2 * count // MOST_BLOCKS)


def in_blocks(codes: Codes, order: LeafOrder, ceiling: float, workers: Workers) -> LeafOrder:
    """Another leaf order that is as right up to a ceiling, in which the small clusters stand block by block.

    Clusters that are apart at the ceiling may stand in any order. Groups stay whole, and each block becomes one.
    """
    count, is_first = len(order.gaps), order.gaps > ceiling
    if not codes.coder.linear or np.count_nonzero(is_first) < LEAST_GROUPED:
        return order
    groups = groups_to_skip(order, [])
    is_first[ranges(groups[:, 0] + 1, groups[:, 1] - groups[:, 0] - 1)] = False
    firsts = np.flatnonzero(is_first)
    sizes = np.diff(firsts, append=count)
    small = np.flatnonzero(sizes < PANEL).astype(np.int32)
    largest = max(block_size(count) * len(small) // max(sizes[small].sum(), 1), 2 * PANEL)
    blocks = cut_into_blocks(codes, order.leaves[firsts], Buckets(small, np.array([0, len(small)])), largest, workers)
    # The new gaps are no heights. They only make each block a group.
    gaps = np.where(is_first, np.inf, order.gaps)
    gaps[firsts[np.delete(blocks.items, blocks.starts[:-1])]] = np.nextafter(ceiling, np.inf)
    pieces = np.concatenate([np.flatnonzero(sizes >= PANEL), blocks.items])
    moved = ranges(firsts[pieces], sizes[pieces])
    return LeafOrder(order.leaves[moved], gaps[moved])


def cut_into_blocks(codes: Codes, members: Array, sets: Buckets, largest: int, workers: Workers) -> Buckets:
    """Blocks of at most ``largest`` ascending items, each within one set. ``members`` gives an item's code row."""
    items, code_bytes = sets.items.copy(), codes.table.view(np.int8)

    def cut(bounds: tuple[int, int]) -> list[int]:
        starts, waiting, scratch = [], [bounds], np.empty((3, 4 * codes.coder.words), np.float32)
        while waiting:
            start, stop = waiting.pop()
            if stop - start <= largest:
                items[start:stop].sort()
                starts.append(start)
                continue
            entries, middle = np.empty(stop - start, np.int64), -(-(stop - start) // (2 * PANEL)) * PANEL
            _place(code_bytes, members, items[start:stop], scratch, entries)
            entries.partition(middle)
            items[start:stop] = entries.astype(np.int32)
            waiting += [(start, start + middle), (start + middle, stop)]
        return starts

    large = np.flatnonzero(sets.sizes > largest)
    cuts = workers.map(cut, zip(sets.starts[large].tolist(), sets.starts[large + 1].tolist(), strict=True))
    return Buckets(items, np.unique(np.concatenate([sets.starts, *cuts])))


@vectorised
def _along(row: Array, direction: Array) -> float:
    total = np.float32(0)
    for axis in range(len(direction)):
        total += np.float32(row[axis]) * direction[axis]
    return float(total)


@vectorised
def _add(row: Array, weight: float, total: Array) -> None:
    for axis in range(len(total)):
        total[axis] += np.float32(row[axis]) * np.float32(weight)


@kernel
def _place(code_bytes: Array, members: Array, items: Array, scratch: Array, entries: Array) -> None:
    """Each entry becomes an item's place along a wide direction, in its upper half, and the item in its lower."""
    mean, direction, total = scratch[0], scratch[1], scratch[2]
    step, width = len(items) // _SAMPLE, len(mean)
    for axis in range(width):
        mean[axis], total[axis] = 0, code_bytes[members[items[0]], axis]
    for sample in range(_SAMPLE):
        _add(code_bytes[members[items[sample * step]]], 1 / _SAMPLE, mean)
        _add(code_bytes[members[items[sample * step]]], -1 / _SAMPLE, total)
    for iteration in range(_ITERATIONS + 1):
        length = np.float32(1e-9)
        for axis in range(width):
            length += total[axis] * total[axis]
        for axis in range(width):
            direction[axis], total[axis] = total[axis] / np.sqrt(length), 0
        centre = _along(mean, direction)
        for sample in range(_SAMPLE if iteration < _ITERATIONS else 0):
            row = code_bytes[members[items[sample * step]]]
            _add(row, _along(row, direction) - centre, total)
    for slot in range(len(items)):
        entries[slot] = (np.int64(256 * _along(code_bytes[members[items[slot]]], direction)) << 32) + items[slot]
