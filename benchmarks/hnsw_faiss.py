"""Time the three HNSW algorithms beside faiss's HNSW followed by Kruskal, index builds included.

python benchmarks/hnsw_faiss.py mnist.npy [more files] [--repeats 3]

They use the plain graph, as faiss does. Two more lines show what n_outliers and n_recorded each gain.
"""

from functools import partial
from pathlib import Path

import click
import faiss
import numpy as np
from harness import in_turn
from paper_data import read_rows

import spanlink
from spanlink.paper.outliers import N_OUTLIERS
from spanlink.runtime.workers import Workers
from spanlink.space.inputs import open_space
from spanlink.tree.dendrogram import linkage_matrix
from spanlink.tree.fold import Edges, Forest

WARM_UP_ROWS = 40_000


def faiss_links(X, max_degree, ef_construction):
    """The links of all layers."""
    index = faiss.IndexHNSWFlat(X.shape[1], max_degree // 2)
    index.hnsw.efConstruction = ef_construction
    index.add(X)
    targets = faiss.vector_to_array(index.hnsw.neighbors)
    slots = np.diff(faiss.vector_to_array(index.hnsw.offsets)).astype(np.int64)
    linked = np.flatnonzero(targets >= 0)
    return np.column_stack([np.repeat(np.arange(len(X), dtype=np.int32), slots)[linked], targets[linked]])


def faiss_tree(X, space, **settings):
    """spanlink's own distances and Kruskal, the fastest at hand, over faiss's links. The space is made beforehand."""
    ends = faiss_links(X, **settings)
    with Workers() as workers:
        forest = Forest(len(X))
        forest.add(Edges(ends, space.distances(space.point_of[ends], workers)))
        return forest.edges


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--max-degree", default=26, show_default=True)
@click.option("--ef-construction", default=42, show_default=True)
@click.option("--ef-search", default=5, show_default=True)
@click.option("--n-outliers", default=N_OUTLIERS, show_default=True, help="For the extra line that uses the scan.")
@click.option("--n-recorded", default=2, show_default=True, help="For the extra line that uses construction's edges.")
@click.option("--repeats", default=1, show_default=True, help="Take the methods in turn so often, and keep the best.")
def main(files, ef_search, n_outliers, n_recorded, repeats, **settings):
    variants = {
        "hnsw-mst": {"algorithm": "hnsw-mst"},
        "hnsw-kruskal": {"algorithm": "hnsw-kruskal"},
        "hnsw-hssl": {"algorithm": "hnsw-hssl", "ef_search": ef_search},
        f"hnsw-mst, n_outliers={n_outliers}": {"algorithm": "hnsw-mst", "n_outliers": n_outliers},
        f"hnsw-mst, n_recorded={n_recorded}": {"algorithm": "hnsw-mst", "n_recorded": n_recorded},
    }
    for file in files:
        X = np.ascontiguousarray(read_rows(file), np.float32)
        exact = spanlink.fit(X)
        with Workers() as workers:
            methods = {"faiss": partial(faiss_tree, X, open_space(X, "euclidean", {}, workers), **settings)}
        faiss_links(X[:WARM_UP_ROWS], **settings)
        for name, options in variants.items():
            keywords = {"n_outliers": 0} | options | settings
            spanlink.fit(X[:WARM_UP_ROWS], **keywords)
            methods[name] = partial(spanlink.fit, X, **keywords)
        best = in_turn(methods, repeats)

        click.echo(f"{file.stem}: {len(X):,} x {X.shape[1]}")
        click.echo(f"  {'':<26}{'seconds':>8}{'ratio':>8}{'correlation':>13}{'excess weight':>15}")
        for name, (tree, seconds, _) in best.items():
            line = f"  {name:<26}{seconds:8.2f}{seconds / best['faiss'][1]:8.2f}"
            if name == "faiss" and len(tree.weights) < len(X) - 1:
                click.echo(f"{line}   not a tree: {len(X) - len(tree.weights):,} components")
                continue
            Z = linkage_matrix(tree, len(X)) if name == "faiss" else tree.linkage
            excess = Z[:, 2].sum() / exact.heights.sum() - 1
            click.echo(f"{line}{spanlink.cophenetic_correlation(Z, exact):13.4f}{excess:15.2%}")


if __name__ == "__main__":
    main()
