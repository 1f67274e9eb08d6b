"""``spanlink deduplicate``: which rows to keep, and which kept row stands for each of the others."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from spanlink import duplicates
from spanlink.cli.inputs import Input, request_from
from spanlink.cli.metrics import METRIC_OPTIONS, chosen_metric, take_metric_options
from spanlink.cli.options import DATA, HEIGHT, Command, ids_option, reading_options, running_options, section, take
from spanlink.cli.output import check_outputs
from spanlink.cli.priorities import read_priorities
from spanlink.cli.results import Results, closeness, row_names, table_results
from spanlink.cli.summary import data_facts
from spanlink.tables.files import data_files

_EXAMPLES = """\b
Examples:
  spanlink deduplicate posts.parquet -m cosine -s 0.95 -o survivors.csv
  spanlink deduplicate posts.parquet -m cosine -s 0.95 --priority votes --keep text --only kept -o clean.parquet
  spanlink deduplicate hashes.csv -m bits -d 4 --only dropped
"""
_FINDINGS = ("kept", "survivor", "distance", "similarity")


@click.command(cls=Command, epilog=_EXAMPLES, short_help="Say which rows to keep, and which are near duplicates.")
@click.argument("paths", metavar="DATA...", type=DATA, nargs=-1, required=True)
@section(
    "Duplicates",
    click.option("-d", "--distance", type=HEIGHT, metavar="D", help="Rows at this distance or less."),
    click.option("-s", "--similarity", type=click.FloatRange(-1, 1), metavar="S", help="Rows this similar or more."),
    click.option("--priority", metavar="COLUMN", help="Keep the rows with the highest numbers or latest dates first."),
    click.option("--lowest-first", is_flag=True, help="Or those with the lowest numbers or earliest dates."),
)
@table_results()
@section("Results", click.option("--only", type=click.Choice(["kept", "dropped"]), help="Write only those rows."))
@section("Metric", *METRIC_OPTIONS)
@reading_options
@ids_option
@running_options
def deduplicate(
    paths: tuple[Path, ...],
    ids_path: Path | None,
    metric: str | None,
    priority: str | None,
    lowest_first: bool,
    only: str | None,
    **values: Any,
) -> None:
    """Go through the rows of DATA, and keep each one unless a kept row is within the threshold of it.

    So every dropped row is within the threshold of its survivor, and no two kept rows are within it. DATA is read as
    by the command cluster, and is not changed.
    """
    if (values["distance"] is None) == (values["similarity"] is None):
        raise click.UsageError("give either --distance or --similarity")
    if lowest_first and priority is None:
        raise click.UsageError("--lowest-first goes with --priority")
    results, options = take(Results, values), take_metric_options(values)
    results.need_names("deduplicate")
    request = request_from(values, metric, options)
    check_outputs([*data_files(paths), ids_path], results.output)

    source = Input(paths, replace(request, keep=[*filter(None, [priority]), *request.keep]), ids_path)
    metric = chosen_metric(metric, source.data)
    results.check(
        source, ["id", "row", *_FINDINGS, *(f"survivor_{name.lower()}" for name in source.kept if only == "dropped")]
    )
    with source.placing_rows():
        if priority is not None:
            ranks = np.unique(read_priorities(source, priority), return_inverse=True)[1]
            values["priority"] = -ranks if lowest_first else ranks
        found = duplicates.deduplicate(source.data, metric, **values, **options)

    survivors, count, kept = found["survivor"], len(found["kept"]), int(found["kept"].sum())
    table = {
        "row" if source.data.ids is None else "id": row_names(source, np.arange(count)),
        "kept": found["kept"].astype(np.int64),
        "survivor": row_names(source, survivors),
        **closeness(found["distance"], values["similarity"]),
    }
    if only == "dropped":
        rows = np.flatnonzero(~found["kept"])
        table = {name: column[rows] for name, column in table.items()} | source.kept_of(rows)
        table |= source.kept_of(survivors[rows], "survivor_")
    else:
        table = source.whole(table)
    if only == "kept":
        table = {name: column[table["kept"] != 0] for name, column in table.items() if name not in _FINDINGS}
    counts = {"kept": kept, "dropped": count - kept, "largest": int(np.bincount(survivors).max())}
    facts = data_facts(source) | {"n_rows": count, "metric": metric, "metric_options": options} | counts
    lines = [
        ("kept", f"{kept:,}"),
        ("dropped", f"{count - kept:,}; at most {counts['largest'] - 1:,} for one survivor"),
    ]
    results.report(table, facts, lines)
