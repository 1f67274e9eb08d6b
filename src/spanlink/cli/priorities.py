"""The column that ``--priority`` names, as numbers that sort as its cells do."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import click
import numpy as np

from spanlink.cli.inputs import Input
from spanlink.cli.results import row_names
from spanlink.runtime.compile import Array
from spanlink.space.validation import RowError

_KINDS = "all numbers, all dates such as 2024-01-31, or all true and false"


def read_priorities(source: Input, wanted: str) -> Array:
    """It must have been read as the first of the kept columns."""
    name, rows = next(iter(source.data.kept)), np.arange(source.data.rows.shape[0])
    if name != wanted and {*",*?"} & {*wanted}:
        raise click.UsageError("--priority takes one column")
    cells = source.kept_of(rows)[name] if name in source.kept else row_names(source, rows)
    if cells.dtype.kind != "T" and not np.isnan(cells).any():
        return cells
    texts = [str(cell).strip() for cell in cells.tolist()]
    parsers = partial(_number, source.data.decimal), _moment, _truth
    values = max((_leading(texts, parse) for parse in parsers), key=len)
    if (row := len(values)) < len(texts):
        problem = f"--priority needs {_KINDS}, but {{rows}} has {texts[row][:60]!r} in column {name!r}"
        raise RowError(problem, [row], source.data.ids)
    return np.array(values)


def _leading(texts: list[str], parse: Callable[[str], Any]) -> list[Any]:
    """The values of the texts before the first that has none."""
    values = []
    with suppress(ValueError):
        for text in texts:
            values.append(parse(text))
    return values


def _number(decimal: str, text: str) -> int | float:
    """Whole numbers keep all their digits."""
    if not re.fullmatch(rf"[-+]?\d*[{decimal}]?\d*([eE][-+]?\d+)?", text):
        raise ValueError(text)
    return int(text) if text.lstrip("+-").isdecimal() else float(text.replace(decimal, "."))


def _moment(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _truth(text: str) -> int:
    return ["false", "true"].index(text.lower())
