"""Braycurtis, canberra, dice, jensenshannon, seuclidean and mahalanobis: against SciPy, through each interface."""

import pickle

import dask.array as da
import numpy as np
import pytest
from commands import facts, run
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, assert_exact_tree, assert_real_tree, blobs, distances, prim, reachability
from scipy.spatial.distance import cdist, pdist, squareform

import spanlink

METRICS = ["braycurtis", "canberra", "dice", "jensenshannon", "seuclidean", "mahalanobis"]
ESTIMATES = {
    "seuclidean": lambda X: {"V": X.var(axis=0, ddof=1)},
    "mahalanobis": lambda X: {"VI": np.linalg.inv(np.cov(X.T))},
}


def rows_for(metric, seed=0, rows=400, columns=20, zeros=0.3):
    """With zeros, and with negative values wherever SciPy gives those a distance."""
    rng = np.random.default_rng(seed)
    X = blobs(rng, rows, columns, spread=0.7) * (rng.random((rows, columns)) >= zeros * (np.arange(columns) > 0))
    return X != 0 if metric == "dice" else abs(X) if metric == "jensenshannon" else X * np.geomspace(1, 9, columns)


@pytest.mark.parametrize("metric", METRICS)
@given(st.integers(0, 2**32), st.integers(150, 300), st.integers(2, 40), st.sampled_from([0, 0.6]), st.integers(1, 3))
def test_trees_equal_scipys(metric, seed, rows, columns, zeros, min_samples):
    X = rows_for(metric, seed, rows, columns, zeros)
    expected = reachability(np.nan_to_num(squareform(pdist(X, metric))), min_samples)
    tree = spanlink.fit(X, metric, min_samples=min_samples)
    # For close rows, SciPy takes the root of a rounding error, which may be negative.
    assert_exact_tree(tree, expected, 2e-8 * (metric == "jensenshannon"))


@pytest.mark.parametrize("metric", METRICS)
def test_new_rows_are_measured_as_the_fitted_ones_were(metric):
    X = rows_for(metric)
    X[300:] *= True if metric == "dice" else 3
    matrix = cdist(X, X, metric, **ESTIMATES.get(metric, lambda X: {})(X[:300]))
    np.fill_diagonal(matrix, 0)
    lengths, rows = spanlink.nearest(X[:300], X[300:], 3, metric)
    np.testing.assert_allclose(lengths, np.sort(matrix[300:, :300])[:, :3], rtol=1e-9)
    model = pickle.loads(pickle.dumps(spanlink.SingleLinkage(100, metric=metric).fit(X[:300])))
    np.testing.assert_array_equal(model.predict(X[300:]), model.labels_[rows[:, 0]])
    for start, stop in [(300, 301), (301, 310), (310, 400)]:  # two insertions, and a refit
        assert_exact_tree(model.partial_fit(X[start:stop]).tree_, matrix[:stop, :stop])
    assert model.tree_.audit(X).violating == 0


@pytest.mark.parametrize("metric", METRICS)
def test_a_saved_draft_is_verified_and_dask_agrees(metric, tmp_path):
    X = rows_for(metric, rows=1200)
    matrix = distances(X, metric, **ESTIMATES.get(metric, lambda X: {})(X))
    draft = spanlink.fit(X, metric, "approximate", effort=0)
    assert_real_tree(draft, matrix)
    draft.save(tmp_path / "draft.tree")
    loaded = spanlink.load(tmp_path / "draft.tree")
    assert loaded.metric_options == draft.metric_options
    assert_exact_tree(loaded.verify(X), matrix)
    assert_exact_tree(spanlink.fit(da.from_array(X, chunks=100), metric, min_samples=3), reachability(matrix, 3))


@pytest.mark.parametrize("metric", METRICS)
def test_the_papers_algorithms_and_deduplicate_take_them(metric):
    X = rows_for(metric)
    matrix = squareform(pdist(X, metric))
    assert_real_tree(spanlink.fit(X, metric, "hnsw-mst"), matrix)
    if metric not in ("braycurtis", "dice"):
        assert_exact_tree(spanlink.fit(X, metric, "vptree-hssl"), matrix)
    distance = np.median(prim(matrix)) * 1.001
    kept = np.unique(spanlink.deduplicate(X, metric, distance=distance)["survivor"])
    assert matrix[kept].min(axis=0).max() <= distance < squareform(matrix[kept][:, kept]).min()


@pytest.mark.parametrize("metric", ESTIMATES)
def test_the_command_keeps_the_estimate(metric, tmp_path):
    X, data, tree = rows_for(metric), tmp_path / "rows.npy", tmp_path / "rows.tree"
    np.save(data, X)
    ((name, estimate),) = ESTIMATES[metric](X).items()
    assert f"{metric}; {name} " in run("cluster", data, "-m", metric, "-t", tree).output
    np.testing.assert_allclose(spanlink.load(tree).metric_options[name], estimate, rtol=1e-9)
    assert facts("audit", tree, data)["violating"] == 0


@pytest.mark.parametrize("metric", ESTIMATES)
@pytest.mark.parametrize("shape", ["offset", "column scales", "row scales", "duplicates"])
@pytest.mark.parametrize("columns", [3, 20])
def test_estimates_survive_offsets_and_scales(metric, shape, columns):
    X = SHAPES[shape](np.random.default_rng(0), 600, columns)
    X[1::50] = X[::50] * (1 + 2.0**-48)
    assert_exact_tree(spanlink.fit(X, metric), squareform(pdist(X, metric)))


def test_vi_may_be_singular_or_not_symmetric():
    X = rows_for("mahalanobis", columns=5)
    X = np.column_stack([X, X[:, 0] - X[:, 1], np.ones(len(X))])
    for VI in (np.linalg.pinv(np.cov(X.T), 1e-10), np.eye(7) + np.eye(7, k=1)):
        assert_exact_tree(spanlink.fit(X, "mahalanobis", VI=VI), distances(X, "mahalanobis", VI=VI))


@pytest.mark.parametrize("metric", ["braycurtis", "canberra", "jensenshannon"])
@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**-140, 2.0**121, 2.0**1017])
def test_ratios_over_the_whole_float_range(metric, scale):
    X = np.random.default_rng(0).integers(0 if metric == "jensenshannon" else -99, 100, size=(200, 6)).astype(float)
    np.testing.assert_allclose(spanlink.fit(X * scale, metric).heights, prim(distances(X, metric)), rtol=1e-9)


@pytest.mark.parametrize(("metric", "height"), [("braycurtis", 1), ("dice", 1), ("canberra", 2)])
def test_rows_of_zeros_merge_at_zero(metric, height):
    assert spanlink.fit([[0, 0], [1, 2], [0, 0]], metric).heights.tolist() == [0, height]


def test_dice_takes_packed_bits_and_similarities():
    X = rows_for("dice")
    packed = spanlink.fit(np.packbits(X, axis=1), "dice", packed=True)
    np.testing.assert_array_equal(packed.linkage, spanlink.fit(X * -2.5, "dice").linkage)
    pair = np.arange(6) < np.array([[4], [6]])
    assert spanlink.fit(pair, "dice", min_similarity=0.8).cut(similarity=0.8).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("X", "metric", "options", "cause"),
    [
        ([[1, 2], [1, -1]], "jensenshannon", {}, "-1 at row 1, column 1"),
        ([[1, 2], [0, 0]], "jensenshannon", {}, "row 1 .* all zeros"),
        ([[1, 0.1], [2, 0.1], [4, 0.1]], "seuclidean", {}, "column 1 has no variance"),
        ([[1, 2]], "seuclidean", {}, "V takes at least 2 rows"),
        ([[1, 2], [np.nan, 0]], "seuclidean", {}, "NaN at row 1, column 0"),
        ([[1e200], [2]], "seuclidean", {}, "too large"),
        ([[1, 2]], "seuclidean", {"V": [1]}, "V is for 1 columns, but X has 2"),
        ([[1, 2]], "seuclidean", {"V": [1, 0]}, "above 0"),
        ([[1, 2]], "seuclidean", {"V": "wide"}, "one finite number for each column"),
        ([[1, 2], [3, 5]], "mahalanobis", {}, "VI takes at least 3 rows"),
        ([[1, 2], [2, 4], [4, 8]], "mahalanobis", {}, "singular"),
        ([[1, 2]], "mahalanobis", {"VI": [1, 2]}, "square matrix"),
        ([[1, 2]], "mahalanobis", {"VI": [[1, 2], [2, 1]]}, "positive semi-definite"),
        ([[1, 2]], "cosine", {"packed": True}, "belongs to 'jaccard' and 'dice'"),
    ],
)
def test_errors_name_their_cause(X, metric, options, cause):
    with pytest.raises(ValueError, match=cause):
        spanlink.fit(X, metric, **options)
