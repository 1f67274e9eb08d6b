"""What helps to choose a threshold: the preview of several cuts, and each cluster's radius."""

import numpy as np
import pytest
from reference import SHAPES
from scipy.spatial.distance import cdist

import spanlink


@pytest.mark.parametrize("shape", ["noise", "ties", "duplicates"])
@pytest.mark.parametrize("max_distance", [None, 0.2345])
def test_the_levels_describe_the_cuts(shape, max_distance):
    X = SHAPES[shape](np.random.default_rng(0), 200, 3)
    tree, distances = spanlink.fit(X, max_distance=max_distance), cdist(X, X)
    for threshold, n_clusters, largest, singletons, pairs in tree.preview():
        sizes = np.bincount(tree.cut(distance=threshold))
        assert (n_clusters, largest, singletons) == (len(sizes), sizes.max(), (sizes == 1).sum())
        longest = tree.heights[tree.heights <= threshold][::-1][:3]
        assert [distances[i, j] for i, j, _ in pairs] == pytest.approx(longest)
        assert [pair.height for pair in pairs] == longest.tolist()


def test_the_usual_levels_are_round_and_spread_over_the_tree():
    tree = spanlink.fit(np.cumsum(np.arange(1001) * 1.01)[:, None])
    assert [level.threshold for level in tree.preview()] == [2.1, 4.1, 12, 32, 110, 260, 510, 760, 920]
    assert spanlink.fit([[1]]).preview() == [(0, 1, 1, 1, [])]


def test_levels_can_be_similarities():
    tree = spanlink.fit([[5, 0], [4, 3], [0, -1]], "cosine")
    assert tree.preview(similarity=[0.9, 0.8]) == [(0.9, 3, 1, 3, []), (0.8, 2, 2, 1, [(0, 1, pytest.approx(0.2))])]
    assert tree.preview(distance=1, n_pairs=0) == [(1, 1, 3, 0, [])]
    with pytest.raises(ValueError, match="not both"):
        tree.preview(distance=0.1, similarity=0.9)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_the_radius_reaches_the_member_farthest_from_the_representative(metric):
    rows = SHAPES["duplicates"](np.random.default_rng(0), 200, 3)
    distances = cdist(rows, rows)
    X = distances if metric == "precomputed" else rows
    tree = spanlink.fit(X, metric, min_samples=3)
    labels = tree.cut(12, min_cluster_size=8)
    labels[labels >= 0] *= 3
    table = tree.summary(labels, X)
    pairs = zip(table["representative"], table["label"], strict=True)
    assert table["radius"] == pytest.approx([distances[row, labels == label].max() for row, label in pairs])
    assert table["radius"].max() > 0
    assert "radius" not in tree.summary(labels)
    with pytest.raises(ValueError, match="not the data that this tree was fitted on"):
        tree.summary(labels, 2 * X)
