"""The float tiles of dense rows, which sum the differences of coordinates directly.

Nothing cancels in such a sum, and it has no scale to fit, so it bounds the cost of any data that bytes cannot resolve.
Float32 is tried first. Float64 takes the pairs that are within float32's rounding of their thresholds, such as ties.

A panel holds, one after another: each column's float64 error; where its *shelf* is; room for one row in float64; and
the columns on their side. The shelf keeps rows that have been read, with their numbers, for all panels that meet them.
"""

import functools
import math
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, jitable, routine, vectorised
from spanlink.runtime.memory import CACHE_LINE, address, aligned, pointer, stack
from spanlink.runtime.processors import available
from spanlink.space.codes.coder import Coder
from spanlink.space.codes.costs import distance_cost, pair_cost
from spanlink.space.codes.float_tile import TERMS, dense_values
from spanlink.space.codes.measured import TIE, MeasuredCoder, code_row, judge, precision, set_cutoffs, value_fields
from spanlink.space.codes.tiles import PACK_SIGNATURE, PANEL, TILE_ROWS, TILE_SIGNATURE
from spanlink.space.rows import embed, prefetch_point, rows_at

_TILE_VALUES = TILE_ROWS * PANEL
_POWER_ROUNDING = 256  # times p: a logarithm of up to 127 is rounded, and then so is its product with p
_LOGARITHM_ROUNDING = 128  # two logarithms of a few roundings each, which may cancel to an eighth
_TRUE_TERMS = {"power": 40, "jensenshannon": 100, "canberra": 2}  # what a column costs in a true distance, if not 1
_HEAD = 8 * PANEL + CACHE_LINE  # bytes of a panel: the errors, then its shelf's address and last slot
_SLOTS, _SHELF_BYTES = 1024, 2**19  # a slot for each row of a scan's chunk, if that fits the second-level cache
_NUMBER_BYTES = 4 * _SLOTS + CACHE_LINE
_BLUR = 16  # pads


def float_coders(space: Any, p: float) -> Coder:
    """For the p-norm of the differences of embedded rows."""
    finest = FloatCoder(space, p, np.float64)
    # Under p = 1 there is no triangle inequality, which the allowance for rounding the rows rests on.
    return finest if p < 1 else FloatCoder(space, p, np.float32, finest)


class _TileCoder(MeasuredCoder):
    """``parameters`` are those of ``value_fields``."""

    def __init__(self, space: Any, term: str, dtype: type, finer: Coder | None, parameters: dict[str, Any]) -> None:
        self._width, self._term, self._dtype, self._parameters = space.axes, term, dtype, parameters
        self.stage, self.finer = np.dtype(dtype).name, finer
        self.pair_cost = pair_cost((TERMS[term] * space.axes + 16) * np.dtype(dtype).itemsize / 4)
        self.distance_cost = distance_cost(space.width * _TRUE_TERMS.get(term, 1))

    @functools.cached_property
    def fields(self) -> dict[str, Any]:  # type: ignore[override]
        routines = _routines(self._term, self._dtype, available()[0].name)
        return value_fields(*routines, features=self._width, **self._parameters)

    def panel_words(self, table: Array) -> int:
        return (_HEAD + _room(self._width) * (8 + np.dtype(self._dtype).itemsize * PANEL)) // 4

    def panels(self, count: int, words: int) -> Array:
        row_bytes = self._width * np.dtype(self._dtype).itemsize
        slots = _SLOTS if count > 1 and row_bytes * _SLOTS <= _SHELF_BYTES else 1
        space = aligned((count * words + (_NUMBER_BYTES + (slots + TILE_ROWS) * row_bytes) // 4,), np.int32)
        panels = space[: count * words].reshape(count, words)
        panels.view(np.int64)[:, PANEL : PANEL + 2] = space[count * words :].ctypes.data, slots - 1
        return panels


class FloatCoder(_TileCoder):
    """With p = 0, it counts the ranks that differ, which is ``factor`` times the distance."""

    def __init__(self, space: Any, p: float, dtype: type, finer: Coder | None = None, factor: float = 1) -> None:
        term = {0: "unequal", 1: "absolute", 2: "square", math.inf: "greatest"}.get(p, "power")
        power = 1 if p in (0, math.inf) else p
        rounding = space.axes + (_POWER_ROUNDING * power if term == "power" else 0)
        # A row within the threshold of a column is no longer than the two together, and is rounded as coarsely.
        parameters = {"power": power, **space.metric.radius._asdict(), **precision(dtype, rounding + 4 * power)}
        parameters["scale"] = 2.0**-23 if dtype is np.float32 else 0.0
        # Ranks are small integers, which lose nothing in rounding.
        super().__init__(space, term, dtype, finer, parameters if p else {"factor": factor, "excess": 1 - TIE})


class RatioCoder(_TileCoder):
    """For the terms that are ratios. Rounding the rows moves these distances by a pad, whatever the rows' sizes."""

    def __init__(self, space: Any, *unused: Any, term: str, dtype: type = np.float32) -> None:
        is_single, is_divergence = dtype is np.float32, term == "jensenshannon"
        # Rounding moves each term of canberra, or the whole of the other two, by less than two epsilons.
        pad = 4 * float(np.finfo(dtype).eps) * (space.axes if term == "canberra" else 1)
        # In float64, only the roots that jensenshannon takes are rounded.
        parameters = {"pad": pad * (is_single or is_divergence), "power": 1 + is_divergence}
        parameters |= precision(dtype, 2 * space.axes + _LOGARITHM_ROUNDING * is_divergence)
        finer = RatioCoder(space, term=term, dtype=np.float64) if is_single else None
        super().__init__(space, term, dtype, finer, parameters)
        self.blur = _BLUR * pad * is_single


@jitable
def _room(width: int) -> int:
    """So many values of either precision fill whole cache lines."""
    return -(-4 * width // CACHE_LINE) * CACHE_LINE // 4


@vectorised
def _error(codes: Any, row: Any) -> float:
    """Bounds how far rounding to float32 moves this column and a row of its length, together, in the metric's norm."""
    total = squares = 0.0
    for axis in range(codes.features):
        total, squares = total + abs(row[axis]), squares + row[axis] * row[axis]
    # Near the top of float32's range, a row within the threshold could overflow.
    return math.inf if total > 2.0**100 else codes.scale * (math.sqrt(squares) if codes.power >= 2 else total)


@functools.cache
def _routines(term: str, dtype: Any, processor: str) -> tuple[int, int]:
    size = np.dtype(dtype).itemsize

    def pack(codes: Any, column_list: int, count: int, panel: int) -> int:
        one = panel + _HEAD
        row, columns = pointer(one, np.float64), pointer(one + 8 * _room(codes.features), dtype)
        for column in range(count):
            named = code_row(codes, column_list, column)
            embed(rows_at(named[0]), named[1], one)
            pointer(panel, np.float64)[column] = _error(codes, row) if codes.scale else 0.0
            for axis in range(codes.features):
                columns[axis * PANEL + column] = row[axis]
        return 0

    def tile(codes: Any, rows: int, count: int, panel: int, limits: int, thresholds: int, masks: int, keys: int) -> int:
        values, cutoffs, width = stack(_TILE_VALUES, dtype), stack(PANEL, dtype), codes.features
        shelf, last_slot = pointer(panel, np.int64)[PANEL], pointer(panel, np.int64)[PANEL + 1]
        one, columns = panel + _HEAD, panel + _HEAD + 8 * _room(width)
        set_cutoffs(codes, limits, thresholds, panel, cutoffs)
        for first in range(0, count, TILE_ROWS):
            slot = (rows // 4 + first) & last_slot
            numbers, several = pointer(shelf + 4 * slot, np.int32), shelf + _NUMBER_BYTES + size * width * slot
            for offset in range(min(TILE_ROWS, count - first)):
                number = pointer(rows, np.int32)[first + offset] + 1
                if numbers[offset] == number:
                    continue
                named = code_row(codes, rows, min(first + offset + TILE_ROWS, count - 1))
                prefetch_point(rows_at(named[0]), named[1])
                named, place = code_row(codes, rows, first + offset), several + size * width * offset
                embed(rows_at(named[0]), named[1], place if size == 8 else one)
                for axis in range(0 if size == 8 else width):
                    pointer(place, dtype)[axis] = pointer(one, np.float64)[axis]
                numbers[offset] = number
            dense_values(
                term, dtype, processor, (several, width, columns, address(cutoffs), address(values)), codes.power
            )
            for offset in range(min(TILE_ROWS, count - first)):
                judge(pointer(address(values) + size * PANEL * offset, dtype), cutoffs, first + offset, masks, keys)
        return count

    return routine(pack, PACK_SIGNATURE), routine(tile, TILE_SIGNATURE)
