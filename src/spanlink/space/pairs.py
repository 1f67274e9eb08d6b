"""True distances between rows, where a space counts in points."""

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers
from spanlink.space.space import Space


def row_distances(space: Space, rows: Array, others: Array, workers: Workers, fitted: Space | None = None) -> Array:
    """The two arrays of rows broadcast together. ``others`` are rows of ``fitted``, if that adopted the space."""
    ends = np.stack(np.broadcast_arrays(space.point_of[rows], (fitted or space).point_of[others]), axis=-1)
    return space.distances(ends.reshape(-1, 2), workers, fitted).reshape(ends.shape[:-1])
