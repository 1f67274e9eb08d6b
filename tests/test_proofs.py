"""What is called proven must be: exact_above, exact_below and verify, on trees made bad on purpose."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_real_tree, blobs, distances, prim, reachability
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform
from searches import badly_drafted

import spanlink

pytestmark = pytest.mark.usefixtures("small_units")
seeds = st.integers(0, 2**32 - 1)


def clustered(seed, rows=2400):
    rng = np.random.default_rng(seed)
    return blobs(rng, rows, 20, rng.integers(1, 12), rng.choice([1e-5, 0.05, 0.4]))


def assert_same_cuts(tree, exact, heights):
    for height in heights:
        np.testing.assert_array_equal(tree.cut(distance=height), exact.cut(distance=height))


@given(seeds, st.integers(1, 4), st.floats(5.5, 8))
def test_exact_above_is_a_proof(seed, min_samples, log_budget):
    X = clustered(seed)
    tree, exact = (
        badly_drafted(X, "euclidean", min_samples, seed, 10**log_budget).tree,
        spanlink.fit(X, min_samples=min_samples),
    )
    assert (tree.heights >= exact.heights).all()
    np.testing.assert_array_equal(*(each.heights[each.heights > tree.exact_above] for each in (tree, exact)))
    assert_same_cuts(tree, exact, [tree.exact_above, *exact.heights[exact.heights >= tree.exact_above][:3]])


@given(seeds, st.integers(1, 3), st.floats(0, 0.05))
def test_approximate_trees_are_real_and_say_so(seed, min_samples, effort):
    X = clustered(seed)
    tree = spanlink.fit(X, algorithm="approximate", effort=effort, min_samples=min_samples)
    exact = spanlink.fit(X, min_samples=min_samples)
    if min_samples == 1:
        assert_real_tree(tree, distances(X))
    assert (tree.heights >= exact.heights).all()
    assert ("approximate" in repr(tree)) == (not tree.is_exact)
    assert_same_cuts(tree, exact, [tree.exact_above])


@given(seeds, st.integers(1, 3), st.floats(0.1, 0.999))
def test_verify_proves_either_end_or_all(seed, min_samples, share):
    X = clustered(seed, 1300)
    tree, exact = badly_drafted(X, "euclidean", min_samples, seed, 0).tree, spanlink.fit(X, min_samples=min_samples)
    height = np.quantile(exact.heights, share)
    top, bottom = tree.verify(X, above=height), tree.verify(X, below=height)
    assert (top.exact_above, bottom.exact_below) == (height, height)
    assert_same_cuts(top, exact, [height, *exact.heights[exact.heights >= height][-5:]])
    assert_same_cuts(bottom, exact, [height, *exact.heights[exact.heights <= height][::200]])
    for whole in (tree.verify(X), top.verify(X, below=height)):
        assert whole.is_exact
        np.testing.assert_array_equal(whole.heights, exact.heights)


def test_verify_and_audit_refuse_other_data():
    X = clustered(0, 100)
    tree = spanlink.fit(X)
    for check in (tree.verify, tree.audit):
        with pytest.raises(ValueError, match="not the data"):
            check(X[::-1])


def violating_rows(tree, matrix):
    return (matrix < squareform(cophenet(tree.linkage)) * (1 - 1e-12)).any(axis=1)


@pytest.mark.parametrize("min_samples", [1, 4])
@pytest.mark.parametrize("is_random", [False, True])
def test_an_audit_of_every_row_counts_the_violating_rows(min_samples, is_random):
    X = np.random.default_rng(8).normal(size=(1500, 30))
    tree = spanlink.fit(X, algorithm="approximate", effort=0, min_samples=min_samples)
    tree = badly_drafted(X, "euclidean", min_samples, 8, 0).tree if is_random else tree
    audit = tree.audit(X, sample_size=len(X))
    assert audit.violating == violating_rows(tree, reachability(distances(X), min_samples)).sum() > 0
    assert 0 < audit.median_error <= audit.largest_error < 1
    assert "bounds neither" in str(audit)
    assert tree.verify(X).audit(X).violating == 0


def test_the_audits_interval_covers_the_true_share():
    X = np.random.default_rng(9).normal(size=(1500, 3)) @ np.random.default_rng(9).normal(size=(3, 20))
    noisy = spanlink.fit(X + np.random.default_rng(9).normal(size=X.shape) * 0.02).edges
    lengths = distances(X)[tuple(noisy.T)]
    tree = dataclasses.replace(spanlink.fit(X), edges=noisy[np.argsort(lengths)], heights=np.sort(lengths))
    assert tree.heights.sum() > prim(distances(X)).sum()
    share = violating_rows(tree, distances(X)).mean()
    audits = [tree.audit(X, sample_size=60, confidence=0.9, random_state=seed) for seed in range(200)]
    assert 0.88 <= np.mean([audit.low <= share <= audit.high for audit in audits]) < 1
