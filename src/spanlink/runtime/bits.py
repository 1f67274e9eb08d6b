"""The bits of numbers, for compiled code."""

from typing import Any

from llvmlite import ir
from numba.core import types

from spanlink.runtime.memory import intrinsic
from spanlink.runtime.processors import I64


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    """The bits of a float32 or float64, as an integer. Floats without a sign order as their bits do."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sext(builder.bitcast(values[0], ir.IntType(value.bitwidth)), I64)

    return types.int64(value), emit


@intrinsic
def from_float_bits(typing: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda context, builder, _, values: builder.bitcast(values[0], ir.DoubleType())


@intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of a mask's lowest set bit."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.cttz(values[0], ir.IntType(1)(1))
