"""The fold and the comparison of trees, against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES
from scipy.cluster.hierarchy import cophenet, linkage

import spanlink
from spanlink.tree.comparison import compare
from spanlink.tree.dendrogram import linkage_edges
from spanlink.tree.fold import Edges, Forest

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.sampled_from(["noise", "blobs", "ties", "duplicates", "chain"]), st.integers(30, 200))
def test_the_correlation_is_pearsons_over_all_pairs(seed, shape, rows):
    X = SHAPES[shape](np.random.default_rng(seed), rows, 4)
    tree, other = spanlink.fit(X), linkage(X[:, :3], "complete")
    expected = np.corrcoef(cophenet(tree.linkage), cophenet(other))[0, 1]
    np.testing.assert_allclose(spanlink.cophenetic_correlation(tree, other), expected, atol=1e-9)


def test_flat_trees_have_no_correlation():
    line = spanlink.fit(np.arange(5)[:, None])
    assert np.isnan(spanlink.cophenetic_correlation(line, line))


def test_the_other_quality_figures():
    X = np.random.default_rng(0).normal(size=(150, 3))
    tree, reference = linkage(X * [1, 1, 1.04], "single"), linkage(X, "single")
    result = compare(linkage_edges(tree), linkage_edges(reference))
    assert result.excess_weight == pytest.approx(tree[:, 2].sum() / reference[:, 2].sum() - 1)
    assert result.share_too_high == pytest.approx(np.mean(cophenet(tree) > 1.01 * cophenet(reference)), abs=0.01)


@pytest.mark.parametrize(
    "matrix",
    [
        [[0, 1, 1, 2]],
        [[0, 1, 1], [2, 3, 2]],
        [[0, 0, 1, 2], [2, 3, 2, 3]],
        [[0, 3, 1, 2], [1, 2, 2, 3]],
        [[0, 1, 1, 2], [2, 99, 2, 3]],
        [[0, 1.5, 1, 2], [2, 3, 2, 3]],
        [[0, 1, 2, 2], [2, 3, 1, 3]],
        [[0, 1, -1, 2], [2, 3, 1, 3]],
        [[0, np.nan, 1, 2], [2, 3, np.inf, 3]],
    ],
)
def test_an_invalid_matrix_is_an_error(matrix):
    with pytest.raises(ValueError, match=r"linkage matrix|2 and 3 rows"):
        spanlink.cophenetic_correlation(matrix, spanlink.fit([[0], [1], [3]]))


@given(seeds)
def test_the_fold_is_kruskal_in_a_total_order_however_edges_arrive(seed):
    rng = np.random.default_rng(seed)
    ends = rng.integers(60, size=(400, 2)).astype(np.int32)
    weights = rng.integers(3, size=400) + rng.integers(3, size=400) * 2.0**-50
    expected, labels = [], np.arange(60)
    for weight, i, j in sorted(zip(weights, ends.min(axis=1), ends.max(axis=1), strict=True)):
        if labels[i] != labels[j]:
            labels[labels == labels[j]] = labels[i]
            expected.append((weight, i, j))
    forest = Forest(60)
    for part in np.array_split(rng.permutation(400), rng.integers(1, 6)):
        forest.add(Edges(ends[part], weights[part]))
        edges = forest.edges
    assert list(zip(edges.weights, *edges.ends.T, strict=True)) == expected
