"""The ``spanlink`` command."""

from pathlib import Path

import click
import numpy as np

import spanlink


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(spanlink.__version__, prog_name="spanlink")
def main() -> None:
    """Single-linkage clustering of large, high-dimensional data."""


@main.command()
@click.argument("data", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-m", "--metric", default="euclidean", show_default=True)
@click.option("-a", "--algorithm", default="exact", show_default=True)
@click.option("-k", "--n-clusters", type=int, help="Cut into this many clusters.")
@click.option("-d", "--distance", type=float, help="Join rows at this distance or closer.")
def cluster(data: Path, metric: str, algorithm: str, n_clusters: int | None, distance: float | None) -> None:
    """Build the tree of the rows in DATA, a .npy file, and print their labels."""
    is_cut = n_clusters is not None or distance is not None
    try:
        tree = spanlink.fit(np.load(data, mmap_mode="r"), metric, algorithm)
        if is_cut:
            labels = tree.cut(n_clusters, distance=distance).tolist()
            click.echo("\n".join(["row,cluster", *(f"{row},{label}" for row, label in enumerate(labels))]))
    except (ValueError, OSError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(repr(tree), err=is_cut)
