"""``--previous``: labels that the command wrote before, perhaps saved again by a spreadsheet since."""

import math
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from spanlink.cli.formulas import unescaped
from spanlink.cli.reading.cells import as_text
from spanlink.cli.reading.files import PARQUET, blaming, rereadable
from spanlink.cli.reading.layout import DELIMITERS, NotText, ragged, records
from spanlink.cli.reading.names import is_total_name, listed
from spanlink.cli.reading.request import BadFile
from spanlink.runtime.compile import Array

_TITLE_LINES = 30  # at most
_LARGEST_LABEL = 2**53  # a spreadsheet keeps every whole number up to here


class Previous:
    """``key`` heads the column by which rows are matched: "id", or "row" if the tree has no ids."""

    def __init__(self, path: Path, key: str) -> None:
        self._path = path
        with blaming(path):
            if path.suffix.lower() == ".npy":
                raise BadFile("a .npy file does not say which row is which; --previous takes CSV, TSV or Parquet")
            self._columns, self._lines = _parquet(path) if path.suffix.lower() in PARQUET else _text(path, key)
            if key not in self._columns:
                raise BadFile(f"there is no column {key!r}; --previous takes labels that spanlink wrote")
        self._keys = self._columns[key]

    def match(self, names: Sequence[str]) -> Array:
        """For each earlier row, its position among the present rows' names, or -1 if it is gone."""
        position = {name: row for row, name in enumerate(names)}
        rows = np.array([position.get(key, -1) for key in self._keys], np.int64)
        with blaming(self._path):
            if len(position) < len(names):
                raise BadFile("its rows cannot be matched, as the tree's ids repeat")
            if (rows < 0).any():
                self._match_respelled(rows, names)
            if not (rows >= 0).any():
                raise BadFile("none of its rows is in the tree")
            if (counts := np.bincount(rows[rows >= 0])).max() > 1:
                again = np.flatnonzero(rows == counts.argmax())[1]
                raise BadFile(f"{self._place(again)} repeats the id {self._keys[again]!r}")
            if rows[-1] < 0 and is_total_name(self._keys[-1]):
                raise BadFile(f"{self._place(len(rows) - 1)} ({self._keys[-1]!r}) sums up the rows above it; delete it")
        return rows

    def _match_respelled(self, rows: Array, names: Sequence[str]) -> None:
        """Spaces and an escaping apostrophe change no id. Lost zeros may, and would make a row pass for a new one."""
        left = {names[row].strip(): row for row in np.setdiff1d(np.arange(len(names)), rows).tolist()}
        padded = {name.lstrip("0") or "0": name for name in left if name.isdecimal()}
        for at in np.flatnonzero(rows < 0).tolist():
            key = self._keys[at].strip()
            rows[at] = left.get(key, left.get(unescaped(key).strip(), -1))
            if rows[at] < 0 and key in padded:
                raise BadFile(
                    f"{self._place(at)} has the id {key!r} where the tree has {padded[key]!r}; a spreadsheet drops "
                    "leading zeros, so pass the file as spanlink wrote it"
                )

    def next_label(self, *headings: str) -> int:
        """A number above all that were ever used in the first of these columns that the file has."""
        counters = [f"next_{name}" for name in headings if f"next_{name}" in self._columns]
        return int(max(self.labels(*headings).max() + 1, self.labels(*counters).max() if counters else 0))

    def labels(self, *headings: str) -> Array:
        """Each earlier row's label, from the first of these columns that the file has."""
        with blaming(self._path):
            heading = next((name for name in headings if name in self._columns), None)
            if heading is None:
                raise BadFile(
                    f"there is no column {headings[-1]!r}, only {listed(list(self._columns))}; "
                    "--previous needs the same cuts as before"
                )
            cells = self._columns[heading]
            labels = np.array(list(map(_number, cells)))
            is_label = (labels == np.floor(labels)) & (labels >= -1) & (labels <= _LARGEST_LABEL)
            if not is_label.all():
                at = int(is_label.argmin())
                raise BadFile(f"{self._place(at)}, column {heading}: {cells[at][:60]!r} is not a cluster's number")
        return labels.astype(np.int64)

    def _place(self, at: int) -> str:
        return f"line {self._lines[at]}" if self._lines else f"row {at} (from 0)"


def _number(cell: str) -> float:
    """Three digits after a point may be thousands."""
    try:
        return math.nan if len(cell.strip().partition(".")[2]) == 3 else float(cell)
    except ValueError:
        return math.nan


def _parquet(path: Path) -> tuple[dict[str, list[str]], list[int]]:
    with pa.OSFile(bytes(path)) as source:
        table = ParquetFile(source).read()
    return {name.lower(): as_text(table[name]) for name in table.column_names}, []


def _text(path: Path, key: str) -> tuple[dict[str, list[str]], list[int]]:
    """The columns, and each row's line. The header is the first line that holds the key, under any delimiter."""
    path = rereadable(path)
    try:
        for delimiter in DELIMITERS.strip(" "):
            for header in islice(records(path, "utf-8", delimiter, 0), _TITLE_LINES):
                headings = ["_".join(cell.lower().split()) for cell in header.cells]
                if key in headings and len(headings) > 1:
                    return _below(path, delimiter, header.last_line, headings)
    except NotText:
        raise BadFile("the file is not UTF-8 text; save it as that") from None
    return {}, []


def _below(path: Path, delimiter: str, skip: int, headings: list[str]) -> tuple[dict[str, list[str]], list[int]]:
    cells, lines = [], []
    for record in records(path, "utf-8", delimiter, skip):
        if len(record.cells) != len(headings):
            raise BadFile(ragged(record, len(headings)))
        cells += record.cells
        lines.append(record.first_line)
    return {name: cells[at :: len(headings)] for at, name in enumerate(headings)}, lines
