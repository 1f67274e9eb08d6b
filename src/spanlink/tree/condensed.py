"""HDBSCAN's condensed tree (Campello, Moulavi and Sander, 2013).

Going down the dendrogram, a cluster sheds the branches that are too small, and ends where it splits into several that
are large enough, or into none. Merges of equal height count as one split into many branches, so the result does not
depend on how ties were broken.
"""

from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, kernel
from spanlink.tree.dendrogram import components, merges
from spanlink.tree.fold import Edges


class Condensed(NamedTuple):
    """HDBSCAN's condensed tree. Cluster 0 is the root, and every other comes after its parent.

    Attributes
    ----------
    parents : (clusters,) int
        Each cluster's parent. The root is its own.
    births, sizes : (clusters,) float64 and int
        The height at which each splits from its parent, which is inf for the root, and its rows at that height.
    homes, exits : (rows,) int and float64
        The last cluster that holds each row, and the height at which the row leaves it.
    """

    parents: Array
    births: Array
    sizes: Array
    homes: Array
    exits: Array


def joined(edges: Edges, size: int) -> Edges:
    """A forest as one tree, in which the other components join the largest at an infinite height."""
    if len(edges.weights) == size - 1:
        return Edges(edges.ends, np.require(edges.weights, None, "W"))
    _, firsts, sizes = np.unique(components(edges.ends, size), return_index=True, return_counts=True)
    firsts = firsts[np.argsort(-sizes, kind="stable")]
    links = np.column_stack([np.full(len(firsts) - 1, firsts[0]), firsts[1:]])
    return Edges.join([edges, Edges(links, np.full(len(links), np.inf))])


def condense(edges: Edges, size: int, min_cluster_size: int) -> Condensed:
    """``min_cluster_size`` is at least 2."""
    ends, heights = joined(edges, size)
    children, node_sizes = merges(ends, size)
    most = 2 * (size // min_cluster_size) + 1
    clusters = np.zeros(most, np.int64), np.full(most, np.inf), np.full(most, size)
    homes, exits = np.zeros(len(node_sizes), np.int32), np.full(len(node_sizes), -1.0)
    large = np.zeros(len(heights), np.int32)
    count = _condense(children, node_sizes, heights, min(min_cluster_size, size + 1), large, *clusters, homes, exits)
    parents, births, sizes = (column[:count] for column in clusters)
    return Condensed(parents, births, sizes, homes[:size], exits[:size] if size > 1 else np.full(1, np.inf))


@kernel
def _condense(
    children: Array,
    node_sizes: Array,
    heights: Array,
    least: int,
    large: Array,
    parents: Array,
    births: Array,
    sizes: Array,
    homes: Array,
    exits: Array,
) -> int:
    """``large`` counts the branches of ``least`` rows at each split. A node's exit is negative until it is shed."""
    rows = len(heights) + 1
    tied_from = 0
    for merge in range(len(heights)):
        if heights[merge] != heights[tied_from]:
            tied_from = merge
        for side in range(2):
            child = children[merge, side]
            large[merge] += large[child - rows] if child - rows >= tied_from else node_sizes[child] >= least

    count = 1
    for merge in range(len(heights) - 1, -1, -1):
        home, height, shed_at = homes[rows + merge], heights[merge], exits[rows + merge]
        for side in range(2):
            child = children[merge, side]
            homes[child] = home
            if shed_at >= 0:
                exits[child] = shed_at
            elif node_sizes[child] < least:
                exits[child] = height
            elif heights[child - rows] == height:
                large[child - rows] = large[merge]
            elif large[merge] > 1:
                parents[count], births[count], sizes[count] = home, height, node_sizes[child]
                homes[child] = count
                count += 1
    return count
