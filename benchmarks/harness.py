"""What the benchmarks share: timing with peak memory, tables, and generated data."""

import contextlib
import ctypes
import gc
import re
import time
from pathlib import Path

import numpy as np


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(function, repeats=1):
    """The result, the least seconds, and the first call's peak resident bytes above the start (NaN off Linux)."""
    gc.collect()
    before = peak = np.nan
    with contextlib.suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before = _status("VmRSS")
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
        if len(times) == 1 and before == before:
            peak = _status("VmHWM") - before
    return result, min(times), peak


def cpu_seconds(function, *arguments):
    """The result, and the processor time, which other work on the machine disturbs less than the clock's."""
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def in_turn(calls, repeats):
    """Each named call's fastest measurement. They alternate, so that a slow spell of the machine touches all."""
    rounds = [{name: measure(call) for name, call in calls.items()} for _ in range(repeats)]
    return {name: min((results[name] for results in rounds), key=lambda run: run[1]) for name in calls}


def memory_bound(X, min_samples=1):
    """The most that an exact fit may take beyond its input."""
    return 4 * X.size + (500 if min_samples == 1 else 1500) * len(X) + 100e6


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def megabytes(count):
    return f"{count / 1e6:,.0f}"


def exponent(sizes, seconds):
    return np.polyfit(np.log(sizes), np.log(seconds), 1)[0]


def clustered(rng, rows, columns, clusters=100):
    """Round clusters of unit spread, whose centres have spread 10."""
    centres = 10 * rng.standard_normal((clusters, columns), np.float32)
    return centres[rng.integers(clusters, size=rows)] + rng.standard_normal((rows, columns), np.float32)


def embeddings(rng, rows, columns):
    """Overlapping topics whose variance decays over the directions, as that of learnt embeddings does."""
    topics = rng.standard_normal((max(rows // 200, 5), columns), np.float32)
    points = topics[rng.integers(len(topics), size=rows)] + 0.7 * rng.standard_normal((rows, columns), np.float32)
    rotation = np.linalg.qr(rng.standard_normal((columns, columns)))[0] / np.arange(1, columns + 1)[:, None] ** 0.6
    return points @ rotation.astype(np.float32)


def mixture(rng, rows, columns, clusters=1000, directions=16):
    """Clusters of uneven size, each stretched along its own random directions, in shuffled order."""
    labels = np.repeat(np.arange(clusters), rng.multinomial(rows, rng.dirichlet([0.5] * clusters)))
    points = 0.1 * rng.standard_normal((rows, columns))
    for members in np.split(points, np.flatnonzero(np.diff(labels)) + 1):
        members += rng.normal(size=(len(members), directions)) @ rng.normal(0, directions**-0.5, (directions, columns))
        members[:] = rng.normal(size=columns) + rng.lognormal(-0.7, 0.4) * members
    return rng.permutation(points.astype(np.float32))
