"""Shortlists: the lowest few keys seen so far with their rows, ascending, kept by vector code without a branch.

An entry is one int64, ``key << 32 | row``, so ties go to the lower row whatever the order of arrival.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from spanlink.runtime.compile import Array
from spanlink.runtime.memory import aligned, intrinsic
from spanlink.runtime.processors import I32, I64, call_llvm, constant, splat
from spanlink.space.codes.tiles import NO_LIMIT

LINE = 8  # entries; a list is a whole number of cache lines
EMPTY = NO_LIMIT << 32 | 0xFFFFFFFF  # its row reads as -1


def shortlists(count: int, length: int) -> Array:
    lists = aligned((count, -(-length // LINE) * LINE), np.int64)
    lists.fill(EMPTY)
    return lists


@intrinsic
def enter(typing: Any, start: Any, length: Any, entry: Any) -> Any:
    """Put an entry in its place in the list at an address; the last one drops out."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        line = ir.VectorType(I64, LINE)
        lines, entries = builder.inttoptr(values[0], line.as_pointer()), splat(builder, values[2], LINE)
        before = cgutils.alloca_once_value(builder, constant(line, -(2**63)))
        by_one = ir.VectorType(I32, LINE)(list(range(LINE - 1, 2 * LINE - 1)))
        with cgutils.for_range(builder, builder.udiv(values[1], I64(LINE))) as loop:
            place = builder.gep(lines, [loop.index])
            old = builder.load(place, align=8)
            # Each place takes the middle one of its old entry, the one before it, and the new one.
            lower = call_llvm(builder, f"llvm.smin.v{LINE}i64", line, old, entries)
            shifted = builder.shuffle_vector(builder.load(before), old, by_one)
            builder.store(call_llvm(builder, f"llvm.smax.v{LINE}i64", line, lower, shifted), place, align=8)
            builder.store(old, before)

    return types.void(types.int64, types.int64, types.int64), emit
