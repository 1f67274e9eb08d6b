"""The result of a fit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from spanlink.arguments import real_number, whole_number
from spanlink.kernels.compile import Array
from spanlink.kernels.workers import Workers
from spanlink.space.space import Space
from spanlink.spanning.algorithms import exact
from spanlink.spanning.run import Run
from spanlink.tree.copies import with_copies
from spanlink.tree.dendrogram import components, linkage_matrix
from spanlink.tree.fold import Edges


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy:
    """A single-linkage dendrogram, held as the edges of a spanning tree or forest. It does not hold the rows.

    Attributes
    ----------
    edges : (n_rows - n_components, 2) int64
        Pairs of rows, i < j, in the order in which they merge.
    heights : (n_rows - n_components,) float64
        Ascending. Each is the true distance of its edge, or with ``min_samples`` its mutual reachability.
    n_rows, metric, min_samples, algorithm
        As fitted.
    checksum : str
        Of the rows' values and order, whatever their dtype.
    exact_above : float
        Every cut at this height or higher is proven to equal the exact tree's. 0.0 if the tree is exact; inf if
        nothing is proven.
    exact_below : float
        Every cut at this height or lower is proven likewise. inf if the tree is exact; -inf if nothing is proven.
    max_distance : float
        The forest was only built up to and including this height. inf if it was built to the top.
    ids : (n_rows,) str, or None
        The rows' names.
    """

    edges: Array
    heights: Array
    n_rows: int
    metric: str
    min_samples: int
    algorithm: str
    checksum: str
    exact_above: float
    exact_below: float
    max_distance: float = math.inf
    ids: Array | None = None

    def __post_init__(self) -> None:
        self.edges.flags.writeable = self.heights.flags.writeable = False

    @property
    def n_components(self) -> int:
        return self.n_rows - len(self.heights)

    @property
    def is_exact(self) -> bool:
        """Whether every cut that this hierarchy allows is proven exact."""
        return self.exact_below >= self.max_distance

    @property
    def linkage(self) -> Array:
        """A new (n_rows - 1, 4) linkage matrix in SciPy's format."""
        return linkage_matrix(self.whole_tree("a linkage matrix"), self.n_rows)

    def whole_tree(self, purpose: str) -> Edges:
        """The edges, for a purpose that needs a single tree."""
        if self.n_components > 1:
            raise ValueError(
                f"{purpose} needs a single tree, but this is a forest of {self.n_components:,} components; "
                "use cut(), edges and heights, or fit connected data without max_distance"
            )
        return Edges(self.edges, self.heights)

    def cut(self, n_clusters: int | None = None, *, distance: float | None = None) -> Array:
        """Labels for exactly ``n_clusters`` clusters, or for those joined at ``distance`` or below.

        Clusters are numbered from 0, in the order of their first rows.
        """
        if (n_clusters is None) == (distance is None):
            raise ValueError("give either n_clusters or distance")
        if n_clusters is not None:
            merged = self.n_rows - whole_number("n_clusters", n_clusters, self.n_components, self.n_rows)
        else:
            merged = int(np.searchsorted(self.heights, real_number("distance", distance, 0, self.max_distance), "right"))
        return components(self.edges[:merged], self.n_rows)

    def verify(self, X: Any, *, n_jobs: int | None = None, progress: bool | None = None) -> "Hierarchy":
        """The exact hierarchy of ``X``, the data that this one was fitted on, found by checking and mending this one."""
        with Workers(n_jobs, progress) as workers:
            space = Space(X, self.metric, workers)
            if space.checksum != self.checksum:
                raise ValueError("X is not the data that this tree was fitted on: its rows or their order differ")
            if self.is_exact:
                return self
            run = Run(space, workers, self.min_samples)
            run.offer(space.point_of[self.edges])
            return from_run(run, self.algorithm, exact(run))

    def __repr__(self) -> str:
        facts = [f"{self.n_rows:,} rows", self.metric]
        if self.min_samples > 1:
            facts.append(f"min_samples={self.min_samples}")
        facts.append("exact" if self.is_exact else "approximate")
        if len(self.heights):
            facts.append(f"heights {self.heights[0]:.6g} to {self.heights[-1]:.6g}")
        return f"<Hierarchy: {', '.join(facts)}>"


def from_run(run: Run, algorithm: str, exact_above: float) -> Hierarchy:
    space = run.space
    ends, heights = with_copies(run.forest, space.point_of)
    if len(heights) and not np.isfinite(heights[-1]):
        i, j = ends[-1]
        raise ValueError(f"the {space.metric.name} distance of rows {i} and {j} is too large for a float; scale X down")
    return Hierarchy(
        edges=ends.astype(np.int64),
        heights=heights,
        n_rows=space.n_rows,
        metric=space.metric.name,
        min_samples=run.min_samples,
        algorithm=algorithm,
        checksum=space.checksum,
        exact_above=exact_above,
        exact_below=math.inf if exact_above == 0 else -math.inf,
    )
