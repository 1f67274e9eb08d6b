"""Cityblock, chebyshev and minkowski: norms of the difference of two rows."""

import functools
import math
from dataclasses import replace

import numpy as np

from spanlink.runtime.arguments import real_number
from spanlink.runtime.bits import float_bits, from_float_bits
from spanlink.runtime.compile import jitable, vectorised
from spanlink.runtime.errors import InputError, Parameter
from spanlink.space.codes.grid import Grid
from spanlink.space.metrics.definition import Metric
from spanlink.space.metrics.euclidean import EUCLIDEAN, SAFE_SUM
from spanlink.space.rows import Row


@vectorised
def cityblock(a: Row, b: Row) -> float:
    total = 0.0
    for k in range(len(a)):
        total += abs(a[k] - b[k])
    return total


@jitable
def chebyshev(a: Row, b: Row) -> float:
    # Floats without a sign order as their bits do, and a maximum of integers goes into vector lanes.
    largest = 0
    for k in range(len(a)):
        largest = max(largest, float_bits(abs(a[k] - b[k])))
    return from_float_bits(largest)


@vectorised
def _sum_of_small_powers(a: Row, b: Row, halves: int) -> float:
    """For a power of fewer than 16 halves, by multiplication, which is some 20 times faster than ``pow``."""
    total = 0.0
    for k in range(len(a)):
        value = abs(a[k] - b[k])
        square = value * value
        low = (math.sqrt(value) if halves & 1 else 1.0) * (value if halves & 2 else 1.0)
        total += low * (square if halves & 4 else 1.0) * (square * square if halves & 8 else 1.0)
    return total


@jitable
def _sum_of_powers(a: Row, b: Row, p: float, unit: float) -> float:
    total = 0.0
    for k in range(len(a)):
        total += (abs(a[k] - b[k]) / unit) ** p
    return total


@jitable
def power_norm(a: Row, b: Row) -> float:
    """The one constant is the power, so that a single compiled routine serves them all."""
    p = a.constants[0]
    is_small = p < 8 and 2 * p == int(2 * p)
    total = _sum_of_small_powers(a, b, int(2 * p)) if is_small else _sum_of_powers(a, b, p, 1.0)
    if 1 / SAFE_SUM < total < SAFE_SUM:
        return total ** (1 / p)
    unit = chebyshev(a, b)
    return unit * _sum_of_powers(a, b, p, unit) ** (1 / p) if 0 < unit < math.inf else unit


CITYBLOCK = Metric("cityblock", cityblock, functools.partial(Grid, p=1.0))
CHEBYSHEV = Metric("chebyshev", chebyshev, functools.partial(Grid, p=math.inf))


def minkowski(p: float | str = 2.0) -> Metric:
    # JSON has no infinity, so a saved tree spells it.
    power = math.inf if isinstance(p, str) and p == "inf" else real_number("p", p)
    if power == 0:
        advice = "; to count the columns that differ, use "
        raise InputError(Parameter("p"), " must be above 0", advice, Parameter("metric", "hamming"))

    general = Metric("", power_norm, functools.partial(Grid, p=power), triangle=power >= 1, constants=np.array([power]))
    metric = {1.0: CITYBLOCK, 2.0: EUCLIDEAN, math.inf: CHEBYSHEV}.get(power, general)
    return replace(metric, name="minkowski", options={"p": "inf" if power == math.inf else power})
