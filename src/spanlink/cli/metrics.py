"""The options that choose a metric."""

from typing import Any

import click

from spanlink.cli.options import SHARE, given, list_option
from spanlink.space.metrics.alleles import UNKNOWN_CALLS
from spanlink.space.metrics.names import METRICS, metric_name
from spanlink.tables.request import Data


def metric_option(help: str, default: str | None = None) -> Any:
    def known(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
        name = metric_name(value)
        if name is not None and name not in METRICS:
            raise click.BadParameter(f"{value!r} is not one of {', '.join(METRICS)}")
        return name

    return click.option("-m", "--metric", metavar="NAME", default=default, callback=known, help=help)


ALLELE_OPTIONS = (
    list_option("--missing", kind=click.STRING, metavar="CODE", help="For allelic; replaces 0, -, LNF and the rest."),
    click.option("--max-missing", type=SHARE, metavar="SHARE", help="Of a row's loci, for allelic; 0.1 by default."),
    click.option("--unknown-calls", type=click.Choice(UNKNOWN_CALLS), help="What a word among numbered alleles is."),
)

METRIC_OPTIONS = (
    metric_option(f"{', '.join(METRICS)}. Euclidean by default."),
    click.option("--p", type=float, help="The power, for minkowski."),
    click.option("--packed", is_flag=True, help="Each value holds several bits, for jaccard and dice."),
    *ALLELE_OPTIONS,
)


def take_allele_options(values: dict[str, Any]) -> dict[str, Any]:
    """Move those that were given out of a command's keywords."""
    codes = list(values.pop("missing")) or None
    return given(missing=codes, max_missing=values.pop("max_missing"), unknown_calls=values.pop("unknown_calls"))


def take_metric_options(values: dict[str, Any]) -> dict[str, Any]:
    return take_allele_options(values) | given(p=values.pop("p"), packed=values.pop("packed"))


def chosen_metric(metric: str | None, data: Data) -> str:
    """The one that was named, or else the file's own, or else the default."""
    if metric is None and data.metric is not None:
        data.notes.append(f"the file asks for the {data.metric} metric")
    return metric or data.metric or "euclidean"
