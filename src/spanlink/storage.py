"""A hierarchy as one file: an uncompressed ZIP archive of JSON and plain arrays. See docs/file-format.md."""

import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from spanlink.fitted import Fitted
from spanlink.runtime.arguments import whole_number
from spanlink.runtime.compile import Array
from spanlink.space.validation import MAX_ROWS
from spanlink.tree.dendrogram import merges

FORMAT, VERSION = "spanlink tree", 1
_PLAIN = {"n_rows": int, "metric": str, "min_samples": int, "algorithm": str, "checksum": str, "metric_options": dict}
_HEIGHTS = ("exact_above", "exact_below", "max_distance")  # written as text, since JSON has no infinity
# All that the zipfile, json and numpy modules raise on bad bytes. OSError is a seek to a damaged offset.
_DAMAGE = (zipfile.BadZipFile, EOFError, KeyError, OSError, OverflowError, RuntimeError, TypeError, ValueError)


@contextmanager
def writing_to(name: str | os.PathLike[str]) -> Iterator[None]:
    """An error of the system, such as a full disk, names this file."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise OSError(f"cannot write to {os.fspath(name)}: {error}") from None
        raise OSError(error.errno, error.strerror, os.fspath(name)) from None


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the path's place, and its permissions, only once it is whole and on the disk."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write to {os.fspath(path)}: it is not a regular file")
    draft = target.with_name(f".spanlink-{secrets.token_hex(8)}.tmp")
    with writing_to(path):
        file = draft.open("xb")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_tree(tree: Fitted, path: str | os.PathLike[str]) -> None:
    header = {"format": FORMAT, "version": VERSION, "has_ids": tree.ids is not None}
    header |= {name: getattr(tree, name) for name in _PLAIN}
    header |= {name: repr(float(getattr(tree, name))) for name in _HEIGHTS}
    members = {
        "header.json": json.dumps(header, indent=1).encode(),
        "edges.bin": tree.edges.astype("<i4").tobytes(),
        "heights.bin": tree.heights.astype("<f8").tobytes(),
    }
    if tree.ids is not None:
        members["ids.json"] = json.dumps(tree.ids.tolist()).encode()
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # undated, so that equal trees give equal bytes


def read_tree(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The checked fields of a saved hierarchy."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            header = json.loads(_read(archive, "header.json"))
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            version = whole_number("its version", header["version"], 1)
            if version <= VERSION:
                return _fields(archive, header)
        except _DAMAGE as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error) or "it ends too soon"
            raise ValueError(f"{os.fspath(path)} is damaged, or is not a spanlink tree: {cause}") from None
    raise ValueError(
        f"{os.fspath(path)} is in version {version} of the file format, and this spanlink reads up to version "
        f"{VERSION}; upgrade spanlink"
    )


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """A member, checked against its CRC. As none is compressed, none can be larger than the file."""
    if name not in archive.namelist():
        raise KeyError(name)
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    return archive.read(name)


def _fields(archive: zipfile.ZipFile, header: dict[str, Any]) -> dict[str, Any]:
    for name, kind in (_PLAIN | dict.fromkeys(_HEIGHTS, str) | {"has_ids": bool}).items():
        if type(header[name]) is not kind:
            raise ValueError(f"{name} is {header[name]!r}")
    fields: dict[str, Any] = {name: header[name] for name in _PLAIN}
    fields |= {name: float(header[name]) for name in _HEIGHTS}
    size = whole_number("n_rows", fields["n_rows"], 1, MAX_ROWS)
    whole_number("min_samples", fields["min_samples"], 1, size)
    if not (fields["exact_above"] >= 0 and fields["max_distance"] >= 0) or math.isnan(fields["exact_below"]):
        raise ValueError("its proven heights are out of range")

    edges = np.frombuffer(_read(archive, "edges.bin"), "<i4").astype(np.int64).reshape(-1, 2)
    heights = np.frombuffer(_read(archive, "heights.bin"), "<f8").astype(np.float64)
    _check_forest(edges, heights, size, fields["max_distance"])
    if header["has_ids"]:
        ids = json.loads(_read(archive, "ids.json"))
        if not isinstance(ids, list) or len(ids) != size or set(map(type, ids)) != {str}:
            raise ValueError("its ids are not one text for each row")
        fields["ids"] = np.array(ids, np.dtypes.StringDType())
    return fields | {"edges": edges, "heights": heights}


def _check_forest(edges: Array, heights: Array, size: int, max_distance: float) -> None:
    if len(edges) != len(heights):
        raise ValueError(f"it has {len(edges):,} edges and {len(heights):,} heights")
    if not (np.isfinite(heights).all() and (np.diff(heights, prepend=0) >= 0).all()):
        raise ValueError("its heights are not finite and ascending")
    if heights.max(initial=0) > max_distance:
        raise ValueError("its heights pass its max_distance")
    if not ((edges[:, 0] >= 0) & (edges[:, 0] < edges[:, 1]) & (edges[:, 1] < size)).all():
        raise ValueError("its edges are not ascending pairs of its rows")
    if size > edges.size:  # the check needs memory for the rows that have an edge, however many the header claims
        rows, numbers = np.unique(edges, return_inverse=True)
        edges, size = numbers.reshape(-1, 2), len(rows)
    merges(edges, size)
