"""From a table of labels to small integers: each label's rank in its column, by first appearance. 0 is missing.

Ranks keep exactly which cells are equal, whether the labels are text, floats or 64-bit hashes, in one or two bytes a
cell for most data. Rows added at the end change no earlier rank.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, kernel
from spanlink.runtime.workers import Workers, spans
from spanlink.space.validation import as_array, check_shape, check_width

_STRIP_VALUES = 2**20  # columns are read in strips, so that most of each cache line fetched is used
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Labels:
    """A table of labels as ``values[codes]``, in far less room than a Python object for each cell."""

    codes: Array
    values: Array
    ndim = 2

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.values)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.values[self.codes], dtype)


def is_empty(value: Any) -> bool:
    """None, or a value that does not equal itself: NaN, and pandas' NA and NaT."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def rank_columns(X: Any, fitted: Any, rank: Callable[[Array], Array], workers: Workers) -> Array:
    """``rank`` numbers a column's distinct values, given in order. The ranks of X continue those of ``fitted``."""
    tables = [_as_labels(table) for table in (fitted, X) if table is not None]
    count, width = tables[-1].shape
    check_width(width, tables[0].shape[1])

    def rank_strip(strip: slice) -> Array:
        ranks = []
        for parts in zip(*(_columns(table, strip) for table in tables), strict=True):
            places, values = _distinct(parts)
            ranks.append(rank(values).astype(np.min_scalar_type(len(values)))[places[-count:]])
        return np.array(ranks)

    strips = spans(width, min(64, max(1, _STRIP_VALUES // sum(map(len, tables)))))
    ranks = np.empty((count, width), np.uint8)
    for strip, part in zip(strips, workers.map(rank_strip, strips), strict=True):
        ranks = ranks.astype(np.promote_types(ranks.dtype, part.dtype), copy=False)
        ranks[:, strip] = part.T
    return ranks


def _as_labels(X: Any) -> Any:
    # A data frame's columns keep their own types. In a list, NumPy would round large integers that are beside a NaN.
    is_table = hasattr(X, "iloc") or isinstance(X, Labels)
    table = X if is_table else as_array(np.array(X, object) if isinstance(X, list | tuple) else X)
    check_shape(table.shape)
    return table


def _columns(table: Any, strip: slice) -> Any:
    if isinstance(table, Labels):
        return [Labels(codes, table.values) for codes in _columns(table.codes, strip)]
    if isinstance(table, np.ndarray):
        return np.ascontiguousarray(np.ascontiguousarray(table[:, strip]).T)
    return [column for _, column in table.iloc[:, strip].items()]


def _distinct(parts: tuple[Any, ...]) -> tuple[Array, Array]:
    """For the parts of one column: each cell's place among the distinct values, and those in order of appearance."""
    if len(parts) > 1:
        (_, known), (places, values) = (_distinct((part,)) for part in parts)
        joined, values = _distinct((np.concatenate([known, values], dtype=object),))
        return joined[len(known) + places], values
    (column,) = parts
    if isinstance(column, Labels):
        places, codes = _distinct((column.codes,))
        return places, column.values[codes]
    if not isinstance(column, np.ndarray):
        places, values = column.factorize()
        if places.min() >= 0:
            return places, np.asarray(values)
        # Place -1 marks an empty cell, and so reads the last value.
        return places % (len(values) + 1), np.append(np.asarray(values, object), np.array(None))
    if column.dtype.kind in "biuf" and column.itemsize <= 8:
        # Adding zero turns -0.0 into 0.0.
        keys = column.astype(np.float64) + 0.0 if column.dtype.kind == "f" else column.astype(np.int64)
        places, firsts = np.empty((2, len(keys)), np.int32)
        bits = len(keys).bit_length() + 1
        return places, column[
            firsts[: _number(keys.view(np.uint64), np.zeros(2**bits, np.int32), bits, places, firsts)]
        ]
    cells = column.tolist()
    try:
        numbers = {value: place for place, value in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise ValueError(f"X must hold one number or text in each cell: {error}") from None
    return np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells)), np.fromiter(numbers, object)


@kernel
def _number(keys: Array, slots: Array, bits: int, places: Array, firsts: Array) -> int:
    """Number the distinct keys through a hash table whose slots hold a place plus one. Returns how many there are."""
    count = 0
    for row in range(len(keys)):
        key = keys[row]
        slot = np.int64(((key ^ (key >> np.uint64(32))) * _GOLDEN) >> np.uint64(64 - bits))
        while slots[slot] and keys[firsts[slots[slot] - 1]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            firsts[count] = row
            count += 1
            slots[slot] = count
        places[row] = slots[slot] - 1
    return count
