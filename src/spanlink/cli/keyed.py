"""Tables that say something about a tree's rows, matched to them by id. A spreadsheet may have saved them."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np

from spanlink.cli.formulas import unescaped
from spanlink.hierarchy import Hierarchy
from spanlink.runtime.compile import Array
from spanlink.tables.cells import as_text
from spanlink.tables.columns import listed
from spanlink.tables.files import blaming, open_file
from spanlink.tables.gather import TOTALS
from spanlink.tables.request import Request, Source

_SAMPLED_ROWS = 1000


def plain_heading(name: str) -> str:
    return name.strip().lower().replace(" ", "_")


class KeyedTable:
    """A column is read, as text, when it is asked for. ``headings`` are as ``plain_heading`` spells them."""

    def __init__(self, path: Path, encoding: str = "utf-8") -> None:
        self.path = path
        with blaming(path):
            stack = click.get_current_context().with_resource(ExitStack())
            source = open_file(path, Request(header=True, decimal=".", encoding=encoding), stack)
            if not isinstance(source, Source):
                raise ValueError("it has no named columns; give a table with a header, such as CSV, TSV or Parquet")
        self._source, self.place, self.headings = source, source.place, list(map(plain_heading, source.names))

    def texts(self, heading: str) -> list[str]:
        with blaming(self.path):
            if self.headings.count(heading) > 1:
                raise ValueError(f"several columns are called {heading!r}; rename them")
            return as_text([batch.column(0) for batch in self._source.read([self.headings.index(heading)], [])[1]])

    def column_of(self, ids: Sequence[str]) -> str:
        """The heading of the one column that holds some of the ids."""
        with blaming(self.path):
            samples = [[str(cell).strip() for cell in cells if cell] for cells in self._source.sample(_SAMPLED_ROWS)]
        known, columns = set(ids), list(zip(self.headings, samples, strict=True))
        found = [(heading, cells) for heading, cells in columns if not known.isdisjoint(cells)]
        distinct = [heading for heading, cells in found if len(set(cells)) == len(cells)]
        headings = distinct or [heading for heading, _ in found]
        if len(headings) != 1:
            doubt = f"the columns {listed(headings)} all hold" if headings else "no column starts with any"
            raise ValueError(f"{self.path}: {doubt} ids of the tree; name the column of ids with --id-column")
        return headings[0]

    def match(self, keys: list[str], names: Sequence[str]) -> Array:
        """For each of the table's rows, its position among the tree's rows' names, or -1 if it is not there."""
        position = {name: row for row, name in enumerate(names)}
        rows = np.array([position.get(key, -1) for key in keys], np.int64)
        with blaming(self.path):
            if len(position) < len(names):
                name = next(name for row, name in enumerate(names) if position[name] != row)
                raise ValueError(f"its rows cannot be matched, as the tree's ids repeat: {name!r} is there twice")
            if (rows < 0).any():
                self._match_respelled(keys, rows, names)
            if not (rows >= 0).any():
                raise ValueError(f"none of its rows is in the tree, whose rows are called {listed(names, 4)}")
            if (counts := np.bincount(rows[rows >= 0])).max() > 1:
                again = np.flatnonzero(rows == counts.argmax())[1]
                raise ValueError(f"{self.place(again)} repeats the id {keys[again]!r}")
            if rows[-1] < 0 and keys[-1].strip().lower() in TOTALS:
                raise ValueError(f"{self.place(len(rows) - 1)} ({keys[-1]!r}) sums up the rows above it; delete it")
        return rows

    def _match_respelled(self, keys: list[str], rows: Array, names: Sequence[str]) -> None:
        """Spaces and an escaping apostrophe change no id. Lost zeros may, and would make a row pass for a new one."""
        left = {names[row].strip(): row for row in np.setdiff1d(np.arange(len(names)), rows).tolist()}
        padded = {name.lstrip("0") or "0": name for name in left if name.isdecimal()}
        for at in np.flatnonzero(rows < 0).tolist():
            key = keys[at].strip()
            rows[at] = left.get(key, left.get(unescaped(key).strip(), -1))
            if rows[at] < 0 and key in padded:
                raise ValueError(
                    f"{self.place(at)} has the id {key!r} where the tree has {padded[key]!r}; a spreadsheet drops "
                    "leading zeros, so pass the file as spanlink wrote it"
                )


class Metadata:
    """``--table``: columns for a tree's rows. Each comes from the first of the files that has it."""

    def __init__(self, tree: Hierarchy, paths: Sequence[Path], id_column: str | None, encoding: str) -> None:
        self._tree, self._tables = tree, [KeyedTable(path, encoding) for path in paths]
        self._keys = ["row"] if tree.ids is None else ["id"]
        if id_column is not None:
            self._table_with(id_column)
            self._keys.insert(0, plain_heading(id_column))

    def column(self, name: str) -> Array:
        """A text for each of the tree's rows, empty where the table has no line for it."""
        tree, table = self._tree, self._table_with(name)
        cells = np.array([cell.strip() for cell in table.texts(plain_heading(name))], object)
        key = next((key for key in self._keys if key in table.headings), None)
        if key is None and tree.ids is None:
            if len(cells) != tree.n_rows:
                raise ValueError(f"{table.path} has {len(cells):,} rows, but the tree has {tree.n_rows:,} and no ids")
            return cells
        names = row_names(tree)
        keys = table.texts(key or table.column_of(names))
        if keys == names:  # even if they repeat
            return cells
        rows, column = table.match(keys, names), np.full(tree.n_rows, "", object)
        column[rows[rows >= 0]] = cells[rows >= 0]
        if lacking := [names[row] for row in np.setdiff1d(np.arange(tree.n_rows), rows)]:
            warnings.warn(f"{table.path} lacks {len(lacking):,} of the tree's rows: {listed(lacking)}", stacklevel=1)
        return column

    def _table_with(self, name: str) -> KeyedTable:
        if not self._tables:
            raise click.UsageError(f"name the file that has the column {name!r} with --table")
        for table in self._tables:
            if plain_heading(name) in table.headings:
                return table
        known = [heading for table in self._tables for heading in table.headings]
        raise ValueError(f"no --table has a column {name!r}; the columns are {listed(known, 20)}")


def row_names(tree: Hierarchy) -> list[str]:
    return list(map(str, range(tree.n_rows))) if tree.ids is None else tree.ids.tolist()
