"""The draft on Dask: cells are packed into overlapping regions of about a block each, and each is drafted locally."""

from typing import Any

import numpy as np

from spanlink.methods.boruvka import boruvka
from spanlink.methods.cores import Cores
from spanlink.methods.draft.neighbours import draft
from spanlink.methods.effort import Effort
from spanlink.methods.run import Run
from spanlink.runtime.buckets import buckets
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers, spans
from spanlink.search.cells import Cells, cell_size
from spanlink.space.remote import RemoteSpace, block_space, shared, task
from spanlink.space.space import Space
from spanlink.tree.fold import Edges

_NEAR_CELLS, _CENTRE_VISITS = 4, 32
_NEARLY = 1.5  # a row also joins the region of a cell whose key is within this factor of its own cell's


def draft_regions(run: Run, space: RemoteSpace, effort: Effort) -> tuple[Edges, Array]:
    """The edges of the regions' trees with their true distances, and upper bounds on the core distances."""
    count, size = len(space), max(space.block_rows, 4 * run.min_samples)
    regions = [np.arange(count, dtype=np.int32)] if count <= size else _regions(run, space, size)
    # The last region takes a row of each other one, which makes the draft a single tree.
    sample = run.rng.choice(count, min(count // 64, size), replace=False)
    regions.append(np.union1d(sample, [points[0] for points in regions]).astype(np.int32))
    counts, seeds = space.counts, run.rng.integers(2**63, size=len(regions))
    settings = shared((space.definition, run.min_samples, effort))
    blocks = zip(space.gather(regions), regions, seeds, strict=True)
    results = space.compute(task(_draft, rows, counts[points], settings, seed) for rows, points, seed in blocks)
    bounds, edges = np.full(count, np.inf), []
    for points, ((ends, lengths), cores) in zip(regions, results, strict=True):
        bounds[points] = np.minimum(bounds[points], cores)
        edges.append(Edges(points[ends], lengths))
    return Edges.join(edges), bounds


def _regions(run: Run, space: RemoteSpace, size: int) -> list[Array]:
    count = len(space)
    cells = min(max(count // cell_size(count), 8 * count // size), size, count)
    (rows,) = space.gather([np.sort(run.rng.choice(count, cells, replace=False))])
    centres = task(_lined_up, rows, space.definition)
    chunks = space.gather([np.arange(part.start, part.stop) for part in spans(count, space.block_rows)])
    routes = np.concatenate(space.compute(task(_route, rows, centres, space.definition) for rows in chunks))

    # Regions are equal shares of the line of cells, so a crowded cell is split among several.
    line = buckets(routes[:, 0], cells)
    parts = np.array_split(line.items, -(-count // size))
    home = np.empty(count, np.int32)
    for number, points in enumerate(parts):
        home[points] = number
    region_of_cell = np.append(home[line.items[np.minimum(line.starts[:-1], count - 1)]], -1)
    guest = np.full(count, -1, np.int32)
    for cell in routes.T[:0:-1]:
        region = region_of_cell[cell]
        guest = np.where((region >= 0) & (region != home), region, guest)
    guests = buckets(guest, len(parts))
    return [
        np.union1d(points, guests.items[guests.starts[number] : guests.starts[number + 1]][:size])
        for number, points in enumerate(parts)
    ]


def _lined_up(rows: Array, definition: Any) -> Array:
    """The rows in an order that keeps near ones together: halved again and again between two far rows."""
    with Workers(1) as workers:
        space, order = block_space(rows, definition, workers), np.arange(len(rows))
        waiting = [order]
        while waiting:
            part = waiting.pop()
            if len(part) > max(2, len(rows) // 1024):
                one_end = _distances(space, part, part[_distances(space, part, part[0], workers).argmax()], workers)
                part[:] = part[np.argsort(one_end - _distances(space, part, part[one_end.argmax()], workers))]
                waiting += np.array_split(part, 2)
        return rows[order]


def _distances(space: Space, points: Array, origin: int, workers: Workers) -> Array:
    return space.distances(np.column_stack([points, np.full(len(points), origin)]), workers).clip(max=1e308)


def _route(rows: Array, centres: Array, definition: Any) -> Array:
    """Each row's nearest centres, or -1 for one that is not nearly as near as the first."""
    with Workers(1) as workers:
        # One space holds both, as a block may be all that the codes' range is fitted to.
        space, rng = block_space(np.concatenate([centres, rows]), definition, workers), np.random.default_rng(0)
        codes = space.encode(rng, workers, 0)
        cells = Cells(codes.take(np.arange(len(centres))), _CENTRE_VISITS, rng, workers)
        nearest = cells.nearest(codes.take(np.arange(len(centres), len(codes))), _NEAR_CELLS)
        return np.where(nearest.keys <= _NEARLY * np.maximum(nearest.keys[:, :1], 0), nearest.rows, -1)


def _draft(rows: Array, counts: Array, settings: Any, seed: int) -> tuple[Edges, Array]:
    definition, min_samples, effort = settings
    with Workers(1) as workers:
        space = block_space(rows, definition, workers)
        space.counts, has_enough = counts, counts.sum() >= min_samples
        run = Run(space, workers, min_samples if has_enough else 1, seed)
        if not boruvka(run, effort.pairs_per_row):
            cores = Cores(run) if run.min_samples > 1 else None
            draft(
                run,
                run.encode(pairs_per_row=effort.draft_pairs),
                effort.depth._replace(near_groups=0),
                cores,
            )
            if cores:
                cores.reweigh(run.forest.edges)
        ends, weights = run.forest.edges
        lengths = weights if run.min_samples == 1 else space.distances(ends, workers)
        return Edges(ends, lengths), run.forest.cores if has_enough else np.full(len(rows), np.inf)
