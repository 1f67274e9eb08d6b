"""Timings on your own large .npy files.

python benchmarks/scale.py growth FILE...      the approximate fit on memory maps; one file is sampled at 4 nested sizes
python benchmarks/scale.py threshold FILE 0.05 max_distance and audit beside the full fits, under cosine
python benchmarks/scale.py dask FILE           two one-thread workers beside two local threads
python benchmarks/scale.py spill FILE 900MB    the approximate fit on two workers with that memory limit each
"""

import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from harness import exponent, header, in_turn, measure, megabytes, row

import spanlink
from spanlink.cli.scheduler import read_on_workers

approximate = partial(spanlink.fit, algorithm="approximate")


def growth(*files):
    tables = [np.load(file, mmap_mode="r") for file in files]
    if len(tables) == 1:
        order = np.random.default_rng(0).permutation(len(tables[0]))
        tables = [tables[0][np.sort(order[: len(order) // share])] for share in (8, 4, 2, 1)]
    approximate(tables[0])
    header("rows", "seconds", "allocated MB", "data MB", "merges proven")
    times = []
    for X in tables:
        # Resident memory would count the map's own pages. Kernels never allocate, so NumPy's record is complete.
        tracemalloc.start()
        approximate(X)
        allocated = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        tree, seconds, _ = measure(partial(approximate, X))
        times.append(seconds)
        row(
            f"{len(X):,}",
            seconds,
            megabytes(allocated),
            megabytes(X.nbytes),
            f"{(tree.heights > tree.exact_above).sum():,}",
        )
    print(f"\nFitted exponent: {exponent([len(X) for X in tables], times):.2f}")


def threshold(file, distance):
    X = np.load(file)
    fit = partial(spanlink.fit, X, "cosine")
    tree = fit("approximate")
    header("call", "seconds")
    calls = {
        "exact": fit,
        f"`max_distance={distance}`": partial(fit, max_distance=float(distance)),
        "approximate": partial(fit, "approximate"),
        "`audit` of that": partial(tree.audit, X),
    }
    for name, (_, seconds, _) in in_turn(calls, 3).items():
        row(name, seconds)


def _on_workers(file, **settings):
    """A client of two workers, and the file as a Dask array that they read for themselves."""
    from distributed import Client

    rows = read_on_workers(Path(file))
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, **settings)
    approximate(rows[: len(rows) // 16])  # loads the compiled code
    return client, rows


def dask(file):
    X = np.load(file)
    approximate(X[: len(X) // 16])
    local = {name: measure(partial(spanlink.fit, X, algorithm=name, n_jobs=2)) for name in ("exact", "approximate")}
    exact = local["exact"][0]
    client, rows = _on_workers(file)
    header("algorithm", "local s", "Dask s", "ratio", "local correlation", "Dask correlation", "exact heights")
    with client:
        for name, (tree, seconds, _) in local.items():
            remote, remote_seconds, _ = measure(partial(spanlink.fit, rows, algorithm=name))
            correlations = (f"{spanlink.cophenetic_correlation(each, exact):.5f}" for each in (tree, remote))
            is_equal = np.array_equal(remote.heights, exact.heights)
            row(name, seconds, remote_seconds, f"{remote_seconds / seconds:.2f}", *correlations, is_equal)


def spill(file, limit):
    client, rows = _on_workers(file, memory_limit=limit)
    with client:
        tree, seconds, peak = measure(partial(approximate, rows))
    header("data MB", "limit", "seconds", "client's peak MB", "result")
    row(megabytes(rows.nbytes), limit, seconds, megabytes(peak), tree.guarantee)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (growth, threshold, dask, spill)}
    if len(sys.argv) < 3 or sys.argv[1] not in tables:
        sys.exit(__doc__)
    tables[sys.argv[1]](*sys.argv[2:])
