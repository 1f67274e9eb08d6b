"""From whatever the user passed to a two-dimensional array that compiled code can read."""

import inspect
import mmap
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.errors import DATA, InputError, InputWarning, Parameter, Part, Wording
from spanlink.runtime.workers import Workers, spans

MAX_ROWS = 2**31 - 1  # rows are numbered in 32 bits
MAX_COLUMNS = 2**24  # the squared distance of two code rows must fit in 32 bits
_BLOCK_VALUES = 2**16  # read at a time: as float64 they stay in a core's second-level cache
_SPARE_BYTES = 2**26
_ROWS_NAMED = 20


class RowError(InputError):
    """An error in particular rows. The message names the first few, and ``rows`` lists the numbers of them all.

    The ``template`` is a text, or the parts of one. The rows' numbers, or their ``ids``, replace "{rows}" in it.
    """

    def __init__(self, template: str | tuple[Part, ...], rows: Any = (), ids: Any = None) -> None:
        self.template, self.rows = template, [int(row) for row in rows]
        names = [str(row) if ids is None else repr(str(ids[row])) for row in self.rows[:_ROWS_NAMED]]
        names += [f"{len(self.rows) - _ROWS_NAMED:,} more"] if len(self.rows) > _ROWS_NAMED else []
        listed = f"rows {', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else f"row {''.join(names)}"
        parts = [template] if isinstance(template, str) else template
        super().__init__(*(part.replace("{rows}", listed, 1) if isinstance(part, str) else part for part in parts))

    def named(self, ids: Any) -> "RowError":
        """The same error, with the rows called by their ids."""
        return type(self)(self.template, self.rows, ids)


@contextmanager
def naming_rows(ids: Any) -> Iterator[None]:
    """Errors call rows by their ids, if they have any."""
    try:
        yield
    except RowError as error:
        if ids is None or max(error.rows) >= len(ids):
            raise
        raise error.named(ids) from None


def warn_caller(*parts: Part) -> None:
    """Warn at the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "spanlink":
        frame, level = frame.f_back, level + 1
    warnings.warn(InputWarning(*parts), stacklevel=level)


def block_rows(width: int) -> int:
    return max(1, _BLOCK_VALUES // width)


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # whoever holds such a matrix has imported it
    return sparse is not None and sparse.issparse(X)


def as_csr(X: Any) -> Any:
    """A new CSR array of float64 in canonical form, with its stored zeros. Repeated entries add up, as in SciPy."""
    from scipy.sparse import csr_array

    check_shape(X.shape if is_sparse(X) else np.shape(X), MAX_ROWS)
    rows = csr_array(X if is_sparse(X) else as_numbers(X).astype(np.float64))
    _check_real(rows.dtype)
    rows = csr_array((rows.data.astype(np.float64), rows.indices.copy(), rows.indptr.copy()), rows.shape)
    rows.check_format()
    rows.sum_duplicates()
    return rows


def as_array(X: Any) -> Array:
    if np.ma.is_masked(X):
        raise ValueError(f"X has a masked value at {_place(np.argwhere(np.ma.getmaskarray(X))[0])}; fill or drop it")
    try:
        return np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must be a table whose rows all have the same length: {error}") from None


def as_numbers(X: Any, most_rows: float = MAX_ROWS) -> Array:
    """A real 2-D array. It shares the caller's memory where that can be read as it is, and is never written."""
    data = as_array(X)
    check_shape(data.shape, most_rows=most_rows)
    if data.dtype.kind == "O":
        data = _numbers(data, getattr(X, "columns", None))
    _check_real(data.dtype)
    return data.astype(np.float64) if data.itemsize > 8 else data


def as_rows(X: Any, workers: Workers | None = None) -> Array:
    """As ``as_numbers``, but laid out for reading row by row where that costs little memory."""
    data = as_numbers(X)
    _warn_if_distance_matrix(data)
    return data if data.strides[1] == data.itemsize or _is_mapped(data) else _row_major(data, workers)


def non_finite_error(value: float, row: int, column: int) -> RowError:
    name = "NaN" if np.isnan(value) else "an infinity"
    return RowError((DATA, f" has {name} at {{rows}}, column {column}; fill or drop it"), [row])


def refuse_non_finite(block: Array, first_row: int) -> None:
    row, column = np.argwhere(~np.isfinite(block))[0]
    raise non_finite_error(block[row, column], first_row + row, column)


def check_shape(shape: tuple[int, ...], most_columns: int = MAX_COLUMNS, most_rows: float = MAX_ROWS) -> None:
    if len(shape) != 2:
        advice = "; for one value a row, use X.reshape(-1, 1)" if len(shape) == 1 else ""
        advice = "; to flatten each item, use X.reshape(len(X), -1)" if len(shape) > 2 else advice
        problem = f" must be a 2-D table with one row for each item, but has shape {shape}"
        raise InputError(DATA, problem, Wording(advice, ""))
    for count, name, most in zip(shape, ("rows", "columns"), (most_rows, most_columns), strict=True):
        if count == 0:
            raise InputError(DATA, f" has no {name}: its shape is {shape}")
        if count > most:
            raise InputError(DATA, f" has {count:,} {name}; the limit is {most:,}")


def check_width(new: int, fitted: int) -> None:
    if new != fitted:
        raise ValueError(f"the new rows have {new} columns, but the fitted ones have {fitted}")


def _check_real(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf":
        advice: list[Part] = ["; for text labels, use ", Parameter("metric", "hamming"), " or allelic"]
        raise InputError(DATA, f" must hold real numbers, not {dtype}", *advice * (dtype.kind in "SUT"))


def _place(index: Any) -> str:
    return ", ".join(f"{axis} {position}" for axis, position in zip(("row", "column"), index, strict=False))


def _is_mapped(data: Any) -> bool:
    while isinstance(data, np.ndarray):
        data = data.base
    return isinstance(data, mmap.mmap)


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


def _row_major(data: Array, workers: Workers | None) -> Array:
    """A copy with each row in one piece, which reads many times faster, if it takes little more than float32 would."""
    if data.nbytes <= 4 * data.size + 128 * len(data) + _SPARE_BYTES:
        if workers is None:
            return np.ascontiguousarray(data)
        rows = np.empty(data.shape, data.dtype)
        workers.each_block(
            lambda part: np.copyto(rows[part], data[part]), len(data), 4 * block_rows(data.shape[1]) + 16
        )
        return rows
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
            warn_caller(
                DATA,
                " looks like a distance matrix, but is clustered as rows; for distances, pass ",
                Parameter("metric", "precomputed"),
            )
