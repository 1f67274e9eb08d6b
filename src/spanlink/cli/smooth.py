"""``spanlink smooth``: embeddings averaged over their neighbours, for finding topics."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from spanlink.cli.inputs import Input, request_from
from spanlink.cli.options import (
    COUNT,
    DATA,
    Command,
    given,
    ids_option,
    jobs_option,
    reading_options,
    section,
    seed_option,
    take,
)
from spanlink.cli.output import check_outputs
from spanlink.cli.results import Results, row_names, table_results
from spanlink.cli.summary import data_facts
from spanlink.tables.files import data_files

_EXAMPLES = """\b
Examples:
  spanlink smooth titles.parquet --keep title -o smoothed.parquet
  spanlink cluster smoothed.parquet -m cosine --genie 20 --keep title -o topics.csv
"""


@click.command(cls=Command, epilog=_EXAMPLES, short_help="Average embeddings over their neighbours, for topics.")
@click.argument("paths", metavar="DATA...", type=DATA, nargs=-1, required=True)
@section(
    "Smoothing",
    click.option("--n-neighbors", type=COUNT, metavar="N", help="The nearest rows of each; 15 by default."),
    click.option("--n-components", type=COUNT, metavar="N", help="The principal directions; 48 by default."),
    click.option("--n-iter", type=click.IntRange(min=0), metavar="N", help="How many times; 6 by default."),
    seed_option,
)
@table_results(".csv, .tsv, .parquet or .npy")
@reading_options
@ids_option
@section("Running", jobs_option)
def smooth(paths: tuple[Path, ...], ids_path: Path | None, **values: Any) -> None:
    """Reduce the rows of DATA to their principal directions, and replace each by the mean of its neighbours.

    It is for rows that are compared by cosine. Give the result to the command cluster, with --genie or --hdbscan.
    """
    from spanlink.estimators import NeighborSmoothing

    results, request = take(Results, values), request_from(values, "cosine", {})
    if request.keep:
        results.need_names("--keep")
    check_outputs([*data_files(paths), ids_path], results.output)
    source, model = Input(paths, request, ids_path), NeighborSmoothing(**given(**values))
    results.check(source, ["id", "smoothed"])
    with source.placing_rows():
        rows = model.fit_transform(source.data)
    table = {} if source.data.ids is None else {"id": row_names(source, np.arange(len(rows)))}
    table |= source.kept | {"smoothed": rows}
    facts = data_facts(source) | {"n_rows": len(rows), "metric": "cosine", "metric_options": {}}
    results.report(
        table, facts | {"n_components": rows.shape[1]}, [("smoothed", f"vectors of {rows.shape[1]} numbers")]
    )
