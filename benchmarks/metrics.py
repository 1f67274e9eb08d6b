"""Time each metric's exact tree beside its peers.

    python benchmarks/metrics.py dense [--rows 20000] [--metrics cityblock minkowski:3] [--peers scipy fastcluster]
    python benchmarks/metrics.py dense --metrics mahalanobis --peer-rows 2000
    python benchmarks/metrics.py jaccard FINGERPRINTS.npy     # one row of bits for each molecule
    python benchmarks/metrics.py allelic [--rows 50000]
    python benchmarks/metrics.py text DOCUMENTS.txt           # one document on each line

Everything is run once beforehand, so that no time includes compilation: on a few rows, where that compiles it all.
"""

import argparse
import resource
import sys
from functools import partial
from pathlib import Path

import numpy as np
from harness import measure

import spanlink

DENSE = "euclidean sqeuclidean cosine correlation cityblock chebyshev minkowski:3 hamming jaccard precomputed"
DENSE += " braycurtis canberra dice seuclidean mahalanobis jensenshannon bits"
NOT_IN_FASTCLUSTER = ("jensenshannon", "bits")


def timed(function, X, rehearsal=None):
    function(X[:3000] if rehearsal is None else rehearsal)
    result, seconds, _ = measure(partial(function, X))
    return seconds, result


def report(task, own, peers):
    columns = [f"{name} {seconds:.2f} s ({seconds / own:.1f}x)" for name, seconds in peers.items()]
    print(f"{task:14} spanlink {own:.3f} s", *columns, sep="   ", flush=True)


def dense(arguments):
    for task in arguments.metrics:
        dense_task(task, arguments.rows, arguments.peers, arguments.peer_rows or arguments.rows)


def dense_task(task, rows, peer_names, peer_rows):
    """Gaussian noise, in which nothing can be skipped; four even categories for hamming, and even bits for sets.

    The peers compute every pair. So their time on fewer rows, multiplied up, estimates their time on all of them.
    """
    import fastcluster
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import pdist

    metric, _, power = task.partition(":")
    options, rng = {"p": float(power)} if power else {}, np.random.default_rng(0)
    X = rng.integers(4, size=(rows, 128)) if metric == "hamming" else rng.normal(size=(rows, 128))
    X = X > 0 if metric in ("jaccard", "dice", "bits") else abs(X) if metric == "jensenshannon" else X
    peers = {
        "scipy": lambda X: linkage(pdist(X, metric, **options), "single"),
        "fastcluster": lambda X: fastcluster.linkage_vector(
            X, "single", metric.replace("shev", "chev"), options.get("p")
        ),
    }
    few = X[:peer_rows]
    if metric == "bits":
        peers = {"scipy": lambda X: linkage(128 * pdist(X, "hamming"), "single")}
    if metric == "precomputed":
        X, few, peers = pdist(X[:, :16]), pdist(few[:, :16]), {"scipy": linkage, "fastcluster": fastcluster.single}
    own, tree = timed(lambda X: spanlink.fit(X, metric, **options), X, X)
    tree, times = tree if peer_rows == rows else spanlink.fit(few, metric, **options), {}
    for name in peer_names:
        if name == "fastcluster" and metric in NOT_IN_FASTCLUSTER:
            continue
        seconds, Z = timed(peers[name], few, few[:300])
        times[name if peer_rows == rows else f"{name}, estimated,"] = seconds * (rows / peer_rows) ** 2
        np.testing.assert_allclose(tree.heights, Z[:, 2], rtol=1e-9)
    report(task, own, times)


def jaccard(arguments):
    from pynndescent import NNDescent

    X = np.load(arguments.file)[: arguments.rows]
    own, _ = timed(lambda X: spanlink.fit(X, "jaccard"), X)
    inputs = {"jaccard": X, "bit_jaccard": np.packbits(X, axis=1)}
    for metric in arguments.peers:
        seconds, _ = timed(lambda X, metric=metric: NNDescent(X, metric, n_neighbors=30).neighbor_graph, inputs[metric])
        report("jaccard", own, {f"pynndescent {metric}": seconds})


def simulate_profiles(rows, loci=3000, missing=0.01):
    """Each genome copies an earlier one, with a few new alleles or, now and then, very many. 0 is missing."""
    rng = np.random.default_rng(0)
    X, newest = np.ones((rows, loci), np.int32), np.ones(loci, np.int32)
    for row in range(1, rows):
        changed = rng.choice(loci, rng.integers(loci) if rng.random() < 0.02 else rng.geometric(0.1), replace=False)
        newest[changed] += 1
        X[row] = X[rng.integers(row)]
        X[row, changed] = newest[changed]
    for row in X:
        row[rng.random(loci) < missing] = 0
    return X


def allelic(arguments):
    X = simulate_profiles(arguments.rows)
    report("allelic", timed(lambda X: spanlink.fit(X, "allelic"), X)[0], {})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"peak memory of the process: {peak / 1e9:.2f} GB, of which the input is {X.nbytes / 1e9:.2f} GB")


def text(arguments):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.neighbors import NearestNeighbors

    X = TfidfVectorizer().fit_transform(arguments.file.read_text(encoding="utf-8").splitlines())
    X = X[np.diff(X.indptr) > 0][: arguments.rows]
    print(f"{X.shape[0]:,} rows of {X.shape[1]:,} terms, {X.nnz / X.shape[0]:.1f} stored in each")
    own, _ = timed(lambda X: spanlink.fit(X, "cosine"), X)
    search = NearestNeighbors(n_neighbors=2, metric="cosine", algorithm="brute", n_jobs=-1)
    queries = X[: arguments.queries]
    seconds, _ = timed(search.fit(X).kneighbors, queries, X[:10])
    report("sparse cosine", own, {f"scikit-learn, {queries.shape[0]:,} queries": seconds})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands, parsers = parser.add_subparsers(required=True), {}
    for run, rows in {dense: 20_000, jaccard: 100_000, allelic: 50_000, text: 100_000}.items():
        parsers[run] = commands.add_parser(run.__name__)
        parsers[run].add_argument("--rows", type=int, default=rows)
        parsers[run].set_defaults(run=run)
    for run in (jaccard, text):
        parsers[run].add_argument("file", type=Path)
    for run, peers in {dense: ["scipy", "fastcluster"], jaccard: ["jaccard", "bit_jaccard"]}.items():
        parsers[run].add_argument("--peers", nargs="*", default=peers, choices=peers)
    parsers[dense].add_argument("--metrics", nargs="+", default=DENSE.split())
    parsers[dense].add_argument("--peer-rows", type=int, help="run the peers on only so many rows, to save time")
    parsers[text].add_argument("--queries", type=int, help="search for only so many rows' neighbours, to save time")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
