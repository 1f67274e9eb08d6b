"""``spanlink cluster``: from a data file to labels and a tree."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from spanlink.algorithms import ALGORITHMS, find_algorithm
from spanlink.api import fit
from spanlink.cli.flat import CHOICES, Flat, flat_options, result_options, selection_options
from spanlink.cli.inputs import Input, request_from
from spanlink.cli.metrics import METRIC_OPTIONS, chosen_metric, take_metric_options
from spanlink.cli.options import (
    COUNT,
    DATA,
    HEIGHT,
    OUTPUT,
    Command,
    given,
    ids_option,
    keep_option,
    reading_options,
    running_options,
    section,
    seed_option,
    take,
)
from spanlink.cli.output import check_outputs
from spanlink.cli.scheduler import on_cluster
from spanlink.cli.summary import data_facts, tree_facts
from spanlink.cli.unlinked import unlinked_tree
from spanlink.space.inputs import split_options
from spanlink.space.metrics.names import find_metric
from spanlink.tables.files import data_files
from spanlink.tree.similarity import find_ceiling

_EXAMPLES = """\b
Examples:
  spanlink cluster vectors.npy -k 10 -o labels.csv --tree vectors.tree
  spanlink cluster embeddings.parquet -m cosine --hdbscan 25 --min-samples 10
  spanlink cluster fingerprints.npz -m jaccard --similarity 0.8
  spanlink cluster profiles.tsv.gz -m allelic -d 5,10,20 -o codes.tsv
  spanlink cluster big.h5 -a approximate --effort 2 --tree big.tree --json
"""
_FIT_OPTIONS = ("effort", "max_degree", "ef_construction", "n_outliers", "ef_search")


def _settings(ctx: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        name = name.replace("-", "_")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not of the form NAME=VALUE")
        if name == "missing":  # a list of texts, which JSON might turn into a number
            raise click.BadParameter("give the missing codes with --missing")
        try:
            settings[name] = json.loads(value)
        except json.JSONDecodeError:
            settings[name] = value
    return settings


@click.command(cls=Command, epilog=_EXAMPLES, short_help="Build the tree of a data file, and write labels.")
@click.argument("paths", metavar="DATA...", type=DATA, nargs=-1, required=True)
@flat_options
@result_options
@keep_option
@section(
    "Results",
    click.option("--memberships", is_flag=True, help="Add each row's share in each of HDBSCAN's clusters."),
    click.option("-t", "--tree", "tree_path", type=OUTPUT, help="Save the tree, to cut it again later."),
)
@section(
    "Metric",
    *METRIC_OPTIONS,
    click.option("--min-samples", type=COUNT, default=1, metavar="N", help="Above 1, link by mutual reachability."),
)
@section(
    "Algorithm",
    click.option("-a", "--algorithm", type=click.Choice(list(ALGORITHMS)), default="exact", help="Exact by default."),
    click.option("--max-distance", type=HEIGHT, metavar="D", help="Build only up to this height, which is faster."),
    click.option("--min-similarity", type=click.FloatRange(-1, 1), metavar="S", help="The same, as a similarity."),
    click.option("--effort", type=float, help="For approximate; 1 by default."),
    click.option("--max-degree", type=COUNT, metavar="N", help="For the HNSW algorithms."),
    click.option("--ef-construction", type=COUNT, metavar="N", help="For the HNSW algorithms."),
    click.option(
        "--n-outliers",
        type=click.IntRange(min=0),
        metavar="N",
        help="For the HNSW algorithms: link so many lonely rows by a full scan; 0 gives the plain graph.",
    ),
    click.option("--ef-search", type=click.IntRange(min=0), metavar="N", help="For hnsw-hssl."),
    click.option(
        "--set", "settings", metavar="NAME=VALUE", multiple=True, callback=_settings, help="Any other option."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster; its workers must see a .npy DATA."),
    seed_option,
)
@selection_options
@reading_options
@ids_option
@running_options
def cluster(
    paths: tuple[Path, ...],
    tree_path: Path | None,
    ids_path: Path | None,
    metric: str | None,
    algorithm: str,
    scheduler: str | None,
    settings: dict[str, Any],
    **values: Any,
) -> None:
    """Build the single-linkage tree of the rows in DATA, and write their cluster labels.

    DATA is a table (CSV, TSV, Parquet, Arrow, JSON Lines), an array (.npy, .npz, HDF5, .fvecs), word2vec text, FPS or
    PHYLIP, or - for stdin. Text may be gzipped. Several files, or a folder of them, are read as one table.
    """
    flat = replace(take(Flat, values), threads=values["n_jobs"])
    options = take_metric_options(values) | given(**{name: values.pop(name) for name in _FIT_OPTIONS}) | settings
    metric_options, algorithm_options = split_options(options)
    request = request_from(values, metric, metric_options)
    find_algorithm(algorithm, algorithm_options)
    if metric is not None:
        find_metric(metric, metric_options)
    check_outputs([*data_files(paths), ids_path, flat.previous], flat.output, tree_path)

    source = Input(paths, request, ids_path)
    data = source.data
    flat.check_kept(source.kept)
    metric = chosen_metric(metric, data)
    unlinked = unlinked_tree(data, metric, find_ceiling(metric, values["max_distance"], values["min_similarity"]))
    earlier = None if unlinked is None else flat.prepare(unlinked)
    with source.placing_rows(), on_cluster(data.rows, scheduler) as rows:
        tree = fit(rows, metric, algorithm, ids=data.ids, **values, **options | data.metric_options)
    if tree_path is not None:
        tree.save(tree_path)  # first, so that a cut that fails does not cost the fit
    flat.report(tree, flat.prepare(tree) if earlier is None else earlier, data_facts(source) | tree_facts(tree), source)
    if not (flat.levels or flat.as_json or tree_path):
        click.echo(f"\nFor labels, add {CHOICES}. To save the tree, add --tree FILE.", err=True)
