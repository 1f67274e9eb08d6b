"""Raw memory for compiled code: pointers, stack space, prefetching and calls through an address."""

import math
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from spanlink.runtime.compile import Array, jitable
from spanlink.runtime.processors import I8, I32, I64, call_llvm

CACHE_LINE = 64
intrinsic: Any = numba.extending.intrinsic


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, with a spare line behind them for vector loads that run over the end."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def record(dtype: np.dtype[Any], **fields: Any) -> Any:
    """A C struct for compiled code. An array is stored as its address, so the caller must keep it alive."""
    struct = np.zeros(1, dtype)[0]
    for name, value in fields.items():
        struct[name] = value.ctypes.data if isinstance(value, np.ndarray) else value
    return struct


def _as_word(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        value = context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.int64)
    return value if isinstance(kind, types.Float) else builder.ptrtoint(value, I64)


@intrinsic
def address(typing: Any, holder: Any) -> Any:
    """Where an array's, a pointer's or a record's data starts."""
    return types.int64(holder), lambda context, builder, _, values: _as_word(context, builder, holder, values[0])


@intrinsic
def pointer(typing: Any, start: Any, dtype: Any) -> Any:
    """An address, as an indexable pointer to ``dtype``."""
    kind = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return kind(types.int64, dtype), emit


@intrinsic(prefer_literal=True)
def stack(typing: Any, count: Any, dtype: Any) -> Any:
    """A pointer to a constant number of uninitialised items in the calling function's frame."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(context.get_data_type(dtype.instance_type), count.literal_value)
        space.align = CACHE_LINE
        return space

    return types.CPointer(dtype.instance_type)(count, dtype), emit


@intrinsic
def call(typing: Any, result: Any, function: Any, arguments: Any) -> Any:
    """Call the routine at an address. Integers go as int64; arrays, pointers and records as their address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, values[2])
        words = [_as_word(context, builder, kind, value) for kind, value in zip(arguments, unpacked, strict=True)]
        prototype = ir.FunctionType(context.get_value_type(result.instance_type), [word.type for word in words])
        return builder.call(builder.inttoptr(values[1], prototype.as_pointer()), words)

    return result.instance_type(result, types.int64, arguments), emit


def emit_prefetch(builder: Any, start: Any) -> None:
    read, keep_close, data = I32(0), I32(3), I32(1)
    line = builder.inttoptr(start, I8.as_pointer())
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), line, read, keep_close, data)


@intrinsic
def prefetch_line(typing: Any, start: Any) -> Any:
    return types.void(types.int64), lambda context, builder, _, values: emit_prefetch(builder, values[0])


@jitable
def prefetch(start: int, size: int) -> None:
    """Ask for ``size`` bytes at an address to be brought into the cache."""
    line = start & -CACHE_LINE
    while line < start + size:
        prefetch_line(line)
        line += CACHE_LINE


@intrinsic
def exchange(typing: Any, place: Any, expected: Any, value: Any) -> Any:
    """Atomically store an int32 at an address if the expected one is there. Returns the one that was there."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old, new = (builder.trunc(word, I32) for word in values[1:])
        result = builder.cmpxchg(builder.inttoptr(values[0], I32.as_pointer()), old, new, "monotonic")
        return builder.sext(builder.extract_value(result, 0), I64)

    return types.int64(types.int64, types.int64, types.int64), emit


@intrinsic
def is_raised(typing: Any, flag: Any) -> Any:
    """Read the first byte of an array that another thread may set. The load is never hoisted out of a loop."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(flag)(context, builder, values[0]).data
        return builder.icmp_unsigned("!=", builder.load_atomic(data, "monotonic", 1), I8(0))

    return types.boolean(flag), emit
