"""Verification on Dask: one task for each pair of blocks.

A task needs only its rows' cophenetic distances. It holds them as a path through its rows in leaf order, with the gaps
for weights, and verifies that stand-in tree with the local code.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.methods.run import Run
from spanlink.methods.verify import Scope, verify
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers, spans
from spanlink.space.remote import RemoteSpace, block_space, shared, task
from spanlink.tree.dendrogram import forest_order
from spanlink.tree.fold import Edges, Forest

_FAN_IN = 8  # forests that one task folds together, so that the client receives few


class _Block(NamedTuple):
    """Points in leaf order. Blocks overlap in that order only if they are never paired."""

    points: Array
    gaps: Array
    cores: Array


class _StandIn(Forest):
    """Passes the pairs that it is offered on to a forest of ``found`` pairs alone."""

    def __init__(self, gaps: Array, cores: Array) -> None:
        super().__init__(len(gaps), cores if cores.any() else None)
        self.found, path = Forest(len(gaps), cores), np.arange(1, len(gaps), dtype=np.int32)
        super().add(Edges(np.column_stack([path - 1, path]), gaps[1:]))

    def add(self, edges: Edges) -> None:
        self.found.add(edges)
        super().add(edges)


def verify_blocks(run: Run, space: RemoteSpace, scope: Scope, pairs_per_row: float) -> float:
    """Check the last ``pairs_per_row`` rows of the leaf order against all. Returns the height that this proves.

    The first cluster at the floor needs no checks within it.
    """
    count, size = len(space), space.block_rows
    order = forest_order(run.forest)
    unchecked = 0 if pairs_per_row >= count / 2 else count - int(pairs_per_row)
    if scope.floor:
        unchecked = max(unchecked, int(np.count_nonzero(order.cluster_starts(scope.floor) == 0)))
    lists = [np.arange(part.start, part.stop) + unchecked for part in spans(count - unchecked, size)]
    checked = len(lists)
    if unchecked and checked:
        # These rows only meet the checked ones, so they stay in the blocks in which they are stored.
        positions = order.positions()
        stored = (np.sort(positions[part]) for part in spans(count, size))
        lists = [places[places < unchecked] for places in stored if places[0] < unchecked] + lists

    points = [order.leaves[places] for places in lists]
    cores = run.forest.cores
    gaps = (order.gaps_among(places) for places in lists)
    blocks = [shared(_Block(own, between, cores[own])) for own, between in zip(points, gaps, strict=True)]
    rows, settings = space.gather(points), shared((space.definition, scope, run.ceiling))
    lasts, previous = np.array([places[-1] for places in lists]), order.previous()
    tasks, first_checked = [], len(lists) - checked
    for later in range(first_checked, len(lists)):
        # Setting a task up costs much, so the pairs inside blocks ride along with those between two neighbours.
        partner = later - 1 if (later - first_checked) % 2 else None
        for earlier, gap in enumerate(order.between(lasts[:later], np.full(later, lists[later][0]), previous)):
            pair = [rows[earlier], rows[later]], [blocks[earlier], blocks[later]]
            tasks.append(task(_verify, *pair, gap, earlier == partner, settings))
    if checked % 2:
        tasks.append(task(_verify, rows[-1:], blocks[-1:], math.inf, True, settings))
    while len(tasks) > _FAN_IN:
        tasks = [task(_fold, tasks[part]) for part in spans(len(tasks), _FAN_IN)]
    for edges in space.compute(tasks):
        run.forest.add(edges)
    return float(order.gaps[1:unchecked].max(initial=0))


def _verify(rows: list[Array], blocks: list[_Block], gap: float, is_whole: bool, settings: Any) -> Edges:
    """The pairs across two blocks that are ``gap`` apart, or all pairs of one or two."""
    definition, scope, ceiling = settings
    points, gaps, cores = (np.concatenate(arrays) for arrays in zip(*blocks, strict=True))
    split = len(points) - len(blocks[-1].points)
    gaps[split], gaps[0] = gap, np.inf
    sides = None if is_whole else (np.arange(len(points)) >= split).astype(np.int8)
    with Workers(1) as workers:
        run = Run(block_space(np.concatenate(rows), definition, workers), workers, ceiling=ceiling)
        run.forest = forest = _StandIn(gaps, cores)
        verify(run, run.encode(pairs_per_row=0), scope._replace(sides=sides))
    run.space.check()
    return Edges(points[forest.found.edges.ends], forest.found.edges.weights)


def _fold(parts: list[Edges]) -> Edges:
    edges = Edges.join(parts)
    points, places = np.unique(edges.ends, return_inverse=True)
    forest = Forest(len(points))
    forest.add(Edges(places.reshape(-1, 2).astype(np.int32), edges.weights))
    return Edges(points[forest.edges.ends], forest.edges.weights)
