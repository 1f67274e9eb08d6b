"""Kinds of input that have broken other clustering libraries, across all the algorithms."""

import numpy as np
import pytest
from reference import assert_exact_tree, assert_real_tree, blobs, distances, prim, same_partition
from scipy.cluster.hierarchy import is_valid_linkage

import spanlink
from spanlink.algorithms import ALGORITHMS
from spanlink.runtime import capacity

rng = np.random.default_rng


@pytest.fixture(params=ALGORITHMS)
def fit(request, small_units):
    def approximate(X, metric="euclidean", **more):
        # An effort that covers all pairs would only test the exact algorithm again.
        distinct = len(np.unique(np.asarray(X)[:5000], axis=0))
        tree = spanlink.fit(X, metric, "approximate", effort=distinct / 2**19, **more)
        assert not tree.is_exact or distinct < 256 or np.shape(X)[1] <= 16  # with few columns, a k-d tree is exact
        return tree

    if request.param == "approximate":
        return approximate
    return lambda X, metric="euclidean", **more: spanlink.fit(X, metric, request.param, **more)


def test_twins_merge_first_at_zero(fit):
    tree = fit([[0.0, 0.0], [2.0, 2.0], [-0.0, 0.0]])
    assert tree.linkage.tolist() == [[0, 2, 0, 2], [1, 3, 8**0.5, 3]]
    assert tree.cut(n_clusters=2).tolist() == [0, 1, 0]


def test_many_copies_of_few_rows(fit):
    distinct = rng(0).normal(size=(50, 20))
    tree = fit(np.tile(distinct.astype(np.float32), (10_000, 1)), min_samples=100)
    assert len(tree.heights) == 499_999
    assert not tree.heights[:-49].any()
    np.testing.assert_allclose(tree.heights[-49:], prim(distances(distinct)), rtol=1e-6)


def test_clumps_larger_than_a_graphs_degree(fit):
    X = np.vstack([blobs(rng(1), 1200, 20, 6, 1e-9), rng(2).normal(size=(300, 20))])
    tree, matrix = fit(X), distances(X)
    assert_real_tree(tree, matrix)
    assert tree.heights.sum() <= 1.02 * prim(matrix).sum()


def test_a_far_row_joins_last_at_its_true_distance(fit):
    X = np.vstack([rng(3).normal(size=(1500, 20)), np.full((1, 20), 1e6)])
    tree = fit(X)
    assert tree.edges[-1, 1] == 1500
    assert tree.heights[-1] == pytest.approx(distances(X)[-1, :-1].min(), rel=1e-9)


def test_far_apart_blobs_make_one_real_tree(fit):
    X = np.repeat(rng(4).normal(size=(200, 20)) * 100, 50, axis=0) + rng(5).normal(size=(10_000, 20))
    tree = fit(X)
    np.testing.assert_allclose(tree.heights, np.linalg.norm(np.subtract(*X[tree.edges.T]), axis=1), rtol=1e-9)
    assert same_partition(tree.cut(n_clusters=200), np.arange(10_000) // 50)


@pytest.mark.parametrize("columns", [5, 20])
def test_scaled_rows_under_cosine(fit, columns):
    X = rng(6).normal(size=(200, columns))
    tree = fit(np.vstack([X, 3 * X]), "cosine")
    assert is_valid_linkage(tree.linkage)
    assert not tree.heights[:200].any()


@pytest.mark.parametrize(("metric", "value"), [("cosine", 0), ("correlation", 7)])
def test_a_row_without_a_direction_is_named(fit, metric, value):
    X = rng(7).normal(size=(9000, 20))
    X[8765] = value
    with pytest.raises(ValueError, match=r"row 8,?765"):
        fit(X, metric)


@pytest.mark.parametrize("columns", [2, 20])
def test_a_large_offset_changes_nothing(fit, columns):
    X = rng(8).integers(1000, size=(400, columns)) / 8
    np.testing.assert_allclose(fit(X + 2.0**40).heights, fit(X).heights, rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_ends_of_the_float_range(fit, scale):
    X = rng(9).normal(size=(60, 20))
    np.testing.assert_allclose(fit(X * scale).heights.sum() / scale, prim(distances(X)).sum(), rtol=0.01)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_named(fit, value):
    X = np.ones((9000, 20), np.float32)
    X[8765, 13] = value
    with pytest.raises(ValueError, match=r"row 8,?765, column 13"):
        fit(X)


def test_bytes_at_both_ends_of_their_range(fit):
    X = rng(10).choice(np.array([-128, 127], np.int8), size=(60, 30))
    assert_real_tree(fit(X), distances(X))


def test_a_distance_matrix_passed_as_rows_gets_a_warning(fit):
    with pytest.warns(UserWarning, match='metric="precomputed"'):
        fit(distances(rng(11).normal(size=(20, 3))))


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_very_few_rows(fit, rows):
    X = rng(12).normal(size=(rows, 20))
    assert_exact_tree(fit(X), distances(X))
    assert fit(X).linkage.shape == (rows - 1, 4)
    with pytest.raises(ValueError, match=f"min_samples is 5, but X has only {rows}"):
        fit(X, min_samples=5)
    with pytest.raises(ValueError, match="no rows"):
        fit(X[:0])


def test_more_rows_than_16_bits_count(fit):
    X = rng(13).permutation(70_000)[:, None] * np.ones(17, np.float32)
    tree = fit(X)
    assert tree.edges.max() == 69_999
    assert np.median(tree.heights) == pytest.approx(17**0.5)


def test_offsets_past_32_bits(fit, tmp_path):
    """The file is sparse: only the pages written take any room."""
    X = np.memmap(tmp_path / "wide", np.uint8, "w+", shape=(40, 2**27))[:, :20]
    X[:] = rng(14).integers(256, size=X.shape)
    assert_real_tree(fit(X), distances(X))


def test_a_line_with_growing_gaps_needs_no_recursion(fit):
    tree = fit(np.cumsum(np.arange(3000.0))[:, None] * np.ones(17))
    assert (np.diff(tree.cut(n_clusters=2)) >= 0).all()
    assert tree.to_newick().count(",") == 2999


def test_every_number_of_clusters_inside_a_tie(fit):
    tree = fit(np.arange(12)[:, None])
    assert [len(set(tree.cut(n_clusters=count))) for count in range(1, 13)] == list(range(1, 13))
    for count in (0, 13):
        with pytest.raises(ValueError, match="n_clusters"):
            tree.cut(n_clusters=count)


@pytest.mark.parametrize("padding", [0, 20])
def test_a_pair_on_the_boundary_merges(fit, padding):
    X = np.pad([[0, 0], [3, 4], [30, 40]], ((0, 0), (0, padding)))
    assert fit(X).cut(distance=5).tolist() == fit(X, max_distance=5).cut(distance=5).tolist() == [0, 0, 1]
    assert fit(X, "sqeuclidean").cut(distance=25).tolist() == [0, 0, 1]


@pytest.mark.parametrize("columns", [3, 18])
def test_ties_give_one_partition_in_any_row_order(columns):
    X, order = rng(15).integers(2 if columns > 3 else 14, size=(700, columns)), rng(16).permutation(700)
    tree, shuffled = spanlink.fit(X, min_samples=2), spanlink.fit(X[order], min_samples=2)
    for height in np.unique(tree.heights):
        assert same_partition(tree.cut(distance=height)[order], shuffled.cut(distance=height))
    assert same_partition(tree.hdbscan(5)[order], shuffled.hdbscan(5))


def test_threads_change_no_byte(fit):
    X = rng(17).integers(3, size=(3000, 20))
    assert fit(X, n_jobs=1).linkage.tobytes() == fit(X, n_jobs=3).linkage.tobytes()


def test_linkage_takes_scipys_arguments():
    X, expected = [[0.0], [1.0], [3.0]], [[0, 1, 1, 2], [2, 3, 2, 3]]
    assert spanlink.linkage(X, "single", "euclidean", False).tolist() == expected
    assert spanlink.linkage(y=X, optimal_ordering=False).tolist() == spanlink.linkage(X=X).tolist() == expected
    with pytest.raises(ValueError, match="optimal_leaf_ordering"):
        spanlink.linkage(X, optimal_ordering=True)


@pytest.mark.parametrize(
    ("rows", "options", "needed"),
    [
        (np.broadcast_to(0.0, (2 * 10**9, 1)), {}, "104.0"),
        (np.arange(10.0**6)[:, None], {"algorithm": "hnsw-mst", "max_degree": 1000}, "4.0"),
    ],
)
def test_a_job_that_cannot_fit_in_memory_is_refused_with_both_figures(monkeypatch, tmp_path, rows, options, needed):
    (tmp_path / "unlimited").write_text("max\n")
    (tmp_path / "limited").write_text("500000000\n")
    monkeypatch.setattr(capacity, "_CONTAINER_LIMITS", [tmp_path / name for name in ("unlimited", "limited", "absent")])
    with pytest.raises(MemoryError, match=f"needs at least {needed} GB, but there are 0.5 GB"):
        spanlink.fit(rows, **options)
