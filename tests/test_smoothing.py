"""``NeighborSmoothing`` against dense matrices, and as a scikit-learn transformer."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from spanlink import Genie, NeighborSmoothing


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def naive(X, new, k, count, rounds):
    centre = unit(X).mean(axis=0)
    directions = np.linalg.svd(unit(X) - centre, full_matrices=False)[2][:count]
    rows, new = (unit((unit(part) - centre) @ directions.T) for part in (X, new))
    links, closest = np.zeros((len(X), len(X))), np.argsort(cdist(new, rows))[:, :k]
    np.put_along_axis(links, np.argsort(cdist(rows, rows))[:, : k + 1], 1, axis=1)
    for _ in range(rounds):
        rows = unit(np.maximum(links, links.T) @ rows)
    return np.vstack([rows, unit(rows[closest].mean(axis=1))])


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("k", "count", "rounds"), [(15, 48, 6), (3, 8, 1), (5, 20, 0)])
def test_equals_the_dense_means(kind, k, count, rounds):
    X, new = np.split(np.random.default_rng(k).normal(size=(700, 30)), [600])
    model = NeighborSmoothing(k, n_components=count, n_iter=rounds)
    found, expected = (
        np.vstack([model.fit_transform(kind(X)), model.transform(kind(new))]),
        naive(X, new, k, count, rounds),
    )
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-8)  # a direction's sign is free
    np.testing.assert_array_equal(model.transform(kind(X)), found[:600])


def test_scikit_learns_checks():
    check_estimator(NeighborSmoothing(), on_skip=None)


def test_copies_and_lengths_change_nothing():
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(200, 20)).astype(np.float32), np.r_[:200, [7] * 100]
    expected = NeighborSmoothing().fit_transform(X)
    np.testing.assert_array_equal(NeighborSmoothing(n_jobs=3).fit_transform(X[rows]), expected[rows])
    np.testing.assert_array_equal(NeighborSmoothing().fit_transform(X * np.float32(2**100)), expected)
    np.testing.assert_array_equal(NeighborSmoothing().fit_transform(pd.DataFrame({"vector": list(X)})), expected)


def test_it_beats_k_means_on_digits():
    X, digits = load_digits(return_X_y=True)
    smoothed = make_pipeline(NeighborSmoothing(), Genie(10, metric="cosine")).fit_predict(X)
    k_means = KMeans(10, random_state=0).fit_predict(X)
    assert adjusted_rand_score(digits, smoothed) > adjusted_rand_score(digits, k_means) + 0.05


@pytest.mark.parametrize("X", [[[1.0, 2]], [[1.0, 2]] * 3, [[1.0, 2], [2, 4], [3, 1]]])
def test_a_few_rows_give_finite_results(X):
    assert np.isfinite(NeighborSmoothing().fit_transform(X)).all()


def test_a_few_topics_of_a_few_rows_stay_apart():
    X = np.eye(3).repeat(5, axis=0) + 0.05 * np.random.default_rng(2).normal(size=(15, 3))
    labels = make_pipeline(NeighborSmoothing(), Genie(3, metric="cosine")).fit_predict(X)
    np.testing.assert_array_equal(labels, np.arange(15) // 5)


def test_bad_rows_are_named():
    X = np.random.default_rng(1).normal(size=(50, 5))
    X[9] = 0
    with pytest.raises(ValueError, match="row 9"):
        make_pipeline(NeighborSmoothing(), Genie(metric="cosine")).fit(X)
    X[4, 2] = np.nan
    with pytest.raises(ValueError, match="row 4"):
        NeighborSmoothing().fit(X)
