"""Steps: how a tile combines the 32-bit words of two code rows into an integer key. Nearer pairs get lower keys."""

import functools
import math
from typing import Any

from llvmlite import ir

from spanlink.runtime.processors import I8, I16, I32, Processor, available, call_llvm, constant, pair_products, recast
from spanlink.space.codes.costs import pair_cost

F32 = ir.FloatType()


def at_least(builder: Any, floats: Any, least: float) -> Any:
    floor = constant(floats.type, least)
    return builder.select(builder.fcmp_ordered(">", floats, floor), floats, floor)


def float_key(builder: Any, floats: Any) -> Any:
    """Keys in the order of some float32 that have no sign: their bits, less the last."""
    words = ir.VectorType(I32, floats.type.count)
    return builder.lshr(builder.bitcast(floats, words), constant(words, 1))


class Step:
    """Emits vector code in which each lane is one pair. Two zero words must add nothing."""

    products, others = 1, 0  # what a word costs: multiplications of bytes, and other instructions

    def __init__(self, builder: Any, processor: Processor) -> None:
        self.builder = builder
        self.processor = processor

    @classmethod
    def cost(cls, words: int) -> float:
        """Of one pair in a tile."""
        return pair_cost(words * (cls.products * available()[0].instructions + cls.others))

    @staticmethod
    def flip(processor: Processor) -> int:
        """Bits to flip in each byte of a column, once, when it is packed."""
        return 0

    def start(self, row_term: Any) -> Any:
        return constant(row_term.type, 0)

    def add(self, total: Any, column: Any, row: Any, row_term: Any) -> Any:
        raise NotImplementedError

    def across(self, total: Any) -> Any:
        """Combine lanes that hold different words of a single pair."""
        return call_llvm(self.builder, f"llvm.vector.reduce.add.v{total.type.count}i32", I32, total)

    def finish(self, total: Any, row_term: Any, column_term: Any) -> Any:
        return total

    def offset(self, column_term: Any) -> Any:
        """What is added to a finished key. A tile takes it off the limit instead, once for all its rows."""
        return constant(column_term.type, 0)

    def _bytewise(self, operation: str, first: Any, second: Any) -> Any:
        """One of LLVM's integer intrinsics, on each byte."""
        operands = recast(self.builder, first, I8), recast(self.builder, second, I8)
        kind = operands[0].type
        return recast(self.builder, call_llvm(self.builder, f"llvm.{operation}.v{kind.count}i8", kind, *operands), I32)

    def _differences(self, column: Any, row: Any) -> Any:
        """Of signed bytes, as unsigned ones."""
        higher, lower = (recast(self.builder, self._bytewise(end, column, row), I8) for end in ("smax", "smin"))
        return recast(self.builder, self.builder.sub(higher, lower), I32)

    def _bytes(self, word: Any) -> list[Any]:
        """Each of a lane's four unsigned bytes, in a lane of its own."""
        shifted = (self.builder.lshr(word, constant(word.type, shift)) for shift in range(0, 32, 8))
        return [self.builder.and_(part, constant(word.type, 0xFF)) for part in shifted]


def _ones(like: Any) -> Any:
    return constant(like.type, 0x01010101)


def _floats(like: Any) -> Any:
    return ir.VectorType(F32, like.type.count)


class Dot(Step):
    """Half the squared distance of two rows of signed bytes, rounded down by at most one.

    Flipping turns a column byte c into ``bias - c``, so the products sum to ``bias * sum(row) - row . column``. The
    row term is ``|row|**2 // 2 - bias * sum(row)``, and the column term ``|column|**2 // 2``.
    """

    @staticmethod
    def flip(processor: Processor) -> int:
        return 0x7F if processor.unsigned else 0xFF

    @staticmethod
    def bias(processor: Processor) -> int:
        return 127 if processor.unsigned else -1

    def start(self, row_term: Any) -> Any:
        return row_term

    def add(self, total: Any, column: Any, row: Any, row_term: Any) -> Any:
        return self.processor.multiply_add(self.builder, total, column, row)

    def offset(self, column_term: Any) -> Any:
        return column_term


class WrappedDot(Dot):
    """The same key modulo 2**16, for AVX2, which then needs no widening. That is no higher, and so still a bound.

    It cannot rank pairs, and it filters well only if nearly all keys are under 2**16.
    """

    products, others = 0, 2
    LONGEST = 181  # two codes of this length have a key of at most 2 * 181**2, which is under 2**16

    def start(self, row_term: Any) -> Any:
        return constant(row_term.type, 0)

    def add(self, total: Any, column: Any, row: Any, row_term: Any) -> Any:
        builder = self.builder
        return recast(builder, builder.add(recast(builder, total, I16), pair_products(builder, column, row)), I32)

    def finish(self, total: Any, row_term: Any, column_term: Any) -> Any:
        builder = self.builder
        # A key may be -1, so one is added before the wrap and taken off again by the offset.
        terms = builder.add(row_term, builder.add(column_term, constant(total.type, 1)))
        halves = builder.add(total, builder.lshr(total, constant(total.type, 16)))
        return builder.and_(builder.add(halves, terms), constant(total.type, 0xFFFF))

    def offset(self, column_term: Any) -> Any:
        return constant(column_term.type, -1)


class Sum(Step):
    """The sum of the differences of signed bytes: ``|a - b| = a + b - 2 min(a, b)``. Both terms are a row's sum."""

    others = 1

    def add(self, total: Any, column: Any, row: Any, row_term: Any) -> Any:
        return self.processor.multiply_add(self.builder, total, _ones(row), self._bytewise("smin", column, row))

    def finish(self, total: Any, row_term: Any, column_term: Any) -> Any:
        return self.builder.sub(row_term, self.builder.add(total, total))

    def offset(self, column_term: Any) -> Any:
        return column_term


class Greatest(Step):
    """The greatest difference of signed bytes. Until the finish, a lane holds one for each of its four bytes."""

    products, others = 0, 4

    def add(self, total: Any, column: Any, row: Any, row_term: Any) -> Any:
        return self._bytewise("umax", total, self._differences(column, row))

    def across(self, total: Any) -> Any:
        parts = recast(self.builder, total, I8)
        return self.builder.zext(
            call_llvm(self.builder, f"llvm.vector.reduce.umax.v{parts.type.count}i8", I8, parts), I32
        )

    def finish(self, total: Any, row_term: Any, column_term: Any) -> Any:
        return functools.reduce(functools.partial(self._bytewise, "umax"), self._bytes(total))


class Power(Step):
    """The float key of about the sum of the differences of signed bytes, each less one, to the row term's power.

    The one allows for both bytes' rounding. A float's bits are nearly its logarithm, and never above it (Mitchell's
    approximation), so scaling them raises it to a power.
    """

    products, others = 0, 36
    HIGHEST = 12  # 2**21 such powers of a byte fit in a float32
    _ONE = 127.0 * 2**23  # the bits of 1.0

    @staticmethod
    def excess(width: int) -> float:
        """How many times the true sum the key's may be: reading bits back adds up to 6.15%, and each sum rounds."""
        return 1.063 * math.exp(width * 2.0**-23)

    def add(self, total: Any, column: Any, row: Any, row_term: Any) -> Any:
        builder, floats, words = self.builder, _floats(total), total.type
        power, one = builder.bitcast(row_term, floats), constant(floats, self._ONE)
        shift, total = builder.fsub(one, builder.fmul(power, one)), builder.bitcast(total, floats)
        for part in self._bytes(self._bytewise("usub.sat", self._differences(column, row), _ones(row))):
            logarithm = builder.sitofp(builder.bitcast(builder.sitofp(part, floats), words), floats)
            scaled = call_llvm(builder, f"llvm.fmuladd.v{words.count}f32", floats, logarithm, power, shift)
            more = builder.fadd(total, builder.bitcast(builder.fptosi(scaled, words), floats))
            total = builder.select(builder.icmp_unsigned("!=", part, words(None)), more, total)
        return builder.bitcast(total, words)

    def across(self, total: Any) -> Any:
        name, floats = f"llvm.vector.reduce.fadd.v{total.type.count}f32", self.builder.bitcast(total, _floats(total))
        return self.builder.bitcast(call_llvm(self.builder, name, F32, F32(0), floats), I32)

    def finish(self, total: Any, row_term: Any, column_term: Any) -> Any:
        return float_key(self.builder, self.builder.bitcast(total, _floats(total)))


class Unequal(Step):
    """The number of bytes that differ, where neither is zero."""

    others = 2

    def add(self, total: Any, column: Any, row: Any, row_term: Any) -> Any:
        in_column, in_row = (self._bytewise("umin", word, _ones(row)) for word in (column, row))
        differs = self._bytewise("umin", self.builder.xor(column, row), in_column)
        return self.processor.multiply_add(self.builder, total, differs, in_row)


class Differing(Step):
    """The number of bits that differ."""

    products, others = 0, 3

    def add(self, total: Any, column: Any, row: Any, row_term: Any) -> Any:
        bits = self.builder.xor(column, row)
        return self.builder.add(total, call_llvm(self.builder, f"llvm.ctpop.v{row.type.count}i32", row.type, bits))


class Dice(Differing):
    """The float key of that number over both rows' bits. Both terms are a row's number of bits."""

    def finish(self, total: Any, row_term: Any, column_term: Any) -> Any:
        builder, whole = self.builder, self._whole(total, self.builder.add(row_term, column_term))
        differing, whole = (builder.sitofp(count, _floats(total)) for count in (total, whole))
        return float_key(builder, builder.fdiv(differing, at_least(builder, whole, 1)))

    def _whole(self, differing: Any, both: Any) -> Any:
        return both


class Overlap(Dice):
    """The same over the bits that either row has."""

    def _whole(self, differing: Any, both: Any) -> Any:
        return self.builder.lshr(self.builder.add(both, differing), constant(both.type, 1))


STEPS: dict[str, type[Step]] = {
    step.__name__.lower(): step for step in (Dot, WrappedDot, Sum, Greatest, Power, Unequal, Differing, Dice, Overlap)
}
