"""Sparse rows, distance matrices and graphs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, assert_exact_tree, distances, prim, reachability
from scipy import sparse
from scipy.cluster.hierarchy import linkage as scipy_linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import kneighbors_graph

import spanlink
from spanlink.runtime.workers import Workers
from spanlink.space.inputs import open_space

SEEDS, ROWS, MIN_SAMPLES = st.integers(0, 2**32), st.integers(3, 250), st.sampled_from([1, 1, 3])
SPARSE_METRICS = pytest.mark.parametrize("metric", ["cosine", "euclidean", "jaccard"])


def thinned(rng, X, density):
    kept = rng.random(X.shape) < density
    kept[np.arange(len(X)), rng.integers(X.shape[1], size=len(X))] = True
    return X * kept


def dense_distances(X, metric):
    return distances(X != 0 if metric == "jaccard" else X, metric)


@SPARSE_METRICS
@given(SEEDS, ROWS, st.integers(1, 300), st.sampled_from(sorted(SHAPES)), st.sampled_from([0, 0.05, 1]), MIN_SAMPLES)
def test_sparse_rows_equal_scipy_on_dense(metric, seed, rows, columns, shape, density, min_samples):
    rng = np.random.default_rng(seed)
    X = thinned(rng, SHAPES[shape](rng, rows, columns), density)
    tree = spanlink.fit(sparse.csr_array(X), metric, min_samples=min_samples)
    assert_exact_tree(tree, reachability(dense_distances(X, metric), min_samples), atol=1e-14 * (metric == "cosine"))


@SPARSE_METRICS
def test_a_billion_columns_that_wrap_onto_each_other(metric):
    rng = np.random.default_rng(0)
    X = thinned(rng, rng.normal(size=(1500, 200)), 0.04)
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array((narrow.data, narrow.indices * 2**12 * 1201, narrow.indptr), (len(X), 10**9))
    draft = spanlink.fit(wide, metric, "approximate", effort=0)
    matrix = dense_distances(X, metric)
    assert draft.heights.sum() > prim(matrix).sum() * (1 + 1e-9)  # so verify has something to mend
    assert_exact_tree(draft.verify(wide), matrix, atol=1e-14)
    with Workers() as workers:
        old = open_space(narrow[:1000], metric, {}, workers)
        new = old.adopt(X[1000:], workers)
        expected = matrix[1000 + new.source[:2], old.source[[5, 6]]]
        np.testing.assert_allclose(new.distances(np.array([[0, 5], [1, 6]]), workers, old), expected)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_sparse_rows_at_the_ends_of_the_float_range(metric, scale):
    rng = np.random.default_rng(0)
    X = thinned(rng, rng.uniform(1, 2, size=(100, 20)), 0.2)
    heights = spanlink.fit(sparse.csr_array(X * scale), metric).heights
    np.testing.assert_allclose(
        heights / (scale if metric == "euclidean" else 1), prim(distances(X, metric)), atol=1e-14
    )


def test_untidy_sparse_rows_are_read_as_scipy_reads_them_and_left_alone():
    X = sparse.csr_matrix(([1.0, 0.0, 2.0, 2.0, 4.0, 1.0], [2, 0, 1, 1, 1, 2], [0, 4, 6, 6]), (3, 3))
    before = X.data.copy(), X.indices.copy()
    assert spanlink.fit(X, "jaccard").heights.tolist() == [0, 1]
    assert spanlink.fit(X.tocoo()).heights.tolist() == [0, 17**0.5]
    np.testing.assert_array_equal((X.data, X.indices), before)
    assert spanlink.fit(sparse.csr_array((3, 2))).heights.tolist() == [0, 0]


@given(SEEDS, ROWS, st.sampled_from(["ties", "duplicates", "row scales"]), MIN_SAMPLES)
def test_matrices_need_not_be_metric(seed, rows, shape, min_samples):
    condensed = np.abs(SHAPES[shape](np.random.default_rng(seed), rows * (rows - 1) // 2, 1)[:, 0] - 1)
    square = squareform(condensed)
    trees = [spanlink.fit(X, "precomputed", min_samples=min_samples) for X in (condensed, square, square.T)]
    for tree in trees:
        assert_exact_tree(tree, reachability(square, min_samples))
        assert tree.checksum == trees[0].checksum


@pytest.mark.parametrize("shape", ["blobs", "chain", "ties"])
@pytest.mark.parametrize(("min_samples", "ceiling"), [(1, np.inf), (1, 1), (5, np.inf)])
def test_matrices_of_sorted_rows_that_need_many_folds(shape, min_samples, ceiling):
    X = SHAPES[shape](np.random.default_rng(0), 1500, 8)
    square = distances(X[X[:, 0].argsort()]).astype(np.float32)
    heights = prim(reachability(square, min_samples))
    trees = [
        spanlink.fit(square, "precomputed", min_samples=min_samples, max_distance=ceiling, n_jobs=n) for n in (1, 3)
    ]
    np.testing.assert_array_equal(trees[0].heights, heights[heights <= ceiling])
    np.testing.assert_array_equal(trees[0].edges, trees[1].edges)


def test_linkage_reads_one_dimension_as_condensed():
    condensed = pdist(np.random.default_rng(0).normal(size=(1200, 5)))
    np.testing.assert_array_equal(spanlink.linkage(condensed, "single", "cosine"), scipy_linkage(condensed))
    assert spanlink.linkage([3, 1, 2]).tolist() == [[0, 2, 1, 2], [1, 3, 2, 3]]
    forest = spanlink.fit(condensed, "precomputed", "hnsw-mst", max_degree=4, ef_construction=4, max_distance=0.6)
    heights = scipy_linkage(condensed)[:, 2]
    np.testing.assert_array_equal(forest.verify(squareform(condensed)).heights, heights[heights <= 0.6])
    with pytest.raises(ValueError, match="not the data"):
        forest.verify(condensed[::-1])


@given(SEEDS, st.integers(3, 60), st.sampled_from([0, 0.02, 0.3]), MIN_SAMPLES, st.sampled_from([1, 5]))
def test_graphs_give_the_forest_of_their_stored_values(seed, count, density, min_samples, ceiling):
    rng = np.random.default_rng(seed)
    rows, columns = np.nonzero(rng.random((count, count)) < density)
    lengths = rng.integers(4, size=len(rows)).astype(float)
    matrix = np.full((count, count), np.inf)
    matrix[rows, columns] = lengths
    matrix = np.minimum(matrix, matrix.T)
    np.fill_diagonal(matrix, 0)
    graph = sparse.coo_array((lengths, (rows, columns)), (count, count))
    tree = spanlink.fit(graph, "precomputed", min_samples=min_samples, max_distance=ceiling)
    weights = reachability(matrix, min_samples)
    heights = prim(weights)
    np.testing.assert_array_equal(tree.heights, heights[heights <= ceiling])
    np.testing.assert_array_equal(tree.heights, weights[tuple(tree.edges.T)])
    assert tree.verify(graph.tocsc()).is_exact


@pytest.mark.parametrize("diagonal", [False, True])
def test_hdbscan_counts_the_stored_values_of_a_graph_as_scikit_learn_does(diagonal):
    X = np.random.default_rng(0).normal(size=(120, 2)) + 6 * (np.arange(120) // 40)[:, None]
    square = distances(X)
    rows, columns = np.nonzero((square < 7) & (diagonal | (square > 0)))
    graph = sparse.csr_matrix((square[rows, columns], (rows, columns)))
    ours, theirs = (kind(10, 4, metric="precomputed", copy=True).fit(graph) for kind in (spanlink.HDBSCAN, HDBSCAN))
    np.testing.assert_array_equal(ours.tree_.heights, theirs._single_linkage_tree_["value"])
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1


def test_hdbscan_refuses_a_graph_with_part_of_a_diagonal():
    with pytest.raises(ValueError, match="only 1 of its 3 rows"):
        spanlink.HDBSCAN(2, metric="precomputed").fit(sparse.csr_array([[1e-9, 1, 2], [1, 0, 3], [2, 3, 0]]))


@pytest.mark.parametrize("huge", [np.s_[0, 9], np.s_[0, 1:], np.s_[:25, 25:]])
@pytest.mark.parametrize(("place", "cause"), [((30, 31), "not symmetric"), ((30, 30), "not similarities")])
def test_huge_distances_hide_no_fault_of_a_matrix(huge, place, cause):
    square = distances(np.random.default_rng(0).normal(size=(50, 3)))
    square[huge] = square.T[huge] = 1e12
    assert_exact_tree(spanlink.fit(square, "precomputed"), square)
    square[place] += 0.1
    with pytest.raises(ValueError, match=cause):
        spanlink.fit(square, "precomputed")


@pytest.mark.parametrize("offset", [0, 20])
def test_distances_rounded_to_below_zero_count_as_zero(offset):
    X = np.tile(np.random.default_rng(0).normal(offset, size=(40, 30)).astype(np.float32), (2, 1))
    square = 1 - cosine_similarity(X)
    assert square.diagonal().min() < 0
    assert np.triu(square, 1).min() < 0
    upper = np.triu(square, 1).clip(min=0)
    for model in (spanlink.SingleLinkage(40, metric="precomputed"), spanlink.HDBSCAN(2, 1, metric="precomputed")):
        assert_exact_tree(model.fit(square).tree_, upper + upper.T)
    model = spanlink.SingleLinkage(40, metric="precomputed").fit(square)
    assert model.predict(square).tolist() == 2 * list(range(40))
    assert spanlink.fit(sparse.csr_array(square), "precomputed").heights.min() == 0


def test_a_disconnected_graph_can_be_cut():
    X = np.random.default_rng(0).normal(size=(60, 2)) + 100 * (np.arange(60) // 20)[:, None]
    graph = kneighbors_graph(X, 10, mode="distance")
    forest = spanlink.fit(graph, "precomputed", min_samples=3)
    assert forest.n_components == 3
    np.testing.assert_array_equal(forest.cut(distance=np.inf), np.arange(60) // 20)
    assert len(set(forest.cut(n_clusters=5))) == 5
    with pytest.raises(ValueError, match="forest of 3 components"):
        spanlink.linkage(graph, metric="precomputed")


@pytest.mark.parametrize(
    ("X", "metric", "options", "cause"),
    [
        (sparse.csr_array([[1.0], [0.0]]), "cosine", {}, "row 1 of X is all zeros"),
        (sparse.csr_array([[0, 0], [0, np.nan]]), "euclidean", {}, "NaN at row 1, column 1"),
        (sparse.csr_array([[1.0]]), "cityblock", {}, "sparse rows work under cosine, euclidean, jaccard"),
        (sparse.csr_array([[1j]]), "euclidean", {}, "real numbers"),
        (np.ones(4), "precomputed", {}, r"n\(n-1\)/2"),
        (np.ones((2, 3)), "precomputed", {}, "square"),
        (np.array([1.0, -1.0, 1.0]), "precomputed", {}, "rows 0 and 2 is -1"),
        (np.array([1.0, 1.0, np.nan]), "precomputed", {"ids": "abc"}, "rows 'b' and 'c' is nan"),
        (np.array([[0, 1.0], [2, 0]]), "precomputed", {}, "not symmetric"),
        (np.array([[1, 0.5], [0.5, 1]]), "precomputed", {}, "not similarities"),
        (sparse.csr_array([[0, -1.0], [0, 0]]), "precomputed", {}, "rows 0 and 1 is -1"),
        (sparse.csr_array((2, 3)), "precomputed", {}, "square"),
        (sparse.csr_array((2, 2)), "precomputed", {"algorithm": "hnsw-mst"}, "every pair"),
        (sparse.bsr_array(np.ones((2, 2))), "precomputed", {}, "pads with zeros"),
        (sparse.csr_array(np.eye(3, k=1)), "precomputed", {"min_samples": 3}, "fewer for rows 0 and 2"),
    ],
)
def test_errors_name_their_cause(X, metric, options, cause):
    with pytest.raises(ValueError, match=cause):
        spanlink.fit(X, metric, **options)
