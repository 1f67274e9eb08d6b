"""The share of a fit that only one thread can do, and the speed-up on many threads that its task times predict.

python benchmarks/serial.py [FILE.npy[:METRIC] ...]    exact and approximate fits of files; without any, few columns

A fit runs on one worker while the CPU time of the calling thread and of every task is recorded. Serial time is that of
the calling thread, and of work that comes as a single task. The projection deals each batch of tasks out to the
threads in order. It knows nothing of memory bandwidth, or of tasks that wait for the GIL.
"""

import contextlib
import heapq
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest import mock

import numpy as np
from harness import header, mixture, row

import spanlink
from spanlink.runtime.units import share
from spanlink.runtime.workers import Workers

THREADS = (16, 64)
PIECES = 512  # the most into which shared units are cut for timing


def seconds(function, *arguments):
    started = time.thread_time()
    function(*arguments)
    return time.thread_time() - started


def record(fit, in_pieces):
    """The calling thread's seconds, and for each batch whether it shares units and the seconds of its tasks."""
    batches, plain_map, plain_blocks = [], Workers.map, Workers.each_block

    def timed_map(workers, function, items):
        def timed(item):
            started = time.thread_time()
            result = function(item)
            times.append(time.thread_time() - started)
            return result

        times = []
        batches.append([False, times])
        return plain_map(workers, timed, items)

    def timed_blocks(workers, function, count, size):
        blocks = []
        plain_blocks(workers, lambda block: blocks.append(seconds(function, block)), count, size)
        if len(blocks) > 1:
            batches[-1] = [True, np.array(blocks)]

    def timed_share(workers, function, end, start=0):
        if workers is None or start == end:
            return share(workers, function, end, start)
        if in_pieces:
            bounds = np.linspace(start, end, min(PIECES, end - start) + 1).astype(int).tolist()
            units = [(np.array([first]), last, workers.stop) for first, last in pairwise(bounds)]
            times = np.array([seconds(function, piece) for piece in units])
            idle = min(seconds(function, units[0]) for _ in range(3))
            batches.append([True, np.maximum(times - idle, 1e-7)])
        else:
            share(workers, function, end, start)
        return None

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(Workers, "map", timed_map))
        if in_pieces:
            stack.enter_context(mock.patch.object(Workers, "each_block", timed_blocks))
        for name, module in list(sys.modules.items()):
            if name.startswith("spanlink") and getattr(module, "share", None) is share:
                stack.enter_context(mock.patch.object(module, "share", timed_share))
        return seconds(fit), batches


def profile(fit, repeats=3):
    """The calling thread's seconds, and the batches. Timing units one by one is slow, so it only gives their shares."""
    fit()
    caller, batches = min((record(fit, False) for _ in range(repeats)), key=lambda run: run[0])
    for batch, (is_shared, pieces) in zip(batches, record(fit, True)[1], strict=True):
        if is_shared:
            batch[:] = True, pieces * sum(batch[1]) / pieces.sum()
    return caller, [batch for batch in batches if len(batch[1])]


def waking_seconds(tasks=1000):
    """What it costs the calling thread to start one more thread on shared units."""
    with Workers(1) as workers:
        return seconds(workers.each, int, range(tasks)) / tasks


def finish(times, starts):
    """When the last task ends, if each goes to the thread that is free first."""
    free, last = list(starts), 0.0
    for task in times:
        last = max(last, free[0] + task)
        heapq.heapreplace(free, free[0] + task)
    return last


def report(name, fit):
    (caller, batches), waking = profile(fit), waking_seconds()
    total = caller + sum(sum(times) for _, times in batches)
    serial = caller + sum(times[0] for _, times in batches if len(times) == 1)
    projected = [
        caller + sum(finish(times, is_shared * waking * np.arange(threads)) for is_shared, times in batches)
        for threads in THREADS
    ]
    row(name, total, f"{serial / total:.1%}", *(f"{total / wall:.1f}x" for wall in projected))


def main(files):
    header("fit", "CPU s", "serial share", *(f"{threads} threads (projection)" for threads in THREADS))
    fit = partial(spanlink.fit, n_jobs=1, progress=False)
    for file in files:
        path, _, metric = file.partition(".npy")
        X = np.load(f"{path}.npy")
        for algorithm in ("exact", "approximate"):
            report(f"{Path(path).name}, {algorithm}", partial(fit, X, metric[1:] or "euclidean", algorithm))
    for rows, columns in [] if files else [(200_000, 2), (200_000, 5), (200_000, 10), (2_000_000, 2)]:
        X = mixture(np.random.default_rng(0), rows, columns)
        for min_samples in (1, 15, 150):
            report(f"{rows:,} x {columns}, min_samples={min_samples}", partial(fit, X, min_samples=min_samples))


if __name__ == "__main__":
    main(sys.argv[1:])
