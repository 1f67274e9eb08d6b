"""Groups: the well-separated clusters of a leaf order, between which most pairs can be skipped.

They are chosen as HDBSCAN chooses clusters, by how long their points stay together, but by ratios of heights, so that
the choice does not depend on the scale. Any choice gives the same tree.
"""

import numpy as np

from spanlink.runtime.compile import Array, as_int64, kernel
from spanlink.space.codes.tiles import PANEL
from spanlink.tree.dendrogram import LeafOrder

# The largest share of the rows in a group. One that may become a job of its own must leave the jobs' depth logarithmic.
# Otherwise, a large group is of less use than the groups inside it.
LARGE_SHARE, _SMALL_SHARE = 0.8, 1 / 8
LEAST_GROUPED = 2048  # rows; fewer are scanned whole in about the time that grouping them takes
_TINY = 4


def find_groups(order: LeafOrder, clumps: list[tuple[int, int]], least: int, share: float) -> Array:
    """(groups, 2) starts and stops, ascending. Each clump is a group, or lies inside one."""
    gaps = np.append(np.minimum(order.gaps, np.finfo(float).max), np.inf)
    gaps[0] = np.inf
    for start, stop in clumps:
        gaps[start + 1 : stop] = 0
    count = len(order.gaps)
    groups = np.empty((count // least + 1, 2), np.int64)
    return groups[
        : _select(gaps, least, share * count, np.empty(count, np.int32), np.empty((count, 2), np.float32), groups)
    ]


def groups_to_skip(order: LeafOrder, clumps: list[tuple[int, int]], share: float = _SMALL_SHARE) -> Array:
    """Those that fill a panel."""
    is_worth_it = len(order.gaps) >= LEAST_GROUPED or clumps
    return find_groups(order, clumps, PANEL, share) if is_worth_it else np.empty((0, 2), np.int64)


def groups_to_link(order: LeafOrder) -> Array:
    """Where most rows lie in separate groups, tiny ones count too: the way between large ones may lead over them."""
    groups = find_groups(order, [], PANEL, LARGE_SHARE)
    sizes = groups[:, 1] - groups[:, 0]
    return (
        find_groups(order, [], _TINY, LARGE_SHARE)
        if 2 * (sizes.sum() - sizes.max(initial=0)) > len(order.gaps)
        else groups
    )


@kernel
def _select(gaps: Array, least: int, most: float, starts: Array, scores: Array, groups: Array) -> int:
    """Builds the dendrogram on a stack. A cluster's scores are its own, and the best sum of those below it."""
    count, depth, chosen = len(gaps) - 1, 0, 0
    for stop in range(1, count + 1):
        start, own, below = stop - 1, 0.0, 0.0
        while gaps[start] <= gaps[stop] and depth:
            depth -= 1
            middle, start = start, as_int64(starts[depth])
            if middle - start >= least and stop - middle >= least:
                own, below = 0.0, max(own, below) + max(scores[depth, 0], scores[depth, 1])
            elif middle - start >= least:
                own, below = scores[depth, 0], scores[depth, 1]
            size, height, parent = stop - start, gaps[middle], min(gaps[start], gaps[stop])
            if least <= size < count and height < parent and (size <= most or height == 0):
                own += size * (1 - height / parent)
                if own >= below:
                    while chosen and groups[chosen - 1, 0] >= start:
                        chosen -= 1
                    groups[chosen, 0], groups[chosen, 1] = start, stop
                    chosen += 1
        starts[depth], scores[depth, 0], scores[depth, 1] = start, own, below
        depth += 1
    return chosen
