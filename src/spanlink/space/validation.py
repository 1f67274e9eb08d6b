"""From whatever the user passed to a two-dimensional array that compiled code can read."""

import warnings
from typing import Any

import numpy as np

from spanlink.kernels.compile import Array
from spanlink.kernels.workers import spans

MAX_ROWS = 2**31 - 1  # rows are numbered in 32 bits
MAX_COLUMNS = 2**24  # the squared distance of two code rows must fit in 32 bits
BLOCK_VALUES = 2**16  # read at a time: as float64 they stay in a core's second-level cache
_SPARE_BYTES = 2**26


def block_rows(width: int) -> int:
    return max(1, BLOCK_VALUES // width)


def as_rows(X: Any) -> Array:
    """A real 2-D array. It shares the caller's memory where that can be read as it is, and is never written."""
    if np.ma.is_masked(X):
        raise ValueError(f"X has a masked value at {_place(np.argwhere(np.ma.getmaskarray(X))[0])}; fill or drop it")
    try:
        data = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must be a table whose rows all have the same length: {error}") from None
    _check_shape(data)
    if data.dtype.kind == "O":
        data = _numbers(data, getattr(X, "columns", None))
    if data.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {data.dtype}")
    if data.itemsize > 8:
        data = data.astype(np.float64)
    elif not data.dtype.isnative:
        data = data.astype(data.dtype.newbyteorder("="))
    _warn_if_distance_matrix(data)
    return data if data.strides[1] == data.itemsize or isinstance(X, np.memmap) else _row_major(data)


def refuse_non_finite(block: Array, first_row: int) -> None:
    row, column = np.argwhere(~np.isfinite(block))[0]
    value = "NaN" if np.isnan(block[row, column]) else "an infinity"
    raise ValueError(f"X has {value} at {_place((first_row + row, column))}; fill or drop it")


def _place(index: Any) -> str:
    return ", ".join(f"{axis} {position}" for axis, position in zip(("row", "column"), index, strict=False))


def _check_shape(data: Array) -> None:
    if data.ndim != 2:
        advice = "; for one value a row, use X.reshape(-1, 1)" if data.ndim == 1 else ""
        advice = "; to flatten each item, use X.reshape(len(X), -1)" if data.ndim > 2 else advice
        raise ValueError(f"X must be a 2-D table with one row for each item, but has shape {data.shape}{advice}")
    for count, name, most in zip(data.shape, ("rows", "columns"), (MAX_ROWS, MAX_COLUMNS), strict=True):
        if count == 0:
            raise ValueError(f"X has no {name}: its shape is {data.shape}")
        if count > most:
            raise ValueError(f"X has {count:,} {name}; the limit is {most:,}")


def _numbers(data: Array, names: Any) -> Array:
    """Python objects as float64. Text is refused even where it spells a number, as it is most often an id."""
    numbers = np.empty(data.shape)
    for column, values in enumerate(data.T):
        for row, value in enumerate(values):
            try:
                numbers[row, column] = float(None if isinstance(value, str | bytes) else value)  # type: ignore[arg-type]
            except (TypeError, ValueError, OverflowError):
                name = "" if names is None else f" ({names[column]!r})"
                raise ValueError(f"X has {value!r} at {_place((row, column))}{name}, which is not a number") from None
    return numbers


def _row_major(data: Array) -> Array:
    """A copy with each row in one piece, which reads many times faster, if it takes little more than float32 would."""
    if data.nbytes <= 4 * data.size + 128 * len(data) + _SPARE_BYTES:
        return np.ascontiguousarray(data)
    narrow = np.empty(data.shape, np.float32)
    for block in spans(len(data), block_rows(data.shape[1])):
        with np.errstate(over="ignore"):
            narrow[block] = data[block]
        if not np.array_equal(narrow[block], data[block]):
            return data
    return narrow


def _warn_if_distance_matrix(data: Array) -> None:
    count = len(data)
    if count != data.shape[1] or count < 2 or data.diagonal().any() or not data[0].any():
        return
    with np.errstate(all="ignore"):
        blocks = spans(count, block_rows(count))
        if all((data[rows] >= 0).all() and np.allclose(data[rows], data[:, rows].T) for rows in blocks):
            warnings.warn(
                'X looks like a distance matrix, but is clustered as rows; for distances, pass metric="precomputed"',
                stacklevel=2,
            )
