"""Wrote the files in this folder, under spanlink 0.1.0. They stand for users' own, so never write them again."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

import spanlink


def inputs(rows):
    """The data and the keywords of each saved tree. Each kind of input has a checksum of its own."""
    return {
        "dense": (rows, {"ids": [f"{row:03}" for row in range(len(rows))]}),
        "hnsw": (rows, {"algorithm": "hnsw-mst", "max_degree": 4, "ef_construction": 1, "min_samples": 3}),
        "forest": (rows, {"metric": "cosine", "max_distance": 0.1}),
        "allelic": ((rows // 8 + 9).astype(str), {"metric": "allelic", "missing": ["0"]}),
        "packed": (np.packbits(rows > 0, axis=1), {"metric": "jaccard", "packed": True}),
        "sparse": (sparse.csr_array(rows), {}),
        "matrix": (pdist(rows, "cityblock"), {"metric": "precomputed"}),
        "graph": (sparse.csr_array(np.abs(rows @ rows.T) % 7), {"metric": "precomputed"}),
    }


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.integers(-30, 30, (3, 6)), 12, axis=0) + rng.integers(-4, 5, (36, 6))
    np.save("rows.npy", rows)
    for name, (X, keywords) in inputs(rows).items():
        spanlink.fit(X, **keywords).save(f"{name}.tree")
    objects = {
        "single": spanlink.SingleLinkage(None, distance_threshold=15).fit(rows),
        "hdbscan": spanlink.HDBSCAN(8).fit(rows),
        "genie": spanlink.Genie(3).fit(rows),
        "tree": spanlink.load("dense.tree"),
        "index": spanlink.HNSW(rows),
    }
    objects["genie"].predict(rows)
    Path("objects.pickle").write_bytes(pickle.dumps(objects))
    subprocess.run(
        [sys.executable, "-m", "spanlink", "cut", "dense.tree", "-d", "6,15", "-o", "labels.csv"], check=True
    )
