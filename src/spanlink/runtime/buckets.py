"""Items grouped by a small integer label, in linear time."""

from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, kernel


class Buckets(NamedTuple):
    """Bucket b holds ``items[starts[b]:starts[b + 1]]``."""

    items: Array  # int32
    starts: Array  # int64

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)


def buckets(labels: Array, count: int) -> Buckets:
    """The positions of each label in ``range(count)``, ascending. Negative labels are left out."""
    labels = np.require(labels, np.int32, ["C", "W"])
    items, starts = np.empty(len(labels), np.int32), np.zeros(count + 2, np.int64)
    _counting_sort(labels, items, starts)
    return Buckets(items[: starts[count]], starts[:-1])


def ranges(starts: Array, sizes: Array) -> Array:
    """``range(start, start + size)`` for each pair, joined into one array."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


@kernel
def _counting_sort(labels: Array, items: Array, starts: Array) -> None:
    for label in labels:
        if label >= 0:
            starts[label + 2] += 1
    for label in range(2, len(starts)):
        starts[label] += starts[label - 1]
    for item in range(len(labels)):
        if labels[item] >= 0:
            items[starts[labels[item] + 1]] = item
            starts[labels[item] + 1] += 1
