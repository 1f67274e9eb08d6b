"""Topics from text embeddings: smooth them over their neighbours, and cluster the result.

    python examples/topics.py EMBEDDINGS.npy TEXTS.txt --topics 20

TEXTS.txt has one line for each row. With no files, the script makes up a small set.
"""

import argparse
from pathlib import Path

import numpy as np

import spanlink


def made_up(topics: int) -> tuple[np.ndarray, list[str]]:
    rng = np.random.default_rng(0)
    subjects = rng.integers(topics, size=100 * topics)
    embeddings = rng.normal(size=(topics, 64))[subjects] + rng.normal(size=(len(subjects), 64)) * 0.6
    return embeddings, [f"a text on subject {subject}" for subject in subjects]


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("embeddings", nargs="?", type=Path)
parser.add_argument("texts", nargs="?", type=Path)
parser.add_argument("--topics", type=int, default=8)
parser.add_argument("--min-cluster-size", type=int, help="for HDBSCAN; by default, a fifth of the mean size of a topic")
arguments = parser.parse_args()
if arguments.embeddings is None:
    X, texts = made_up(arguments.topics)
elif arguments.texts is None:
    parser.error("give the texts too")
else:
    with arguments.texts.open(encoding="utf-8-sig") as lines:
        X, texts = np.load(arguments.embeddings), [line.rstrip("\n") for line in lines]
if len(texts) != len(X):
    parser.error(f"there are {len(texts):,} texts for {len(X):,} embeddings")

# Real topics touch, so a tree of the embeddings themselves chains through them. Smoothing opens the gaps.
smoothed = spanlink.NeighborSmoothing().fit_transform(X)
tree, dense_tree = (spanlink.fit(smoothed, "cosine", min_samples=count) for count in (1, min(15, len(X))))
smallest = arguments.min_cluster_size or max(len(X) // (5 * arguments.topics), 2)
clusterings = {
    # Genie gives as many topics as you ask for, and puts every text in one.
    "Genie": tree.genie(arguments.topics),
    # HDBSCAN finds their number itself, and leaves out the texts that fit none.
    "HDBSCAN": dense_tree.hdbscan(smallest),
}
for name, labels in clusterings.items():
    summary = tree.summary(labels)
    print(f"{name}: {len(summary['label'])} topics, {np.mean(labels == -1):.0%} noise")
    for topic in np.argsort(-summary["size"])[: arguments.topics]:
        print(f"{summary['size'][topic]:8,}  {texts[summary['representative'][topic]]}")
