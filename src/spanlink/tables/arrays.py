"""Files of arrays: .npy, .npz (SciPy's sparse ones too), HDF5 (AnnData and ann-benchmarks too) and .fvecs."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from spanlink.tables.columns import Column, find_column, heading_kind, listed, matching
from spanlink.tables.request import Data, Request

Shapes = dict[str, tuple[int, ...]]

VECS = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
_ANN_METRICS = {"euclidean": "euclidean", "angular": "cosine", "hamming": "hamming", "jaccard": "jaccard"}


def read_npy(path: Path, request: Request) -> Data:
    return _pick_columns(Data(np.lib.format.open_memmap(path, mode="r")), request)


def read_vecs(path: Path, request: Request) -> Data:
    """Each row is its length, in four bytes, and then its values."""
    item, width = np.dtype(VECS[path.suffix.lower()]), int(np.fromfile(path, "<i4", 1).sum())
    if width > 0 and not path.stat().st_size % (4 + width * item.itemsize):
        records = np.asarray(np.memmap(path, [("width", "<i4"), ("row", item, (width,))], "r"))
        if (records["width"] == width).all():
            return _pick_columns(Data(records["row"]), request)
    raise ValueError(f"the file is cut short, or its rows do not all have the first one's length of {width:,}")


def read_npz(path: Path, request: Request) -> Data:
    def shape(name: str) -> tuple[int, ...]:
        with archive.open(name) as member:
            is_first = np.lib.format.read_magic(member) == (1, 0)
            return (np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0)(member)[0]

    with zipfile.ZipFile(path) as archive:
        shapes = {name[:-4]: shape(name) for name in archive.namelist() if name.endswith(".npy")}
    if {"format", "shape", "data"} <= shapes.keys():
        from scipy.sparse import load_npz

        return _pick_columns(Data(load_npz(path).tocsr()), request)
    with np.load(path) as arrays:
        return _pick_arrays(shapes, arrays.__getitem__, request)


def read_hdf5(path: Path, request: Request) -> Data:
    try:
        import h5py
    except ImportError:
        raise ValueError("reading HDF5 needs h5py: install spanlink with its files extra") from None
    from scipy import sparse

    def load(name: str) -> Any:
        if (item := file.get(name)) is None:
            raise ValueError(f"{name!r} is a link to an array that cannot be found")
        if _text(file.attrs.get("type")) == "sparse" and f"size_{name}" in file:  # ann-benchmarks' sets, end to end
            return sparse.csr_array((np.ones(len(item), bool), item[()], np.append(0, np.cumsum(file[f"size_{name}"]))))
        if isinstance(item, h5py.Dataset):
            return item[()]
        kind = sparse.csc_array if "csc" in _text(item.attrs.get("encoding-type")) else sparse.csr_array
        return kind(tuple(item[part][()] for part in ("data", "indices", "indptr")), shapes[name]).tocsr()

    with h5py.File(path, "r") as file:
        links: list[str] = []
        file.visit_links(links.append)
        items = {name: file.get(name) for name in links}  # None for a broken link, which must not go unseen
        shapes = {
            name: getattr(item, "shape", (0, 0)) for name, item in items.items() if not isinstance(item, h5py.Group)
        }
        shapes |= {
            name: tuple(item.attrs["shape"].tolist()) for name, item in items.items() if item and "shape" in item.attrs
        }
        index = "obs/" + _text(file["obs"].attrs.get("_index")) if "obs" in file else ""
        index = next((name for name in (index, f"{index}/values") if name in shapes), "")
        main = "X" if index or path.suffix.lower() == ".h5ad" else "train"
        data = _pick_arrays({name: shape for name, shape in shapes.items() if shape}, load, request, main, index)
        data.metric = _ANN_METRICS.get(_text(file.attrs.get("distance")))
    return data


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def _pick_arrays(
    shapes: Shapes, load: Callable[[str], Any], request: Request, main: str = "train", index: str = ""
) -> Data:
    """The rows are the only table, or else the ``main`` one. The ids are the ``index``, or a list named like ids."""
    tables = [name for name, shape in shapes.items() if len(shape) == 2] or list(shapes)
    name = (request.dataset or "").lstrip("/") or (tables[0] if len(tables) == 1 else main)
    if name not in shapes:
        held = listed([f"{key} {shapes[key]}" for key in tables], 20) or "no array"
        problem = f"there is no array {name!r}" if request.dataset else "say which array to cluster with --dataset"
        raise ValueError(f"{problem}; the file holds {held}")
    data = Data(load(name), notes=[f"read the array {name!r}"])
    lists = [key for key in (index, *shapes) if key != name and shapes.get(key) == data.rows.shape[:1]]
    named = (key for key in lists if (key == index or heading_kind(key) in ("id", "name")) and not request.no_id)
    if (key := request.id_column or next(named, None)) in shapes:
        data.id_column, data.ids = key, [_text(value) for value in np.ravel(load(str(key))).tolist()]
    return _pick_columns(data, request)


def _pick_columns(data: Data, request: Request) -> Data:
    """An array's columns go by their positions, from 1. All of them are features, unless the user says otherwise."""
    rows, id_column = data.rows, request.id_column if data.ids is None else None
    is_table = isinstance(rows, np.ndarray) and rows.ndim == 2
    if not (id_column or request.columns or request.ignore):
        first = rows[:1000, 0] if is_table and rows.dtype.kind in "iuf" and rows.shape[1] > 1 else ()
        is_count = len(first) >= 4 and Column("", first, Request()).is_whole and (np.diff(first) == 1).all()
        if is_count and not request.no_id and request.metric != "precomputed":
            raise ValueError(
                "column 1 numbers the rows. If it is the id, pass --id-column 1; to cluster on it, --no-id"
            )
        return data
    if not is_table:
        raise ValueError("columns can only be picked from a dense array of two dimensions; name rows with --ids FILE")
    names = [str(at + 1) for at in range(rows.shape[1])]
    features = {*matching(names, request.columns or "*")} - {*matching(names, request.ignore)}
    if id_column is not None:
        features.discard(at := find_column(names, id_column))
        data.id_column, data.ids = names[at], [_text(value) for value in rows[:, at].tolist()]
    data.rows, data.columns = (
        np.take(np.asarray(rows), sorted(features), axis=1),
        [names[at] for at in sorted(features)],
    )
    return data
