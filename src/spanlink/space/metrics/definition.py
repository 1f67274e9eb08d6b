"""What a metric consists of."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, jitable
from spanlink.runtime.workers import Workers
from spanlink.space.codes.coder import Coder
from spanlink.space.codes.quantiser import Quantiser, Radius
from spanlink.space.rows import Row
from spanlink.space.validation import as_numbers, as_rows, refuse_non_finite

# Applies a function to each block of some rows, given as finite float64 values, and gives the results in order.
Blocks = Callable[[Callable[[Array], Any]], Iterable[Any]]


class Table(NamedTuple):
    """The array from which a metric's rows are read, and the number of columns in the user's own data."""

    data: Array
    width: int


def numbers(X: Any, fitted: Any, workers: Workers) -> Table:
    data = as_rows(X, workers)
    return Table(data, data.shape[1])


def on_block(function: Callable[[Array], Any], rows: Any, first_row: int) -> Any:
    """One step of ``Blocks``."""
    block = np.ascontiguousarray(as_numbers(rows), np.float64)
    if not np.isfinite(block).all():
        refuse_non_finite(block, first_row)
    return function(block)


@jitable
def unchanged(row: Row, out: Any) -> None:
    for k in range(len(row)):
        out[k] = row[k]


@dataclass(frozen=True, eq=False)
class Metric:
    """A true distance, and a coder whose codes bound it. Every algorithm reaches a metric through these two alone."""

    name: str
    distance: Callable[[Row, Row], float]  # a jitable function, or the user's own
    coder: Callable[..., Coder] = Quantiser
    radius: Radius = Radius()  # noqa: RUF009
    # From a float64 block of rows and its first row's number, to each row's facts. It refuses rows without a distance.
    describe: Callable[[Array, int], Array] | None = None
    facts: int = 0
    embed: Callable[[Row, Any], None] = unchanged  # a jitable function that writes the coordinates which coders see
    axes: int | None = None  # how many coordinates that is, if not one for each column
    triangle: bool = True  # whether ``radius.of(distance)`` obeys the triangle inequality
    options: dict[str, Any] = field(default_factory=dict)  # that define it, as plain JSON values
    # From the user's data to a table. New rows come with the data that they are to be compared with; others with None.
    prepare: Callable[[Any, Any, Workers], Table] = numbers
    fault: str = "is not a number"  # what it means when the distance of two rows is NaN
    constants: Array | None = None  # float64 values that its functions read as ``row.constants``
    # For a metric that depends on the fitted rows: from those to the whole metric, with the options that it estimated.
    fit: Callable[[Blocks], "Metric"] | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metric) and self._identity == other._identity

    @property
    def _identity(self) -> tuple[Any, ...]:
        return self.name, self.options, getattr(self.distance, "py_func", self.distance)
