"""What a fit knows: its edges, how they were found, and how far they are proven."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from spanlink.methods.audit import Audit, audit
from spanlink.methods.exact import mend
from spanlink.methods.run import Run
from spanlink.runtime.arguments import real_number, whole_number
from spanlink.runtime.compile import Array
from spanlink.runtime.errors import InputError, Parameter, Wording
from spanlink.runtime.workers import Workers
from spanlink.space.inputs import open_space
from spanlink.space.metrics.functions import FUNCTION
from spanlink.space.metrics.names import find_metric
from spanlink.space.space import Space
from spanlink.tables.frames import as_data
from spanlink.tree.copies import with_copies
from spanlink.tree.dendrogram import linkage_matrix
from spanlink.tree.fold import Edges
from spanlink.tree.similarity import with_margin

_PROBED_EDGES = 3  # by which a function is recognised. Each costs two distances a row.


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The fields of a ``Hierarchy``, which documents them, and the methods that check them against the data."""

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
    metric_options: dict[str, Any] = field(default_factory=dict)
    ids: Array | None = None

    def __post_init__(self) -> None:
        self.edges.flags.writeable = self.heights.flags.writeable = False

    @property
    def n_components(self) -> int:
        """1 for a tree, and more for a forest."""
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
        """Internal: the edges of a single tree. On a forest, it raises an error that names the ``purpose``."""
        if self.n_components > 1:
            raise InputError(
                f"{purpose} needs a single tree, but this is a forest of {self.n_components:,} components; ",
                Wording("use cut(), edges and heights", "cut it, export its edges"),
                ", or fit connected data without ",
                Parameter("max_distance"),
            )
        return self._forest

    @property
    def _forest(self) -> Edges:
        return Edges(self.edges, self.heights)

    def verify(
        self,
        X: Any,
        *,
        above: float | None = None,
        below: float | None = None,
        metric: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Check this hierarchy against its data, and return a corrected one that is exact.

        Parameters
        ----------
        X : array, frame or sparse matrix
            The data that it was fitted on. Other data is an error.
        above, below : float, optional
            Make only the cuts at this height and on this side of it exact, which takes less work. Give at most one.
        metric : function, optional
            Needed only if the fit's metric was a function, which a hierarchy cannot hold.
        n_jobs, progress
            As in ``fit``.
        """
        floor = 0.0 if above is None else real_number("above", above)
        ceiling = self.max_distance if below is None else real_number("below", below, 0, self.max_distance)
        ceiling = min(with_margin(ceiling, self.metric), self.max_distance)
        if above is not None and below is not None:
            raise ValueError("give above or below, not both; to prove both ends, call verify twice")
        with Workers(n_jobs, progress) as workers:
            run = Run(self._space(X, workers, metric), workers, self.min_samples, ceiling=ceiling)
            if self.exact_above <= floor or self.exact_below >= ceiling:
                return self
            mend(run, self._forest, floor)
            proven_above = min(self.exact_above, floor if ceiling == self.max_distance else math.inf)
            proven_below = max(self.exact_below, ceiling if floor == 0 else -math.inf)
            return replace(self, **outcome(run, proven_above, proven_below, self.max_distance))

    def audit(
        self,
        X: Any,
        *,
        sample_size: int = 1000,
        confidence: float = 0.95,
        metric: Any = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Audit:
        """Estimate, from a sample of the fitted rows ``X``, the share that have a closer pair than this tree allows.

        The estimate bounds neither the worst height nor any cut; ``exact_above`` and ``verify`` give proofs.

        Parameters
        ----------
        X, metric
            As in ``verify``.
        sample_size : int
            How many rows to compare with all the others.
        confidence : float
            The level of the interval around the estimate.
        random_state, n_jobs, progress
            As in ``fit``. The seed chooses the sample.
        """
        sample_size, confidence = (
            whole_number("sample_size", sample_size, 1),
            real_number("confidence", confidence, 0, 1),
        )
        seed = None if random_state is None else whole_number("random_state", random_state, 0)
        with Workers(n_jobs, progress) as workers:
            run = Run(self._space(X, workers, metric), workers, self.min_samples, seed, self.max_distance)
            return audit(run, self._forest, sample_size, confidence)

    def _space(self, X: Any, workers: Workers, metric: Any) -> Space:
        if metric is not None and (name := find_metric(metric, self.metric_options).name) != self.metric:
            raise ValueError(f"this tree was fitted with the {self.metric} metric, not {name}; for that one, fit again")
        # The checksum shows that the calls are those that the fit accepted.
        options = ({"unknown_calls": "allele"} if self.metric == "allelic" else {}) | self.metric_options
        space = open_space(as_data(X, self.metric, options).rows, metric or self.metric, options, workers)
        if space.checksum != self.checksum:
            raise InputError(
                Wording("X", "this"),
                " is not the data that this tree was fitted on: its rows",
                Wording(" or their order differ", ", their order or the reading options differ"),
            )
        check_function(self, space, workers)
        return space

    @property
    def guarantee(self) -> str:
        """How far the hierarchy is proven, in words."""
        if self.is_exact:
            return "exact" if self.max_distance == math.inf else f"exact up to {self.max_distance:.6g}"
        proofs = []
        if self.exact_above < math.inf:
            merges = len(self.heights) - np.searchsorted(self.heights, self.exact_above, "right")
            proofs.append(f"above {self.exact_above:.6g} (the top {merges:,} merges)")
        if self.exact_below >= 0:
            proofs.append(f"below {self.exact_below:.6g}")
        return f"approximate, proven exact {' and '.join(proofs)}" if proofs else "approximate, no height proven"

    def __repr__(self) -> str:
        facts = [f"{self.n_rows:,} rows", self.metric]
        if self.min_samples > 1:
            facts.append(f"min_samples={self.min_samples}")
        if self.n_components > 1:
            facts.append(f"{self.n_components:,} components")
        if len(self.heights):
            facts.append(f"heights {self.heights[0]:.6g} to {self.heights[-1]:.6g}")
        return f"<{type(self).__name__}: {', '.join(facts)}, {self.guarantee}>"


def check_function(tree: Fitted, space: Space, workers: Workers) -> None:
    """Refuse a space whose metric is a function other than the tree's. Its first rows must be the tree's."""
    if tree.metric != FUNCTION or not len(tree.heights):
        return
    lengths = space.distances(tree.edges, workers)
    is_equal = np.isclose(lengths, tree.heights, 1e-9, 0)
    if tree.min_samples > 1:
        # A higher edge is at a core distance, which is the distance from one of its ends to some row.
        is_equal |= lengths < tree.heights
        for edge in np.linspace(0, len(lengths) - 1, _PROBED_EDGES, dtype=int):
            pairs = np.column_stack([np.repeat(tree.edges[edge], tree.n_rows), np.tile(np.arange(tree.n_rows), 2)])
            is_equal[edge] &= np.isclose(space.distances(pairs, workers), tree.heights[edge], 1e-9, 0).any()
    if not is_equal.all():
        edge = is_equal.argmin()
        (i, j), height = tree.edges[edge], tree.heights[edge]
        raise ValueError(
            f"the metric is not the function that this tree was fitted with: it puts rows {i} and {j} at "
            f"{lengths[edge]}, but the tree links them at {height}; for another function, fit again"
        )


def outcome(run: Run, above: float, below: float, max_distance: float) -> dict[str, Any]:
    """The fields of a hierarchy that come from a run's forest, given between which heights it is not proven."""
    space = run.space
    space.check()
    edges = with_copies(run.forest, space.point_of)
    ends, heights = edges.pick(slice(np.searchsorted(edges.weights, max_distance, "right")))
    if len(heights) and not np.isfinite(heights[-1]):
        i, j = ends[-1]
        raise ValueError(
            f"the {space.metric.name} distance of rows {i} and {j} is too large for a float; scale the data down"
        )
    if above <= max(below, 0) or below >= max_distance:
        above, below = 0.0, max_distance
    return {"edges": ends.astype(np.int64), "heights": heights, "exact_above": above, "exact_below": below}
