"""Union-find in one array: an item's parent, or minus the size of its set if it is a root."""

import numpy as np

from spanlink.kernels.compile import Array, device


def singletons(count: int) -> Array:
    return np.full(count, -1, np.int32)


@device
def find(parents: Array, item: int) -> int:
    """The root of an item's set. Halves the path on the way."""
    while parents[item] >= 0:
        parent = parents[item]
        if parents[parent] < 0:
            return parent
        parents[item] = parents[parent]
        item = parents[item]
    return item


@device
def unite(parents: Array, first: int, second: int) -> int:
    """Join two different roots, and return the new root: the larger set's, or ``first`` if they are equal."""
    if parents[second] < parents[first]:
        first, second = second, first
    parents[first] += parents[second]
    parents[second] = first
    return first
