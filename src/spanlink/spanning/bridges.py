"""Bridges: short real pairs between the components of a draft.

A tight cluster's neighbour lists all point inward, so a few scouts from each component search for rows outside it.
Each find is then shortened by a local search, which moves each end in turn to its component's nearest row to the other.
"""

from typing import Any

import numpy as np

from spanlink.index.cells import Cells
from spanlink.index.nearest import Apart, Nearest
from spanlink.kernels.buckets import Buckets, buckets, ranges
from spanlink.kernels.compile import Array, kernel
from spanlink.kernels.memory import is_raised, stack
from spanlink.kernels.tiles import NO_LIMIT
from spanlink.kernels.workers import spans
from spanlink.space.codes import Codes, keys, starting_at
from spanlink.spanning.run import Run
from spanlink.tree.dendrogram import components

_SCOUTS = 2  # of each component
_FINDS = 2  # of each scout
_PAIRS_PER_ROW = 1024  # a round's search, in tile pairs: a quarter of what the cells cost
_KEYS_PER_ROW = 16  # a round's local searches, for each move
_MOVES = 8
_KEY_BATCH = 1024


def connect(run: Run, indexes: list[Cells]) -> None:
    """Add bridges until the points of each index are connected. Each round at least halves the components."""
    first_parts: dict[int, Buckets] = {}
    waiting = list(enumerate(indexes))
    while waiting and len(run.forest.edges.weights) < run.forest.size - 1:
        everywhere = components(run.forest.edges.ends, run.forest.size)
        unfinished = []
        for number, cells in waiting:
            labels = everywhere[cells.codes.points]
            if len(labels) < len(everywhere):
                labels = np.unique(labels, return_inverse=True)[1]
            if labels.any():
                unfinished.append((number, cells))
                is_first = number not in first_parts
                parts = first_parts.setdefault(number, buckets(labels, labels.max() + 1))
                _bridge(run, cells, labels.astype(np.int32), parts, is_first)
        waiting = unfinished


def _bridge(run: Run, cells: Cells, labels: Array, parts: Buckets, is_first: bool) -> None:
    """One round. ``parts`` are the first round's components: they stay compact while their unions do not."""
    codes, count = cells.codes, len(labels)
    scouts = np.unique(parts.items[parts.starts[:-1] + run.rng.integers(parts.sizes, size=(_SCOUTS, len(parts.sizes)))])
    scouts = scouts[labels[scouts] != np.bincount(labels).argmax()]
    if len(scouts) > _PAIRS_PER_ROW and is_first:
        finds = cells.neighbours(_FINDS, labels, scouts)
    else:
        # Too many scouts see only a sample, which always holds the largest component and some other.
        share = min(1.0, _PAIRS_PER_ROW / len(scouts))
        sizes = np.maximum((parts.sizes * share + run.rng.random(len(parts.sizes))).astype(np.int64), share == 1)
        sizes[parts.sizes.argmax()] = max(sizes[parts.sizes.argmax()], 1)
        other = np.argmax(labels != labels[parts.items[parts.starts[parts.sizes.argmax()]]])
        targets = np.union1d(parts.items[ranges(parts.starts[:-1], sizes)], [other]) if share < 1 else np.arange(count)
        nearest = Nearest(codes.take(scouts), codes, _FINDS, Apart(labels[scouts], labels))
        nearest.offer_all(np.arange(len(scouts)), targets, run.workers)
        finds = nearest.rows
    ends = np.column_stack([np.repeat(scouts, _FINDS), finds.ravel()]).astype(np.int32)[finds.ravel() >= 0]
    run.offer(codes.points[np.concatenate([ends, _shorten(run, codes, ends, parts)])])


def _shorten(run: Run, codes: Codes, ends: Array, parts: Buckets) -> Array:
    part_of = np.empty(len(codes), np.int32)
    part_of[parts.items] = np.repeat(np.arange(len(parts.sizes)), parts.sizes)
    # One search for each two parts, among those that are small enough for all searches to stay linear.
    pairs = np.sort(part_of[ends], axis=1).astype(np.int64)
    ends = ends[np.unique(pairs[:, 0] * len(parts.sizes) + pairs[:, 1], return_index=True)[1]]
    sizes = np.sort(parts.sizes[part_of[ends]], axis=None)
    largest = int(sizes[np.cumsum(sizes) <= _KEYS_PER_ROW * len(codes)].max(initial=0))
    largest -= int(sizes[sizes <= largest].sum() > 2 * _KEYS_PER_ROW * len(codes))

    def search(part: slice) -> None:
        _descend(codes.record, ends[part], part_of, *parts, largest, run.workers.stop)

    run.workers.each(search, spans(len(ends), 64))
    return ends


@kernel
def _descend(codes: Any, ends: Array, part_of: Array, members: Array, starts: Array, largest: int, stop: Array) -> None:
    found = stack(_KEY_BATCH, np.int32)
    for bridge in range(len(ends)):
        for move in range(_MOVES):
            side = move % 2
            before, other = ends[bridge, side], ends[bridge, 1 - side]
            begin, end = starts[part_of[before]], starts[part_of[before] + 1]
            if end - begin <= largest and not is_raised(stop):
                best = NO_LIMIT
                for batch in range(begin, end, _KEY_BATCH):
                    count = min(_KEY_BATCH, end - batch)
                    keys(codes, codes, other, starting_at(members, batch), count, found)
                    for offset in range(count):
                        if found[offset] < best:
                            best, ends[bridge, side] = found[offset], members[batch + offset]
            if move > 0 and ends[bridge, side] == before:
                break
