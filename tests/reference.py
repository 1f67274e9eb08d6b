"""Naive float64 references, and the data shapes that the tests share."""

import numpy as np
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from scipy.spatial.distance import cdist
from scipy.special import xlog1py


def distances(X, metric="euclidean", **options):
    if metric == "bits":
        return np.array([np.bitwise_count(row ^ X).sum(axis=1) for row in X], float)
    X = np.asarray(X, np.float64)
    matrix = divergences(X) if metric == "jensenshannon" else cdist(X, X, metric, **options)
    np.fill_diagonal(matrix, 0)
    return matrix


def divergences(X):
    """SciPy's own jensenshannon loses half of its digits on close rows."""
    P, rows = X / X.sum(axis=1, keepdims=True), []
    for p in P:
        x = (p - P) / np.maximum(p + P, 1e-300)
        rows.append((xlog1py(p, np.maximum(x, -1 + 2**-53)) + xlog1py(P, np.maximum(-x, -1 + 2**-53))).sum(axis=1))
    return np.sqrt(np.maximum(rows, 0) / 2)


def reachability(matrix, min_samples):
    cores = np.partition(matrix, min_samples - 1, axis=1)[:, min_samples - 1]
    return np.maximum(matrix, np.maximum.outer(cores, cores))


def prim_tree(matrix):
    """The edges of a square distance matrix's minimum spanning tree, and their weights."""
    best, ends = matrix[0].copy(), np.zeros(len(matrix), int)
    outside, edges = np.arange(len(matrix)) > 0, []
    while outside.any():
        nearest = np.flatnonzero(outside)[best[outside].argmin()]
        edges.append((ends[nearest], nearest))
        outside[nearest] = False
        ends[matrix[nearest] < best] = nearest
        best = np.minimum(best, matrix[nearest])
    edges = np.array(edges, int).reshape(-1, 2)
    return edges, matrix[tuple(edges.T)]


def prim(matrix):
    """The ascending heights of that tree."""
    return np.sort(prim_tree(matrix)[1])


def assert_real_tree(tree, matrix, atol=0.0):
    """One tree that SciPy accepts, each of whose heights is its own pair's entry in the matrix."""
    assert tree.edges.shape == (len(matrix) - 1, 2)
    assert (tree.edges[:, 0] < tree.edges[:, 1]).all()
    np.testing.assert_allclose(tree.heights, matrix[tuple(tree.edges.T)], rtol=1e-9, atol=atol)
    if len(matrix) > 1:
        assert is_valid_linkage(tree.linkage)
        assert is_monotonic(tree.linkage)


def assert_exact_tree(tree, matrix, atol=0.0):
    assert_real_tree(tree, matrix, atol)
    np.testing.assert_allclose(tree.heights, prim(matrix), rtol=1e-9, atol=atol)


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def blobs(rng, rows, columns, clusters=5, spread=0.1):
    return rng.normal(size=(clusters, columns))[rng.integers(clusters, size=rows)] + spread * rng.normal(
        size=(rows, columns)
    )


# Each takes a generator, a number of rows and a number of columns.
SHAPES = {
    "noise": lambda rng, n, d: rng.normal(size=(n, d)),
    "blobs": blobs,
    "ties": lambda rng, n, d: rng.integers(1, 4, size=(n, d)).astype(float),
    "duplicates": lambda rng, n, d: rng.normal(size=(n // 4 + 1, d))[rng.integers(n // 4 + 1, size=n)],
    "clumps": lambda rng, n, d: blobs(rng, n, d, 3, 1e-6),
    "far clusters": lambda rng, n, d: rng.normal(size=(n, d)) + 1e3 * rng.integers(3, size=(n, 1)),
    "row scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10 ** rng.uniform(-6, 6, size=(n, 1)),
    "satellites": lambda rng, n, d: 2e6 + rng.normal(size=(n, d)) * rng.choice([1, 1e6], size=(n, 1)),
    "column scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10 ** rng.uniform(-4, 4, size=d),
    "offset": lambda rng, n, d: rng.normal(size=(n, d)) + 1e9,
    "outlier": lambda rng, n, d: rng.normal(size=(n, d)) + 1e7 * (np.arange(n) == n // 2)[:, None],
    "chain": lambda rng, n, d: rng.permutation(np.cumsum(rng.random((n, d)), axis=0)),
    "sentinels": lambda rng, n, d: np.where(rng.random((n, d)) < 0.6 / d, -9999, rng.normal(size=(n, d))),
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "flat": lambda rng, n, d: rng.normal(size=(n, 3)) @ rng.normal(size=(3, d)) + 0.01 * rng.normal(size=(n, d)),
}
