"""Verification on Dask: one task for each pair of blocks.

A task needs only its rows' cophenetic distances. It holds them as a path through its rows in leaf order, with the gaps
for weights, and verifies that stand-in tree with the local code.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.distributed.folding import Found, fold_tasks
from spanlink.methods.run import Run
from spanlink.methods.sharpening import sharp_coder
from spanlink.methods.verify import verify, verify_across
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers, spans
from spanlink.space.remote import RemoteSpace, block_space, shared, task
from spanlink.tree.dendrogram import LeafOrder, leaf_order
from spanlink.tree.fold import Edges, Forest
from spanlink.tree.reachability import new_forest


class _Block(NamedTuple):
    """Points in leaf order. Blocks overlap in that order only if they are never paired."""

    points: Array
    gaps: Array
    counts: Array
    cores: Array


class _StandIn(Forest):
    """Passes the pairs that it is offered on to another forest, and weighs them by fixed core distances."""

    def __init__(self, gaps: Array, cores: Array, found: Forest) -> None:
        super().__init__(len(gaps))
        self._known_cores, self._found = cores, found
        path = np.arange(1, len(gaps), dtype=np.int32)
        super().add(Edges(np.column_stack([path - 1, path]), gaps[1:]))

    def add(self, edges: Edges) -> None:
        self._found.add(edges)
        super().add(Edges(edges.ends, np.maximum(edges.weights, self._known_cores[edges.ends].max(axis=1))))


def verify_blocks(run: Run, space: RemoteSpace, floor: float, pairs_per_row: float) -> float:
    """Check the last ``pairs_per_row`` rows of the leaf order against all. Returns the height that this proves.

    The first cluster at the ``floor`` needs no checks within it.
    """
    count, size = len(space), space.block_rows
    order = leaf_order(run.forest.edges, count)
    unchecked = 0 if pairs_per_row >= count / 2 else count - int(pairs_per_row)
    if floor:
        unchecked = max(unchecked, int(np.count_nonzero(order.cluster_starts(floor) == 0)))
    lists = [np.arange(part.start, part.stop) + unchecked for part in spans(count - unchecked, size)]
    checked = len(lists)
    if unchecked and checked:
        # These rows only meet the checked ones, so they stay in the blocks in which they are stored.
        positions = order.positions()
        stored = (np.sort(positions[part]) for part in spans(count, size))
        lists = [places[places < unchecked] for places in stored if places[0] < unchecked] + lists

    points = [order.leaves[places] for places in lists]
    counts, cores = space.counts, run.forest.cores
    gaps = (order.gaps_among(places) for places in lists)
    blocks = [shared(_Block(own, between, counts[own], cores[own])) for own, between in zip(points, gaps, strict=True)]
    rows, settings = space.gather(points), shared((space.definition, run.min_samples, run.demand))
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
    fold_tasks(run, space, tasks)
    return float(order.gaps[1:unchecked].max(initial=0))


def _verify(rows: list[Array], blocks: list[_Block], gap: float, is_whole: bool, settings: Any) -> Found:
    """The pairs across two blocks that are ``gap`` apart, or all pairs of one or two."""
    definition, min_samples, demand = settings
    points, gaps, counts, cores = (np.concatenate(arrays) for arrays in zip(*blocks, strict=True))
    split = len(points) - len(blocks[-1].points)
    gaps[split], gaps[0] = gap, np.inf
    with Workers(1) as workers:
        run = Run(block_space(np.concatenate(rows), definition, workers), workers)
        found = new_forest(counts, min_samples)
        run.forest, run.demand, run.min_samples = _StandIn(gaps, cores, found), demand, min_samples
        everyone = np.arange(len(points), dtype=np.int32)
        coder = sharp_coder(run, run.space.metric.coder(run.space, everyone, demand, run.rng), everyone)
        codes = coder.encode(run.space, everyone, workers)
        if not is_whole:
            verify_across(run, codes, LeafOrder(codes.points, gaps), split)
        else:
            verify(run, codes, ceiling=demand.ceiling)
    run.space.check()
    return Found.of(found, points, counts)
