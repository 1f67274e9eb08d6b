"""Precomputed distances in a square or condensed matrix, read in place. Only the upper triangle is used."""

import math
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, routine
from spanlink.runtime.errors import InputError, Wording
from spanlink.runtime.memory import pointer
from spanlink.runtime.workers import Workers, spans
from spanlink.space.duplicates import hash_rows
from spanlink.space.rows import DISTANCE_SIGNATURE, layout, row_view
from spanlink.space.space import Space
from spanlink.space.validation import RowError, as_array, as_numbers

_TOLERANCE = 1e-5  # for a matrix that is symmetric, with a zero diagonal, only up to float32 rounding
_SIMILARITY_ROUNDING = 2.0**-19  # of 1 - a float32 similarity, however small that is: 16 units in the last place of 1
_SAMPLE = 4096  # distances
_SQUARE = 256  # rows and columns compared with their mirror image at a time


class PrecomputedSpace(Space):
    """Each row is a point of its own: a zero distance does not make two rows alike towards the others."""

    def adopt(self, X: Any, workers: Workers) -> Space:
        raise ValueError('new rows cannot be placed under metric="precomputed"; fit the whole matrix again')


def rounding_error(distances: Array) -> float:
    """How far from zero a distance may be through rounding alone.

    It goes by the lower of the distinct distances, so neither outliers nor a huge stand-in for "unknown" can raise it.
    """
    size = distances.size
    places = np.arange(size) if size <= _SAMPLE else np.random.default_rng(0).integers(size, size=_SAMPLE)
    sample = np.unique(distances.flat[places].astype(np.float64))
    sample = sample[np.isfinite(sample) & (sample > 0)]
    if not len(sample):
        return 0.0
    quartile, median = sample[len(sample) // 4], sample[len(sample) // 2]
    return float(max(_TOLERANCE * quartile, min(_SIMILARITY_ROUNDING, median / 100)))


def refuse_distance(value: float, row: int, column: int) -> None:
    advice = "; leave such pairs out of a sparse matrix" if value == math.inf else ""
    advice = "; if that is only rounding, clip the distances at 0" if value < 0 else advice
    raise RowError(f"the distance of {{rows}} is {value}, but must be finite and not negative{advice}", [row, column])


class MatrixSpace(PrecomputedSpace):
    def _open(self, X: Any, workers: Workers) -> dict[str, Any]:
        data = as_array(X)
        is_condensed = data.ndim == 1 and len(data) > 0
        count = (1 + math.isqrt(1 + 8 * data.size)) // 2 if is_condensed else math.isqrt(data.size)
        if data.shape != ((count * (count - 1) // 2,) if is_condensed else (count, count)):
            raise InputError(
                "precomputed distances must be a square matrix, or a condensed one of length n(n-1)/2 as from pdist, "
                f"but the shape is {data.shape}",
                Wording("; for rows of one value each, use X.reshape(-1, 1)", ""),
            )
        self.data = as_numbers(data[:, None], math.inf)[:, 0] if is_condensed else as_numbers(data)
        self.n_rows = self.width = count
        # The distance of i < j lies j strides past the start of row i.
        rows, stride = np.arange(count), self.data.strides[-1]
        self._firsts = rows * count - rows * (rows + 1) // 2
        self._starts = (self._firsts - rows - 1) * stride if is_condensed else rows * self.data.strides[0]
        self._rounding, self._has_negatives = rounding_error(self.data), False
        self.hashes = np.empty(count, np.uint64)
        workers.each(self._check_rows, spans(count, max(1, 2**21 // count)))
        if not is_condensed:
            workers.each(self._check_square, spans(count, _SQUARE))
        self._collapse(None, workers)
        between = _look_up(layout(self.data[None] if is_condensed else self.data))
        return {"distance": between, "data": self.data, "starts": self._starts, "column_stride": stride}

    def later(self, row: int) -> Array:
        """A row's distances to the rows after it, which may be a view. Those rounded to below zero are zero."""
        return np.maximum(self._stored(row), 0) if self._has_negatives else self._stored(row)

    def whole(self, rows: slice) -> Array:
        """Some rows' float64 distances to all rows."""
        own, earlier = np.r_[rows], np.arange(rows.stop)
        lengths = np.zeros((len(own), self.n_rows))
        if self.data.ndim == 2:
            lengths[:, : rows.stop] = self.data[: rows.stop, rows].T
        else:
            lengths[:, : rows.stop] = self.data.take(
                (self._firsts[earlier] - earlier - 1)[:, None] + own, mode="clip"
            ).T
        for line, row in zip(lengths, own, strict=True):
            line[row], line[row + 1 :] = 0, self._stored(row)
        return lengths.clip(min=0) + 0.0 if self._has_negatives else lengths + 0.0

    def _stored(self, row: int) -> Array:
        values = self.data[row, row + 1 :] if self.data.ndim == 2 else self.data[self._firsts[row] :]
        return values[: self.n_rows - row - 1]

    def _check_rows(self, rows: slice) -> None:
        for row in range(rows.start, rows.stop):
            values = np.array(self._stored(row)[None], np.float64)
            least = values.min(initial=0)
            if least < 0:
                self._has_negatives = True
            if not hash_rows(values.view(np.uint64), self.hashes[row : row + 1]) or least < -self._rounding:
                place = np.argmin(np.isfinite(values) & (values >= -self._rounding))
                refuse_distance(values[0, place], row, row + 1 + int(place))

    def _hash_again(self, rows: Array) -> Array:
        hashes = np.empty(len(rows), np.uint64)
        for place, row in enumerate(rows):
            hash_rows(np.array(self._stored(row)[None], np.float64).view(np.uint64), hashes[place:])
        return hashes

    def _check_square(self, rows: slice) -> None:
        diagonal = np.abs(self.data.diagonal()[rows].astype(np.float64))
        noise = self._rounding
        if not (diagonal <= noise).all():
            row = rows.start + np.argmin(diagonal <= noise)
            message = (
                f"the matrix gives {{rows}} a distance of {self.data[row, row]} from itself; it must hold distances"
            )
            raise RowError(f"{message}, not similarities", [row])
        for columns in spans(self.n_rows, _SQUARE)[rows.start // _SQUARE :]:
            upper, lower = self.data[rows, columns], np.ascontiguousarray(self.data[columns, rows]).T
            if not np.array_equal(upper, lower) and not (close := np.isclose(lower, upper, _TOLERANCE, noise)).all():
                i, j = np.argwhere(~close)[0]
                message = (
                    f"the matrix is not symmetric: it gives {{rows}} the distances {upper[i, j]} and {lower[i, j]}"
                )
                raise RowError(message, [rows.start + i, columns.start + j])


def _look_up(kind: str) -> int:
    def between(first: Any, i: int, second: Any, j: int) -> float:
        start = first.data + pointer(first.starts, np.int64)[min(i, j)]
        unused = pointer(first.facts, np.float64)
        row = row_view(kind, (start, first.column_stride, first.width, unused, unused))
        return 0.0 if i == j else max(row[max(i, j)], 0.0) + 0.0

    return routine(between, DISTANCE_SIGNATURE)
