"""Vector code for packets: 32 points of few dimensions, stored as float64 ``[axis][point]``, or 32 plain values.

Arguments that hold one value for each lane are addresses. A mask has one bit for each lane.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from spanlink.runtime.bits import bit_count
from spanlink.runtime.compile import jitable
from spanlink.runtime.memory import address, intrinsic, pointer, stack
from spanlink.runtime.processors import I32, I64, call_llvm, constant, splat, target

PACKET = 32
_SAMPLE = PACKET // 2  # values that choose a pivot
_REAL = ir.DoubleType()
_REALS, _LABELS = ir.VectorType(_REAL, PACKET), ir.VectorType(I32, PACKET)
_WORD, _FLOAT = types.int64, types.float64


def _operation(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of a function from an IR builder and the arguments' values to the result's."""

    def define(build: Callable[..., Any]) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, values[0]), _.args[0], signature.args, strict=True)
            return build(builder, *(context.cast(builder, *argument) for argument in given))

        def typer(typing: Any, *arguments: Any) -> Any:
            return signature.return_type(types.StarArgTuple.from_types(arguments)), emit

        typer.__name__, typer.__doc__ = build.__name__, build.__doc__
        return intrinsic(typer)

    return define


def _at(builder: Any, start: Any, kind: Any, position: Any = None) -> Any:
    place = builder.inttoptr(start, kind.as_pointer())
    return place if position is None else builder.gep(place, [position])


def _load(builder: Any, start: Any, kind: Any = _REALS, position: Any = None) -> Any:
    return builder.load(_at(builder, start, kind, position), align=4)


def _mask(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), I64)


def _truths(builder: Any, mask: Any, lanes: int = PACKET) -> Any:
    return builder.bitcast(builder.trunc(mask, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes))


def _pick(builder: Any, order: str, first: Any, second: Any) -> Any:
    """The lesser or the greater of each lane."""
    return builder.select(builder.fcmp_ordered(order, first, second), first, second)


def _lanes(builder: Any, vector: Any, first: int, count: int) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, count)(list(range(first, first + count))))


def _extreme(builder: Any, order: str, vector: Any) -> Any:
    while (half := vector.type.count // 2) >= 1:
        vector = _pick(builder, order, _lanes(builder, vector, 0, half), _lanes(builder, vector, half, half))
    return builder.extract_element(vector, I32(0))


def _squared_distances(builder: Any, packet: Any, axes: Any, nearest: Callable[[Any, Any], Any]) -> Any:
    total = cgutils.alloca_once_value(builder, constant(_REALS, 0.0))
    with cgutils.for_range(builder, axes) as loop:
        coordinates = _load(builder, packet, _REALS, loop.index)
        gap = builder.fsub(coordinates, nearest(coordinates, loop.index))
        square = builder.fmul(gap, gap, flags=("contract",))
        builder.store(builder.fadd(builder.load(total), square, flags=("contract",)), total)
    return builder.load(total)


def _squared_gaps(builder: Any, packet: Any, axes: Any, box: Any) -> Any:
    def nearest(coordinates: Any, axis: Any) -> Any:
        places = (builder.add(builder.add(axis, axis), I64(side)) for side in (0, 1))
        low, high = (splat(builder, _load(builder, box, _REAL, place), PACKET) for place in places)
        return _pick(builder, "<", _pick(builder, ">", coordinates, low), high)

    return _squared_distances(builder, packet, axes, nearest)


@_operation(_WORD(_WORD, _WORD, _WORD, _WORD))
def near_box(builder: Any, packet: Any, axes: Any, box: Any, limits: Any) -> Any:
    """The points whose squared distance to a box, ``[axis][low, high]``, is under their own limit."""
    return _mask(builder, builder.fcmp_ordered("<", _squared_gaps(builder, packet, axes, box), _load(builder, limits)))


@_operation(_WORD(_WORD, _WORD, _WORD, _FLOAT))
def within_box(builder: Any, packet: Any, axes: Any, box: Any, limit: Any) -> Any:
    """The same with one limit for all."""
    squares = _squared_gaps(builder, packet, axes, box)
    return _mask(builder, builder.fcmp_ordered("<", squares, splat(builder, limit, PACKET)))


@_operation(types.void(_WORD, _WORD, _WORD, _WORD, _WORD))
def project(builder: Any, packet: Any, axes: Any, origin: Any, direction: Any, out: Any) -> None:
    """Write each point's offset from an origin, times a direction."""
    total = cgutils.alloca_once_value(builder, constant(_REALS, 0.0))
    with cgutils.for_range(builder, axes) as loop:
        start, step = (splat(builder, _load(builder, row, _REAL, loop.index), PACKET) for row in (origin, direction))
        term = builder.fmul(builder.fsub(_load(builder, packet, _REALS, loop.index), start), step, flags=("contract",))
        builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
    builder.store(builder.load(total), _at(builder, out, _REALS), align=8)


def _reduction(order: str, neutral: float) -> Any:
    @_operation(_FLOAT(_WORD, _WORD))
    def reduce(builder: Any, values: Any, mask: Any) -> Any:
        chosen = builder.select(_truths(builder, mask), _load(builder, values), constant(_REALS, neutral))
        return _extreme(builder, order, chosen)

    return reduce


least_of, greatest_of = _reduction("<", np.inf), _reduction(">", -np.inf)


@_operation(_WORD(_WORD, _WORD, _WORD, _FLOAT, _WORD))
def near_point(builder: Any, packet: Any, axes: Any, point: Any, limit: Any, out: Any) -> Any:
    """The same for one point of another packet. It also writes all the squared distances to ``out``."""

    def nearest(coordinates: Any, axis: Any) -> Any:
        return splat(builder, _load(builder, point, _REAL, builder.mul(axis, I64(PACKET))), PACKET)

    squares = _squared_distances(builder, packet, axes, nearest)
    builder.store(squares, _at(builder, out, _REALS), align=8)
    return _mask(builder, builder.fcmp_ordered("<", squares, splat(builder, limit, PACKET)))


@_operation(_WORD(_WORD, types.int32))
def other_than(builder: Any, labels: Any, label: Any) -> Any:
    """The lanes whose int32 label is not the given one."""
    return _mask(builder, builder.icmp_signed("!=", _load(builder, labels, _LABELS), splat(builder, label, PACKET)))


def _comparison(order: str) -> Any:
    @_operation(_WORD(_WORD, _FLOAT))
    def compare(builder: Any, values: Any, limit: Any) -> Any:
        return _mask(builder, builder.fcmp_ordered(order, _load(builder, values), splat(builder, limit, PACKET)))

    return compare


below, equal_to, above = map(_comparison, ("<", "==", ">"))


@_operation(_WORD(_WORD, _WORD))
def below_each(builder: Any, values: Any, limits: Any) -> Any:
    return _mask(builder, builder.fcmp_ordered("<", _load(builder, values), _load(builder, limits)))


@_operation(types.void(_WORD, _WORD, _FLOAT))
def lower_to(builder: Any, values: Any, mask: Any, limit: Any) -> None:
    """Lower the values in some lanes to a limit."""
    old = _load(builder, values)
    new = builder.select(_truths(builder, mask), _pick(builder, "<", old, splat(builder, limit, PACKET)), old)
    builder.store(new, _at(builder, values, _REALS), align=8)


@_operation(_WORD(_WORD, _WORD, _FLOAT, _WORD))
def least_raised(builder: Any, values: Any, floors: Any, floor: Any, mask: Any) -> Any:
    """Of some lanes, those whose value is least once it is raised to its own floor and to a common one."""
    raised = _pick(builder, ">", _load(builder, values), _load(builder, floors))
    raised = builder.select(_truths(builder, mask), raised, constant(_REALS, np.inf))
    least = _pick(builder, ">", _extreme(builder, "<", raised), floor)
    return _mask(builder, builder.fcmp_ordered("<=", raised, splat(builder, least, PACKET)))


def _compress(builder: Any, vector: Any, mask: Any, out: Any) -> None:
    element, bits = vector.type.element, 64 if vector.type == _REALS else 32
    if "+avx512f" in target()[1].split(","):
        # Some processors compress far faster in a register than into memory.
        lanes = 512 // bits
        name = f"llvm.experimental.vector.compress.v{lanes}{'f' if vector.type == _REALS else 'i'}{bits}"
        for first in range(0, PACKET, lanes):
            part, truths = (
                _lanes(builder, vector, first, lanes),
                _truths(builder, builder.lshr(mask, I64(first)), lanes),
            )
            place = _at(builder, out, element, builder.ctpop(builder.and_(mask, I64(2**first - 1))))
            packed = call_llvm(builder, name, part.type, part, truths, part.type(None))
            builder.store(packed, builder.bitcast(place, part.type.as_pointer()), align=4)
        return
    copy = builder.ptrtoint(cgutils.alloca_once_value(builder, vector), I64)
    left = cgutils.alloca_once_value(builder, mask)
    with cgutils.for_range(builder, builder.ctpop(mask)) as loop:
        rest = builder.load(left)
        value = _load(builder, copy, element, builder.cttz(rest, ir.IntType(1)(1)))
        builder.store(value, _at(builder, out, element, loop.index))
        builder.store(builder.and_(rest, builder.sub(rest, I64(1))), left)


@_operation(types.void(_WORD, _WORD, _WORD))
def keep_values(builder: Any, values: Any, mask: Any, out: Any) -> None:
    """Write the float64 values of some lanes side by side. It may overwrite a whole packet's room at ``out``."""
    _compress(builder, _load(builder, values), mask, out)


@_operation(types.void(_WORD, _WORD, _WORD))
def keep_items(builder: Any, items: Any, mask: Any, out: Any) -> None:
    """The same for int32."""
    _compress(builder, _load(builder, items, _LABELS), mask, out)


@_operation(types.void(types.int32, _WORD, _WORD))
def keep_numbers(builder: Any, first: Any, mask: Any, out: Any) -> None:
    """The same for the int32 numbers from ``first`` on."""
    _compress(builder, builder.add(splat(builder, first, PACKET), _LABELS(list(range(PACKET)))), mask, out)


def _ranked(lanes: int) -> Any:
    @_operation(_FLOAT(_WORD, _WORD, _WORD))
    def ranked(builder: Any, values: Any, count: Any, rank: Any) -> Any:
        """Select among a few values without a branch, by counting how many are below each."""
        reals, counters = ir.VectorType(_REAL, lanes), ir.VectorType(I64, lanes)
        is_used = _truths(builder, builder.sub(builder.shl(I64(1), count), I64(1)), lanes)
        vector = builder.select(is_used, _load(builder, values, reals), constant(reals, np.inf))
        ranks = cgutils.alloca_once_value(builder, counters(None))
        with cgutils.for_range(builder, count) as loop:
            is_above = builder.fcmp_ordered(
                ">", vector, splat(builder, _load(builder, values, _REAL, loop.index), lanes)
            )
            builder.store(builder.add(builder.load(ranks), builder.zext(is_above, counters)), ranks)
        is_within = builder.icmp_signed("<=", builder.load(ranks), splat(builder, rank, lanes))
        return _extreme(builder, ">", builder.select(is_within, vector, constant(reals, -np.inf)))

    return ranked


_ranked_in_sample, _ranked_in_packet = _ranked(_SAMPLE), _ranked(PACKET)


@jitable
def first_lanes(count: int) -> int:
    return (1 << min(count, PACKET)) - 1


@jitable
def count_below(values: int, count: int, limit: float) -> int:
    total = 0
    for start in range(0, count, PACKET):
        total += bit_count(below(values + 8 * start, limit) & first_lanes(count - start))
    return total


@jitable
def select(values: int, count: int, rank: int, spare: int) -> float:
    """The value that sorting would put at a position, in linear time. Both addresses have a packet's room to spare."""
    sample = stack(_SAMPLE, np.float64)
    while count > PACKET:
        for place in range(_SAMPLE):
            sample[place] = pointer(values, np.float64)[(2 * place + 1) * count // (2 * _SAMPLE)]
        # A pivot a little nearer to the middle than the wanted value leaves that value on the smaller side.
        aim = int(_SAMPLE * rank / count) + (1 if 2 * rank < count else -1)
        pivot = _ranked_in_sample(address(sample), _SAMPLE, aim)
        is_below, kept = rank < count_below(values, count, pivot), 0
        for start in range(0, count, PACKET):
            part = values + 8 * start
            mask = (below(part, pivot) if is_below else above(part, pivot)) & first_lanes(count - start)
            keep_values(part, mask, spare + 8 * kept)
            kept += bit_count(mask)
        values, count, rank = spare, kept, rank if is_below else rank - (count - kept)
        if rank < 0:
            return pivot
    return _ranked_in_sample(values, count, rank) if count <= _SAMPLE else _ranked_in_packet(values, count, rank)


@jitable
def up_to(values: int, lanes: int, limit: float, ties: int) -> tuple[int, int]:
    """Those of some lanes that are below a limit, and at most ``ties`` that equal it. Also the ties still wanted."""
    mask, equal = lanes & below(values, limit), lanes & equal_to(values, limit)
    if bit_count(equal) <= ties:
        return mask | equal, ties - bit_count(equal)
    for _ in range(ties):
        mask, equal = mask | (equal & -equal), equal & (equal - 1)
    return mask, 0
