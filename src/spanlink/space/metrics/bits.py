"""Jaccard (Tanimoto), dice and bits: the metrics of rows packed eight bits to a byte. The codes are the bits."""

import functools
from typing import Any

import numpy as np

from spanlink.runtime.bits import bit_count
from spanlink.runtime.compile import Array, jitable
from spanlink.runtime.errors import DATA, InputError, Parameter, Wording
from spanlink.runtime.processors import available
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Coder, Codes, float_limit
from spanlink.space.codes.costs import distance_cost
from spanlink.space.codes.steps import STEPS
from spanlink.space.codes.tiles import vector_routines
from spanlink.space.metrics.categories import count_limit
from spanlink.space.metrics.definition import Metric, Table
from spanlink.space.rows import Row, stored
from spanlink.space.validation import (
    MAX_COLUMNS,
    RowError,
    as_array,
    as_numbers,
    block_rows,
    check_shape,
    refuse_non_finite,
    warn_caller,
)


@jitable
def _counts(a: Row, b: Row) -> tuple[float, float]:
    """The bits that only one row has, and those that either has."""
    differing = either = np.int32(0)
    for k in range(len(a)):
        differing = np.int32(differing + bit_count(stored(a, k) ^ stored(b, k)))
        either = np.int32(either + bit_count(stored(a, k) | stored(b, k)))
    return float(differing), float(either)


@jitable
def _differing(a: Row, b: Row) -> float:
    return _counts(a, b)[0]


@jitable
def _jaccard(a: Row, b: Row) -> float:
    differing, either = _counts(a, b)
    return differing / max(either, 1.0)


@jitable
def _dice(a: Row, b: Row) -> float:
    differing, either = _counts(a, b)
    return differing / max(2 * either - differing, 1.0)


class BitCoder(Coder):
    def __init__(self, space: Any, points: Array, pairs_per_row: float, rng: np.random.Generator, step: str) -> None:
        self.words = -(-space.data.shape[1] // 4)
        limit = count_limit(32 * self.words) if step == "differing" else float_limit(is_share=True)
        self.fields = vector_routines(step, available()[0]) | limit
        self.pair_cost, self.distance_cost = STEPS[step].cost(self.words), distance_cost(self.words)

    def encode(self, space: Any, points: Array, workers: Workers) -> Codes:
        table, size = self.blank(len(points)), space.data.shape[1]

        def encode_block(part: slice) -> None:
            table.view(np.uint8)[part, :size] = space.data[space.source[points[part]]]
            counts = np.bitwise_count(table.view(np.uint32)[part, : self.words]).sum(axis=1)
            table[part, self.words : self.words + 2] = counts[:, None]

        workers.each_block(encode_block, len(points), block_rows(self.words))
        return Codes(self, table, points)


_PACKED = Parameter("packed", True)


def _pack(X: Any, fitted: Any, workers: Workers) -> Table:
    data = as_numbers(X)
    count, width = data.shape
    bits = np.empty((count, -(-width // 8)), np.uint8)

    def pack_block(rows: slice) -> None:
        block = data[rows]
        if block.dtype.kind == "f" and not np.isfinite(block).all():
            refuse_non_finite(block, rows.start)
        bits[rows] = np.packbits(block.astype(bool, copy=False), axis=1)

    workers.each_block(pack_block, count, 4 * block_rows(width))
    if data.dtype == np.uint8 and data[: block_rows(width)].max() > 127:
        warn_caller(DATA, " looks like packed bits, but each value counts as one bit; for packed bits, pass ", _PACKED)
    return Table(bits, width)


def _as_packed(X: Any, fitted: Any, workers: Workers) -> Table:
    data = as_numbers(X)
    if data.dtype.kind not in "iu":
        raise InputError(
            "with ", _PACKED, ", ", DATA, f" must hold integers whose bits are the features, not {data.dtype}"
        )
    return _word_bytes(data, fitted, workers)


def as_words(X: Any) -> Array:
    """A 2-D array of booleans or of unsigned integers. Python's own integers count as 64 bits."""
    data = as_array(X)
    # NumPy rounds a list or a frame to floats if only some of its integers need all 64 bits.
    if data.dtype.kind == "f" and not isinstance(X, np.ndarray):
        data = X.astype(object).to_numpy() if hasattr(X, "iloc") else np.array(X, object)
    data = data[:, None] if data.ndim == 1 else data
    check_shape(data.shape)
    if data.dtype.kind in "biu":
        return data.view(data.dtype.str.replace("i", "u"))
    words = np.empty(data.shape, np.uint64)
    for (row, column), value in np.ndenumerate(data):
        value = value.item() if isinstance(value, np.generic) else value
        if not (isinstance(value, int) and -(2**63) <= value < 2**64):
            problem = f" has {value!r} at {{rows}}, column {column}, but bits needs integers of at most 64 bits"
            advice = {float: "; for the signs of floats, pass X > 0", str: "; for hexadecimal text, pass pd.Series(X)"}
            raise RowError((DATA, problem, Wording(advice.get(type(value), ""), "")), [row])
        words[row, column] = value % 2**64
    return words


def _word_bytes(X: Any, fitted: Any, workers: Workers) -> Table:
    data = as_words(X)
    if fitted is not None and (known := _word_bits(as_words(fitted))) != _word_bits(data):
        sizes = f"{_word_bits(data)} bits to a value, but the fitted ones as {known}"
        raise InputError(f"the new rows are packed as {sizes}; give both the same type of integer")
    width = data.shape[1]
    if _word_bits(data) * width > MAX_COLUMNS:
        raise InputError(DATA, f" has {_word_bits(data) * width:,} bits in a row; the limit is {MAX_COLUMNS:,}")
    if data.dtype == bool:
        return _pack(data, None, workers)
    if data.itemsize > 1 and (data.strides[1] != data.itemsize or not data.dtype.isnative):
        data = np.ascontiguousarray(data, data.dtype.newbyteorder("="))
    return Table(data.view(np.uint8), width)


def _word_bits(words: Array) -> int:
    return 1 if words.dtype == bool else 8 * words.itemsize


def _of_sets(name: str, distance: Any, step: str, packed: bool) -> Metric:
    if not isinstance(packed, bool | np.bool_):
        raise ValueError(f"packed must be True or False; got {packed!r}")
    define = functools.partial(Metric, name, distance, functools.partial(BitCoder, step=step), triangle=name != "dice")
    return define(prepare=_as_packed, options={"packed": True}) if packed else define(prepare=_pack)


def jaccard(packed: bool = False) -> Metric:
    return _of_sets("jaccard", _jaccard, "overlap", packed)


def dice(packed: bool = False) -> Metric:
    return _of_sets("dice", _dice, "dice", packed)


BITS = Metric("bits", _differing, functools.partial(BitCoder, step="differing"), prepare=_word_bytes)
