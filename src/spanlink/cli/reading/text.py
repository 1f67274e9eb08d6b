"""CSV and TSV, plain or gzipped. Arrow reads the cells; ``layout`` has settled how they are written."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from spanlink.cli.reading.cells import gather
from spanlink.cli.reading.layout import Record, find_layout, open_bytes, ragged, records
from spanlink.cli.reading.request import BadFile, Data, Request
from spanlink.cli.reading.roles import assign_roles
from spanlink.kernels.compile import Array

_BLOCK_BYTES = 2**22  # Arrow reads up to 32 blocks ahead
_TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


class _Untidy(Exception):
    """The features cannot be read straight as numbers."""


def read_text(path: Path, request: Request) -> Data:
    table = _TextTable(path, request)
    if not (request.is_categorical or table.layout.columns[table.roles.features[0]].is_bits):
        try:
            return table.read(as_numbers=True)
        except (_Untidy, pa.ArrowInvalid):
            pass  # the reading as text, which is slower, drops empty rows and can name a bad cell
    try:
        return table.read(as_numbers=False)
    except pa.ArrowInvalid:
        table.check_rows()
        raise


class _TextTable:
    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request = path, request
        self.layout = find_layout(path, request)
        self.roles = assign_roles(self.layout.columns, request)
        self.empty_rows = 0

    def read(self, as_numbers: bool) -> Data:
        self.empty_rows = 0
        layout = self.layout
        data = gather(self._batches(as_numbers), layout.columns, self.roles, self.request, self._place, layout.decimal)
        if data.ids and data.ids[-1].strip().lower() in _TOTALS and _sums_up(data.rows, self.request):
            raise BadFile(f"{self._place(len(data.ids) - 1)} ({data.ids[-1]!r}) sums up the rows above it; delete it")
        data.notes += layout.notes
        if self.empty_rows:
            data.notes.append(f"skipped {self.empty_rows:,} empty row{'s' * (self.empty_rows > 1)}")
        return data

    def check_rows(self) -> None:
        """Name the first line that breaks the table's shape, if one does."""
        for record in self._records(strict=True):
            if len(record.cells) != len(self.layout.columns):
                raise BadFile(ragged(record, len(self.layout.columns)))

    def _records(self, strict: bool = False) -> Iterator[Record]:
        return records(self.path, self.request.encoding, self.layout.delimiter, self.layout.lines_above, strict)

    def _place(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None)).first_line}"

    def _open(self, as_numbers: bool) -> Any:
        layout = self.layout
        names = [str(position) for position in range(len(layout.columns))]
        kinds = dict.fromkeys(names, pa.string())
        if as_numbers:
            kinds |= {names[at]: pa.float64() for at in self.roles.features}
        return pyarrow.csv.open_csv(
            open_bytes(self.path),
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=layout.lines_above,
                block_size=max(_BLOCK_BYTES, 16 * layout.line_length),
                encoding=self.request.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                invalid_row_handler=None if as_numbers else self._skip_if_empty,
            ),
            pyarrow.csv.ConvertOptions(column_types=kinds, null_values=[""], decimal_point=layout.decimal),
        )

    def _skip_if_empty(self, row: Any) -> str:
        return "error" if row.text.replace(self.layout.delimiter, "").strip() else "skip"

    def _batches(self, as_numbers: bool) -> Iterator[Any]:
        roles, columns = self.roles, self.layout.columns
        others = sorted(set(range(len(columns))) - set(roles.features))
        is_checked = False
        with self._open(as_numbers) as reader:
            for batch in reader:
                if not as_numbers:
                    batch = self._without_empty_rows(batch)
                elif batch.column(roles.features[0]).null_count:
                    raise _Untidy
                # A quotation mark that is never closed would swallow the rows after it into one cell.
                if not is_checked and any(_has(batch.column(at), r"[\r\n]") for at in {*others, len(columns) - 1}):
                    self.check_rows()
                    is_checked = True
                for at in others:
                    if columns[at].is_padding and _has(batch.column(at), r"\S") and not self.request.columns:
                        raise BadFile(
                            f"column {at + 1} has no name and is empty at first, but not further down; "
                            "pick the features with --columns"
                        )
                yield batch.select(roles.features if roles.id is None else [*roles.features, roles.id])

    def _without_empty_rows(self, batch: Any) -> Any:
        is_empty = np.ones(len(batch), bool)
        for array in batch.columns:
            is_empty &= np.from_dlpack(pc.binary_length(pc.utf8_trim_whitespace(array))) == 0
            if not is_empty.any():
                return batch
        self.empty_rows += int(is_empty.sum())
        return batch.filter(pa.array(~is_empty))


def _sums_up(rows: Array, request: Request) -> bool:
    """Whether the last row holds the others' sum or mean, as a spreadsheet rounds it, and is not the word's vector."""
    total = rows[:-1].sum(axis=0, dtype=np.float64)
    return request.is_categorical or any(np.allclose(rows[-1] * count, total, 0.01) for count in (1, len(rows) - 1))


def _has(array: Any, pattern: str) -> bool:
    return array.type == pa.string() and bool(pc.any(pc.match_substring_regex(array, pattern)).as_py())
