"""CSV and TSV, plain or gzipped. Arrow parses pieces of whole rows, as ``layout`` has found them to be written."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from spanlink.cli.reading.layout import Record, find_layout, open_bytes, ragged, records
from spanlink.cli.reading.names import is_total_name
from spanlink.cli.reading.request import BadFile, Data, Request
from spanlink.cli.reading.roles import assign_roles
from spanlink.cli.reading.table import gather
from spanlink.runtime.compile import Array

_PIECE_BYTES = 2**21
_PIECE_LINES = 512  # at least, or the work for each column would outweigh that for its cells
_MOST_BYTES = 2**26
_QUOTED_LINES = 1000  # a quotation mark that is not closed by then is taken to stand inside a cell, as in 5" pipe


def read_text(path: Path, request: Request) -> Data:
    table = _TextTable(path, request)
    layout = table.layout
    expected = 2 * path.stat().st_size // layout.line_length
    try:
        data = gather(
            table.pieces(), table.parse, expected, layout.columns, table.roles, request, table.place, layout.decimal
        )
    except (pa.ArrowInvalid, UnicodeError):
        table.check_rows()
        raise
    if data.ids and is_total_name(data.ids[-1]) and _sums_up(data.rows, request):
        raise BadFile(f"{table.place(len(data.ids) - 1)} ({data.ids[-1]!r}) sums up the rows above it; delete it")
    if layout.header and table.roles.id is not None and layout.header[table.roles.id] in (data.ids or ()):
        table.check_rows()  # headings such as years are parsed as numbers where they recur
    data.notes += layout.notes
    if empty := sum(table.empty_rows):
        data.notes.append(f"skipped {empty:,} empty row{'s' * (empty > 1)}")
    if table.has_line_breaks:  # a quotation mark that is never closed would swallow the rows after it
        table.check_rows()
        data.notes.append("a quoted cell spans several lines")
    return data


class _TextTable:
    """``parse`` runs on several threads at once."""

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request = path, request
        self.layout = layout = find_layout(path, request)
        self.roles = roles = assign_roles(layout.columns, request)
        self.empty_rows: list[int] = []
        self.has_line_breaks = False
        self._others = sorted(set(range(len(layout.columns))) - set(roles.features))
        self._names = names = [str(position) for position in range(len(layout.columns))]
        texts = dict.fromkeys(names, pa.string())
        self._as_text = pyarrow.csv.ConvertOptions(column_types=texts)
        self._as_numbers = None
        if not (request.is_categorical or layout.columns[roles.features[0]].is_bits):
            kinds = texts | {names[at]: pa.float64() for at in roles.features}
            self._as_numbers = pyarrow.csv.ConvertOptions(
                column_types=kinds, null_values=[], decimal_point=layout.decimal
            )

    def check_rows(self) -> None:
        """Name the first line that breaks the table's shape, if one does."""
        for record in self._records(strict=True):
            if len(record.cells) != len(self._names):
                raise BadFile(ragged(record, len(self._names)))
            if [cell.strip() for cell in record.cells] == self.layout.header:
                raise BadFile(f"line {record.first_line} repeats the header, as where files were joined; delete it")

    def place(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None)).first_line}"

    def _records(self, strict: bool = False) -> Iterator[Record]:
        return records(self.path, self.request.encoding, self.layout.delimiter, self.layout.lines_above, strict)

    def pieces(self) -> Iterator[tuple[bytes, int]]:
        """UTF-8 that ends at a line's end outside quotation marks, and how many of its first lines are no rows."""
        size = min(max(_PIECE_BYTES, _PIECE_LINES * self.layout.line_length), _MOST_BYTES)
        skip = self.layout.lines_above
        with io.BufferedReader(
            pa.transcoding_input_stream(open_bytes(self.path), self.request.encoding, "utf-8")
        ) as file:
            while start := file.read(size):
                parts = [start, file.readline()]
                marks = sum(int(np.count_nonzero(np.frombuffer(part, np.uint8) == ord('"'))) for part in parts)
                while marks % 2 and len(parts) < _QUOTED_LINES:
                    parts.append(file.readline())
                    marks += parts[-1].count(b'"')
                yield b"".join(parts), skip
                skip = 0

    def parse(self, piece: tuple[bytes, int]) -> Any:
        """A batch of the feature columns, then the id column if there is one."""
        batch = None
        if self._as_numbers is not None:
            with suppress(pa.ArrowInvalid):
                batch = self._read(*piece, self._as_numbers)
        if batch is None:  # as text, which is slower for numbers, empty rows can be dropped and a bad cell named
            batch = self._without_empty_rows(self._read(*piece, self._as_text))
            if self.layout.header and _rows_of(batch, self.layout.header).any():
                self.check_rows()
        if any(_has(batch.column(at), r"[\r\n]") for at in {*self._others, len(self._names) - 1}):
            self.has_line_breaks = True
        for at in self._others:
            if self.layout.columns[at].is_padding and _has(batch.column(at), r"\S") and not self.request.columns:
                raise BadFile(
                    f"column {at + 1} has no name and is only empty at first; pick the features with --columns"
                )
        return batch.select(self.roles.wanted)

    def _read(self, text: bytes, skip: int, conversion: Any) -> Any:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=min(len(text) + 1, 2**30), skip_rows=skip, column_names=self._names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.layout.delimiter, newlines_in_values=True, invalid_row_handler=self._skip_empty
            ),
            conversion,
        )
        batches = table.combine_chunks().to_batches()
        return batches[0] if batches else pa.RecordBatch.from_pylist([], table.schema)

    def _skip_empty(self, row: Any) -> str:
        return "error" if row.text.replace(self.layout.delimiter, "").strip() else "skip"

    def _without_empty_rows(self, batch: Any) -> Any:
        is_empty = _rows_of(batch, [""] * batch.num_columns)
        if not is_empty.any():
            return batch
        self.empty_rows.append(int(is_empty.sum()))
        return batch.filter(pa.array(~is_empty))


def _rows_of(batch: Any, cells: list[str]) -> Array:
    """Which rows of a batch of text consist of these cells, but for the spaces around them."""
    is_equal = np.ones(len(batch), bool)
    for at, cell in enumerate(cells):
        if not is_equal.any():
            break
        text = pc.utf8_trim_whitespace(batch.column(at))
        is_equal &= np.from_dlpack(pc.binary_length(text)) == len(cell.encode())
        is_equal &= np.from_dlpack(pc.find_substring(text, cell)) == 0
    return is_equal


def _sums_up(rows: Array, request: Request) -> bool:
    """Whether the last row holds the others' sum or mean, as a spreadsheet rounds it, and is not the word's vector."""
    total = rows[:-1].sum(axis=0, dtype=np.float64)
    return request.is_categorical or any(np.allclose(rows[-1] * count, total, 0.01) for count in (1, len(rows) - 1))


def _has(array: Any, pattern: str) -> bool:
    return array.type == pa.string() and bool(pc.any(pc.match_substring_regex(array, pattern)).as_py())
