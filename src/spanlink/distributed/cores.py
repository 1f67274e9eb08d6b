"""Exact core distances on Dask: the nearest neighbours of some queries pass through one task for each block."""

from typing import Any, NamedTuple

import numpy as np

from spanlink.methods.cores import core_distances, edges_to, least
from spanlink.methods.run import Run
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers, spans
from spanlink.search.groups import groups_to_skip
from spanlink.search.ladder import Ladder
from spanlink.search.nearest import NearestSearch, Neighbours
from spanlink.space.remote import RemoteSpace, block_space, shared, task
from spanlink.tree.dendrogram import LeafOrder, forest_order
from spanlink.tree.fold import Edges

_MOST_NEIGHBOURS = 2**21  # that a task holds
_LINKED = 6  # neighbours of a query that become edges


class _Block(NamedTuple):
    """Points in leaf order."""

    points: Array
    gaps: Array
    counts: Array


class _Nearest(NamedTuple):
    """So far. The tables are (queries, k)."""

    bounds: Array
    lengths: Array
    points: Array
    counts: Array


def make_exact(run: Run, space: RemoteSpace, bounds: Array, floor: float) -> Edges:
    """Lower the bounds above a floor to the core distances, in place. Returns edges to some of the nearest points."""
    order, counts, k = forest_order(run.forest), space.counts, min(run.min_samples, len(space))
    wanted = np.flatnonzero(bounds[order.leaves] > floor)
    asking = [wanted[part] for part in spans(len(wanted), min(space.block_rows, max(_MOST_NEIGHBOURS // k, 1)))]
    lists = asking + [np.r_[part] for part in spans(len(space), space.block_rows)]
    points = [order.leaves[places] for places in lists]
    blocks = [
        shared(_Block(own, order.gaps_among(places), counts[own])) for own, places in zip(points, lists, strict=True)
    ]
    rows, settings, tasks = space.gather(points), shared((space.definition, run.min_samples, k)), []
    for own in range(len(asking)):
        nearest = task(_themselves, blocks[own], np.minimum(bounds[points[own]], run.ceiling))
        # The nearest blocks in the order come first, as they lower the bounds most.
        for other in sorted(range(len(asking), len(lists)), key=lambda other: abs(lists[other][0] - lists[own][0])):
            nearest = task(_improve, nearest, [rows[other], rows[own]], [blocks[other], blocks[own]], settings)
        tasks.append(task(_conclude, nearest, blocks[own], run.min_samples))
    run.workers.progress.stage("finding neighbours", 1)
    results = space.compute(tasks)
    for queries, (cores, _) in zip(points, results, strict=False):
        bounds[queries] = np.minimum(bounds[queries], cores)
    return Edges.join([edges for _, edges in results])


def _themselves(block: _Block, bounds: Array) -> _Nearest:
    return _Nearest(bounds, np.zeros((len(bounds), 1)), block.points[:, None], block.counts[:, None])


def _improve(nearest: _Nearest, rows: list[Array], blocks: list[_Block], settings: Any) -> _Nearest:
    """The first block holds the rows to search, and the second the queries."""
    definition, min_samples, k = settings
    (points, gaps, counts), split = map(np.concatenate, zip(*blocks, strict=True)), len(blocks[0].points)
    lengths, found = np.empty((len(points) - split, k)), np.empty((len(points) - split, k), np.int32)

    def keep(neighbours: Neighbours) -> None:
        lengths[neighbours.queries - split], found[neighbours.queries - split] = neighbours.lengths, neighbours.points

    with Workers(1) as workers:
        space = block_space(np.concatenate(rows), definition, workers)
        ladder = Ladder(space, space.encode(np.random.default_rng(0), workers, 0))
        groups, sides = groups_to_skip(LeafOrder(ladder.wide.points, gaps), []), ladder.wide.points >= split
        search = NearestSearch(ladder, ladder.wide.points, ladder, k, workers)
        search.of_members(np.append(np.full(split, -1), nearest.bounds), groups, sides.astype(np.int8), False, keep)
    space.check()
    lengths[points[found] == points[split:, None]] = np.inf  # a query is in its list already
    more = (lengths, np.where(lengths < np.inf, points[found], -1), counts[found])
    tables = [np.hstack(pair) for pair in zip(nearest[1:], more, strict=True)]
    lengths, points, counts = least(k, tables[0], *tables)
    return _Nearest(np.minimum(nearest.bounds, core_distances(lengths, counts, min_samples)), lengths, points, counts)


def _conclude(nearest: _Nearest, block: _Block, min_samples: int) -> tuple[Array, Edges]:
    edges = edges_to(block.points, *least(_LINKED, nearest.lengths, nearest.points, nearest.lengths))
    return core_distances(nearest.lengths, nearest.counts, min_samples), edges
