"""The search finds every pair under its threshold, on each rung of the ladder. Counters show which paths ran."""

import math

import numpy as np
import pytest
from reference import SHAPES, assert_exact_tree, blobs, distances, prim_tree, reachability
from scipy import sparse
from searches import badly_drafted, barely_wrong, fitted

import spanlink
from spanlink.runtime.buckets import buckets
from spanlink.runtime.processors import available
from spanlink.runtime.workers import Workers
from spanlink.search import ladder
from spanlink.search.blocks import cut_into_blocks
from spanlink.search.skipping import Skipper
from spanlink.space.codes import costs, floats, quantiser, steps
from spanlink.space.inputs import open_space

DENSE = [
    ("euclidean", {}),
    ("sqeuclidean", {}),
    ("cosine", {}),
    ("correlation", {}),
    ("cityblock", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 0.5}),
]
_MIXING = np.eye(20) + np.random.default_rng(0).normal(size=(20, 20)) / 9
OTHERS = {
    "braycurtis": {},
    "canberra": {},
    "jensenshannon": {},
    "seuclidean": {"V": np.geomspace(0.1, 10, 20)},
    "mahalanobis": {"VI": _MIXING @ _MIXING.T},
}


def check(X, metric="euclidean", min_samples=1, **options):
    """Verify from both kinds of wrong tree. Returns the counters of the one that is barely wrong."""
    matrix = distances(X.toarray() if sparse.issparse(X) else X, metric, **options)
    cores = np.partition(matrix, min_samples - 1, axis=1)[:, min_samples - 1] if min_samples > 1 else None
    matrix, is_angular = reachability(matrix, min_samples), metric in ("cosine", "correlation", "jensenshannon")
    edges, heights = prim_tree(matrix)
    mended = badly_drafted(X, metric, min_samples, min_samples // 4, **options).tree
    np.testing.assert_allclose(mended.heights, np.sort(heights), rtol=1e-9, atol=1e-12 * is_angular)
    if is_angular:  # whose reference loses the digits of small distances
        edges, heights, cores = mended.edges, mended.heights, None if cores is None else lowest(mended, cores)
    tree, counters = barely_wrong(X, edges, heights, metric, cores, **options)
    np.testing.assert_allclose(
        tree.heights, np.sort(heights), rtol=1e-10, atol=1e-12 * (is_angular and min_samples > 1)
    )
    return counters


def lowest(tree, cores):
    np.minimum.at(cores, tree.edges.ravel(), np.repeat(tree.heights, 2))
    return cores.clip(min=0)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("metric", "options"), DENSE, ids=str)
def test_every_metric_and_shape(shape, metric, options):
    check(SHAPES[shape](np.random.default_rng(0), 700, 20), metric, **options)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", OTHERS)
def test_ratios_and_mapped_rows_of_every_shape(shape, metric):
    X = SHAPES[shape](np.random.default_rng(0), 400, 20)
    check(abs(X) if metric == "jensenshannon" else X, metric, **OTHERS[metric])


@pytest.mark.parametrize("min_samples", [1, 3])
@pytest.mark.parametrize("metric", ["braycurtis", "canberra", "jensenshannon"])
def test_ratios_of_counts_with_many_zeros(metric, min_samples):
    X = np.random.default_rng(0).negative_binomial(0.2, 0.05, size=(500, 20))
    check(X[X.any(axis=1)], metric, min_samples)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("columns", "min_samples"), [(1, 1), (2, 4), (24, 1), (24, 40)])
def test_rows_enough_to_be_skipped(shape, columns, min_samples):
    """With one or two columns, roundings line up with the distance, and so take up all that the bounds allow."""
    check(SHAPES[shape](np.random.default_rng(1), 2300, columns), min_samples=min_samples)


@pytest.mark.parametrize("shape", ["noise", "chain", "row scales", "offset", "heavy tails"])
@pytest.mark.parametrize(("metric", "options"), DENSE[4:], ids=str)
def test_norms_of_one_column(shape, metric, options):
    check(SHAPES[shape](np.random.default_rng(2), 700, 1), metric, **options)


@pytest.mark.parametrize("shape", ["noise", "ties", "clumps", "row scales", "column scales", "sentinels"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
@pytest.mark.parametrize(("width", "min_samples"), [(30, 1), (30, 3), (2**19, 1)])
def test_sparse_rows(shape, metric, width, min_samples):
    rng = np.random.default_rng(3)
    X = SHAPES[shape](rng, 500, 30) * (rng.random((500, 30)) < np.linspace(1, 0, 30) ** 2)
    X = X != 0 if metric == "jaccard" else X
    exact = spanlink.fit(X, metric, min_samples=min_samples)
    assert_exact_tree(exact, reachability(distances(X, metric), min_samples), 1e-12)
    rows = sparse.csr_array(X)
    # The wide rows have columns that wrap onto one another.
    spread = rows.indices if width == 30 else rows.indices % 4 * 2**17 + rows.indices // 4
    rows = sparse.csr_array((rows.data, spread, rows.indptr), (500, width))
    trees = [badly_drafted(rows, metric, min_samples).tree]
    if min_samples == 1:
        trees.append(barely_wrong(rows, trees[0].edges, trees[0].heights, metric).tree)
        np.testing.assert_allclose(trees[1].heights, trees[0].heights, rtol=1e-10)
    np.testing.assert_allclose(trees[0].heights, exact.heights, rtol=1e-9, atol=1e-12 * (metric == "cosine"))


@pytest.mark.parametrize("min_samples", [1, 3])
@pytest.mark.parametrize(
    ("metric", "values"), [("hamming", 4), ("hamming", 2000), ("jaccard", 2), ("dice", 2), ("bits", 256)]
)
def test_labels_and_bits(metric, values, min_samples):
    X = np.random.default_rng(4).integers(values, size=(900, 41))
    counters = check(X > 0 if values == 2 else X, metric, min_samples)
    assert counters["found"] >= 899 or min_samples > 1


@pytest.mark.parametrize("processor", available(), ids=lambda processor: processor.name)
def test_short_codes_and_projected_wide_ones(processor, monkeypatch):
    for module in (costs, floats, quantiser, steps):
        monkeypatch.setattr(module, "available", lambda: [processor])
    made, fit = [], quantiser.Quantiser._fit
    monkeypatch.setattr(quantiser.Quantiser, "_fit", lambda *given: made.append(given[3]) or fit(*given))
    monkeypatch.setattr(quantiser, "most_directions", lambda count, width: 64)
    monkeypatch.setattr(ladder, "_LEAST_SHORTENED", 1)
    for choice in ("repays", "is_worth_a_trial"):
        monkeypatch.setattr(quantiser, choice, lambda *given: True)
    monkeypatch.setattr(quantiser, "short_size", lambda *given: 8)
    rng = np.random.default_rng(5)
    X = (rng.normal(size=(2300, 100)) * 0.85 ** np.arange(100)) @ np.linalg.qr(rng.normal(size=(100, 100)))[0]
    counters = check(X)
    assert {24, 8} <= set(made)
    assert counters["short"] > counters["sifted"] > counters["measured"] >= counters["found"] >= 2299


def test_short_codes_are_chosen_where_they_pay():
    rng = np.random.default_rng(6)
    X = rng.normal(size=(30_000, 128)) / np.arange(4, 132)
    exact = spanlink.fit(X)
    tree, counters = barely_wrong(X, exact.edges, exact.heights)
    np.testing.assert_array_equal(tree.heights, exact.heights)
    assert counters["short"] > counters["wide"]


def one_hot(rng, rows):
    X = np.eye(8)[rng.integers(8, size=(rows, 6))].reshape(rows, -1)
    X[:, 0] = rng.random(rows)
    return X


@pytest.mark.parametrize(
    ("stage", "metric", "make"),
    [
        ("skipped", "euclidean", lambda rng: blobs(rng, 3000, 24, 12)),
        ("float32", "euclidean", lambda rng: SHAPES["row scales"](rng, 3000, 24)),
        ("float32", "cityblock", lambda rng: SHAPES["sentinels"](rng, 3000, 24)),
        ("float32", "hamming", lambda rng: rng.integers(2000, size=(3000, 200))),
        ("products", "euclidean", lambda rng: SHAPES["satellites"](rng, 3000, 24)),
        ("float64", "chebyshev", lambda rng: one_hot(rng, 3000)),
        ("float32", "jensenshannon", lambda rng: rng.random((3000, 100))),
        ("float64", "jensenshannon", lambda rng: 1 + rng.random((3000, 24)) * rng.choice([1, 1e-8], (3000, 1))),
        ("float64", "canberra", lambda rng: SHAPES["offset"](rng, 3000, 24)),
        ("float64", "braycurtis", lambda rng: SHAPES["offset"](rng, 3000, 24)),
        ("float64", "cosine", lambda rng: sparse.csr_array(sparse.eye(3000))),
    ],
)
def test_hard_data_takes_its_path_and_few_true_distances(stage, metric, make):
    X = make(np.random.default_rng(7))
    counters = fitted(X, metric).counters
    assert counters[stage] > math.comb(3000, 2) / 10 > counters["measured"]


@pytest.mark.parametrize("min_samples", [1, 3])
@pytest.mark.parametrize(("share", "clumped"), [(0.02, 0), (0.6, 0), (0.1, 700)])
def test_a_tight_ceiling_skips_rows_but_no_pair_at_the_ceiling(min_samples, share, clumped):
    rng = np.random.default_rng(8)
    X = rng.random((4000, 2)) @ rng.normal(size=(2, 20)) + 1e-3 * rng.normal(size=(4000, 20))
    X[:clumped] = X[0] + 1e-6 * rng.normal(size=(clumped, 20))
    heights = spanlink.fit(X, min_samples=min_samples).heights
    ceiling = heights[clumped + int(share * (4000 - clumped))]
    forest, counters = fitted(X, "euclidean", min_samples, ceiling)
    for tree in (forest, badly_drafted(X, "euclidean", min_samples, ceiling=ceiling).tree):
        np.testing.assert_array_equal(tree.heights, heights[heights <= ceiling])
    if min_samples == 1:
        np.testing.assert_array_equal(
            barely_wrong(X, forest.edges, forest.heights, ceiling=ceiling).tree.heights, forest.heights
        )
    assert counters["wide"] < math.comb(4000, 2) * 0.7


@pytest.mark.parametrize("metric", ["chebyshev", "hamming"])
def test_ties_at_the_ceiling_merge(metric):
    rng = np.random.default_rng(9)
    X = one_hot(rng, 1500) if metric == "chebyshev" else rng.random((1500, 48))
    assert badly_drafted(X, metric, ceiling=1.0).tree.n_components == 1
    assert spanlink.fit(X, metric, min_samples=4, max_distance=1.0).n_components == 1


def test_a_pair_at_the_ceiling_merges_among_many_just_above_it():
    X = np.tile(np.eye(300, 301) * (1 + 1e-8), (2, 1))
    X[300:, -1] = 1
    mended, counters = badly_drafted(X, "chebyshev", ceiling=1.0)
    assert mended.n_components == 300
    assert counters["float64"]


def twins_apart_in_the_remainder(rng):
    X = np.tile(np.hstack([rng.normal(size=(1100, 7)), np.zeros((1100, 60))]), (2, 1))
    X[np.arange(1100), 7 + np.arange(1100) % 60] = 1
    return X


@pytest.mark.parametrize("make", [twins_apart_in_the_remainder, lambda rng: rng.random((700, 1)) ** 4])
def test_short_codes_that_lose_nothing_of_a_distance(make, monkeypatch):
    monkeypatch.setattr(ladder, "_LEAST_SHORTENED", 1)
    monkeypatch.setattr(quantiser, "most_directions", lambda count, width: min(width, 7))
    monkeypatch.setattr(quantiser, "is_worth_a_trial", lambda *given: True)
    monkeypatch.setattr(quantiser, "short_size", lambda *given: 8)
    assert check(make(np.random.default_rng(10)))["sifted"]


@pytest.mark.parametrize("columns", [1, 2, 20])
@pytest.mark.parametrize("share", [0.02, 0.3])
def test_skipping_with_fronts_keeps_every_pair_under_the_threshold(columns, share):
    X = blobs(np.random.default_rng(11), 1600, columns, 4, 0.4)
    matrix = distances(X)
    with Workers() as workers:
        codes = open_space(X, "euclidean", {}, workers).encode(np.random.default_rng(0), workers, 0)
        blocks = cut_into_blocks(codes, codes.points, buckets(np.zeros(1600), 1), 448, workers)
        skipper = Skipper(codes, codes.points, blocks, workers)
    threshold, is_met, front_count = np.quantile(matrix, share), np.zeros(matrix.shape, bool), 0
    for block, own in enumerate(np.split(blocks.items, blocks.starts[1:-1])):
        fronts, rows, bounds = skipper.near(block, np.full(len(blocks.sizes), threshold), 1000.0)
        is_met[np.ix_(own, rows[bounds[-1] :])] = True
        for front, part in zip(fronts.reshape(-1, 64), np.split(rows, bounds[1:]), strict=False):
            is_met[np.ix_(front, part)], front_count = True, front_count + 1
    assert is_met[matrix < threshold].all()
    assert front_count
    assert not is_met.all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_huge_sparse_column_does_not_cancel(metric):
    rng = np.random.default_rng(12)
    X = np.column_stack([np.full(2000, 1.7e9), rng.random((2000, 200)) * (rng.random((2000, 200)) < 0.05)])
    tree, counters = fitted(sparse.csr_array(X), metric)
    np.testing.assert_allclose(tree.heights, spanlink.fit(X, metric).heights, rtol=1e-6)
    assert counters["measured"] < math.comb(2000, 2) / 10


def test_core_distances_that_the_draft_overstates():
    X = np.random.default_rng(13).normal(size=(4000, 40))
    matrix = reachability(distances(X), 10)
    exact = spanlink.fit(X, min_samples=10)
    assert_exact_tree(exact, matrix)
    height = float(np.median(exact.heights))
    rough = spanlink.fit(X, algorithm="approximate", effort=0.01, min_samples=10, max_distance=height)
    assert rough.n_components > rough.verify(X, above=height).n_components == exact.cut(distance=height).max() + 1


def test_tied_neighbours_give_the_same_edges_on_any_number_of_threads():
    X = np.random.default_rng(14).integers(3, size=(6000, 32))
    first, *others = (spanlink.fit(X, min_samples=15, n_jobs=jobs).edges for jobs in (1, 4, 7))
    np.testing.assert_array_equal(others, [first, first])
