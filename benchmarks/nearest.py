"""Each row's exact nearest neighbours, against faiss's flat index.

python benchmarks/nearest.py FILE [K]
"""

import sys
from functools import partial

import faiss
import numpy as np
from harness import header, measure, row

import spanlink


def flat(X, k):
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return np.sqrt(index.search(X, k + 1)[0][:, 1:])  # without the row itself


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    X, k = np.ascontiguousarray(np.load(sys.argv[1]), np.float32), int([*sys.argv, 15][2])
    spanlink.nearest(X[:30_000], k=k)  # compiles
    (ours, _), seconds, _ = measure(partial(spanlink.nearest, X, k=k, progress=False))
    theirs, peer_seconds, _ = measure(partial(flat, X, k))
    np.testing.assert_allclose(ours**2, theirs**2, atol=1e-4 * np.mean(ours**2))
    header("k", "spanlink s", "faiss s", "ratio")
    row(k, seconds, peer_seconds, f"{seconds / peer_seconds:.2f}")
