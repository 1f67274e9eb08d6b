"""The float32 tile of products about a local origin, for Euclidean distances.

Seen from far away, the rows of a clump are all at one distance in float32. But about any origin, ``|c - r|**2`` is
``|c|**2 + (|r|**2 - 2 c.r)``. The first part goes into the column's cutoff in float64, and the rest is one product of
slightly longer vectors. Each call takes its origin among its rows, so the rounding is small if they lie close together.

A panel holds, one after another: three rows in float64; the columns in float64; a tile's rows; the shifted columns.
"""

import functools
import math
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable, routine, vectorised
from spanlink.runtime.memory import address, pointer, stack
from spanlink.runtime.processors import available
from spanlink.space.codes.coder import Coder
from spanlink.space.codes.costs import pair_cost
from spanlink.space.codes.float_tile import TERMS, dense_values
from spanlink.space.codes.measured import MeasuredCoder, code_row, judge, set_cutoffs, value_fields
from spanlink.space.codes.tiles import PACK_SIGNATURE, PANEL, TILE_ROWS, TILE_SIGNATURE
from spanlink.space.rows import embed, prefetch_point, rows_at

_TILE_VALUES = TILE_ROWS * PANEL
_LEAST, _GREATEST = 2.0**-100, 2.0**100  # squares between which float32 neither underflows nor overflows in a sum


class ProductCoder(MeasuredCoder):
    stage = "products"

    def __init__(self, space: Any, finer: Coder) -> None:
        self._width, self._radius, self.finer = space.axes, space.metric.radius, finer
        # Shifting the rows and columns takes about as long as the subtractions that it saves.
        self.pair_cost, self.distance_cost = pair_cost(TERMS["square"] * space.axes + 16), finer.distance_cost

    @functools.cached_property
    def fields(self) -> dict[str, Any]:  # type: ignore[override]
        # A sum errs by one rounding for each term, of at most the terms' sizes: ``scale`` in float32, and in float64:
        excess, scale = 1 + (self._width + 16) * 2.0**-51, math.expm1((self._width + 16) * 2.0**-24)
        parameters = {"features": self._width, "power": 2, "excess": excess, "scale": scale}
        return value_fields(*_routines(available()[0].name), **parameters, **self._radius._asdict())

    def panel_words(self, table: Array) -> int:
        return _room(self._width) * (2 * (3 + PANEL) + TILE_ROWS + PANEL)


@jitable
def _room(width: int) -> int:
    """For a row with its two further coordinates, in whole cache lines."""
    return (width + 2 + 15) // 16 * 16


@jitable
def _sections(codes: Any, panel: int) -> tuple[int, int, int]:
    """The addresses of the float64 columns, the tile's rows, and the shifted columns."""
    room = _room(codes.features)
    rows = panel + 8 * (3 + PANEL) * room
    return panel + 8 * 3 * room, rows, rows + 4 * TILE_ROWS * room


@jitable
def _read(codes: Any, rows: int, position: int, out: int) -> Any:
    named = code_row(codes, rows, position)
    embed(rows_at(named[0]), named[1], out)
    return pointer(out, np.float64)


def _pack(codes: Any, column_list: int, count: int, panel: int) -> int:
    columns = pointer(_sections(codes, panel)[0], np.float64)
    for column in range(count):
        row = _read(codes, column_list, column, panel)
        for axis in range(codes.features):
            columns[axis * PANEL + column] = row[axis]
    return 0


@jitable
def _set_origin(codes: Any, rows: int, count: int, panel: int) -> None:
    """The first of the panel's three rows becomes the median of three of these, axis by axis."""
    size = 8 * _room(codes.features)
    first, second = _read(codes, rows, as_int64(0), panel), _read(codes, rows, count // 2, panel + size)
    third = _read(codes, rows, count - 1, panel + 2 * size)
    for axis in range(codes.features):
        first[axis] = max(min(first[axis], second[axis]), min(max(first[axis], second[axis]), third[axis]))


@jitable
def _shift_columns(codes: Any, panel: int, squared_reaches: Any, cutoffs: Any) -> None:
    """A column becomes ``(-2 c, 1, -2 |c| scale)``, whose last coordinate takes the rounding off the product."""
    start, _, shifted_start = _sections(codes, panel)
    squares, width = stack(PANEL, np.float64), codes.features
    for column in range(PANEL):
        squares[column] = 0
    for axis in range(width):
        origin, columns = pointer(panel, np.float64)[axis], pointer(start + 8 * PANEL * axis, np.float64)
        shifted = pointer(shifted_start + 4 * PANEL * axis, np.float32)
        for column in range(PANEL):
            value = columns[column] - origin
            shifted[column], squares[column] = -2 * value, squares[column] + value * value
    last = pointer(shifted_start + 4 * PANEL * width, np.float32)
    for column in range(PANEL):
        last[column], last[PANEL + column] = 1, -2 * codes.scale * math.sqrt(squares[column])
        reach, cutoff = squared_reaches[column], squared_reaches[column] - squares[column] / codes.excess
        is_in_range = max(reach, squares[column]) < _GREATEST
        cutoff = cutoff + abs(cutoff) * 2.0**-23 + _LEAST if is_in_range else math.inf
        cutoffs[column] = -math.inf if reach == -math.inf else cutoff


@vectorised
def _shift_row(codes: Any, row: Any, origin: Any, out: Any) -> None:
    """A row becomes ``(r, |r|**2 (1 - scale), |r|)``."""
    squares, width = 0.0, codes.features
    for axis in range(width):
        value = row[axis] - origin[axis]
        out[axis], squares = value, squares + value * value
    out[width], out[width + 1] = squares * max(1 - codes.scale, 0.0), math.sqrt(squares)


@functools.cache
def _routines(processor: str) -> tuple[int, int]:
    def tile(codes: Any, rows: int, count: int, panel: int, limits: int, thresholds: int, masks: int, _: int) -> int:
        """It gives no keys."""
        _, several, columns = _sections(codes, panel)
        values, cutoffs, reaches = stack(_TILE_VALUES, np.float32), stack(PANEL, np.float32), stack(PANEL, np.float64)
        width, spare = codes.features + 2, panel + 8 * _room(codes.features)
        set_cutoffs(codes, limits, thresholds, as_int64(0), reaches)
        _set_origin(codes, rows, count, panel)
        _shift_columns(codes, panel, reaches, cutoffs)
        for first in range(0, count, TILE_ROWS):
            for offset in range(min(TILE_ROWS, count - first)):
                named = code_row(codes, rows, min(first + offset + TILE_ROWS, count - 1))
                prefetch_point(rows_at(named[0]), named[1])
                row, out = _read(codes, rows, first + offset, spare), pointer(several + 4 * width * offset, np.float32)
                _shift_row(codes, row, pointer(panel, np.float64), out)
            dense_values(
                "product", np.float32, processor, (several, width, columns, address(cutoffs), address(values)), 1.0
            )
            for offset in range(min(TILE_ROWS, count - first)):
                row_values = pointer(address(values) + 4 * PANEL * offset, np.float32)
                judge(row_values, cutoffs, first + offset, masks, as_int64(0))
        return count

    return routine(_pack, PACK_SIGNATURE), routine(tile, TILE_SIGNATURE)
