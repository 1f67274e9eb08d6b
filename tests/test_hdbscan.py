import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, assert_exact_tree, blobs, distances, reachability, same_partition
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import HDBSCAN

import spanlink

seeds = st.integers(0, 10**6)
NAMES = ("cluster_selection_method", "cluster_selection_epsilon", "max_cluster_size", "allow_single_cluster")
GRID = [
    dict(zip(NAMES, values, strict=True))
    for values in itertools.product(("eom", "leaf"), (0.0, 0.15, 0.4, 50.0), (None, 30), (False, True))
]


def assert_same_clusters(a, b):
    assert ((a == -1) == (b == -1)).all()
    assert same_partition(a, b)


def scikit_learns_fits(X, size, min_samples):
    for options in GRID:
        try:
            yield options, HDBSCAN(size, min_samples, copy=True, **options).fit(X)
        except TypeError:
            # Under NumPy 2.4, scikit-learn 1.9 fails wherever epsilon joins clusters. The naive reference covers that.
            assert options["cluster_selection_epsilon"]


@pytest.mark.parametrize("seed", range(6))
def test_equals_scikit_learn_where_no_heights_tie(seed):
    X = blobs(np.random.default_rng(seed), 120, 2, clusters=1 + seed, spread=0.25)
    tree = spanlink.fit(X)
    for size in (2, 7, 40):
        for options, theirs in scikit_learns_fits(X, size, 1):
            ours = tree.hdbscan_details(size, **options)
            assert_same_clusters(ours.labels, theirs.labels_)
            np.testing.assert_allclose(ours.probabilities, theirs.probabilities_, atol=1e-9)


@pytest.mark.parametrize("min_samples", [3, 8])
def test_equals_scikit_learn_under_mutual_reachability(min_samples):
    X = blobs(np.random.default_rng(0), 300, 8, clusters=4)
    tree = spanlink.fit(X, min_samples=min_samples)
    assert_exact_tree(tree, reachability(distances(X), min_samples))
    for options, theirs in scikit_learns_fits(X, 25, min_samples):
        assert_same_clusters(tree.hdbscan(25, **options), theirs.labels_)


def naive_hdbscan(matrix, least, epsilon):
    """Excess of mass and GLOSH, from the components of the whole graph just below each distance."""
    scores = np.zeros(len(matrix))

    def grow(rows, birth):
        is_joined = False
        members, stability, best, chosen, densest, shed = rows, 0.0, 0.0, [], 0.0, {}
        for height in np.unique(matrix[np.ix_(rows, rows)])[::-1]:
            parts = connected_components(matrix[np.ix_(rows, rows)] < height)[1]
            if parts.max() == 0:
                continue
            large = [rows[parts == part] for part in np.flatnonzero(np.bincount(parts) >= least)]
            densest = 1 / height
            shed |= dict.fromkeys(rows[np.bincount(parts)[parts] < least], densest)
            stability += (len(rows) - (len(large[0]) if len(large) == 1 else 0)) * (densest - birth)
            if len(large) == 1:
                rows = large[0]
                continue
            is_joined = bool(large) and height < epsilon
            for child in large:
                child_best, child_chosen, child_densest = grow(child, 1 / height)
                best, chosen, densest = best + child_best, chosen + child_chosen, max(densest, child_densest)
            break
        scores[list(shed)] = 1 - np.array(list(shed.values())) / densest
        is_chosen = birth and (is_joined or stability * (1 + 1e-10) >= best)
        return max(stability, best), [members] if is_chosen else chosen, densest

    labels = np.full(len(matrix), -1)
    for label, rows in enumerate(grow(np.arange(len(matrix)), 0.0)[1]):
        labels[rows] = label
    return labels, scores


@given(seeds, st.integers(1, 4), st.integers(2, 6), st.sampled_from([0, 2.5, 3.5]))
def test_equals_the_definition_with_ties_condensed_together(seed, min_samples, least, epsilon):
    X = np.unique(np.rint(blobs(np.random.default_rng(seed), 50, 2, spread=0.3) * 8), axis=0)
    labels, scores = naive_hdbscan(reachability(distances(X), min_samples), least, epsilon)
    found = spanlink.fit(X, min_samples=min_samples).hdbscan_details(least, cluster_selection_epsilon=epsilon)
    assert_same_clusters(found.labels, labels)
    np.testing.assert_allclose(found.outlier_scores, scores, atol=1e-9)


@given(seeds, st.sampled_from(GRID), st.integers(1, 5))
def test_the_order_of_tied_rows_does_not_matter(seed, options, min_samples):
    rng = np.random.default_rng(seed)
    X, order = np.rint(blobs(rng, 150, 2, spread=0.3) * 8) / 8, rng.permutation(150)
    first, second = (
        spanlink.fit(rows, min_samples=min_samples).hdbscan_details(4, **options) for rows in (X, X[order])
    )
    assert_same_clusters(first.labels[order], second.labels)
    np.testing.assert_array_equal(first.probabilities[order], second.probabilities)


@given(seeds, st.sampled_from(GRID), st.sampled_from([1, 2, 3, 9, 200]), st.sampled_from([1, 6]))
def test_copies_share_labels_and_get_finite_strengths(seed, options, rows, min_samples):
    X = SHAPES["duplicates"](np.random.default_rng(seed), rows, 2)
    found = spanlink.fit(X, min_samples=min(rows, min_samples)).hdbscan_details(3, **options)
    _, firsts, copies = np.unique(X, axis=0, return_index=True, return_inverse=True)
    assert (found.labels == found.labels[firsts][copies.ravel()]).all()
    for values in (found.probabilities, found.outlier_scores):
        assert ((values >= 0) & (values <= 1)).all()


def test_copies_do_not_make_every_other_row_an_outlier():
    X = np.append(np.zeros(5), np.r_[1:4, 100:106])[:, None]
    found = spanlink.fit(X).hdbscan_details(5)
    assert (found.probabilities == 1).all()
    assert (found.outlier_scores == 0).all()


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_the_scale_does_not_matter(scale):
    X = blobs(np.random.default_rng(1), 100, 2)
    assert (spanlink.fit(X * scale).hdbscan() == spanlink.fit(X).hdbscan()).all()


def test_a_forests_components_split_from_the_root():
    X = np.r_[0:5, 100:105, 107, 500][:, None]
    tree = spanlink.fit(X, max_distance=10)
    found = tree.hdbscan_details(4)
    assert found.labels.tolist() == [0] * 5 + [1] * 6 + [-1]
    assert found.outlier_scores[-1] == 1
    assert tree.hdbscan(4, assign_noise=True)[-1] == -1
    assert (spanlink.fit(X, max_distance=0.5).hdbscan(4, allow_single_cluster=True) == -1).all()
    assert spanlink.fit(X[5:], max_distance=10).hdbscan(
        4, allow_single_cluster=True, cluster_selection_epsilon=np.inf
    ).tolist() == [0] * 6 + [-1]


def test_assigned_noise_keeps_its_zero_strength():
    found = spanlink.fit(np.r_[0:5, 20:25, 100][:, None]).hdbscan_details(4, assign_noise=True)
    assert (found.labels[-1], found.probabilities[-1]) == (1, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"min_cluster_size": 1},
        {"cluster_selection_method": "best"},
        {"cluster_selection_epsilon": -1},
        {"max_cluster_size": 0},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        spanlink.fit([[0], [1]]).hdbscan(**options)
