"""DATA as the commands take it: its rows for the library, and what only the output needs."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np

from spanlink.cli.options import take
from spanlink.cli.output import Table
from spanlink.runtime.compile import Array
from spanlink.runtime.errors import InputError
from spanlink.runtime.workers import Workers
from spanlink.space.metrics.alleles import IncompleteRows
from spanlink.space.metrics.names import find_metric
from spanlink.space.validation import RowError
from spanlink.tables.files import blaming, read_data
from spanlink.tables.request import Data, Request

_TEXT = np.dtypes.StringDType()


def request_from(values: dict[str, Any], metric: str | None, options: dict[str, Any]) -> Request:
    """Take the reading options out of a command's keywords. ``options`` are the metric's."""
    request = dataclasses.replace(
        take(Request, values), metric=metric, metric_options=options, threads=values["n_jobs"]
    )
    if request.no_id and request.id_column is not None:
        raise click.UsageError("give --id-column or --no-id, not both")
    if request.degrees and metric != "haversine":
        raise click.UsageError("--degrees goes with --metric haversine")
    if request.set_aside and metric != "allelic":
        raise click.UsageError("--set-aside goes with --metric allelic")
    return request


class Input:
    """``data`` lacks the rows that were set aside, which ``whole`` puts back into a table of results."""

    def __init__(self, paths: Sequence[Path], request: Request, ids_path: Path | None = None) -> None:
        self.data = data = read_data(paths, request, click.get_current_context().with_resource(ExitStack()))
        if ids_path is not None:
            with blaming(ids_path):
                data.ids = ids_path.read_text(request.encoding).removeprefix("\ufeff").rstrip("\n").split("\n")
            data.id_column = str(ids_path)
        if data.ids is not None and data.rows.ndim == 2 and len(data.ids) != data.rows.shape[0]:
            raise click.ClickException(f"{data.id_column} has {len(data.ids):,} ids for {data.rows.shape[0]:,} rows")
        self.kept: Table = {
            name: _column(cells) for name, cells in data.kept.items() if not name == data.id_column == "id"
        }
        self.set_aside: list[str] = []
        if request.set_aside:
            self._set_aside(data, request)

    def _set_aside(self, data: Data, request: Request) -> None:
        data.ids = data.ids or list(map(str, range(len(data.rows))))  # the tree must say which rows it holds
        try:
            with Workers(request.threads) as workers:
                find_metric(request.metric, request.metric_options).prepare(data.rows, None, workers)
        except IncompleteRows as error:
            self._ids, self._used = np.array(data.ids, _TEXT), np.delete(np.arange(len(data.ids)), error.rows)
            if not len(self._used):
                raise click.ClickException("every row lacks more loci than --max-missing allows") from None
            self.set_aside, place = self._ids[error.rows].tolist(), data.place
            data.rows, data.ids = data.rows[self._used], self._ids[self._used].tolist()
            data.place = place and (lambda row: place(self._used[row]))

    def whole(self, table: Table) -> Table:
        """A table with an entry for each of the data's rows, completed by the rows set aside and the kept columns."""
        if self.set_aside:
            table, used = {}, table
            for name, column in used.items():
                gap = {"f": np.nan, "T": ""}.get(column.dtype.kind, column[0] if name.startswith("next_") else -1)
                table[name] = np.full(len(self._ids), gap, column.dtype)
                table[name][self._used] = column
            table["id"] = self._ids
        return table | self.kept

    def kept_of(self, rows: Array, prefix: str = "") -> Table:
        """The kept columns for some of the data's rows, under names with a prefix."""
        rows = self._used[rows] if self.set_aside else rows
        return {prefix + name: column[rows] for name, column in self.kept.items()}

    @contextmanager
    def placing_rows(self) -> Iterator[None]:
        """Add to the library's complaint about some rows where the first of them stands in the file."""
        try:
            yield
        except RowError as error:
            if self.data.place is None:
                raise
            raise InputError(f"{self.data.place(error.rows[0])}: ", *error.parts) from None


def _column(arrays: list[Any]) -> Array:
    """Numbers stay numbers, unless some are missing. All else is text."""
    from spanlink.tables.cells import as_text

    if all(str(array.type).startswith(("int", "uint", "float", "double")) and not array.null_count for array in arrays):
        return np.concatenate([np.from_dlpack(array) for array in arrays])
    return np.array(as_text(arrays), _TEXT)
