"""Python objects: data frames, their columns, and tensors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spanlink.space.metrics.names import metric_name
from spanlink.tables.columns import Column, cell_text, sample_size
from spanlink.tables.request import Data, Request
from spanlink.tables.roles import assign_roles


def as_data(X: Any, metric: Any, options: dict[str, Any], like: Sequence[str] | None = None) -> Data:
    """The rows of X, and its ids if it has any. Arrays pass as they are. ``like`` is as in ``Request``."""
    like = like if hasattr(X, "columns") else None  # one column by itself has no name to match
    request = Request(metric_name(metric), options, like=like, is_frame=True)
    if isinstance(X, Data) or type(X).__module__.startswith("dask"):
        return X if isinstance(X, Data) else Data(X)
    if hasattr(X, "iloc"):
        return _from_pandas(X, request)
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):
        return _from_arrow(X, request)
    if hasattr(X, "detach"):  # PyTorch hands over no tensor that requires a gradient, and NumPy has no bfloat16
        return Data((X.float() if X.is_floating_point() and X.element_size() < 4 else X).numpy(force=True))
    if hasattr(X, "__dlpack__") and not hasattr(X, "__array__"):
        return Data(np.from_dlpack(X))
    return Data(list(X) if getattr(X, "dtype", None) is np.dtype(object) and X.ndim == 1 else X)


def _from_arrow(X: Any, request: Request) -> Data:
    import pyarrow as pa

    from spanlink.tables.formats import table_source
    from spanlink.tables.gather import read_table

    if not hasattr(X, "columns") and not hasattr(X, "schema"):
        X = pa.table({"X": pa.chunked_array(X if hasattr(X, "__arrow_c_stream__") else [pa.array(X)])})
        if pa.types.is_primitive(X["X"].type):
            return Data(np.asarray(X["X"]))
    data = read_table([table_source(pa.table(X))], request)
    if data.metric_options.pop("packed", False) and not request.metric_options.get("packed"):  # hexadecimal text
        data.rows = np.unpackbits(data.rows, axis=1)
    return data


def _from_pandas(X: Any, request: Request) -> Data:
    """Plain columns stay in pandas: Arrow would copy them, and has no type for a column that mixes numbers and text."""
    is_numbered = X.index.names == [None] and X.index.dtype.kind in "iu"
    data, frame = Data(X), X.to_frame("X") if X.ndim == 1 and X.dtype.kind == "O" else X
    if not (is_numbered and np.array_equal(X.index, np.arange(len(X)))):
        data.ids = ["/".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in X.index.tolist()]
    if frame.ndim == 1 or not frame.size:
        return data
    if frame.columns.dtype.kind == "i" and "O" not in {kind.kind for kind in frame.dtypes}:  # an array in all but name
        return data
    if request.metric == "precomputed" and X.ndim == 2:
        return _from_arrow(X, request) if "O" in {kind.kind for kind in X.dtypes} else data  # which may have names
    head = frame.iloc[: sample_size(frame.shape[1])].to_numpy(object).T
    columns = [Column(str(name), cells, request) for name, cells in zip(frame.columns, head, strict=True)]
    if [column.kind for column in columns[:2]] == ["word", "word"]:
        from spanlink.tables.distances import refuse_pairs

        refuse_pairs(columns, request)
    roles = assign_roles([*columns, Column("", [], request)], request, [] if is_numbered else [len(columns)])
    if roles.ids and is_numbered:
        data.ids = list(map(cell_text, frame.iloc[:, roles.ids[0]].tolist()))
    data.columns = [columns[at].name for at in roles.features]
    data.rows = frame if roles.features == list(range(len(columns))) else frame.iloc[:, roles.features]
    if roles.form != "plain":
        import pyarrow as pa

        cells = data.rows.iloc[:, 0]
        if np.ndim(cells.iloc[0]) and not isinstance(cells.iloc[0], list):  # arrays or tensors, of any shape
            cells = [None if cell is None else np.ravel(as_data(cell, None, {}).rows) for cell in cells]
        data.rows = _from_arrow(pa.table([pa.array(cells)], data.columns), replace(request, like=data.columns)).rows
    return data
