"""``deduplicate`` against a greedy pass over the matrix of all distances."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, distances
from scipy import sparse

import spanlink
from spanlink.methods import deduplication


def greedy(matrix, threshold, priority=None):
    order = range(len(matrix)) if priority is None else sorted(range(len(matrix)), key=lambda row: -priority[row])
    kept, survivors = [], np.arange(len(matrix))
    for row in order:
        if kept and matrix[row, kept].min() <= threshold:
            survivors[row] = kept[matrix[row, kept].argmin()]
        else:
            kept.append(row)
    return survivors


def assert_greedy(table, X, matrix, threshold, priority=None):
    """Identical rows take the survivor of the first of them."""
    expected, copies = greedy(matrix, threshold, priority), np.unique(X, axis=0, return_inverse=True)[1]
    order = np.arange(len(X)) if priority is None else np.argsort(-priority, kind="stable")
    expected = expected[order[np.unique(copies[order], return_index=True)[1]]][copies]
    np.testing.assert_array_equal(table["survivor"], expected)
    np.testing.assert_array_equal(table["kept"], expected == np.arange(len(X)))
    np.testing.assert_allclose(table["distance"], matrix[np.arange(len(X)), expected], rtol=1e-9, atol=1e-12)


def between_distances(matrix, neighbours):
    """A threshold within which a row has about so many others, and which rounding cannot move a pair across."""
    return np.quantile(matrix, (1 + neighbours) / len(matrix), method="lower") * 1.0001


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(list(SHAPES)),
    st.sampled_from(["euclidean", "cityblock"]),
    st.sampled_from([2, 24]),
    st.sampled_from([0.5, 8, 100]),
    st.booleans(),
)
def test_equals_the_greedy_pass(seed, shape, metric, columns, neighbours, has_priority):
    rng = np.random.default_rng(seed)
    X, priority = SHAPES[shape](rng, 1200, columns), rng.integers(50, size=1200) if has_priority else None
    matrix = distances(X, metric)
    threshold = between_distances(matrix, neighbours)
    assert_greedy(
        spanlink.deduplicate(X, metric, distance=threshold, priority=priority), X, matrix, threshold, priority
    )


@pytest.mark.parametrize("own_codes", [300, 2**13])
def test_several_large_components_on_any_number_of_threads(monkeypatch, own_codes):
    monkeypatch.setattr(deduplication, "_OWN_CODES", own_codes)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 20)) + 50 * np.eye(20)[rng.choice(4, 2000, p=[0.5, 0.25, 0.2, 0.05])]
    for n_jobs in (1, 3):
        table = spanlink.deduplicate(X, "cosine", similarity=0.996, n_jobs=n_jobs)
        assert_greedy(table, X, distances(X, "cosine"), 0.004)
    assert 100 < table["kept"].sum() < 1500


@pytest.mark.parametrize(
    ("metric", "kind"),
    [("hamming", np.asarray), ("jaccard", np.asarray), ("jaccard", sparse.csr_array), ("euclidean", sparse.csr_array)],
)
def test_ties_go_to_the_row_that_was_kept_first(metric, kind):
    rng = np.random.default_rng(1)
    X, priority = rng.random((1000, 24)) < 0.3, rng.random(1000)
    matrix = distances(X, metric)
    threshold = between_distances(matrix, 10)
    table = spanlink.deduplicate(kind(X), metric, distance=threshold, priority=priority)
    assert_greedy(table, X, matrix, threshold, priority)


def test_hashes():
    hashes = np.random.default_rng(4).integers(2**16, size=900).astype(np.uint64) << np.uint64(48)
    matrix = np.bitwise_count(hashes[:, None] ^ hashes).astype(float)
    assert_greedy(spanlink.deduplicate(hashes, "bits", distance=3), hashes, matrix, 3)


def test_a_matrix_a_graph_and_a_function():
    rng = np.random.default_rng(2)
    X, priority = rng.permutation(np.indices((40, 20)).reshape(2, -1).T).astype(float), rng.integers(9, size=800)
    matrix = distances(X, "cityblock")
    graph = sparse.csr_array(np.where(matrix < 4, matrix, 0))
    for data, metric in [(matrix, "precomputed"), (graph, "precomputed"), (X, lambda a, b: np.abs(a - b).sum())]:
        assert_greedy(spanlink.deduplicate(data, metric, distance=2, priority=priority), X, matrix, 2, priority)


def test_a_long_chain_keeps_every_third_row():
    rows = np.arange(40_000)
    table = spanlink.deduplicate(rows[:, None] * np.ones(16), distance=8)
    np.testing.assert_array_equal(table["survivor"], rows // 3 * 3)
    np.testing.assert_array_equal(table["distance"], rows % 3 * 4)


def test_a_huge_clump_takes_linear_memory():
    X = np.random.default_rng(3).normal(size=(50_000, 24))
    spanlink.deduplicate(X[:3000], distance=100)
    tracemalloc.start()
    table = spanlink.deduplicate(X, distance=100, priority=np.arange(len(X)), n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (table["survivor"] == len(X) - 1).all()
    assert peak < 1000 * len(X)


class Tensor:
    """As much of PyTorch's as is used. Like one that requires a gradient, it is no array."""

    def __init__(self, values):
        self.numpy = lambda force: np.asarray(values)
        self.detach, self.is_floating_point, self.element_size = lambda: self, lambda: True, lambda: 8


def test_frames_and_tensors_are_read_as_in_fit():
    X = np.array([[1.0, 0], [0, 1], [1, 0.01]])
    vectors = pd.DataFrame({"name": ["a", "b", "c"], "embedding": list(X)})
    plain = pd.DataFrame(X, list("abc"), ["u", "v"])
    for data, queries in [(vectors, vectors[1:]), (plain, plain[["v", "u"]][1:]), (Tensor(X), Tensor(X[1:]))]:
        table = spanlink.deduplicate(data, "cosine", similarity=0.9, priority=Tensor([1.0, 2, 3]))
        assert pd.DataFrame(table)["survivor"].tolist() == [2, 1, 2]
        assert spanlink.nearest(data, queries, metric="cosine")[1].tolist() == [[1], [2]]
    with pytest.raises(ValueError, match="row 'b'"):
        spanlink.deduplicate(plain * [1, 0], "cosine", similarity=0.9)
    with pytest.raises(ValueError, match=r"in the queries: .*row 'b'"):
        spanlink.nearest(plain, plain[1:] * [1, 0], metric="cosine")


def test_the_threshold_is_included():
    assert spanlink.deduplicate([[0, 0], [3, 4], [6, 8]], distance=5)["survivor"].tolist() == [0, 0, 2]
    assert spanlink.deduplicate([[1, 1, 1, 1, 1], [1, 1, 1, 1, 0]], "jaccard", similarity=0.8)["kept"].sum() == 1
    assert spanlink.deduplicate([[1, 2], [3, 6], [2, 1]], "cosine", similarity=1)["survivor"].tolist() == [0, 0, 2]
    assert spanlink.deduplicate([[1], [2], [1]], distance=0)["survivor"].tolist() == [0, 1, 0]
    assert spanlink.deduplicate([[1], [2], [1]], distance=np.inf)["survivor"].tolist() == [0, 0, 0]
    assert spanlink.deduplicate([[7]], distance=1)["survivor"].tolist() == [0]


@pytest.mark.parametrize(
    "priority",
    [
        [False, True, True],
        np.array([0, 255, 255], np.uint8),
        [2**60, 2**60 + 1, 0],
        np.array(["2020", "2024", "2021"], "M8"),
        pd.Series(pd.to_datetime(["2020", "2024", "2021"], utc=True)),
        pd.to_datetime(["2020", "2024", "2021"]).date,
    ],
)
def test_the_highest_priority_is_kept(priority):
    assert spanlink.deduplicate([[0], [0], [1]], distance=1, priority=priority)["survivor"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "either distance or similarity"),
        ({"distance": 1, "similarity": 0.5}, "either distance or similarity"),
        ({"similarity": 0.5}, "not euclidean; use distance"),
        ({"distance": 4, "metric": "hamming"}, 'metric="bits"'),
        ({"distance": -1}, "distance must be a number"),
        ({"distance": 1, "effort": 2}, "no option 'effort'"),
        ({"distance": 1, "priority": [1, 2]}, "one value for each of the 3 rows"),
        ({"distance": 1, "priority": [1, np.nan, 2]}, "no value for row 1"),
        ({"distance": 1, "priority": ["9", "10", "8"]}, "numbers, booleans or dates"),
    ],
)
def test_bad_arguments(keywords, message):
    with pytest.raises(ValueError, match=message):
        spanlink.deduplicate(np.eye(3, 2), **keywords)
