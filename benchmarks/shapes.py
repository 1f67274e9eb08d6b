"""Timings on generated data: small inputs, start-up, hard shapes, and every feature by size.

python benchmarks/shapes.py small|startup|hard|features...
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import peers
from harness import embeddings, header, measure, megabytes, memory_bound, row

import spanlink

rng = np.random.default_rng(0)


def small():
    header("rows", "columns", "spanlink ms", "SciPy ms", "fastcluster ms")
    for rows in (1000, 3000):
        for columns in (2, 16, 128, 768):
            X = embeddings(rng, rows, columns)
            spanlink.linkage(X)
            contenders = (spanlink.linkage, peers.scipy, peers.fastcluster)
            row(f"{rows:,}", columns, *(1000 * measure(partial(function, X), 3)[1] for function in contenders))


def startup():
    header("new process, 1,000 rows", "empty cache, s", "warm cache, s")
    for columns in (2, 128):
        code = f"import numpy, spanlink; spanlink.linkage(numpy.random.default_rng(0).random((1000, {columns})))"
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            start = partial(subprocess.run, [sys.executable, "-c", code], env=environment, check=True)
            row(f"{columns} columns", measure(start)[1], measure(start, 3)[1])


def hard(rows=100_000, columns=128):
    noise = rng.standard_normal((rows, columns), np.float32)
    halves = (np.arange(rows) % 2).astype(np.float32)[:, None]
    shapes = {
        "uniform noise": lambda: rng.random((rows, columns), np.float32),
        "two huge far-apart clusters": lambda: noise + 1000 * halves,
        "scales that differ by 10⁶": lambda: noise * (1 + 999_999 * halves),
        "one long chain": lambda: rng.permutation(np.cumsum(1 + noise / 4, axis=0)),
        "90% duplicates": lambda: noise[rng.integers(rows // 10, size=rows)],
    }
    header(f"{rows:,} x {columns}", "exact s", "peak MB", "approximate s", "peak MB", "correlation", "bound MB")
    for name, make in shapes.items():
        X = make()
        spanlink.fit(X[: rows // 5])
        exact, *costs = measure(partial(spanlink.fit, X))
        rough, *rough_costs = measure(partial(spanlink.fit, X, algorithm="approximate"))
        cells = [cell for seconds, peak in (costs, rough_costs) for cell in (seconds, megabytes(peak))]
        row(name, *cells, f"{spanlink.cophenetic_correlation(exact, rough):.4f}", megabytes(memory_bound(X)))


def _features(X, folder):
    """Each feature's name, and a call of it."""
    import matplotlib.figure

    fit = partial(spanlink.fit, X, algorithm="approximate")
    tree, data, saved = fit(), folder / "rows.npy", folder / "tree"
    np.save(data, X)
    tree.save(saved)
    height = float(np.quantile(tree.heights, 0.01))
    model = spanlink.SingleLinkage(algorithm="approximate")

    def command(*words):
        return partial(
            subprocess.run, [sys.executable, "-m", "spanlink", *map(str, words)], check=True, capture_output=True
        )

    return {
        "`fit`, exact": partial(spanlink.fit, X),
        "`fit`, approximate": fit,
        "`fit`, approximate, cosine, `min_samples=5`": partial(fit, metric="cosine", min_samples=5),
        "`fit`, hnsw-mst": partial(spanlink.fit, X, algorithm="hnsw-mst"),
        "`fit`, `max_distance` at the lowest 1%": partial(spanlink.fit, X, max_distance=height),
        "`audit`": partial(tree.audit, X),
        "`linkage`": lambda: tree.linkage,
        "`cut`": partial(tree.cut, n_clusters=20),
        "`hdbscan`": partial(tree.hdbscan, 25),
        "`genie`": partial(tree.genie, 20),
        "`cophenetic_correlation`": partial(spanlink.cophenetic_correlation, tree, tree),
        "`save`, then `load`": lambda: (tree.save(saved), spanlink.load(saved)),
        "`to_newick`": tree.to_newick,
        "`plot`": lambda: tree.plot(matplotlib.figure.Figure().subplots()).figure.savefig(folder / "plot.png"),
        "`SingleLinkage.fit`, approximate": partial(model.fit, X),
        "`predict`, 1,000 rows": partial(model.predict, X[:1000] + 0.01),
        "`HDBSCAN.fit`, approximate": partial(spanlink.HDBSCAN(25, min_samples=5, algorithm="approximate").fit, X),
        "`Genie.fit`, approximate": partial(spanlink.Genie(20, algorithm="approximate").fit, X),
        "`spanlink cluster`, approximate": command("cluster", data, "--algorithm", "approximate", "--n-clusters", 20),
        "`spanlink cut`": command("cut", saved, "--n-clusters", 20),
    }


def features(sizes=(1000, 100_000, 1_000_000), columns=48):
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in (40_000, *sizes):  # the first only compiles
            for name, call in _features(embeddings(rng, rows, columns), Path(folder)).items():
                times.setdefault(name, []).append(measure(call)[1])
    header(f"seconds, {columns} columns", *(f"{rows:,} rows" for rows in sizes))
    for name, seconds in times.items():
        row(name, *seconds[1:])


if __name__ == "__main__":
    tables = {table.__name__: table for table in (small, startup, hard, features)}
    if len(sys.argv) < 2 or not set(sys.argv[1:]) <= set(tables):
        sys.exit(__doc__)
    for name in sys.argv[1:]:
        tables[name]()
        print()
