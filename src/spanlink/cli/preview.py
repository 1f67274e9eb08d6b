"""``spanlink preview``: what several thresholds would give, for choosing one."""

from pathlib import Path
from typing import Any

import click

from spanlink.cli.options import HEIGHT, Command, json_option, list_option, table_options
from spanlink.cli.output import echo_json
from spanlink.cli.saved import tree_argument
from spanlink.cli.summary import Facts, printable
from spanlink.hierarchy import Hierarchy, load
from spanlink.runtime.compile import Array
from spanlink.tree.levels import Level

_EXAMPLES = """\b
Examples:
  spanlink preview data.tree
  spanlink preview posts.tree -s 0.99,0.95,0.9 --table posts.parquet --keep title
"""
_LONGEST_TEXT = 200  # of a cell, on the screen


@click.command(cls=Command, short_help="Show what several thresholds would give.", epilog=_EXAMPLES)
@tree_argument
@list_option("-d", "--distance", kind=HEIGHT, metavar="D", help="The thresholds; by default, spread over the tree.")
@list_option("-s", "--similarity", kind=click.FloatRange(-1, 1), metavar="S", help="The same, as similarities.")
@click.option("--pairs", "n_pairs", type=click.IntRange(min=0), default=3, metavar="N", help="For each; 3 by default.")
@list_option("--keep", kind=click.STRING, metavar="COLUMN", help="Show these columns of a --table with each pair.")
@json_option
@table_options
def preview(
    path: Path,
    distance: tuple[float, ...],
    similarity: tuple[float, ...],
    n_pairs: int,
    keep: tuple[str, ...],
    as_json: bool,
    tables: tuple[Path, ...],
    **reading: Any,
) -> None:
    """For several cuts of TREE, show the number of clusters, the largest one, and the loosest pairs that are linked."""
    if distance and similarity:
        raise click.UsageError("give --distance or --similarity, not both")
    if tables and not keep:
        raise click.UsageError("name the columns of the --table to show with --keep")
    tree, kept = load(path), {}
    levels = tree.preview(distance=distance or None, similarity=similarity or None, n_pairs=n_pairs)
    if keep:
        from spanlink.cli.keyed import Metadata

        metadata = Metadata(tree, tables, **reading)
        kept = {name: metadata.column(name) for name in keep}
    kind = "similarity" if similarity else "distance"
    facts = [_level_facts(tree, level, kind, kept) for level in levels]
    if as_json:
        echo_json({"guarantee": tree.guarantee, "min_samples": tree.min_samples, "levels": facts})
        return
    note = " Its distances are mutual reachabilities." * (tree.min_samples > 1)
    click.echo(f"The tree of {tree.n_rows:,} rows is {tree.guarantee}.{note}")
    for level in facts:
        click.echo("\n".join(["", *map(printable, _lines(level, kind))]))


def _level_facts(tree: Hierarchy, level: Level, kind: str, kept: dict[str, Array]) -> Facts:
    def row(at: int) -> Facts:
        name = {"row": at} if tree.ids is None else {"id": tree.ids[at]}
        return name | {heading: column[at] for heading, column in kept.items() if heading not in name}

    pairs = [
        {kind: 1 - height if kind == "similarity" else height, "rows": [row(first), row(second)]}
        for first, second, height in level.pairs
    ]
    counts = {"n_clusters": level.n_clusters, "largest": level.largest, "singletons": level.singletons}
    return {kind: level.threshold, **counts, "pairs": pairs}


def _lines(level: Facts, kind: str) -> list[str]:
    """A pair takes one line, or with kept columns one for each of its rows."""
    counts = "{n_clusters:,} cluster{s}; largest {largest:,}; singletons {singletons:,}"
    lines = [f"{kind} {level[kind]:g}: " + counts.format(**level, s="s" * (level["n_clusters"] != 1))]
    for pair in level["pairs"]:
        first, second = ("  ".join(map(_shortened, row.values())) for row in pair["rows"])
        lead = f"  {pair[kind]:<7.4g} "
        has_columns = len(pair["rows"][0]) > 1
        lines += [f"{lead}{first}", f"{' ' * len(lead)}{second}"] if has_columns else [f"{lead}{first}  {second}"]
    return lines


def _shortened(cell: Any) -> str:
    text = " ".join(str(cell).split())
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."
