"""Groups: the well-separated clusters of a leaf order, between which most pairs can be skipped.

They are chosen as HDBSCAN chooses clusters, by how long their points stay together, but by ratios of heights, so that
the choice does not depend on the scale. Any choice gives the same tree.
"""

import numpy as np

from spanlink.methods.clumps import LEAST_CLUMP
from spanlink.runtime.buckets import Buckets, ranges
from spanlink.runtime.compile import Array, as_int64, kernel
from spanlink.search.cells import means
from spanlink.space.codes.coder import Codes
from spanlink.space.codes.tiles import PANEL
from spanlink.tree.dendrogram import LeafOrder

# A group is verified as a job of its own, so the jobs' depth stays logarithmic if each is a share of the last.
_LARGEST_SHARE = 0.8
LEAST_GROUPED = 2048  # rows; fewer are scanned whole in about the time that grouping them takes
_SAMPLE, _TINY = 256, 4
_JUDGING_WORDS = 2**12  # of a tile, that take about as long as judging one row of each of two groups


def find_groups(order: LeafOrder, clumps: list[tuple[int, int]], least: int = PANEL) -> Array:
    """(groups, 2) starts and stops, ascending. Each clump is a group, or lies inside one."""
    gaps = np.append(np.minimum(order.gaps, np.finfo(float).max), np.inf)
    gaps[0] = np.inf
    for start, stop in clumps:
        gaps[start + 1 : stop] = 0
    count = len(order.gaps)
    groups = np.empty((count // least + 1, 2), np.int64)
    return groups[: _select(gaps, least, np.empty(count, np.int32), np.empty((count, 2), np.float32), groups)]


def groups_to_skip(codes: Codes, order: LeafOrder, clumps: list[tuple[int, int]]) -> Array:
    """Those so large that judging a pair of them costs less than scanning it. Short codes are cheap to scan."""
    return find_groups(order, clumps, min(max(PANEL, _JUDGING_WORDS // codes.coder.words), LEAST_CLUMP // 2))


def groups_to_link(order: LeafOrder) -> Array:
    """Where most rows lie in separate groups, tiny ones count too: the way between large ones may lead over them."""
    groups = find_groups(order, [])
    sizes = groups[:, 1] - groups[:, 0]
    return find_groups(order, [], _TINY) if 2 * (sizes.sum() - sizes.max(initial=0)) > len(order.gaps) else groups


def group_centres(codes: Codes, members: Array, groups: Array) -> Array:
    """The mean linear code of an even sample of each group's members."""
    sizes = groups[:, 1] - groups[:, 0]
    taken = np.minimum(sizes, _SAMPLE)
    positions = np.repeat(groups[:, 0], taken) + np.repeat(sizes // taken, taken) * ranges(0 * taken, taken)
    return means(codes, Buckets(members[positions], np.append(0, np.cumsum(taken))))


@kernel
def _select(gaps: Array, least: int, starts: Array, scores: Array, groups: Array) -> int:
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
            if least <= size < count and height < parent and (size <= _LARGEST_SHARE * count or height == 0):
                own += size * (1 - height / parent)
                if own >= below:
                    while chosen and groups[chosen - 1, 0] >= start:
                        chosen -= 1
                    groups[chosen, 0], groups[chosen, 1] = start, stop
                    chosen += 1
        starts[depth], scores[depth, 0], scores[depth, 1] = start, own, below
        depth += 1
    return chosen
