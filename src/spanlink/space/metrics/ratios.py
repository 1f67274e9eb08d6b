"""Braycurtis, canberra and jensenshannon, whose terms are ratios. Their float tiles compute them directly."""

import functools
import math
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, jitable, vectorised
from spanlink.runtime.errors import DATA
from spanlink.space.codes.floats import RatioCoder
from spanlink.space.codes.quantiser import Quantiser, Radius
from spanlink.space.metrics.definition import Metric
from spanlink.space.metrics.euclidean import refuse_directionless, row_scales
from spanlink.space.rows import Row
from spanlink.space.validation import RowError


@vectorised
def _differences_and_sums(a: Row, b: Row) -> tuple[float, float]:
    differences = sums = 0.0
    for k in range(len(a)):
        differences, sums = differences + abs(a[k] - b[k]), sums + abs(a[k] + b[k])
    return differences, sums


@jitable
def braycurtis(a: Row, b: Row) -> float:
    differences, sums = _differences_and_sums(a, b)
    if differences + sums == math.inf:
        differences = sums = 0.0
        for k in range(len(a)):
            first, second = a[k] * 2.0**-64, b[k] * 2.0**-64
            differences, sums = differences + abs(first - second), sums + abs(first + second)
    return differences / sums if differences else 0.0


@jitable
def _share_of_size(first: float, second: float) -> float:
    scale = 0.5 if max(abs(first), abs(second)) > 1 else 1.0  # so that their sum cannot overflow
    first, second = scale * first, scale * second
    return abs(first - second) / (abs(first) + abs(second) if first != second else 1.0)


@vectorised
def canberra(a: Row, b: Row) -> float:
    total = 0.0
    for k in range(len(a)):
        total += _share_of_size(a[k], b[k])
    return total


@jitable
def _probability(row: Row, k: int) -> float:
    """A row's facts are a power of two that brings it near 1, and then its sum."""
    return row[k] * row.facts[0] / row.facts[1]


@jitable
def jensenshannon(a: Row, b: Row) -> float:
    total = 0.0
    for k in range(len(a)):
        p, q = _probability(a, k), _probability(b, k)
        both = p + q
        if p == 0 or q == 0:
            total += both * math.log(2)
        elif 2 * abs(p - q) < both:  # then the usual two terms would cancel
            x = (p - q) / both
            total += both * (x * math.atanh(x) + math.log1p(-x * x) / 2)
        else:
            total += p * math.log(2 * p / both) + q * math.log(2 * q / both)
    return math.sqrt(total / 2)


@jitable
def _roots(row: Row, out: Any) -> None:
    for k in range(len(row)):
        out[k] = math.sqrt(_probability(row, k))


def _describe_distributions(block: Array, first_row: int) -> Array:
    if block.min() < 0:
        row, column = np.argwhere(block < 0)[0]
        problem = f" has {block[row, column]:g} at {{rows}}, column {column}"
        raise RowError((DATA, problem, ", but jensenshannon needs values of 0 or more"), [first_row + row])
    highest = block.max(axis=1)
    refuse_directionless(highest == 0, first_row, "jensenshannon", "all zeros")
    scales = row_scales(highest)
    return np.column_stack([scales, (block * scales[:, None]).sum(axis=1)])


class _RootQuantiser(Quantiser):
    """Bytes bound jensenshannon only through Hellinger's distance, so the float tiles behind them compute it."""

    def __init__(self, space: Any, points: Array, pairs_per_row: float, rng: np.random.Generator) -> None:
        super().__init__(space, points, pairs_per_row, rng)
        self.finer = RatioCoder(space, term="jensenshannon")
        self.distance_cost = self.finer.distance_cost


BRAYCURTIS = Metric("braycurtis", braycurtis, functools.partial(RatioCoder, term="braycurtis"), triangle=False)
CANBERRA = Metric("canberra", canberra, functools.partial(RatioCoder, term="canberra"))
# A column adds at least ln(2) / 2 times the squared difference of its roots: exactly that if one of them is 0.
JENSENSHANNON = Metric(
    "jensenshannon",
    jensenshannon,
    _RootQuantiser,
    Radius(math.sqrt(2 / math.log(2)), 2.0**-50),
    describe=_describe_distributions,
    facts=2,
    embed=_roots,
)
