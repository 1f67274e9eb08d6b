"""HNSW-MST, section 3.1 of Okkels et al.: the minimum spanning tree of the graph's own links."""

from typing import Any

from spanlink.methods.run import Run
from spanlink.paper.hnsw_stages import finish, layer_count, offer_links, open_graph


def hnsw_mst(
    run: Run,
    max_degree: int | None = None,
    ef_construction: int | None = None,
    n_recorded: int | None = None,
    n_outliers: int | None = None,
    layers: str = "all",
    index: Any = None,
) -> float:
    used = layer_count(layers)
    graph = open_graph(
        run, index, max_degree=max_degree, ef_construction=ef_construction, n_recorded=n_recorded, n_outliers=n_outliers
    )
    offer_links(run, graph, used)
    return finish(run, graph)
