"""From a forest over distinct points to one over all rows."""

import numpy as np

from spanlink.runtime.buckets import buckets
from spanlink.runtime.compile import Array
from spanlink.tree.fold import Edges, Forest


def with_copies(forest: Forest, point_of: Array) -> Edges:
    """Identical rows merge at their point's core distance, as a balanced tree, before any other edge of that height."""
    if len(point_of) == forest.size:
        return forest.edges
    rows, starts = buckets(point_of, forest.size)
    points = point_of[rows]
    ranks = np.arange(len(rows)) - starts[points]
    # The copy of rank r joins the one of rank r less its lowest set bit, in the order of those bits.
    steps = ranks & -ranks
    copies = np.flatnonzero(steps)
    copies = copies[np.argsort(steps[copies], kind="stable")]
    twins = Edges(np.column_stack([rows[copies - steps[copies]], rows[copies]]), forest.cores[points[copies]])
    edges = Edges.join([twins, Edges(rows[starts[:-1]][forest.edges.ends], forest.edges.weights)])
    return edges.pick(np.argsort(edges.weights, kind="stable"))
