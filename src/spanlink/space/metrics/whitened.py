"""Seuclidean and mahalanobis: the Euclidean distance after a linear map, which by default is estimated from the rows.

Rows are centred before they are mapped, so that an offset costs no digits. The centre only affects rounding, so it is
not among the options that a tree keeps. The radius has a pad for that rounding.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, jitable, vectorised
from spanlink.runtime.errors import DATA, InputError, Parameter, Wording
from spanlink.space.codes.quantiser import Radius
from spanlink.space.metrics.definition import Blocks, Metric
from spanlink.space.metrics.euclidean import SAFE_SUM
from spanlink.space.rows import Row

_EPSILON = float(np.finfo(np.float64).eps)
_TRUSTED = 2.0**30  # times the pad. So long a distance of two mapped rows is right to within 1e-9.


@jitable
def _length(squares: Any, a: Row, b: Row) -> float:
    """From a function that sums the squares of two rows' mapped differences, each times a scale."""
    total = squares(a, b, np.float64(1))
    if 1 / SAFE_SUM < total < SAFE_SUM:
        return math.sqrt(total)
    scale = 2.0**-600 if total > 1 else 2.0**600
    return math.sqrt(squares(a, b, scale)) / scale


@jitable
def _weighted_difference(a: Row, b: Row, k: int, scale: float) -> float:
    """The constants are each column's weight, and then its centre."""
    return (a[k] - b[k]) * a.constants[k] * scale


@vectorised
def _weighted_squares(a: Row, b: Row, scale: float) -> float:
    total = 0.0
    for k in range(len(a)):
        total += _weighted_difference(a, b, k, scale) ** 2
    return total


@jitable
def _seuclidean(a: Row, b: Row) -> float:
    return _length(_weighted_squares, a, b)


@jitable
def _standardised(row: Row, out: Any) -> None:
    for k in range(len(row)):
        out[k] = (row[k] - row.constants[len(row) + k]) * row.constants[k]


@vectorised
def _mapped_difference(a: Row, b: Row, axis: int) -> float:
    """The constants are the least distance that mapped rows give well, and then the map."""
    total = 0.0
    for k in range(len(a)):
        total += (a[k] - b[k]) * a.constants[1 + axis * len(a) + k]
    return total


@jitable
def _mapped_squares(a: Row, b: Row, scale: float) -> float:
    total = 0.0
    for axis in range(len(a)):
        total += (_mapped_difference(a, b, axis) * scale) ** 2
    return total


@vectorised
def _mahalanobis(a: Row, b: Row) -> float:
    """A row's facts are its mapped values. Very close rows lose digits there, so their difference is mapped instead."""
    total = 0.0
    for k in range(len(a)):
        total += (a.facts[k] - b.facts[k]) ** 2
    is_good = 1 / SAFE_SUM < total < SAFE_SUM and math.sqrt(total) > a.constants[0]
    return math.sqrt(total) if is_good else _length(_mapped_squares, a, b)


@jitable
def _mapped(row: Row, out: Any) -> None:
    for k in range(len(row)):
        out[k] = row.facts[k]


def seuclidean(V: Any = None) -> Metric:
    given = None if V is None else _checked("V", V, 1)
    if given is not None and given.min() <= 0:
        raise InputError(Parameter("V"), f" must hold variances above 0, but has {given.min():g}")
    metric = Metric("seuclidean", _seuclidean, embed=_standardised, options=_options("V", given))

    def fit(blocks: Blocks) -> Metric:
        centre, reach, variances = _spread(blocks, "V", given)
        weights = 1 / np.sqrt(variances)
        radius, constants = Radius(pad=_pad(2, reach * weights)), np.concatenate([weights, centre])
        return replace(metric, radius=radius, constants=constants, options=_options("V", variances))

    return replace(metric, fit=fit)


def mahalanobis(VI: Any = None) -> Metric:
    given = None if VI is None else _checked("VI", VI, 2)
    metric = Metric("mahalanobis", _mahalanobis, embed=_mapped, options=_options("VI", given))

    def fit(blocks: Blocks) -> Metric:
        centre, reach, matrix = _spread(blocks, "VI", given)
        inverse = _inverse(matrix) if given is None else given
        mapping = _square_root(inverse)
        pad = _pad(len(centre) + 2, np.abs(mapping) @ reach)
        return replace(
            metric,
            radius=Radius(pad=pad),
            constants=np.append(_TRUSTED * pad, mapping),
            describe=lambda block, first_row: (block - centre) @ mapping.T,
            facts=len(centre),
            options=_options("VI", inverse),
        )

    return replace(metric, fit=fit)


def _options(name: str, values: Array | None) -> dict[str, Any]:
    return {} if values is None else {name: values.tolist()}


def _checked(name: str, given: Any, dimensions: int) -> Array:
    wanted = "one finite number for each column" if dimensions == 1 else "a square matrix of finite numbers"
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if not (values.size and values.shape == (len(np.atleast_1d(values)),) * dimensions and np.isfinite(values).all()):
        raise InputError(Parameter(name), f" must be {wanted}")
    return values


def _pad(roundings: int, longest: Array) -> float:
    """Bounds how far so many roundings move two mapped rows, given the most that each of their values can be."""
    return roundings * _EPSILON * math.hypot(*longest)


def _spread(blocks: Blocks, name: str, given: Array | None) -> tuple[Array, Array, Array]:
    """Each column's centre and its greatest distance from that; then the option, or else the (co)variances."""
    parts = iter(blocks(_summary))
    count, total, low, high, centre = next(parts)
    for size, more, lower, higher, _ in parts:
        count, total, low, high = count + size, total + more, np.minimum(low, lower), np.maximum(high, higher)
    width, reach = len(centre), np.maximum(high - centre, centre - low)
    if given is not None:
        if len(given) != width:
            raise InputError(Parameter(name), f" is for {len(given):,} columns, but ", DATA, f" has {width:,}")
        return centre, reach, given
    if count <= (least := 1 if name == "V" else width):
        problem = f" takes at least {least + 1:,} rows, but there are n_samples={count}; pass it instead"
        raise InputError("estimating ", Parameter(name), problem)
    mean = total / count

    def products(block: Array) -> Array:
        block = block - mean
        return np.einsum("ij,ij->j", block, block) if name == "V" else block.T @ block

    matrix: Any = sum(blocks(products)) / (count - 1)
    if (is_flat := (low == high) | ((matrix if name == "V" else matrix.diagonal()) < 1 / SAFE_SUM)).any():
        raise InputError(f"column {is_flat.argmax()} has no variance to divide by; drop it, or pass ", Parameter(name))
    return centre, reach, matrix


def _summary(block: Array) -> tuple[int, Array, Array, Array, Array]:
    """The count, the sums, the least and the greatest values, and a median of some values that is one of them."""
    low, high = block.min(axis=0), block.max(axis=0)
    if max(-low.min(), high.max()) > math.sqrt(SAFE_SUM):
        raise InputError(DATA, " has values whose squares are too large for a float; scale it down")
    return len(block), block.sum(axis=0), low, high, np.sort(block[:63], axis=0)[len(block[:63]) // 2]


def _eigen(matrix: Array) -> tuple[Array, Array, Array]:
    """Scales that make the diagonal 1, and the eigenvalues and vectors after that. The eigenvalues ascend."""
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1
    return scales, *np.linalg.eigh((matrix / 2 + matrix.T / 2) / scales / scales[:, None])


def _inverse(covariance: Array) -> Array:
    scales, values, vectors = _eigen(covariance)
    if values[0] <= (len(values) + 8) * _EPSILON * values[-1]:
        raise InputError(
            "the covariance matrix is singular, as some columns are combinations of others; drop those",
            Wording(", or pass VI=np.linalg.pinv(np.cov(X.T))", ""),
        )
    return (vectors / values) @ vectors.T / scales / scales[:, None]


def _square_root(inverse: Array) -> Array:
    """A matrix W with ``W.T @ W`` equal to the symmetric part of VI, which is all that distances depend on."""
    scales, values, vectors = _eigen(inverse)
    if values[0] < -math.sqrt(_EPSILON) * values[-1]:
        raise InputError(Parameter("VI"), " must be positive semi-definite, as the inverse of a covariance matrix is")
    return np.ascontiguousarray((vectors * np.sqrt(values.clip(min=0))).T * scales)
