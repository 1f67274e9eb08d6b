import inspect
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import SHAPES, assert_exact_tree, blobs, distances, prim, same_partition
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.base import clone
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import spanlink
from spanlink import HDBSCAN, Genie, SingleLinkage
from spanlink.methods import verify

seeds = st.integers(0, 10**6)
ESTIMATORS = [SingleLinkage, HDBSCAN, Genie]
X = blobs(np.random.default_rng(0), 200, 8, clusters=4)
NEW = X + np.random.default_rng(1).normal(size=X.shape) * np.geomspace(0.01, 3, len(X))[:, None]


def nearest_labels(model, fitted, new, reach):
    """The label of each new row's nearest fitted row, if that is nearer than the fitted row's reach."""
    matrix = cdist(new, fitted, {"manhattan": "cityblock"}.get(model.metric, model.metric))
    rows = matrix.argmin(axis=1)
    return np.where(matrix.min(axis=1) < np.broadcast_to(reach, len(fitted))[rows], model.labels_[rows], -1)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_checks(kind):
    check_estimator(kind(), on_skip=None)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_checks_on_distances(kind):
    excused = {"check_clustering": "it passes rows, whatever the estimator's tags say"}
    check_estimator(kind(metric="precomputed"), expected_failed_checks=excused, on_skip=None)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("value", [-1.0, np.nan, np.inf])
def test_a_bad_distance_is_placed(form, value):
    model = SingleLinkage(metric="precomputed").fit(distances([[0], [1], [9]]))
    assert not hasattr(model, "partial_fit")
    with pytest.raises(ValueError, match=f"{value} at row 1, column 2"):
        model.predict(form([[1, 0, 3], [0, 2, value]]))


@pytest.mark.parametrize(
    ("ours", "theirs"), [(SingleLinkage, cluster.AgglomerativeClustering), (HDBSCAN, cluster.HDBSCAN)]
)
def test_takes_scikit_learns_parameters_in_their_order(ours, theirs):
    names = list(inspect.signature(theirs).parameters)
    assert list(inspect.signature(ours).parameters)[: len(names)] == names


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 6},
        {"n_clusters": None, "distance_threshold": 0.3},
        {"n_clusters": 4, "metric": "manhattan"},
        {"n_clusters": 5, "connectivity": lambda rows: kneighbors_graph(rows, 70)},
    ],
)
def test_single_linkage_equals_scikit_learns(options):
    options |= {"linkage": "single", "compute_distances": True}
    ours, theirs = SingleLinkage(**options).fit(X), cluster.AgglomerativeClustering(**options).fit(X)
    assert same_partition(ours.labels_, theirs.labels_)
    assert (ours.predict(NEW) == nearest_labels(ours, X, NEW, options.get("distance_threshold", np.inf))).all()
    np.testing.assert_allclose(ours.distances_, theirs.distances_)
    np.testing.assert_array_equal(ours.children_, np.sort(theirs.children_))
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)


def test_the_threshold_is_exclusive_as_in_scikit_learn():
    model = SingleLinkage(None, distance_threshold=5).fit([[0, 0], [3, 4], [3, 8]])
    assert model.labels_.tolist() == [0, 1, 1]
    assert model.predict([[-3, -4], [-3, -3]]).tolist() == [-1, 0]


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree"])
def test_hdbscan_equals_scikit_learns(algorithm):
    ours = HDBSCAN(15, store_centers="both", algorithm=algorithm).fit(X)
    theirs = cluster.HDBSCAN(15, store_centers="both", copy=True).fit(X)
    assert ours.tree_.min_samples == 15
    assert same_partition(ours.labels_, theirs.labels_)
    assert same_partition(ours.dbscan_clustering(0.35, 8), theirs.dbscan_clustering(0.35, 8))
    ours, theirs = (kind(15, 1, store_centers="both", copy=True).fit(X) for kind in (HDBSCAN, cluster.HDBSCAN))
    order = theirs.labels_[np.unique(ours.labels_, return_index=True)[1]]
    np.testing.assert_allclose(ours.centroids_, theirs.centroids_[order])
    np.testing.assert_array_equal(ours.medoids_, theirs.medoids_[order])


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_pipelines_clones_and_pickles(kind):
    pipeline = make_pipeline(StandardScaler(), kind())
    labels = pipeline.fit_predict(X)
    assert (pipeline.predict(X) == labels).all()
    assert (pickle.loads(pickle.dumps(pipeline)).predict(NEW) == pipeline.predict(NEW)).all()
    assert (clone(pipeline).fit_predict(X) == labels).all()


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_sparse_rows_distances_and_metric_options_pass_through(kind):
    new, dense = X[:30] + 0.05, kind().fit(X)
    forms = [("euclidean", sparse.csr_array(X), sparse.csr_array(new)), ("precomputed", distances(X), cdist(new, X))]
    forms += [("euclidean", sparse.csr_matrix(X), new), ("euclidean", X, sparse.csr_array(new))]
    for metric, rows, new_rows in forms:
        model = kind(metric=metric).fit(rows)
        assert (model.labels_ == dense.labels_).all()
        assert (model.predict(new_rows) == dense.predict(new)).all()
    tree = kind(metric="minkowski", metric_params={"p": 3}).fit(X).tree_
    assert (tree.heights == spanlink.fit(X, "minkowski", p=3, min_samples=tree.min_samples).heights).all()


def test_prediction_from_a_sparse_graph_uses_stored_entries_only():
    model = SingleLinkage(metric="precomputed").fit(distances([[0], [1], [9]]))
    new = sparse.csr_array(([5.0, 0.0, 2.0], ([0, 0, 2], [0, 2, 1])), shape=(3, 3))
    assert model.predict(new).tolist() == [1, -1, 0]


@given(seeds, st.sampled_from(list(SHAPES)), st.sampled_from([2, 40]), st.sampled_from(["euclidean", "cosine"]))
def test_predict_finds_the_exactly_nearest_row(seed, shape, columns, metric):
    rows = SHAPES[shape](np.random.default_rng(seed), 900, columns)
    old, new = rows[:600], np.vstack([rows[600:], 1000 * rows[:5]])
    nearest, matrix = SingleLinkage(600, metric=metric).fit(old).predict(new), cdist(new, old, metric)
    np.testing.assert_allclose(matrix[np.arange(len(new)), nearest], matrix.min(axis=1), rtol=1e-9, atol=1e-15)
    if shape == "ties" and metric == "euclidean":
        assert (nearest == matrix.argmin(axis=1)).all()


@pytest.mark.parametrize("epsilon", [0.0, 0.3, 100.0])
@pytest.mark.parametrize("rows", [X, X[X[:, 0] > np.median(X[:, 0])][:12]])
def test_hdbscan_predicts_only_fitted_labels_or_noise(rows, epsilon):
    model = HDBSCAN(cluster_selection_epsilon=epsilon, allow_single_cluster=True).fit(rows)
    assert (model.predict(rows) == model.labels_).all()
    reaches = model.tree_.hdbscan_details(cluster_selection_epsilon=epsilon, allow_single_cluster=True).reaches
    assert (model.predict(NEW) == nearest_labels(model, rows, NEW, reaches)).all()
    assert (model.predict(rows + 1000) == -1).all()


def test_hdbscan_predicts_noise_beyond_the_height_at_which_a_cluster_splits_off():
    rows = np.array([0, 1, 2, 12, 13, 14, 114, 115, 116, 400])[:, None]  # the groups join at 10 and at 100
    model = HDBSCAN(3, 1).fit(rows)
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, -1]
    new = np.array([-10, -9.9, 6.9, 7.1, 23.9, 24, 65, 215.9, 216, 399])[:, None]
    assert model.predict(new).tolist() == [-1, 0, 0, 1, 1, -1, 2, 2, -1, -1]


def test_an_approximate_hdbscan_is_near_the_exact_one():
    rows = blobs(np.random.default_rng(0), 4000, 30, clusters=4)
    rough = HDBSCAN(100, 5, algorithm="approximate", algorithm_params={"effort": 0.03}).fit(rows)
    assert not rough.tree_.is_exact
    assert same_partition(rough.labels_, HDBSCAN(100, 5).fit(rows).labels_)


def test_a_read_only_view_is_not_trusted_to_stay_unchanged(tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", X.dtype, X.shape)
    rows[:], owner = X, X.copy()
    view = owner.view()
    view.flags.writeable = False
    viewing, mapping = Genie(4).fit(view), Genie(4).fit(np.load(tmp_path / "rows.npy", "r"))
    expected = nearest_labels(viewing, X, NEW, np.inf)
    for model in viewing, mapping:
        assert (model.predict(NEW) == expected).all()
    rows[:] = owner[:] = X[::-1]
    assert (viewing.predict(NEW) == expected).all()
    with pytest.raises(ValueError, match="changed since"):
        mapping.predict(NEW)


@pytest.mark.parametrize("added", [2, 100])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"metric": "cosine"}),
        ({"metric": "minkowski", "metric_params": {"p": 3}}, {"metric_params": {"p": 4}}),
        ({"connectivity": np.ones((200, 200))}, {"connectivity": None}),
    ],
)
def test_rows_are_not_added_under_another_metric(before, after, added):
    model = SingleLinkage(**before).fit(X)
    with pytest.raises(ValueError, match="changed since the fit"):
        model.set_params(**after).partial_fit(NEW[:added])
    assert model.n_leaves_ == len(X)


def test_rows_changed_after_the_fit_never_give_wrong_labels():
    rows = X.copy()
    used, unused, copied = Genie(4).fit(rows), Genie(4).fit(rows), HDBSCAN(copy=True).fit(rows)
    growing = SingleLinkage().fit(rows)
    used.predict(X[:1])
    rows[:] = rows[::-1]
    assert (used.predict(X) == used.labels_).all()
    assert (copied.predict(X) == copied.labels_).all()
    with pytest.raises(ValueError, match="changed since"):
        unused.predict(X)
    with pytest.raises(ValueError, match="changed since"):
        growing.partial_fit(X[:2])


@given(seeds, st.sampled_from(list(SHAPES)), st.sampled_from([2, 40]), st.sampled_from([1, 30, 200]))
def test_added_rows_give_the_exact_tree(seed, shape, columns, added):
    rows = SHAPES[shape](np.random.default_rng(seed), 600, columns)
    model = SingleLinkage().fit(rows[: -2 * added]).partial_fit(rows[-2 * added : -added]).partial_fit(rows[-added:])
    assert_exact_tree(model.tree_, distances(rows))
    assert model.tree_.is_exact
    assert model.tree_.checksum == spanlink.fit(rows).checksum


def test_an_insertion_that_runs_out_of_room_goes_on(monkeypatch):
    monkeypatch.setattr(verify, "scan_room", lambda run: 1)
    rows = np.random.default_rng(0).normal(size=(1500, 20))
    rows[-150:] = blobs(np.random.default_rng(1), 150, 20, clusters=8, spread=0.05) + 50
    trees = [SingleLinkage(n_jobs=jobs).fit(rows[:-170]).partial_fit(rows[-170:]).tree_ for jobs in (1, 3)]
    assert_exact_tree(trees[0], distances(rows))
    assert (trees[0].edges == trees[1].edges).all()


def test_an_insertion_keeps_an_approximate_trees_proof(small_units):
    rows = np.random.default_rng(0).normal(size=(2500, 30))
    model = SingleLinkage(algorithm="approximate", algorithm_params={"effort": 0.01}).fit(rows[:-50])
    proven = model.tree_.exact_above
    tree, exact = model.partial_fit(rows[-50:]).tree_, prim(distances(rows))
    assert 0 < proven == tree.exact_above < exact[-1]
    np.testing.assert_allclose(np.maximum(tree.heights, proven), np.maximum(exact, proven))


def gaps(a, b):
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


@pytest.mark.parametrize(
    ("metric", "form"),
    [
        *((metric, np.asarray) for metric in ("cityblock", "chebyshev", "correlation", "hamming", gaps)),
        *((metric, sparse.csr_array) for metric in ("cosine", "euclidean")),
        ("jaccard", lambda values: values > 5),
        ("jaccard", lambda values: sparse.csr_array(values > 5)),
        ("allelic", lambda values: values.astype(str)),
    ],
)
def test_other_kinds_of_rows_can_be_added_and_placed(metric, form):
    values = np.random.default_rng(0).integers(4, 8, size=(200, 24))
    values[-10:, :3] = [1, 2, 9]  # labels that the fit has not seen, on both sides of those that it has
    rows, matrix = (
        form(values),
        distances(values > 5 if metric == "jaccard" else values, {"allelic": "hamming"}.get(metric, metric)),
    )
    model = SingleLinkage(180, metric=metric).fit(rows[:180])
    np.testing.assert_allclose(matrix[np.arange(180, 200), model.predict(rows[180:])], matrix[180:, :180].min(axis=1))
    assert_exact_tree(model.partial_fit(rows[180:]).tree_, matrix * (24 if metric == "allelic" else 1))


def test_long_hashes_beside_floats_stay_distinct():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a": 2**62 + np.arange(20), "b": [np.nan] + [1.0] * 19})
    model = SingleLinkage(None, distance_threshold=1, metric="allelic", metric_params={"max_missing": 0.5})
    assert model.fit(frame[:18]).predict(frame[16:]).tolist() == [16, 17, -1, -1]
    assert model.partial_fit(frame[18:]).labels_.tolist() == list(range(20))


def test_many_added_rows_in_few_dimensions():
    rows = np.random.default_rng(0).normal(size=(40_000, 2))
    model = SingleLinkage().fit(rows[:-4500]).partial_fit(rows[-4500:])
    assert (model.distances_ == spanlink.fit(rows).heights).all()


def test_a_forest_grows_too():
    model = SingleLinkage(None, distance_threshold=0.25, algorithm_params={"max_distance": 0.25}).fit(X[:180])
    np.testing.assert_array_equal(model.partial_fit(X[180:]).tree_.edges, spanlink.fit(X, max_distance=0.25).edges)


def test_labels_last_across_additions_from_one_buffer():
    model, buffer, history = SingleLinkage(None, distance_threshold=1.5), np.empty((1, 1)), []
    for buffer[0] in (0, 10, 2, 1, 20):
        history.append((model.partial_fit(buffer).labels_.tolist(), model.merged_))
    assert history[2:] == [([0, 1, 2], {}), ([0, 1, 0, 0], {0: [0, 2]}), ([0, 1, 0, 0, 3], {})]


def test_a_refused_addition_names_the_row_and_loses_nothing():
    model, bad = SingleLinkage().fit(X), X[:3].copy()
    bad[1, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 1, column 2"):
        model.partial_fit(bad)
    assert model.partial_fit(X[:3]).n_leaves_ == 203


def test_trees_are_cached_in_memory_folders(tmp_path):
    first, second = (SingleLinkage(count, memory=str(tmp_path)).fit(X) for count in (2, 4))
    assert (second.labels_ == first.tree_.cut(4)).all()
    assert len(list(tmp_path.rglob("output.pkl"))) == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SingleLinkage(linkage="ward"), "single linkage only"),
        (SingleLinkage(distance_threshold=1), "exactly one"),
        (SingleLinkage(201), "n_samples=200"),
        (SingleLinkage(connectivity=np.eye(3)), "connectivity has shape"),
        (SingleLinkage(algorithm_params={"min_samples": 3}), "min_samples"),
        (HDBSCAN(alpha=2), "alpha"),
        (HDBSCAN(300), "min_samples is 300"),
        (HDBSCAN(store_centers="all"), "store_centers"),
        (Genie(metric_params={"q": 1}), "'q'"),
        (Genie(algorithm="best"), "unknown algorithm"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)
