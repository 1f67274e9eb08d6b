"""``spanlink plot``: pictures of a saved tree."""

from pathlib import Path
from typing import Any

import click

from spanlink.cli.flat import CUTS, selection_options
from spanlink.cli.options import COUNT, HEIGHT, OUTPUT, Command, given, list_option, section, table_options
from spanlink.cli.output import check_outputs, opened
from spanlink.cli.saved import tree_argument
from spanlink.hierarchy import load
from spanlink.tables.files import extension

_EXAMPLES = """\b
Examples:
  spanlink plot data.tree -k 10 -o dendrogram.png
  spanlink plot data.tree --hdbscan 25 --table posts.csv --names title -o condensed.svg
  spanlink plot data.tree --counts --max-height 0.2 -o counts.pdf
  spanlink plot profiles.tree --spanning-tree --table codes.tsv --labels code --clusters 3.1.2 -o outbreak.png
"""


@click.command(cls=Command, short_help="Draw a saved tree.", epilog=_EXAMPLES)
@tree_argument
@section(
    "Picture",
    click.option("-o", "--output", type=OUTPUT, required=True, help="The picture: .png, .svg, .pdf and others."),
    click.option("-k", "--n-clusters", type=COUNT, metavar="K", help="Show a cut into this many clusters."),
    click.option("-d", "--distance", type=HEIGHT, metavar="D", help="Show a cut at this distance."),
    click.option("-s", "--similarity", type=click.FloatRange(-1, 1), metavar="S", help="The same, as a similarity."),
    click.option("--max-leaves", type=click.IntRange(1, 10_000), metavar="N", help="Of the dendrogram; 48 by default."),
    click.option("--hdbscan", type=click.IntRange(min=2), metavar="SIZE", help="Draw the condensed tree instead."),
    click.option("--counts", is_flag=True, help="Draw the number of clusters at each height instead."),
    click.option("--min-height", type=HEIGHT, metavar="D", help="Show nothing below this height."),
    click.option("--max-height", type=HEIGHT, metavar="D", help="Show nothing above this height."),
    click.option("--color-by", metavar="COLUMN", help="Colour the rows by this column of a --table."),
    click.option("--names", metavar="COLUMN", help="Name each cluster by this column of its representative."),
)
@section(
    "Minimum spanning tree",
    click.option("--spanning-tree", is_flag=True, help="Draw it for the clusters of a cut, --hdbscan or --labels."),
    click.option("--labels", metavar="COLUMN", help="Each row's cluster is in this column of a --table."),
    list_option("--clusters", kind=click.STRING, metavar="LABEL", help="Which to draw; the largest by default."),
)
@table_options
@selection_options
def plot(
    path: Path,
    output: Path,
    hdbscan: int | None,
    counts: bool,
    spanning_tree: bool,
    clusters: tuple[str, ...],
    tables: tuple[Path, ...],
    id_column: str | None,
    encoding: str,
    **values: Any,
) -> None:
    """Draw TREE's dendrogram, its minimum spanning tree, its condensed tree, or its number of clusters by height."""
    cut, leaves, columns, view = (
        given(**{name: values.pop(name) for name in names})
        for names in (CUTS, ["max_leaves"], ["color_by", "names", "labels"], ["min_height", "max_height"])
    )
    selection = given(**values)
    pictures = [counts, spanning_tree, leaves or (cut and not spanning_tree), hdbscan and not spanning_tree]
    if sum(map(bool, pictures)) > 1 or (selection and not hdbscan):
        raise click.UsageError(
            "one picture shows the dendrogram, or --hdbscan with its options, or --counts, or --spanning-tree"
        )
    if len(cut) + bool(hdbscan) + ("labels" in columns) > 1:
        raise click.UsageError("one picture shows one cut: --n-clusters, --distance, --similarity or --labels")
    if (clusters or "labels" in columns) and not spanning_tree:
        raise click.UsageError("--labels and --clusters go with --spanning-tree")
    if counts and "names" in columns:
        raise click.UsageError("--counts shows no single clusters, so it takes no --names")
    check_outputs([path, *tables], output)
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise click.ClickException("plots need matplotlib: install spanlink with its plot extra") from None

    tree = load(path)
    if columns:
        from spanlink.cli.keyed import Metadata

        metadata = Metadata(tree, tables, id_column, encoding)
        view |= {keyword: metadata.column(name) for keyword, name in columns.items()}
    figure = Figure(figsize=(10, 6), dpi=150, layout="constrained")
    ax = figure.subplots()
    if spanning_tree:
        if cut or hdbscan:
            view["labels"] = tree.hdbscan(hdbscan, **selection) if hdbscan else tree.cut(**cut)
        tree.plot_spanning_tree(ax=ax, clusters=clusters or None, **view)
    elif hdbscan:
        tree.plot_condensed(hdbscan, ax, **selection, **view)
    elif counts:
        tree.plot_cluster_counts(ax, **view)
    else:
        tree.plot(ax, **cut, **leaves, **view)
    with opened(output) as file:
        try:
            figure.savefig(file, format=extension(output)[1:] or "png")
        except RuntimeError as error:  # some formats need other programs, such as TeX
            raise click.ClickException(f"{output} cannot be drawn: {error}") from None
