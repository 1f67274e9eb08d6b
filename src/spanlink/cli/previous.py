"""``--previous``: labels that the command wrote before, perhaps saved again by a spreadsheet since."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np

from spanlink.cli.formulas import unescaped
from spanlink.runtime.compile import Array
from spanlink.tables.cells import as_text
from spanlink.tables.columns import listed
from spanlink.tables.files import blaming, open_file
from spanlink.tables.gather import TOTALS
from spanlink.tables.request import Request, Source

_LARGEST_LABEL = 2**53  # a spreadsheet keeps every whole number up to here


class Previous:
    """``key`` heads the column by which rows are matched: "id", or "row" if the tree has no ids."""

    def __init__(self, path: Path, key: str) -> None:
        self._path = path
        with blaming(path):
            stack = click.get_current_context().with_resource(ExitStack())
            source = open_file(path, Request(header=True, decimal="."), stack)
            names = [name.lower().replace(" ", "_") for name in getattr(source, "names", [])]
            if not isinstance(source, Source) or key not in names:
                raise ValueError(f"there is no column {key!r}; --previous takes a table of labels that spanlink wrote")
            batches, self._place = list(source.read(list(range(len(names))), [])[1]), source.place
        self._columns = {name: [batch.column(at) for batch in batches] for at, name in enumerate(names)}
        self._keys = as_text(self._columns[key])

    def match(self, names: Sequence[str]) -> Array:
        """For each earlier row, its position among the present rows' names, or -1 if it is gone."""
        position = {name: row for row, name in enumerate(names)}
        rows = np.array([position.get(key, -1) for key in self._keys], np.int64)
        with blaming(self._path):
            if len(position) < len(names):
                raise ValueError("its rows cannot be matched, as the tree's ids repeat")
            if (rows < 0).any():
                self._match_respelled(rows, names)
            if not (rows >= 0).any():
                raise ValueError("none of its rows is in the tree")
            if (counts := np.bincount(rows[rows >= 0])).max() > 1:
                again = np.flatnonzero(rows == counts.argmax())[1]
                raise ValueError(f"{self._place(again)} repeats the id {self._keys[again]!r}")
            if rows[-1] < 0 and self._keys[-1].strip().lower() in TOTALS:
                raise ValueError(
                    f"{self._place(len(rows) - 1)} ({self._keys[-1]!r}) sums up the rows above it; delete it"
                )
        return rows

    def _match_respelled(self, rows: Array, names: Sequence[str]) -> None:
        """Spaces and an escaping apostrophe change no id. Lost zeros may, and would make a row pass for a new one."""
        left = {names[row].strip(): row for row in np.setdiff1d(np.arange(len(names)), rows).tolist()}
        padded = {name.lstrip("0") or "0": name for name in left if name.isdecimal()}
        for at in np.flatnonzero(rows < 0).tolist():
            key = self._keys[at].strip()
            rows[at] = left.get(key, left.get(unescaped(key).strip(), -1))
            if rows[at] < 0 and key in padded:
                raise ValueError(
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
                raise ValueError(
                    f"there is no column {headings[-1]!r}, only {listed(list(self._columns))}; "
                    "--previous needs the same cuts as before"
                )
            cells = as_text(self._columns[heading])
            labels = np.array(list(map(_number, cells)))
            is_label = (labels == np.floor(labels)) & (labels >= -1) & (labels <= _LARGEST_LABEL)
            if not is_label.all():
                at = int(is_label.argmin())
                raise ValueError(f"{self._place(at)}, column {heading}: {cells[at][:60]!r} is not a cluster's number")
        return labels.astype(np.int64)


def _number(cell: str) -> float:
    """Three digits after a point may be thousands."""
    try:
        return math.nan if len(cell.strip().partition(".")[2]) == 3 else float(cell)
    except ValueError:
        return math.nan
