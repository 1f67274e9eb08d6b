"""The paper's four algorithms: against their transcriptions, against exact trees, and on awkward data."""

import numpy as np
import paper_reference
import pytest
from commands import run as command
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, assert_exact_tree, assert_real_tree, blobs, distances, prim, reachability
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array

import spanlink
from spanlink.methods.run import Run
from spanlink.paper.hnsw_hssl import graph_merges
from spanlink.paper.hnsw_kruskal import kruskal_merges
from spanlink.paper.hnsw_stages import offer_links, open_graph
from spanlink.paper.hssl import hssl_merges
from spanlink.paper.scores import Scorer
from spanlink.paper.searcher import GraphSearchers
from spanlink.runtime.heaps import Heaps
from spanlink.runtime.workers import Workers
from spanlink.space.codes.tiles import NO_LIMIT
from spanlink.space.inputs import open_space

GRAPH_ALGORITHMS = ["hnsw-mst", "hnsw-kruskal", "hnsw-hssl"]
ALGORITHMS = [*GRAPH_ALGORITHMS, "vptree-hssl"]


@st.composite
def tables(draw, least=5, most=300):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = draw(st.one_of(st.just(most), st.integers(least, most)))
    return SHAPES[draw(st.sampled_from(sorted(SHAPES)))](rng, rows, draw(st.sampled_from([2, 7, 30])))


class RecordingRun(Run):
    offered = ()

    def offer(self, ends):
        self.offered = [*self.offered, *ends.tolist()]
        super().offer(ends)


def start(X, workers, min_samples=1):
    """A run, and a graph so poor that the algorithms differ."""
    run = RecordingRun(open_space(X, "euclidean", {}, workers), workers, min_samples)
    graph = open_graph(run, None, max_degree=6, ef_construction=3)
    run.offered = run.forest.edges.ends.tolist()  # those behind the core distances
    return run, graph


def plain(run, graph):
    """The neighbour lists, and the weights to the last bit, so that ties break alike."""
    size, cores = len(run.space), run.forest.cores
    lengths = run.space.distances(np.indices((size, size)).reshape(2, -1).T, run.workers).reshape(size, size)
    return [row[1 : 1 + row[0]] for row in graph.bottom.tolist()], np.maximum(lengths, np.maximum.outer(cores, cores))


@given(tables(), st.sampled_from([1, None]), st.sampled_from([1, 4]))
def test_kruskal_merges_as_algorithm_1(X, layers, min_samples):
    with Workers() as workers:
        run, graph = start(X, workers, min_samples)
        offer_links(run, graph, layers)
        assert kruskal_merges(run, graph).tolist() == paper_reference.kruskal(run.offered, *plain(run, graph))


@given(tables(), st.sampled_from([0, 1, 5, 40]), st.sampled_from([1, 4]))
def test_hssl_merges_as_algorithm_2(X, ef, min_samples):
    with Workers() as workers:
        run, graph = start(X, workers, min_samples)
        assert graph_merges(run, graph, ef).tolist() == paper_reference.hssl(*plain(run, graph), ef)


def test_hssl_merges_alike_when_its_arena_must_grow():
    with Workers() as workers:
        run, graph = start(np.random.default_rng(0).normal(size=(300, 8)), workers)
        searchers = GraphSearchers.start(run.space, graph.bottom, np.arange(300), 5, None)
        merges = hssl_merges(searchers._replace(arena=Heaps.empty(0)), 300, workers)
        assert merges.tolist() == paper_reference.hssl(*plain(run, graph), 5)


@given(tables(), st.sampled_from([0, 5, 40]), st.booleans())
def test_public_searcher_yields_as_algorithm_3(X, ef, excludes):
    X = np.unique(X, axis=0)
    index, hidden = spanlink.HNSW(X, max_degree=6, ef_construction=3), set(range(1, len(X), 3) if excludes else ())
    with Workers() as workers:
        neighbours, d = plain(Run(index.graph.space, workers), index.graph)
    expected = list(paper_reference.searcher(0, neighbours, d, paper_reference.UnionFind(len(X)), ef, hidden))
    found = list(index.neighbours(0, ef_search=ef, exclude=hidden))
    assert found[: len(expected)] == expected
    assert sorted(row for _, row in found) == sorted(set(range(1, len(X))) - hidden)


@pytest.mark.parametrize("layers", ["all", "bottom"])
def test_mst_spans_just_the_links(layers):
    X = np.random.default_rng(1).normal(size=(500, 12))
    index, matrix = spanlink.HNSW(X, max_degree=8, ef_construction=4), distances(X)
    linked = np.full_like(matrix, np.inf)
    for layer in range(index.n_layers if layers == "all" else 1):
        i, j = index.links(layer).T
        linked[i, j] = linked[j, i] = matrix[i, j]
    np.testing.assert_allclose(spanlink.fit(X, algorithm="hnsw-mst", index=index, layers=layers).heights, prim(linked))


def test_vptree_equals_scipy():
    X = blobs(np.random.default_rng(2), 1500, 10)
    np.testing.assert_allclose(spanlink.linkage(X, algorithm="vptree-hssl"), linkage(X, "single"), rtol=1e-12)


@given(tables(most=700), st.sampled_from(["euclidean", "sqeuclidean", "cosine"]), st.sampled_from([1, 2, 5]))
def test_vptree_is_exact(X, metric, min_samples):
    tree = spanlink.fit(X, metric, "vptree-hssl", min_samples=min_samples)
    assert tree.is_exact
    assert_exact_tree(tree, reachability(distances(X, metric), min_samples), atol=1e-14 * (metric == "cosine"))


@pytest.mark.parametrize("min_samples", [1, 30])
def test_vptree_stops_at_max_distance_inclusive(min_samples):
    X = np.random.default_rng(3).integers(0, 40, size=(600, 2)).astype(float)
    exact, ceiling = prim(reachability(distances(X), min_samples)), 2.0 if min_samples == 1 else 5.0
    tree = spanlink.fit(X, algorithm="vptree-hssl", max_distance=ceiling, min_samples=min_samples)
    np.testing.assert_allclose(tree.heights, exact[exact <= ceiling])
    assert tree.heights[-1] == ceiling


def taxicab(a, b):
    return np.abs(a - b).sum()


def under(metric, rng):
    """Data for a metric, the keywords of fit, and the matrix of distances."""
    X = blobs(rng, 300, 20, spread=0.5)
    if metric == "precomputed":
        return distances(X), {"metric": metric}, distances(X)
    if metric == "function":
        return X, {"metric": taxicab}, distances(X, "cityblock")
    if metric == "sparse":
        return csr_array(X * (X > 0)), {"metric": "cosine"}, distances(X * (X > 0), "cosine")
    X, options = X > 0 if metric in ("jaccard", "hamming") else X, {"p": 3} if metric == "minkowski" else {}
    return X, {"metric": metric, **options}, distances(X, metric, **options)


@pytest.mark.parametrize(
    "metric", ["jaccard", "hamming", "chebyshev", "minkowski", "sparse", "precomputed", "function"]
)
def test_other_metrics(metric):
    X, keywords, matrix = under(metric, np.random.default_rng(11))
    index = spanlink.HNSW(X, **keywords)
    for algorithm in GRAPH_ALGORITHMS:
        tree = spanlink.fit(X, algorithm=algorithm, index=index, **keywords)
        assert_real_tree(tree, matrix, atol=1e-14)
        assert tree.heights.sum() < 1.01 * prim(matrix).sum()
    if metric != "precomputed":
        np.testing.assert_allclose(index.query(X[:20], 3)[0], np.sort(matrix[:20])[:, :3], atol=1e-14)
    if metric in ("precomputed", "function"):
        with pytest.raises(ValueError, match="triangle inequality"):
            spanlink.fit(X, algorithm="vptree-hssl", **keywords)
    else:
        tree = spanlink.fit(X, algorithm="vptree-hssl", min_samples=3, **keywords)
        assert_exact_tree(tree, reachability(matrix, 3), atol=1e-14)


def test_an_index_knows_its_metric_options():
    X = np.random.default_rng(12).normal(size=(30, 20))
    with pytest.raises(ValueError, match="defined otherwise"):
        spanlink.fit(X, "minkowski", "hnsw-mst", p=4, index=spanlink.HNSW(X, "minkowski", p=3))


@pytest.mark.parametrize("algorithm", GRAPH_ALGORITHMS)
@given(tables(), st.sampled_from([0, 2]))
def test_a_poor_graph_gives_one_real_tree_that_verify_mends(algorithm, X, n_recorded):
    tree = spanlink.fit(X, algorithm=algorithm, max_degree=4, ef_construction=1, n_recorded=n_recorded)
    assert_real_tree(tree, distances(X))
    assert not tree.is_exact
    assert_exact_tree(tree.verify(X), distances(X))


@pytest.mark.parametrize("algorithm", GRAPH_ALGORITHMS)
@pytest.mark.parametrize("min_samples", [1, 6])
@pytest.mark.parametrize("shape", sorted(set(SHAPES) - {"row scales"}))
def test_defaults_come_close(algorithm, min_samples, shape):
    X = SHAPES[shape](np.random.default_rng(4), 700, 6)
    matrix = reachability(distances(X), min_samples)
    tree, exact = spanlink.fit(X, algorithm=algorithm, min_samples=min_samples), prim(matrix)
    assert (tree.heights >= exact * (1 - 1e-9)).all()
    assert np.mean(tree.heights > 1.05 * exact) < 0.02
    assert_exact_tree(tree.verify(X), matrix)


@pytest.mark.parametrize("shape", ["row scales", "column scales", "clumps", "outlier"])
def test_codes_link_as_well_as_true_distances_would(shape, monkeypatch):
    X = SHAPES[shape](np.random.default_rng(4), 700, 6)
    coded, between = spanlink.fit(X, algorithm="hnsw-mst"), Scorer.between
    monkeypatch.setattr(Scorer, "between", lambda *sides: between(*sides)._replace(blur=np.inf, blur_key=NO_LIMIT))
    assert np.mean(coded.heights > 1.05 * spanlink.fit(X, algorithm="hnsw-mst").heights) < 0.02


@pytest.mark.parametrize("algorithm", GRAPH_ALGORITHMS)
def test_neighbours_in_one_batch_are_linked_where_the_codes_tie(algorithm):
    gaps = np.arange(1.0, 20_000)
    np.testing.assert_array_equal(spanlink.fit(np.cumsum(gaps)[:, None], algorithm=algorithm).heights, gaps[1:])


@pytest.mark.parametrize("algorithm", GRAPH_ALGORITHMS)
@pytest.mark.parametrize("min_samples", [1, 9])
def test_a_graph_without_links_still_gives_one_tree(algorithm, min_samples):
    X = blobs(np.random.default_rng(5), 400, 5)
    index = spanlink.HNSW(X)
    index.graph.layers.links[:] = 0
    tree = spanlink.fit(X, algorithm=algorithm, index=index, min_samples=min_samples)
    assert tree.n_components == 1
    assert (tree.heights >= prim(reachability(distances(X), min_samples)) * (1 - 1e-9)).all()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("rows", [[0], [0, 1], [0, 1, 2], [0, 0], [0, 0, 1], [0, 1, 2, 3] * 300])
def test_few_distinct_rows(algorithm, rows):
    X = np.random.default_rng(6).normal(size=(4, 5))[rows]
    for min_samples in {1, len(X)}:
        tree = spanlink.fit(X, algorithm=algorithm, min_samples=min_samples)
        assert_exact_tree(tree, reachability(distances(X), min_samples))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_ends_of_the_float_range(algorithm, scale):
    X = np.random.default_rng(7).normal(size=(200, 3))
    np.testing.assert_allclose(spanlink.fit(X * scale, algorithm=algorithm).heights / scale, prim(distances(X)), 0.02)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_threads_change_nothing(algorithm):
    X = SHAPES["ties"](np.random.default_rng(8), 4000, 10)
    one, several = (spanlink.fit(X, algorithm=algorithm, min_samples=3, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert one.edges.tobytes() == several.edges.tobytes()


@pytest.mark.parametrize("algorithm", GRAPH_ALGORITHMS)
def test_recorded_edges_lighten_the_tree(algorithm):
    X = np.random.default_rng(9).normal(size=(2000, 30))
    without, recorded = (
        spanlink.fit(X, algorithm=algorithm, max_degree=6, ef_construction=6, n_recorded=count) for count in (0, 2)
    )
    assert (recorded.heights <= without.heights).all()
    assert recorded.heights.sum() < without.heights.sum()


@pytest.mark.parametrize("algorithm", GRAPH_ALGORITHMS)
def test_every_interface_can_ask_for_the_plain_graph(algorithm, tmp_path):
    X, poor = np.random.default_rng(9).normal(size=(600, 30)), {"max_degree": 10, "ef_construction": 4}
    plain = spanlink.fit(X, algorithm=algorithm, **poor, n_outliers=0).heights
    assert spanlink.fit(X, algorithm=algorithm, **poor).heights.sum() < plain.sum()

    index = spanlink.HNSW(X, **poor, n_outliers=0)
    np.testing.assert_array_equal(spanlink.fit(X, algorithm=algorithm, index=index).heights, plain)
    model = spanlink.SingleLinkage(algorithm=algorithm, algorithm_params={**poor, "n_outliers": 0}).fit(X)
    np.testing.assert_array_equal(model.distances_, plain)
    np.save(tmp_path / "x.npy", X)
    options = ["--max-degree", 10, "--ef-construction", 4, "--n-outliers", 0]
    command("cluster", tmp_path / "x.npy", "-a", algorithm, *options, "--tree", tmp_path / "x.tree")
    np.testing.assert_array_equal(spanlink.load(tmp_path / "x.tree").heights, plain)


@pytest.mark.parametrize("algorithm", GRAPH_ALGORITHMS)
def test_a_built_index_serves_only_its_own_data_and_metric(algorithm):
    X = np.random.default_rng(10).normal(size=(300, 9))
    index = spanlink.HNSW(X, max_degree=12, ef_construction=8)
    built = spanlink.fit(X, algorithm=algorithm, max_degree=12, ef_construction=8)
    np.testing.assert_array_equal(spanlink.fit(X.copy(), algorithm=algorithm, index=index).edges, built.edges)
    for data, keywords, message in [
        (X[::-1], {}, "not the data"),
        (X[:-1], {}, "not the data"),
        (X, {"metric": "cosine"}, "'euclidean', not 'cosine'"),
        (X, {"max_degree": 12}, "max_degree would do nothing"),
        (X, {"n_outliers": 0}, "n_outliers would do nothing"),
        (X, {"index": X}, "must be a spanlink.HNSW"),
    ]:
        with pytest.raises(ValueError, match=message):
            spanlink.fit(data, algorithm=algorithm, **{"index": index} | keywords)


@pytest.mark.parametrize(
    ("algorithm", "option", "value"),
    [
        ("hnsw-mst", "max_degree", 3),
        ("hnsw-mst", "layers", "top"),
        ("hnsw-mst", "ef_search", 5),
        ("hnsw-kruskal", "ef_construction", 0),
        ("hnsw-kruskal", "n_recorded", -1),
        ("hnsw-hssl", "ef_search", 2.5),
        ("hnsw-hssl", "n_outliers", -1),
        ("hnsw-mst", "n_outliers", True),
        ("vptree-hssl", "n_outliers", 0),
    ],
)
def test_a_bad_option_is_named(algorithm, option, value):
    with pytest.raises(ValueError, match=option):
        spanlink.fit(np.eye(3, 4), algorithm=algorithm, **{option: value})
