"""Codes for distances that have no cheaper bound: a code row only names its point, and a key is a true distance."""

import math
from typing import Any

import numpy as np

from spanlink.runtime.bits import float_bits, from_float_bits
from spanlink.runtime.compile import Array, as_int64, jitable, routine
from spanlink.runtime.memory import pointer
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Coder, Codes, Demand, limit
from spanlink.space.codes.tiles import (
    KEYS_SIGNATURE,
    LIMIT_SIGNATURE,
    NO_LIMIT,
    PACK_SIGNATURE,
    PANEL,
    TILE_ROWS,
    TILE_SIGNATURE,
)
from spanlink.space.rows import distance, rows_at

# A key is the leading 30 bits of a float64: all of its exponent, and 19 bits of its fraction.
_DROPPED_BITS = 33


class MeasuredCoder(Coder):
    """A code row starts with two 64-bit numbers: the address of its space's record, and its point."""

    words = 6

    def __init__(self, space: Any, points: Array, demand: Demand, rng: np.random.Generator) -> None:
        self.fields = {
            "pack": routine(_pack, PACK_SIGNATURE),
            "tile": routine(_tile, TILE_SIGNATURE),
            "keys": routine(measured_keys, KEYS_SIGNATURE),
            "limit": routine(_limit, LIMIT_SIGNATURE),
        }

    def encode(self, space: Any, points: Array, workers: Workers) -> Codes:
        table = self.blank(len(points))
        table.view(np.int64)[:, 0], table.view(np.int64)[:, 1] = space.record.base.ctypes.data, points
        return Codes(self, table, points)


@jitable
def code_row(codes: Any, row: int) -> Any:
    return pointer(codes.data + 4 * codes.stride * row, np.int64)


def _limit(codes: Any, threshold: float, slack: float) -> int:
    return ((float_bits(threshold + 0.0) - 1) >> _DROPPED_BITS) + 1


def _pack(codes: Any, column_list: int, count: int, panel_start: int) -> int:
    panel = pointer(panel_start, np.int64)
    for column in range(count):
        row = code_row(codes, pointer(column_list, np.int32)[column])
        panel[2 * column], panel[2 * column + 1] = row[0], row[1]
    return 0


def _tile(codes: Any, rows: int, begin: int, end: int, panel_start: int, limit_list: int, out: int, masks: int) -> int:
    """Returns after every tile, hit or not: a slow distance must not keep the caller from seeing Ctrl-C."""
    panel, limits, keys = pointer(panel_start, np.int64), pointer(limit_list, np.int32), pointer(out, np.int32)
    for offset in range(min(TILE_ROWS, end - begin)):
        row, mask = code_row(codes, pointer(rows, np.int32)[begin + offset]), 0
        for column in range(PANEL):
            if limits[column] > -NO_LIMIT:
                length = distance(rows_at(panel[2 * column]), panel[2 * column + 1], rows_at(row[0]), row[1])
                key = float_bits(length) >> _DROPPED_BITS
                keys[offset * PANEL + column] = key
                mask |= as_int64(key < limits[column]) << column
        pointer(masks, np.int64)[offset] = mask
    return begin


def measured_keys(codes: Any, queries: Any, query: int, rows: int, count: int, out: int) -> int:
    """For any limit routine: the highest key that passes at each threshold above the true distance."""
    own = code_row(queries, query)
    for position in range(count):
        row = code_row(codes, pointer(rows, np.int32)[position])
        length = distance(rows_at(own[0]), own[1], rows_at(row[0]), row[1])
        above = from_float_bits(float_bits(length) + (length < math.inf))
        pointer(out, np.int32)[position] = limit(codes, above, 0.0) - 1
    return count
