"""The forest of a user's own graph: all of its edges, folded."""

import math

import numpy as np

from spanlink.kernels.workers import spans
from spanlink.space.graph import GraphSpace
from spanlink.space.validation import RowError
from spanlink.spanning.run import Run
from spanlink.tree.fold import Edges

_BATCH = 2**20  # edges


def span_graph(run: Run, graph: GraphSpace, algorithm: str) -> float:
    if algorithm not in ("exact", "approximate"):
        raise ValueError(f'algorithm {algorithm!r} needs a distance for every pair; for a sparse graph, use "exact"')
    # Below a ceiling, such a row simply never merges.
    short = np.bincount(graph.ends.ravel(), minlength=graph.n_rows) < run.min_samples - 1
    if short.any() and run.demand.ceiling == math.inf:
        raise RowError(
            f"min_samples={run.min_samples} needs {run.min_samples - 1} neighbours for each row, but the graph has "
            "fewer for {rows}; store more neighbours, lower min_samples, or give the graph's radius as max_distance",
            np.flatnonzero(short),
        )
    for part in spans(len(graph.lengths), _BATCH):
        run.forest.add(Edges(graph.ends[part], graph.lengths[part]))
    return 0.0
