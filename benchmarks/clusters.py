"""Time what is done after a fit.

python benchmarks/clusters.py tree FILE    flat clusterings, plots and files, from a saved tree or from .npy rows
python benchmarks/clusters.py new FILE     adding and placing 1% of the .npy rows, against a refit and scikit-learn
"""

import argparse
import copy
import io
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import measure
from matplotlib.figure import Figure
from sklearn.neighbors import NearestNeighbors

import spanlink


def timed(name: str, action: Callable[[], object], repeats: int = 3) -> float:
    """The median, so that a first run that compiles does not count."""
    seconds = [measure(action)[1] for _ in range(repeats)]
    print(f"{name:44} {statistics.median(seconds):7.3f} s   (first run: {seconds[0]:.3f} s)", flush=True)
    return statistics.median(seconds)


def as_png(draw: Callable[..., object], **keywords: object) -> None:
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    draw(ax=figure.subplots(), **keywords)
    figure.savefig(io.BytesIO(), format="png")


def read_tree(path: Path) -> None:
    X = np.load(path) if path.suffix == ".npy" else None
    tree = spanlink.load(path) if X is None else spanlink.fit(X, algorithm="approximate", min_samples=5)
    print(tree)
    count = min(tree.n_components + 999, tree.n_rows)
    labels = tree.genie(count)
    timed("cut", lambda: tree.cut(count))
    timed("cut, with small clusters assigned", lambda: tree.cut(count, min_cluster_size=25, assign_noise=True))
    timed("hdbscan_details", lambda: tree.hdbscan_details(25))
    timed("genie", lambda: tree.genie(count))
    timed("summary", lambda: tree.summary(labels))
    timed("preview", tree.preview)
    if X is not None:
        timed("summary, with radii", lambda: tree.summary(labels, X))
        details = tree.hdbscan_details(25)
        if tree.n_rows * (clusters := details.labels.max() + 1) < 10**8:
            timed(f"membership_vectors, {clusters:,} clusters", lambda: tree.membership_vectors(X, details))
    timed("plot", lambda: as_png(tree.plot, n_clusters=count))
    timed("plot_condensed", lambda: as_png(tree.plot_condensed, min_cluster_size=25))
    timed("plot_cluster_counts", lambda: as_png(tree.plot_cluster_counts))
    timed("plot_spanning_tree", lambda: as_png(tree.plot_spanning_tree, labels=labels))
    timed("to_newick", tree.to_newick)
    with tempfile.TemporaryDirectory() as folder:
        timed("save", lambda: tree.save(Path(folder, "tree")))
        timed("load", lambda: spanlink.load(Path(folder, "tree")))


def new_rows(path: Path) -> None:
    X = np.random.default_rng(0).permutation(np.load(path))
    old, new = np.split(X, [len(X) * 100 // 101])
    model, whole = spanlink.SingleLinkage().fit(old), spanlink.SingleLinkage()
    refit = timed(f"refit of {len(X):,} rows", lambda: whole.fit(X))
    added = timed(f"partial_fit of {len(new):,} rows", lambda: copy.copy(model).partial_fit(new), 5)
    same = np.array_equal(copy.copy(model).partial_fit(new).distances_, whole.distances_)
    print(f"that is {added / refit:.1%} of the refit; the same heights: {same}")
    search = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(old)
    ours = timed("predict (the first run builds the index)", lambda: model.predict(new))
    theirs = timed("scikit-learn's exact nearest neighbour", lambda: search.kneighbors(new))
    print(f"predict takes {ours / theirs:.2f} of scikit-learn's time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["tree", "new"])
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    (read_tree if arguments.what == "tree" else new_rows)(arguments.file)
