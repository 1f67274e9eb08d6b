"""Verification run on its own, on trees that are made wrong on purpose."""

import math
from typing import NamedTuple

import numpy as np

import spanlink
from spanlink.fitted import outcome
from spanlink.methods.cores import Cores
from spanlink.methods.exact import exact
from spanlink.methods.run import Run
from spanlink.methods.verify import Scope, lined_up, verify
from spanlink.runtime.workers import Workers
from spanlink.space.inputs import open_space
from spanlink.tree.fold import Edges


class Verified(NamedTuple):
    tree: spanlink.Hierarchy
    counters: dict


def badly_drafted(X, metric="euclidean", min_samples=1, seed=0, budget=math.inf, ceiling=math.inf, **options):
    """A hierarchy drafted from random pairs, then verified within a budget. With none, it stays as drafted."""
    with Workers() as workers:
        run = Run(open_space(X, metric, options, workers), workers, min_samples, seed, ceiling)
        ring, codes = run.rng.permutation(len(run.space)).astype(np.int32), run.encode()
        run.offer(np.column_stack([ring, np.roll(ring, 1)]))
        if min_samples > 1:
            cores = Cores(run)
            cores.learn(ring, np.column_stack([np.roll(ring, step + 1) for step in range(cores.needed)]), 0)
            if budget:
                cores.make_exact(*lined_up(run, codes), np.ones(len(ring), bool), guesses=seed % 2 == 1)
            cores.reweigh(run.forest.edges)
        return _verified(run, verify(run, codes, Scope(budget=budget)) if budget else math.inf)


def barely_wrong(X, edges, heights, metric="euclidean", cores=None, ceiling=math.inf, **options):
    """The exact tree with each edge slightly too long, then verified. Every bound must be right to find them all."""
    with Workers() as workers:
        run = Run(open_space(X, metric, options, workers), workers, ceiling=ceiling)
        run.restart(None if cores is None else cores[run.space.source])
        run.forest.add(Edges(run.space.point_of[edges], heights * (1 + 1e-8)))
        return _verified(run, verify(run, run.encode(), Scope()))


def fitted(X, metric="euclidean", min_samples=1, ceiling=math.inf):
    """An ordinary exact fit, with its counters."""
    with Workers() as workers:
        run = Run(open_space(X, metric, {}, workers), workers, min_samples, ceiling=ceiling)
        return _verified(run, exact(run))


def _verified(run, above):
    space = run.space
    facts = {"n_rows": space.n_rows, "metric": space.metric.name, "min_samples": run.min_samples, "algorithm": "exact"}
    fields = outcome(run, above, -math.inf, run.ceiling)
    return Verified(
        spanlink.Hierarchy(**fields, **facts, checksum=space.checksum, max_distance=run.ceiling), run.counters
    )
