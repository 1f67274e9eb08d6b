"""The metrics that order pairs as the Euclidean distance of embedded rows does, and so share the Quantiser."""

import math
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, jitable, vectorised
from spanlink.runtime.errors import Wording
from spanlink.space.codes.quantiser import Radius
from spanlink.space.metrics.definition import Metric
from spanlink.space.rows import Row
from spanlink.space.validation import RowError

SAFE_SUM = 2.0**900  # a sum of powers between its inverse and itself has lost nothing to the float range
NEAR_ANGLE = 2.0**-10  # below this, one minus the cosine cancels


@vectorised
def _sum_of_squares(a: Row, b: Row) -> float:
    total = 0.0
    for k in range(len(a)):
        difference = a[k] - b[k]
        total += difference * difference
    return total


@jitable
def euclidean(a: Row, b: Row) -> float:
    total = _sum_of_squares(a, b)
    if 1 / SAFE_SUM < total < SAFE_SUM:
        return math.sqrt(total)
    scale = 2.0**-600 if total > 1 else 2.0**600
    total = 0.0
    for k in range(len(a)):
        total += ((a[k] - b[k]) * scale) ** 2
    return math.sqrt(total) / scale


@jitable
def sqeuclidean(a: Row, b: Row) -> float:
    total = _sum_of_squares(a, b)
    return math.nan if total == 0 and euclidean(a, b) > 0 else total


@jitable
def _centred(row: Row, k: int) -> float:
    return row[k] * row.facts[0] - row.facts[1]


@vectorised
def _dot(a: Row, b: Row) -> float:
    total = 0.0
    for k in range(len(a)):
        total += _centred(a, k) * _centred(b, k)
    return total


@jitable
def _unit_difference(a: Row, b: Row, k: int) -> float:
    return _centred(a, k) / a.facts[2] - _centred(b, k) / b.facts[2]


@jitable
def half_chord(squared_chord: float) -> float:
    """One minus the cosine without cancellation, down to the rounding of the unit vectors."""
    return squared_chord / 2 if squared_chord > 1e-29 else 0.0


@vectorised
def angular(a: Row, b: Row) -> float:
    """One minus the cosine. A row's facts are a power of two that brings it near 1, then its mean and its length."""
    distance = 1.0 - _dot(a, b) / (a.facts[2] * b.facts[2])
    if distance > NEAR_ANGLE:
        return min(distance, 2.0)
    total = 0.0
    for k in range(len(a)):
        total += _unit_difference(a, b, k) ** 2
    return half_chord(total)


@jitable
def _unit_row(row: Row, out: Any) -> None:
    scale, mean, length = row.facts[0], row.facts[1], row.facts[2]
    for k in range(len(row)):
        out[k] = (row[k] * scale - mean) / length


def refuse_directionless(undefined: Array, first_row: int, name: str, degenerate: str) -> None:
    if undefined.any():
        message = f"{{rows}} of X is {degenerate}, so it has no {name} distance to any row; drop it"
        raise RowError(message, [first_row + undefined.argmax()])


def row_scales(sizes: Array) -> Array:
    """For each size, a power of two that brings it near 1."""
    return np.ldexp(1.0, -np.maximum(np.frexp(sizes)[1], -1020))


def _angular_metric(name: str, centred: bool, degenerate: str) -> Metric:
    def describe(block: Array, first_row: int) -> Array:
        highest, lowest = block.max(axis=1), block.min(axis=1)
        refuse_directionless((highest == lowest) & (centred | (highest == 0)), first_row, name, degenerate)
        scales = row_scales(np.maximum(highest, -lowest))
        block *= scales[:, None]
        means = block.mean(axis=1) if centred else np.zeros(len(block))
        if centred:
            block -= means[:, None]
        return np.column_stack([scales, means, np.sqrt(np.einsum("ij,ij->i", block, block))])

    return Metric(name, angular, radius=Radius(2.0, 1e-26, 0.5), describe=describe, facts=3, embed=_unit_row)


@jitable
def haversine(a: Row, b: Row) -> float:
    """The arc between two (latitude, longitude) rows. A row's one fact is the cosine of its latitude."""
    across = a.facts[0] * b.facts[0] * math.sin((a[1] - b[1]) / 2) ** 2
    return 2 * math.asin(min(math.sqrt(math.sin((a[0] - b[0]) / 2) ** 2 + across), 1.0))


def _describe_places(block: Array, first_row: int) -> Array:
    if block.shape[1] != 2:
        raise ValueError(f"haversine needs two columns, latitude then longitude, but there are {block.shape[1]}")
    outside = (np.abs(block) > np.array([np.pi / 2, 2 * np.pi], np.float32)).any(axis=1)  # float32 rounds both up
    if outside.any():
        latitude, longitude = block[outside.argmax()]
        raise RowError(
            (
                f"{{rows}} is ({latitude:g}, {longitude:g}), but haversine needs latitude then longitude in radians; ",
                Wording("for degrees, pass np.radians(X)", "for degrees, pass --degrees"),
            ),
            [first_row + outside.argmax()],
        )
    return np.maximum(np.cos(block[:, :1]), 0)


@jitable
def _on_sphere(row: Row, out: Any) -> None:
    out[0], out[1], out[2] = row.facts[0] * math.cos(row[1]), row.facts[0] * math.sin(row[1]), math.sin(row[0])


EUCLIDEAN = Metric("euclidean", euclidean)
SQEUCLIDEAN = Metric(
    "sqeuclidean", sqeuclidean, radius=Radius(root=0.5), fault='underflows to 0; scale X up, or use "euclidean"'
)
COSINE = _angular_metric("cosine", centred=False, degenerate="all zeros")
CORRELATION = _angular_metric("correlation", centred=True, degenerate="constant")
# A chord is no longer than its arc; the pad covers the rounding of the unit vectors.
HAVERSINE = Metric(
    "haversine", haversine, radius=Radius(pad=1e-14), describe=_describe_places, facts=1, embed=_on_sphere, axes=3
)
