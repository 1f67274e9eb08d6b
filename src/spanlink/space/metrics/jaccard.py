"""Jaccard (Tanimoto) distance, on rows packed eight bits to a byte. The codes are the bits themselves."""

import functools
from typing import Any

import numpy as np

from spanlink.runtime.bits import bit_count
from spanlink.runtime.compile import Array, jitable
from spanlink.runtime.errors import DATA, InputError, Parameter
from spanlink.runtime.processors import available
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Coder, Codes, float_limit
from spanlink.space.codes.costs import distance_cost
from spanlink.space.codes.steps import Overlap
from spanlink.space.codes.tiles import vector_routines
from spanlink.space.metrics.definition import Metric, Table
from spanlink.space.rows import Row, stored
from spanlink.space.validation import MAX_COLUMNS, as_numbers, block_rows, refuse_non_finite, warn_caller


@jitable
def _jaccard(a: Row, b: Row) -> float:
    differing = either = np.int32(0)
    for k in range(len(a)):
        differing = np.int32(differing + bit_count(stored(a, k) ^ stored(b, k)))
        either = np.int32(either + bit_count(stored(a, k) | stored(b, k)))
    return differing / max(float(either), 1.0)


class BitCoder(Coder):
    def __init__(self, space: Any, points: Array, pairs_per_row: float, rng: np.random.Generator) -> None:
        self.words = -(-space.data.shape[1] // 4)
        self.fields = vector_routines("overlap", available()[0]) | float_limit(is_share=True)
        self.pair_cost, self.distance_cost = Overlap.cost(self.words), distance_cost(self.words)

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
    width = data.shape[1]
    if 8 * data.itemsize * width > MAX_COLUMNS:
        raise InputError(DATA, f" has {8 * data.itemsize * width:,} bits in a row; the limit is {MAX_COLUMNS:,}")
    if fitted is not None and (known := as_numbers(fitted).dtype).itemsize != data.itemsize:
        raise ValueError(f"the new rows are packed as {data.dtype}, but the fitted ones as {known}")
    if data.itemsize > 1 and (data.strides[1] != data.itemsize or not data.dtype.isnative):
        data = np.ascontiguousarray(data, data.dtype.newbyteorder("="))
    return Table(data.view(np.uint8), width)


def jaccard(packed: bool = False) -> Metric:
    if not isinstance(packed, bool | np.bool_):
        raise ValueError(f"packed must be True or False; got {packed!r}")
    define = functools.partial(Metric, "jaccard", _jaccard, BitCoder)
    return define(prepare=_as_packed, options={"packed": True}) if packed else define(prepare=_pack)
