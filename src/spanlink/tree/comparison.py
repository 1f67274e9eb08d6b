"""The correlation of two dendrograms' cophenetic distances over all pairs, in near-linear time.

The sum of a(i, j) * b(i, j) is the hard part. In either leaf order, a leaf's distances to the earlier leaves form a few
stretches of one value each. So sweep a's order, and keep the leaves passed so far in Fenwick trees over b's order: the
sum of b from any leaf to all of them then takes a few range queries.
"""

import math
from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.tree.dendrogram import leaf_order, merges
from spanlink.tree.fold import Edges

_SAMPLE_PAIRS = 10**6


class Comparison(NamedTuple):
    correlation: float  # of the cophenetic distances of all pairs
    excess_weight: float  # the sum of the heights over the reference's, less 1
    share_too_high: float  # of a seeded sample of a million pairs, those merged over 1% above the reference


def compare(tree: Edges, reference: Edges) -> Comparison:
    """A high correlation can hide wrong links, so it comes with two stricter figures."""
    size = _leaf_count(tree, reference)
    if size == 1:
        return Comparison(math.nan, 0.0, 0.0)
    rng = np.random.default_rng(0)
    first = rng.integers(size, size=min(_SAMPLE_PAIRS, 10 * size**2))
    second = (first + rng.integers(1, size, size=len(first))) % size
    heights, wanted = (leaf_order(edges, size).cophenetic(first, second) for edges in (tree, reference))
    total, least = float(tree.weights.sum()), float(reference.weights.sum())
    excess = total / least - 1 if least else math.inf if total else 0.0
    return Comparison(correlation(tree, reference), excess, float(np.mean(heights > 1.01 * wanted)))


def correlation(first: Edges, second: Edges) -> float:
    """Of two trees over the same leaves. NaN if either puts every pair at one distance."""
    size = _leaf_count(first, second)
    if any(size < 3 or tree.weights[0] == tree.weights[-1] for tree in (first, second)):
        return math.nan
    a, b = (leaf_order(_standardised(tree, size), size) for tree in (first, second))
    total = _sum_of_products(a.gaps, b.positions()[a.leaves], b.gaps, b.previous(), np.zeros((2, size + 1)))
    return min(max(total / (size * (size - 1) / 2), -1.0), 1.0)


def _leaf_count(first: Edges, second: Edges) -> int:
    if len(first.weights) != len(second.weights):
        raise ValueError(f"the trees have {len(first.weights) + 1:,} and {len(second.weights) + 1:,} rows")
    return len(first.weights) + 1


def _standardised(tree: Edges, size: int) -> Edges:
    """With heights that have mean 0 and variance 1 over all pairs."""
    children, sizes = merges(tree.ends, size)
    pairs = sizes[children].prod(axis=1, dtype=np.float64)
    heights = (tree.weights - tree.weights[0]) / (tree.weights[-1] - tree.weights[0])
    heights -= np.average(heights, weights=pairs)
    return Edges(tree.ends, heights / math.sqrt(np.average(heights**2, weights=pairs)))


@jitable
def _add(sums: Array, position: int, value: float) -> None:
    position += 1
    while position < len(sums):
        sums[position] += value
        position += position & -position


@jitable
def _before(sums: Array, position: int) -> float:
    total = 0.0
    while position > 0:
        total += sums[position]
        position &= position - 1
    return total


@kernel
def _sum_of_products(a_gaps: Array, in_b: Array, b_gaps: Array, b_previous: Array, trees: Array) -> float:
    # Of the leaves passed: where each is in b, and the steps in its distance to the leaves before it there.
    counts, steps = trees[0], trees[1]
    total = 0.0
    for passed in range(1, len(a_gaps)):
        end = as_int64(in_b[passed - 1])
        _add(counts, end, 1.0)
        while end > 0:
            _add(steps, as_int64(b_previous[end]), b_gaps[end])
            _add(steps, end, -b_gaps[end])
            end = as_int64(b_previous[end])

        # Visit each leaf that has a stretch ending here: its a to all the passed leaves rises by this gap's excess.
        leaf, below = passed, 0.0
        while True:
            end = as_int64(in_b[leaf])
            distances, later = _before(steps, end + 1), _before(counts, end)
            while end > 0:
                earlier = _before(counts, as_int64(b_previous[end]))
                distances += b_gaps[end] * (later - earlier)
                end, later = as_int64(b_previous[end]), earlier
            total += (a_gaps[passed] - below) * distances
            leaf += 1
            if leaf == len(a_gaps) or a_gaps[leaf] >= a_gaps[passed]:
                break
            below = a_gaps[leaf] if leaf == passed + 1 else max(below, a_gaps[leaf])
    return total
