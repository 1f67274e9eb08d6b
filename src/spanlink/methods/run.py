"""What the stages of one fit share."""

import math
from collections import Counter

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.errors import DATA, InputError, Parameter
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Codes
from spanlink.space.space import Space
from spanlink.tree.dendrogram import LeafOrder, forest_order
from spanlink.tree.fold import Edges, Forest

DRAFT_PAIRS = 2**12  # that each point is compared in, about, by a draft that verification follows


class Run:
    """A problem, and the forest over its points that the stages improve. Only the calling thread may use it.

    The problem is the space, ``min_samples`` and ``ceiling``, the height up to which the forest is wanted; longer edges
    do no harm. With ``min_samples``, a stage that has found core distances replaces the forest by one that knows them.
    ``counters`` add up those of the searches.
    """

    def __init__(
        self, space: Space, workers: Workers, min_samples: int = 1, seed: int | None = 0, ceiling: float = math.inf
    ) -> None:
        if min_samples > space.counts.sum():
            raise InputError(
                Parameter("min_samples"), f" is {min_samples}, but ", DATA, f" has only {space.n_rows} rows"
            )
        self.space, self.min_samples, self.ceiling = space, min_samples, ceiling
        self.workers, self.rng, self.counters = workers, np.random.default_rng(seed), Counter[str]()
        self.restart()
        self._order: tuple[Edges, LeafOrder] | None = None

    def restart(self, cores: Array | None = None) -> None:
        """Go on with an empty forest, which weighs its edges by these core distances."""
        self.forest = Forest(len(self.space), cores, self.workers)

    def encode(self, points: Array | None = None, pairs_per_row: float = DRAFT_PAIRS) -> Codes:
        return self.space.encode(self.rng, self.workers, pairs_per_row, points)

    def offer(self, ends: Array) -> None:
        """Measure (pairs, 2) points, and fold them in."""
        self.forest.add(Edges(ends, self.space.distances(ends, self.workers)))

    def orders(self, subsets: list[Array]) -> list[LeafOrder]:
        """The forest's present leaf order within each of some disjoint sets of points, as positions in that set."""
        if not subsets:
            return []
        edges = self.forest.edges
        if self._order is None or self._order[0] is not edges:
            self._order = edges, forest_order(self.forest)
        return self._order[1].restrict(subsets)
