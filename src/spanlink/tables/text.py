"""Delimited text. Python's csv module finds the delimiter and reads the first rows, and Arrow parses the whole."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from spanlink.runtime.workers import thread_count
from spanlink.tables.columns import is_number, sample_size
from spanlink.tables.layout import Record, find_layout, ragged
from spanlink.tables.request import Request, Source

_DELIMITERS = "\t;,| "  # by preference: the later ones also turn up inside cells
_HEAD_LINES = 60
_BLOCK_BYTES = 2**21  # for each thread to parse at a time
_QUOTED_LINES = 1000  # a quotation mark that is not closed by then is taken to stand inside a cell, as in 5" pipe
_BLOCK_LINES = 512  # at least, or the work for each column would outweigh that for its cells
_STRAY_QUOTE = "line {} has a quotation mark that is not closed in its cell; if it is a letter, pass --no-quotes"


class Text:
    """A text file, its first lines that are not empty, and its delimiter."""

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request = path, request
        self._unpadded: bytes | None = None
        self._is_checked = False
        self.head = list(islice(filter(str.strip, self._lines(request.skip_lines)), _HEAD_LINES))
        if not self.head:
            raise ValueError("the file has no rows")
        # The sniffer needs lines that agree. Titles and totals lie at the ends, and a triangle's lines all differ.
        text = re.sub(r'(?<![^\s;,|])"(?:[^"]|"")*"|\[[^\[\]\t\n]*\]|["\']', "_", "".join(self.head))
        lines = re.split(r" *[\r\n]+ *", text.strip("\r\n "))
        later = lines[len(lines) // 2 :]
        sample = max(later, key=len) if request.metric == "precomputed" else "\n".join(later[:3])
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_DELIMITERS)
        self.delimiter = request.delimiter or ("," if "," in sample and "\t" not in sample else "\t")
        with suppress(csv.Error):  # one column has no delimiter to find
            self.delimiter = request.delimiter or sniffer.sniff(re.sub(" +", " ", sample), _DELIMITERS).delimiter

    def stream(self) -> Any:
        """The file as UTF-8."""
        if self._unpadded is not None:
            return pa.BufferReader(self._unpadded)
        compression = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(self.path.suffix.lower())
        unpacked = pa.input_stream(pa.OSFile(bytes(self.path)), compression=compression)
        return pa.transcoding_input_stream(unpacked, self.request.encoding, "utf-8")

    def _lines(self, skip: int | None) -> Iterator[str]:
        with io.TextIOWrapper(self.stream(), "utf-8-sig", newline="") as text:
            yield from islice(text, skip, None)

    def records(self, after: int = 0, strict: bool = False) -> Iterator[Record]:
        """The rows below a line that are not empty. It is slow: for the first rows, triangles, and placing an error."""
        csv.field_size_limit(2**30)
        quoting: Any = csv.QUOTE_MINIMAL if self.request.quotes else csv.QUOTE_NONE
        last = skip = after or self.request.skip_lines or 0
        reader = csv.reader(self._lines(skip), delimiter=self.delimiter, strict=strict, quoting=quoting)
        try:
            for cells in reader:
                first, last = last + 1, skip + reader.line_num
                if any(map(str.strip, cells)):
                    yield Record(first, last, cells)
        except csv.Error:
            raise ValueError(_STRAY_QUOTE.format(last + 1)) from None

    def source(self) -> Source:
        if self.delimiter == " " != self.request.delimiter and any(
            "  " in line and '"' not in line for line in self.head
        ):
            self._unpadded = re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", self.stream().read())  # of aligned columns
        head = list(islice(self.records(), sample_size(self.head[-1].count(self.delimiter) + 1) + _HEAD_LINES // 4))
        self.layout = layout = find_layout(head, self.delimiter, self.request)
        self.sample = list(zip(*layout.rows, strict=True))
        source = Source(layout.names, lambda count: [cells[:count] for cells in self.sample], self._read, self._place)
        return replace(source, decimal=layout.decimal, notes=layout.notes)

    def _place(self, row: int) -> str:
        return f"line {next(islice(self.records(self.layout.lines_above), row, None)).first_line}"

    def _read(self, wanted: list[int], numbers: list[int]) -> tuple[int, Iterator[Any]]:
        """Parses a few blocks at a time, in pieces that end at a line's end outside quotation marks."""
        length = max(len(row) + sum(map(len, row)) for row in self.layout.rows)
        threads = thread_count(self.request.threads)
        size = min(max(_BLOCK_BYTES, _BLOCK_LINES * length), 2**26) * threads
        pa.set_cpu_count(threads)

        def batches(skip: int) -> Iterator[Any]:
            with io.BufferedReader(self.stream()) as file:
                while (parts := [file.read(size), file.readline()])[0]:
                    marks = sum(int(np.count_nonzero(np.frombuffer(part, np.uint8) == ord('"'))) for part in parts)
                    while self.request.quotes and marks % 2 and len(parts) < _QUOTED_LINES:
                        parts.append(file.readline())
                        marks += parts[-1].count(b'"')
                    yield from self._table(b"".join(parts), skip, wanted, numbers).select(wanted).to_batches()
                    skip = 0

        return 2 * self.path.stat().st_size // length, batches(self.layout.lines_above)

    def _table(self, piece: bytes, skip: int, wanted: list[int], numbers: list[int]) -> Any:
        """Wherever Arrow's result is suspect, the slow ``_check`` names the line or clears it."""
        table, (names, header, *_) = None, self.layout
        with suppress(pa.ArrowInvalid):
            table = self._parse(piece, skip, numbers) if numbers else None
        if table is None:  # as text, which is slower for numbers, empty rows can be dropped and a bad cell named
            try:
                table = self._parse(piece, skip, [])
            except pa.ArrowInvalid:
                self._check()
                raise
            if (is_empty := _rows_of(table, [""] * len(names))).any():
                self.layout.notes.append("skipped empty rows")
                table = table.filter(pa.array(~is_empty))
        others = {*range(len(names))} - {*wanted[1:-1], *numbers}
        may_repeat = header and len(numbers) < len(names) and max(header, key=len).encode() in piece
        is_repeated = may_repeat and _rows_of(table, header).any()
        if is_repeated or (b'"' in piece and any(_has(table.column(at), r"[\r\n]") for at in others)):
            self._check()
        # Numbers may follow a start of empty cells, or of words such as "not measured".
        is_picked = self.request.columns or self.request.ignore or self.request.id_column or self.request.keep
        for at in others if numbers and not is_picked else ():
            is_plain = len({*self.sample[at]}) <= 2 and not any(is_number(cell.strip()) for cell in self.sample[at])
            if is_plain and _has(table.column(at), r"^[-+\s]*[\d.,]+\s*$"):
                raise ValueError(f"column {names[at] or at + 1} has numbers, but none at first; --ignore it, or fix it")
        return table

    def _parse(self, piece: bytes, skip: int, numbers: list[int]) -> Any:
        names, delimiter = [str(at) for at in range(len(self.sample))], self.delimiter
        block = min(max(len(piece) // pa.cpu_count() + 1, 2**21), 2**30)  # leaves no small last block
        kinds = dict.fromkeys(names, pa.string()) | {names[at]: pa.float64() for at in numbers}
        return pyarrow.csv.read_csv(
            pa.BufferReader(piece),
            pyarrow.csv.ReadOptions(block_size=block, skip_rows=skip, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=self.request.quotes and '"',
                newlines_in_values=not numbers,  # slower, and without it such a cell is either read or an error
                invalid_row_handler=lambda row: "error" if row.text.replace(delimiter, "").strip() else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=kinds, null_values=[], decimal_point=self.layout.decimal),
        )

    def _check(self) -> None:
        width = len(self.sample)
        for record in () if self._is_checked else self.records(self.layout.lines_above, strict=True):
            if len(record.cells) != width:
                raise ValueError(ragged(record, width))
            if [cell.strip() for cell in record.cells] == self.layout.header:
                raise ValueError(f"line {record.first_line} repeats the header, as where files were joined; delete it")
            lines = self.delimiter.join(record.cells).splitlines() if record.last_line > record.first_line else []
            if width > 1 and {line.count(self.delimiter) for line in lines} == {width - 1}:  # each is a row by itself
                raise ValueError(_STRAY_QUOTE.format(record.first_line))
        self._is_checked = True


def _rows_of(table: Any, cells: list[str]) -> Any:
    """Which rows have these cells in their columns of text, but for the spaces around them."""
    is_equal = np.ones(len(table), bool)
    for at, cell in enumerate(cells):
        if is_equal.any() and (column := table.column(at)).type == pa.string():
            found = pc.match_substring_regex(column, rf"^\s*\Q{cell}\E\s*$").cast(pa.uint8())
            is_equal &= np.from_dlpack(pa.concat_arrays(found.chunks)) > 0
    return is_equal


def _has(column: Any, pattern: str) -> bool:
    return column.type == pa.string() and bool(pc.any(pc.match_substring_regex(column, pattern)).as_py())
