"""The commands that judge a tree: audit, verify and compare."""

import dataclasses
import warnings
from pathlib import Path
from typing import Any

import click
import numpy as np

from spanlink.cli.inputs import Input, request_from
from spanlink.cli.options import (
    COUNT,
    DATA,
    HEIGHT,
    INPUT,
    OUTPUT,
    SHARE,
    Command,
    json_option,
    reading_options,
    running_options,
    seed_option,
)
from spanlink.cli.output import check_outputs, echo_json
from spanlink.cli.saved import tree_argument
from spanlink.cli.summary import show, tree_facts
from spanlink.hierarchy import Hierarchy, load
from spanlink.tables.files import blaming, data_files
from spanlink.tree import comparison
from spanlink.tree.dendrogram import linkage_edges
from spanlink.tree.fold import Edges

data_argument = click.argument("paths", metavar="DATA...", type=DATA, nargs=-1, required=True)


class FailedCheck(click.ClickException):
    exit_code = 3


def _fitted_data(tree: Hierarchy, paths: tuple[Path, ...], values: dict[str, Any]) -> Input:
    return Input(paths, request_from(values, tree.metric, tree.metric_options))


@click.command(
    cls=Command,
    short_help="Estimate a tree's error from a sample of its data.",
    epilog="Example: spanlink audit big.tree big.npy --max-share 0.01",
)
@tree_argument
@data_argument
@click.option("--sample-size", type=COUNT, default=1000, metavar="N", help="Rows to check; 1,000 by default.")
@click.option("--confidence", type=SHARE, default=0.95, metavar="LEVEL", help="Of the interval; 0.95 by default.")
@click.option("--max-share", type=SHARE, metavar="SHARE", help="Exit with 3 if more of the sample is wrong.")
@seed_option
@json_option
@reading_options
@running_options
def audit(path: Path, paths: tuple[Path, ...], max_share: float | None, as_json: bool, **values: Any) -> None:
    """Estimate the share of rows that have a closer pair than TREE allows.

    DATA is the file that TREE was built from. Pass the same reading options as then.
    """
    tree = load(path)
    source = _fitted_data(tree, paths, values)
    with source.placing_rows():
        report = tree.audit(source.data.rows, **values)
    if as_json:
        echo_json({"guarantee": tree.guarantee, **dataclasses.asdict(report)})
    else:
        click.echo(f"The tree is {tree.guarantee}.\n{report}")
    if max_share is not None and not report.share <= max_share:
        raise FailedCheck(f"the share of wrong rows, {report.share:.4g}, is above {max_share:g}")


@click.command(
    cls=Command,
    short_help="Turn an approximate tree into the exact one.",
    epilog="Example: spanlink verify big.tree big.npy --above 2.5 -o better.tree",
)
@tree_argument
@data_argument
@click.option("-o", "--output", type=OUTPUT, required=True, help="The new tree.")
@click.option("--above", type=HEIGHT, metavar="D", help="Make only the cuts at this height or higher exact.")
@click.option("--below", type=HEIGHT, metavar="D", help="Make only the cuts at this height or lower exact.")
@json_option
@reading_options
@running_options
def verify(path: Path, paths: tuple[Path, ...], output: Path, as_json: bool, **values: Any) -> None:
    """Check TREE against all of DATA, the file that it was built from, and save it with its errors corrected."""
    if values["above"] is not None and values["below"] is not None:
        raise click.UsageError("give --above or --below, not both; to prove both ends, run verify twice")
    check_outputs([path, *data_files(paths)], tree=output)
    tree = load(path)
    source = _fitted_data(tree, paths, values)
    with source.placing_rows():
        tree = tree.verify(source.data.rows, **values)
    tree.save(output)
    show(tree_facts(tree), as_json)


@click.command(
    cls=Command,
    short_help="Measure how close two trees are.",
    epilog="Example: spanlink compare approximate.tree exact.tree --min-correlation 0.99",
)
@tree_argument
@click.argument("reference_path", metavar="REFERENCE", type=INPUT)
@click.option("--min-correlation", type=click.FloatRange(-1, 1), metavar="R", help="Exit with 3 below this.")
@json_option
def compare(path: Path, reference_path: Path, min_correlation: float | None, as_json: bool) -> None:
    """Compare TREE with REFERENCE over the same rows. Each is a saved tree, or SciPy's linkage matrix as .npy."""
    (edges, tree), (reference_edges, reference) = _edges(path), _edges(reference_path)
    if tree is not None and reference is not None and tree.n_rows == reference.n_rows:
        if tree.ids is not None and reference.ids is not None and not np.array_equal(tree.ids, reference.ids):
            raise click.ClickException("the trees' ids differ, or are in another order, so their rows do not match")
        if tree.checksum != reference.checksum:
            warnings.warn("the trees come from different data; their rows are matched by position", stacklevel=1)
    found = comparison.compare(edges, reference_edges)
    guarantees = {"tree": tree and tree.guarantee, "reference": reference and reference.guarantee}
    if as_json:
        echo_json(guarantees | found._asdict())
    else:
        lines = {name: guarantee or "a linkage matrix" for name, guarantee in guarantees.items()} | {
            "cophenetic correlation": f"{found.correlation:.6f}",
            "excess weight": f"{found.excess_weight:.4%}",
            "pairs joined over 1% too high": f"{found.share_too_high:.4%}",
        }
        click.echo("\n".join(f"{title:<31}{text}" for title, text in lines.items()))
    if min_correlation is not None and not found.correlation >= min_correlation:
        raise FailedCheck(f"the correlation, {found.correlation:.6f}, is not at least {min_correlation:g}")


def _edges(path: Path) -> tuple[Edges, Hierarchy | None]:
    if path.suffix.lower() == ".npy":
        with blaming(path):
            return linkage_edges(np.lib.format.open_memmap(path, mode="r")), None
    tree = load(path)
    return tree.whole_tree("a comparison"), tree
