"""What the stages of one fit share."""

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Codes, Demand
from spanlink.space.space import Space
from spanlink.tree.dendrogram import LeafOrder, leaf_order
from spanlink.tree.fold import Edges
from spanlink.tree.reachability import new_forest


class Run:
    """A space, and the forest over its points that the stages improve. Only the calling thread may use it.

    ``demand.ceiling`` is the height up to which the forest is wanted. Longer edges do no harm.
    """

    def __init__(
        self,
        space: Space,
        workers: Workers,
        min_samples: int = 1,
        seed: int | None = 0,
        ceiling: float = np.inf,
        counts: Array | None = None,
    ) -> None:
        counts = space.counts if counts is None else counts
        if min_samples > counts.sum():
            raise ValueError(f"min_samples is {min_samples}, but X has only {space.n_rows} rows")
        self.space, self.workers, self.min_samples = space, workers, min_samples
        self.forest = new_forest(counts, min_samples)
        self.rng = np.random.default_rng(seed)
        self.demand = Demand(ceiling=ceiling)
        self._order: tuple[Edges, LeafOrder] | None = None

    def encode(self, points: Array | None = None) -> Codes:
        return self.space.encode(self.rng, self.workers, self.demand, points)

    def offer(self, ends: Array) -> None:
        """Measure (pairs, 2) points, and fold them in."""
        self.forest.add(Edges(ends, self.space.distances(ends, self.workers)))

    def orders(self, subsets: list[Array]) -> list[LeafOrder]:
        """The forest's present leaf order within each of some disjoint sets of points, as positions in that set."""
        if not subsets:
            return []
        edges = self.forest.edges
        if self._order is None or self._order[0] is not edges:
            self._order = edges, leaf_order(edges, self.forest.size)
        return self._order[1].restrict(subsets)
