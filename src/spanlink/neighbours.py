"""Exact nearest neighbours."""

from typing import Any

from spanlink.runtime.arguments import whole_number
from spanlink.runtime.capacity import require_memory
from spanlink.runtime.compile import Array
from spanlink.runtime.errors import DATA, InputError, Parameter
from spanlink.runtime.workers import Workers
from spanlink.search.index import ExactIndex
from spanlink.space.graph import GraphSpace
from spanlink.space.inputs import open_space, split_options
from spanlink.space.space import Space
from spanlink.space.validation import RowError, naming_rows
from spanlink.tables.frames import as_data
from spanlink.tables.request import Data

_NEIGHBOUR_BYTES = 12 + 16  # in the search's lists, and in the result


def nearest(
    X: Any,
    queries: Any = None,
    k: int = 1,
    metric: Any = "euclidean",
    *,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **metric_options: Any,
) -> tuple[Array, Array]:
    """Find the ``k`` rows of ``X`` that are nearest to each query, exactly.

    Parameters
    ----------
    X, metric, n_jobs, progress, **metric_options
        As in ``fit``.
    queries : (rows, columns) array, tensor, data frame or sparse matrix, optional
        Without it, each row of ``X`` is a query for the other rows.
    k : int
        How many rows to find for each query.

    Returns
    -------
    distances : (queries, k) float64
        Ascending.
    rows : (queries, k) int64
        Row numbers in ``X``. Of rows that are equally near, the first comes first.
    """
    k = whole_number("k", k, 1)
    if unknown := split_options(metric_options)[1]:
        raise ValueError(f"nearest has no option {next(iter(unknown))!r}")
    data = as_data(X, metric, metric_options)
    with Workers(n_jobs, progress) as workers, naming_rows(data.ids):
        space = open_space(data.rows, metric, metric_options, workers)
        if space.is_remote:
            raise ValueError("nearest does not run on Dask; pass X.compute()")
        if isinstance(space, GraphSpace):
            raise ValueError("nearest needs a distance for every pair, which a sparse precomputed graph does not hold")
        if k > (most := space.n_rows - (queries is None)):
            rows = "other rows" if queries is None else "rows"
            raise InputError(Parameter("k"), f" is {k}, but ", DATA, f" has only {most:,} {rows}")
        queries = None if queries is None else as_data(queries, metric, metric_options, data.columns)
        asking = None if queries is None else _adopted(space, queries, workers)
        count = (asking or space).n_rows
        require_memory(count * k * _NEIGHBOUR_BYTES, f"k={k} for {count:,} rows", "lower k")
        return ExactIndex(space, workers).search(asking, k, workers)


def _adopted(space: Space, queries: Data, workers: Workers) -> Space:
    """An error in the queries' rows must not pass for one in those of X."""
    try:
        with naming_rows(queries.ids):
            return space.adopt(queries.rows, workers)
    except RowError as error:
        place = "" if queries.place is None else f", {queries.place(error.rows[0])}"
        raise InputError(f"in the queries{place}: ", *error.parts) from None
