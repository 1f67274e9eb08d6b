"""What the three HNSW algorithms do before and after their own part."""

import math
from typing import Any

import numpy as np

from spanlink.methods.cores import MOST_LISTED, Cores, use_exact_cores
from spanlink.methods.draft.bridges import connect
from spanlink.methods.run import Run
from spanlink.paper.construction import build_graph
from spanlink.paper.graph import Graph
from spanlink.runtime.workers import spans
from spanlink.search.cells import Cells

_BATCH = 2**20  # pairs measured at a time, which take 16 MB with their distances
_LEAST_BEAM = 16  # of a search for core distances. A narrower beam soon stops at a local minimum.
_VISITS = 4  # cells in which a component looks for a bridge. Few will do, as one that finds none then looks further.


def open_graph(run: Run, index: Any, **settings: int | None) -> Graph:
    """A new graph, or that of an index of the same data. The run's forest learns its core distances from it."""
    graph = build_graph(run.space, run.rng, run.workers, **settings) if index is None else _own(run, index, settings)
    if run.min_samples > 1:
        _find_cores(run, graph)
    return graph


def _own(run: Run, index: Any, settings: dict[str, int | None]) -> Graph:
    graph = getattr(index, "graph", None)
    if not isinstance(graph, Graph):
        raise ValueError(f"index must be a spanlink.HNSW; got {type(index).__name__}")
    for name, value in settings.items():
        if value is not None:
            raise ValueError(f"the index is built already, so {name} would do nothing; pass it to spanlink.HNSW")
    built, asked = graph.space.metric, run.space.metric
    if built != asked:
        other = f"not {asked.name!r}" if built.name != asked.name else "but defined otherwise"
        raise ValueError(f"the index was built for the metric {built.name!r}, {other}; give fit the same metric")
    if graph.space.checksum != run.space.checksum:
        raise ValueError("X is not the data that the index was built on: its rows or their order differ")
    return graph


def _find_cores(run: Run, graph: Graph) -> None:
    """A point's links are diverse rather than nearest, so they would overstate its core distance."""
    count, cores = len(graph.codes), Cores(run)
    if cores.needed > MOST_LISTED:
        use_exact_cores(run, graph.codes)
        return
    wanted = min(run.min_samples + 2 + run.min_samples // 4, count)  # codes misjudge the order of the last few
    width = min(max(wanted, _LEAST_BEAM), count)
    run.workers.progress.stage("finding core distances", count)
    for part in spans(count, max(1, _BATCH // width)):
        points = graph.codes.points[part]
        found = graph.search(graph.space, graph.codes, part, width, run.workers)[:, :wanted]
        cores.learn(points, np.where(found == points[:, None], -1, found), 0)
        run.workers.progress.advance(len(found))
    cores.reweigh()


def layer_count(layers: Any) -> int | None:
    """Where the option ``layers`` cuts off the list of layers."""
    if not isinstance(layers, str) or layers not in ("all", "bottom"):
        raise ValueError(f'layers must be "all" or "bottom"; got {layers!r}')
    return 1 if layers == "bottom" else None


def offer_links(run: Run, graph: Graph, layers: int | None) -> None:
    """Fold in the links of the lowest so many layers, or of all."""
    sizes = np.diff(graph.layers.starts)[:layers]
    run.workers.progress.stage("measuring the links", sizes.sum())
    for layer, size in enumerate(sizes):
        for part in spans(size, _BATCH // graph.max_degree):
            run.offer(graph.edges(layer, part))
            run.workers.progress.advance(part.stop - part.start)


def finish(run: Run, graph: Graph) -> float:
    """Fold in what construction recorded, and join what is still apart. No height is proven."""
    if graph.recorded.size:
        for part in spans(len(graph.codes), _BATCH // graph.recorded.shape[1]):
            run.offer(graph.recorded_edges(part))
    if len(run.forest.edges.weights) < run.forest.size - 1:
        connect(run, [Cells(graph.codes, _VISITS, run.rng, run.workers)])
    return math.inf
