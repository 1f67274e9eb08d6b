"""Satellites: rows whose nearest neighbours lie in a large clump far away.

Seen from a satellite, all of the clump is at nearly one distance, so the codes would pass every pair. But a clump is
joined lower down, and only the satellite's ``min_samples`` nearest rows in it can change the tree. A float32 matrix
product about the clump's own origin finds those, some twenty times faster than true distances would.
"""

import math
from collections.abc import Iterator

import numpy as np

from spanlink.methods.run import Run
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import spans
from spanlink.search.scan import Rectangles
from spanlink.space.codes.coder import Codes
from spanlink.space.validation import block_rows
from spanlink.tree.dendrogram import LeafOrder

_MOST_CLUMPS = 16  # each costs every loose row a true distance, so only those with this share of the rows count
_LEAST_SATELLITES = 8  # that repay reading the clump
_PRODUCT_WORK = 8  # a float32 product, in tile pairs
_PRODUCT_VALUES = 2**17  # of a block of products, which should stay in the second-level cache


class Satellites:
    """For a leaf order of code rows, with its clumps' starts and stops. Rows from ``row_end`` on are left out."""

    def __init__(self, run: Run, codes: Codes, order: LeafOrder, clumps: list[tuple[int, int]], row_end: int) -> None:
        self._space, self._nearest, self._ceiling = run.space, run.min_samples, run.demand.ceiling
        self._codes, self._order = codes, order
        self._rows = np.arange(row_end, dtype=np.int32)
        self._clumps = [
            (start, min(stop, row_end))
            for start, stop in clumps
            if codes.coder.linear and _MOST_CLUMPS * (min(stop, row_end) - start) >= len(order.gaps)
        ]
        self._previous = order.previous() if self._clumps else self._rows[:0]

    def rectangles(self, columns: Array, starts: Array) -> Iterator[Rectangles]:
        """All that may matter among the pairs of some columns with the rows before their starts."""
        done = 0
        for start, stop in self._clumps:
            coordinates = self._embed(np.append(start, columns))
            thresholds = self._order.between(np.full(len(columns), start), columns, self._previous)
            with np.errstate(over="ignore"):
                offsets = coordinates[1:] - coordinates[0]
                lengths = np.linalg.norm(offsets, axis=1)
                reach = self._space.metric.radius.of(np.minimum(thresholds, self._ceiling) + self._codes.coder.blur / 8)
            chosen = (starts >= stop) & (lengths < reach)
            if np.count_nonzero(chosen) >= _LEAST_SATELLITES:
                yield Rectangles.single(self._rows[done:start], columns, starts)
                yield Rectangles.single(self._rows[start:stop], columns[~chosen], starts[~chosen])
                yield from self._nearest_in(
                    start, stop, coordinates[0], offsets[chosen], columns[chosen], starts[chosen]
                )
                done = stop
        yield Rectangles.single(self._rows[done:], columns, starts)

    def _embed(self, positions: Array) -> Array:
        return self._space.embed(self._codes.points[self._order.leaves[positions]])

    def _nearest_in(
        self, start: int, stop: int, origin: Array, offsets: Array, columns: Array, starts: Array
    ) -> Iterator[Rectangles]:
        """A first pass finds each column's least scores, and a second lists the rows that come near to those.

        The score of a row x for a column q is |x|^2 - 2 q.x, their squared distance less |q|^2.
        """
        width, radius = len(origin), self._space.metric.radius
        unit = 2.0 ** -math.frexp(max(np.abs(offsets).max(), 2.0**-980))[1]
        offsets = offsets * unit
        lengths = np.linalg.norm(offsets, axis=1)
        queries = np.column_stack([-2 * offsets, np.ones(len(offsets))]).astype(np.float32)
        size = min(max(_PRODUCT_VALUES // len(columns), 128), max(block_rows(width), 128))
        blocks = [self._rows[start:stop][part] for part in spans(stop - start, size)]

        def factors(rows: Array) -> Array:
            block = (self._embed(rows) - origin) * unit
            return np.column_stack([block, np.einsum("ij,ij->i", block, block)]).astype(np.float32)

        least, farthest = np.empty((len(blocks), len(columns)), np.float32), 0.0
        for number, rows in enumerate(blocks):
            with np.errstate(all="ignore"):
                block = factors(rows)
                least[number], farthest = (block @ queries.T).min(axis=0), np.maximum(farthest, block[:, -1].max())
            yield Rectangles.single(rows[:0], columns[:0], starts[:0])._replace(
                work=_PRODUCT_WORK * len(rows) * len(columns)
            )

        with np.errstate(all="ignore"):
            farthest = np.sqrt(np.float64(farthest))
            # The products' rounding and underflow; then that of the true distances and of the embedding.
            error = (width + 8) * (2.0**-23 * farthest * (2 * lengths + farthest) + 2.0**-70)
            error += (lengths + farthest) * ((width + 8) * 2.0**-48 * (lengths + farthest) + 4 * unit * radius.of(0.0))
            enough = np.sort(least, axis=0)[self._nearest - 1] if self._nearest <= len(blocks) else np.inf
            # A pair shorter than the clump's own height is not made redundant by the clump.
            joined = (unit * radius.of(self._order.gaps[start + 1 : stop].max())) ** 2 - lengths**2
            bounds = np.maximum(enough, joined) + 2 * error
        for rows, lows in zip(blocks, least, strict=True):
            # Written so that a score past the float range keeps its pair.
            asking = np.flatnonzero(~(lows > bounds))
            if len(asking):
                with np.errstate(all="ignore"):
                    is_near = ~(queries[asking] @ factors(rows).T > bounds[asking, None])
                ends = np.column_stack([np.append(0, np.cumsum(is_near.sum(axis=1))), np.arange(len(asking) + 1)])
                yield Rectangles(rows[np.nonzero(is_near)[1]], columns[asking], starts[asking], ends)
