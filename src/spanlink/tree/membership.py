"""Soft membership: for each row, a share for every cluster.

A row gives its own cluster as much as its strength of membership. It divides the rest among all the clusters by the
inverse square of its distance to each, as fuzzy c-means does. That distance is to the nearest of a few exemplars, which
are spread evenly over the cluster's leaf order, so that they follow a cluster of any shape.
"""

from collections.abc import Callable

import numpy as np

from spanlink.runtime.buckets import buckets, ranges
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import spans
from spanlink.tree.cuts import NOISE
from spanlink.tree.dendrogram import leaf_order
from spanlink.tree.fold import Edges

_EXEMPLARS = 16  # of each cluster, at most. The time grows in proportion.
_PAIRS = 2**20  # measured at a time

Measure = Callable[[Array, Array], Array]  # the distances from a column of rows to a line of fitted rows


def membership_vectors(edges: Edges, fitted_labels: Array, labels: Array, strengths: Array, measure: Measure) -> Array:
    """For rows with these labels and strengths, which may be the fitted ones or new ones. Each vector sums to 1."""
    count = int(fitted_labels.max()) + 1
    vectors = np.zeros((len(labels), count))
    if not count:
        return vectors
    exemplars, starts = _exemplars(edges, fitted_labels, count)
    rows = np.arange(len(labels))[:, None]
    for part in spans(len(labels), max(1, _PAIRS // len(exemplars))):
        distances = np.minimum.reduceat(measure(rows[part], exemplars), starts, axis=1)
        nearest = distances.min(axis=1, keepdims=True)
        weights = np.divide(nearest, distances, out=np.ones(distances.shape), where=distances > nearest) ** 2
        members = np.flatnonzero(labels[part] != NOISE)
        own = members, labels[part][members]
        weights[own] = 1  # no cluster is nearer to a row than its own
        vectors[part] = weights * ((1 - strengths[part]) / weights.sum(axis=1))[:, None]
        vectors[part][own] += strengths[part][members]
    return vectors


def _exemplars(edges: Edges, labels: Array, count: int) -> tuple[Array, Array]:
    """The rows, cluster by cluster, and where each cluster's start."""
    leaves = leaf_order(edges, len(labels)).leaves
    members = buckets(labels[leaves], count)
    counts = np.minimum(members.sizes, _EXEMPLARS)
    clusters, ranks = np.repeat(np.arange(count), counts), ranges(np.zeros(count, int), counts)
    places = members.starts[clusters] + ranks * members.sizes[clusters] // counts[clusters]
    return leaves[members.items[places]], np.cumsum(counts) - counts
