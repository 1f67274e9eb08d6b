"""Time deduplicate against the forest to the same threshold, in CPU seconds on one thread.

python duplicates.py FILE --similarity 0.9 0.8    embeddings in a .npy file, under cosine
python duplicates.py --rows 200000                generated shapes that are hard for deduplication
"""

import argparse
from functools import partial

import numpy as np
from harness import cpu_seconds, header, measure, megabytes, row

import spanlink


def walk(rng, rows, columns):
    """Steps of length 1, like the frames of a video."""
    steps = rng.standard_normal((rows, columns), np.float32)
    return np.cumsum(steps / np.linalg.norm(steps, axis=1, keepdims=True), axis=0)


def shapes(rng, rows):
    """Each with its name and a distance."""
    noise = rng.standard_normal((rows, 64), np.float32)
    yield "noise, with no duplicates", noise, 1
    yield "pairs", np.vstack([noise[::2], noise[::2] + 0.01 * noise[1::2]]), 1
    yield "one clump", noise, 100
    yield "noise, mostly in one component", noise, 8
    chain = walk(rng, rows, 64)
    yield "a chain, 1 step", chain, 1.1
    yield "a chain, 100 steps", chain, 10
    yield "a chain, shuffled", rng.permutation(chain), 1.1
    yield "chains of 600 rows", chain + 100 * noise[np.arange(rows) // 600], 1.1
    yield "a square, mostly in one component", rng.random((rows, 2)), 1.5 / rows**0.5


def compare(name, X, metric, repeats, **threshold):
    ((kind, value),) = threshold.items()
    ceiling = {"max_distance" if kind == "distance" else "min_similarity": value}
    calls = (
        lambda rows: spanlink.fit(rows, metric, n_jobs=1, **ceiling),
        lambda rows: spanlink.deduplicate(rows, metric, n_jobs=1, **threshold),
    )
    for call in calls:
        call(X[:10_000])  # compiles
    runs = [[cpu_seconds(measure, partial(call, X)) for call in calls] for _ in range(repeats)]
    ((tree, _, _), _), ((table, _, peak), _) = runs[0]
    forest, own = (min(seconds for _, seconds in column) for column in zip(*runs, strict=True))
    largest = np.bincount(tree.cut(**threshold)).max()
    row(name, f"{largest:,}", f"{table['kept'].sum():,}", forest, own, own / forest, megabytes(peak))


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("file", nargs="?")
parser.add_argument("--similarity", type=float, nargs="+", default=[0.95, 0.9, 0.8, 0.6, 0.4])
parser.add_argument("--rows", type=int, default=200_000)
parser.add_argument("--repeats", type=int, default=1)
arguments = parser.parse_args()
header("data", "largest component", "kept", "forest, s", "deduplicate, s", "ratio", "peak MB")
if arguments.file:
    X = np.load(arguments.file)
    for similarity in arguments.similarity:
        compare(f"similarity {similarity}", X, "cosine", arguments.repeats, similarity=similarity)
else:
    for name, X, distance in shapes(np.random.default_rng(0), arguments.rows):
        compare(name, X, "euclidean", arguments.repeats, distance=distance)
