"""A space: the user's rows under a metric, with identical rows collapsed into one point."""

from typing import Any

import numpy as np

from spanlink.kernels.compile import Array, kernel
from spanlink.kernels.memory import record
from spanlink.kernels.workers import Workers
from spanlink.space.codes import Codes, Demand
from spanlink.space.duplicates import checksum, first_copies, hash_rows
from spanlink.space.metrics import Metric, find_metric
from spanlink.space.rows import ROWS, distance_routine, layout, measure
from spanlink.space.validation import as_rows, block_rows, refuse_non_finite


class Space:
    """Points are numbered in the order of their first rows.

    Attributes
    ----------
    source : (points,) int32
        The first row of each point.
    point_of : (rows,) int32
        The point of each row.
    hashes : (rows,) uint64
        Of each row's values.
    record
        The ROWS record that kernels take.
    """

    def __init__(self, X: Any, metric: Any, workers: Workers, adopted_by: "Space | None" = None) -> None:
        self.metric: Metric = find_metric(metric)
        self.data = as_rows(X)
        self.n_rows, self.width = self.data.shape
        if adopted_by is not None and adopted_by.width != self.width:
            raise ValueError(f"the new rows have {self.width} columns, but the fitted ones have {adopted_by.width}")
        self.hashes = np.empty(self.n_rows, np.uint64)
        self.facts = np.empty((self.n_rows, self.metric.facts))
        workers.each_block(self._inspect, self.n_rows, block_rows(self.width))

        firsts = first_copies(self.hashes, self._same, block_rows(self.width), workers)
        is_first = firsts == np.arange(self.n_rows, dtype=np.int32)
        self.source = np.flatnonzero(is_first).astype(np.int32)
        self.point_of = (np.cumsum(is_first, dtype=np.int32) - 1)[firsts]
        row_stride, column_stride = self.data.strides
        self.record = record(
            ROWS,
            distance=distance_routine(self.metric.distance, layout(self.data), layout((adopted_by or self).data)),
            data=self.data,
            source=self.source,
            row_stride=row_stride,
            column_stride=column_stride,
            width=self.width,
            row_bytes=self.width * column_stride if column_stride == self.data.itemsize else 0,
            facts=self.facts,
            facts_stride=self.facts.strides[0],
        )

    def __len__(self) -> int:
        return len(self.source)

    @property
    def checksum(self) -> str:
        return checksum(self.hashes)

    @property
    def counts(self) -> Array:
        """How many rows each point stands for."""
        return np.bincount(self.point_of).astype(np.int32)

    def adopt(self, X: Any, workers: Workers) -> "Space":
        """New rows as a space whose distances lead from its own points to this one's."""
        return Space(X, self.metric, workers, adopted_by=self)

    def embed(self, points: Array) -> Array:
        """The float64 coordinates that the metric's coder sees, in a new array."""
        rows = self.source[points]
        return self.metric.embed(self._read(rows), self.facts[rows])

    def encode(self, rng: np.random.Generator, workers: Workers, demand: Demand, points: Array | None = None) -> Codes:
        """Codes fitted to some points, or to all."""
        points = np.arange(len(self), dtype=np.int32) if points is None else points
        return self.metric.coder(self, points, demand, rng).encode(self, points, workers)

    def distances(self, ends: Array, workers: Workers, other: "Space | None" = None) -> Array:
        """True distances of (pairs, 2) points. The second of each is in ``other``, if that adopted this space."""
        ends, lengths = np.require(ends, np.int32, ["C", "W"]), np.empty(len(ends))

        def measure_block(part: slice) -> None:
            _measure(self.record, (other or self).record, ends[part], lengths[part])

        workers.each_block(measure_block, len(ends), 4 * block_rows(self.width + 64))
        return lengths

    def _read(self, rows: Array | slice) -> Array:
        in_order = not isinstance(rows, slice) and len(rows) and (np.diff(rows) == 1).all()
        block = self.data[rows[0] : rows[-1] + 1] if in_order else self.data[rows]  # type: ignore[index]
        return np.array(block, np.float64, order="C")

    def _same(self, rows: Array, others: Array) -> Array:
        return (self.data[rows] == self.data[others]).all(axis=1)

    def _inspect(self, rows: slice) -> None:
        block = self._read(rows)
        if not hash_rows(block.view(np.uint64), self.hashes[rows]):
            refuse_non_finite(block, rows.start)
        if self.metric.describe is not None:
            self.facts[rows] = self.metric.describe(block, rows.start)


@kernel
def _measure(first: Any, second: Any, ends: Array, lengths: Array) -> None:
    measure(first, second, ends, 0, len(ends), lengths)
