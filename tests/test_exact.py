"""The exact tree against the naive reference and SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, assert_exact_tree, blobs, distances, prim, reachability, same_partition
from scipy.cluster import hierarchy

import spanlink

METRICS = ["euclidean", "sqeuclidean", "cosine", "correlation"]
seeds = st.integers(0, 2**32 - 1)


def tolerance(metric):
    return 1e-12 if metric in ("cosine", "correlation") else 0.0


@given(seeds, st.sampled_from(list(SHAPES)), st.integers(1, 400), st.sampled_from([1, 2, 5, 17, 40]), st.data())
def test_small_inputs_equal_the_reference(seed, shape, rows, columns, data):
    X = SHAPES[shape](np.random.default_rng(seed), rows, columns)
    metric = data.draw(st.sampled_from(METRICS if columns > 5 else METRICS[:3]))
    min_samples = data.draw(st.integers(1, min(rows, 8)))
    tree = spanlink.fit(X, metric, min_samples=min_samples, random_state=seed)
    assert tree.is_exact
    assert tree.exact_above == 0
    assert_exact_tree(tree, reachability(distances(X, metric), min_samples), tolerance(metric))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("columns", "metric", "min_samples"),
    [(3, "euclidean", 1), (4, "sqeuclidean", 6), (20, "euclidean", 4), (60, "euclidean", 1), (24, "cosine", 1)],
)
def test_inputs_large_enough_for_cells_groups_and_projection(shape, columns, metric, min_samples):
    X = SHAPES[shape](np.random.default_rng(0), 3200, columns)
    tree = spanlink.fit(X, metric, min_samples=min_samples)
    assert_exact_tree(tree, reachability(distances(X, metric), min_samples), tolerance(metric))


@pytest.mark.parametrize("metric", METRICS)
def test_the_matrix_is_scipys(metric):
    X = np.random.default_rng(1).normal(size=(300, 20))
    ours, theirs = spanlink.linkage(X, "single", metric), hierarchy.linkage(X, "single", metric)
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)
    np.testing.assert_allclose(hierarchy.cophenet(ours), hierarchy.cophenet(theirs), rtol=1e-9)
    assert same_partition(hierarchy.fcluster(ours, 7, "maxclust"), spanlink.fit(X, metric).cut(n_clusters=7))
    assert hierarchy.dendrogram(ours, no_plot=True)["leaves"] == hierarchy.dendrogram(theirs, no_plot=True)["leaves"]


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "uint16", "int64", "float16", "float32", ">f8", "longdouble"]
)
def test_every_dtype_gives_the_heights_of_float64(dtype):
    rng, dtype = np.random.default_rng(2), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        X = rng.choice(np.array([limits.min, limits.min + 1, 3, limits.max - 1, limits.max], dtype), size=(300, 20))
    else:
        X = (rng.normal(size=(300, 20)) * 10.0 ** rng.integers(-7, 4, size=20)).astype(dtype)
        X = X & (rng.random(X.shape) < 0.5) if dtype.kind == "b" else X
    tree = spanlink.fit(X)
    assert_exact_tree(tree, distances(X))
    assert tree.checksum == spanlink.fit(X.astype(np.float64)).checksum


def _memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def _read_only(X, folder):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "arrange",
    [
        lambda X, _: np.asfortranarray(X),
        lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X, _: X[::-1].copy()[::-1],
        lambda X, _: pd.DataFrame(X),
        lambda X, _: pd.DataFrame(X).astype("Float64"),
        lambda X, _: X.tolist(),
        lambda X, folder: _memory_map(np.asfortranarray(X), folder),
        _memory_map,
        _read_only,
    ],
)
def test_every_layout_gives_the_same_tree_and_is_left_unchanged(arrange, tmp_path):
    X = blobs(np.random.default_rng(3), 500, 20)
    arranged = arrange(X, tmp_path)
    np.testing.assert_allclose(spanlink.linkage(arranged), spanlink.linkage(X), rtol=1e-12)
    np.testing.assert_array_equal(np.asarray(arranged, float), X)


@pytest.mark.parametrize("columns", [2, 20])
@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e160, 1e300])
def test_values_near_the_ends_of_the_float_range(scale, columns):
    X = np.random.default_rng(4).normal(size=(200, columns))
    np.testing.assert_allclose(spanlink.fit(X * scale).heights, prim(distances(X)) * scale, rtol=1e-9)
    np.testing.assert_allclose(spanlink.fit(X * scale, "cosine").heights, prim(distances(X, "cosine")), 1e-9, 1e-12)


@pytest.mark.parametrize("columns", [2, 20])
def test_both_ends_of_the_float_range_at_once(columns):
    X = np.random.default_rng(5).normal(size=(200, columns))
    heights = spanlink.fit(np.vstack([X * 1e-290, X * 1e290])).heights
    np.testing.assert_allclose(heights[:199], prim(distances(X)) * 1e-290, rtol=1e-9)
    np.testing.assert_allclose(heights[199:], prim(distances(np.vstack([X, 0 * X[:1]]))) * 1e290, rtol=1e-9)


@pytest.mark.parametrize(("value", "metric"), [(1.5e308, "euclidean"), (1e200, "sqeuclidean")])
def test_a_height_past_the_float_range_is_an_error(value, metric):
    with pytest.raises(ValueError, match="too large"):
        spanlink.fit([[value, 0], [value, 1], [-value, 0]], metric)


@pytest.mark.parametrize(("algorithm", "columns"), [("exact", 3), ("exact", 30), ("approximate", 30)])
def test_threads_do_not_change_a_byte(columns, algorithm):
    X = np.random.default_rng(6).integers(6, size=(20_000, columns)) + np.arange(20_000)[:, None] % 40 * 9
    options = {"effort": 0.05} if algorithm == "approximate" else {}
    one, several = (spanlink.fit(X, algorithm=algorithm, min_samples=3, n_jobs=jobs, **options) for jobs in (1, 5))
    assert one.edges.tobytes() == several.edges.tobytes()
    assert one.heights.tobytes() == several.heights.tobytes()
    assert one.exact_above == several.exact_above
    assert one.is_exact == (algorithm == "exact")


@given(seeds, st.sampled_from(list(SHAPES)), st.sampled_from([3, 20]), st.integers(1, 4), st.floats(0, 1))
def test_max_distance_gives_the_exact_forest(seed, shape, columns, min_samples, share):
    X = SHAPES[shape](np.random.default_rng(seed), 600, columns)
    whole = spanlink.fit(X, min_samples=min_samples)
    height = np.quantile(whole.heights, share, method="nearest")
    forest = spanlink.fit(X, min_samples=min_samples, max_distance=height)
    np.testing.assert_array_equal(forest.heights, whole.heights[whole.heights <= height])
    np.testing.assert_array_equal(forest.cut(distance=height), whole.cut(distance=height))
    assert forest.is_exact
    assert forest.exact_below == height


def test_a_forest_refuses_what_it_cannot_know():
    forest = spanlink.fit([[0], [1], [5]], max_distance=2)
    assert forest.n_components == 2
    assert "exact up to 2" in repr(forest)
    with pytest.raises(ValueError, match="forest of 2 components"):
        _ = forest.linkage
    with pytest.raises(ValueError, match="distance"):
        forest.cut(distance=4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "ward"}, "single linkage only"),
        ({"metric": "nearness"}, "unknown metric"),
        ({"algorithm": "fast"}, "unknown algorithm"),
        ({"effort": 2}, "no option 'effort'"),
        ({"algorithm": "approximate", "effort": -1}, "effort"),
        ({"min_samples": 0}, "min_samples"),
        ({"max_distance": float("nan")}, "max_distance"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"ids": ["a"]}, "1 ids for 3 rows"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        spanlink.linkage(np.eye(3), **keywords)
