"""The fold, the leaf order and the search for repeated rows, at sizes that bring in the threads."""

import numpy as np
import pytest

from spanlink.runtime.sorting import sort_pairs
from spanlink.runtime.workers import Workers
from spanlink.space.duplicates import number_points
from spanlink.tree.copies import with_copies
from spanlink.tree.dendrogram import forest_order, leaf_order, merges
from spanlink.tree.fold import Edges, Forest

WEIGHTS = {
    "even": lambda rng, count: rng.random(count),
    "tied": lambda rng, count: rng.integers(3, size=count) + rng.integers(3, size=count) * 2.0**-50,
    "extreme": lambda rng, count: rng.choice([0.0, -0.0, 5e-324, 1e300, np.inf], count),
    "ascending": lambda rng, count: np.sort(rng.lognormal(0, 30, count)),
}


@pytest.fixture
def workers():
    with Workers(3) as pool:
        yield pool


def kruskal(ends, weights, size):
    parents, kept = list(range(size)), []

    def root(item):
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    for weight, i, j in sorted(zip(weights.tolist(), *np.sort(ends).T.tolist(), strict=True)):
        if root(i) != root(j):
            parents[root(i)] = root(j)
            kept.append((weight, i, j))
    return kept


def listed(edges):
    return list(zip(edges.weights.tolist(), *edges.ends.T.tolist(), strict=True))


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("count", [0, 1, 700, 40_000])
def test_pairs_are_sorted(kind, count, workers):
    rng = np.random.default_rng(0)
    pairs = np.column_stack([np.abs(WEIGHTS[kind](rng, count)).view(np.int64), rng.integers(2**63, size=count)])
    np.testing.assert_array_equal(sort_pairs(pairs.copy(), workers), pairs[np.lexsort(pairs.T[::-1])])


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("has_cores", [False, True])
def test_a_fold_in_waves_is_kruskal(kind, has_cores, workers):
    rng, size = np.random.default_rng(1), 20_000
    ends, lengths = rng.integers(size, size=(60_000, 2)), WEIGHTS[kind](rng, 60_000)
    cores = rng.random(size) / 2 if has_cores else None
    forest = Forest(size, cores, workers)
    for step, part in enumerate(np.array_split(np.arange(len(ends)), 7)):
        forest.add(Edges(ends[part], lengths[part]))
        assert step != 1 or len(forest.edges.weights)
    expected = kruskal(ends, np.maximum(lengths, cores[ends].max(axis=1)) if has_cores else lengths, size)
    assert listed(forest.edges) == expected
    shuffled = forest.edges.pick(rng.permutation(len(expected)))
    assert listed(Forest.of_tree(shuffled, size, cores, workers).edges) == expected


def test_the_leaf_order_visits_the_larger_child_first(workers):
    rng, size = np.random.default_rng(2), 20_000
    forest = Forest(size, None, workers)
    forest.add(Edges(rng.integers(size, size=(18_000, 2)), rng.random(18_000)))
    children, heights = merges(forest.edges.ends, size)[0], forest.edges.weights
    roots = np.setdiff1d(np.arange(size + len(children)), children)
    waiting, expected = [(node, np.inf) for node in [*roots[roots < size][::-1], *roots[roots >= size]]], []
    while waiting:
        node, gap = waiting.pop()
        if node < size:
            expected.append((node, gap))
        else:
            waiting += [(children[node - size, 1], heights[node - size]), (children[node - size, 0], gap)]
    for order in (forest_order(forest), leaf_order(forest.edges, size)):
        assert list(zip(*order, strict=True)) == expected


def test_rows_with_one_hash_are_one_point_only_if_they_are_equal(workers):
    values = np.random.default_rng(3).integers(9000, size=30_000)
    hashes = (values // 2).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    source, point_of = number_points(hashes, lambda rows, others: values[rows] == values[others], 5000, workers)
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    expected = np.where(values == values[firsts[groups]], firsts[groups], np.arange(len(values)))
    np.testing.assert_array_equal(source[point_of], expected)
    np.testing.assert_array_equal(source, np.unique(expected))
    assert number_points(hashes[firsts], None, 5000, workers) is None


def test_copies_merge_at_their_core_distance_before_other_edges(workers):
    rng, size = np.random.default_rng(4), 3000
    point_of = np.append(np.arange(size), rng.integers(size, size=20_000)).astype(np.int32)
    forest = Forest(size, rng.integers(5, size=size).astype(float), workers)
    forest.add(Edges(rng.integers(size, size=(4000, 2)), rng.integers(5, size=4000).astype(float)))
    ends, weights = with_copies(forest, point_of)
    is_copy = point_of[ends[:, 0]] == point_of[ends[:, 1]]
    assert len(merges(ends, len(point_of))[0]) == 20_000 + len(forest.edges.weights)
    assert listed(Edges(ends, weights).pick(~is_copy)) == listed(forest.edges)
    np.testing.assert_array_equal(weights[is_copy], forest.cores[point_of[ends[is_copy, 0]]])
    assert (np.diff(2 * weights - is_copy) >= 0).all()


def test_the_first_failing_block_is_reported(workers):
    def fail(block):
        if block.start >= 40:
            raise IndexError(block.start)

    with pytest.raises(IndexError, match=r"^40$"):
        workers.each_block(fail, 1000, 10)
