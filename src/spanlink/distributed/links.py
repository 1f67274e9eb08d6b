"""Bridges between well-separated clusters that lie in different regions. Only their frontiers travel."""

from typing import Any

import numpy as np

from spanlink.methods.draft.bridges import near_pairs
from spanlink.methods.draft.frontiers import FRONTIER, shortest_pairs
from spanlink.methods.run import Run
from spanlink.runtime.buckets import Buckets, buckets, ranges
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers, spans
from spanlink.search.candidates import Nearest
from spanlink.search.groups import groups_to_link
from spanlink.space.codes.quantiser import Quantiser
from spanlink.space.remote import RemoteSpace, block_space, task
from spanlink.tree.dendrogram import forest_order
from spanlink.tree.fold import Edges

_FULL_WIDTH = 0  # pairs a row: too few to repay narrowing the codes


def link_groups(run: Run, space: RemoteSpace, most: int) -> None:
    order = forest_order(run.forest)
    groups = groups_to_link(order)
    if len(groups) < 2 or space.metric.coder is not Quantiser:
        return
    # A group that crosses the end of a block counts as two.
    sizes = groups[:, 1] - groups[:, 0]
    members = order.leaves[ranges(groups[:, 0], sizes)]
    starts = np.union1d(np.cumsum(sizes) - sizes, np.arange(0, len(members), space.block_rows))
    parts = spans(len(members), space.block_rows)
    blocks = space.gather([members[part] for part in parts])
    firsts = np.searchsorted(starts, [part.start for part in parts] + [len(members)])
    own = [starts[firsts[number] : firsts[number + 1]] - part.start for number, part in enumerate(parts)]
    centres = task(np.concatenate, [task(_centres, *block) for block in zip(blocks, own, strict=True)])
    pairs = task(_near_groups, centres, len(members), most, space.definition)
    searches = (
        task(_frontiers, blocks[number], own[number], int(firsts[number]), centres, pairs, space.definition)
        for number in range(len(parts))
    )
    results = space.compute(searches)

    frontiers = np.empty((sum(len(sides) for sides, _ in results), FRONTIER), np.int32)
    for part, (sides, rows) in zip(parts, results, strict=True):
        frontiers[sides] = members[part][rows]
    batches = [frontiers[part] for part in spans(len(frontiers), 2 * max(1, space.block_rows // FRONTIER))]
    numbered = [np.unique(batch, return_inverse=True) for batch in batches]
    blocks = space.gather([points for points, _ in numbered])
    bridges = (task(_bridges, rows, *batch, space.definition) for rows, batch in zip(blocks, numbered, strict=True))
    run.forest.add(Edges.join(list(space.compute(bridges))))


def _centres(rows: Array, starts: Array) -> Array:
    sizes = np.diff(starts, append=len(rows))
    return np.stack(
        [(rows[start : start + size] / size).sum(axis=0) for start, size in zip(starts, sizes, strict=True)]
    )


def _near_groups(centres: Array, rows: int, most: int, definition: Any) -> Array:
    with Workers(1) as workers:
        rng = np.random.default_rng(0)
        return near_pairs(
            block_space(centres, definition, workers).encode(rng, workers, _FULL_WIDTH), rows, most, rng, workers
        )


def _frontiers(
    rows: Array, starts: Array, first: int, centres: Array, pairs: Array, definition: Any
) -> tuple[Array, Array]:
    """The places in the flattened pairs that name this block's groups, and their rows nearest the other's centre."""
    sides = np.flatnonzero((first <= pairs.ravel()) & (pairs.ravel() < first + len(starts)))
    others, places = np.unique(pairs.ravel()[sides ^ 1], return_inverse=True)
    with Workers(1) as workers:
        space = block_space(np.concatenate([rows, centres[others]]), definition, workers)
        codes = space.encode(np.random.default_rng(0), workers, _FULL_WIDTH)
        nearest = Nearest(codes.take(len(rows) + places), codes, FRONTIER)
        members = Buckets(np.arange(len(rows), dtype=np.int32), np.append(starts, len(rows)))
        nearest.offer(buckets(pairs.ravel()[sides] - first, len(starts)), members, workers)
    return sides, np.where(nearest.rows < 0, nearest.rows[:, :1], nearest.rows)


def _bridges(rows: Array, points: Array, frontiers: Array, definition: Any) -> Edges:
    with Workers(1) as workers:
        space = block_space(rows, definition, workers)
        codes = space.encode(np.random.default_rng(0), workers, _FULL_WIDTH)
        parts = Buckets(frontiers.ravel().astype(np.int32), FRONTIER * np.arange(len(frontiers) + 1))
        pairs = np.arange(len(frontiers)).reshape(-1, 2)
        ends = shortest_pairs(codes, parts, pairs, codes, frontiers[:, 0].reshape(-1, 2), workers)
        return Edges(points[ends], space.distances(ends, workers))
