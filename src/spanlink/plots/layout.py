"""Places in the plane for the nodes of a small forest.

Each tree starts from the equal-angle layout, in which no edges cross. Stress majorisation (Gansner, Koren and North,
2004) then moves its nodes until their distances in the plane are close to those along the tree. The trees are set
side by side in rows, the largest first. Time and memory grow as the square of the nodes.
"""

import math

import numpy as np
from scipy.sparse import csgraph, csr_array

from spanlink.runtime.compile import Array

_ROUNDS = 60
_MARGIN = 1.5  # around each tree, for its names
_ASPECT = 1.6  # the width of the picture over its height


def places(ends: Array, lengths: Array, radii: Array) -> Array:
    """(nodes, 2) centres for discs of these radii, which the edges should hold about ``lengths`` apart."""
    graph = csr_array((lengths, tuple(ends.T.astype(np.int32))), shape=(len(radii), len(radii)))
    count, trees = csgraph.connected_components(graph, directed=False)
    members = sorted((np.flatnonzero(trees == tree) for tree in range(count)), key=len, reverse=True)
    centres, extents = np.zeros((len(radii), 2)), np.zeros((count, 2))
    for tree, nodes in enumerate(members):
        own = _tree_places(graph[nodes][:, nodes])
        centres[nodes] = own - (own - radii[nodes, None]).min(axis=0) + _MARGIN
        extents[tree] = (centres[nodes] + radii[nodes, None]).max(axis=0) + _MARGIN

    widths = np.maximum(np.cumsum(extents[:, 0]), extents[:, 0].max())
    corners = min(
        (_in_rows(extents, width) for width in widths),
        key=lambda corners: max((corners + extents)[:, 0].max() / _ASPECT, -corners[:, 1].min()),
    )
    for nodes, corner in zip(members, corners, strict=True):
        centres[nodes] += corner
    return centres


def _in_rows(extents: Array, width: float) -> Array:
    """The lower left corners of boxes that fill rows of this width, from the top down."""
    corners = []
    x = y = row_height = 0.0
    for across, down in extents.tolist():
        if x + across > width:
            x, y, row_height = 0.0, y - row_height, 0.0
        corners.append((x, y - down))
        x, row_height = x + across, max(row_height, down)
    return np.array(corners)


def _tree_places(graph: csr_array) -> Array:
    paths = csgraph.shortest_path(graph, directed=False)
    if len(paths) == 1:
        return np.zeros((1, 2))
    points = _equal_angles(graph, paths)
    weights = np.divide(1, paths**2, out=np.zeros_like(paths), where=paths > 0)
    solver = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    for _ in range(_ROUNDS):
        offsets = points[:, None] - points
        points = solver @ (weights * paths * offsets / np.maximum(np.abs(offsets), 1e-9)).sum(axis=1)
    points *= np.exp(-0.5j * np.angle((points**2).sum()))  # turns the long axis level
    return np.column_stack([points.real, points.imag])


def _equal_angles(graph: csr_array, paths: Array) -> Array:
    """As complex numbers. From the centre outwards, each branch takes an angle in proportion to its nodes."""
    order, parents = csgraph.breadth_first_order(graph, paths.max(axis=1).argmin(), directed=False)
    sizes = np.ones(len(order))
    for node in order[:0:-1]:
        sizes[parents[node]] += sizes[node]
    angles = 2 * math.pi * sizes / (len(order) - 1)
    points, free = np.zeros(len(order), complex), np.zeros(len(order))  # free: where a node's next branch starts
    for node in order[1:]:
        parent = parents[node]
        free[node] = free[parent]
        free[parent] += angles[node]
        points[node] = points[parent] + paths[parent, node] * np.exp(1j * (free[node] + angles[node] / 2))
    return points
