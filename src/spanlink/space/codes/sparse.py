"""The float tiles of sparse rows, which bound the rows' product from above: in float32, and where that fails, float64.

With each row's squared length as its *term*, ``term + term - 2 * product`` then bounds the squared distance from below.
For jaccard that counts the differing columns, and for cosine, on rows of squared length 1/2, it is the distance itself.

An *entry* is an integer and a float of the same size. A row's first entry is the number of its others, and its term;
the others are a feature and a value. A feature is a column. In very wide rows the columns wrap around, and a feature is
then a column and a sign, with a positive value, so that wrapping only adds to the product.

A panel lays its 64 columns out by feature, so each entry of a row costs one 64-wide multiply-add. It holds, one after
another: the columns' terms; the number of slots in use; the slot of each feature; the feature of each slot; and the
values, ``[slot][column]``. Slot 0 stays all zeros, and stands for the features that no column has.
"""

import functools
import math
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable, routine
from spanlink.runtime.memory import CACHE_LINE, address, pointer, prefetch, stack
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Codes
from spanlink.space.codes.costs import distance_cost, pair_cost
from spanlink.space.codes.float_tile import sparse_products
from spanlink.space.codes.measured import MeasuredCoder, code_row, judge, precision, set_cutoffs, value_fields
from spanlink.space.codes.tiles import PACK_SIGNATURE, PANEL, TILE_SIGNATURE

_MOST_FEATURES = 2**18  # a panel has two words for each
_AHEAD, _PREFETCH_BYTES = 8, 256  # so many rows ahead, the start of a row is prefetched
_MERGE_COST = 60  # of an entry in a true distance, which merges two rows with a branch at each step
_SAMPLE = 1024
_BLUR = 64  # times the allowance for rounding, in a typical row
_COUNT_PLACE = 8 * PANEL  # of the number of slots in use: behind terms of either precision


class SparseCoder(MeasuredCoder):
    """After its space and its point, a code row holds the address of its entries, and their number."""

    def __init__(
        self, space: Any, points: Array, pairs_per_row: float, rng: np.random.Generator, dtype: type = np.float32
    ) -> None:
        self._name, self._dtype, self._unit = space.metric.name, dtype, 1.0
        self._wraps = space.width > _MOST_FEATURES
        self._features = min(-(-space.width // PANEL) * PANEL, _MOST_FEATURES)
        size, magnitudes = len(space.values) / space.n_rows, np.abs(space.values[:: len(space.values) // _SAMPLE + 1])
        if self._name == "euclidean" and size:
            self._unit = 2.0 ** -max(math.frexp(np.median(magnitudes))[1], -1000)
        self.pair_cost = pair_cost((2 * size + 16) * np.dtype(dtype).itemsize / 4)
        self.distance_cost = distance_cost(_MERGE_COST * size)
        if dtype is np.float64:
            self.stage = "float64"
            return
        self.finer = SparseCoder(space, points, pairs_per_row, rng, np.float64)
        share = _BLUR * float(_allowance(size, dtype))
        if self._name == "euclidean" and size:
            self.blur = math.sqrt(share * size) * float(np.quantile(magnitudes, 1 - 0.5 / max(size, 1)))
        elif self._name == "cosine":
            self.blur = share

    @functools.cached_property
    def fields(self) -> dict[str, Any]:  # type: ignore[override]
        parameters = {"factor": self._unit, "power": 2 if self._name == "euclidean" else 1} | precision(self._dtype, 0)
        kind = {"features": self._features, "is_share": self._name == "jaccard"}
        return value_fields(*_routines(self._dtype), **kind, **parameters)

    def encode(self, space: Any, points: Array, workers: Workers) -> Codes:
        key = (self._unit, self._dtype)
        entries = space.coded[key] if key in space.coded else space.coded.setdefault(key, self._entries(space))
        table, rows = self.named(space, points), space.source[points]
        table.view(np.int64)[:, 2] = entries.ctypes.data + entries.strides[0] * (space.starts[rows] + rows)
        table.view(np.int64)[:, 3] = space.starts[rows + 1] - space.starts[rows]
        return Codes(self, table, points)

    def panel_words(self, table: Array) -> int:
        slots = 1 + min(self._features, int(table.view(np.int64)[:, 3].max(initial=0)) * PANEL)
        return (_COUNT_PLACE + CACHE_LINE + 8 * self._features + np.dtype(self._dtype).itemsize * PANEL * slots) // 4

    def _entries(self, space: Any) -> Array:
        sizes, features = np.diff(space.starts), space.columns
        rows, allowances = np.repeat(np.arange(space.n_rows), sizes), _allowance(sizes, self._dtype)
        greatest = np.finfo(self._dtype).max ** 0.375  # so that no sum overflows; clipping moves no two rows apart
        with np.errstate(over="ignore"):
            values = np.clip(space.values * self._unit, -greatest, greatest)
        terms = np.bincount(rows, values**2, space.n_rows)
        if self._name == "cosine":
            values, terms = values / np.sqrt(2 * terms)[rows], np.full(len(terms), 0.5)
        if self._name == "jaccard":  # whose small integers are exact
            allowances = np.zeros(len(sizes))
        if self._wraps:
            half = self._features // 2
            features, values = features % half + half * (values < 0), np.abs(values) * np.exp(allowances)[rows]
        entries = np.zeros((len(rows) + space.n_rows, 2), self._dtype)
        firsts, others = space.starts[:-1] + np.arange(space.n_rows), np.arange(len(rows)) + rows + 1
        entries.view(np.int32)[firsts, 0], entries[firsts, 1] = sizes, terms * np.maximum(1 - allowances, 0)
        entries.view(np.int32)[others, 0], entries[others, 1] = features, values
        return entries


def _allowance(sizes: Any, dtype: type) -> Array:
    """The share by which a term is lowered. A product errs by a rounding for each entry, of at most both terms."""
    return (sizes + 8) * np.float64(np.finfo(dtype).eps)


@jitable
def _sections(codes: Any, panel: int) -> tuple[int, int, int]:
    """The addresses of a panel's slot of each feature, feature of each slot, and values."""
    start = panel + _COUNT_PLACE + CACHE_LINE
    return start, start + 4 * codes.features, start + 8 * codes.features


@functools.cache
def _routines(dtype: Any) -> tuple[int, int]:
    size = np.dtype(dtype).itemsize

    def pack(codes: Any, column_list: int, count: int, panel: int) -> int:
        slot_list, feature_list, value_list = _sections(codes, panel)
        slots, features = pointer(slot_list, np.int32), pointer(feature_list, np.int32)
        values, in_use = pointer(value_list, dtype), pointer(panel + _COUNT_PLACE, np.int64)
        for slot in range(in_use[0]):
            slots[features[slot]] = 0
        used = 0
        for column in range(count):
            start = code_row(codes, column_list, column)[2]
            pointer(panel, dtype)[column] = pointer(start, dtype)[1]
            for entry in range(1, 1 + pointer(start, np.int32)[0]):
                feature = pointer(start + 2 * size * entry, np.int32)[0]
                if slots[feature] == 0:
                    features[used], slots[feature] = feature, used + 1
                    used += 1
                    for other in range(PANEL):
                        values[used * PANEL + other] = 0
                values[slots[feature] * PANEL + column] += pointer(start, dtype)[2 * entry + 1]
        in_use[0] = used
        return 0

    def tile(codes: Any, rows: int, count: int, panel: int, limits: int, thresholds: int, masks: int, keys: int) -> int:
        slots, _, columns = _sections(codes, panel)
        terms, values, cutoffs = pointer(panel, dtype), stack(PANEL, dtype), stack(PANEL, dtype)
        set_cutoffs(codes, limits, thresholds, as_int64(0), cutoffs)
        for position in range(count):
            prefetch(code_row(codes, rows, min(position + _AHEAD, count - 1))[2], _PREFETCH_BYTES)
            start = code_row(codes, rows, position)[2]
            entries, term = as_int64(pointer(start, np.int32)[0]), pointer(start, dtype)[1]
            sparse_products(dtype, (start + 2 * size, entries, slots, columns, address(values)))
            for column in range(PANEL):
                both, product = term + terms[column], values[column]
                squares = max(both - (product + product), dtype(0))
                values[column] = squares / max(both - product, dtype(1)) if codes.is_share else squares
            judge(values, cutoffs, position, masks, keys)
        return count

    return routine(pack, PACK_SIGNATURE), routine(tile, TILE_SIGNATURE)
