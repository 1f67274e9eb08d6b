"""``--previous``: labels that the command wrote before."""

import math
from pathlib import Path

import numpy as np

from spanlink.cli.keyed import KeyedTable
from spanlink.runtime.compile import Array
from spanlink.tables.columns import listed

_LARGEST_LABEL = 2**53  # a spreadsheet keeps every whole number up to here


class Previous(KeyedTable):
    """``key`` heads the column by which rows are matched to the ``names``: "id", or "row" if the tree has no ids.

    For each earlier row, ``keys`` has its name, and ``rows`` its position in the tree or -1 if it is gone.
    """

    def __init__(self, path: Path, key: str, names: list[str]) -> None:
        super().__init__(path)
        if key not in self.headings:
            raise ValueError(f"{path}: there is no column {key!r}; --previous takes labels that spanlink wrote")
        self.keys = self.texts(key)
        self.rows = self.match(self.keys, names)

    def next_label(self, *headings: str) -> int:
        """A number above all that were ever used in the first of these columns that the file has."""
        counters = [f"next_{name}" for name in headings if f"next_{name}" in self.headings]
        return int(max(self.labels(*headings).max() + 1, self.labels(*counters).max() if counters else 0))

    def labels(self, *headings: str) -> Array:
        """Each earlier row's label, from the first of these columns that the file has."""
        heading = next((name for name in headings if name in self.headings), None)
        if heading is None:
            raise ValueError(
                f"{self.path}: there is no column {headings[-1]!r}, only {listed(self.headings)}; "
                "--previous needs the same cuts as before"
            )
        cells = self.texts(heading)
        labels = np.array(list(map(_number, cells)))
        is_label = (labels == np.floor(labels)) & (labels >= -1) & (labels <= _LARGEST_LABEL)
        if not is_label.all():
            at = int(is_label.argmin())
            raise ValueError(
                f"{self.path}: {self.place(at)}, column {heading}: {cells[at][:60]!r} is not a cluster's number"
            )
        return labels.astype(np.int64)


def _number(cell: str) -> float:
    """Three digits after a point may be thousands."""
    try:
        return math.nan if len(cell.strip().partition(".")[2]) == 3 else float(cell)
    except ValueError:
        return math.nan
