import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import spanlink
from spanlink import HDBSCAN


def groups(seed, size):
    """Three groups of this size, then twelve scattered rows."""
    rng = np.random.default_rng(seed)
    members = np.repeat(5 + 4 * np.eye(3), size, axis=0) + 0.2 * rng.normal(size=(3 * size, 3))
    return np.vstack([members, rng.uniform(-8, 20, size=(12, 3))])


def naive_vectors(distances, fitted_labels, labels, strengths):
    """For clusters so small that every member is an exemplar."""
    vectors = []
    for row, label, strength in zip(distances, labels, strengths, strict=True):
        nearest = np.array([row[fitted_labels == cluster].min() for cluster in range(fitted_labels.max() + 1)])
        weights = 1 / np.maximum(nearest, 1e-100) ** 2
        if label >= 0:
            weights[label] = weights.max()
        vectors.append((1 - strength) * weights / weights.sum() + strength * (np.arange(len(weights)) == label))
    return vectors


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_vectors_are_the_naive_ones_for_fitted_and_new_rows(form):
    X, new = groups(0, 10), groups(1, 4)
    given = {"dense": np.array, "sparse": sparse.csr_array, "precomputed": lambda rows: cdist(rows, X)}[form]
    model = HDBSCAN(8, 4, metric="precomputed" if form == "precomputed" else "euclidean").fit(given(X))
    labels, strengths = model.labels_, model.probabilities_
    assert labels.min() == -1
    assert np.bincount(labels + 1)[1:].max() <= 16

    expected = naive_vectors(cdist(X, X), labels, labels, strengths)
    np.testing.assert_allclose(model.membership_vectors(given(X)), expected, atol=1e-12)
    details = model.tree_.hdbscan_details(8, assign_noise=True)
    np.testing.assert_allclose(model.tree_.membership_vectors(given(X), details), expected, atol=1e-12)
    if form != "precomputed":
        np.testing.assert_allclose(model.membership_vectors(), expected, atol=1e-12)

    predicted, distances = model.predict(given(new)), cdist(new, X)
    expected = naive_vectors(distances, labels, predicted, strengths[distances.argmin(axis=1)] * (predicted >= 0))
    np.testing.assert_allclose(model.membership_vectors(given(new)), expected, atol=1e-12)


def test_a_members_largest_share_is_its_label_and_an_outliers_is_the_nearest_cluster():
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])  # two of these have the same centre
    model = HDBSCAN(20, 3).fit(np.vstack([ring, 2 * ring]))
    assert (model.membership_vectors().argmax(axis=1) == np.repeat([0, 1], 300)).all()
    outside, inside = model.membership_vectors(3.5 * ring), model.membership_vectors([[0, 0]])
    assert (model.predict(3.5 * ring) == -1).all()
    assert (outside.argmax(axis=1) == 1).all()
    assert inside[0] == pytest.approx([0.8, 0.2])


def test_without_clusters_there_are_no_columns():
    assert HDBSCAN(30).fit(groups(0, 10)).membership_vectors().shape == (42, 0)


def test_vectors_need_all_the_distances():
    distances = cdist(groups(0, 10), groups(0, 10))
    model = HDBSCAN(8, metric="precomputed").fit(distances)
    for given in (None, sparse.csr_array(distances)):
        with pytest.raises(ValueError, match="as a dense array"):
            model.membership_vectors(given)
    tree = spanlink.fit(sparse.csr_array(distances), "precomputed")
    with pytest.raises(ValueError, match="a sparse graph lacks"):
        tree.membership_vectors(sparse.csr_array(distances), tree.hdbscan_details())


def test_assign_noise_changes_only_the_labels_of_noise():
    X, new = groups(0, 10), groups(1, 4)
    plain = HDBSCAN(8, 4, store_centers="both").fit(X)
    model = HDBSCAN(8, 4, store_centers="both", assign_noise=True, prediction_data=True).fit(X)
    assert plain.labels_.min() == plain.predict(new).min() == -1
    assert (model.labels_ == plain.tree_.hdbscan(8, assign_noise=True)).all()
    assert (model.predict(new) == model.labels_[cdist(new, X).argmin(axis=1)]).all()
    for name in ("probabilities_", "centroids_", "medoids_"):
        assert (getattr(model, name) == getattr(plain, name)).all()
    assert (model.membership_vectors(new) == plain.membership_vectors(new)).all()


def test_a_pickle_without_the_newer_parameters_works():
    model = HDBSCAN(8, 4).fit(groups(0, 10))
    expected = model.membership_vectors()
    del model.assign_noise, model.prediction_data, model._member_reach
    model = pickle.loads(pickle.dumps(model))
    assert model.get_params()["assign_noise"] is False
    assert (model.membership_vectors() == expected).all()
