"""Hamming and allelic distance: the columns in which two rows hold different labels, compared by their ranks.

A code byte is the rank, wrapped around past 255. Unequal bytes mean unequal labels, so a key never counts too many.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from spanlink.runtime.arguments import real_number
from spanlink.runtime.compile import Array, jitable, routine
from spanlink.runtime.errors import DATA, InputError, Parameter
from spanlink.runtime.processors import available
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Coder, Codes
from spanlink.space.codes.floats import FloatCoder
from spanlink.space.codes.steps import Unequal
from spanlink.space.codes.tiles import LIMIT_SIGNATURE, vector_routines
from spanlink.space.metrics.alleles import MISSING, UNKNOWN_CALLS, allele, rank_alleles
from spanlink.space.metrics.definition import Metric, Table
from spanlink.space.metrics.ranks import is_empty, rank_columns
from spanlink.space.rows import Row, stored
from spanlink.space.validation import RowError, block_rows


@jitable
def _differences(a: Row, b: Row) -> float:
    count = np.int32(0)
    for k in range(len(a)):
        first, second = stored(a, k), stored(b, k)
        count = np.int32(count + ((first != second) & (first != 0) & (second != 0)))
    return float(count)


@jitable
def _share_of_differences(a: Row, b: Row) -> float:
    return _differences(a, b) / len(a)


class RankCoder(Coder):
    def __init__(
        self, space: Any, points: Array, pairs_per_row: float, rng: np.random.Generator, is_share: bool
    ) -> None:
        self.words = -(-space.width // 4)
        limit = count_limit(space.width, space.width if is_share else 1)
        self.fields = vector_routines("unequal", available()[0]) | limit
        finer = FloatCoder(space, 0, np.float32 if space.n_rows < 2**21 else np.float64, factor=self.fields["factor"])
        self.pair_cost, self.distance_cost = Unequal.cost(self.words), finer.distance_cost
        if space.data.itemsize > 1:  # whose ranks wrap around
            self.finer = finer

    def encode(self, space: Any, points: Array, workers: Workers) -> Codes:
        table = self.blank(len(points))

        def encode_block(part: slice) -> None:
            ranks = space.data[space.source[points[part]]]
            table.view(np.uint8)[part, : space.width] = ranks - (np.maximum(ranks, 1) - 1) // 255 * 255

        workers.each_block(encode_block, len(points), 4 * block_rows(space.width))
        return Codes(self, table, points)


def count_limit(most: int, divisor: int = 1) -> dict[str, Any]:
    """The limit fields for keys that count up to ``most``, where the distance is the count over a divisor."""
    return {"limit": routine(_limit, LIMIT_SIGNATURE), "factor": divisor, "features": most}


def _limit(codes: Any, threshold: float, slack: float) -> int:
    """The least count whose distance reaches the threshold, so that no tie passes."""
    divisor, width = codes.factor, codes.features
    count = int(min(threshold * divisor, width))
    return count + (count / divisor < threshold)


def _count_up(is_present: Array) -> Array:
    return np.cumsum(is_present) * is_present


def _rank_categories(values: Array) -> Array:
    if values.dtype.kind != "O":
        return _count_up(np.isfinite(values))
    return _count_up(np.array([not (is_empty(value) or value in (math.inf, -math.inf)) for value in values]))


def _categories(X: Any, fitted: Any, workers: Workers) -> Table:
    ranks = rank_columns(X, fitted, _rank_categories, workers)
    if ranks.min() == 0:
        row = ranks.min(axis=1).argmin()
        problem = f" has a missing value, NaN or infinity at {{rows}}, column {ranks[row].argmin()}; fill or drop it"
        advice = ", or use ", Parameter("metric", "allelic"), ", which leaves missing values out"
        raise RowError((DATA, problem, *advice), [row])
    return Table(ranks, ranks.shape[1])


HAMMING = Metric("hamming", _share_of_differences, functools.partial(RankCoder, is_share=True), prepare=_categories)


def allelic(missing: Any = None, max_missing: float = 0.1, unknown_calls: str = "error") -> Metric:
    share = real_number("max_missing", max_missing, 0, 1)
    missing = MISSING if missing is None else missing
    several = isinstance(missing, Iterable) and not isinstance(missing, str | bytes)
    codes = list(dict.fromkeys(map(allele, missing if several else [missing])))
    if unknown_calls not in UNKNOWN_CALLS:
        raise InputError(
            Parameter("unknown_calls"), f" must be one of {', '.join(UNKNOWN_CALLS)}; got {unknown_calls!r}"
        )

    def prepare(X: Any, fitted: Any, workers: Workers) -> Table:
        ranks = rank_alleles(X, fitted, workers, codes, share, unknown_calls)
        return Table(ranks, ranks.shape[1])

    options: dict[str, Any] = {"missing": codes, "max_missing": share}
    options |= {} if unknown_calls == "error" else {"unknown_calls": unknown_calls}
    coder = functools.partial(RankCoder, is_share=False)
    return Metric("allelic", _differences, coder, triangle=False, options=options, prepare=prepare)
