"""A space whose rows are a Dask array. This process holds a few numbers for each row; tasks hold blocks of rows."""

from collections.abc import Iterable
from typing import Any

import dask.array
import numpy as np

import spanlink
from spanlink.runtime.buckets import buckets
from spanlink.runtime.compile import Array
from spanlink.runtime.errors import InputError, Wording
from spanlink.runtime.workers import Workers, spans
from spanlink.space.codes.coder import Codes
from spanlink.space.duplicates import checksum
from spanlink.space.metrics.definition import on_block
from spanlink.space.metrics.names import ON_CATEGORIES, find_metric
from spanlink.space.space import Space
from spanlink.space.validation import RowError, check_shape, is_sparse

_LEAST_BLOCKS = 8  # so that no task, which takes two, comes near to holding all rows
_LEAST_BLOCK_ROWS = 64
_BLOCKS_PER_WORKER = 16  # that must fit in its memory: a task holds two, their copy, codes and edges, beside its inputs
_LOCAL_METRICS = (*ON_CATEGORIES, "precomputed")  # each reads a whole column, or the whole table, at once
_UNSTEADY = (
    "X gives other rows, or its rows in another order, each time that it is computed, as a data frame does after a "
    "merge or a shuffle; pass X.persist(), or write X to storage and read it back"
)


class Definition:
    """What a task needs to open a space. It is no tuple, as older Dasks call one that starts with a function."""

    def __init__(self, metric: Any, options: dict[str, Any]) -> None:
        self.metric, self.options, self.version = metric, options, spanlink.__version__


def task(function: Any, *arguments: Any) -> Any:
    """A Dask task. Its arguments are not hashed for a name, which would take longer than many tasks do."""
    return dask.delayed(function, pure=False)(*arguments)


def shared(value: Any) -> Any:
    """A value that enters the graph once, however many tasks take it."""
    return dask.delayed(value, pure=False, traverse=False)


_LOCALLY = Wording("; pass X.compute()", "; leave out --scheduler")


class RemoteSpace(Space):
    """It has a space's numbering of points, and ``gather`` in place of its rows."""

    is_remote = True

    def __init__(self, X: Any, metric: Any, options: dict[str, Any], workers: Workers) -> None:
        self.metric, self.definition = find_metric(metric, options), Definition(metric, options)
        self._threads = workers.threads
        if self.metric.name in _LOCAL_METRICS:
            raise InputError(f"metric {self.metric.name!r} does not run on Dask", _LOCALLY)
        X = X.to_dask_array(lengths=True) if hasattr(X, "to_dask_array") else X
        if is_sparse(dask.array.utils.meta_from_array(X)):
            raise InputError("sparse rows do not run on Dask", _LOCALLY)
        X = X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X
        X = X[:, None] if X.ndim == 1 and self.metric.name == "bits" else X
        check_shape(X.shape)
        self.n_rows, self.width = X.shape
        rows = _block_bytes() // (self.width * X.dtype.itemsize)
        self.block_rows = max(min(rows, -(-self.n_rows // _LEAST_BLOCKS)), _LEAST_BLOCK_ROWS)
        # Chunks of a useful size stay as they are, which saves a copy of everything.
        is_useful = (
            max(X.chunks[0]) <= self.block_rows
            and min(X.chunks[0]) > 0
            and X.numblocks[0] * self.block_rows <= 4 * self.n_rows
        )
        X = X.rechunk((X.chunks[0] if is_useful else self.block_rows, -1))
        self._firsts = np.cumsum([0, *X.chunks[0][:-1]])
        chunks = list(zip(X.to_delayed().ravel(), self._firsts, strict=True))

        workers.progress.stage("reading", 1)
        if self.metric.fit is not None:
            self.metric = self.metric.fit(lambda work: self.compute(task(on_block, work, *chunk) for chunk in chunks))
            self.definition = Definition(metric, self.metric.options)
        hashes = self.compute(task(_hashes, chunk, self.definition, first) for chunk, first in chunks)
        if tuple(map(len, hashes)) != X.chunks[0]:
            raise ValueError(_UNSTEADY)
        self.hashes = np.concatenate(hashes)
        self._chunks = [
            task(_unchanged, chunk, self.definition, first, checksum(own))
            for (chunk, first), own in zip(chunks, hashes, strict=True)
        ]
        self._collapses = True
        self._collapse(None if callable(metric) else self.n_rows, workers)

    def compute(self, tasks: Iterable[Any]) -> tuple[Any, ...]:
        """Run tasks on the user's client, or on local threads."""
        # Graphs carry row numbers. Scattering those would lose them with a worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return dask.compute(*tasks, **({} if _client() else {"num_workers": self._threads}))

    def gather(self, point_lists: list[Array]) -> list[Any]:
        """A task for each list of points, that gives their rows in that order."""
        return self._gather_rows([self.source[points] for points in point_lists])

    def distances(self, ends: Array, workers: Workers, other: Space | None = None) -> Array:
        blocks = self.gather([ends[part].ravel() for part in spans(len(ends), self.block_rows // 2)])
        return np.concatenate([np.empty(0), *self.compute(task(_lengths, rows, self.definition) for rows in blocks)])

    def check(self) -> None:
        """Each task has checked its own distances."""

    def encode(self, *arguments: Any, **keywords: Any) -> Codes:
        raise InputError("on Dask, only the exact and approximate algorithms and verify run", _LOCALLY)

    def _gather_rows(self, row_lists: list[Array]) -> list[Any]:
        by_chunk = [buckets(np.searchsorted(self._firsts, rows, "right") - 1, len(self._chunks)) for rows in row_lists]
        pieces: list[list[Any]] = [[] for _ in row_lists]
        for number, chunk in enumerate(self._chunks):
            for rows, (items, starts), own in zip(row_lists, by_chunk, pieces, strict=True):
                if starts[number] < starts[number + 1]:
                    wanted = rows[items[starts[number] : starts[number + 1]]] - self._firsts[number]
                    own.append(task(_pick, chunk, wanted))
        return [task(_assemble, own, places.items) for own, places in zip(pieces, by_chunk, strict=True)]

    def _same(self, rows: Array, others: Array) -> Array:
        pairs = np.column_stack([rows, others])
        blocks = self._gather_rows([pairs[part].ravel() for part in spans(len(pairs), self.block_rows // 2)])
        return np.concatenate(self.compute(task(_are_equal, block) for block in blocks))


def block_space(rows: Array, definition: Definition, workers: Workers) -> Space:
    """In a task: a space in which point p is row p."""
    if definition.version != spanlink.__version__:
        raise ValueError(
            f"the client has spanlink {definition.version}, but a Dask worker has {spanlink.__version__}; install the "
            "same version everywhere"
        )
    return Space(rows, find_metric(definition.metric, definition.options), workers, collapse=False)


def _client() -> Any:
    return getattr(dask.base.get_scheduler(), "__self__", None)


def _block_bytes() -> int:
    """Half of Dask's own chunk size, or less on workers with little memory."""
    size = dask.utils.parse_bytes(dask.config.get("array.chunk-size", "128MiB")) // 2
    workers = _client().scheduler_info(n_workers=-1)["workers"].values() if _client() else ()
    limits = [worker["memory_limit"] // worker["nthreads"] for worker in workers if worker["memory_limit"]]
    return min([size, *(limit // _BLOCKS_PER_WORKER for limit in limits)])


def _hashes(rows: Array, definition: Any, first_row: int) -> Array:
    with Workers(1) as workers:
        try:
            return block_space(rows, definition, workers).hashes
        except RowError as error:
            raise RowError(error.template, [first_row + row for row in error.rows]) from None


def _unchanged(rows: Array, definition: Definition, first_row: int, expected: str) -> Array:
    """Every stage computes the chunks again, and finds its rows by their places in them."""
    if not len(rows) or checksum(_hashes(rows, definition, first_row)) != expected:
        raise ValueError(_UNSTEADY)
    return rows


def _lengths(rows: Array, definition: Any) -> Array:
    with Workers(1) as workers:
        return block_space(rows, definition, workers).distances(np.arange(len(rows)).reshape(-1, 2), workers)


def _are_equal(rows: Array) -> Array:
    return (rows[::2] == rows[1::2]).all(axis=1)


def _pick(chunk: Array, rows: Array) -> Array:
    return np.asarray(chunk).take(rows, axis=0)


def _assemble(pieces: list[Array], places: Array) -> Array:
    rows, done = np.empty((len(places), pieces[0].shape[1]), pieces[0].dtype), 0
    for piece in pieces:
        rows[places[done : done + len(piece)]] = piece
        done += len(piece)
    return rows
