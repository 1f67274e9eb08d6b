"""Genie (Gagolewski, Bartoszuk and Cena, 2016): single linkage that keeps the clusters' sizes from growing too unequal.

While the Gini index of the sizes is above a threshold, the next edge is the shortest that touches a smallest cluster.

Over k clusters of n rows, the index is ``1 - 2 * m / ((k - 1) * n)``, where m sums the smaller size of every pair. With
``at_least[t]`` clusters of t rows or more, m is the sum of ``at_least[t] * (at_least[t] - 1) / 2``. A merge changes two
runs of those counts, each as long as its smaller cluster, so all merges take O(n log n). So do the searches: while the
smallest cluster has s rows, one pass over the at most n / s unused edges serves them all.
"""

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.sets import find, singletons, unite
from spanlink.tree.dendrogram import components
from spanlink.tree.fold import Edges


def genie(edges: Edges, size: int, n_clusters: int, gini_threshold: float) -> Array:
    """Labels by first row. In a forest, a cluster that is a whole component no longer counts toward the index."""
    whole = np.full(size, size)
    if len(edges.weights) < size - 1:
        labels = components(edges.ends, size)
        whole = np.bincount(labels)[labels]
    at_least = np.zeros(size + 2, np.int64)
    at_least[1] = np.count_nonzero(whole > 1)
    taken = np.empty((size - n_clusters, 2), np.int32)
    copies = int(np.searchsorted(edges.weights, 0, "right"))
    _merge(edges.ends.astype(np.int32, order="C"), copies, gini_threshold, whole, at_least, singletons(size), taken)
    return components(taken, size)


@jitable
def _shift(at_least: Array, start: int, count: int, step: int) -> int:
    """Add a step of 1 or -1 to the counts after ``start``, and return the change in m."""
    change = 0
    for size in range(start + 1, start + count + 1):
        change += step * min(at_least[size], at_least[size] + step)
        at_least[size] += step
    return change


@jitable
def _smaller_size(ends: Array, edge: int, parents: Array) -> int:
    return -max(parents[find(parents, as_int64(ends[edge, 0]))], parents[find(parents, as_int64(ends[edge, 1]))])


@kernel
def _merge(
    ends: Array, copies: int, threshold: float, whole: Array, at_least: Array, parents: Array, taken: Array
) -> None:
    """A used edge is marked with -1. The first ``copies`` edges have no length, and are taken whatever the index."""
    rows = at_least[1]
    smaller_sum, smallest = rows * (rows - 1) // 2, 1
    shortest, forced, end = 0, 0, len(ends)
    for step in range(len(taken)):
        if at_least[smallest + 1] == at_least[1]:
            while at_least[smallest + 1] == at_least[1]:
                smallest += 1
            kept = 0
            for edge in range(shortest, end):
                if ends[edge, 0] >= 0:
                    ends[kept, 0], ends[kept, 1] = ends[edge, 0], ends[edge, 1]
                    kept += 1
            shortest, forced, end = 0, 0, kept

        while ends[shortest, 0] < 0:
            shortest += 1
        edge, pair_sum = shortest, (at_least[1] - 1) * rows
        if step >= copies and (pair_sum - 2 * smaller_sum) / pair_sum > threshold:
            while ends[forced, 0] < 0 or _smaller_size(ends, forced, parents) > smallest:
                forced += 1
            edge = forced

        first, second = find(parents, as_int64(ends[edge, 0])), find(parents, as_int64(ends[edge, 1]))
        taken[step, 0], taken[step, 1], ends[edge, 0] = first, second, -1
        less, more = as_int64(-max(parents[first], parents[second])), as_int64(-min(parents[first], parents[second]))
        unite(parents, first, second)
        smaller_sum += _shift(at_least, as_int64(0), less, as_int64(-1)) + _shift(at_least, more, less, as_int64(1))
        if less + more == whole[first]:
            smaller_sum += _shift(at_least, as_int64(0), less + more, as_int64(-1))
            rows -= less + more
