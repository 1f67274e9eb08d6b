"""An optional last step of building a graph, not in the paper: its loneliest nodes are linked by a full scan.

A beam hardly ever holds an outlier, so it keeps the links that it got on arrival, before many of the others.
A node whose beam was flooded by a clump fares as badly. Both set the top heights of a tree. A node is lonely if its
shortest link is long. Each is compared with all nodes by their codes, so the cost is ``n_outliers`` keys a node.
"""

import numpy as np

from spanlink.paper.graph import Graph
from spanlink.paper.scores import Scorer, score
from spanlink.runtime.compile import Array, as_int64, kernel
from spanlink.runtime.memory import is_raised
from spanlink.runtime.workers import Workers, spans
from spanlink.search.candidates import Nearest
from spanlink.space.codes.tiles import PANEL

# The default fills whole panels. It is about half of the keys that a node's search took, so the scan costs less than
# the searches did even where keys are true distances.
N_OUTLIERS = 4 * PANEL
_MEASURED = 8  # the very loneliest are also scanned by true distances, as codes may clip a far row or blur all the rest
_FINDS = 8  # measured for each lonely node: one is the node itself, and codes may misjudge the order of the others
_NODES_PER_TASK = 2**13  # a few milliseconds of scoring their links
_NODES_PER_SCAN = 2**17  # with _MEASURED lonely nodes, a million pairs in memory at a time


def link_outliers(graph: Graph, scorer: Scorer, n_outliers: int, workers: Workers) -> None:
    codes, links, count = graph.codes, graph.layers.links, len(graph.codes)
    shortest = np.empty(count, np.int32)

    def rate(part: slice) -> None:
        scores = np.empty(links.shape[1], np.int32)
        _shortest_links(links, scorer, part.start, part.stop, scores, shortest, workers.stop)

    workers.each(rate, spans(count, _NODES_PER_TASK))
    lonely = np.sort(shortest.astype(np.int64) << 32 | np.arange(count))[::-1][:n_outliers] & 0xFFFFFFFF
    nearest = Nearest(codes.take(lonely), codes, min(_FINDS, count))
    nearest.offer_all(np.arange(len(lonely)), np.arange(count), workers)
    finds = _nearest_among(graph, lonely, nearest.rows.T, workers)
    few = lonely[:_MEASURED]
    best = [
        _nearest_among(graph, few, np.arange(part.start, part.stop)[:, None], workers)
        for part in spans(count, _NODES_PER_SCAN)
    ]
    finds[:_MEASURED] = _nearest_among(graph, few, np.array(best), workers)

    for node, other in zip(lonely, finds, strict=True):
        if links[other, 0] < graph.max_degree:
            _link(links[other], node)
    for node, other in zip(lonely, finds, strict=True):
        _link(links[node], other)


def _nearest_among(graph: Graph, nodes: Array, others: Array, workers: Workers) -> Array:
    """For each node, the truly nearest in its column of ``others``; itself only if there is no other."""
    ends = np.stack(np.broadcast_arrays(nodes, others), axis=-1)
    lengths = graph.space.distances(graph.codes.points[ends].reshape(-1, 2), workers).reshape(ends.shape[:2])
    lengths = np.where(others == nodes, np.inf, np.minimum(lengths, np.finfo(float).max))
    return ends[lengths.argmin(axis=0), np.arange(len(nodes)), 1]


def _link(row: Array, node: int) -> None:
    """A full row gives up its last link."""
    if node not in row[1 : 1 + row[0]]:
        row[0] = min(row[0] + 1, len(row) - 1)
        row[row[0]] = node


@kernel
def _shortest_links(
    links: Array, scorer: Scorer, begin: int, end: int, scores: Array, shortest: Array, stop: Array
) -> None:
    for node in range(begin, end):
        if is_raised(stop):
            return
        score(scorer, node, links[node], as_int64(1), links[node, 0] + 1, scores)
        shortest[node] = 2**31 - 1
        for slot in range(1, links[node, 0] + 1):
            shortest[node] = min(shortest[node], scores[slot])
