"""The three kinds of compiled function, and their disk cache.

* A ``kernel`` is called from Python, releases the GIL and is compiled on first use.
* A ``jitable`` function is called from compiled code.
* A ``routine`` is called through its address, so one compiled kernel serves every metric, dtype and processor.

None of them allocates: callers pass in scratch arrays. That leaves out numba's reference counting, whose atomic
operations would otherwise contend between threads.
"""

import functools
import hashlib
import re
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from spanlink.runtime.processors import target

Array = NDArray[Any]
# Widens a stored int32 in compiled code. Without it, a jitable function is compiled once for each width of argument.
as_int64: Callable[[Any], int] = cast(Any, np.int64)
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (spanlink[\w.]*) import", re.MULTILINE)


def jitable(function: Function) -> Function:
    """Make a function callable from compiled code."""
    return register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


def vectorised(function: Function) -> Function:
    """A jitable function whose sums may be reordered into vector lanes. Infinities and NaN keep their meaning."""
    return register_jitable(no_cfunc_wrapper=True, fastmath={"reassoc", "contract"}, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile a function for calls from Python."""

    @functools.cache
    def compiled() -> Any:
        return _cached(functools.partial(numba.njit, nogil=True, no_cfunc_wrapper=True), function, ())

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled()(*arguments)

    return cast(Function, call)


_routines: dict[tuple[Any, ...], Any] = {}  # also keeps their machine code alive


def routine(function: Callable[..., Any], signature: Any, uses: tuple[str, ...] = (), cache: bool = True) -> int:
    """Compile a function with the C calling convention, once for each closure, and return its address.

    The closure may hold strings, numbers and jitable functions. ``uses`` names the modules whose code reaches the
    function by a way other than its own module's imports.
    """
    closure = tuple(cell.cell_contents for cell in function.__closure__ or ())
    key = (function.__code__, closure)
    if key not in _routines:
        compiler = functools.partial(numba.cfunc, signature)
        variant = [getattr(value, "__qualname__", value) for value in closure]
        compiled = _cached(compiler, function, uses, variant) if cache else compiler(**_OPTIONS)(function)
        _routines.setdefault(key, compiled)
    return _routines[key].address


def _cached(compiler: Callable[..., Any], function: Any, uses: tuple[str, ...], variant: object = None) -> Any:
    # numba names cache files after the function and watches only that function's file. A name that holds a digest of
    # all the source behind it retires stale code, and keeps processes that compile other variants off the same file.
    modules = sorted(_dependencies((function.__module__, *uses)))
    settings = repr((variant, target(), numba.config.BOUNDSCHECK)).encode()
    digest = hashlib.sha256(b"".join([settings, *map(_source, modules)])).hexdigest()[:16]
    renamed = types.FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    renamed.__qualname__ = f"{function.__name__}_{digest}"
    try:
        return compiler(cache=True, **_OPTIONS)(renamed)
    except RuntimeError as error:
        if "cannot cache" not in str(error):  # numba's words when no cache folder is writable
            raise
        return compiler(**_OPTIONS)(renamed)


def _dependencies(modules: tuple[str, ...]) -> set[str]:
    found, waiting = set(), list(modules)
    while waiting:
        module = waiting.pop()
        if module not in found:
            found.add(module)
            waiting += _imports(module)
    return found


@functools.cache
def _imports(module: str) -> list[str]:
    return [name.decode() for name in _IMPORT.findall(_source(module))]


@functools.cache
def _source(module: str) -> bytes:
    path = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""
