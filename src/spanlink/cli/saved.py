"""The commands that need only a saved tree: cut, info and export."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from spanlink.cli.flat import CHOICES, KINDS, Flat, flat_options, result_options, selection_options
from spanlink.cli.options import INPUT, OUTPUT, Command, formulas_option, json_option, take
from spanlink.cli.output import check_ids, check_outputs, check_table_name, opened, write_table
from spanlink.cli.summary import show, tree_facts
from spanlink.hierarchy import load
from spanlink.tables.files import extension

tree_argument = click.argument("path", metavar="TREE", type=INPUT)

_FORMATS = {
    ".nwk": "newick",
    ".newick": "newick",
    ".tre": "newick",
    ".tree": "newick",
    ".npy": "linkage",
    ".npz": "sparse",
}


@click.command(
    cls=Command,
    short_help="Write labels from a saved tree.",
    epilog="""\b
Examples:
  spanlink cut data.tree -k 10
  spanlink cut profiles.tree -d 5,10,20 --previous old.tsv -o new.tsv
  spanlink cut data.tree --hdbscan 25 --scores -o labels.parquet
""",
)
@tree_argument
@flat_options
@result_options
@selection_options
def cut(path: Path, **values: Any) -> None:
    """Write cluster labels from TREE, which `spanlink cluster --tree` saved."""
    if not any(values[kind] for kind in KINDS):
        raise click.UsageError(f"choose the clusters with {CHOICES}")
    flat = take(Flat, values)
    check_outputs([path, flat.previous], flat.output)
    tree = load(path)
    flat.report(tree, flat.prepare(tree), tree_facts(tree))


@click.command(cls=Command, short_help="Describe a saved tree.", epilog="Example: spanlink info data.tree --json")
@tree_argument
@json_option
def info(path: Path, as_json: bool) -> None:
    """Describe TREE: its metric, its heights, and how far it is proven exact."""
    show(tree_facts(load(path)), as_json)


@click.command(
    cls=Command,
    short_help="Write a saved tree for other programs.",
    epilog="""\b
Examples:
  spanlink export data.tree -o edges.csv
  spanlink export data.tree -o tree.nwk
  spanlink export data.tree -o linkage.npy
  spanlink export data.tree --format newick | gzip > tree.nwk.gz
""",
)
@tree_argument
@click.option("-o", "--output", type=OUTPUT, help="Stdout by default.")
@click.option(
    "-f",
    "--format",
    "kind",
    type=click.Choice(["edges", "linkage", "newick", "sparse"]),
    help="By default newick for .nwk, linkage for .npy, sparse for .npz, and else edges.",
)
@formulas_option
def export(path: Path, output: Path | None, kind: str | None, formulas: str | None) -> None:
    """Write TREE as a table of edges, SciPy's linkage matrix, Newick text or a SciPy sparse matrix."""
    kind = kind or _FORMATS.get(extension(output), "edges")
    if kind == "sparse" and (output is None or output.suffix.lower() != ".npz"):
        raise click.UsageError("a sparse matrix is no text; name a .npz file with --output")
    if kind in ("edges", "linkage"):
        check_table_name(output)
    check_outputs([path], output)
    tree = load(path)
    if kind == "edges":
        check_ids([] if tree.ids is None else tree.ids.tolist(), output, formulas)
        write_table(tree.to_table(), output, formulas)
    elif kind == "linkage":
        left, right, height, size = tree.linkage.T
        left, right, size = (column.astype(np.int64) for column in (left, right, size))
        write_table({"left": left, "right": right, "height": height, "size": size}, output)
    elif kind == "newick":
        with opened(output) as file:
            file.write(tree.to_newick().encode())
    else:
        from scipy.sparse import save_npz

        with opened(output) as file:
            save_npz(file, tree.to_sparse())
    if not tree.is_exact:  # none of these formats can say so
        click.echo(f"The tree is {tree.guarantee}.", err=True)
