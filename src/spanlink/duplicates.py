"""Removing near duplicates."""

from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from spanlink.methods.deduplication import find_survivors
from spanlink.methods.run import Run
from spanlink.runtime.compile import Array
from spanlink.runtime.errors import InputError, Parameter
from spanlink.runtime.workers import Workers
from spanlink.space.inputs import open_space, split_options
from spanlink.space.metrics.functions import FUNCTION
from spanlink.space.metrics.names import metric_name
from spanlink.space.validation import RowError, naming_rows
from spanlink.tables.frames import as_data
from spanlink.tree.similarity import ROUNDING, checked_distance, height_of


def deduplicate(
    X: Any,
    metric: Any = "euclidean",
    *,
    distance: float | None = None,
    similarity: float | None = None,
    priority: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **metric_options: Any,
) -> dict[str, Array]:
    """Go through the rows of ``X``, and keep each one unless a kept row is within the threshold of it.

    So every dropped row is within the threshold of its survivor, and no two kept rows are within it. This is exact.

    Parameters
    ----------
    X, metric, n_jobs, progress, **metric_options
        As in ``fit``.
    distance : float
        Rows at this distance or less are duplicates.
    similarity : float
        Or those this similar or more, under jaccard, dice, cosine or correlation.
    priority : (rows,) numbers, booleans or dates, optional
        Rows with higher values are taken first. Equal values, and by default all rows, are taken in the order of X.

    Returns
    -------
    A dict of columns with one entry for each row, which ``pandas.DataFrame`` accepts:

    survivor : int64
        The row itself if it is kept. Otherwise the nearest row that had been kept when its turn came. Identical rows
        share one survivor.
    distance : float64
        To the survivor.
    kept : bool
        Whether the row is its own survivor.
    """
    if unknown := split_options(metric_options)[1]:
        raise ValueError(f"deduplicate has no option {next(iter(unknown))!r}")
    threshold = find_threshold(metric_name(metric) or FUNCTION, distance, similarity)
    data = as_data(X, metric, metric_options)
    with Workers(n_jobs, progress) as workers, naming_rows(data.ids):
        space = open_space(data.rows, metric, metric_options, workers)
        if space.is_remote:
            raise ValueError("deduplicate does not run on Dask; pass X.compute()")
        order = np.arange(space.n_rows) if priority is None else _by_priority(priority, space.n_rows)
        # Of identical rows, the first in that order stands for their point.
        turns = np.unique(space.point_of[order], return_index=True)[1]
        found = find_survivors(Run(space, workers, ceiling=threshold), np.argsort(turns).astype(np.int32))
    survivors = order[turns][found.points][space.point_of]
    return {
        "survivor": survivors,
        "distance": found.lengths[space.point_of],
        "kept": survivors == np.arange(len(order)),
    }


def find_threshold(metric: str, distance: Any, similarity: Any) -> float:
    """The greatest distance that is within the threshold, as in a cut."""
    if (distance is None) == (similarity is None):
        raise InputError("give either ", Parameter("distance"), " or ", Parameter("similarity"))
    if similarity is None:
        return checked_distance("distance", distance, metric)
    return height_of("similarity", similarity, metric, "distance") + ROUNDING


def _by_priority(priority: Any, count: int) -> Array:
    """The rows in descending order of priority."""
    values = np.asarray(as_data(priority, None, {}).rows if hasattr(priority, "detach") else priority)
    if values.dtype.kind == "O" and all(isinstance(value, date) for value in values.flat):
        values = np.array([_in_utc(value) for value in values.flat], "datetime64[us]").reshape(values.shape)
    if values.shape != (count,):
        raise ValueError(f"priority needs one value for each of the {count:,} rows, but has shape {values.shape}")
    if values.dtype.kind not in "biufmM":
        raise ValueError(f"priority must hold numbers, booleans or dates, but holds {values[:3].tolist()}")
    if np.isnan(values).any():
        raise RowError((Parameter("priority"), " has no value for {rows}"), np.flatnonzero(np.isnan(values)))
    return count - 1 - np.argsort(values[::-1], kind="stable")[::-1]


def _in_utc(value: date) -> date | None:
    """NumPy's dates have no time zone. pandas marks a missing one by a value that is unequal to itself."""
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value.astimezone(UTC).replace(tzinfo=None)
    return value if value == value else None
