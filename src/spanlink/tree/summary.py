"""A few facts about each flat cluster, read from the edges inside it."""

import numpy as np

from spanlink.runtime.compile import Array, kernel
from spanlink.tree.cuts import NOISE
from spanlink.tree.dendrogram import components
from spanlink.tree.fold import Edges


def summary(edges: Edges, labels: Array) -> dict[str, Array]:
    """The representative is the centroid of the cluster's subtree: no branch at it holds more than half the rows."""
    names, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    ends, heights = edges.pick(clusters[edges.ends[:, 0]] == clusters[edges.ends[:, 1]])
    longest = np.zeros(len(names))
    np.maximum.at(longest, clusters[ends[:, 0]], heights)

    # Labels from elsewhere may leave a cluster in several pieces. The largest speaks for it.
    pieces = components(ends, len(labels))
    piece_sizes = np.bincount(pieces)[pieces]
    behind = np.ones(len(labels), np.int64)
    _count_behind(np.require(ends, np.int32, ["C", "W"]), np.zeros((len(labels), 2), np.int32), behind)
    central = np.flatnonzero(2 * behind > piece_sizes)
    central = central[np.lexsort((behind[central], -piece_sizes[central], clusters[central]))]
    representatives = central[np.searchsorted(clusters[central], np.arange(len(names)))]

    columns = {"label": names, "size": sizes, "representative": representatives, "longest_link": longest}
    return {name: column[names != NOISE] for name, column in columns.items()}


@kernel
def _count_behind(ends: Array, links: Array, behind: Array) -> None:
    """Peel off leaves, adding up their rows. A row's links are its degree, and the XOR of its neighbours."""
    for edge in range(len(ends)):
        for side in range(2):
            links[ends[edge, side], 0] += 1
            links[ends[edge, side], 1] ^= ends[edge, 1 - side]
    for start in range(len(links) - 1, -1, -1):
        row = start
        while row >= start and links[row, 0] == 1:
            neighbour = links[row, 1]
            behind[neighbour] += behind[row]
            links[row, 0] = 0
            links[neighbour, 0] -= 1
            links[neighbour, 1] ^= row
            row = neighbour
