"""The cost of awkward data, as a multiple of the cost of noise of the same shape. Times are CPU seconds on one thread.

python benchmarks/awkward.py
"""

import time
from functools import partial

import numpy as np
from harness import header, row

import spanlink

ROWS, COLUMNS = 30_000, 64
rng = np.random.default_rng(0)


def noise():
    return rng.standard_normal((ROWS, COLUMNS), np.float32)


def near_copies(count):
    X, is_copy = noise(), rng.random(ROWS) < 0.5
    X[is_copy] = X[rng.integers(count, size=is_copy.sum())] / 5 + X[is_copy] / 1000
    return X


def categories():
    X = (rng.integers(8, size=(ROWS, COLUMNS // 8, 1)) == np.arange(8)).reshape(ROWS, -1).astype(np.float32)
    X[:, :4] = rng.random((ROWS, 4))
    return X


KINDS = {
    "1% of the values are -9999": ("euclidean", lambda: np.where(rng.random((ROWS, COLUMNS)) < 0.01, -9999, noise())),
    "half of the rows are near copies of one": ("euclidean", partial(near_copies, 1)),
    "half are near copies of twenty": ("euclidean", partial(near_copies, 20)),
    "rows' scales span 6 decades": ("euclidean", lambda: noise() * 10 ** rng.uniform(0, 6, (ROWS, 1))),
    "rows' scales span 12 decades": ("euclidean", lambda: noise() * 10 ** rng.uniform(0, 12, (ROWS, 1))),
    "heavy tails": ("cityblock", lambda: noise() / noise()),
    "categories, mostly tied": ("chebyshev", categories),
}


def seconds(call):
    started = time.process_time()
    call()
    return time.process_time() - started


def costs(X, metric):
    old, new = np.split(X, [ROWS * 9 // 10])
    rough = spanlink.fit(X, metric, "approximate", effort=0.05)
    model = spanlink.SingleLinkage(metric=metric, n_jobs=1).fit(old)
    calls = (
        partial(spanlink.fit, X, metric, n_jobs=1),
        partial(spanlink.fit, X, metric, min_samples=15, n_jobs=1),
        partial(rough.verify, X, n_jobs=1),
        partial(rough.audit, X, n_jobs=1),
        partial(model.predict, new),
        partial(model.partial_fit, new),
    )
    return np.array([seconds(call) for call in calls])


if __name__ == "__main__":
    header("data", "metric", "`fit`", "`min_samples=15`", "`verify`", "`audit`", "`predict`", "`partial_fit`")
    for name, (metric, make) in KINDS.items():
        hard, plain = (np.minimum(costs(X, metric), costs(X, metric)) for X in (make(), noise()))
        row(name, metric, *(f"{ratio:.1f}" for ratio in hard / plain))
