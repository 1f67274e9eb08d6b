"""The metrics. Each is a true distance, and a coder whose codes bound it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spanlink.kernels.compile import Array, device, summing
from spanlink.space.codes import Coder
from spanlink.space.quantiser import Quantiser, Radius
from spanlink.space.rows import Row

_SAFE_SUM = 2.0**900  # a sum of squares between its inverse and itself has lost nothing to the float range


@dataclass(frozen=True)
class Metric:
    name: str
    distance: Callable[[Row, Row], float]  # a device function
    coder: Callable[..., Coder] = Quantiser  # called with a space, its points, a Demand and a random generator
    radius: Radius = Radius()  # noqa: RUF009
    # From a float64 block of rows and its first row's number, to each row's facts. It refuses rows without a distance.
    describe: Callable[[Array, int], Array] | None = None
    facts: int = 0
    # From a float64 block, which it may overwrite, and its facts, to the coordinates that the coder sees.
    embed: Callable[[Array, Array], Array] = lambda block, facts: block
    triangle: bool = True  # whether ``radius.of(distance)`` obeys the triangle inequality
    options: dict[str, Any] = field(default_factory=dict, compare=False)  # that define it, as plain JSON values


@summing
def _sum_of_squares(a: Row, b: Row) -> float:
    total = 0.0
    for k in range(len(a)):
        difference = a[k] - b[k]
        total += difference * difference
    return total


@device
def euclidean(a: Row, b: Row) -> float:
    total = _sum_of_squares(a, b)
    if 1 / _SAFE_SUM < total < _SAFE_SUM:
        return math.sqrt(total)
    scale = 2.0**-600 if total > 1 else 2.0**600
    total = 0.0
    for k in range(len(a)):
        total += ((a[k] - b[k]) * scale) ** 2
    return math.sqrt(total) / scale


@device
def sqeuclidean(a: Row, b: Row) -> float:
    return _sum_of_squares(a, b)


@device
def _centred(row: Row, k: int) -> float:
    return row[k] * row.facts[0] - row.facts[1]


@summing
def _dot(a: Row, b: Row) -> float:
    total = 0.0
    for k in range(len(a)):
        total += _centred(a, k) * _centred(b, k)
    return total


@device
def _unit_difference(a: Row, b: Row, k: int) -> float:
    return _centred(a, k) / a.facts[2] - _centred(b, k) / b.facts[2]


@summing
def angular(a: Row, b: Row) -> float:
    """One minus the cosine. A row's facts are a power of two that brings it near 1, then its mean and its length."""
    distance = 1.0 - _dot(a, b) / (a.facts[2] * b.facts[2])
    if distance > 2.0**-10:
        return min(distance, 2.0)
    # Near zero that subtraction cancels. Half the squared chord does not, down to the rounding of the unit vectors.
    total = 0.0
    for k in range(len(a)):
        total += _unit_difference(a, b, k) ** 2
    return total / 2 if total > 1e-29 else 0.0


def _angular_metric(name: str, centred: bool, degenerate: str) -> Metric:
    def describe(block: Array, first_row: int) -> Array:
        highest, lowest = block.max(axis=1), block.min(axis=1)
        undefined = (highest == lowest) & (centred | (highest == 0))
        if undefined.any():
            row = first_row + undefined.argmax()
            raise ValueError(f"row {row} of X is {degenerate}, so it has no {name} distance to any row; drop it")
        scales = np.ldexp(1.0, -np.maximum(np.frexp(np.maximum(highest, -lowest))[1], -1020))
        block *= scales[:, None]
        means = block.mean(axis=1) if centred else np.zeros(len(block))
        if centred:
            block -= means[:, None]
        return np.column_stack([scales, means, np.sqrt(np.einsum("ij,ij->i", block, block))])

    def embed(block: Array, facts: Array) -> Array:
        block *= facts[:, :1]
        if centred:
            block -= facts[:, 1:2]
        block /= facts[:, 2:]
        return block

    return Metric(name, angular, radius=Radius(2.0, 1e-26, 0.5), describe=describe, facts=3, embed=embed)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("euclidean", euclidean),
        Metric("sqeuclidean", sqeuclidean, radius=Radius(power=0.5)),
        _angular_metric("cosine", centred=False, degenerate="all zeros"),
        _angular_metric("correlation", centred=True, degenerate="constant"),
    )
}


def find_metric(metric: Any) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if not isinstance(metric, str) or metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(METRICS)}")
    return METRICS[metric]
