"""What the cuts at several heights look like, for choosing a threshold."""

from decimal import ROUND_CEILING, Context, Decimal
from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.tree.dendrogram import merges
from spanlink.tree.fold import Edges

# Of the tree's different heights. Duplicates and outbreaks lie at the low end, so that is looked at most closely.
_SHARES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9)
_TWO_DIGITS = Context(prec=2, rounding=ROUND_CEILING)


class Pair(NamedTuple):
    """The rows ``first`` and ``second``, which an edge of the tree links at ``height``."""

    first: int
    second: int
    height: float


class Level(NamedTuple):
    """What one cut would give, from ``Hierarchy.preview``.

    Attributes
    ----------
    threshold : float
        A distance or a similarity, as it was asked for.
    n_clusters, largest, singletons : int
        The number of clusters, the size of the largest, and how many have only one row.
    pairs : list of Pair
        The longest links that the cut accepts, the longest first.
    """

    threshold: float
    n_clusters: int
    largest: int
    singletons: int
    pairs: list[Pair]


def usual_heights(heights: Array, max_distance: float) -> list[float]:
    """Round numbers that spread over the ascending heights of a tree."""
    distinct = np.unique(heights)
    picked = distinct[(np.array(_SHARES) * len(distinct)).astype(int)] if len(distinct) else np.zeros(1)
    rounded = (float(_TWO_DIGITS.plus(Decimal(repr(height)))) for height in picked.tolist())
    return sorted({min(height, max_distance) for height in rounded})


def levels(edges: Edges, size: int, thresholds: list[float], counts: list[int], n_pairs: int) -> list[Level]:
    """The cut at each threshold holds as many of the first edges as its count says."""
    children, sizes = merges(edges.ends, size)
    largest = np.maximum.accumulate(np.append(1, sizes[size:]))
    singletons = size - np.cumsum(np.append(0, (children < size).sum(axis=1)))
    found = []
    for threshold, count in zip(thresholds, counts, strict=True):
        ends, heights = edges.pick(slice(max(count - n_pairs, 0), count))
        pairs = [Pair(i, j, height) for (i, j), height in zip(ends.tolist(), heights.tolist(), strict=True)]
        found.append(Level(threshold, size - count, int(largest[count]), int(singletons[count]), pairs[::-1]))
    return found
