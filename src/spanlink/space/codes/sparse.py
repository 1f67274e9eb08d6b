"""The float tiles of sparse rows, which bound the rows' product from above: in float32, and where that fails, float64.

With each row's squared length as its *term*, ``term + term - 2 * product`` then bounds the squared distance from below.
For jaccard that counts the differing columns, and for cosine, on unit rows, it is twice the distance. The sum cancels
if the rows lie far from the origin, so a column that most rows hold has its median taken off.

An *entry* is an integer and a float of the same size. A row's first entry is the number of its others, and its term;
the others are a feature and a value. A feature is a column. In very wide rows the columns wrap around, and a feature is
then a column and a sign, with a positive value, so that wrapping only adds to the product.

A panel lays its 64 columns out by feature, so each entry of a row costs one 64-wide multiply-add. It holds, one after
another: the columns' terms; the number of slots in use; the slot of each feature; the feature of each slot; and the
values, ``[slot][column]``. Slot 0 stays all zeros, and stands for the features that no column has.
"""

import copy
import functools
import math
from typing import Any

import numpy as np

from spanlink.runtime.buckets import ranges
from spanlink.runtime.compile import Array, as_int64, jitable, routine
from spanlink.runtime.memory import CACHE_LINE, address, pointer, prefetch, stack
from spanlink.runtime.workers import Workers, spans
from spanlink.space.codes.coder import Codes
from spanlink.space.codes.costs import distance_cost, pair_cost
from spanlink.space.codes.float_tile import sparse_products
from spanlink.space.codes.measured import MeasuredCoder, code_row, judge, precision, set_cutoffs, value_fields
from spanlink.space.codes.tiles import PACK_SIGNATURE, PANEL, TILE_SIGNATURE

_MOST_FEATURES = 2**18  # a panel has two words for each
_AHEAD, _PREFETCH_BYTES = 8, 256  # so many rows ahead, the start of a row is prefetched
_MERGE_COST = 60  # of an entry in a true distance, which merges two rows with a branch at each step
_SAMPLE = 256  # rows
_BLOCK_VALUES = 2**17  # turned into entries at a time
_LARGEST_ORIGIN = 2.0**960
_BLUR = 64  # times the allowance for rounding, in a typical row
_COUNT_PLACE = 8 * PANEL  # of the number of slots in use: behind terms of either precision


class SparseCoder(MeasuredCoder):
    """After its space and its point, a code row holds the address of its entries, and their number."""

    def __init__(self, space: Any, points: Array, pairs_per_row: float, rng: np.random.Generator) -> None:
        self._name, self._unit = space.metric.name, 1.0
        self._dtype: type = np.float32
        self._radius = space.metric.radius
        self._wraps = space.width > _MOST_FEATURES
        self._features = min(-(-space.width // PANEL) * PANEL, _MOST_FEATURES)
        rows = np.sort(rng.choice(space.n_rows, min(space.n_rows, _SAMPLE), replace=False))
        self._origin = (np.zeros(0, np.int32), np.zeros(0))
        if self._name != "jaccard":
            self._origin = _medians(self._embedded(space, rows))
        sample = self._embedded(space, rows)
        size, magnitudes = sample.nnz / len(rows), np.abs(sample.data)
        self.pair_cost, self.distance_cost = pair_cost(2 * size + 16), distance_cost(_MERGE_COST * size)
        if self._name == "euclidean" and size:
            self._unit = 2.0 ** -max(math.frexp(np.median(magnitudes))[1], -1000)
        self.finer = finer = copy.copy(self)
        finer.finer, finer._dtype, finer.stage, finer.pair_cost = None, np.float64, "float64", 2 * self.pair_cost
        if self._name != "jaccard" and size:
            largest = float(np.quantile(magnitudes, 1 - 0.5 / max(size, 1)))  # in a typical row
            self.blur = space.metric.radius.distance(math.sqrt(_BLUR * _allowance(size, np.float32) * size) * largest)

    @functools.cached_property
    def fields(self) -> dict[str, Any]:  # type: ignore[override]
        parameters: dict[str, Any] = {"features": self._features, "is_share": self._name == "jaccard"}
        if self._name == "euclidean":
            parameters |= {"factor": self._unit, "power": 2}
        elif self._name == "cosine":
            parameters |= {"factor": self._radius.factor, "pad": self._radius.pad}
        return value_fields(*_routines(self._dtype), **parameters, **precision(self._dtype, 0))

    def encode(self, space: Any, points: Array, workers: Workers) -> Codes:
        key = (self._unit, self._dtype, *(part.tobytes() for part in self._origin))
        _, layout = space.coded[key] if key in space.coded else space.coded.setdefault(key, self._all_entries(space))
        table = self.named(space, points)
        table.view(np.int64)[:, 2:4] = layout[space.source[points]]
        return Codes(self, table, points)

    def panel_words(self, table: Array) -> int:
        slots = 1 + min(self._features, int(table.view(np.int64)[:, 3].max(initial=0)) * PANEL)
        return (_COUNT_PLACE + CACHE_LINE + 8 * self._features + np.dtype(self._dtype).itemsize * PANEL * slots) // 4

    def _embedded(self, space: Any, rows: Array) -> Any:
        """Some rows as the true distance sees them, less the origin."""
        sizes, (columns, medians) = space.starts[rows + 1] - space.starts[rows], self._origin
        places, starts, shape = (
            ranges(space.starts[rows], sizes),
            np.append(0, np.cumsum(sizes)),
            (len(rows), space.width),
        )
        block = type(space.data)(
            (space.values[places] / space.facts[rows].repeat(sizes), space.columns[places], starts), shape
        )
        origins = np.tile(medians, len(rows)), np.tile(columns, len(rows)), len(columns) * np.arange(len(rows) + 1)
        return block - type(block)(origins, shape) if len(columns) else block

    def _all_entries(self, space: Any) -> tuple[list[Array], Array]:
        """The entries block by block, and for each row the address and the number of its own."""
        parts = spans(space.n_rows, 1 + _BLOCK_VALUES * space.n_rows // (len(space.values) + space.n_rows))
        blocks = [self._entries(self._embedded(space, np.r_[part])) for part in parts]
        return [entries for entries, _ in blocks], np.concatenate([layout for _, layout in blocks])

    def _entries(self, embedded: Any) -> tuple[Array, Array]:
        starts, features, count = embedded.indptr.astype(np.int64), embedded.indices, embedded.shape[0]
        sizes = np.diff(starts)
        rows, allowances = np.repeat(np.arange(count), sizes), _allowance(sizes, self._dtype)
        greatest = np.finfo(self._dtype).max ** 0.375  # so that no sum overflows; clipping moves no two rows apart
        with np.errstate(over="ignore"):
            values = np.clip(embedded.data * self._unit, -greatest, greatest)
        terms = np.bincount(rows, values**2, count)
        if self._name == "jaccard":  # whose small integers are exact
            allowances = np.zeros(len(sizes))
        if self._wraps:
            half = self._features // 2
            features, values = features % half + half * (values < 0), np.abs(values) * np.exp(allowances)[rows]
        entries = np.zeros((len(rows) + count, 2), self._dtype)
        firsts, others = starts[:-1] + np.arange(count), np.arange(len(rows)) + rows + 1
        entries.view(np.int32)[firsts, 0], entries[firsts, 1] = sizes, terms * np.maximum(1 - allowances, 0)
        entries.view(np.int32)[others, 0], entries[others, 1] = features, values
        return entries, np.column_stack([entries.ctypes.data + entries.strides[0] * firsts, sizes])


def _medians(sample: Any) -> tuple[Array, Array]:
    """The columns that most of some sparse rows hold, and a middle value of each, unless that could overflow."""
    order = np.lexsort((sample.data, sample.indices))
    columns, starts, counts = np.unique(sample.indices[order], return_index=True, return_counts=True)
    medians = sample.data[order[starts + counts // 2]]
    is_chosen = (2 * counts > sample.shape[0]) & (np.abs(medians) < _LARGEST_ORIGIN)
    return columns[is_chosen], medians[is_chosen]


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
