"""Union-find in one array: an item's parent, or minus the size of its set if it is a root."""

from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, jitable
from spanlink.runtime.memory import address, prefetch_line

AHEAD = 16  # edges


class Joins(NamedTuple):
    """Sets that remember how they grew, which is all that their leaf order needs."""

    parents: Array
    history: Array  # for each join: the root that stayed, its set's size until then, and the root that ceased to be one

    @classmethod
    def none(cls, count: int) -> "Joins":
        return cls(singletons(count), np.empty((count, 3), np.int32))


def singletons(count: int) -> Array:
    return np.full(count, -1, np.int32)


@jitable
def find(parents: Array, item: int) -> int:
    """The root of an item's set. Halves the path on the way."""
    while parents[item] >= 0:
        parent = parents[item]
        if parents[parent] < 0:
            return parent
        parents[item] = parents[parent]
        item = parents[item]
    return item


@jitable
def find_quietly(parents: Array, item: int) -> int:
    """The same without writing, for threads that share the sets."""
    while parents[item] >= 0:
        item = parents[item]
    return item


@jitable
def prefetch_ends(parents: Array, ends: Array, edge: int) -> None:
    """Start fetching the entries of an edge's two ends. On millions of items, waiting for them is most of the time."""
    prefetch_line(address(parents) + 4 * ends[edge, 0])
    prefetch_line(address(parents) + 4 * ends[edge, 1])


@jitable
def unite(parents: Array, first: int, second: int) -> int:
    """Join two different roots, and return the new root: the larger set's, or ``first`` if they are equal."""
    if parents[second] < parents[first]:
        first, second = second, first
    parents[first] += parents[second]
    parents[second] = first
    return first


@jitable
def join(parents: Array, history: Array, first: int, second: int, edge: int) -> None:
    """``unite`` for the two arrays of ``Joins``."""
    size = -min(parents[first], parents[second])
    root = unite(parents, first, second)
    history[edge, 0], history[edge, 1], history[edge, 2] = root, size, first + second - root
