"""Results on their way out: to stdout, or to a file that appears whole or not at all."""

import csv
import gzip
import io
import json
import math
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import click
import numpy as np

from spanlink.cli.reading.files import extension
from spanlink.kernels.compile import Array
from spanlink.storage import replacing

Table = dict[str, Array]

_BLOCK_ROWS = 2**16  # turned into Python objects at a time
_FORMULA = re.compile(r"[=@]|[-+](?![\d.]*$)")


def is_stdout(path: Path | None) -> bool:
    return path is None or str(path) in ("-", "/dev/stdout")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, what could not be written or would destroy another file of this command."""
    taken = [path for path in inputs if path is not None]
    for path in outputs:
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


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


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
        try:
            yield whole
        finally:
            whole.detach().flush()
        return
    with path.open("wb") if _is_stream(path) else replacing(path) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            yield packed


def write_table(table: Table, path: Path | None) -> None:
    """CSV, unless the path's extension asks for TSV, Parquet or .npy."""
    kind = extension(path)
    with opened(path) as file:
        if kind == ".npy":
            columns = [column for name, column in table.items() if name != "row" and column.dtype.kind != "T"]
            np.save(file, columns[0] if len(columns) == 1 else np.column_stack(columns))
        elif kind in (".parquet", ".pq"):
            import pyarrow.parquet

            plain = {name: column.tolist() if column.dtype.kind == "T" else column for name, column in table.items()}
            pyarrow.parquet.write_table(pyarrow.table(plain), file)
        else:
            _write_text(table, file, "\t" if kind in (".tsv", ".tab") else ",")


def _write_text(table: Table, file: BinaryIO, delimiter: str) -> None:
    ids = [name for column in table.values() if column.dtype.kind == "T" for name in column.tolist()]
    if formula := next(filter(_FORMULA.match, ids), None):
        warnings.warn(
            f"the id {formula[:40]!r} is written unchanged, and a spreadsheet would take it for a formula; "
            "import the column as text",
            stacklevel=1,
        )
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
    return None if isinstance(value, float) and not math.isfinite(value) else value
