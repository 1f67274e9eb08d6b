"""A space: the user's rows under a metric, with identical rows collapsed into one point."""

import functools
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, kernel
from spanlink.runtime.memory import address, record
from spanlink.runtime.workers import Workers, spans
from spanlink.space.codes.coder import Codes
from spanlink.space.duplicates import checksum, hash_rows, number_points
from spanlink.space.metrics.definition import Metric, on_block
from spanlink.space.metrics.functions import FUNCTION, function_routine
from spanlink.space.metrics.names import find_metric
from spanlink.space.rows import ROWS, distance_routine, embed, embed_routine, layout, measure, prefetch_point
from spanlink.space.validation import RowError, block_rows, check_width, is_sparse, refuse_non_finite

_AHEAD = 4  # rows between prefetching and reading
_LEAST_BLOCK = 256  # rows that repay a matrix product


class Space:
    """Points are numbered in the order of their first rows.

    Attributes
    ----------
    source : (points,) int32
        The first row of each point.
    point_of : (rows,) int32
        The point of each row.
    hashes : (rows,) uint64
        Of each row's values. For labels they are of the ranks, and compare only with an adopted space's.
    record
        The ROWS record that kernels take.
    """

    source: Array
    point_of: Array
    is_remote = False  # whether the rows are a Dask array

    def __init__(
        self, X: Any, metric: Any, workers: Workers, adopted_by: "Space | None" = None, collapse: bool = True
    ) -> None:
        """Without ``collapse``, point p is row p."""
        self.metric: Metric = find_metric(metric)
        self._given, self._adopter, self._collapses = X, adopted_by, collapse
        self._faults = np.full(2, -1, np.int64)  # a pair of its own points; one of its own and one of its adopter's
        fields = self._open(X, workers)
        self.record = record(ROWS, source=self.source, fault=self._faults, **fields)

    def _open(self, X: Any, workers: Workers) -> dict[str, Any]:
        """Check the rows, set the attributes, and return the record's other fields. Each kind of input has its own."""
        adopter, is_function = self._adopter, self.metric.name == FUNCTION
        self.data: Any
        self.data, self.width = self.metric.prepare(X, None if adopter is None else adopter._given, workers)
        self.n_rows, width = self.data.shape
        check_width(self.width, (adopter or self).width)
        if self.metric.fit is not None:
            self.metric = self.metric.fit(functools.partial(self._on_blocks, workers))
        self.hashes = np.empty(self.n_rows, np.uint64)
        self.facts = np.empty((self.n_rows, self.metric.facts))
        workers.each_block(self._inspect, self.n_rows, block_rows(width))
        # Nothing says that a user's function puts identical rows at distance 0.
        self._collapse(None if is_function else block_rows(width), workers)
        compiler = function_routine if is_function else distance_routine
        row_stride, column_stride = self.data.strides
        return {
            "distance": compiler(self.metric.distance, layout(self.data), layout(self.data)),
            "onward": 0 if adopter is None else compiler(self.metric.distance, layout(self.data), layout(adopter.data)),
            "embed": 0 if is_function else embed_routine(self.metric.embed, layout(self.data)),
            "data": self.data,
            "row_stride": row_stride,
            "column_stride": column_stride,
            "width": width,
            "row_bytes": width * column_stride if column_stride == self.data.itemsize else 0,
            "facts": self.facts,
            "facts_stride": self.facts.strides[0],
            "constants": 0 if self.metric.constants is None else self.metric.constants,
        }

    def _on_blocks(self, workers: Workers, function: Any) -> Any:
        blocks = spans(self.n_rows, max(block_rows(self.width), _LEAST_BLOCK))
        return workers.map(lambda rows: on_block(function, self.data[rows], rows.start), blocks)

    def _collapse(self, block: int | None, workers: Workers) -> None:
        """Find the points, comparing ``block`` rows at a time. With None, every row is one."""
        points = number_points(self.hashes, self._same, block, workers) if block and self._collapses else None
        self.source, self.point_of = points or [np.arange(self.n_rows, dtype=np.int32)] * 2

    def __len__(self) -> int:
        return len(self.source)

    @property
    def checksum(self) -> str:
        return checksum(self.hashes)

    @property
    def axes(self) -> int:
        """The number of coordinates that ``embed`` gives."""
        return self.metric.axes or self.data.shape[1]

    @functools.cached_property
    def counts(self) -> Array:
        """How many rows each point stands for."""
        has_copies = len(self) < self.n_rows
        return np.bincount(self.point_of).astype(np.int32) if has_copies else np.ones(len(self), np.int32)

    def adopt(self, X: Any, workers: Workers) -> "Space":
        """New rows as a space whose distances lead from its own points to this one's."""
        if is_sparse(X) and not is_sparse(self._given):
            raise ValueError("the new rows are sparse, but the fitted ones are not; pass X.toarray()")
        return type(self)(X, self.metric, workers, adopted_by=self)

    def check(self) -> None:
        """Raise if compiled code has met a pair without a distance. ``distances`` does so by itself."""
        own, adopted = (divmod(int(fault), 2**32) for fault in self._faults)
        name, fault = self.metric.name, self.metric.fault
        if own[0] >= 0:
            raise RowError(f"the {name} distance of {{rows}} {fault}", np.sort(self.source[list(own)]))
        if adopted[0] >= 0 and self._adopter is not None:
            new, fitted = self.source[adopted[0]], self._adopter.source[adopted[1]]
            raise ValueError(f"the {name} distance of new row {new} and fitted row {fitted} {fault}")

    def check_unchanged(self, points: Array, workers: Workers) -> None:
        """Raise if the caller has since written to these points' rows, which are read in place."""
        rows = self.source[points]

        def check_block(part: slice) -> None:
            if (is_changed := self._hash_again(rows[part]) != self.hashes[rows[part]]).any():
                row = rows[part][is_changed.argmax()]
                raise ValueError(f"row {row} of X has been changed since it was fitted; fit again, on a copy of X")

        workers.each_block(check_block, len(rows), block_rows(self.width))

    def _hash_again(self, rows: Array) -> Array:
        hashes = np.empty(len(rows), np.uint64)
        hash_rows(self._read(rows).view(np.uint64), hashes)
        return hashes

    def embed(self, points: Array) -> Array:
        """The float64 coordinates that the metric's coder sees, in a new array."""
        block = np.empty((len(points), self.axes))
        _embed(self.record, np.require(points, np.int32, ["C", "W"]), block)
        return block

    def encode(
        self, rng: np.random.Generator, workers: Workers, pairs_per_row: float, points: Array | None = None
    ) -> Codes:
        """Codes fitted to some points, or to all, each of which will be compared in about so many pairs."""
        points = np.arange(len(self), dtype=np.int32) if points is None else points
        return self.metric.coder(self, points, pairs_per_row, rng).encode(self, points, workers)

    def distances(self, ends: Array, workers: Workers, other: "Space | None" = None) -> Array:
        """True distances of (pairs, 2) points. The second of each is in ``other``, if that adopted this space."""
        ends, lengths = np.require(ends, np.int32, ["C", "W"]), np.empty(len(ends))

        def measure_block(part: slice) -> None:
            _measure(self.record, (other or self).record, ends[part], lengths[part])

        workers.each_block(measure_block, len(ends), 4 * block_rows(self.width + 64))
        self.check()
        return lengths

    def measure(self, ends: Array) -> Array:
        """The same on the calling thread, and without the check."""
        lengths = np.empty(len(ends))
        _measure(self.record, self.record, np.require(ends, np.int32, ["C", "W"]), lengths)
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
def _embed(rows: Any, points: Array, block: Array) -> None:
    for place in range(len(points)):
        prefetch_point(rows, points[min(place + _AHEAD, len(points) - 1)])
        embed(rows, points[place], address(block[place]))


@kernel
def _measure(first: Any, second: Any, ends: Array, lengths: Array) -> None:
    measure(first, second, ends, 0, len(ends), lengths)
