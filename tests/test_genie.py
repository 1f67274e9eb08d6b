import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, blobs, same_partition

import spanlink


def naive_genie(tree, n_clusters, threshold):
    labels, unused = np.arange(tree.n_rows), list(range(len(tree.edges)))
    for _ in range(tree.n_rows - n_clusters):
        counts, ends = np.bincount(labels), labels[tree.edges[unused]]
        sizes = counts[np.unique(ends)]
        gini = np.abs(sizes[:, None] - sizes).sum() / 2 / ((len(sizes) - 1) * sizes.sum())
        is_forced = gini > threshold and tree.heights[unused[0]] > 0
        choice = counts[ends].min(axis=1).argmin() if is_forced else 0
        labels[labels == ends[choice, 0]] = ends[choice, 1]
        del unused[choice]
    return labels


@given(
    st.integers(0, 10**6),
    st.sampled_from(["noise", "blobs", "ties", "duplicates", "chain"]),
    st.sampled_from([None, 0.15, 0.5]),
)
def test_equals_the_naive_method_on_trees_and_forests(seed, shape, max_distance):
    rng = np.random.default_rng(seed)
    tree = spanlink.fit(SHAPES[shape](rng, 70, 2), max_distance=max_distance)
    for threshold in (0, 0.1, 0.3, 0.6):
        for count in (tree.n_components, min(tree.n_components + 4, 70), rng.integers(tree.n_components, 71)):
            labels = tree.genie(count, gini_threshold=threshold)
            assert labels.max() + 1 == count
            assert same_partition(labels, naive_genie(tree, count, threshold))


@pytest.mark.parametrize("seed", range(3))
def test_equals_genieclust(seed):
    genieclust = pytest.importorskip("genieclust")
    X = blobs(np.random.default_rng(seed), 1000, 5, spread=0.5)
    tree = spanlink.fit(X)
    for count in (2, 5, 40):
        for threshold in (0.1, 0.3, 0.7):
            theirs = genieclust.Genie(count, gini_threshold=threshold).fit_predict(X)
            assert same_partition(tree.genie(count, gini_threshold=threshold), theirs)


def test_an_outlier_does_not_get_a_cluster_of_its_own():
    tree = spanlink.fit(np.r_[0:20, 25:45, 1000][:, None])
    assert np.bincount(tree.genie(2)).tolist() == [20, 21]
    assert (tree.genie(2, gini_threshold=1) == tree.cut(2)).all()


def test_one_row_and_bad_arguments():
    tree = spanlink.fit([[1.0]])
    assert tree.genie(1).tolist() == [0]
    with pytest.raises(ValueError, match="n_clusters"):
        tree.genie(2)
    with pytest.raises(ValueError, match="gini_threshold"):
        tree.genie(1, gini_threshold=2)
