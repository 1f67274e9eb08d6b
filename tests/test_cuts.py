import copy
import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, blobs, distances, same_partition
from scipy.cluster.hierarchy import cophenet, fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

import spanlink

seeds = st.integers(0, 10**6)
shapes = st.sampled_from(["noise", "blobs", "ties", "duplicates", "chain"])


def on_a_line(*places, **keywords):
    return spanlink.fit(np.array(places, float)[:, None], **keywords)


@given(seeds, shapes)
def test_distance_cuts_equal_scipys(seed, shape):
    rng = np.random.default_rng(seed)
    X = SHAPES[shape](rng, 60, 3)
    tree = spanlink.fit(X)
    levels = rng.choice(tree.heights, 3) * (1 + 1e-12)
    columns = tree.cut(distance=levels)
    assert columns.shape == (60, 3)
    for level, labels in zip(levels, columns.T, strict=True):
        assert same_partition(labels, fcluster(linkage(X, "single"), level, "distance"))
        assert (np.diff(np.unique(labels, return_index=True)[1]) > 0).all()


def test_every_count_is_met_even_inside_ties():
    tree = on_a_line(*range(12))
    assert (tree.cut(range(1, 13)).max(axis=0) + 1).tolist() == list(range(1, 13))


def test_a_pair_on_the_boundary_merges():
    assert spanlink.fit([[0, 0], [3, 4], [30, 40]]).cut(distance=5).tolist() == [0, 0, 1]


def test_similarity_is_inclusive():
    tree = spanlink.fit([[5, 0, 0], [4, 3, 0], [0, 0, 1]], "cosine")
    assert tree.cut(similarity=[0.8, 0.8 + 1e-12, 0, -1]).T.tolist() == [[0, 0, 1], [0, 1, 2], [0, 0, 0], [0, 0, 0]]


def test_every_tanimoto_ratio_merges_at_its_own_value():
    for union in (5, 10, 20, 100):
        for shared in range(1, union, 1 + union // 25):
            tree = spanlink.fit(np.arange(100) < np.array([[shared], [union]]), "jaccard")
            assert tree.cut(similarity=[shared / union, shared / union + 1e-9]).T.tolist() == [[0, 0], [0, 1]]


def test_small_clusters_become_noise_and_can_be_assigned():
    tree = on_a_line(20, 0, 1, 2, 5, 30, 31, 32)
    assert tree.cut(distance=1, min_cluster_size=2).tolist() == [-1, 0, 0, 0, -1, 1, 1, 1]
    assert tree.cut(distance=1, min_cluster_size=2, assign_noise=True).tolist() == [1, 0, 0, 0, 0, 1, 1, 1]
    assert (tree.cut(distance=1, min_cluster_size=9, assign_noise=True) == -1).all()


@given(seeds)
def test_noise_joins_a_cluster_at_its_least_cophenetic_distance(seed):
    tree = spanlink.fit(blobs(np.random.default_rng(seed), 80, 2, spread=0.3))
    labels, assigned = (tree.cut(30, min_cluster_size=3, assign_noise=flag) for flag in (False, True))
    joins, is_member = squareform(cophenet(tree.linkage)), labels >= 0
    assert (assigned[is_member] == labels[is_member]).all()
    for row in np.flatnonzero(~is_member):
        assert joins[row, labels == assigned[row]].min() == joins[row, is_member].min()


def test_a_forest_is_cut_within_its_components():
    tree = on_a_line(0, 1, 3, 50, 51, 100, max_distance=5)
    assert tree.cut(3).tolist() == tree.cut(distance=5).tolist() == [0, 0, 0, 1, 1, 2]
    assert tree.cut(distance=1, min_cluster_size=2, assign_noise=True).tolist() == [0, 0, 0, 1, 1, -1]
    with pytest.raises(ValueError, match="forest of 3"):
        tree.cut(2)
    with pytest.raises(ValueError, match="max_distance=5"):
        tree.cut(distance=6)


def test_earlier_numbers_are_kept_and_merges_reported():
    previous = [7, 3, 3, 12, -1]
    tree = on_a_line(0, 2, 3, 10, 20, 1, 30)
    labels = tree.cut(distance=1, previous=previous)
    assert labels.tolist() == [3, 3, 3, 12, 13, 3, 14]
    assert tree.merged(previous, labels) == {3: [3, 7]}
    assert tree.cut(distance=1, previous=previous, next_label=40).tolist() == [3, 3, 3, 12, 40, 3, 41]
    assert tree.cut(distance=1, previous=previous, min_cluster_size=2).tolist() == [3, 3, 3, -1, -1, 3, -1]
    both = tree.cut(distance=[1, 99], previous=np.column_stack([previous, [5] * 5]))
    assert both.T.tolist() == [labels.tolist(), [5] * 7]


@pytest.mark.parametrize("first", [[0, 1], [2024, 2025]])
@pytest.mark.parametrize("kept", [copy.copy, lambda own: own[:], lambda own: pickle.loads(pickle.dumps(own))])
def test_a_retired_number_is_never_used_again(first, kept):
    labels = on_a_line(0, 2, 1).cut(distance=1, previous=first)
    assert labels.tolist() == [first[0]] * 3
    labels = on_a_line(0, 2, 1).cut(distance=1, previous=kept(labels))
    assert on_a_line(0, 2, 1, 9).cut(distance=1, previous=labels)[-1] == first[1] + 1
    assert (type(labels == 0), type(labels.max())) == (np.ndarray, np.int64)


@given(seeds)
def test_no_number_returns_even_if_the_labels_are_kept_as_a_list(seed):
    places = np.random.default_rng(seed).permutation(40)
    labels, used = [], set()
    for count in range(2, 41, 2):
        before, labels = set(labels), on_a_line(*places[:count]).cut(distance=1, previous=labels).tolist()
        assert not (set(labels) - before) & used
        used |= set(labels)


@pytest.mark.parametrize(("shared", "total"), [(4, 5), (7, 10), (9, 10), (2, 3), (5, 6), (19, 20)])
def test_a_forest_holds_the_pairs_at_exactly_its_similarity(shared, total):
    X, least = np.arange(total) < np.array([[shared], [total], [1]]), shared / total
    for limit in {"max_distance": 1 - least}, {"max_distance": (total - shared) / total}, {"min_similarity": least}:
        forest = spanlink.fit(X, "jaccard", **limit)
        assert forest.cut(similarity=least).tolist() == [0, 0, 1]
        with pytest.raises(ValueError, match="built up to"):
            forest.cut(similarity=least - 1e-9)
    unproven = dataclasses.replace(
        spanlink.fit(X, "jaccard"), edges=np.array([[0, 2], [1, 2]]), exact_above=np.inf, exact_below=-np.inf
    )
    assert unproven.verify(X, below=1 - least).exact_below >= (total - shared) / total


def test_a_saved_forest_that_stops_just_short_of_a_similarity_is_not_cut_there():
    forest = spanlink.fit(np.eye(3), "jaccard", max_distance=0.5)
    assert dataclasses.replace(forest, max_distance=0.3).cut(similarity=0.7).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="built up to"):
        dataclasses.replace(forest, max_distance=1 - 0.8).cut(similarity=0.8)


def test_min_similarity_needs_a_similarity_and_no_max_distance():
    with pytest.raises(ValueError, match="not euclidean; use max_distance"):
        spanlink.fit(np.eye(3), min_similarity=0.5)
    with pytest.raises(ValueError, match="not both"):
        spanlink.fit(np.eye(3), "cosine", min_similarity=0.5, max_distance=0.5)


def test_a_split_clusters_number_goes_to_its_larger_part():
    assert on_a_line(0, 10, 11).cut(2, previous=[4, 4, 4]).tolist() == [5, 4, 4]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "exactly one"),
        ({"n_clusters": 2, "distance": 1}, "exactly one"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"n_clusters": [1, 4]}, "n_clusters"),
        ({"n_clusters": 1.5}, "n_clusters"),
        ({"distance": np.nan}, "distance"),
        ({"distance": []}, "empty"),
        ({"similarity": 0.5}, "not euclidean"),
        ({"n_clusters": 2, "min_cluster_size": 0}, "min_cluster_size"),
        ({"n_clusters": 2, "previous": [0, 0, 0, 0]}, "previous"),
        ({"n_clusters": 2, "previous": [0.5]}, "previous"),
        ({"n_clusters": [1, 2], "previous": [0, 0]}, "column"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        on_a_line(0, 1, 3).cut(**keywords)


@given(seeds, shapes)
def test_summary_against_its_definition(seed, shape):
    X = SHAPES[shape](np.random.default_rng(seed), 50, 2)
    tree, matrix = spanlink.fit(X), distances(X)
    labels = tree.cut(8, min_cluster_size=2)
    labels[labels >= 0] *= 1000
    summary = tree.summary(labels)
    assert summary["label"].tolist() == sorted(set(labels) - {-1})
    for label, size, row, longest in zip(*summary.values(), strict=True):
        inside = tree.edges[(labels[tree.edges] == label).all(axis=1)]
        assert (size, labels[row]) == ((labels == label).sum(), label)
        assert longest == pytest.approx(matrix[tuple(inside.T)].max())
        graph = np.zeros((50, 50))
        graph[tuple(inside[(inside != row).all(axis=1)].T)] = 1
        assert np.bincount(connected_components(graph)[1]).max() <= size / 2


def test_a_scattered_cluster_is_represented_by_its_largest_piece():
    summary = on_a_line(0, 1, 2, 3, 4).summary([0, 1, 0, 0, 0])
    assert summary["representative"].tolist() == [3, 1]
    assert summary["longest_link"].tolist() == [1, 0]
