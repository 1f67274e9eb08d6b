"""Codes that only name their points. Their tiles read the rows themselves, and work in floats.

Such a tile finds a *value* for each pair, such as its squared distance, and compares it with the column's *cutoff*.
A key is the leading bits of the value. In this module the value is the true distance, for metrics that have no cheaper
bound; floats.py and sparse.py find theirs in vector registers.
"""

import functools
import math
from typing import Any

import numpy as np

from spanlink.runtime.bits import float_bits, from_float_bits
from spanlink.runtime.compile import Array, as_int64, jitable, routine
from spanlink.runtime.memory import pointer, stack
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Coder, Codes, limit
from spanlink.space.codes.costs import distance_cost
from spanlink.space.codes.tiles import KEYS_SIGNATURE, LIMIT_SIGNATURE, NO_LIMIT, PACK_SIGNATURE, PANEL, TILE_SIGNATURE
from spanlink.space.rows import distance, rows_at

# A key is the leading 30 bits of a float64: all of its exponent, and 19 bits of its fraction.
_DROPPED_BITS = 33
# A float64 value this close to its cutoff is a tie, and does not pass. Data with few distinct distances would otherwise
# have most pairs measured. It is far above the rounding of a value, and far below the 1e-9 that heights are exact to.
TIE = 2.0**-40


class MeasuredCoder(Coder):
    """A code row starts with two 64-bit numbers: the address of its space's record, and its point."""

    words, has_quick_keys = 6, False

    def __init__(self, space: Any, points: Array, pairs_per_row: float, rng: np.random.Generator) -> None:
        self.pair_cost = self.distance_cost = distance_cost(space.width if space.record["width"] else 0)

    @functools.cached_property
    def fields(self) -> dict[str, Any]:  # type: ignore[override]
        return value_fields(routine(_pack, PACK_SIGNATURE), routine(_tile, TILE_SIGNATURE))

    def encode(self, space: Any, points: Array, workers: Workers) -> Codes:
        return Codes(self, self.named(space, points), points)

    def named(self, space: Any, points: Array) -> Array:
        table = self.blank(len(points))
        table.view(np.int64)[:, 0], table.view(np.int64)[:, 1] = space.record.base.ctypes.data, points
        return table


def value_fields(pack: int, tile: int, /, **parameters: Any) -> dict[str, Any]:
    """The fields of a CODES record. The parameters are those that ``_cutoff`` reads."""
    routines = {"keys": routine(_keys, KEYS_SIGNATURE), "limit": routine(_limit, LIMIT_SIGNATURE)}
    return {"pack": pack, "tile": tile, **routines, "factor": 1, "root": 1, "power": 1, "excess": 1} | parameters


def precision(dtype: type, rounding: float) -> dict[str, float]:
    """The parameters for values of a dtype, which in float32 may be too high by so many roundings."""
    if dtype is np.float32:
        return {"excess": math.exp((rounding + 8) * 2.0**-23), "least": 2.0**-100}
    return {"excess": 1 - TIE, "least": 2.0**-900}


@jitable
def _cutoff(codes: Any, threshold: float, error: float) -> float:
    """The greatest value of a pair that is closer than the threshold. Under ``least``, values may have underflowed."""
    radius = codes.factor * threshold + codes.pad
    radius = (radius if codes.root == 1 else math.sqrt(radius)) + error
    value = radius if codes.power == 1 else radius * radius if codes.power == 2 else radius**codes.power
    return max(codes.excess * value, codes.least)


def _limit(codes: Any, threshold: float, slack: float) -> int:
    return (float_bits(_cutoff(codes, threshold, slack)) >> _DROPPED_BITS) + 1


@jitable
def set_cutoffs(codes: Any, limit_list: int, threshold_list: int, error_list: int, cutoffs: Any) -> None:
    """From a tile's arguments, and the address of the columns' float64 errors, or 0."""
    for column in range(PANEL):
        key = as_int64(pointer(limit_list, np.int32)[column])
        if key <= 0:
            cutoffs[column] = -math.inf
        elif threshold_list:
            error = pointer(error_list, np.float64)[column] if error_list else 0.0
            cutoffs[column] = cutoff = _cutoff(codes, pointer(threshold_list, np.float64)[column], error)
            if cutoff < cutoffs[column] < math.inf:  # a float32 that was rounded up, perhaps onto a tie
                cutoffs[column] = cutoff * (1 - 2.0**-23)
        else:
            cutoffs[column] = from_float_bits(min(key, float_bits(math.inf) >> _DROPPED_BITS) << _DROPPED_BITS)


@jitable
def judge(values: Any, cutoffs: Any, row: int, mask_list: int, key_list: int) -> None:
    """Write a tile's outputs for one row. A value that is not a number passes."""
    mask = 0
    for column in range(PANEL):
        mask |= as_int64((cutoffs[column] > -math.inf) & (not values[column] > cutoffs[column])) << column
    pointer(mask_list, np.int64)[row] = mask
    if key_list:
        keys = pointer(key_list + 4 * PANEL * row, np.int32)
        for column in range(PANEL):
            keys[column] = min(float_bits(abs(np.float64(values[column]))) >> _DROPPED_BITS, NO_LIMIT - 1)


@jitable
def code_row(codes: Any, rows: int, position: int) -> Any:
    """The 64-bit numbers of the code row at a position in a list."""
    return pointer(codes.data + 4 * codes.stride * pointer(rows, np.int32)[position], np.int64)


def _pack(codes: Any, columns: int, count: int, panel_start: int) -> int:
    panel = pointer(panel_start, np.int64)
    for column in range(count):
        row = code_row(codes, columns, column)
        panel[2 * column], panel[2 * column + 1] = row[0], row[1]
    return 0


def _tile(codes: Any, rows: int, count: int, start: int, limits: int, thresholds: int, masks: int, keys: int) -> int:
    panel, values, cutoffs = pointer(start, np.int64), stack(PANEL, np.float64), stack(PANEL, np.float64)
    set_cutoffs(codes, limits, thresholds, as_int64(0), cutoffs)
    for column in range(PANEL if thresholds else 0):
        cutoffs[column] = np.nextafter(cutoffs[column], -math.inf)  # the values are exact, so no tie needs to pass
    for position in range(count):
        row = code_row(codes, rows, position)
        for column in range(PANEL):
            values[column] = math.inf
            if cutoffs[column] >= 0:
                values[column] = distance(rows_at(panel[2 * column]), panel[2 * column + 1], rows_at(row[0]), row[1])
        judge(values, cutoffs, position, masks, keys)
    return count


def _keys(codes: Any, queries: Any, query: int, rows: int, count: int, out: int) -> int:
    """The highest key that passes at each threshold above the true distance."""
    own = pointer(queries.data + 4 * queries.stride * query, np.int64)
    for position in range(count):
        row = code_row(codes, rows, position)
        length = distance(rows_at(own[0]), own[1], rows_at(row[0]), row[1])
        pointer(out, np.int32)[position] = limit(codes, length, 0.0) - 1
    return count
