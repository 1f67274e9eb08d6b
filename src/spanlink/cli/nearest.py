"""``spanlink nearest``: each query's nearest rows, such as the training rows that have leaked into a test set."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from spanlink import neighbours
from spanlink.cli.inputs import Input, request_from
from spanlink.cli.metrics import METRIC_OPTIONS, chosen_metric, take_metric_options
from spanlink.cli.options import (
    COUNT,
    DATA,
    HEIGHT,
    INPUT,
    Command,
    ids_option,
    reading_options,
    running_options,
    section,
    take,
)
from spanlink.cli.output import check_outputs
from spanlink.cli.results import Results, closeness, row_names, table_results
from spanlink.cli.summary import Facts, data_facts, data_lines, quantiles, spread
from spanlink.duplicates import find_threshold
from spanlink.tables.files import data_files

_EXAMPLES = """\b
Examples:
  spanlink nearest train.parquet test.parquet -m cosine -s 0.95 --keep text -o leaks.csv
  spanlink nearest profiles.tsv -m allelic -k 3
  spanlink nearest sift.h5 sift.h5 --dataset train --query-dataset test -k 10 -o neighbours.parquet
"""


@click.command(cls=Command, epilog=_EXAMPLES, short_help="Find each query's nearest rows, or the rows that leaked.")
@click.argument("path", metavar="DATA", type=DATA)
@click.argument("query_path", metavar="[QUERIES]", type=DATA, required=False)
@section(
    "Pairs",
    click.option("-k", type=COUNT, default=1, metavar="K", help="The rows to find for each query; 1 by default."),
    click.option("-d", "--distance", type=HEIGHT, metavar="D", help="Write only those at this distance or less."),
    click.option("-s", "--similarity", type=click.FloatRange(-1, 1), metavar="S", help="Or this similar or more."),
)
@table_results()
@section("Metric", *METRIC_OPTIONS)
@reading_options
@ids_option
@section(
    "Reading",
    click.option("--query-ids", type=INPUT, help="The same for QUERIES."),
    click.option("--query-dataset", metavar="NAME", help="The array to read from QUERIES, if it is not --dataset."),
)
@running_options
def nearest(
    path: Path,
    query_path: Path | None,
    ids_path: Path | None,
    query_ids: Path | None,
    query_dataset: str | None,
    metric: str | None,
    distance: float | None,
    similarity: float | None,
    **values: Any,
) -> None:
    """For each row of QUERIES, write the exactly nearest rows of DATA, and how close they are.

    Without QUERIES, each row of DATA is a query for its other rows. Each is a file or a folder, read as by the command
    cluster. The reading options and --keep hold for both, and the columns of QUERIES are matched by name.
    """
    if distance is not None and similarity is not None:
        raise click.UsageError("give --distance or --similarity, not both")
    if query_path is None and (query_ids or query_dataset):
        raise click.UsageError("--query-ids and --query-dataset go with QUERIES")
    results, options = take(Results, values), take_metric_options(values)
    results.need_names("nearest")
    request = request_from(values, metric, options)
    check_outputs([*data_files([path, query_path or path]), ids_path, query_ids], results.output)

    source = queries = Input([path], request, ids_path)
    metric, has_threshold = chosen_metric(metric, source.data), distance is not None or similarity is not None
    threshold = find_threshold(metric, distance, similarity) if has_threshold else math.inf
    results.check(source, ())
    if query_path is not None:
        request = replace(request, like=source.data.columns, dataset=query_dataset or request.dataset)
        results.check(queries := Input([query_path], request, query_ids), ())
    with source.placing_rows():
        asked = None if queries is source else queries.data
        distances, rows = neighbours.nearest(source.data, asked, metric=metric, **values, **options)

    is_close = distances <= threshold
    own, others = np.nonzero(is_close)[0], rows[is_close]
    table = {"query": row_names(queries, own), "nearest": row_names(source, others)}
    table |= (
        closeness(distances[is_close], similarity) | queries.kept_of(own, "query_") | source.kept_of(others, "nearest_")
    )

    count, close = len(rows), int(is_close[:, 0].sum())
    facts: Facts = data_facts(source) | {"metric": metric, "metric_options": options}
    facts |= {
        "n_rows": count if queries is source else source.data.rows.shape[0],
        "distances": quantiles(np.sort(distances[:, 0])),
    }
    lines = []
    if queries is not source:
        facts["queries"] = data_facts(queries) | {"n_rows": count}
        lines = [(f"query {title}", text) for title, text in data_lines(facts["queries"])]
    lines.append(("nearest", f"distances from {spread(facts['distances'])}"))
    if has_threshold:
        facts["n_close"] = close
        lines.append(("close", f"{close:,} of {count:,} queries ({close / count:.2%}) have a row within the threshold"))
    results.report(table, facts, lines)
