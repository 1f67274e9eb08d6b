"""What the commands share that read rows and write a table, without a tree: nearest, deduplicate and smooth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from spanlink.cli.inputs import Input
from spanlink.cli.options import OUTPUT, formulas_option, json_option, keep_option, section
from spanlink.cli.output import Table, check_ids, check_table_name, is_stdout, write_table
from spanlink.cli.summary import Facts, show
from spanlink.runtime.compile import Array
from spanlink.tables.files import extension


def table_results(formats: str = ".csv, .tsv or .parquet") -> Any:
    output = click.option("-o", "--output", type=OUTPUT, help=f"The table, as {formats}; stdout by default.")
    return section("Results", output, keep_option, formulas_option, json_option)


@dataclass(frozen=True)
class Results:
    """Where a command's table and its summary go."""

    output: Path | None
    formulas: str | None
    as_json: bool

    def __post_init__(self) -> None:
        check_table_name(self.output)

    @property
    def _is_in_json(self) -> bool:
        return self.as_json and is_stdout(self.output)

    def need_names(self, what: str) -> None:
        if extension(self.output) == ".npy":
            raise click.UsageError(f"{what} writes named columns; name a .csv, .tsv or .parquet file")

    def check(self, source: Input, own: Sequence[str]) -> None:
        """Refuse, before the long work, ids and kept columns that could not be written beside the ``own`` columns."""
        for name in source.kept:
            if name.lower() in own:
                raise click.ClickException(f"the output has its own column {name!r}, so --keep cannot add it")
        texts = (column.tolist() for column in source.kept.values() if column.dtype.kind == "T")
        for cells in () if self._is_in_json else (source.data.ids or (), source.set_aside, source.kept, *texts):
            check_ids(cells, self.output, self.formulas)

    def report(self, table: Table, facts: Facts, lines: list[tuple[str, str]]) -> None:
        """Write the table, and show the summary wherever that is not. ``lines`` are its last ones, in words."""
        if self._is_in_json:
            facts = facts | {"table": {name: column.tolist() for name, column in table.items()}}
        else:
            write_table(table, self.output, self.formulas)
        show(facts, self.as_json, is_stdout(self.output), lines)


def row_names(source: Input, rows: Array) -> Array:
    """Their ids, or else their numbers."""
    return rows if source.data.ids is None else np.array(source.data.ids, np.dtypes.StringDType())[rows]


def closeness(distances: Array, similarity: float | None) -> Table:
    """Also as similarities, if the threshold was one."""
    return {"distance": distances} | ({} if similarity is None else {"similarity": 1 - distances})
