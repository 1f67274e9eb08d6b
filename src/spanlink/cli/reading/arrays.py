"""Files of arrays: .npy, .npz (SciPy's sparse ones too) and HDF5 (ann-benchmarks' layouts too)."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from spanlink.cli.reading.names import find_column, is_id_name, listed, matching
from spanlink.cli.reading.request import BadFile, Data, Request
from spanlink.runtime.compile import Array

Shapes = dict[str, tuple[int, ...]]

_ANN_METRICS = {"euclidean": "euclidean", "angular": "cosine", "hamming": "hamming", "jaccard": "jaccard"}
_COUNTED_ROWS = 1000  # checked for a column of row numbers; a memory map is not read further for it


def read_npy(path: Path, request: Request) -> Data:
    if request.dataset is not None:
        raise BadFile("a .npy file holds one array, so --dataset does not apply")
    return _pick_columns(Data(np.lib.format.open_memmap(path, mode="r")), request, request.id_column)


def read_npz(path: Path, request: Request) -> Data:
    with zipfile.ZipFile(path) as archive:
        shapes = {name[:-4]: _shape(archive, name) for name in archive.namelist() if name.endswith(".npy")}
    if {"format", "shape", "data"} <= shapes.keys():
        from scipy.sparse import load_npz

        if request.id_column or request.columns or request.ignore:
            raise BadFile("columns cannot be picked from a sparse matrix; name its rows with --ids FILE")
        return Data(load_npz(path).tocsr())
    with np.load(path) as arrays:
        return _pick_arrays(shapes, arrays.__getitem__, request)


def read_hdf5(path: Path, request: Request) -> Data:
    try:
        import h5py
    except ImportError:
        raise BadFile("reading HDF5 needs h5py: install spanlink with its files extra") from None
    shapes: Shapes = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape:
            shapes[name] = item.shape

    with h5py.File(path, "r") as file:
        file.visititems(note)
        part = request.dataset or "train"
        if _text(file.attrs.get("type")) == "sparse" and {part, f"size_{part}"} <= shapes.keys():
            data = Data(_sets(file[part][()], file[f"size_{part}"][()]), notes=[f"read the sets in {part!r}"])
        else:
            data = _pick_arrays(shapes, lambda name: file[name][()], request)
        data.metric = _ANN_METRICS.get(_text(file.attrs.get("distance")))
    return data


def _shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(name) as member:
        is_first_version = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        return read(member)[0]


def _sets(members: Array, sizes: Array) -> Any:
    """ann-benchmarks stores sets as their members, end to end, and their sizes."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(members), bool), members, np.concatenate([[0], np.cumsum(sizes)])))


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def _pick_arrays(shapes: Shapes, load: Callable[[str], Array], request: Request) -> Data:
    """The rows are the only table or else the one called "train". The ids are the list that is named like ids."""
    tables = [name for name, shape in shapes.items() if len(shape) == 2] or list(shapes)
    name = (request.dataset or "").lstrip("/") or (tables[0] if len(tables) == 1 else "train")
    if name not in shapes:
        held = listed([f"{key} {shape}" for key, shape in shapes.items()]) or "no array"
        problem = f"there is no array {name!r}" if request.dataset else "say which array to cluster with --dataset"
        raise BadFile(f"{problem}; the file holds {held}")
    data = Data(load(name), notes=[f"read the array {name!r}"])
    lists = [key for key, shape in shapes.items() if key != name and shape == shapes[name][:1]]
    if request.id_column in shapes:
        data.id_column = request.id_column
    elif request.id_column is None and not request.no_id:
        data.id_column = next(filter(is_id_name, lists), None)
    if data.id_column is None:
        return _pick_columns(data, request, request.id_column)
    data.ids = [_text(value) for value in np.ravel(load(data.id_column)).tolist()]
    return _pick_columns(data, request, None)


def _pick_columns(data: Data, request: Request, id_column: str | None) -> Data:
    """An array's columns go by their positions, from 1. All of them are features, unless the user says otherwise."""
    rows = data.rows
    if rows.ndim != 2:
        if id_column or request.columns or request.ignore:
            raise BadFile(f"columns cannot be picked from an array of shape {rows.shape}")
        return data
    if not (id_column or request.columns or request.ignore):
        if not request.no_id and request.metric != "precomputed" and _starts_with_row_numbers(rows):
            raise BadFile(
                "column 1 numbers the rows, like an id. If it is the id, pass --id-column 1; to cluster on it, --no-id"
            )
        return data
    names = [str(position + 1) for position in range(rows.shape[1])]
    features = set(matching(names, request.columns or ["*"])) - set(matching(names, request.ignore))
    if id_column is not None:
        position = find_column(names, id_column)
        data.id_column, data.ids = names[position], [_text(value) for value in rows[:, position].tolist()]
        features.discard(position)
    data.columns = [names[position] for position in sorted(features)]
    data.rows = np.take(np.asarray(rows), sorted(features), axis=1)
    return data


def _starts_with_row_numbers(rows: Array) -> bool:
    if rows.dtype.kind not in "iuf" or len(rows) < 4 or rows.shape[1] < 2:
        return False
    first = rows[:_COUNTED_ROWS, 0]
    return bool(np.isfinite(first).all() and (first[1:] == first[:-1] + 1).all())
