"""Results on their way out: to stdout, or to a file that appears whole or not at all."""

import csv
import gzip
import io
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import click
import numpy as np

from spanlink.cli.formulas import escaped, formula_starts
from spanlink.runtime.compile import Array
from spanlink.storage import replacing, writing_to
from spanlink.tables.files import BINARY, PARQUET, extension, is_tree

Table = dict[str, Array]

_BLOCK_ROWS = 2**16  # turned into Python objects at a time
_BINARY = (".npy", *PARQUET)
_PICTURES = (".png", ".svg", ".pdf")


def is_stdout(path: Path | None) -> bool:
    return path is None or str(path) in ("-", "/dev/stdout")


def check_outputs(inputs: Iterable[Path | None], result: Path | None = None, tree: Path | None = None) -> None:
    """Refuse, before any work is done, what could not be written, or would destroy an input or a saved tree."""
    if tree is not None and (is_stdout(tree) or _is_stream(tree)):
        raise click.UsageError(f"a tree is saved to a regular file, which {tree} is not")
    if result is not None and not _is_stream(result) and is_tree(result):
        raise click.UsageError(f"writing {result} would overwrite a saved tree; choose another name")
    taken = [path for path in inputs if path is not None]
    for path in tree, result:
        if path is None or is_stdout(path) or _is_stream(path):
            continue
        for other in taken:
            if _is_same(path, other):
                raise click.UsageError(f"writing {path} would overwrite {other}; choose another name")
        folder = path.resolve().parent
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            problem = "is read-only" if folder.is_dir() else "does not exist"
            raise click.UsageError(f"{path} cannot be written: its folder {problem}")
        taken.append(path)


def check_table_name(path: Path | None) -> None:
    """Any other extension gets CSV, which must not pass for another format."""
    kind = extension(path)
    if kind in (*BINARY, *_PICTURES, ".json", ".jsonl", ".bz2", ".zst") and kind not in _BINARY:
        raise click.UsageError(f"a table cannot be written as {kind}; name a .csv, .tsv, .parquet or .npy file")


def check_ids(ids: Iterable[str], path: Path | None, formulas: str | None) -> None:
    """No spelling in CSV is both unchanged for a program and text for a spreadsheet, so the user has to choose."""
    is_formula = formula_starts(_delimiter(path)).search
    if formulas is None and extension(path) not in _BINARY and (name := next(filter(is_formula, ids), None)):
        raise click.ClickException(
            f"a spreadsheet would run {name[:40]!r} as a formula. To write such text unchanged, pass --formulas "
            "keep, or write .parquet; to put an apostrophe before it, --formulas escape"
        )


def _delimiter(path: Path | None) -> str:
    return "\t" if extension(path) in (".tsv", ".tab") else ","


def _is_stream(path: Path) -> bool:
    """A name such as /dev/stderr stays one even where the shell has redirected it to a file."""
    return path.exists() and (not path.is_file() or str(path.parent) in ("/dev", "/dev/fd"))


def _is_same(path: Path, other: Path) -> bool:
    if str(other) == "-":
        try:
            return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
        except OSError:
            return False
    return path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve()


@contextmanager
def opened(path: Path | None) -> Iterator[Any]:
    if path is None or is_stdout(path):
        whole = io.BufferedWriter(cast(Any, sys.stdout.buffer))  # an unbuffered stdout may take only part of a write
        with writing_to("stdout"):
            try:
                yield whole
            finally:
                whole.detach().flush()
        return
    with _appending(path) if _is_stream(path) else replacing(path) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            yield packed


@contextmanager
def _appending(path: Path) -> Iterator[BinaryIO]:
    with writing_to(path), path.open("ab") as file:
        yield file


def write_table(table: Table, path: Path | None, formulas: str | None = None) -> None:
    """CSV, unless the path's extension asks for TSV, Parquet or .npy. ``formulas`` is as for ``check_ids``."""
    kind = extension(path)
    with opened(path) as file:
        if kind == ".npy":
            columns = [column for name, column in table.items() if name != "row" and column.dtype.kind != "T"]
            np.save(file, columns[0] if len(columns) == 1 else np.column_stack(columns))
        elif kind in PARQUET:
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.table({name: _arrow(column) for name, column in table.items()}), file)
        else:
            delimiter = _delimiter(path)
            _write_text(_escaped(table, delimiter) if formulas == "escape" else table, file, delimiter)


def _arrow(column: Array) -> Any:
    """A column of two dimensions holds a vector in each cell."""
    import pyarrow as pa

    if column.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])
    return pa.array(column.tolist(), pa.string()) if column.dtype.kind == "T" else column


def _escaped(table: Table, delimiter: str) -> Table:
    def texts(column: Array) -> Array:
        return np.array([escaped(name, delimiter) for name in column.tolist()], column.dtype)

    return {
        escaped(name, delimiter): texts(cells) if cells.dtype.kind == "T" else cells for name, cells in table.items()
    }


def _write_text(table: Table, file: BinaryIO, delimiter: str) -> None:
    ids = [name for column in table.values() if column.dtype.kind == "T" for name in column.tolist()]
    # By itself, the csv module quotes only the line end that it writes.
    quoting: Any = csv.QUOTE_NONNUMERIC if "\r" in "".join(ids) else csv.QUOTE_MINIMAL
    count = len(next(iter(table.values())))
    for start in range(0, max(count, 1), _BLOCK_ROWS):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=delimiter, lineterminator="\n", quoting=quoting)
        if not start:
            writer.writerow(table)
        writer.writerows(zip(*(column[start : start + _BLOCK_ROWS].tolist() for column in table.values()), strict=True))
        file.write(text.getvalue().encode())


def echo_json(facts: dict[str, Any]) -> None:
    click.echo(json.dumps(_plain(facts), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], float | dict):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
