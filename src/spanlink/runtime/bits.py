"""The bits of numbers, for compiled code."""

from typing import Any

from llvmlite import ir
from numba.core import types

from spanlink.runtime.compile import jitable
from spanlink.runtime.memory import intrinsic
from spanlink.runtime.processors import I32, I64, call_llvm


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


@jitable
def lowest_bits(count: int) -> int:
    """A mask of so many bits, or of all 64."""
    return -1 if count >= 64 else (1 << count) - 1


@intrinsic
def nonzero_of_64(typing: Any, start: Any) -> Any:
    """One bit for each of the 64 int64 at an address that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.VectorType(I64, 64)
        loaded = builder.load(builder.inttoptr(values[0], words.as_pointer()), align=8)
        return builder.bitcast(builder.icmp_signed("!=", loaded, words(None)), I64)

    return types.int64(types.int64), emit


@intrinsic
def highest_of_64(typing: Any, start: Any) -> Any:
    """Of the 64 int32 at an address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(builder.inttoptr(values[0], ir.VectorType(I32, 64).as_pointer()), align=4)
        return builder.sext(call_llvm(builder, "llvm.vector.reduce.smax.v64i32", I32, loaded), I64)

    return types.int64(types.int64), emit
