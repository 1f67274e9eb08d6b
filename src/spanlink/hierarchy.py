"""The result of a fit, and the clusters that can be read from it without the rows."""

import numpy as np

from spanlink.arguments import real_number, whole_number
from spanlink.fitted import Fitted
from spanlink.kernels.compile import Array
from spanlink.tree.dendrogram import components


class Hierarchy(Fitted):
    """A single-linkage dendrogram. ``Fitted`` lists its attributes."""

    def cut(self, n_clusters: int | None = None, *, distance: float | None = None) -> Array:
        """Labels for exactly ``n_clusters`` clusters, or for those joined at ``distance`` or below.

        Clusters are numbered from 0, in the order of their first rows.
        """
        if (n_clusters is None) == (distance is None):
            raise ValueError("give either n_clusters or distance")
        if n_clusters is not None:
            merged = self.n_rows - whole_number("n_clusters", n_clusters, self.n_components, self.n_rows)
        else:
            merged = int(
                np.searchsorted(self.heights, real_number("distance", distance, 0, self.max_distance), "right")
            )
        return components(self.edges[:merged], self.n_rows)
