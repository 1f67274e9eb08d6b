"""The vector code of the float tiles, written once for both precisions.

A panel holds its 64 columns on their side, ``[axis][column]``. LLVM splits wide vectors to suit the processor.
"""

import functools
import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from spanlink.runtime.memory import intrinsic
from spanlink.runtime.processors import I32, I64, PROCESSORS, call_llvm, constant, splat
from spanlink.space.codes.tiles import PANEL, TILE_ROWS

# What a term costs, in instructions.
TERMS = {"square": 2, "absolute": 3, "greatest": 3, "unequal": 3, "power": 28}
TERMS |= {"braycurtis": 6, "canberra": 8, "jensenshannon": 56}
_AXES_PER_CHECK, _BIT = 16, ir.IntType(1)
_LONG_TERMS = ("power", "jensenshannon")  # whose constants need the registers


class _Floats:
    """Arithmetic on vectors of one precision."""

    def __init__(self, builder: Any, bits: int, lanes: int) -> None:
        self.builder, self.bits = builder, bits
        self.item = ir.FloatType() if bits == 32 else ir.DoubleType()
        self.vector, self.integers = ir.VectorType(self.item, lanes), ir.VectorType(ir.IntType(bits), lanes)

    def at(self, kind: Any, base: Any, index: Any) -> Any:
        """The place of a value of some kind, ``index`` floats past an address."""
        start = self.builder.inttoptr(base, self.item.as_pointer())
        return self.builder.bitcast(self.builder.gep(start, [index]), kind.as_pointer())

    def load(self, base: Any, index: Any) -> Any:
        return self.builder.load(self.at(self.vector, base, index), align=4)

    def spread(self, base: Any, index: Any) -> Any:
        return splat(self.builder, self.builder.load(self.at(self.item, base, index)), self.vector.count)

    def store(self, value: Any, base: Any, index: Any) -> None:
        self.builder.store(value, self.at(self.vector, base, index), align=4)

    def call(self, name: str, *operands: Any) -> Any:
        return call_llvm(self.builder, f"llvm.{name}.v{self.vector.count}f{self.bits}", self.vector, *operands)

    def number(self, value: float) -> Any:
        return constant(self.vector, value)

    def zero(self) -> Any:
        """A new variable."""
        return cgutils.alloca_once_value(self.builder, self.number(0))

    def larger(self, first: Any, second: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", first, second), first, second)

    def polynomial(self, coefficients: list[float], x: Any) -> Any:
        total = self.number(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = self.call("fmuladd", total, x, self.number(coefficient))
        return total

    def log2(self, x: Any) -> Any:
        """Of a normal number. Like the other series here, it reaches the floats' precision."""
        builder, is_single = self.builder, self.bits == 32
        shift, one = constant(self.integers, 23 if is_single else 52), self.number(1)
        # With x = m * 2**e and m between the roots of 1/2 and 2, ln(m) = 2 atanh(s) for a small s.
        bits, lowest = builder.bitcast(x, self.integers), builder.bitcast(self.number(0.5**0.5), self.integers)
        exponent = builder.ashr(builder.sub(bits, lowest), shift)
        m = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), self.vector)
        s = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
        series = [2 / math.log(2) / (2 * term + 1) for term in range(4 if is_single else 9)]
        whole = builder.sitofp(exponent, self.vector)
        return self.call("fmuladd", s, self.polynomial(series, builder.fmul(s, s)), whole)

    def power(self, x: Any, p: Any) -> Any:
        """``x ** p`` as 2 ** (p * log2(x)). It saturates near the floats' top."""
        builder, is_single = self.builder, self.bits == 32
        fraction, bias = (23, 127) if is_single else (52, 1023)
        shift, y = constant(self.integers, fraction), builder.fmul(p, self.log2(x))
        y = self.call("minnum", self.larger(y, self.number(2 - bias)), self.number(bias - 1))
        rounded = self.call("rint", y)
        series = [math.log(2) ** term / math.factorial(term) for term in range(7 if is_single else 13)]
        result = builder.bitcast(self.polynomial(series, builder.fsub(y, rounded)), self.integers)
        result = builder.add(result, builder.shl(builder.fptosi(rounded, self.integers), shift))
        # Zero has no logarithm, and the exponent of a subnormal number is read too high.
        is_normal = builder.fcmp_ordered(">", x, self.number(2.0 ** (1 - bias)))
        return builder.select(is_normal, builder.bitcast(result, self.vector), self.number(0))

    def tiny(self) -> Any:
        """Added to a divisor, it makes 0 / 0 zero, and the values that have underflowed count for almost nothing."""
        return self.number(2.0**-100 if self.bits == 32 else 2.0**-900)

    def divergence(self, first: Any, second: Any) -> Any:
        """One column's part of the squared Jensen-Shannon distance, from the roots of two probabilities."""
        builder = self.builder
        p, q = (self.call("fmuladd", root, root, self.tiny()) for root in (first, second))
        both = builder.fadd(p, q)
        inverse = builder.fdiv(self.number(2), both)
        on_p, on_q = (builder.fmul(own, self.log2(builder.fmul(own, inverse))) for own in (p, q))
        far = builder.fmul(builder.fadd(on_p, on_q), self.number(math.log(2) / 2))
        # Those two cancel for a small x = (p - q) / (p + q). Their sum is (p + q) / 4 * sum(x**2k / (k * (2k - 1))).
        x = builder.fmul(builder.fmul(builder.fsub(p, q), self.number(0.5)), inverse)
        square, series = builder.fmul(x, x), [1 / (4 * k * (2 * k - 1)) for k in range(1, 6 if self.bits == 32 else 12)]
        near = builder.fmul(builder.fmul(both, square), self.polynomial(series, square))
        return builder.select(builder.fcmp_ordered("<", square, self.number(1 / 16)), near, far)

    def share(self, differences: Any, sums: Any) -> Any:
        """Braycurtis. The sums are raised by as much as rounding the rows can cancel, for a ratio far above 1."""
        rounding = self.number(2.0**-22 if self.bits == 32 else 2.0**-51)
        divisor = self.call("fmuladd", differences, rounding, self.builder.fadd(sums, self.tiny()))
        return self.builder.fdiv(differences, divisor)

    def add_term(self, term: str, total: Any, column: Any, row: Any, p: Any) -> Any:
        builder, difference = self.builder, self.builder.fsub(column, row)
        if term == "jensenshannon":
            return builder.fadd(total, self.divergence(column, row))
        if term == "sum":
            return builder.fadd(total, self.call("fabs", builder.fadd(column, row)))
        if term == "product":
            return self.call("fmuladd", column, row, total)
        if term == "square":
            return self.call("fmuladd", difference, difference, total)
        if term == "unequal":  # of ranks, of which 0 is missing
            counts = builder.fcmp_ordered("!=", builder.fmul(builder.fmul(difference, column), row), self.number(0))
            return builder.select(counts, builder.fadd(total, self.number(1)), total)
        size = self.call("fabs", difference)
        if term == "greatest" and self.vector.count * self.bits == 512:
            # Floats without a sign order as their bits do, and an integer maximum leaves the adders free.
            both = (builder.bitcast(value, self.integers) for value in (size, total))
            name = f"llvm.umax.v{self.vector.count}i{self.bits}"
            return builder.bitcast(call_llvm(builder, name, self.integers, *both), self.vector)
        if term == "greatest":
            return self.larger(size, total)
        if term == "canberra":
            both = builder.fadd(self.call("fabs", column), builder.fadd(self.call("fabs", row), self.tiny()))
            return builder.fadd(total, builder.fdiv(size, both))
        return builder.fadd(total, size if term == "absolute" else self.power(size, p))


def emit_dense(builder: Any, term: str, bits: int, processor: str, arguments: list[Any], p: Any) -> None:
    """Store the values ``[row][column]`` of TILE_ROWS rows, which lie one after another, against a panel.

    A value that is above its column's cutoff may be left too low.
    """
    rows, width, panel, cutoffs, values = arguments
    parts = ["absolute", "sum"] if term == "braycurtis" else [term]  # the sums that each pair needs
    lanes = PROCESSORS[processor].lanes * 32 // bits
    vectors = 1 if term in _LONG_TERMS else PROCESSORS[processor].vectors // len(parts)
    floats = _Floats(builder, bits, lanes)
    p = splat(builder, builder.fptrunc(p, floats.item) if bits == 32 else p, lanes)
    with cgutils.for_range_slice(builder, I64(0), I64(PANEL), I64(lanes * vectors)) as (strip, _):
        columns = [builder.add(strip, I64(lanes * vector)) for vector in range(vectors)]
        totals = [[[floats.zero() for _ in parts] for _ in columns] for _ in range(TILE_ROWS)]
        done, step = builder.append_basic_block("done"), I64(_AXES_PER_CHECK if term == "greatest" else 2**30)
        with cgutils.for_range_slice(builder, I64(0), width, step) as (first, _):
            end = call_llvm(builder, "llvm.smin.i64", I64, builder.add(first, step), width)
            with cgutils.for_range(builder, end, start=first) as axis:
                loaded = [floats.load(panel, builder.add(builder.mul(axis.index, I64(PANEL)), c)) for c in columns]
                for row, row_totals in enumerate(totals):
                    value = floats.spread(rows, builder.add(builder.mul(width, I64(row)), axis.index))
                    for sums, column in zip(row_totals, loaded, strict=True):
                        for part, total in zip(parts, sums, strict=True):
                            builder.store(floats.add_term(part, builder.load(total), column, value, p), total)
            if term == "greatest":  # unlike a sum, it is often above every cutoff after a few axes
                are_above = [
                    builder.fcmp_ordered(">", builder.load(sums[0]), floats.load(cutoffs, column))
                    for row_totals in totals
                    for sums, column in zip(row_totals, columns, strict=True)
                ]
                everywhere = functools.reduce(builder.and_, are_above)
                with builder.if_then(call_llvm(builder, f"llvm.vector.reduce.and.v{lanes}i1", _BIT, everywhere)):
                    builder.branch(done)
        builder.branch(done)
        builder.position_at_end(done)
        for row, row_totals in enumerate(totals):
            for sums, column in zip(row_totals, columns, strict=True):
                value = floats.share(*map(builder.load, sums)) if term == "braycurtis" else builder.load(sums[0])
                floats.store(value, values, builder.add(I64(row * PANEL), column))


def emit_sparse(builder: Any, bits: int, arguments: list[Any]) -> None:
    """Store the products of one sparse row with a panel's columns. sparse.py describes the entries and the slots."""
    entries, count, slots, panel, products = arguments
    floats = _Floats(builder, bits, PANEL)
    total = floats.zero()
    with cgutils.for_range(builder, count) as entry:
        place = builder.add(entry.index, entry.index)
        feature = builder.zext(builder.load(floats.at(I32, entries, place)), I64)
        slot = builder.load(builder.gep(builder.inttoptr(slots, I32.as_pointer()), [feature]))
        column = floats.load(panel, builder.mul(builder.zext(slot, I64), I64(PANEL)))
        value = floats.spread(entries, builder.add(place, I64(1)))
        builder.store(floats.call("fmuladd", value, column, builder.load(total)), total)
    floats.store(builder.load(total), products, I64(0))


@intrinsic(prefer_literal=True)
def dense_values(typing: Any, term: Any, dtype: Any, processor: Any, arguments: Any, p: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words, bits = cgutils.unpack_tuple(builder, values[3]), dtype.instance_type.bitwidth
        emit_dense(builder, term.literal_value, bits, processor.literal_value, words, values[4])

    return types.void(term, dtype, processor, types.UniTuple(types.int64, 5), types.float64), emit


@intrinsic
def sparse_products(typing: Any, dtype: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_sparse(builder, dtype.instance_type.bitwidth, cgutils.unpack_tuple(builder, values[1]))

    return types.void(dtype, types.UniTuple(types.int64, 5)), emit
