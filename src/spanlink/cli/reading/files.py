"""Picks the reader by a file's extension. Each imports its library only when it is used."""

import shutil
import sys
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np

from spanlink.cli.reading.arrays import read_hdf5, read_npy, read_npz
from spanlink.cli.reading.request import BadFile, Data, Request
from spanlink.runtime.compile import Array

_ARRAYS = {".npy": read_npy, ".npz": read_npz, ".h5": read_hdf5, ".hdf5": read_hdf5, ".hdf": read_hdf5}
PARQUET = (".parquet", ".pq")
_OTHER_PROGRAMS = (".xlsx", ".xls", ".ods", ".pkl", ".pickle", ".pt", ".mat", ".json", ".jsonl", ".feather")
_ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".7z", ".tar", ".tgz")
NOT_TEXT = (*_ARRAYS, *PARQUET, *_OTHER_PROGRAMS, *_ARCHIVES)
# What NumPy's parser of headers and the zipfile module also raise on bad bytes.
_DAMAGED_HEADER = (KeyError, OverflowError, RuntimeError, SyntaxError, TypeError, tokenize.TokenError)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one message that starts with its name."""
    try:
        yield
    except BadFile as error:
        raise click.ClickException(f"{path}: {error}") from None
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise click.ClickException(f"{path} cannot be read: {error}") from None


def extension(path: Path | None) -> str:
    """In lower case, and without .gz."""
    return "" if path is None else Path(path.name.lower().removesuffix(".gz")).suffix


def read_data(path: Path, request: Request) -> Data:
    data = _read(path, request)
    if request.degrees and isinstance(data.rows, np.ndarray) and data.rows.dtype.kind in "iuf":
        data.rows = np.radians(np.asarray(data.rows, np.float64))
    if request.packed and isinstance(data.rows, np.ndarray) and data.rows.dtype.kind == "f":
        data.rows = _as_words(data.rows)
    return data


def _as_words(rows: Array) -> Array:
    """A table's numbers arrive as floats. They are packed bits only if each is whole, and too small to be rounded."""
    if not ((rows >= 0) & (rows < 2.0**53) & (rows == np.floor(rows))).all():
        raise click.ClickException("--packed needs whole numbers from 0 to 2**53, or an array of an integer type")
    return rows.astype(np.min_scalar_type(int(rows.max(initial=0))))


def _read(path: Path, request: Request) -> Data:
    suffix = path.suffix.lower()
    with blaming(path):
        if suffix in _OTHER_PROGRAMS:
            raise BadFile(f"{suffix} files are not supported; save the data as CSV, Parquet, .npy, .npz or HDF5")
        if suffix in _ARCHIVES or (suffix == ".gz" and extension(path) in NOT_TEXT):
            raise BadFile("unpack the file first; only text is read compressed, and only as .gz")
        if path.is_file() and not path.stat().st_size:
            raise BadFile("the file is empty")
        if is_tree(path):
            raise BadFile("this is a saved tree, not data; use spanlink cut, plot, export or info on it")
        if suffix in _ARRAYS:
            try:
                return _ARRAYS[suffix](path, request)
            except _DAMAGED_HEADER as error:
                raise BadFile(f"the file is damaged: {error}") from None
        if request.dataset is not None:
            raise BadFile("--dataset is for .npz and HDF5 files; pick a table's columns with --columns")
        if suffix in PARQUET:
            from spanlink.cli.reading.parquet import read_parquet

            return read_parquet(path, request)
        from spanlink.cli.reading.text import read_text

        return read_text(rereadable(path), request)


def is_tree(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return "heights.bin" in archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        return False


def rereadable(path: Path) -> Path:
    """The path itself, or for a pipe a private copy that lasts as long as the command."""
    if str(path) != "-" and path.is_file():
        return path
    copy = Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory())) / "input"
    with copy.open("wb") as target, sys.stdin.buffer if str(path) == "-" else path.open("rb") as source:
        shutil.copyfileobj(source, target)
    return copy


def read_ids(path: Path, encoding: str) -> list[str]:
    """One id a line."""
    with blaming(path):
        return path.read_text(encoding).removeprefix("\ufeff").rstrip("\n").split("\n")
