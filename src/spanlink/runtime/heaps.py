"""Binary min-heaps of (key, item) in a stretch of two arrays. The caller keeps each one's start and size.

Equal keys are ordered by item, so what comes out never depends on the order in which it went in.
"""

from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable


class Heaps(NamedTuple):
    keys: Array  # float64
    items: Array  # integers

    @classmethod
    def empty(cls, room: int, dtype: type = np.int32) -> "Heaps":
        return cls(np.empty(room), np.empty(room, dtype))


@jitable
def precedes(key: float, item: int, other_key: float, other_item: int) -> bool:
    return (key < other_key) | ((key == other_key) & (item < other_item))


@jitable
def push(heaps: Heaps, start: int, size: int, key: float, item: int) -> None:
    """Add to a heap that holds ``size`` entries before the call."""
    keys, items = heaps
    while size > 0:
        parent = (size - 1) >> 1
        if not precedes(key, item, keys[start + parent], as_int64(items[start + parent])):
            break
        keys[start + size], items[start + size] = keys[start + parent], items[start + parent]
        size = parent
    keys[start + size], items[start + size] = key, item


@jitable
def replace_least(heaps: Heaps, start: int, size: int, key: float, item: int) -> None:
    keys, items = heaps
    hole, child = start, start + 1
    while child < start + size:
        other = min(child + 1, start + size - 1)
        child += precedes(keys[other], as_int64(items[other]), keys[child], as_int64(items[child]))
        if not precedes(keys[child], as_int64(items[child]), key, item):
            break
        keys[hole], items[hole] = keys[child], items[child]
        hole, child = child, 2 * child - start + 1
    keys[hole], items[hole] = key, item


@jitable
def pop(heaps: Heaps, start: int, size: int) -> tuple[float, int]:
    """Take the least from a heap that holds ``size`` entries before the call."""
    least, last = (heaps.keys[start], as_int64(heaps.items[start])), start + size - 1
    replace_least(heaps, start, size - 1, heaps.keys[last], as_int64(heaps.items[last]))
    return least
