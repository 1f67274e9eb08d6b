"""Each contender, as a function from rows to the ascending edges of its tree. Peers are imported on use."""

import functools

import numpy as np

import spanlink
from spanlink.tree.dendrogram import linkage_edges
from spanlink.tree.fold import Edges, Forest


def ours(X, **keywords):
    tree = spanlink.fit(X, progress=False, **keywords)
    return Edges(tree.edges, tree.heights)


def kruskal(neighbours, distances):
    """Peers' graphs go through spanlink's own fold, which is faster than SciPy's and keeps edges of length 0."""
    ends = np.column_stack([np.repeat(np.arange(len(neighbours)), neighbours.shape[1]), neighbours.ravel()])
    forest = Forest(len(neighbours))
    forest.add(Edges(ends, distances.ravel().astype(np.float64)).pick(ends[:, 1] >= 0))
    return forest.edges


def nndescent(X, k):
    from pynndescent import NNDescent

    return kruskal(*NNDescent(X, n_neighbors=k, random_state=0, n_jobs=-1).neighbor_graph)


def quitefastmst(X, min_samples=1):
    from quitefastmst import mst_euclid

    # Its M leaves out the row itself.
    heights, ends = mst_euclid(X, M=min_samples - 1)[:2]
    return Edges(ends, heights.astype(np.float64))


def scipy(X):
    from scipy.cluster.hierarchy import linkage

    return linkage_edges(linkage(X, "single"))


def fastcluster(X):
    from fastcluster import linkage_vector

    return linkage_edges(linkage_vector(X, "single"))


def our_hdbscan(X, algorithm, min_samples):
    tree = spanlink.HDBSCAN(min_cluster_size=25, min_samples=min_samples, algorithm=algorithm).fit(X).tree_
    return Edges(tree.edges, tree.heights)


def fast_hdbscan(X, min_samples):
    from fast_hdbscan import HDBSCAN

    # Its min_samples leaves out the row itself.
    tree = HDBSCAN(min_cluster_size=25, min_samples=min_samples - 1).fit(X)._min_spanning_tree
    tree = tree[np.argsort(tree[:, 2])]
    return Edges(tree[:, :2].astype(np.int32), tree[:, 2].astype(np.float64)).pick(np.isfinite(tree[:, 2]))


# In each suite the first contender is exact, and the reference for quality.
SUITES = {
    "linkage": {
        "exact": ours,
        "approximate": functools.partial(ours, algorithm="approximate"),
        "pynndescent-30": functools.partial(nndescent, k=30),
        "pynndescent-15": functools.partial(nndescent, k=15),
    },
    "hdbscan": {
        "exact": functools.partial(our_hdbscan, algorithm="exact"),
        "approximate": functools.partial(our_hdbscan, algorithm="approximate"),
        "fast_hdbscan": fast_hdbscan,
    },
    "exact": {"exact": ours, "quitefastmst": quitefastmst},
}
