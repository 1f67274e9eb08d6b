"""The public HNSW index: nearest-neighbour queries, and an incremental searcher."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from spanlink.paper.construction import EF_CONSTRUCTION, MAX_DEGREE, build_graph
from spanlink.paper.outliers import N_OUTLIERS
from spanlink.paper.searcher import EF_SEARCH, GraphSearchers, take
from spanlink.runtime.arguments import whole_number
from spanlink.runtime.buckets import Buckets, buckets, ranges
from spanlink.runtime.compile import Array
from spanlink.runtime.sets import singletons
from spanlink.runtime.workers import Workers, spans
from spanlink.space.graph import GraphSpace
from spanlink.space.inputs import open_space, split_options
from spanlink.space.ownership import is_mapped, owned
from spanlink.tables.frames import as_data
from spanlink.tables.request import Data

_QUERY_BEAM = 64  # the default of query, several times the k that is commonly asked for
_BATCH = 2**18  # pairs measured at a time, so that a query's scratch arrays take a few megabytes
_LARGEST_STEP = 256  # neighbours fetched in one call. Steps double from 1, so a caller who stops early wastes little.


class HNSW:
    """A hierarchical navigable small world graph (Malkov and Yashunin) over the rows of ``X``.

    Pass it to ``fit`` as ``index`` to run several of the HNSW algorithms on one graph. Its searches are approximate,
    but every distance that it reports is the true one. It keeps a copy of ``X``, but reads a memory map in
    place; a search that would return a row that has been changed there raises an error.

    Parameters
    ----------
    X, metric, random_state, n_jobs, progress, **metric_options
        As in ``fit``. A seed gives the same graph for any number of threads.
    max_degree : int
        The most links that a point has in the bottom layer, and twice the most in the layers above. It is the M of
        Okkels et al., and twice the M of hnswlib and faiss.
    ef_construction : int
        The width of the beam that looks for a new point's neighbours.
    n_recorded : int
        Keep for each point so many of the nearest that construction measured. The algorithms use these links too.
    n_outliers : int
        End the build by linking so many of the loneliest points to their nearest, each found by a scan of all points.
        0 gives the plain graph of Okkels et al.
    """

    def __init__(
        self,
        X: Any,
        metric: Any = "euclidean",
        *,
        max_degree: int = MAX_DEGREE,
        ef_construction: int = EF_CONSTRUCTION,
        n_recorded: int = 0,
        n_outliers: int = N_OUTLIERS,
        random_state: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
        **metric_options: Any,
    ) -> None:
        seed = int(np.random.default_rng().integers(2**63)) if random_state is None else random_state
        rng = np.random.default_rng(whole_number("random_state", seed, 0))
        if unknown := split_options(metric_options)[1]:
            raise ValueError(f"HNSW has no option {next(iter(unknown))!r}")
        settings: dict[str, Any] = {
            "max_degree": max_degree,
            "ef_construction": ef_construction,
            "n_recorded": n_recorded,
            "n_outliers": n_outliers,
        }
        with Workers(n_jobs, progress) as workers:
            data = as_data(X, metric, metric_options)
            X, self._columns = owned(data.rows), data.columns
            space = open_space(X, metric, metric_options, workers)
            if isinstance(space, GraphSpace):
                raise ValueError("HNSW needs a distance for every pair, which a sparse precomputed graph does not hold")
            self.graph = build_graph(space, rng, workers, **settings)
        self._n_jobs = n_jobs
        self._rebuild = functools.partial(
            type(self),
            Data(X, columns=data.columns),
            metric,
            **settings,
            random_state=seed,
            n_jobs=n_jobs,
            **metric_options,
        )

    def __reduce__(self) -> Any:
        # The graph holds addresses of data and of machine code, which mean nothing in a copy or another process.
        self._check_unchanged(np.arange(len(self.graph.space)))
        return self._rebuild, ()

    def __len__(self) -> int:
        return self.graph.space.n_rows

    def __repr__(self) -> str:
        graph = self.graph
        settings = f"max_degree={graph.max_degree}, ef_construction={graph.ef_construction}"
        return f"<HNSW: {len(self):,} rows, {graph.space.metric.name}, {settings}>"

    @property
    def n_layers(self) -> int:
        """The number of layers in the graph, counting the bottom one."""
        return self.graph.n_layers

    def links(self, layer: int = 0) -> Array:
        """(links, 2) rows: the directed links of a layer; 0 is the bottom. Identical rows appear as the first."""
        graph, layer = self.graph, whole_number("layer", layer, 0, self.n_layers - 1)
        table = graph.layers.links[graph.layers.starts[layer] : graph.layers.starts[layer + 1]]
        nodes, slots = np.nonzero(np.arange(graph.max_degree) < table[:, :1])
        return graph.space.source[graph.codes.points[np.column_stack([nodes, table[nodes, slots + 1]])]].astype(
            np.int64
        )

    def query(self, Y: Any, k: int = 1, *, ef_search: int = _QUERY_BEAM) -> tuple[Array, Array]:
        """The distances and the row numbers of about the ``k`` nearest rows to each row of ``Y``.

        Both have shape (len(Y), k), nearest first. The beam is ``ef_search`` wide, but at least ``k``.
        """
        graph, k = self.graph, whole_number("k", k, 1, len(self))
        width = min(max(whole_number("ef_search", ef_search, 1), k), len(graph.codes))
        with Workers(self._n_jobs) as workers:
            queries = graph.space.adopt(self._read(Y), workers)
            codes = graph.codes.coder.encode(queries, np.arange(len(queries), dtype=np.int32), workers)
            distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
            for part in spans(len(queries), max(1, _BATCH // max(width, k))):
                points = graph.search(queries, codes, part, width, workers)
                self._check_unchanged(points)
                ends = np.column_stack([np.repeat(codes.points[part], width), points.ravel()])
                lengths = queries.distances(ends, workers, graph.space).reshape(points.shape)
                distances[part], rows[part] = self._nearest_rows(lengths, points, k)
        return distances[queries.point_of], rows[queries.point_of]

    def _nearest_rows(self, lengths: Array, points: Array, k: int) -> tuple[Array, Array]:
        """For each query, the first ``k`` of the rows that its measured points stand for."""
        order = np.lexsort((points, lengths))[:, :k]
        lengths, points = np.take_along_axis(lengths, order, 1), np.take_along_axis(points, order, 1)
        rows, starts = self._copies
        counts = np.diff(np.minimum(np.cumsum(starts[points + 1] - starts[points], axis=1), k), prepend=0).ravel()
        return np.repeat(lengths, counts).reshape(-1, k), rows[ranges(starts[points].ravel(), counts)].reshape(-1, k)

    def neighbours(self, row: int, *, ef_search: int = EF_SEARCH, exclude: Any = None) -> Iterator[tuple[float, int]]:
        """Iterate over (distance, row number) for all other rows, in roughly ascending distance from one indexed row.

        The searcher holds back ``ef_search`` candidates; more give a truer order. ``exclude`` lists row numbers, or is
        a mask such as ``labels == labels[row]``. The searcher walks through those rows without yielding them.
        """
        row, ef = whole_number("row", row, 0, len(self) - 1), whole_number("ef_search", ef_search, 0)
        excluded = self._mask(exclude)
        excluded[row] = True
        rows, starts = self._copies
        hidden = None if exclude is None else np.logical_and.reduceat(excluded[rows], starts[:-1])
        return (
            (length, other)
            for length, point in self._search(int(self.graph.space.point_of[row]), ef, hidden)
            for other in rows[starts[point] : starts[point + 1]].tolist()
            if not excluded[other]
        )

    def _search(self, point: int, ef: int, hidden: Array | None) -> Iterator[tuple[float, int]]:
        space = self.graph.space
        yield 0.0, point
        searchers = GraphSearchers.start(space, self.graph.bottom, np.array([point]), ef, None, hidden)
        step, is_dry = 1, False
        while not is_dry:
            lengths, points = np.empty(step), np.empty(step, np.int32)
            count, is_dry = take(searchers, self._singletons, lengths, points)
            space.check()
            self._check_unchanged(np.append(points[:count], point))
            yield from zip(lengths[:count].tolist(), points[:count].tolist(), strict=True)
            searchers, step = searchers.with_room(), min(2 * step, _LARGEST_STEP)

        # What no path of links leads to comes last.
        searchers.marks[point] = 1
        rest = np.flatnonzero(searchers.marks == 0)
        with Workers(self._n_jobs) as workers:
            self._check_unchanged(rest)
            lengths = space.distances(np.column_stack([np.full(len(rest), point), rest]), workers)
        yield from sorted(zip(lengths.tolist(), rest.tolist(), strict=True))

    def _read(self, Y: Any) -> Any:
        metric = self.graph.space.metric
        return as_data(Y, metric.name, metric.options, self._columns).rows

    def _check_unchanged(self, points: Array) -> None:
        if is_mapped(self.graph.space.data):
            with Workers(self._n_jobs) as workers:
                self.graph.space.check_unchanged(np.unique(points), workers)

    def _mask(self, exclude: Any) -> Array:
        mask = np.zeros(len(self), bool)
        if exclude is None:
            return mask
        given = np.asarray(exclude if hasattr(exclude, "shape") or not np.iterable(exclude) else list(exclude))
        if given.dtype == bool and given.shape == mask.shape:
            return given.copy()
        if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= len(self)):
            raise ValueError(
                f"exclude must be row numbers from 0 to {len(self) - 1}, or a mask of {len(self)} booleans"
            )
        mask[given.astype(np.intp)] = True
        return mask

    @functools.cached_property
    def _copies(self) -> Buckets:
        """The rows of each point."""
        return buckets(self.graph.space.point_of, len(self.graph.space))

    @functools.cached_property
    def _singletons(self) -> Array:
        return singletons(len(self.graph.space))
