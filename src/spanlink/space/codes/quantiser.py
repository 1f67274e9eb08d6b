"""Signed-byte codes for metrics that are Euclidean distances between embedded rows.

Each stage moves no two rows apart, so the distance of two codes, less both rows' errors, is a lower bound:

1. centre, and clip to a box (a projection onto a convex set);
2. keep some orthonormal directions, and the length of the remainder as one more coordinate;
3. rotate, where that lets one scale suit all coordinates better;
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
from spanlink.space.codes.coder import Coder, Codes
from spanlink.space.codes.directions import (
    LEAST_WIDE,
    is_worth_a_trial,
    most_directions,
    principal_directions,
    repays,
    short_size,
    wide_size,
)
from spanlink.space.codes.floats import FloatCoder
from spanlink.space.codes.products import ProductCoder
from spanlink.space.codes.steps import STEPS, Dot, WrappedDot
from spanlink.space.codes.tiles import LIMIT_SIGNATURE, NO_LIMIT, vector_routines
from spanlink.space.validation import block_rows

_SAMPLE_ROWS, _SAMPLE_VALUES = 2048, 2**21
_BOX = 4.0  # the box of stage 1, in multiples of the sample's extent
_BLUR = 16.0  # typical errors. At that distance the filter passes pairs up to an eighth too far.
_ROTATION_GAIN = 1.25  # in the scale, below which a rotation is not worth its time


class Radius(NamedTuple):
    """Rows at distance t lie at most ``(factor * t + pad) ** root`` apart once embedded."""

    factor: float = 1.0
    pad: float = 0.0
    root: float = 1.0  # 1 or 1/2

    def of(self, distance: Any) -> Any:
        return (self.factor * distance + self.pad) ** self.root

    def distance(self, radius: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.float64(radius) ** (1 / self.root) / self.factor)


class Quantiser(Coder):
    linear = True

    def __init__(self, space: Any, points: Array, pairs_per_row: float, rng: np.random.Generator) -> None:
        self._radius, self._rng, self._processor = space.metric.radius, rng, available()[0]
        self._source, self._basis = (space, points), np.empty((space.axes, 0))
        self.finer = FloatCoder(space, 2.0, np.float32, ProductCoder(space, FloatCoder(space, 2.0, np.float64)))
        self.distance_cost = self.finer.distance_cost
        sample = self._sample()
        self._fit_box(sample)
        norms = self._centre(sample)
        has_directions = most_directions(len(points), space.axes) + 1 >= LEAST_WIDE
        may_narrow = has_directions and repays(space.axes // 4, space.axes, pairs_per_row)
        size = wide_size(sample, self._directions()) if may_narrow else 0
        self._fit(sample, norms, size if repays(size, space.axes, pairs_per_row) else 0, "dot")

    def shortened(self, space: Any, points: Array, thresholds: Array, pairs_per_row: float) -> Coder | None:
        step = "wrappeddot" if self._processor.name == "avx2" else "dot"
        if not is_worth_a_trial(len(self._source[1]), space.axes, pairs_per_row * self.pair_cost):
            return None
        queries, sample = space.embed(points), self._sample()
        _, norms = self._centre(queries), self._centre(sample)
        with np.errstate(over="ignore"):
            radii = np.minimum(self._radius.of(thresholds) * self._unit, 2 * _BOX * space.axes)
        size = short_size(queries, radii, sample, self._directions(), pairs_per_row, self.words, STEPS[step].cost)
        if not size:
            return None
        short = copy.copy(self)
        short.stage, short.finer = "short", self
        short._fit(sample, norms, size if size <= space.axes else 0, step)
        return short

    def _sample(self) -> Array:
        """Embedded rows, drawn anew each time, in a random order."""
        space, points = self._source
        rows = min(max(len(points) // 8, _SAMPLE_ROWS // 4), _SAMPLE_ROWS)
        least = max(16, _SAMPLE_VALUES // space.axes, 2 * most_directions(len(points), space.axes))
        return space.embed(self._rng.choice(points, min(len(points), rows, least), replace=False))

    def _directions(self) -> Array:
        """They come from a sample of their own, as they would flatter the sample that judges them."""
        count = most_directions(len(self._source[1]), len(self._origin))
        if self._basis.shape[1] < count:
            self._centre(sample := self._sample())
            self._basis = principal_directions(sample, count, self._rng)
        return self._basis

    def _fit_box(self, sample: Array) -> None:
        few = sample[:63]
        self._origin = np.partition(few, len(few) // 2, axis=0)[len(few) // 2].copy()
        with np.errstate(over="ignore"):
            extent = max(_extent(np.abs(sample - self._origin).max(axis=1)), 1e3 * self._radius.of(0.0))
        # A power of two scales without rounding. Its limits keep every later product inside the float range.
        self._unit = 2.0 ** -math.frexp(min(max(extent, 2.0**-980), 2.0**1020))[1]

    def _fit(self, sample: Array, norms: Array, size: int, step: str) -> None:
        """Fit stages 2 to 4 to a centred sample, for codes of so many bytes, or with every coordinate for 0."""
        width = sample.shape[1]
        self.words = -(-(size or width) // 4)
        self._signs: Array | None = self._rng.choice([-1.0, 1.0], 4 * self.words)
        self._matrix, self._remainder_axis, self._remainder_centre = None, np.zeros(0), 0.0
        if size:
            rotation = _rotate(np.eye(size), self._signs)
            self._matrix, self._remainder_axis = self._basis[:, : size - 1] @ rotation[:-1], rotation[-1].copy()
            sample = sample @ self._matrix
            remainders = np.sqrt(np.maximum(norms - np.einsum("ij,ij->i", sample, sample), 0))
            self._remainder_centre = float(remainders.mean())
            sample += np.outer(remainders - self._remainder_centre, self._remainder_axis)
        else:
            rotated = _rotate(sample, self._signs)
            if _ROTATION_GAIN * _extent(np.abs(rotated).max(axis=1)) < _extent(np.abs(sample).max(axis=1)):
                sample = rotated
            else:
                self._signs = None

        # Dot products of n terms err by n * 2**-53 of their operands' lengths, and the bases are orthonormal to the
        # same order; 32 times that covers both. The remainder is the root of a difference of such squares.
        tolerance = (width + sample.shape[1] + 16) * 2.0**-48
        self._allowance = tolerance + (math.sqrt(tolerance) if size else 0.0)
        self.largest = min(self._processor.largest_code, math.isqrt(NO_LIMIT // (8 * self.words + 1)))
        extent = max(_extent(np.abs(sample).max(axis=1)), 2.0**-20)
        if STEPS[step] is WrappedDot:
            extent = max(extent, _extent(np.linalg.norm(sample, axis=1)) * self.largest / WrappedDot.LONGEST)
        self._scale, self.pair_cost = self.largest / extent, STEPS[step].cost(self.words)
        self.span = min(np.ptp(sample, axis=0).max() * self._scale, 2 * self.largest)
        self.blur = self._radius.distance(_BLUR * math.sqrt(sample.shape[1] / 12) / self._scale / self._unit)
        limit = {"limit": routine(_limit, LIMIT_SIGNATURE), "scale": self._scale * self._unit}
        self.fields = vector_routines(step, self._processor) | limit | self._radius._asdict()

    def _centre(self, block: Array) -> Array:
        """In place. Returns the rows' squared lengths."""
        norms = np.empty(len(block))
        _centre_rows(block, self._origin, self._unit, norms)
        return norms

    def encode(self, space: Any, points: Array, workers: Workers) -> Codes:
        table, errors = self.blank(len(points)), np.empty(len(points), np.float32)

        def encode_block(part: slice) -> None:
            block = space.embed(points[part])
            norms = self._centre(block)
            if self._matrix is not None:
                block = block @ self._matrix
            elif self._signs is not None:
                block = _rotate(block, self._signs)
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


def _extent(sizes: Array) -> float:
    """A size that few of a sample's exceed, and those by little unless they are outliers. Larger rows are clipped."""
    sizes = np.sort(sizes)
    most = sizes[len(sizes) * 99 // 100]
    return float(max(most, min(sizes[-1] / 2, 2 * most)))


def _rotate(block: Array, signs: Array) -> Array:
    """Spread each coordinate evenly over as many as there are signs: flip some, then take the Fourier transform."""
    padded = np.zeros((len(block), len(signs)))
    np.multiply(block, signs[: block.shape[1]], out=padded[:, : block.shape[1]])
    return np.fft.fft(padded.view(np.complex128), norm="ortho").view(np.float64)


def _limit(codes: Any, threshold: float, slack: float) -> int:
    radius = codes.factor * threshold + codes.pad
    # The millionth covers the rounding of the true distance, of the errors' float32 and of this line.
    reach = (codes.scale * (radius if codes.root == 1.0 else math.sqrt(radius)) + slack) * (1 + 1e-6)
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
