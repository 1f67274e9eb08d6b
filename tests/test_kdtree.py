"""Nearest rows, core distances and Borůvka's algorithm on the k-d tree, against naive references."""

import tracemalloc

import numpy as np
import pytest
from reference import SHAPES, assert_exact_tree, distances, reachability
from scipy.spatial import KDTree

import spanlink
from spanlink.runtime.workers import Workers
from spanlink.search.kdnearest import core_distances, nearest_rows
from spanlink.search.kdtree import build_tree
from spanlink.space.inputs import open_space


def nearest(X, k, queries=None, metric="euclidean", **keywords):
    with Workers(3) as workers:
        space = open_space(X, metric, {}, workers)
        asking = None if queries is None else space.adopt(queries, workers)
        return nearest_rows(build_tree(space, workers), space, k, workers, asking, **keywords)


def naive_nearest(X, k, queries=None, metric="euclidean"):
    """A stable sort of the space's own distances of all pairs, so that ties and rounding are the same."""
    with Workers(1) as workers:
        space = open_space(X, metric, {}, workers)
        asking = space if queries is None else space.adopt(queries, workers)
        pairs = np.stack(np.meshgrid(asking.point_of, space.point_of, indexing="ij"), axis=-1)
        matrix = asking.distances(pairs.reshape(-1, 2), workers, space).reshape(asking.n_rows, -1)
    if queries is None:
        np.fill_diagonal(matrix, np.inf)
    rows = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, rows, axis=1), rows


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("columns", "k", "metric"), [(1, 1, "euclidean"), (3, 40, "cosine"), (9, 7, "sqeuclidean")])
def test_nearest_rows_are_ordered_by_distance_and_then_row(shape, columns, k, metric):
    X = SHAPES[shape](np.random.default_rng(0), 600, columns)
    for rows, queries in ((X, None), (X[:500], X[450:]), (X[: k + 1], None), (X[:k], X[-3:])):
        np.testing.assert_array_equal(nearest(rows, k, queries, metric), naive_nearest(rows, k, queries, metric))


def test_a_large_k_and_queries_for_which_all_rows_tie():
    X = np.random.default_rng(1).integers(60, size=(2500, 2)) / 10
    queries = np.vstack([X[:70] + 0.05, [[1e30, 0]]])
    for k in (3, 1500):
        np.testing.assert_array_equal(nearest(X, k, queries), naive_nearest(X, k, queries))


def test_the_tree_declines_what_it_cannot_do_well():
    X = np.random.default_rng(2).normal(size=(2000, 12))
    assert nearest(X, 5, budget=100) is None
    assert nearest(X[:, :2], 5, budget=1000) is not None
    assert nearest(X, 5, X[:3] * 1e200) is None
    np.testing.assert_array_equal(nearest(X * 1e200, 5, X[:3] * 2e200), naive_nearest(X * 1e200, 5, X[:3] * 2e200))


@pytest.mark.parametrize("shape", ["noise", "ties", "duplicates", "outlier"])
def test_core_distances_count_repeated_rows(shape):
    X = SHAPES[shape](np.random.default_rng(3), 1200, 4)
    ascending = np.sort(distances(X), axis=1)
    with Workers(2) as workers:
        space = open_space(X, "euclidean", {}, workers)
        tree = build_tree(space, workers)
        for min_samples, listed in ((1, 0), (2, 6), (9, 13), (33, 0), (400, 0), (1200, 0)):
            cores = core_distances(tree, space, space.counts, min_samples, workers, listed).cores
            np.testing.assert_allclose(cores[space.point_of], ascending[:, min_samples - 1], rtol=1e-14)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("columns", "min_samples"), [(2, 1), (2, 30), (6, 3), (7, 300)])
def test_trees_of_several_units_equal_the_reference(shape, columns, min_samples):
    X = SHAPES[shape](np.random.default_rng(4), 2200, columns)
    assert_exact_tree(spanlink.fit(X, min_samples=min_samples), reachability(distances(X), min_samples))


def test_many_copies_of_equally_distant_points_are_listed_by_row():
    X = np.random.default_rng(5).integers(-1, 2, size=(900, 3))
    for k, queries in ((2, X[:20] + 0.5), (50, X[:20] + 0.5), (70, None)):
        np.testing.assert_array_equal(nearest(X, k, queries), naive_nearest(X, k, queries))


def shell_and_centre(rng, rows, columns):
    X = rng.normal(size=(rows, columns))
    return X / np.linalg.norm(X, axis=1, keepdims=True) * rng.choice([1e-3, 1], size=(rows, 1))


def slanted_planes(rng, rows, columns):
    X = np.column_stack([3 * rng.integers(3, size=rows), rng.random((rows, columns - 1))])
    return X @ np.linalg.qr(rng.normal(size=(columns, columns)))[0] + 1e6


@pytest.mark.parametrize("make", [shell_and_centre, slanted_planes])
@pytest.mark.parametrize(("columns", "min_samples"), [(2, 1), (3, 9), (5, 2)])
def test_components_whose_boxes_bound_them_badly(make, columns, min_samples):
    X = make(np.random.default_rng(6), 2200, columns)
    assert_exact_tree(spanlink.fit(X, min_samples=min_samples), reachability(distances(X), min_samples))


@pytest.mark.parametrize(
    ("columns", "side", "min_samples"), [(2, 60, 1), (3, 15, 2), (5, 5, 5), (8, 3, 1), (11, 2, 20)]
)
def test_a_grid_is_split_between_its_values(columns, side, min_samples):
    X = np.unique(np.random.default_rng(8).integers(side, size=(2600, columns)), axis=0)
    with Workers(2) as workers:
        tree = build_tree(open_space(X, "euclidean", {}, workers), workers)
    assert 8 <= tree.leaf_sizes.min() <= tree.leaf_sizes.mean() < 30
    assert_exact_tree(spanlink.fit(X, min_samples=min_samples), reachability(distances(X), min_samples))


def test_a_large_tree_with_a_long_tail_agrees_with_scipy():
    X = np.random.default_rng(9).lognormal(0, 8, size=(40_000, 2))
    np.testing.assert_allclose(nearest(X, 3)[0], KDTree(X).query(X, 4)[0][:, 1:], rtol=1e-12)
    line = spanlink.fit(X[:, :1])
    np.testing.assert_array_equal(line.heights, np.sort(np.diff(np.sort(X[:, 0]))))


@pytest.mark.parametrize(("rows", "min_samples"), [(60_000, 3), (60_000, 500), (6000, 6000)])
def test_memory_does_not_grow_with_min_samples(rows, min_samples):
    """The documented bound, without the 100 MB that it allows for compiled code."""
    X = np.random.default_rng(10).normal(size=(rows, 3))
    spanlink.fit(X[:20_000], min_samples=2)
    tracemalloc.start()
    try:
        spanlink.fit(X, min_samples=min_samples, n_jobs=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert X.nbytes < peak < 4 * X.size + (500 + 1000) * rows


@pytest.mark.parametrize("min_samples", [1, 4, 60])
def test_threads_do_not_change_a_byte_among_ties_and_copies(min_samples):
    X = np.random.default_rng(7).integers(250, size=(50_000, 2))
    one, several = (spanlink.fit(X, min_samples=min_samples, n_jobs=jobs) for jobs in (1, 7))
    assert one.edges.tobytes() == several.edges.tobytes()
    assert one.heights.tobytes() == several.heights.tobytes()
