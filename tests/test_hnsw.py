"""The public index: its graph, its queries and its searcher."""

import itertools
import pickle

import numpy as np
import pytest
from reference import SHAPES, blobs
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import spanlink


@pytest.fixture(scope="module")
def X():
    return blobs(np.random.default_rng(0), 5000, 12, spread=0.3)


@pytest.fixture(scope="module")
def index(X):
    return spanlink.HNSW(X, max_degree=16, ef_construction=40, n_recorded=2, n_jobs=1)


def test_layers_are_nested_and_keep_their_degrees(X, index):
    assert index.n_layers == 4
    below = np.arange(len(X))
    for layer in range(index.n_layers):
        links = index.links(layer)
        assert np.isin(links, below).all()
        assert (links[:, 0] != links[:, 1]).all()
        assert len(np.unique(links, axis=0)) == len(links)
        below, degrees = np.unique(links[:, 0], return_counts=True)
        assert len(below) == len(X) // 8**layer
        assert degrees.max() <= (8 if layer else 16)


def test_links_are_diverse():
    """On a line, only the nearest on each side is diverse; the rest are links back that have not yet overflowed."""
    index = spanlink.HNSW(np.arange(200.0)[:, None], max_degree=32)
    links = set(map(tuple, index.links().tolist()))
    assert all((row, row + 1) in links for row in range(199))
    assert len(links) < 5 * 200


@pytest.mark.parametrize("rows", [100, 5000])
def test_far_rows_are_linked_to_their_nearest(rows):
    rng = np.random.default_rng(2)
    X = np.vstack([1e6 * np.eye(3, 20), rng.normal(size=(rows, 20))])
    links = spanlink.HNSW(X, max_degree=8, ef_construction=8).links().tolist()
    assert all([far, 3 + nearest] in links for far, nearest in enumerate(cdist(X[:3], X[3:]).argmin(axis=1)))


def test_the_scan_links_only_as_many_rows_as_asked():
    X = np.random.default_rng(3).normal(size=(600, 20))
    matrix = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    nearest = set(enumerate(matrix.argmin(axis=1).tolist()))

    def links(**options):
        return set(map(tuple, spanlink.HNSW(X, max_degree=8, ef_construction=2, **options).links().tolist()))

    plain = links(n_outliers=0)
    assert len(nearest - plain) > 100
    assert 0 < len(links(n_outliers=5) - plain) <= 2 * 5
    assert links() == links(n_outliers=256) != plain
    assert nearest <= links(n_outliers=10**12)


def test_the_seed_alone_decides_the_graph(X, index):
    same, other = (
        spanlink.HNSW(X, max_degree=16, ef_construction=40, n_recorded=2, n_jobs=3, random_state=seed).graph
        for seed in (0, 1)
    )
    assert same.layers.links.tobytes() == index.graph.layers.links.tobytes() != other.layers.links.tobytes()
    assert same.recorded.tobytes() == index.graph.recorded.tobytes()


@pytest.mark.parametrize("options", [{}, {"n_outliers": 0}])
def test_a_pickle_gives_the_same_graph(X, options):
    index = spanlink.HNSW(X[:300], "cosine", max_degree=8, ef_construction=2, random_state=None, **options)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(index)).links(), index.links())


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("shape", ["noise", "clumps", "duplicates", "ties", "outlier"])
def test_queries_find_nearly_all_neighbours_at_their_true_distances(metric, shape):
    rows = SHAPES[shape](np.random.default_rng(1), 2100, 8)
    X, Y = rows[:2000], rows[[*range(2000, 2100), 2000, 7]]
    lengths, found = spanlink.HNSW(X, metric).query(Y, 10)
    matrix = cdist(Y, X, metric)
    np.testing.assert_allclose(lengths, np.take_along_axis(matrix, found, 1), atol=1e-14)
    assert (np.diff(lengths) >= 0).all()
    assert (np.diff(np.sort(found)) > 0).all()
    assert np.mean(lengths <= np.sort(matrix)[:, 9:10] + 1e-14) > 0.98


def test_a_query_can_ask_for_every_row():
    X = np.array([[0.0], [3.0], [0.0], [1.0]])
    lengths, rows = spanlink.HNSW(X).query([[0.25]], 4, ef_search=1)
    assert rows.tolist() == [[0, 2, 3, 1]]
    assert lengths.tolist() == [[0.25, 0.25, 0.75, 2.75]]


def test_a_longer_buffer_gives_a_truer_order(X, index):
    def share_found(ef):
        found = [[row for _, row in itertools.islice(index.neighbours(p, ef_search=ef), 10)] for p in range(50)]
        return np.mean([np.isin(*pair) for pair in zip(found, np.argsort(cdist(X[:50], X))[:, 1:11], strict=True)])

    assert share_found(0) < share_found(200)
    assert share_found(200) > 0.97


def test_the_searcher_walks_out_of_an_excluded_cluster(X, index):
    labels = spanlink.fit(X).cut(5)
    own = labels == labels[0]
    lengths, rows = zip(*index.neighbours(0, exclude=own), strict=True)
    assert sorted(rows) == np.flatnonzero(~own).tolist()
    np.testing.assert_allclose(lengths, cdist(X[:1], X[list(rows)])[0])
    assert lengths[0] < np.quantile(lengths, 0.05)
    assert own[0]  # the caller's mask is left alone


def test_the_searcher_yields_copies_as_rows():
    index = spanlink.HNSW(np.array([[0.0], [2.0], [0.0], [2.0], [5.0]]))
    assert list(index.neighbours(2)) == [(0.0, 0), (2.0, 1), (2.0, 3), (5.0, 4)]
    assert list(index.neighbours(2, exclude=[0, 1])) == [(2.0, 3), (5.0, 4)]
    assert list(spanlink.HNSW([[1.0]]).neighbours(0)) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.query(np.zeros((1, 3))), "3 columns"),
        (lambda index: index.query(np.zeros((1, 12)), 5001), "k must be"),
        (lambda index: index.neighbours(5000), "row must be"),
        (lambda index: index.neighbours(0, exclude=[-1]), "exclude must be"),
        (lambda index: index.neighbours(0, exclude=[True, False]), "exclude must be"),
        (lambda index: index.links(4), "layer must be"),
        (lambda index: spanlink.HNSW([[1.0]], M=16), "no option 'M'"),
        (lambda index: spanlink.HNSW([[1.0]], n_outliers=-1), "n_outliers must be"),
        (lambda index: spanlink.HNSW(csr_array(1 - np.eye(3)), "precomputed"), "every pair"),
    ],
)
def test_bad_arguments_are_named_at_once(index, call, message):
    with pytest.raises(ValueError, match=message):
        call(index)


def test_rows_changed_after_the_build_are_never_reported(X, tmp_path):
    rows, mapped = X[:300].copy(), np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", X.dtype, (300, 12))
    mapped[:] = rows
    copying, mapping = spanlink.HNSW(rows), spanlink.HNSW(mapped)
    rows[7] = mapped[7] = X[7] + 0.01
    assert [part.item() for part in copying.query(X[7:8])] == [0, 7]
    for search in lambda: mapping.query(X[7:8]), lambda: list(mapping.neighbours(3)), lambda: pickle.dumps(mapping):
        with pytest.raises(ValueError, match="row 7 of X has been changed"):
            search()
