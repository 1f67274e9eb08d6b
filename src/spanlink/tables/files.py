"""From paths to data. A file's first bytes pick its reader, which imports its library only when it is used."""

import re
import shutil
import sys
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spanlink.runtime.errors import InputError, Message
from spanlink.tables import arrays
from spanlink.tables.columns import listed
from spanlink.tables.request import Data, Request, Source

PARQUET = (".parquet", ".pq")
_COMPRESSED = (".gz", ".bz2", ".zst")
_ARRAYS = {".npy": arrays.read_npy, ".npz": arrays.read_npz, **dict.fromkeys(arrays.VECS, arrays.read_vecs)}
_ARRAYS |= dict.fromkeys((".h5", ".hdf5", ".hdf", ".h5ad"), arrays.read_hdf5)
_MARKS = {b"\x93NUMPY": ".npy", b"\x89HDF": ".h5", b"PAR1": ".pq", b"ARROW1": ".arrow", b"\xff" * 4: ".arrow"}
# MATLAB's and loom's files are HDF5, but hold their arrays transposed.
_OTHERS = (".xlsx", ".xls", ".ods", ".pkl", ".pickle", ".pt", ".mat", ".loom", ".zip", ".xz", ".7z", ".tar", ".tgz")
BINARY = (*_ARRAYS, *PARQUET, ".arrow", ".feather", *_OTHERS)
# All that Arrow, NumPy, h5py and the zipfile module raise on bad bytes.
_DAMAGE = (ValueError, OSError, EOFError, LookupError, OverflowError, RuntimeError, SyntaxError, TypeError)


def extension(path: Path | None) -> str:
    """In lower case, and without .gz."""
    return "" if path is None else Path(path.name.lower().removesuffix(".gz")).suffix


def is_tree(path: Path) -> bool:
    with suppress(zipfile.BadZipFile, NotImplementedError, OSError, UnicodeError), zipfile.ZipFile(path) as archive:
        return "heights.bin" in archive.namelist()
    return False


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a file into one message that starts with its name."""
    try:
        yield
    except UnicodeError:
        advice = "name its encoding, such as --encoding cp1252 or --encoding utf-16"
        raise InputError(f"{path}: the text is not in UTF-8, or in the encoding that was named; {advice}") from None
    except (*_DAMAGE, tokenize.TokenError, zipfile.BadZipFile, zlib.error) as error:
        lead = f"{path}: " if type(error) in (ValueError, InputError) else f"{path} cannot be read: "
        raise InputError(lead, *(error.parts if isinstance(error, Message) else [str(error)])) from None


def data_files(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for the files in and below it, in the order of their numbers, less the notes beside the data."""
    files = []
    for path in paths:
        inside = [file for file in path.rglob("*") if not re.search(r"(^|/)[._]", file.relative_to(path).as_posix())]
        inside = [file for file in inside if file.is_file() and file.suffix not in (".md", ".yaml", ".yml")]
        inside = [file for file in inside if file.suffix != ".json"] or inside
        if path.is_dir() and (len({*map(extension, inside)}) != 1 or (path / "_delta_log").exists()):
            held = listed([file.name for file in inside]) or "no file"
            raise ValueError(f"{path} is not plainly the parts of one table: it holds {held}; name the files to read")
        files += sorted(inside, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file))) or [path]
    return files


def open_file(path: Path, request: Request, stack: ExitStack) -> Source | Data:
    """A pipe is copied to a private file, which lasts as long as the stack."""
    if str(path) == "-" or not path.is_file():
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as source:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"
            with path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
    with path.open("rb") as file:
        start, suffix = file.read(4096), path.suffix.lower()
    if not start or is_tree(path):
        raise ValueError("this is a saved tree; use spanlink cut, plot or info on it" if start else "the file is empty")
    kind = suffix if suffix in BINARY else next((kind for mark, kind in _MARKS.items() if start.startswith(mark)), "")
    is_text = suffix in _COMPRESSED or request.encoding != "utf-8" or start[:2] in (b"\xff\xfe", b"\xfe\xff")
    is_binary = not (kind or is_text) and len(re.findall(rb"[\0-\x08\x0e-\x1a]", start)) > 2 + len(start) // 100
    if is_binary or kind in _OTHERS or (suffix in _COMPRESSED and Path(path.stem).suffix.lower() in BINARY):
        raise ValueError("this binary format is not read; unpack the file, or save it as CSV, Parquet, .npy or HDF5")
    if request.dataset is not None and _ARRAYS.get(kind) not in (arrays.read_npz, arrays.read_hdf5):
        raise ValueError("--dataset is for .npz and HDF5 files; pick a table's columns with --columns")
    if kind in _ARRAYS:
        return _ARRAYS[kind](path, request)
    from spanlink.tables import formats

    read = formats.read_parquet if kind in PARQUET else formats.read_arrow if kind else formats.read_text
    return read(path, request)


def read_data(paths: Sequence[Path], request: Request, stack: ExitStack) -> Data:
    """Files and folders as one table. ``Data.place`` works, also for a pipe, until the stack is closed."""
    files, parts = data_files(paths), list[Any]()
    for path in files:
        with blaming(path):
            parts.append(open_file(path, request, stack))
    with blaming(listed(list(map(str, paths)), 4)):
        if all(isinstance(part, Source) for part in parts):
            from spanlink.tables.gather import read_table
            from spanlink.tables.parts import aligned

            for path, part in zip(files, parts, strict=True) if files[1:] else ():
                part.place = partial(lambda path, place, row: f"{path}, {place(row)}", path, part.place)
            data = read_table(aligned(parts), request)
        else:
            data = _joined(parts, request) if parts[1:] else parts[0]
        if request.keep and not data.kept:
            raise ValueError("--keep takes the columns of a table that has a line for each row, which this is not")
    data.notes += [f"read {len(files):,} files as one table: {listed(list(map(str, files)), 4)}"] * bool(files[1:])
    if request.degrees and isinstance(data.rows, np.ndarray) and data.rows.dtype.kind in "iuf":
        data.rows = np.radians(np.asarray(data.rows, np.float64))
    if request.metric_options.get("packed") and isinstance(rows := data.rows, np.ndarray) and rows.dtype.kind == "f":
        if not ((rows >= 0) & (rows < 2.0**53) & (rows == np.floor(rows))).all():  # a table's numbers arrive as floats
            raise ValueError("--packed needs whole numbers from 0 to 2**53, or an array of an integer type")
        data.rows = rows.astype(np.min_scalar_type(int(rows.max(initial=0))))
    return data


def _joined(parts: list[Any], request: Request) -> Data:
    are_dense = all(isinstance(getattr(part, "rows", None), np.ndarray) for part in parts)
    are_alike = are_dense and len({(part.rows.shape[1:], not part.ids) for part in parts}) == 1
    if not are_alike or request.metric == "precomputed":
        raise ValueError("several files must be all tables, or all dense arrays of one width, with or without ids")
    parts[0].ids = parts[0].ids and [name for part in parts for name in part.ids]
    parts[0].rows = np.concatenate([np.asarray(part.rows) for part in parts])
    return parts[0]
