"""Topics against known labels: NeighborSmoothing beside k-means, and UMAP with hdbscan. One thread, in CPU seconds.

python topics.py [FILE.npz ...] [--wordnet EMBEDDINGS.npy DICTIONARY]

Each .npz file holds X and labels. The embeddings are of the glosses in WordNet's files data.noun, data.verb, data.adj
and data.adv, in that order, and DICTIONARY is the folder of those. scikit-learn's digits are always included.
"""

import argparse
from collections import Counter
from pathlib import Path

import hdbscan
import numpy as np
from harness import cpu_seconds, header, row
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from threadpoolctl import threadpool_limits
from umap import UMAP

import spanlink

ROWS, DOMAINS = 20_000, 20


def wordnet_sets(embeddings, dictionary):
    entries = [
        line.partition(" | ")[0]
        for part in ("noun", "verb", "adj", "adv")
        for line in (dictionary / f"data.{part}").read_text().splitlines()
        if not line.startswith(" ")
    ]
    X = np.load(embeddings, mmap_mode="r")
    # The pointer ";c" leads to a sense's topic domain, such as law or music.
    domains = [entry.partition(" ;c ")[2][:10] for entry in entries]
    is_chosen = np.isin(domains, [domain for domain, _ in Counter(filter(None, domains)).most_common(DOMAINS)])
    yield "WordNet domains", X[is_chosen], np.array(domains)[is_chosen]
    files, parts = np.array([entry.split()[1:3] for entry in entries]).T
    yield "WordNet nouns", X[parts == "n"], files[parts == "n"]
    yield "WordNet verbs", X[parts == "v"], files[parts == "v"]


def labelled_sets(arguments):
    yield "digits", *load_digits(return_X_y=True)
    for path in arguments.files:
        with np.load(path) as file:
            yield path.stem, file["X"], file["labels"]
    if arguments.wordnet:
        yield from wordnet_sets(*arguments.wordnet)


def least_size(X, count):
    """HDBSCAN is not told the number of topics, but that one has at least a fifth of their mean size."""
    return len(X) // (5 * count)


def without_noise(rows, labels):
    """Noise takes the label of the nearest row in a cluster, so that every method labels every row."""
    if labels.min() < 0 <= labels.max():
        labels[labels < 0] = labels[labels >= 0][
            spanlink.nearest(rows[labels >= 0], rows[labels < 0], n_jobs=1)[1][:, 0]
        ]
    return labels


def genie(X, count):
    return spanlink.fit(X, "cosine", n_jobs=1).genie(count)


def smoothed(X):
    return spanlink.NeighborSmoothing(n_jobs=1).fit_transform(X)


def smoothing_and_hdbscan(X, count):
    rows = smoothed(X)
    return without_noise(rows, spanlink.fit(rows, "cosine", min_samples=15, n_jobs=1).hdbscan(least_size(X, count)))


def umap_and_hdbscan(X, count, is_default=True):
    """UMAP has BERTopic's settings."""
    model = UMAP(15, 5, metric="cosine", min_dist=0.0, random_state=0, n_jobs=1, compatibility_layout=is_default)
    rows = model.fit_transform(X)
    return without_noise(rows, hdbscan.HDBSCAN(least_size(X, count), 15, core_dist_n_jobs=1).fit_predict(rows))


METHODS = {
    "smoothing, Genie": lambda X, count: genie(smoothed(X), count),
    "smoothing, HDBSCAN": smoothing_and_hdbscan,
    "Genie alone": genie,
    "k-means": lambda X, count: KMeans(count, n_init=10, random_state=0).fit_predict(X),
    "UMAP, hdbscan": umap_and_hdbscan,
    "new UMAP, hdbscan": lambda X, count: umap_and_hdbscan(X, count, is_default=False),
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("files", nargs="*", type=Path)
parser.add_argument("--wordnet", nargs=2, type=Path)
with threadpool_limits(1):
    header("data", "rows", "labels", *METHODS)
    for name, X, labels in labelled_sets(parser.parse_args()):
        rows = np.random.default_rng(0).permutation(len(X))[:ROWS]
        X, labels, cells = X[rows].astype(np.float32), labels[rows], []
        for method in METHODS.values():
            # The first run may compile.
            found, seconds = min((cpu_seconds(method, X, len(set(labels))) for _ in range(2)), key=lambda run: run[1])
            scores = adjusted_rand_score(labels, found), adjusted_mutual_info_score(labels, found)
            cells.append("{:.2f} / {:.2f}, {:.2f} s".format(*scores, seconds))
        row(name, f"{len(X):,}", len(set(labels)), *cells)
