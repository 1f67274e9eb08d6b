"""A pool of ordinary threads for kernels that release the GIL.

Results come back in the order of the work, and work is never cut by the number of threads, so that number never
changes a result. The calling thread only waits, which keeps Ctrl-C alive; long kernels poll ``Workers.stop``.
"""

import contextlib
import functools
import numbers
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import takewhile
from typing import Any, Self, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from spanlink.runtime.compile import Array
from spanlink.runtime.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

# Read once, as OpenMP does: starting a local Dask cluster sets it to 1, which is meant for the workers alone.
_OMP_THREADS = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()


def thread_count(n_jobs: int | None) -> int:
    """-1 means every core that the process may use, and -2 all but one. None also obeys OMP_NUM_THREADS."""
    if n_jobs is None:
        return min(_cores(), int(_OMP_THREADS)) if _OMP_THREADS.isdecimal() and int(_OMP_THREADS) else _cores()
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of threads, or -1 or None for all cores; got {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


def _cores() -> int:
    """Within the process's affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def spans(count: int, size: int) -> list[slice]:
    """``range(count)`` in slices of ``size``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


class _SingleThreadedBlas:
    """Holds BLAS to one thread while any pool is open: idle BLAS threads spin, and their number changes rounding."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._holders = threading.Lock(), 0

    @functools.cached_property
    def _libraries(self) -> Any:
        return ThreadpoolController().select(user_api="blas")

    def acquire(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limits = self._libraries.limit(limits=1)
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limits.restore_original_limits()


_blas = _SingleThreadedBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.reset)


class Workers:
    """The threads and the progress display of one call. Leaving the ``with`` block stops and joins the threads."""

    def __init__(self, n_jobs: int | None = None, progress: bool | None = False) -> None:
        self.threads = thread_count(n_jobs)
        self.progress = Progress(progress)
        self._flags: list[Array] = []
        self.stop = self.flag()

    def flag(self) -> Array:
        """A byte for kernels to poll. It is raised when the pool closes, and its owner may raise it sooner."""
        self._flags.append(np.zeros(1, np.uint8))
        return self._flags[-1]

    def __enter__(self) -> Self:
        self._pool = ThreadPoolExecutor(self.threads, thread_name_prefix="spanlink")
        _blas.acquire()
        return self

    def __exit__(self, *exception: object) -> None:
        for flag in self._flags:
            flag[0] = 1
        try:
            self._pool.shutdown(cancel_futures=True)
        finally:
            _blas.release()
            self.progress.close()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """``map`` on the threads, at most a few items ahead of the consumer."""
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(self._pool.submit(function, item))
            if len(running) > 4 * self.threads:
                yield self._result(running.popleft())
        while running:
            yield self._result(running.popleft())

    def each(self, function: Callable[[Item], object], items: Iterable[Item]) -> None:
        deque(self.map(function, items), maxlen=0)

    def each_block(self, function: Callable[[slice], object], count: int, size: int) -> None:
        """Call a brief function on each slice of ``range(count)``. Of several errors, the first slice's is raised."""
        blocks = deque(spans(count, size))
        errors: dict[int, Exception] = {}

        def work(_: int) -> None:
            with contextlib.suppress(IndexError):  # no block is left
                while not (errors or self.stop[0]):
                    block = blocks.popleft()
                    try:
                        function(block)
                    except Exception as error:
                        errors[block.start] = error

        if len(blocks) == 1:
            function(blocks[0])
        else:
            self.each(work, takewhile(lambda _: blocks, range(min(self.threads, len(blocks)))))
        if errors:
            raise errors[min(errors)]

    def _result(self, future: Future[Result]) -> Result:
        # Windows delivers Ctrl-C only between waits.
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future.exception(timeout=0.2)
            self.progress.advance(0)
        return future.result()
