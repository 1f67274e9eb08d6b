"""Small units of work that kernels take from a shared counter, without the GIL.

A Python task costs tens of microseconds, which is as much as a small unit does. So each thread gets one task, and its
kernel takes units until none is left. Which thread takes a unit must not change the result.
"""

from collections.abc import Callable
from itertools import takewhile
from typing import Any

import numpy as np
from numba.core import types

from spanlink.runtime.compile import Array, jitable
from spanlink.runtime.memory import address, intrinsic, is_raised
from spanlink.runtime.processors import I64
from spanlink.runtime.workers import Workers

BLOCK = 4096  # items of a unit, where an item takes a few nanoseconds
_FEW = 4 * BLOCK  # such items take less time than waking a thread does
Units = tuple[Array, int, Array]  # the next unit, the end of the units, and the flag that stops the work


def share(workers: Workers | None, function: Callable[[Units], object], end: int, start: int = 0) -> None:
    """Have the threads work through ``range(start, end)``. Without workers, the calling thread does."""
    counter = np.array([start], np.int64)
    if workers is None:
        function((counter, end, np.zeros(1, np.uint8)))
    else:
        # Brief work is over before every thread has been woken.
        threads = takewhile(lambda _: counter[0] < end, range(min(workers.threads, end - start)))
        workers.each(lambda _: function((counter, end, workers.stop)), threads)


def share_blocks(workers: Workers | None, function: Callable[[Units], object], count: int) -> None:
    """The same for light work on ``count`` items, whose kernel calls ``take_block``."""
    share(if_many(workers, count), function, -(-count // BLOCK))


def if_many(workers: Workers | None, count: int) -> Workers | None:
    """The workers, if light work on so many items repays waking them."""
    return workers if count > _FEW else None


@intrinsic
def _count_up(typing: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(values[0], I64.as_pointer()), I64(1), "monotonic")

    return types.int64(types.int64), emit


@jitable
def take(units: Units) -> int:
    """A unit that no other thread has, or -1 if the work is over."""
    unit = _count_up(address(units[0]))
    return unit if unit < units[1] and not is_raised(units[2]) else -1


@jitable
def take_block(units: Units, count: int) -> tuple[int, int]:
    """The bounds of a block of ``count`` items. They are equal if the work is over."""
    unit = take(units)
    return (unit * BLOCK, min((unit + 1) * BLOCK, count)) if unit >= 0 else (count, count)


@jitable
def is_stopped(units: Units) -> bool:
    return is_raised(units[2])
