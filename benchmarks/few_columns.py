"""Exact fits of few columns, against quitefastmst and scikit-learn. Each side uses all cores.

python benchmarks/few_columns.py mixture|others|cliffs|large...

mixture   our time over quitefastmst's, by columns and min_samples
others    the same on other kinds of data
cliffs    our time on hard shapes over our time on noise
large     min_samples=1000 against scikit-learn, and the memory that it takes
"""

import sys
from functools import partial

import numpy as np
import peers
from harness import clustered, header, in_turn, measure, megabytes, memory_bound, mixture, row

ROWS = 200_000


def sheets(rng, rows, columns, count=40):
    """Thin curved sheets that lie apart, as in the output of UMAP."""
    labels, (u, v) = rng.integers(count, size=rows), rng.uniform(-1, 1, (2, rows))
    terms = np.column_stack([np.full(rows, 10), u, v, u * u, v * v, u * v])
    points = np.einsum("rt,rtc->rc", terms, rng.normal(0, 0.5, (count, 6, columns))[labels])
    return (points + rng.normal(0, 0.03, points.shape)).astype(np.float32)


def grid(rng, rows, columns):
    sides = (int(rows ** (1 / columns)) + 1,) * columns
    return np.column_stack(np.unravel_index(rng.choice(np.prod(sides), rows, replace=False), sides)).astype(float)


def noise(rng, rows, columns):
    return rng.normal(size=(rows, columns))


def shell(rng, rows, columns):
    X = noise(rng, rows, columns)
    return X / np.linalg.norm(X, axis=1, keepdims=True) * rng.choice([1e-3, 1], (rows, 1), p=[0.3, 0.7])


def planes(rng, rows, columns):
    X = np.column_stack([3 * rng.integers(2, size=rows), rng.random((rows, columns - 1))])
    return X @ np.linalg.qr(noise(rng, columns, columns))[0]


OTHERS = {
    "uniform": lambda rng, n, d: rng.random((n, d)),
    "round clusters": clustered,
    "curved sheets": sheets,
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "grid": grid,
    "90% duplicates": lambda rng, n, d: noise(rng, n // 10, d)[rng.integers(n // 10, size=n)],
    "far outliers": lambda rng, n, d: noise(rng, n, d) * rng.choice([1e6, 1], (n, 1), p=[0.01, 0.99]),
}
HARD = {"a shell around a tight centre": shell, "two slanted planes": planes}


def against_quitefastmst(X, min_samples):
    calls = {name: partial(getattr(peers, name), X, min_samples=min_samples) for name in ("ours", "quitefastmst")}
    ours, theirs = in_turn(calls, 3 if X.shape[1] < 5 and min_samples < 50 else 1).values()
    np.testing.assert_allclose(ours[0].weights.sum(), theirs[0].weights.sum(), rtol=1e-5)
    return f"{ours[1] / theirs[1]:.2f} ({ours[1]:.2g} s)"


def table(shapes, widths, settings, cell):
    header(f"{ROWS:,} rows", *(f"min_samples={min_samples}" for min_samples in settings))
    for name, make in shapes.items():
        for columns in widths:
            X = make(np.random.default_rng(0), ROWS, columns)
            peers.ours(X, min_samples=2)  # compiles
            row(f"{name}, {columns} columns", *(cell(X, min_samples) for min_samples in settings))


def against_noise(X, min_samples):
    plain = noise(np.random.default_rng(1), *X.shape).astype(X.dtype)
    hard, easy = (measure(partial(peers.ours, rows, min_samples=min_samples), 2)[1] for rows in (X, plain))
    return f"{hard / easy:.1f}"


def large(min_samples=1000):
    from sklearn.cluster import HDBSCAN

    header(f"min_samples={min_samples}", "spanlink s", "scikit-learn s", "peak MB", "bound MB")
    for rows, columns in ((10_000, 3), (10_000, 10), (ROWS, 3)):
        X = mixture(np.random.default_rng(0), rows, columns)
        peers.ours(X, min_samples=2)
        _, ours, peak = measure(partial(peers.ours, X, min_samples=min_samples))
        peer = HDBSCAN(min_samples=min_samples, n_jobs=-1, copy=True)
        theirs = measure(partial(peer.fit, X))[1] if rows < ROWS else "not run"
        row(f"{rows:,} x {columns}", ours, theirs, megabytes(peak), megabytes(memory_bound(X, min_samples)))


TABLES = {
    "mixture": partial(table, {"mixture": mixture}, (2, 3, 5, 10), (1, 5, 15, 50, 150), against_quitefastmst),
    "others": partial(table, OTHERS, (2, 5), (1, 15, 150), against_quitefastmst),
    "cliffs": partial(table, OTHERS | HARD, (2, 5), (1, 15), against_noise),
    "large": large,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[1:]) <= set(TABLES):
        sys.exit(__doc__)
    for name in sys.argv[1:]:
        TABLES[name]()
        print()
