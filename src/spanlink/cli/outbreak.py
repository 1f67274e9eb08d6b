"""``spanlink outbreak``: stable nested codes for earlier samples and a new batch."""

import math
from pathlib import Path
from typing import Any

import click

from spanlink.api import fit
from spanlink.cli.inputs import Input, request_from
from spanlink.cli.metrics import ALLELE_OPTIONS, metric_option, take_allele_options
from spanlink.cli.options import (
    DATA,
    HEIGHT,
    INPUT,
    OUTPUT,
    Command,
    formulas_option,
    json_option,
    keep_option,
    list_option,
    reading_options,
    running_options,
    section,
)
from spanlink.cli.output import Table, check_ids, check_outputs, check_table_name, is_stdout, write_table
from spanlink.cli.summary import Facts, data_facts, label_facts, show, tree_facts
from spanlink.cli.unlinked import unlinked_tree
from spanlink.hierarchy import Hierarchy
from spanlink.outbreaks import OutbreakCodes, heading, outbreak_codes, thresholds_in
from spanlink.space.metrics.names import find_metric
from spanlink.tables.columns import listed
from spanlink.tables.files import data_files, extension

_EXAMPLES = """\b
Examples:
  spanlink outbreak profiles.tsv -d 20,10,5 -o week1.tsv
  spanlink outbreak profiles.tsv batch.tsv --previous week1.tsv -o week2.tsv
  spanlink outbreak snp-dists.tsv -m precomputed -d 25,12,5 -o codes.tsv
"""


@click.command(cls=Command, epilog=_EXAMPLES, short_help="Give samples stable nested codes, and say what changed.")
@click.argument("paths", metavar="DATA...", type=DATA, nargs=-1, required=True)
@section(
    "Codes",
    list_option("-d", "--distance", kind=HEIGHT, metavar="D", help="The thresholds, besides those of --previous."),
    click.option("--previous", type=INPUT, help="The codes that this command wrote last time."),
    click.option("--allow-withdrawn", is_flag=True, help="Samples that had a code may be missing from DATA."),
)
@section(
    "Results",
    click.option("-o", "--output", type=OUTPUT, help="The codes, as .csv, .tsv or .parquet; stdout by default."),
    click.option("-t", "--tree", "tree_path", type=OUTPUT, help="Save the tree, to plot or export it."),
    formulas_option,
    json_option,
)
@keep_option
@section("Metric", metric_option("Allelic by default; precomputed for SNP distances.", "allelic"), *ALLELE_OPTIONS)
@reading_options
@running_options
def outbreak(
    paths: tuple[Path, ...],
    distance: tuple[float, ...],
    previous: Path | None,
    allow_withdrawn: bool,
    output: Path | None,
    tree_path: Path | None,
    formulas: str | None,
    as_json: bool,
    metric: str,
    **values: Any,
) -> None:
    """Give each sample a code such as 3.1.2, with one cluster number for each threshold, the largest first.

    DATA is the table of earlier samples and the new batch, or a folder of such tables. With --previous, clusters keep
    their numbers, and the summary says where each new sample went and which clusters merged.
    """
    if not (distance or previous):
        raise click.UsageError("give the thresholds with --distance, such as 20,10,5, or earlier codes with --previous")
    if extension(output) == ".npy":
        raise click.UsageError("the codes are named columns; name a .csv, .tsv or .parquet file")
    check_table_name(output)
    options = take_allele_options(values)
    request = request_from(values, metric, options)
    find_metric(metric, options)
    check_outputs([*data_files(paths), previous], output, tree_path)
    source, in_json = Input(paths, request), as_json and is_stdout(output)
    ids = source.data.ids
    earlier = None if previous is None or ids is None else _read_previous(previous, list(ids))

    def coded(tree: Hierarchy) -> tuple[OutbreakCodes, Table]:
        codes = outbreak_codes(tree, distance, previous=earlier, allow_withdrawn=allow_withdrawn)
        table = source.whole(codes.table)
        table["status"][table["status"] == ""] = "set aside"
        return codes, table

    if (unlinked := unlinked_tree(source.data, metric, math.inf)) is not None:
        _check_texts(source, *coded(unlinked), output, "keep" if in_json else formulas)
    with source.placing_rows():
        tree = fit(source.data.rows, metric, ids=ids, **values, **options | source.data.metric_options)
    if tree_path is not None:
        tree.save(tree_path)
    codes, table = coded(tree)
    facts = data_facts(source) | tree_facts(tree) | _code_facts(codes)
    if in_json:
        facts["codes"] = {name: column.tolist() for name, column in table.items()}
    else:
        _check_texts(source, codes, table, output, formulas)
        write_table(table, output, formulas)
    show(facts, as_json, is_stdout(output), _changes(facts) if previous else [])


def _read_previous(path: Path, ids: list[str]) -> dict[str, Any]:
    from spanlink.cli.previous import Previous

    file = Previous(path, "id", ids)
    table: dict[str, Any] = {}
    for name in thresholds_in(file.headings).values():
        table |= {name: file.labels(name), f"next_{name}": [file.next_label(name)]}
    if not table:
        raise ValueError(
            f"{path} does not say at which thresholds it was cut, as its columns are {listed(file.headings)}; "
            "call each column of labels after its threshold, as in distance_5"
        )
    return table | {"id": [key if row < 0 else ids[row] for key, row in zip(file.keys, file.rows, strict=True)]}


def _check_texts(source: Input, codes: OutbreakCodes, table: Table, output: Path | None, formulas: str | None) -> None:
    for name in source.kept:
        plain = name.strip().lower().replace(" ", "_")
        if plain in codes.table or thresholds_in([plain.removeprefix("next_")]):
            raise click.ClickException(f"the output has its own column {name!r}, so --keep cannot add it")
    texts = (column for column in (table["id"], *source.kept.values()) if column.dtype.kind == "T")
    check_ids([*source.kept, *(text for column in texts for text in column.tolist())], output, formulas)


def _code_facts(codes: OutbreakCodes) -> Facts:
    table, new = codes.table, {name: column.tolist() for name, column in codes.new_samples.items()}
    return {
        "thresholds": codes.thresholds,
        "clusterings": {heading(threshold): label_facts(table[heading(threshold)]) for threshold in codes.thresholds},
        "new_samples": [dict(zip(new, sample, strict=True)) for sample in zip(*new.values(), strict=True)],
        "merged": {heading(threshold): merged for threshold, merged in codes.merged.items()},
        "changed": table["id"][table["status"] == "changed"].tolist(),
        "withdrawn": codes.withdrawn,
    }


def _changes(facts: Facts) -> list[tuple[str, str]]:
    lines = []
    for sample in facts["new_samples"]:
        count, went = sample["earlier_samples"], "joins no earlier sample"
        if count:
            went = f"joins {count:,} earlier sample{'s' * (count > 1)} at {sample['joined_at']:g}"
        nearest = f"; nearest is {sample['nearest']}, at {sample['nearest_distance']:g}" * bool(sample["nearest"])
        lines.append(("new", f"{sample['id']} is {sample['code']}: {went}{nearest}"))
    for threshold, merged in zip(facts["thresholds"], facts["merged"].values(), strict=True):
        for label, earlier in merged.items():
            lines.append(("merged", f"at {threshold:g}, clusters {' + '.join(map(str, earlier))} are now {label}"))
    for name in "changed", "withdrawn":
        if facts[name]:
            lines.append((name, f"{len(facts[name]):,}: {listed(facts[name])}"))
    return lines or [("new", "none")]
