"""From an Arrow batch of cells to a block of rows: numbers, vectors, bits or the codes of labels."""

import re
import threading
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanlink.runtime.compile import Array
from spanlink.tables.columns import NUMBER, WRAPPING


class BadCell(Exception):
    """Its arguments are a row and a column, within the batch that was being converted, and the problem."""


def as_text(arrays: Any) -> list[str]:
    return ["" if value is None else str(value) for array in arrays for value in array.to_pylist()]


def trimmed(array: Any) -> Any:
    return pc.utf8_trim_whitespace(array.cast(pa.large_string()))


def numbers(batch: Any, decimal: str = ".") -> Array:
    """In single precision, if that loses nothing."""
    numeric, kinds = batch, set(batch.schema.types)
    if not all(pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64()) for kind in kinds):
        numeric = pa.RecordBatch.from_arrays([_parse(array, decimal) for array in batch.columns], batch.schema.names)
    may_have_nulls = not all(map(pa.types.is_integer, kinds)) or any(array.null_count for array in batch.columns)
    block = np.asarray(numeric.to_tensor(null_to_nan=may_have_nulls, row_major=False))
    if not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0].tolist()
        (cell,) = as_text([batch.column(column).slice(row, 1)])
        raise BadCell(row, column, f"{cell[:60]!r} is not a finite number" if cell.strip() else "the cell is empty")
    with np.errstate(over="ignore"):
        is_single = block.itemsize == 8 and (block[0].astype(np.float32) == block[0]).all()
        return single if is_single and ((single := block.astype(np.float32, "C")) == block).all() else block


def _parse(array: Any, decimal: str) -> Any:
    """Any column as floats, with NaN for a cell that is no number."""
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type) or pa.types.is_boolean(array.type):
        return array.cast(pa.float32() if array.type.bit_width <= 16 else pa.float64(), safe=False)
    is_plain = not pa.types.is_nested(array.type) and "binary" not in str(array.type)
    text = trimmed(array if is_plain else pa.nulls(len(array)))
    if decimal == ",":  # a point is then no part of a number
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        text = pc.replace_substring_regex(pc.replace_substring_regex(text, "(?i)^true$", "1"), "(?i)^false$", "0")
        is_number = pc.match_substring_regex(text, f"(?i)^(?:{NUMBER.replace(',', '')})$")
        return pc.if_else(is_number, text, "nan").cast(pa.float64())


def words(batch: Any) -> Array:
    """Integers whose bits are the features. None passes through a float, and each keeps its width."""

    def word(row: int, column: int, cell: str) -> int:
        if not (re.fullmatch(r"\s*-?[0-9]{1,20}\s*", cell) and -(2**63) <= int(cell) < 2**64):
            raise BadCell(row, column, f"{cell[:60]!r} is not an integer of at most 64 bits")
        return int(cell) % 2**64

    def read(column: int, array: Any) -> Array:
        if pa.types.is_integer(array.type) and not array.null_count:
            return np.from_dlpack(array).view(f"u{array.type.byte_width}")
        return np.array([word(row, column, cell) for row, cell in enumerate(as_text([array]))], np.uint64)

    return np.column_stack([read(*column) for column in enumerate(batch.columns)])


def same_width(lengths: Any, count: int, width: int = 0) -> int:
    """The length that these vectors, of which there are equally many in each of ``count`` rows, must all have."""
    lengths = np.from_dlpack(lengths.fill_null(0) if getattr(lengths, "null_count", 0) else lengths)
    width = width or int(np.bincount(lengths).argmax()) or int(lengths.max()) or 1
    for at in np.flatnonzero(lengths != width)[:1]:
        problem = f"the vector's length is {lengths[at]:,}, but should be {width:,} like the others"
        raise BadCell(at * count // len(lengths), 0, problem)
    return width


def digits(array: Any, is_hex: bool) -> Array:
    """Strings of 0 and 1 as a byte for each bit, or hexadecimal text as its bytes."""
    text = pc.replace_substring_regex(trimmed(array), "^0[xX]", "") if is_hex else trimmed(array)
    width = same_width(pc.binary_length(text), len(text))
    if any(is_bad := pc.match_substring_regex(text, "[^0-9a-fA-F]" if is_hex else "[^01]").to_pylist()):
        raise BadCell(is_bad.index(True), 0, f"the cell may hold only {'hexadecimal digits' if is_hex else '0 and 1'}")
    joined = ("0" * (is_hex and width % 2)).join(["", *text.to_pylist()])
    values = np.frombuffer(bytes.fromhex(joined), np.uint8) if is_hex else np.frombuffer(joined.encode(), np.uint8) - 48
    return values.reshape(len(text), -1)


def vectors(array: Any, convert: Callable[[Any], Array]) -> Array:
    """From lists, nested or not, from Spark's vectors, or from text such as "[1, 2]". ``convert`` reads the items."""
    count, array = len(array), getattr(array, "storage", array)
    if pa.types.is_struct(array.type) and array.type.get_field_index("indices") >= 0:
        return _spark_vectors(dict(zip((field.name for field in array.type), array.flatten(), strict=True)))
    if not pa.types.is_nested(array.type):
        text = trimmed(array)
        if re.search("[('\"]", first := text[0].as_py() or ""):
            text = pc.replace_substring_regex(text, rf"{WRAPPING}|\)", "")
        text, mark = pc.ascii_trim(text, "[]{}( \n"), re.search("[;,]", re.sub(WRAPPING, "", first))
        array = pc.split_pattern(text, ";" if ";" in first else ",") if mark else pc.ascii_split_whitespace(text)
    while hasattr(array, "values"):
        same_width(pc.list_value_length(array), count)
        array = array.flatten()
    try:
        return convert(pa.RecordBatch.from_arrays([array], ["items"])).reshape(count, -1)
    except BadCell as cell:
        row, position = divmod(cell.args[0], len(array) // count)
        raise BadCell(row, 0, f"at position {position + 1}, {cell.args[2]}") from None


def _spark_vectors(parts: dict[str, Any]) -> Array:
    """Spark stores each vector densely, or as a size, indices and values, whichever is shorter."""
    lengths = pc.list_value_length(parts["values"])
    rows = np.zeros((len(lengths), same_width(pc.coalesce(parts["size"], lengths), len(lengths))))
    is_sparse, values = parts["size"].is_valid().to_numpy(False), parts["values"].flatten().to_numpy(False)
    row = np.repeat(np.arange(len(rows)), lengths.to_numpy())
    rows[~is_sparse] = values[~is_sparse[row]].reshape(-1, rows.shape[1])
    rows[row[is_sparse[row]], parts["indices"].flatten().to_numpy(False)] = values[is_sparse[row]]
    return rows


class Vocabulary:
    """Gives each distinct cell a code, on any thread. The codes depend on the threads' timing, but no result does."""

    def __init__(self, merges_numbers: bool) -> None:
        """With ``merges_numbers``, a number is one label however it is spelled."""
        self._merges_numbers, self._lock = merges_numbers, threading.Lock()
        self._by_cell: dict[Any, int] = {}
        self.by_label: dict[Any, int] = {}

    def encode(self, batch: Any) -> Array:
        arrays, kinds = batch.columns, set(batch.schema.types)
        if len(kinds) > 1 or pa.types.is_dictionary(arrays[0].type):
            arrays = [array.cast(pa.string()) for array in arrays]
        cells = pa.concat_arrays(arrays).dictionary_encode(null_encoding="encode")
        values, known = cells.dictionary.to_pylist(), self._by_cell
        with self._lock:
            codes = np.array([known[value] if value in known else self._add(value) for value in values])
        places: Array = np.from_dlpack(cells.indices)
        return codes.astype(np.min_scalar_type(codes.max())).take(places).reshape(len(arrays), -1).T

    def _add(self, cell: Any) -> int:
        label = cell
        if self._merges_numbers and isinstance(cell, str):
            label = Decimal(cell) if re.fullmatch(r"\s*[-+]?[0-9]+(\.[0-9]*)?\s*", cell) else cell.strip() or None
        self._by_cell[cell] = code = self.by_label.setdefault(label, len(self.by_label))
        return code
