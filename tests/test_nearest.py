"""``nearest`` against a sorted matrix of all distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, assert_exact_tree, distances, reachability
from scipy import sparse
from scipy.spatial.distance import cdist

import spanlink


def assert_nearest(found, matrix, k, are_ties_exact, atol=0.0):
    lengths, rows = found
    expected = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    np.testing.assert_allclose(lengths, np.take_along_axis(matrix, expected, 1), rtol=1e-9, atol=atol)
    np.testing.assert_allclose(lengths, np.take_along_axis(matrix, rows, 1), rtol=1e-9, atol=atol)
    assert (np.diff(np.sort(rows), axis=1) > 0).all()
    if are_ties_exact:
        np.testing.assert_array_equal(rows, expected)


def without_self(matrix):
    return matrix + np.diag(np.full(len(matrix), np.inf))


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(list(SHAPES)),
    st.sampled_from(["euclidean", "cosine", "cityblock", "chebyshev"]),
    st.sampled_from([3, 24]),
    st.sampled_from([1, 7, 90]),
)
def test_equals_the_sorted_distances(seed, shape, metric, columns, k):
    X, queries = np.split(SHAPES[shape](np.random.default_rng(seed), 1300, columns), [1100])
    checks = (k, metric != "cosine" and shape in ("noise", "ties", "duplicates"), 1e-12 * (metric == "cosine"))
    assert_nearest(spanlink.nearest(X, None, k, metric), without_self(distances(X, metric)), *checks)
    assert_nearest(spanlink.nearest(X, queries, k, metric), cdist(queries, X, metric), *checks)


@pytest.mark.parametrize("k", [1, 20])
@pytest.mark.parametrize(
    ("metric", "kind"),
    [("hamming", np.asarray), ("jaccard", np.asarray), ("jaccard", sparse.csr_array), ("euclidean", sparse.csr_array)],
)
def test_ties_go_to_the_first_row(metric, kind, k):
    X, queries = np.split(np.random.default_rng(0).random((2200, 300)) < 0.01, [2000])
    assert_nearest(spanlink.nearest(kind(X), None, k, metric), without_self(distances(X, metric)), k, True)
    assert_nearest(spanlink.nearest(kind(X), kind(queries), k, metric), cdist(queries, X, metric), k, True)


def test_a_matrix_and_a_function():
    X = np.random.default_rng(1).normal(size=(300, 5))
    matrix = distances(X, "cityblock")
    assert_nearest(spanlink.nearest(matrix, k=4, metric="precomputed"), without_self(matrix), 4, True)
    assert_nearest(spanlink.nearest(X, k=4, metric=lambda a, b: np.abs(a - b).sum()), without_self(matrix), 4, True)


def test_every_row_can_be_asked_for_but_no_more():
    X = np.random.default_rng(2).normal(size=(40, 20))
    assert_nearest(spanlink.nearest(X, k=39), without_self(distances(X)), 39, True)
    assert_nearest(spanlink.nearest(X, X[:3], k=40), distances(X)[:3], 40, True)
    with pytest.raises(ValueError, match="k is 40, but X has only 39 other rows"):
        spanlink.nearest(X, k=40)
    with pytest.raises(ValueError, match="no option 'effort'"):
        spanlink.nearest(X, effort=1)


@pytest.mark.parametrize("algorithm", ["exact", "approximate", "vptree-hssl"])
def test_core_distances_for_a_large_min_samples(algorithm):
    X = SHAPES["duplicates"](np.random.default_rng(3), 2400, 20)
    assert_exact_tree(spanlink.fit(X, algorithm=algorithm, min_samples=400), reachability(distances(X), 400))
