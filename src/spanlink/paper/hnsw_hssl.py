"""HNSW-HSSL, section 3.3 of Okkels et al.: the heap of searchers (hssl.py) over the graph's (searcher.py)."""

from typing import Any

import numpy as np

from spanlink.methods.run import Run
from spanlink.paper.graph import Graph
from spanlink.paper.hnsw_stages import finish, open_graph
from spanlink.paper.hssl import hssl_merges
from spanlink.paper.searcher import EF_SEARCH, GraphSearchers
from spanlink.runtime.arguments import whole_number
from spanlink.runtime.compile import Array


def hnsw_hssl(
    run: Run,
    max_degree: int | None = None,
    ef_construction: int | None = None,
    n_recorded: int | None = None,
    n_outliers: int | None = None,
    ef_search: int = EF_SEARCH,
    index: Any = None,
) -> float:
    ef = whole_number("ef_search", ef_search, 0)
    graph = open_graph(
        run, index, max_degree=max_degree, ef_construction=ef_construction, n_recorded=n_recorded, n_outliers=n_outliers
    )
    run.offer(graph_merges(run, graph, ef))
    return finish(run, graph)


def graph_merges(run: Run, graph: Graph, ef: int) -> Array:
    size, cores = run.forest.size, run.forest.cores if run.min_samples > 1 else None
    # No name holds the searchers here, so that an arena is freed as soon as it is outgrown.
    return hssl_merges(GraphSearchers.start(run.space, graph.bottom, np.arange(size), ef, cores), size, run.workers)
