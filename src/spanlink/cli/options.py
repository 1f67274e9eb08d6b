"""Options that several commands share."""

import codecs
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
DATA = click.Path(exists=True, allow_dash=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, readable=False, allow_dash=True, path_type=Path)
COUNT = click.IntRange(min=1)
HEIGHT = click.FloatRange(min=0)
SHARE = click.FloatRange(0, 1)


class Command(click.Command):
    """Its help lists the options under the headings that ``section`` gave them."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def section(heading: str, *options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """One decorator for several options, which the help shows together."""

    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
            function.__click_params__[-1].heading = heading
        return function

    return decorate


def list_option(*names: str, kind: click.ParamType, metavar: str, help: str) -> Any:
    """An option that may be repeated, and may hold a comma-separated list."""

    def parse(ctx: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(kind.convert(item, parameter, ctx) for text in lists for item in text.split(",")))

    return click.option(*names, multiple=True, callback=parse, metavar=f"{metavar},...", help=help)


def take(kind: Any, values: dict[str, Any]) -> Any:
    """Move a dataclass's fields out of a command's keywords."""
    return kind(**{field.name: values.pop(field.name) for field in dataclasses.fields(kind) if field.name in values})


def given(**values: Any) -> dict[str, Any]:
    """Without the options that were not passed, so that the library's defaults hold."""
    return {name: value for name, value in values.items() if value is not None and value is not False}


def _delimiter(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    value = {"tab": "\t", "\\t": "\t", "space": " "}.get(value or "", value)
    if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n'):
        raise click.BadParameter("give one character, or the word tab or space")
    return value


def _encoding(ctx: click.Context, parameter: click.Parameter, value: str) -> str:
    try:
        "a".encode(value)
    except LookupError:
        raise click.BadParameter(f"{value!r} is no text encoding that Python knows") from None
    return codecs.lookup(value).name


_encoding_option = click.option(
    "--encoding", metavar="NAME", default="utf-8", callback=_encoding, help="Of text; UTF-8 by default."
)

reading_options = section(
    "Reading",
    click.option("--id-column", metavar="COLUMN", help="The ids: a column's name, or its position from 1."),
    click.option("--no-id", is_flag=True, help="No column is an id: cluster on all the numbers."),
    click.option("--columns", metavar="A,B*", multiple=True, help="Cluster on these columns only."),
    click.option("--ignore", metavar="A,B*", multiple=True, help="Leave these columns out."),
    click.option("--dataset", metavar="NAME", help="The array to read from a .npz or HDF5 file."),
    click.option("--header/--no-header", default=None, help="Whether the first line names the columns."),
    click.option("--delimiter", metavar="CHAR", callback=_delimiter, help="Between cells; found by default."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark; found by default."),
    click.option("--quotes/--no-quotes", default=True, help="Whether quotation marks enclose cells, or are letters."),
    click.option("--skip-lines", type=click.IntRange(min=0), metavar="N", help="The lines above the table."),
    _encoding_option,
    click.option("--degrees", is_flag=True, help="Latitude and longitude are in degrees, for haversine."),
    click.option("--set-aside", is_flag=True, help="List the rows past --max-missing, and give them no cluster."),
)

ids_option = section(
    "Reading", click.option("--ids", "ids_path", type=INPUT, help="A text file with one id for each row.")
)

table_options = section(
    "Other columns",
    click.option("--table", "tables", type=INPUT, multiple=True, help="A table about the rows. It may be repeated."),
    click.option("--id-column", metavar="COLUMN", help="The column that holds the tree's ids; found by default."),
    _encoding_option,
)

keep_option = section(
    "Results", click.option("--keep", metavar="A,B*", multiple=True, help="Copy these columns to the output.")
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON, on stdout.")

formulas_option = click.option(
    "--formulas", type=click.Choice(["keep", "escape"]), help="In CSV and TSV, for ids such as =1+1 or @name."
)

jobs_option = click.option("-j", "--n-jobs", type=COUNT, metavar="N", help="Threads; one for each core by default.")

running_options = section(
    "Running",
    jobs_option,
    click.option("--progress/--no-progress", default=None, help="By default, on long runs in a terminal."),
)

seed_option = click.option(
    "--seed",
    "random_state",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Of the random choices; 0 by default.",
)
