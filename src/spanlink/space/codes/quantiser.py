"""Signed-byte codes for metrics that are Euclidean distances between embedded rows.

Each stage moves no two rows apart, so the distance of two codes, less both rows' errors, is a lower bound:

1. centre, and clip to a box (a projection onto a convex set);
2. keep some orthonormal directions, and the length of the remainder as one more coordinate;
3. rotate at random, so that one scale suits all coordinates;
4. scale, and clip to the range of a byte.

A row's error is the length of its rounding to integers, plus an allowance for the float64 arithmetic before it.
"""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, kernel, routine, vectorised
from spanlink.runtime.processors import available
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Coder, Codes, Demand
from spanlink.space.codes.directions import (
    LEAST_DIRECTIONS,
    best_count,
    most_directions,
    principal_directions,
    wider_count,
)
from spanlink.space.codes.steps import Dot
from spanlink.space.codes.tiles import LIMIT_SIGNATURE, NO_LIMIT, vector_routines
from spanlink.space.validation import block_rows

_SAMPLE_ROWS, _SAMPLE_VALUES = 2048, 2**21
_BOX = 4.0  # the box of stage 1, in multiples of the sample's extent
_BLUR = 16.0  # typical errors. At that distance the filter passes pairs up to an eighth too far.


class Radius(NamedTuple):
    """Rows at distance t lie at most ``(factor * t + pad) ** power`` apart once embedded."""

    factor: float = 1.0
    pad: float = 0.0
    power: float = 1.0

    def of(self, distance: Any) -> Any:
        return (self.factor * distance + self.pad) ** self.power

    def distance(self, radius: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.float64(radius) ** (1 / self.power) / self.factor)


class Quantiser(Coder):
    linear = True

    def __init__(self, space: Any, points: Array, demand: Demand, rng: np.random.Generator) -> None:
        radius: Radius = space.metric.radius
        width = space.embed(points[:1]).shape[1]
        repaying = len(points) if demand.pairs_per_row else 0
        directions = most_directions(repaying, width)
        size = min(len(points), _SAMPLE_ROWS, max(16, _SAMPLE_VALUES // width, 2 * directions))
        sample = space.embed(np.sort(rng.choice(points, size, replace=False)))[rng.permutation(size)]
        self._radius, self._rng = radius, rng
        self._fit_box(sample, floor=1e3 * radius.of(0.0))
        self._sample, self._norms = sample, self._centre(sample)
        self._rotates = width <= 64 or 16 * width <= min(
            repaying, 2**13
        )  # else that costs more than the tiles it sharpens

        kept = 0
        if directions >= LEAST_DIRECTIONS:
            training = space.embed(np.sort(rng.choice(points, size, replace=False)))
            self._centre(training)
            self._basis = principal_directions(training, directions, rng)
            pairs, ceiling = (
                min(demand.pairs_per_row, len(points) / 2),
                min(radius.of(demand.ceiling) * self._unit, 1e9),
            )
            kept = best_count(sample, self._basis, pairs, ceiling, len(points))
        self._keep(kept)
        if not kept:
            # Only widening needs it, and the samples of many small clumps would add up to all their rows.
            del self._sample

    def widened(self) -> "Quantiser":
        wider = copy.copy(self)
        wider._keep(wider_count(self._kept, self._basis.shape[1], len(self._origin)))
        return wider

    def _keep(self, kept: int) -> None:
        """Fit stages 2 to 4, with so many principal directions, or with every coordinate for 0."""
        self._kept, sample, norms, radius = kept, self._sample, self._norms, self._radius
        self.is_narrowed = kept > 0
        size, width = sample.shape
        self._matrix, self._remainder_axis, self._remainder_centre = None, np.zeros(0), 0.0
        if kept:
            rotation = _rotation(kept + 1, self._rng)
            self._matrix, self._remainder_axis = self._basis[:, :kept] @ rotation[:kept], rotation[kept].copy()
        elif self._rotates:
            self._matrix = _rotation(width, self._rng)
        sample = sample if self._matrix is None else sample @ self._matrix
        if kept:
            remainders = np.sqrt(np.maximum(norms - np.einsum("ij,ij->i", sample, sample), 0))
            self._remainder_centre = float(remainders.mean())
            sample += np.outer(remainders - self._remainder_centre, self._remainder_axis)

        # Dot products of n terms err by n * 2**-53 of their operands' lengths, and the bases are orthonormal to the
        # same order; 32 times that covers both. The remainder is the root of a difference of such squares.
        tolerance = (width + sample.shape[1] + 16) * 2.0**-48
        self._allowance = tolerance + (math.sqrt(tolerance) if kept else 0.0)
        self.words = -(-sample.shape[1] // 4)
        self._processor = available()[0]
        self.largest = min(self._processor.largest_code, math.isqrt(NO_LIMIT // (8 * self.words + 1)))
        # A few rows may be clipped a little, but none of the sample by much: a clipped row passes many filters.
        extents = np.sort(np.abs(sample).max(axis=1))
        self._scale = self.largest / max(extents[size * 99 // 100], extents[-1] / 2, 2.0**-20)
        self.span = min(np.ptp(sample, axis=0).max() * self._scale, 2 * self.largest)
        self.blur = radius.distance(_BLUR * math.sqrt(sample.shape[1] / 12) / self._scale / self._unit)
        self.fields = vector_routines("dot", self._processor) | {
            "limit": routine(_limit, LIMIT_SIGNATURE),
            "parameters": (self._scale * self._unit, *radius),
        }

    def _fit_box(self, sample: Array, floor: float) -> None:
        few = sample[:63]
        self._origin = np.partition(few, len(few) // 2, axis=0)[len(few) // 2].copy()
        with np.errstate(over="ignore"):
            extent = max((sample.max(axis=0) - self._origin).max(), (self._origin - sample.min(axis=0)).max(), floor)
        # A power of two scales without rounding. Its limits keep every later product inside the float range.
        self._unit = 2.0 ** -math.frexp(min(max(extent, 2.0**-980), 2.0**1020))[1]

    def _centre(self, block: Array) -> Array:
        norms = np.empty(len(block))
        _centre_rows(block, self._origin, self._unit, norms)
        return norms

    def encode(self, space: Any, points: Array, workers: Workers) -> Codes:
        table, errors = self.blank(len(points)), np.empty(len(points), np.float32)

        def encode_block(part: slice) -> None:
            block = space.embed(points[part])
            norms = self._centre(block)
            block = block if self._matrix is None else block @ self._matrix
            remainder = (self._remainder_axis, self._remainder_centre)
            self._round(block, norms, remainder, self._scale, table[part], errors[part])

        # A matrix product needs some hundred rows to repay packing the matrix.
        rows = block_rows(len(self._origin))
        workers.each_block(encode_block, len(points), rows if self._matrix is None else max(rows, 256))
        return Codes(self, table, points, errors)

    def from_bytes(self, values: Array) -> Codes:
        table, errors = self.blank(len(values)), np.empty(len(values), np.float32)
        self._round(values.astype(np.float64), np.zeros(len(values)), (np.zeros(0), 0.0), 1.0, table, errors)
        return Codes(self, table, np.full(len(values), -1, np.int32), errors)

    def _round(self, block: Array, norms: Array, remainder: Any, scale: float, table: Array, errors: Array) -> None:
        constants = (scale, float(self.largest), self._allowance)
        _round_rows(block, norms, remainder[0], remainder[1], constants, table.view(np.int8), errors)
        _write_terms(table.view(np.int8), table, self.words, Dot.bias(self._processor))


def _rotation(size: int, rng: np.random.Generator) -> Array:
    return np.linalg.qr(rng.standard_normal((size, size)))[0]


def _limit(codes: Any, threshold: float, slack: float) -> int:
    scale, factor, pad, power = codes.parameters[0], codes.parameters[1], codes.parameters[2], codes.parameters[3]
    radius = factor * threshold + pad
    # The millionth covers the rounding of the true distance, of the errors' float32 and of this line.
    reach = (scale * (radius if power == 1.0 else math.sqrt(radius)) + slack) * (1 + 1e-6)
    return int(min(reach * reach / 2 + 1, NO_LIMIT))


@vectorised
def _squared_length(block: Array, row: int) -> float:
    total = 0.0
    for column in range(block.shape[1]):
        total += block[row, column] * block[row, column]
    return total


@kernel
def _centre_rows(block: Array, origin: Array, unit: float, norms: Array) -> None:
    for row in range(len(block)):
        for column in range(block.shape[1]):
            value = (block[row, column] - origin[column]) * unit
            block[row, column] = _BOX if value > _BOX else -_BOX if value < -_BOX else value
        norms[row] = _squared_length(block, row)


@kernel
def _round_rows(
    block: Array, norms: Array, axis: Array, centre: float, constants: Any, code_bytes: Array, errors: Array
) -> None:
    scale, largest, allowance = constants
    for row in range(len(block)):
        if len(axis):
            remainder = math.sqrt(max(norms[row] - _squared_length(block, row), 0.0)) - centre
            for column in range(len(axis)):
                block[row, column] += remainder * axis[column]
        for column in range(block.shape[1]):
            value = block[row, column] * scale
            value = largest if value > largest else -largest if value < -largest else value
            rounded = np.rint(value)
            code_bytes[row, column] = np.int32(rounded)
            block[row, column] = value - rounded
        errors[row] = math.sqrt(_squared_length(block, row)) + allowance * scale * (math.sqrt(norms[row]) + centre)


@kernel
def _write_terms(code_bytes: Array, table: Array, words: int, bias: int) -> None:
    for row in range(len(table)):
        squares = total = np.int32(0)
        for column in range(4 * words):
            value = np.int32(code_bytes[row, column])
            squares, total = np.int32(squares + value * value), np.int32(total + value)
        table[row, words] = squares // 2 - bias * total
        table[row, words + 1] = squares // 2
