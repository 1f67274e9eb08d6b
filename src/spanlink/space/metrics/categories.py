"""Hamming and allelic distance: the columns in which two rows hold different labels, compared by their ranks.

A code byte is the rank, wrapped around past 255. Unequal bytes mean unequal labels, so a key never counts too many.
"""

import functools
import math
import numbers
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from spanlink.runtime.arguments import real_number
from spanlink.runtime.compile import Array, jitable, routine
from spanlink.runtime.processors import available
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Coder, Codes
from spanlink.space.codes.floats import FloatCoder
from spanlink.space.codes.steps import Unequal
from spanlink.space.codes.tiles import LIMIT_SIGNATURE, vector_routines
from spanlink.space.metrics.definition import Metric, Table
from spanlink.space.metrics.ranks import rank_columns
from spanlink.space.rows import Row, stored
from spanlink.space.validation import RowError, block_rows

# The usual marks, other programs' words for an empty cell, then chewBBACA's classes for a locus that it could not call.
MISSING: tuple[str, ...] = ("0", "-1", "-", "?", "N")
MISSING += ("NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "none")
MISSING += ("LNF", "PLNF", "PLOT3", "PLOT5", "LOTSC", "NIPH", "NIPHEM", "ALM", "ASM", "PAMA")
# An allele's number, perhaps saved from a float. chewBBACA writes INF- before its first sighting.
_NUMBERED = re.compile(r"(?:INF-)?(\*|-)?0*([0-9]+)(?:\.0*)?")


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
        self.fields = vector_routines("unequal", available()[0]) | {
            "limit": routine(_limit, LIMIT_SIGNATURE),
            "factor": space.width if is_share else 1,
            "features": space.width,
        }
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


def _limit(codes: Any, threshold: float, slack: float) -> int:
    """The least count whose distance reaches the threshold, so that no tie passes."""
    divisor, width = codes.factor, codes.features
    count = int(min(threshold * divisor, width))
    return count + (count / divisor < threshold)


def is_empty(value: Any) -> bool:
    """None, or a value that does not equal itself: NaN, and pandas' NA and NaT."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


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
        raise RowError(
            f"X has a missing value, NaN or infinity at {{rows}}, column {ranks[row].argmin()}; fill or drop it, "
            'or use metric="allelic", which leaves missing values out',
            [row],
        )
    return Table(ranks, ranks.shape[1])


HAMMING = Metric("hamming", _share_of_differences, functools.partial(RankCoder, is_share=True), prepare=_categories)


def allele(value: Any) -> str:
    """One spelling for each allele, as a table may hold 12, 12.0, "12" and "INF-12" in one column; "" if empty."""
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if not isinstance(value, str):
        if is_empty(value):
            return ""
        is_whole = isinstance(value, numbers.Real | np.bool_) and float(value).is_integer()
        return str(int(value) if is_whole else value)
    numbered = _NUMBERED.fullmatch(value.strip())
    return (numbered[1] or "") + numbered[2] if numbered else value.strip()


def allelic(missing: Any = None, max_missing: float = 0.1) -> Metric:
    share = real_number("max_missing", max_missing, 0, 1)
    missing = MISSING if missing is None else missing
    several = isinstance(missing, Iterable) and not isinstance(missing, str | bytes)
    codes = list(dict.fromkeys(map(allele, missing if several else [missing])))
    absent = dict.fromkeys(["", *codes], 0)

    def prepare(X: Any, fitted: Any, workers: Workers) -> Table:
        spell = functools.lru_cache(2**16)(allele)  # allele numbers recur in every column

        def rank(values: Array) -> Array:
            ranks = absent.copy()
            return np.array([ranks.setdefault(spell(value), len(ranks) - len(absent) + 1) for value in values.tolist()])

        ranks = rank_columns(X, fitted, rank, workers)
        width = ranks.shape[1]
        shares = np.array([width - np.count_nonzero(row) for row in ranks]) / width
        if shares.max() > share:
            raise RowError(
                f"more than {100 * share:.4g}% of the loci, and up to {100 * shares.max():.4g}%, are missing in "
                "{rows}. Such a row is close to every other and would chain unrelated clusters: drop it, or raise "
                f"max_missing. Empty cells count as missing, and so do the codes in missing={codes}",
                np.flatnonzero(shares > share),
            )
        return Table(ranks, width)

    options = {"missing": codes, "max_missing": share}
    coder = functools.partial(RankCoder, is_share=False)
    return Metric("allelic", _differences, coder, triangle=False, options=options, prepare=prepare)
