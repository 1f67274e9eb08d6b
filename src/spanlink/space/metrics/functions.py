"""A user's own distance function, compiled by numba. It sees two rows as float64 arrays that it may overwrite."""

import functools
import hashlib
import math
import numbers
import threading
from collections.abc import Callable, Hashable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from spanlink.runtime.memory import stack
from spanlink.space.codes.measured import MeasuredCoder
from spanlink.space.metrics.definition import Metric
from spanlink.space.rows import DISTANCE_SIGNATURE, locate, row_view

FUNCTION = "function"
_STACKED = 1024  # columns. Beside a longer row's own work, allocation costs little.
_VECTOR = types.float64[::1]

# Machine code is never freed, so each function is compiled once for each state of the values that numba freezes in it.
_compiled: dict[Hashable, tuple[Any, list[Any]]] = {}
_compiling = threading.Lock()


def own_function(function: Callable[..., Any]) -> Metric:
    fault = "is NaN, infinite or negative, or the function raised an exception"
    return Metric(FUNCTION, _compile_once(function), MeasuredCoder, triangle=False, fault=fault)


def _compile_once(function: Callable[..., Any]) -> Any:
    if not isinstance(function, FunctionType):
        return _compile(function)
    values = _frozen_values(function)
    state = tuple(map(_state, values))
    with _compiling:
        compiled, held = _compiled.get((function.__code__, state), (None, []))
        # Compiled code reads a large array in place, so the arrays that it holds must be unchanged too.
        if compiled is None or tuple(map(_state, held)) != state:
            compiled = _compile(function)
            _compiled[function.__code__, state] = compiled, values
    return compiled


def _frozen_values(function: FunctionType) -> list[Any]:
    """The defaults, closure and globals of a function, and whatever it may read from modules among them."""
    names = sorted(set(_names(function.__code__)))
    values = [function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ())]
    values += [function.__globals__.get(name) for name in names]
    modules = set()
    for value in values:  # which grows
        if isinstance(value, ModuleType) and value not in modules:
            modules.add(value)
            values += [vars(value).get(name) for name in names]
    return values


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _state(value: Any) -> Any:
    """Equal for two values that compile alike."""
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, tuple):
        return type(value), *map(_state, value)
    if isinstance(value, numbers.Number):
        return type(value), repr(value)
    return value if isinstance(value, Hashable) else id(value)


def _compile(function: Callable[..., Any]) -> Any:
    try:
        compiled: Any = function if numba.extending.is_jitted(function) else numba.njit(function)
        result = compiled.typingctx.resolve_function_type(numba.typeof(compiled), (_VECTOR, _VECTOR), {})
    except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
        raise ValueError(
            "numba cannot compile the metric as a function of two float64 arrays; rewrite it with loops and NumPy, or "
            f'pass its distances with metric="precomputed". The cause: {error}'
        ) from None
    if result is None or not isinstance(result.return_type, types.Integer | types.Float | types.Boolean):
        raise ValueError(
            f"the metric must take two float64 arrays and return one real number; got {result or function}"
        )
    return compiled


def function_routine(function: Any, first_layout: str, second_layout: str) -> int:
    return _compile_routine(function, first_layout, second_layout).address


@functools.cache  # also keeps the machine code alive
def _compile_routine(function: Any, first_layout: str, second_layout: str) -> Any:
    """Unlike the package's own routines, this one may allocate."""

    @numba.njit
    def apply(first: Any, second: Any, a: Any, b: Any) -> float:
        for k in range(len(a)):
            a[k], b[k] = first[k], second[k]
        try:
            length = np.float64(function(a, b))
        except Exception:
            return math.nan
        return length + 0.0 if 0 <= length < math.inf else math.nan

    def between(first: Any, i: int, second: Any, j: int) -> float:
        # Each pair is always passed in one order, in case the function is symmetric only up to rounding.
        if first.source == second.source and j < i:
            i, j = j, i
        rows, width = (
            (row_view(first_layout, locate(first, i)), row_view(second_layout, locate(second, j))),
            first.width,
        )
        if width > _STACKED:
            return apply(*rows, np.empty(width), np.empty(width))
        a, b = numba.carray(stack(_STACKED, np.float64), width), numba.carray(stack(_STACKED, np.float64), width)
        return apply(*rows, a, b)

    return numba.cfunc(DISTANCE_SIGNATURE)(between)
