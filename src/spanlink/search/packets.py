"""Vector code for packets: 32 points of few dimensions, stored as float64 ``[axis][point]``.

Arguments that hold one value for each point are addresses. Results are masks with one bit for each point.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from spanlink.runtime.memory import intrinsic
from spanlink.runtime.processors import I32, I64, constant, splat

PACKET = 32
_REALS = ir.VectorType(ir.DoubleType(), PACKET)


def _at(builder: Any, start: Any, kind: Any, position: Any = None) -> Any:
    place = builder.inttoptr(start, kind.as_pointer())
    return place if position is None else builder.gep(place, [position])


def _mask(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(PACKET)), I64)


def _greater(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _squared_distances(builder: Any, packet: Any, axes: Any, floors: Any, floor: Any, difference: Any) -> Any:
    total = cgutils.alloca_once_value(builder, constant(_REALS, 0.0))
    with cgutils.for_range(builder, axes) as loop:
        gap = difference(builder.load(_at(builder, packet, _REALS, loop.index), align=8), loop.index)
        square = builder.fmul(gap, gap, flags=("contract",))
        builder.store(builder.fadd(builder.load(total), square, flags=("contract",)), total)
    least = _greater(builder, builder.load(_at(builder, floors, _REALS), align=8), splat(builder, floor, PACKET))
    return _greater(builder, builder.load(total), least)


@intrinsic
def near_box(typing: Any, packet: Any, axes: Any, floors: Any, floor: Any, box: Any, limits: Any) -> Any:
    """The points whose squared distance to a box, ``[axis][low, high]``, is under their own limit.

    A distance is first raised to the point's floor and to the box's.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def difference(coordinates: Any, axis: Any) -> Any:
            places = (builder.add(builder.add(axis, axis), I64(side)) for side in (0, 1))
            low, high = (
                splat(builder, builder.load(_at(builder, values[4], _REALS.element, p)), PACKET) for p in places
            )
            raised = _greater(builder, coordinates, low)
            nearest = builder.select(builder.fcmp_ordered("<", raised, high), raised, high)
            return builder.fsub(coordinates, nearest)

        distances = _squared_distances(builder, values[0], values[1], values[2], values[3], difference)
        return _mask(
            builder, builder.fcmp_ordered("<", distances, builder.load(_at(builder, values[5], _REALS), align=8))
        )

    word = types.int64
    return word(word, word, word, types.float64, word, word), emit


@intrinsic
def near_point(typing: Any, packet: Any, axes: Any, floors: Any, floor: Any, point: Any, limit: Any, out: Any) -> Any:
    """The same for one point of another packet and one limit. It also writes all the distances to ``out``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def difference(coordinates: Any, axis: Any) -> Any:
            own = builder.load(_at(builder, values[4], _REALS.element, builder.mul(axis, I64(PACKET))))
            return builder.fsub(coordinates, splat(builder, own, PACKET))

        distances = _squared_distances(builder, values[0], values[1], values[2], values[3], difference)
        builder.store(distances, _at(builder, values[6], _REALS), align=8)
        return _mask(builder, builder.fcmp_ordered("<", distances, splat(builder, values[5], PACKET)))

    word = types.int64
    return word(word, word, word, types.float64, word, types.float64, word), emit


@intrinsic
def other_than(typing: Any, labels: Any, label: Any) -> Any:
    """The points whose int32 label is not the given one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_at(builder, values[0], ir.VectorType(I32, PACKET)), align=4)
        return _mask(builder, builder.icmp_signed("!=", vector, splat(builder, values[1], PACKET)))

    return types.int64(types.int64, types.int32), emit
