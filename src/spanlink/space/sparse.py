"""Sparse rows under cosine, euclidean and jaccard. They are held as CSR, and never made dense."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from spanlink.runtime.buckets import ranges
from spanlink.runtime.compile import Array, jitable, routine
from spanlink.runtime.errors import InputError, Wording
from spanlink.runtime.memory import pointer
from spanlink.runtime.workers import Workers
from spanlink.space.codes.sparse import SparseCoder
from spanlink.space.duplicates import hash_sparse_rows
from spanlink.space.metrics.euclidean import NEAR_ANGLE, SAFE_SUM, half_chord, refuse_directionless
from spanlink.space.rows import DISTANCE_SIGNATURE
from spanlink.space.space import Space
from spanlink.space.validation import as_csr, check_width, non_finite_error


class SparseSpace(Space):
    """``data`` is a CSR array of float64, with sorted columns and no stored zero.

    ``values`` are its values as the metric reads them: ones for jaccard, and for cosine scaled by a power of two for
    each row. A row's one fact is their length, for cosine.
    """

    def _open(self, X: Any, workers: Workers) -> dict[str, Any]:
        name = self.metric.name
        if name not in _DISTANCES or self.metric.options:
            refused = "packed bits" if name == "jaccard" else f"metric {name!r}"
            advice = Wording("pass X.toarray()", "save them as a dense array")
            raise InputError(f"sparse rows work under {', '.join(_DISTANCES)}; for {refused}, ", advice)
        self.metric = replace(self.metric, coder=SparseCoder)
        self.data = data = as_csr(X)
        self.n_rows, self.width = data.shape
        check_width(self.width, (self._adopter or self).width)
        data.eliminate_zeros()
        self.starts, self.columns = data.indptr.astype(np.int64), data.indices.astype(np.int32, copy=False)
        if not np.isfinite(data.data).all():
            place = np.isfinite(data.data).argmin()
            row = np.searchsorted(self.starts, place, "right") - 1
            raise non_finite_error(data.data[place], row, self.columns[place])
        if name == "jaccard":
            data.data[:] = 1
        self.values, self.facts = data.data, np.ones(self.n_rows)
        self.hashes = hash_sparse_rows(self.starts, self.columns, self.values)
        if name == "cosine":
            refuse_directionless(np.diff(self.starts) == 0, 0, name, "all zeros")
            exponents = np.frexp(np.maximum.reduceat(np.abs(self.values), self.starts[:-1]))[1]
            self.values = np.ldexp(self.values, -np.repeat(exponents, np.diff(self.starts)))
            self.facts = np.sqrt(np.add.reduceat(self.values**2, self.starts[:-1]))
        self.coded: dict[float, Any] = {}  # what the coders' rows point to, by their unit
        self._collapse(max(1, 2**16 * self.n_rows // max(data.nnz, self.n_rows)), workers)
        between = routine(_DISTANCES[name], DISTANCE_SIGNATURE)
        arrays = {"data": self.values, "starts": self.starts, "columns": self.columns, "facts": self.facts}
        return {"distance": between, "onward": between if self._adopter else 0, **arrays}

    def _same(self, rows: Array, others: Array) -> Array:
        sizes, other_sizes = (self.starts[part + 1] - self.starts[part] for part in (rows, others))
        same = sizes == other_sizes
        sizes *= same
        own, other = ranges(self.starts[rows], sizes), ranges(self.starts[others], sizes)
        differs = (self.columns[own] != self.columns[other]) | (self.data.data[own] != self.data.data[other])
        same[np.repeat(np.arange(len(rows)), sizes)[differs]] = False
        return same


@jitable
def _stretch(rows: Any, point: int) -> tuple[int, int, float]:
    row, starts = pointer(rows.source, np.int32)[point], pointer(rows.starts, np.int64)
    return starts[row], starts[row + 1], pointer(rows.facts, np.float64)[row]


@jitable
def _merge(first: Any, i: int, second: Any, j: int, scale: float) -> tuple[float, float]:
    """The product of two rows, and their squared distance times a scale, once each is divided by its fact."""
    (p, p_end, a_length), (q, q_end, b_length) = _stretch(first, i), _stretch(second, j)
    a_columns, b_columns = pointer(first.columns, np.int32), pointer(second.columns, np.int32)
    a_values, b_values = pointer(first.data, np.float64), pointer(second.data, np.float64)
    product = squares = 0.0
    while p < p_end or q < q_end:
        a_column, b_column = a_columns[p] if p < p_end else _PAST, b_columns[q] if q < q_end else _PAST
        in_a, in_b = a_column <= b_column, b_column <= a_column
        a, b = a_values[p] if in_a else 0.0, b_values[q] if in_b else 0.0
        product += a * b
        squares += ((a / a_length - b / b_length) * scale) ** 2
        p, q = p + in_a, q + in_b
    return product / (a_length * b_length), squares


def _euclidean(first: Any, i: int, second: Any, j: int) -> float:
    total = _merge(first, i, second, j, np.float64(1))[1]
    if 1 / SAFE_SUM < total < SAFE_SUM:
        return math.sqrt(total)
    scale = 2.0**-600 if total > 1 else 2.0**600
    return math.sqrt(_merge(first, i, second, j, scale)[1]) / scale


def _cosine(first: Any, i: int, second: Any, j: int) -> float:
    cosine, squares = _merge(first, i, second, j, np.float64(1))
    return min(1 - cosine, 2.0) if 1 - cosine > NEAR_ANGLE else half_chord(squares)


def _jaccard(first: Any, i: int, second: Any, j: int) -> float:
    shared, differing = _merge(first, i, second, j, np.float64(1))
    return differing / max(shared + differing, 1.0)


_PAST = 2**31  # every column
_DISTANCES = {"cosine": _cosine, "euclidean": _euclidean, "jaccard": _jaccard}
