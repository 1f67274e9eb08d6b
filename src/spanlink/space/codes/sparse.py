"""Codes for sparse rows: float32 entries whose products bound the rows' product from above.

An entry is a feature and a positive value, rounded up. A feature is a column and a sign, so products that would be
negative are left out. Columns past a limit wrap around, which only adds products. With each row's squared length as its
term, ``term + term - 2 * product`` then bounds the squared distance from below; for jaccard that counts the differing
columns, and for cosine, on rows of squared length 1/2, it is the distance itself.

A panel lays its 64 columns out by feature, so each entry of a row costs one 64-wide multiply-add. In 32-bit words:

    terms [64] | slots in use, padded [64] | slot of each feature | feature of each slot | values [slot][64]

Slot 0 stays all zeros, and stands for the features that no column has.
"""

import math
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, jitable, routine
from spanlink.runtime.memory import pointer, prefetch
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Codes, Demand, float_limit
from spanlink.space.codes.measured import MeasuredCoder, code_row, measured_keys
from spanlink.space.codes.sparse_tile import sparse_row_keys
from spanlink.space.codes.tiles import KEYS_SIGNATURE, PACK_SIGNATURE, PANEL, TILE_ROWS, TILE_SIGNATURE

_MOST_COLUMNS = 2**17  # a panel has a word for each sign of each
_AHEAD = 8  # rows prefetched
_PREFETCH_BYTES = 256
# Between these, no product underflows and no sum overflows. Clipping moves no two rows apart.
_LEAST, _GREATEST = 2.0**-60, 2.0**40
# For cosine: any one product shows beside 1 in a float32, so only rows that share nothing tie at distance 1.
_LEAST_SHOWING = 2.0**-11


class SparseCoder(MeasuredCoder):
    """After its space and its point, a code row holds the address of its entries, their count, and its term."""

    def __init__(self, space: Any, points: Array, demand: Demand, rng: np.random.Generator) -> None:
        name, self._unit = space.metric.name, 1.0
        if name == "euclidean" and len(space.values):
            typical = np.sort(np.abs(space.values[:: len(space.values) // 1024 + 1]))
            self._unit = 2.0 ** -max(math.frexp(typical[len(typical) // 2])[1], -1000)
        self._columns = min(-(-space.width // PANEL) * PANEL, _MOST_COLUMNS)
        self._is_share = name == "jaccard"
        self.fields = {
            "pack": routine(_pack, PACK_SIGNATURE),
            "tile": routine(_tile, TILE_SIGNATURE),
            "keys": routine(measured_keys, KEYS_SIGNATURE),
            "features": 2 * self._columns,
            "is_share": self._is_share,
            **(float_limit(self._unit, 2.0) if name == "euclidean" else float_limit(ties_at_one=True)),
        }

    def encode(self, space: Any, points: Array, workers: Workers) -> Codes:
        if self._unit not in space.coded:
            space.coded[self._unit] = self._entries(space)
        entries, terms = space.coded[self._unit]
        table, rows, sizes = super().encode(space, points, workers).table, space.source[points], np.diff(space.starts)
        table.view(np.int64)[:, 2] = entries.ctypes.data + entries.strides[0] * space.starts[rows]
        table[:, 6], table[:, 7] = sizes[rows], terms[rows].view(np.int32)
        return Codes(self, table, points)

    def panel_words(self, table: Array) -> int:
        features = 2 * self._columns
        slots = 1 + min(features, int(table[:, 6].max(initial=0)) * PANEL)
        return 2 * PANEL + 2 * features + PANEL * slots

    def _entries(self, space: Any) -> tuple[Array, Array]:
        sizes = np.diff(space.starts)
        rows = np.repeat(np.arange(space.n_rows), sizes)
        with np.errstate(over="ignore"):
            values = np.minimum(np.abs(space.values) * self._unit, _GREATEST)
        terms = np.bincount(rows, values**2, space.n_rows)
        if space.metric.name == "cosine":
            values, terms = np.maximum(values / np.sqrt(2 * terms)[rows], _LEAST_SHOWING), np.full(len(terms), 0.5)
        if not self._is_share:  # whose small integers are exact
            # A float32 sum loses up to 2**-24 for each of its terms, and a sum here has at most both rows' entries.
            values = np.maximum(values, _LEAST) * np.exp((sizes + 4) * 2.0**-23)[rows]
        if space.metric.name == "euclidean":
            terms = np.where(terms < _LEAST**2, 0, terms * (1 - 2.0**-21))
        features = space.columns % self._columns + self._columns * (space.values < 0)
        entries = np.column_stack([features.astype(np.int32), values.astype(np.float32).view(np.int32)])
        return entries, terms.astype(np.float32)


@jitable
def _entries(codes: Any, row: int) -> tuple[int, int, float]:
    """Their address, their count, and the row's term."""
    start = codes.data + 4 * codes.stride * row
    return code_row(codes, row)[2], pointer(start, np.int32)[6], pointer(start, np.float32)[7]


@jitable
def _sections(codes: Any, panel: int) -> tuple[int, int, int]:
    """The addresses of a panel's slot of each feature, feature of each slot, and values."""
    start = panel + 8 * PANEL
    return start, start + 4 * codes.features, start + 8 * codes.features


def _pack(codes: Any, column_list: int, count: int, panel: int) -> int:
    slot_list, feature_list, value_list = _sections(codes, panel)
    slots, features, values = (
        pointer(slot_list, np.int32),
        pointer(feature_list, np.int32),
        pointer(value_list, np.float32),
    )
    for slot in range(pointer(panel, np.int32)[PANEL]):
        slots[features[slot]] = 0
    used = 0
    for column in range(count):
        start, size, pointer(panel, np.float32)[column] = _entries(codes, pointer(column_list, np.int32)[column])
        for entry in range(size):
            feature = pointer(start, np.int32)[2 * entry]
            if slots[feature] == 0:
                features[used], slots[feature] = feature, used + 1
                used += 1
                for other in range(PANEL):
                    values[used * PANEL + other] = 0
            values[slots[feature] * PANEL + column] += pointer(start, np.float32)[2 * entry + 1]
    pointer(panel, np.int32)[PANEL] = used
    return 0


def _tile(codes: Any, row_list: int, begin: int, end: int, panel: int, limits: int, keys: int, mask_list: int) -> int:
    rows, masks = pointer(row_list, np.int32), pointer(mask_list, np.int64)
    slots, _, values = _sections(codes, panel)
    for first in range(begin, end, TILE_ROWS):
        hits = 0
        for offset in range(min(TILE_ROWS, end - first)):
            start, size, _ = _entries(codes, rows[min(first + offset + _AHEAD, end - 1)])
            prefetch(start, min(8 * size, _PREFETCH_BYTES))
            start, size, term = _entries(codes, rows[first + offset])
            places = (start, size, slots, values, panel, limits, keys + 4 * PANEL * offset, codes.is_share)
            masks[offset] = sparse_row_keys(places, term)
            hits |= masks[offset]
        if hits:
            return first
    return end
