"""Precomputed distances in a sparse matrix. Each stored value is an edge, even a zero; other pairs never merge."""

import math
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, routine
from spanlink.runtime.memory import pointer
from spanlink.runtime.workers import Workers
from spanlink.space.duplicates import hash_sparse_rows
from spanlink.space.matrix import PrecomputedSpace, refuse_distance, rounding_error
from spanlink.space.rows import DISTANCE_SIGNATURE
from spanlink.space.validation import as_csr


class GraphSpace(PrecomputedSpace):
    """``ends`` lists each edge once, as i < j, in ascending order. An edge stored both ways has the lesser length."""

    ends: Array
    lengths: Array

    def _open(self, X: Any, workers: Workers) -> dict[str, Any]:
        if X.format in ("bsr", "dia"):
            raise ValueError(
                f"the {X.format} format pads with zeros, which would be edges; pass a CSR, CSC or COO graph"
            )
        graph = as_csr(X)
        self.n_rows, self.width = count, width = graph.shape
        if count != width:
            raise ValueError(f"a precomputed graph must be square, but this one has shape {graph.shape}")
        rows, columns, lengths = np.repeat(np.arange(count), np.diff(graph.indptr)), graph.indices, graph.data
        is_valid = np.isfinite(lengths) & (lengths >= -rounding_error(lengths))
        if not is_valid.all():
            place = is_valid.argmin()
            refuse_distance(lengths[place], rows[place], columns[place])

        # A pair's number has i in its upper half. Sorting brings its two directions together.
        pairs = ((np.minimum(rows, columns) << 32) + np.maximum(rows, columns))[rows != columns]
        order = np.argsort(pairs)
        pairs = pairs[order]
        firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
        self.data = self.lengths = np.minimum.reduceat(lengths[rows != columns][order], firsts).clip(min=0) + 0.0
        self.ends = np.column_stack([pairs[firsts] >> 32, pairs[firsts] & (2**32 - 1)]).astype(np.int32)
        self._starts = np.append(0, np.cumsum(np.bincount(self.ends[:, 0], minlength=count)))
        self._columns = self.ends[:, 1].copy()
        self.hashes = hash_sparse_rows(self._starts, self._columns, self.lengths)
        self._collapse(None, workers)
        fields = {"data": self.lengths, "starts": self._starts, "columns": self._columns}
        return {"distance": routine(_look_up, DISTANCE_SIGNATURE), **fields}


def _look_up(first: Any, i: int, second: Any, j: int) -> float:
    starts, columns = pointer(first.starts, np.int64), pointer(first.columns, np.int32)
    begin, end = starts[min(i, j)], starts[min(i, j) + 1]
    while begin < end:
        middle = (begin + end) // 2
        if columns[middle] == max(i, j):
            return pointer(first.data, np.float64)[middle]
        begin, end = (middle + 1, end) if columns[middle] < max(i, j) else (begin, middle)
    return 0.0 if i == j else math.inf
