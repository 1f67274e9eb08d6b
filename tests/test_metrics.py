"""Each metric on dense rows, against SciPy, scikit-learn or a naive loop."""

import json
import pickle
import tracemalloc

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, assert_exact_tree, assert_real_tree, distances, prim, reachability
from scipy.cluster.hierarchy import linkage as scipy_linkage
from sklearn.metrics.pairwise import haversine_distances

import spanlink
from spanlink.runtime.workers import Workers
from spanlink.space.inputs import open_space
from spanlink.space.metrics.names import ALIASES, find_metric
from spanlink.space.validation import RowError

SEEDS, ROWS, COLUMNS = st.integers(0, 2**32), st.integers(3, 300), st.integers(1, 70)
MIN_SAMPLES = st.sampled_from([1, 1, 3])
NORMS = [("cityblock", {}), ("chebyshev", {})]
NORMS += [("minkowski", {"p": p}) for p in (0.3, 1, 1.5, 2, 2.7, 3, 12, 20, np.inf)]


def allelic_distances(X):
    return np.array([((row != X) & (row != 0) & (X != 0)).sum(axis=1) for row in X], float)


def profiles(rng, rows, loci, alleles=600, gaps=0.05):
    X = rng.integers(1, alleles, size=(rows // 8 + 1, loci))[rng.integers(rows // 8 + 1, size=rows)]
    X = np.where(rng.random(X.shape) < 0.1, rng.integers(1, alleles, size=X.shape), X)
    return X * (rng.random(X.shape) >= gaps)


@pytest.mark.parametrize(("metric", "options"), NORMS)
@given(SEEDS, ROWS, COLUMNS, st.sampled_from(sorted(SHAPES)), MIN_SAMPLES)
def test_norms_equal_scipy(metric, options, seed, rows, columns, shape, min_samples):
    X = SHAPES[shape](np.random.default_rng(seed), rows, columns)
    tree = spanlink.fit(X, metric, min_samples=min_samples, **options)
    assert_exact_tree(tree, reachability(distances(X, metric, **options), min_samples))


@pytest.mark.parametrize(("metric", "options"), [*NORMS[:2], ("minkowski", {"p": 3}), ("minkowski", {"p": 2.7})])
@pytest.mark.parametrize("scale", [2.0**-1040, 2.0**-600, 2.0**1010])
def test_norms_at_the_ends_of_the_float_range(metric, options, scale):
    X = np.random.default_rng(0).integers(-50, 50, size=(100, 5)).astype(float)
    expected = spanlink.fit(X, metric, **options).heights
    np.testing.assert_allclose(spanlink.fit(X * scale, metric, **options).heights / scale, expected, rtol=1e-9)


@given(SEEDS, ROWS, st.integers(1, 600), st.sampled_from([0.01, 0.1, 0.6]), MIN_SAMPLES)
def test_jaccard_equals_scipy_packed_or_not(seed, rows, columns, density, min_samples):
    X = np.random.default_rng(seed).random((rows, columns)) < density
    tree = spanlink.fit(X, "jaccard", min_samples=min_samples)
    assert_exact_tree(tree, reachability(distances(X, "jaccard"), min_samples))
    packed = spanlink.fit(np.packbits(X, axis=1), "jaccard", min_samples=min_samples, packed=True)
    np.testing.assert_array_equal(packed.linkage, tree.linkage)


def test_packed_bits_are_declared():
    bits = np.random.default_rng(0).random((50, 128)) < 0.3
    packed, expected = np.packbits(bits, axis=1), spanlink.fit(bits, "jaccard").heights
    for X in (packed.view(np.uint64), np.asfortranarray(packed.view(np.int32)), packed.astype(int)):
        np.testing.assert_array_equal(spanlink.fit(X, "tanimoto", packed=True).heights, expected)
    with pytest.warns(UserWarning, match="packed=True"):
        assert_exact_tree(spanlink.fit(packed, "jaccard"), distances(packed != 0, "jaccard"))
    with pytest.raises(ValueError, match="must hold integers"):
        spanlink.fit(bits, "jaccard", packed=True)


@given(SEEDS, ROWS, COLUMNS, st.sampled_from([2, 5, 1000]), MIN_SAMPLES)
def test_hamming_equals_scipy(seed, rows, columns, categories, min_samples):
    X = np.random.default_rng(seed).integers(categories, size=(rows, columns)) / 4
    tree = spanlink.fit(X, "hamming", min_samples=min_samples)
    assert_exact_tree(tree, reachability(distances(X, "hamming"), min_samples))


@given(SEEDS, st.integers(3, 700), COLUMNS, st.sampled_from([0, 0.05, 0.5]), MIN_SAMPLES)
def test_allelic_equals_a_naive_count(seed, rows, loci, gaps, min_samples):
    X = profiles(np.random.default_rng(seed), rows, loci, 5000, gaps)
    tree = spanlink.fit(X, "allelic", min_samples=min_samples, max_missing=1)
    assert_exact_tree(tree, reachability(allelic_distances(X), min_samples))


def test_alleles_in_every_spelling_give_one_tree():
    rng = np.random.default_rng(0)
    X = profiles(rng, 120, 60, gaps=0.01)
    text, gaps = X.astype(str), X == 0
    hashes = np.where(gaps, 0, X.astype(np.uint64) + np.uint64(2**63))  # equal once rounded to float64
    spellings = [
        np.where(gaps, np.nan, X),
        hashes,
        np.where(gaps, np.nan, hashes.astype(object)).tolist(),
        np.where(gaps, "LNF", np.where(rng.random(X.shape) < 0.2, np.strings.add("INF-", text), text)),
        np.where(gaps, "-", np.strings.add("sha", text)).astype("S"),
        np.where(gaps, None, np.where(rng.random(X.shape) < 0.5, text.astype(object), X.astype(object))),
        pd.DataFrame(X, dtype="Int64").mask(gaps),
        pd.DataFrame(text).mask(gaps),
        pd.DataFrame(text).astype("category"),
    ]
    expected = spanlink.fit(X, "allelic")
    assert_exact_tree(expected, allelic_distances(X))
    for spelling in spellings:
        tree = spanlink.fit(spelling, "allelic")
        assert tree.checksum == expected.checksum
        np.testing.assert_array_equal(tree.linkage, expected.linkage)


def test_missing_codes_replace_the_usual_ones():
    X = np.array([[0, 1, 9], [1, 1, 2], [1, 9, 3]])
    assert spanlink.fit([["NULL", "n/a", "1"], ["2", "#N/A", "1"]], "allelic", max_missing=0.7).heights.tolist() == [0]
    for missing in ([9], ["9"], 9, np.array([9.0])):
        assert spanlink.fit(X, "allelic", missing=missing, max_missing=0.4).heights.tolist() == [1, 1]


def test_mostly_missing_rows_are_named():
    X = np.ones((30, 10), int)
    X[3, :1] = X[5, :2] = X[7, :] = 0
    with pytest.raises(RowError, match=r"more than 10% of the loci, and up to 100%, are missing in rows 5 and 7\."):
        spanlink.fit(X, "allelic")
    with pytest.raises(RowError, match="rows 's5' and 's7'") as caught:
        spanlink.fit(X, "allelic", ids=[f"s{row}" for row in range(30)])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.rows, str(copy)) == ([5, 7], str(caught.value))
    with pytest.raises(RowError, match="19 and 10 more"):
        spanlink.fit(0 * X, "allelic")


def test_hamming_takes_a_frame_of_categories():
    frame = pd.DataFrame({"colour": ["red", "red", "blue"], "size": [0, 1, 1], "code": ["01", "1", "1"]})
    assert spanlink.fit(frame, "hamming").heights.tolist() == [1 / 3, 2 / 3]
    frame.loc[2, "colour"] = None
    with pytest.raises(RowError, match="row 2, column 0"):
        spanlink.fit(frame, "hamming")


@given(SEEDS, ROWS, st.sampled_from([1, 1e-3, 1e-7]), st.booleans(), MIN_SAMPLES)
def test_haversine_equals_scikit_learn(seed, rows, spread, on_grid, min_samples):
    X = np.random.default_rng(seed).uniform(-1, 1, size=(rows, 2))
    X = (np.round(4 * X) / 4 if on_grid else X) * spread * [np.pi / 2, np.pi] + (spread < 1)
    tree = spanlink.fit(X, "haversine", min_samples=min_samples)
    assert_exact_tree(tree, reachability(haversine_distances(X), min_samples), atol=1e-14)


@numba.njit
def offset_canberra(a, b):
    a -= b  # the rows are the function's to overwrite
    return 1 + np.sum(np.abs(a) / (np.abs(a + b) + np.abs(b)))


@given(SEEDS, st.integers(3, 150), st.sampled_from([1, 7, 1100]), st.sampled_from(["ties", "blobs"]), MIN_SAMPLES)
def test_own_function_equals_scipy(seed, rows, columns, shape, min_samples):
    X = SHAPES[shape](np.random.default_rng(seed), rows, columns)
    expected = reachability(distances(X, "canberra") + 1 - np.eye(rows), min_samples)
    assert_exact_tree(spanlink.fit(X, offset_canberra, min_samples=min_samples), expected)


def test_own_function_that_fails():
    def picky(a, b):
        if a[0] + b[0] == 1:
            raise ValueError
        return abs(a[0] - b[0])

    with pytest.raises(RowError, match=r"rows 0 and 1 is NaN.*raised"):
        spanlink.fit(np.arange(20.0)[:, None], picky)
    for function, cause in [(lambda a, b: json.dumps(a), "cannot compile"), (lambda a, b: a, "one real number")]:
        with pytest.raises(ValueError, match=cause):
            spanlink.fit(np.eye(3), function)


def larger_case(metric):
    rng = np.random.default_rng(1)
    if metric == "allelic":
        X = profiles(rng, 1500, 50)
        return X, {"max_missing": 0.5}, allelic_distances(X)
    X, options = SHAPES["blobs"](rng, 1500, 24), {"p": 3} if metric == "minkowski" else {}
    X = X + 0.5 * rng.normal(size=X.shape) > 0 if metric in ("jaccard", "hamming") else X
    if callable(metric):
        return X, {}, distances(X, "canberra") + 1 - np.eye(len(X))
    return X, options, distances(X, metric, **options)


@pytest.mark.parametrize(
    "metric", ["cityblock", "chebyshev", "minkowski", "hamming", "jaccard", "allelic", offset_canberra]
)
def test_drafts_verify_and_new_rows_compare(metric):
    X, options, matrix = larger_case(metric)
    draft = spanlink.fit(X, metric, "approximate", effort=0, **options)
    assert_real_tree(draft, matrix)
    assert draft.heights.sum() > prim(matrix).sum() * (1 + 1e-9)  # so verify has something to mend
    assert json.loads(json.dumps(draft.metric_options, allow_nan=False)) == draft.metric_options
    assert_exact_tree(draft.verify(X, metric=metric if callable(metric) else None), matrix)
    with Workers() as workers:
        old = open_space(X[:1000], metric, options, workers)
        new = old.adopt(X[1000:], workers)
        ends = np.column_stack([np.arange(len(new)), np.arange(len(new))[::-1]])
        rows = 1000 + new.source[ends[:, 0]]
        np.testing.assert_allclose(new.distances(ends, workers, old), matrix[rows, old.source[ends[:, 1]]])
        np.testing.assert_allclose(new.distances(ends, workers), matrix[rows, 1000 + new.source[ends[:, 1]]])


def test_aliases_mean_what_they_do_in_scipy():
    X = np.random.default_rng(0).integers(2, size=(60, 40)).astype(float)
    for alias, name in ALIASES.items():
        assert find_metric(alias) == find_metric(name)
        if alias not in ("l1", "l2", "manhattan", "infinity", "p", "tanimoto"):
            np.testing.assert_allclose(scipy_linkage(X, "single", alias)[:, 2], scipy_linkage(X, "single", name)[:, 2])
    assert spanlink.fit(X, "manhattan").metric == "cityblock"
    assert find_metric("minkowski", {"p": 3}) != find_metric("minkowski", {"p": 4})


@pytest.mark.parametrize(
    ("X", "metric", "options", "cause"),
    [
        ([[1.0]], "yule", {}, "unknown metric 'yule'"),
        ([[1.0]], "function", {}, "pass the function as metric="),
        ([[1.0]], "euclidean", {"p": 3}, "no option 'p', which belongs to 'minkowski'"),
        ([[1.0]], "minkowski", {"p": 0}, "above 0"),
        ([[1.0]], "allelic", {"max_missing": 10}, "from 0 to 1"),
        ([[1.0], [np.nan]], "jaccard", {}, "NaN at row 1, column 0"),
        ([[1.0], [np.nan]], "cityblock", {"ids": "ab"}, "NaN at row 'b', column 0"),
        ([[0.1, 0.2], [52.5, 13.4]], "haversine", {}, "row 1 .* radians"),
        ([[0.1, 0.2, 0.3]], "haversine", {}, "two columns"),
        ([[0.0], [1e-200], [1.0]], "sqeuclidean", {}, "rows 0 and 1 underflows"),
        ([["a"], ["b"]], "euclidean", {}, "hamming"),
    ],
)
def test_errors_name_their_cause(X, metric, options, cause):
    with pytest.raises(ValueError, match=cause):
        spanlink.fit(X, metric, **options)


def test_the_square_matrix_warning_points_at_the_caller():
    with pytest.warns(UserWarning, match="precomputed") as caught:
        spanlink.linkage(1 - np.eye(4))
    assert caught[0].filename == __file__


def test_a_memory_map_is_not_copied(tmp_path):
    X = np.random.default_rng(0).normal(size=(1000, 6000))
    np.save(tmp_path / "rows.npy", np.asfortranarray(X.astype(">f8")))
    mapped = np.asarray(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    np.testing.assert_allclose(
        spanlink.fit(mapped[:20], "cityblock").heights, spanlink.fit(X[:20], "cityblock").heights
    )
    tracemalloc.start()
    try:
        spanlink.fit(mapped, "cityblock", max_distance=1, n_jobs=1)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 2
    finally:
        tracemalloc.stop()
