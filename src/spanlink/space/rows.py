"""How compiled code reads the user's rows in place, whatever their dtype and strides.

A metric sees a ``Row``: ``len(row)`` values, ``row[k]`` as a float64, and the few numbers that the metric worked out
beforehand in ``row.facts``. The metric's own numbers, which are the same for every row, are in ``row.constants``.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import make_attribute_wrapper, models, overload, register_model

from spanlink.runtime.compile import Array, jitable, routine
from spanlink.runtime.memory import call, intrinsic, pointer, prefetch
from spanlink.runtime.processors import I64

Row = Any

# What compiled code knows of a space. Point p is row source[p] of the data. Strides count bytes.
_FIELDS: tuple[str, ...] = ("distance", "embed", "data", "source", "row_stride", "column_stride", "width", "row_bytes")
_FIELDS += ("facts", "facts_stride", "constants")
_FIELDS += ("starts", "columns")  # of rows whose lengths differ
_FIELDS += ("onward", "fault")  # the distance to the space that adopted this one; where a pair without one is noted
ROWS = np.dtype([(name, np.int64) for name in _FIELDS])
ROWS_TYPE = numba.from_dtype(ROWS)
DISTANCE_SIGNATURE = types.float64(ROWS_TYPE, types.int64, ROWS_TYPE, types.int64)
_EMBED_SIGNATURE = types.int64(ROWS_TYPE, types.int64, types.int64)

_PREFETCH_BYTES = 1024  # the processor follows a longer row by itself


def layout(data: Array) -> str:
    """All that the reading code depends on: the dtype, its byte order, and whether a row's values lie side by side."""
    name = ("uint8" if data.dtype == bool else data.dtype.name) + ("" if data.dtype.isnative else " swapped")
    return name if data.strides[1] == data.itemsize or data.shape[1] == 1 else f"{name} strided"


class _RowType(types.Type):
    def __init__(self, layout: str) -> None:
        self.item, self.strided = np.dtype(layout.split()[0]), layout.endswith("strided")
        self.swapped = "swapped" in layout
        super().__init__(f"Row({layout})")


@register_model(_RowType)
class _RowModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [(name, types.int64) for name in ("start", "stride", "width")]
        lists = [(name, types.CPointer(types.float64)) for name in ("facts", "constants")]
        super().__init__(manager, kind, [*members, *lists])


make_attribute_wrapper(_RowType, "width", "width")
make_attribute_wrapper(_RowType, "facts", "facts")
make_attribute_wrapper(_RowType, "constants", "constants")


@intrinsic(prefer_literal=True)
def row_view(typing: Any, layout: Any, members: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = cgutils.create_struct_proxy(signature.return_type)(context, builder)
        row.start, row.stride, row.width, row.facts, row.constants = cgutils.unpack_tuple(builder, values[1])
        return row._getvalue()

    return _RowType(layout.literal_value)(layout, members), emit


def _widen_half(builder: Any, bits: Any) -> Any:
    # Exponent and fraction move to a double's places; the product makes up the difference in bias, 1023 - 15.
    bits = builder.sext(bits, I64)
    moved = builder.or_(builder.and_(bits, I64(-(2**63))), builder.shl(builder.and_(bits, I64(0x7FFF)), I64(42)))
    return builder.fmul(builder.bitcast(moved, ir.DoubleType()), ir.DoubleType()(2.0**1008))


def _load(context: Any, builder: Any, kind: Any, row: Any, column: Any) -> Any:
    row = cgutils.create_struct_proxy(kind)(context, builder, row)
    bits = ir.IntType(8 * kind.item.itemsize)
    if kind.strided:
        place = builder.inttoptr(builder.add(row.start, builder.mul(column, row.stride)), bits.as_pointer())
    else:
        place = builder.gep(builder.inttoptr(row.start, bits.as_pointer()), [column])
    value = builder.load(place, align=1)
    return builder.bswap(value) if kind.swapped else value


@intrinsic
def _value(typing: Any, kind: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = _load(context, builder, kind, *values)
        if kind.item == np.float16:
            return _widen_half(builder, bits)
        item = numba.from_dtype(kind.item)
        return context.cast(builder, builder.bitcast(bits, context.get_data_type(item)), item, types.float64)

    return types.float64(kind, types.int64), emit


@intrinsic
def stored(typing: Any, kind: Any, column: Any) -> Any:
    """A value of a row of narrow unsigned integers, as an integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(_load(context, builder, kind, *values), I64)

    return types.int64(kind, types.int64), emit


@intrinsic
def rows_at(typing: Any, start: Any) -> Any:
    """The ROWS record at an address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(ROWS_TYPE))

    return ROWS_TYPE(types.int64), emit


@overload(operator.getitem)
def _getitem(row: Any, column: Any) -> Any:
    def value(row: Any, column: Any) -> Any:
        return _value(row, column)

    return value if isinstance(row, _RowType) else None


@overload(len)
def _length(row: Any) -> Any:
    def width(row: Any) -> Any:
        return row.width

    return width if isinstance(row, _RowType) else None


@jitable
def locate(rows: Any, point: int) -> Any:
    """The members of a point's ``row_view``."""
    row = pointer(rows.source, np.int32)[point]
    facts = pointer(rows.facts + row * rows.facts_stride, np.float64)
    return rows.data + row * rows.row_stride, rows.column_stride, rows.width, facts, pointer(rows.constants, np.float64)


def distance_routine(metric: Callable[[Row, Row], float], first_layout: str, second_layout: str) -> int:
    """The address of a metric compiled for rows of these two layouts."""

    def between(first: Any, i: int, second: Any, j: int) -> float:
        return metric(row_view(first_layout, locate(first, i)), row_view(second_layout, locate(second, j)))

    return routine(between, DISTANCE_SIGNATURE, uses=(metric.__module__,))


def embed_routine(write: Callable[[Row, Any], None], kind: str) -> int:
    """The address of a metric's embedding, compiled for rows of this layout."""

    def embed(rows: Any, point: int, out: int) -> int:
        write(row_view(kind, locate(rows, point)), pointer(out, np.float64))
        return 0

    return routine(embed, _EMBED_SIGNATURE, uses=(write.__module__,))


@jitable
def embed(rows: Any, point: int, out: int) -> None:
    """Write a point's float64 coordinates, as the metric's coders see them, at an address."""
    call(np.int64, rows.embed, (rows, point, out))


@jitable
def distance(first: Any, i: int, second: Any, j: int) -> float:
    """The true distance between points of one ROWS record, or of two of which one adopted the other.

    A pair whose distance is NaN is noted for ``Space.check``, and counts as 0 meanwhile, which ends the search soonest.
    """
    between = first.distance
    if first.source != second.source:
        if not first.onward:
            first, i, second, j = second, j, first, i
        between = first.onward
    length = call(np.float64, between, (first, i, second, j))
    if math.isnan(length):
        # One store, so that threads cannot mix two pairs.
        pointer(first.fault, np.int64)[np.int64(first.source != second.source)] = (np.int64(i) << 32) + np.int64(j)
        return 0.0
    return length


@jitable
def prefetch_point(rows: Any, point: int) -> None:
    start = rows.data + pointer(rows.source, np.int32)[point] * rows.row_stride
    prefetch(start, min(rows.row_bytes, _PREFETCH_BYTES))


@jitable
def measure(first: Any, second: Any, ends: Array, begin: int, end: int, lengths: Array) -> None:
    """Fill ``lengths[begin:end]`` with the true distances of those pairs of points."""
    ahead = 1 + min(7, 2 * _PREFETCH_BYTES // (first.row_bytes + 1))
    for pair in range(begin, end):
        if pair + ahead < end:
            prefetch_point(first, ends[pair + ahead, 0])
            prefetch_point(second, ends[pair + ahead, 1])
        lengths[pair] = distance(first, ends[pair, 0], second, ends[pair, 1])
