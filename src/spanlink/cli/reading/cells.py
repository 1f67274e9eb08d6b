"""From an Arrow batch of cells to a block of rows: numbers, vectors or categories."""

import itertools
import math
import threading
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanlink.cli.reading.request import Request
from spanlink.cli.reading.sample import is_blank, is_plain_number
from spanlink.runtime.compile import Array
from spanlink.space.metrics.categories import MISSING, allele


class BadCell(Exception):
    """``row`` and ``column`` count within the batch that was being converted."""

    def __init__(self, row: int, column: int, problem: str) -> None:
        self.row, self.column, self.problem = int(row), int(column), problem


def uneven(row: int, length: int, width: int) -> BadCell:
    return BadCell(row, 0, f"the vector's length is {length:,}, but should be {width:,} like the others")


def is_list(kind: Any) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def as_text(array: Any) -> list[str]:
    return ["" if value is None else str(value) for value in array.to_pylist()]


def _is_number_type(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def numbers(batch: Any, decimal: str) -> Array:
    """In single precision, if that loses nothing."""
    numeric, kinds = batch, set(batch.schema.types)
    if not all(map(_is_number_type, kinds)) or pa.float16() in kinds:
        parsed = [_parse(array, at, decimal) for at, array in enumerate(batch.columns)]
        numeric = pa.RecordBatch.from_arrays(parsed, batch.schema.names)
    may_have_nulls = not all(map(pa.types.is_integer, kinds)) or any(array.null_count for array in batch.columns)
    block = np.asarray(numeric.to_tensor(null_to_nan=may_have_nulls, row_major=False))
    if not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        raise _not_a_number(batch.column(int(column)), row, column)
    with np.errstate(over="ignore"):
        if block.itemsize == 8 and (block[0].astype(np.float32) == block[0]).all():
            single = block.astype(np.float32)
            return single if (single == block).all() else block
    return block


def _not_a_number(array: Any, row: int, column: int) -> BadCell:
    (cell,) = as_text(array.slice(row, 1))
    problem = f"{cell[:60]!r} is not a finite number" if cell.strip() else "the cell is empty"
    return BadCell(row, column, f"{problem}; mend it, or leave the column out with --ignore")


def _parse(array: Any, column: int, decimal: str) -> Any:
    """Any column as float64."""
    if _is_number_type(array.type) or pa.types.is_boolean(array.type):
        return array.cast(pa.float64(), safe=False)
    try:
        text = pc.utf8_trim_whitespace(array.cast(pa.string()))
    except pa.ArrowException:
        raise _not_a_number(array, 0, column) from None
    if decimal == ",":  # a point is then no part of a number
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    for kind in pa.float64(), pa.bool_():
        try:
            return text.cast(kind).cast(pa.float64())
        except pa.ArrowInvalid:
            continue
    good, bad = 0, len(text)  # lengths of a start that can be parsed, and of one that cannot
    kind = pa.bool_() if str(text[0]).lower() in ("true", "false") else pa.float64()
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            text.slice(0, middle).cast(kind)
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    raise _not_a_number(array, good, column)


def vectors(array: Any, categories: "Categories | None") -> Array:
    """From a column of lists, or of strings of 0 and 1."""
    if not is_list(array.type):
        array = pc.utf8_trim_whitespace(array.cast(pa.string()))
    lengths = (pc.list_value_length if is_list(array.type) else pc.binary_length)(array)
    lengths = np.from_dlpack(lengths.fill_null(0) if lengths.null_count else lengths)
    width = int(np.bincount(lengths).argmax()) or int(lengths.max()) or 1
    if (lengths != width).any():
        row = (lengths != width).argmax()
        raise uneven(row, lengths[row], width)
    if not is_list(array.type):
        bits = np.frombuffer("".join(array.to_pylist()).encode(), np.uint8).reshape(-1, width) - ord("0")
        if bits.max() > 1:
            raise BadCell(bits.max(axis=1).argmax(), 0, "a string of bits may hold only 0 and 1")
        return bits
    values = pa.RecordBatch.from_arrays([array.flatten()], ["values"])
    try:
        return (categories.encode(values) if categories else numbers(values, ".")).reshape(-1, width)
    except BadCell as cell:
        raise BadCell(cell.row // width, 0, f"at position {cell.row % width + 1}, {cell.problem}") from None


class Categories:
    """Numbers the labels, so that the library finds the same cells equal, and missing, as it would in their text.

    Beside the default missing codes, other programs' words for an empty cell, such as NULL and #N/A, are missing too.

    Which label gets which number depends on the threads' timing, and changes neither a tree nor its checksum.
    """

    def __init__(self, request: Request) -> None:
        self._is_allelic = request.metric == "allelic"
        codes = {allele(code) for code in (MISSING if request.missing is None else request.missing)}
        self._absent = {"", *codes} if self._is_allelic else {""}
        self._drops_blanks = self._is_allelic and codes >= set(MISSING)
        # No label may get a number that is a missing code. NaN is always missing, but takes more room than 0.
        self._gap = 0 if "0" in self._absent else math.nan
        self._unused = (number for number in itertools.count(1) if str(number) not in self._absent)
        self._by_spelling: dict[Any, float] = dict.fromkeys(self._absent, self._gap)
        self._by_value: dict[Any, float] = {}
        self._lock = threading.Lock()

    def encode(self, batch: Any) -> Array:
        arrays, kinds = batch.columns, set(batch.schema.types)
        if len(kinds) > 1 or pa.types.is_dictionary(batch.schema.types[0]):
            arrays = [array.cast(pa.string()) for array in arrays]
        cells = pa.concat_arrays(arrays).dictionary_encode(null_encoding="encode")
        values, known = cells.dictionary.to_pylist(), self._by_value
        with self._lock:
            codes = np.array([known[value] if value in known else self._add(value) for value in values])
        smallest = np.min_scalar_type(int(np.nanmax(codes, initial=0)))
        has_nan = codes.dtype.kind == "f"
        places: Array = np.from_dlpack(cells.indices)
        codes = codes.astype(np.promote_types(smallest, np.float32) if has_nan else smallest)
        block = codes.take(places).reshape(len(arrays), -1).T
        if has_nan and not self._is_allelic:
            row, column = np.argwhere(np.isnan(block))[0]
            raise BadCell(row, column, "the cell is empty; fill it, or use --metric allelic, which allows for gaps")
        return block

    def _add(self, value: Any) -> float:
        spelling = allele(value) if self._is_allelic else _category(value)
        if self._drops_blanks and is_blank(spelling):
            spelling = ""
        if spelling not in self._by_spelling:
            self._by_spelling[spelling] = next(self._unused)
        self._by_value[value] = self._by_spelling[spelling]
        return self._by_spelling[spelling]


def _category(value: Any) -> Any:
    """A number is one category however it is spelled."""
    text = "" if value is None or value != value else str(value).strip()
    return Decimal(text) if is_plain_number(text) else text
