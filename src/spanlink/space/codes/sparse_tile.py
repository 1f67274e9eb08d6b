"""The vector code that compares one sparse row with a panel's 64 columns. LLVM splits it to suit the processor."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from spanlink.runtime.memory import intrinsic
from spanlink.runtime.processors import I32, I64, call_llvm, constant, splat
from spanlink.space.codes.steps import F32, at_least, float_key
from spanlink.space.codes.tiles import PANEL

_FLOATS, _WORDS = ir.VectorType(F32, PANEL), ir.VectorType(I32, PANEL)


def emit_sparse_row(builder: Any, arguments: list[Any], term: Any) -> Any:
    """Store the row's keys, and return one bit for each that is under its limit.

    The arguments are 64-bit words: the address and the count of the row's (feature, value) entries; the addresses of
    each feature's slot, the slots' values, the columns' terms, their limits and the keys; and whether a key is a share.
    """
    entries, count, slots, values, terms, limits, keys, is_share = arguments

    def at(kind: Any, base: Any, index: Any = None) -> Any:
        start = builder.inttoptr(base, kind.as_pointer())
        return start if index is None else builder.gep(start, [index])

    def load(kind: Any, base: Any, index: Any = None) -> Any:
        return builder.load(at(kind, base, index), align=4)

    total = cgutils.alloca_once_value(builder, _FLOATS(None))
    with cgutils.for_range(builder, count) as loop:
        entry = builder.add(entries, builder.mul(loop.index, I64(8)))
        slot = builder.zext(load(I32, slots, builder.zext(load(I32, entry), I64)), I64)
        factors = splat(builder, load(F32, entry, I64(1)), PANEL), load(_FLOATS, values, slot)
        builder.store(call_llvm(builder, f"llvm.fmuladd.v{PANEL}f32", _FLOATS, *factors, builder.load(total)), total)
    product, both = builder.load(total), builder.fadd(splat(builder, term, PANEL), load(_FLOATS, terms))
    squares = at_least(builder, builder.fsub(both, builder.fmul(product, constant(_FLOATS, 2))), 0)
    builder.store(squares, total)
    with builder.if_then(builder.icmp_signed("!=", is_share, I64(0))):
        builder.store(builder.fdiv(squares, at_least(builder, builder.fsub(both, product), 1)), total)
    found = float_key(builder, builder.load(total))
    builder.store(found, at(_WORDS, keys), align=4)
    return builder.bitcast(builder.icmp_signed("<", found, load(_WORDS, limits)), I64)


@intrinsic
def sparse_row_keys(typing: Any, arguments: Any, term: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_sparse_row(builder, cgutils.unpack_tuple(builder, values[0]), values[1])

    return types.int64(types.UniTuple(types.int64, 8), types.float32), emit
