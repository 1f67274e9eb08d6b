"""From batches of a table's cells to one array. Only a batch at a time is held in any wider form."""

import itertools
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spanlink.cli.reading.request import BadFile, Data, Request
from spanlink.cli.reading.roles import Roles
from spanlink.cli.reading.sample import Column, is_plain_number
from spanlink.kernels.compile import Array
from spanlink.space.categories import MISSING, allele


class BadCell(Exception):
    """``row`` and ``column`` count within the batch that was being converted."""

    def __init__(self, row: int, column: int, problem: str) -> None:
        self.row, self.column, self.problem = int(row), int(column), problem


def gather(
    batches: Iterable[Any],
    columns: list[Column],
    roles: Roles,
    request: Request,
    place: Callable[[int], str],
    decimal: str = ".",
) -> Data:
    """Each batch holds the feature columns, then the id column if there is one."""
    used = [columns[at] for at in roles.features]
    categories = _Categories(request) if request.is_categorical else None
    blocks: list[Array] = []
    ids: list[str] = []
    done = width = 0
    for batch in filter(len, batches):
        features = batch.select(range(len(used)))
        try:
            if used[0].is_list or (used[0].is_bits and len(used) == 1):
                block = _vectors(features.column(0), width, categories)
            else:
                block = categories.encode(features) if categories else _numbers(features, decimal)
        except BadCell as cell:
            name = used[cell.column].name or roles.features[cell.column] + 1
            raise BadFile(f"{place(done + cell.row)}, column {name}: {cell.problem}") from None
        blocks.append(_narrow(block))
        done, width = done + len(block), block.shape[1]
        if roles.id is not None:
            ids += as_text(batch.column(len(used)))
    if not blocks:
        raise BadFile("the table has no rows")
    kept = {roles.id, *roles.features}
    return Data(
        _stack(blocks, done),
        ids=None if roles.id is None else ids,
        id_column=None if roles.id is None else columns[roles.id].name or f"{roles.id + 1} (unnamed)",
        columns=[columns[at].name or str(at + 1) for at in roles.features],
        left_out=[
            column.name or str(at + 1) for at, column in enumerate(columns) if at not in kept and not column.is_padding
        ],
        place=place,
    )


def is_list(kind: Any) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def as_text(array: Any) -> list[str]:
    return ["" if value is None else str(value) for value in array.to_pylist()]


def _is_number_type(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _narrow(block: Array) -> Array:
    """In single precision, if that loses nothing."""
    if block.dtype != np.float64:
        return block
    with np.errstate(over="ignore"):
        is_worth_trying = np.array_equal(block[0].astype(np.float32), block[0], equal_nan=True)
        single = block.astype(np.float32) if is_worth_trying else block
    return single if is_worth_trying and ((single == block) | np.isnan(block)).all() else block


def _stack(blocks: list[Array], count: int) -> Array:
    """Each block is let go as soon as it is copied, so the rows are never held twice."""
    rows = np.empty((count, blocks[0].shape[1]), np.result_type(*{block.dtype for block in blocks}))
    while blocks:
        block = blocks.pop()
        rows[count - len(block) : count] = block
        count -= len(block)
    return rows


def _numbers(batch: Any, decimal: str) -> Array:
    numeric = batch
    if not all(map(_is_number_type, set(batch.schema.types))):
        parsed = [_parse(array, at, decimal) for at, array in enumerate(batch.columns)]
        numeric = pa.RecordBatch.from_arrays(parsed, batch.schema.names)
    elif pa.float16() in set(batch.schema.types):  # Arrow does not widen these by itself
        numeric = batch.cast(pa.schema([(name, pa.float64()) for name in batch.schema.names]))
    has_nulls = any(array.null_count for array in numeric.columns)
    block = np.asarray(numeric.to_tensor(null_to_nan=has_nulls, row_major=False))
    if not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        raise _not_a_number(batch.column(int(column)), row, column)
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


def _vectors(array: Any, width: int, categories: "_Categories | None") -> Array:
    """From a column of lists, or of strings of 0 and 1. ``width`` is that of the earlier batches, or 0."""
    if not is_list(array.type):
        array = pc.utf8_trim_whitespace(array.cast(pa.string()))
    lengths = (pc.list_value_length if is_list(array.type) else pc.binary_length)(array).fill_null(0).to_numpy()
    width = width or int(np.bincount(lengths).argmax()) or int(lengths.max()) or 1
    if (lengths != width).any():
        row = (lengths != width).argmax()
        raise BadCell(row, 0, f"the vector's length is {lengths[row]:,}, but should be {width:,} like the others")
    if not is_list(array.type):
        bits = np.frombuffer("".join(array.to_pylist()).encode(), np.uint8).reshape(-1, width) - ord("0")
        if bits.max() > 1:
            raise BadCell(bits.max(axis=1).argmax(), 0, "a string of bits may hold only 0 and 1")
        return bits
    values = pa.RecordBatch.from_arrays([array.flatten()], ["values"])
    try:
        return (categories.encode(values) if categories else _numbers(values, ".")).reshape(-1, width)
    except BadCell as cell:
        raise BadCell(cell.row // width, 0, f"at position {cell.row % width + 1}, {cell.problem}") from None


class _Categories:
    """Numbers the labels, so that the library finds the same cells equal, and missing, as it would in their text."""

    def __init__(self, request: Request) -> None:
        self._is_allelic = request.metric == "allelic"
        codes = {allele(code) for code in (MISSING if request.missing is None else request.missing)}
        self._absent = {"", *codes} if self._is_allelic else {""}
        # No label may get a number that is a missing code. NaN is always missing, but takes more room than 0.
        self._gap = 0 if "0" in self._absent else math.nan
        self._unused = (number for number in itertools.count(1) if str(number) not in self._absent)
        self._by_spelling: dict[Any, float] = dict.fromkeys(self._absent, self._gap)
        self._by_value: dict[Any, float] = {}

    def encode(self, batch: Any) -> Array:
        arrays, kinds = batch.columns, set(batch.schema.types)
        if len(kinds) > 1 or pa.types.is_dictionary(batch.schema.types[0]):
            arrays = [array.cast(pa.string()) for array in arrays]
        cells = pa.concat_arrays(arrays).dictionary_encode(null_encoding="encode")
        known = self._by_value
        numbers = np.array(
            [known[value] if value in known else self._add(value) for value in cells.dictionary.to_pylist()]
        )
        if numbers.dtype.kind == "i":
            numbers = numbers.astype(np.min_scalar_type(numbers.max()))
        places: Array = np.from_dlpack(cells.indices)
        block = numbers.take(places).reshape(len(arrays), -1).T
        if not self._is_allelic and numbers.dtype.kind == "f":
            row, column = np.argwhere(np.isnan(block))[0]
            raise BadCell(row, column, "the cell is empty; fill it, or use --metric allelic, which allows for gaps")
        return block

    def _add(self, value: Any) -> float:
        spelling = allele(value) if self._is_allelic else _category(value)
        if spelling not in self._by_spelling:
            self._by_spelling[spelling] = next(self._unused)
        self._by_value[value] = self._by_spelling[spelling]
        return self._by_spelling[spelling]


def _category(value: Any) -> Any:
    """A number is one category however it is spelled."""
    text = "" if value is None or value != value else str(value).strip()
    return Decimal(text) if is_plain_number(text) else text
