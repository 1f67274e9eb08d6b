"""The three kinds of compiled function.

* A ``kernel`` is called from Python, releases the GIL and is compiled on first use.
* A ``jitable`` function is called from compiled code.
* A ``routine`` is called through its address, so one compiled kernel serves every metric, dtype and processor.

None of them allocates: callers pass in scratch arrays. That leaves out numba's reference counting, whose atomic
operations would otherwise contend between threads.
"""

import functools
import hashlib
import re
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.core.serialize import dumps
from numba.extending import register_jitable
from numpy.typing import NDArray

from spanlink.runtime.cache import DiskCache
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


def inlined(function: Function) -> Function:
    """A jitable function that is always inlined, for a hot call whose arguments are many arrays."""
    return register_jitable(no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function)


def vectorised(function: Function) -> Function:
    """A jitable function whose sums may be reordered into vector lanes. Infinities and NaN keep their meaning."""
    return register_jitable(no_cfunc_wrapper=True, fastmath={"reassoc", "contract"}, **_OPTIONS)(function)


def kernel(function: Function) -> Function:
    """Compile a function for calls from Python."""

    @functools.cache
    def compiled() -> Any:
        renamed, cache = _with_cache(function, ())
        dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(renamed)
        dispatcher._cache = cache
        return dispatcher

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
        renamed, on_disk = _with_cache(function, uses, closure) if cache else (function, NullCache())
        compiled = CFunc(renamed, (signature.args, signature.return_type), locals={}, options=dict(_OPTIONS))
        compiled._cache = on_disk
        compiled.compile()
        _routines.setdefault(key, compiled)
    return _routines[key].address


def _with_cache(function: Any, uses: tuple[str, ...], closure: tuple[Any, ...] = ()) -> tuple[Any, Any]:
    """The function under a name of its own, and a cache that is tied to all the source and settings behind it."""
    code = function.__code__
    if not Path(code.co_filename).is_file():
        return function, NullCache()
    config: Any = numba.config
    versions = sys.implementation.cache_tag, sys.platform, np.__version__, numba.__version__, llvmlite.__version__
    settings = repr((code.co_qualname, code.co_firstlineno, versions, target(), config.BOUNDSCHECK, config.OPT))
    sources = map(_source, sorted(_dependencies((function.__module__, *uses))))
    digest = hashlib.sha256(
        b"".join([settings.encode(), dumps(closure), Path(code.co_filename).read_bytes(), *sources])
    )
    # Symbols are named after the function, and those that different processes compiled must not clash in this one.
    renamed = types.FunctionType(code, function.__globals__, closure=function.__closure__)
    renamed.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:16]}"
    return renamed, DiskCache(function.__name__, digest.digest())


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
