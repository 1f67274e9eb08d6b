"""How much work a fit may take: all that the exact tree needs, or what the option ``effort`` allows."""

import math
from typing import NamedTuple

import numpy as np

from spanlink.methods.draft.neighbours import Depth
from spanlink.methods.run import DRAFT_PAIRS, Run
from spanlink.runtime.compile import Array
from spanlink.space.codes.coder import Codes
from spanlink.space.codes.steps import Dot

_VISITS, _NEIGHBOURS, _NEAR_GROUPS = 40, 8, 64  # of the draft at effort 1
_PAIRS_PER_ROW = 2**14  # verified at effort 1. The draft compares about as many.
_CODE_WORDS = 24  # longer codes get fewer pairs, for the same time
_WORTH_FINISHING = 2  # if all pairs are at most so many times those of the draft and the budget together


class Effort(NamedTuple):
    depth: Depth = Depth()
    pairs_per_row: float = math.inf  # that verification may compare

    @classmethod
    def of(cls, effort: float, run: Run) -> "Effort":
        pairs_per_row = effort * _PAIRS_PER_ROW
        # Exact core distances take a further search.
        if _WORTH_FINISHING * 2 * pairs_per_row >= len(run.space) / (2 if run.min_samples == 1 else 1):
            return cls()
        visits = _VISITS * effort
        neighbours = 2 + round((_NEIGHBOURS - 2) * effort**0.5)
        return cls(Depth(min(2 + round(visits), 256), min(neighbours, 16), _NEAR_GROUPS, is_final=True), pairs_per_row)

    @property
    def draft_pairs(self) -> float:
        """That each point is compared in by the wide codes."""
        return DRAFT_PAIRS if self.pairs_per_row == math.inf else max(2 * self.pairs_per_row, DRAFT_PAIRS)

    def budget(self, codes: Codes) -> float:
        """For verification, as in costs.py."""
        words, cost = codes.coder.words, codes.coder.pair_cost
        return (
            self.pairs_per_row
            * len(codes)
            * (cost if words <= _CODE_WORDS else cost * Dot.cost(_CODE_WORDS) / Dot.cost(words))
        )

    def core_floor(self, bounds: Array) -> float:
        """The height above which points get exact core distances. Each of those meets every row."""
        finite, affordable = bounds[bounds < np.inf], self.pairs_per_row / 2
        return (
            float(np.partition(finite, -int(affordable) - 1)[-int(affordable) - 1]) if affordable < len(finite) else 0.0
        )
