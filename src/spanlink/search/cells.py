"""Approximate neighbour search by cells: each query visits the members of the cells with the nearest centres.

When there are many centres, they are searched through cells of their own, so the work per query hardly grows with the
number of rows.
"""

import math

import numpy as np

from spanlink.runtime.buckets import Buckets, buckets, ranges
from spanlink.runtime.compile import Array, kernel
from spanlink.runtime.units import Units, share, take
from spanlink.runtime.workers import Workers, spans
from spanlink.search.candidates import Apart, Nearest
from spanlink.space.codes.coder import Codes
from spanlink.space.codes.tiles import NO_LIMIT, PANEL

_SAMPLE_PER_CELL, _SAMPLE_PER_MEAN = 24, 512
_ROUNDS = 2  # of k-means
_FLAT_CENTRES = 4096  # searched one by one; past this, cells over the centres are cheaper
_KEPT_VISITS = 8  # of each row's route
_ROUTED_ROWS, _BATCH_ROWS, _ROUTED_TOGETHER = 2**18, 2**16, 2**12
_USEFUL_SHARE = 0.02
_CROWDED = 16  # times the intended size. The codes cannot tell such a cell's members apart, so it offers only some.


def cell_size(count: int) -> int:
    """The square root balances finding cells against searching them; a cell should fill a few panels."""
    return min(max(math.isqrt(count), 128), 512)


class Cells:
    """An index over some codes, in which a query makes up to ``visits`` visits."""

    def __init__(self, codes: Codes, visits: int, rng: np.random.Generator, workers: Workers) -> None:
        self.codes, self._rng, self._workers = codes, rng, workers
        self._visits = 0  # without cells, every query is offered every row
        size = cell_size(len(codes))
        count = len(codes) // size
        if count <= visits:
            self._routes = np.zeros((len(codes), 1), np.int32)
            self._members = buckets(self._routes[:, 0], 1)
            return
        self._visits = visits
        sample = codes.take(np.sort(rng.choice(len(codes), count * min(size, _SAMPLE_PER_CELL), replace=False)))
        self._place(sample.take(rng.choice(len(sample), count, replace=False)))
        for _ in range(_ROUNDS if codes.coder.linear else 0):
            self._place(codes.coder.from_bytes(means(sample, buckets(self._route(sample, 1)[:, 0], count), workers)))
            count = len(self._index.codes)
        self._routes = self._route(codes, min(visits, _KEPT_VISITS))
        members = buckets(self._routes[:, 0], count)
        sizes = np.minimum(members.sizes, _CROWDED * size)
        self._members = Buckets(members.items[ranges(members.starts[:-1], sizes)], np.append(0, np.cumsum(sizes)))

    def arrange(self) -> None:
        """Rearrange the code rows cell by cell, so that near rows are near in memory too."""
        order = buckets(self._routes[:, 0], len(self._members.sizes)).items
        places = np.empty_like(order)
        places[order] = np.arange(len(order), dtype=np.int32)
        self.codes.rearrange(order, self._workers)
        self._routes, self._members = (
            self._routes.T.take(order, axis=1).T,
            self._members._replace(items=places[self._members.items]),
        )

    def neighbours(self, count: int, part: slice = slice(None)) -> Array:
        """For each of some of the index's own rows, ``count`` other rows that are near.

        The members of a cell stop visiting once a visit brings almost none of them anything.
        """
        everyone = np.arange(len(self.codes), dtype=np.int32)
        own, routes = everyone[part], self._routes[part]
        queries = self.codes.part(part)
        nearest = Nearest(queries, self.codes, count, Apart(own, everyone))
        active = self._visit_while_useful(nearest, everyone[: len(own)], routes, routes[:, 0])
        if self._visits > _KEPT_VISITS and len(active):
            # Long routes are large, so they are found for a few shares of the rows in turn.
            for rows in np.array_split(active, min(-(-len(active) // _ROUTED_ROWS), self._visits // _KEPT_VISITS)):
                further = self._route(queries.take(rows, self._workers), self._visits)[:, _KEPT_VISITS:]
                self._visit_while_useful(nearest, rows, further, routes[rows, 0])
        return nearest.rows

    def _visit_while_useful(self, nearest: Nearest, rows: Array, routes: Array, homes: Array) -> Array:
        """Send some queries along their routes. Returns those that were still gaining at the end."""
        cell_count, active = len(self._members.sizes), np.arange(len(rows), dtype=np.int32)
        needed, worst = _USEFUL_SHARE * np.bincount(homes, minlength=cell_count), nearest.keys[rows, -1]
        for cells in routes.T:
            visitors = buckets(cells.take(active), cell_count)
            nearest.offer(visitors._replace(items=rows.take(active).take(visitors.items)), self._members, self._workers)
            lists = nearest.keys[:, -1], rows, np.ascontiguousarray(homes)
            active = active[: _keep_gaining(*lists, worst, needed, np.zeros(cell_count, np.int32), active)]
        return rows[active]

    def neighbours_of(self, rows: Array, count: int, apart: Apart) -> Array:
        return self._visit(self.codes.take(rows), self._routes[rows], count, apart).rows

    def search(self, queries: Codes, count: int) -> Array:
        """(queries, count) near code rows, nearest first, then -1 where the visits found too few."""
        return self.nearest(queries, count).rows

    def nearest(self, queries: Codes, count: int) -> Nearest:
        routes = np.zeros((len(queries), 1), np.int32) if not self._visits else self._route(queries, self._visits)
        return self._visit(queries, routes, count, None)

    def _visit(self, queries: Codes, routes: Array, count: int, apart: Apart | None) -> Nearest:
        nearest = Nearest(queries, self.codes, count, apart)
        for cells in routes.T:
            nearest.offer(buckets(cells, len(self._members.sizes)), self._members, self._workers)
        return nearest

    def _place(self, centres: Codes) -> None:
        visits = 12 if len(centres) > _FLAT_CENTRES else len(centres)
        self._index = Cells(centres, visits, self._rng, self._workers)

    def _route(self, queries: Codes, visits: int) -> Array:
        """(queries, visits) cells, stored visit by visit. Found in batches that stay in the cache meanwhile."""
        routes = np.empty((len(queries), visits), np.int32, order="F")
        index, everyone = self._index, np.arange(len(self._index.codes))

        def route(part: slice) -> None:
            nearest = Nearest(queries.part(part), index.codes, visits)
            nearest.offer_all(np.arange(part.stop - part.start), everyone, None)
            routes[part] = nearest.rows

        if index._visits:
            for part in spans(len(queries), max(_BATCH_ROWS, PANEL * len(index._members.sizes))):
                routes[part] = index.search(queries.part(part), visits)
        else:
            self._workers.each_block(route, len(queries), _ROUTED_TOGETHER)
        return routes


@kernel
def _keep_gaining(
    keys: Array, rows: Array, homes: Array, worst: Array, needed: Array, gains: Array, active: Array
) -> int:
    """Keep the active queries of the cells in which enough have lowered their worst key. Returns how many those are."""
    for query in active:
        key = keys[rows[query]]
        gains[homes[query]] += (key < worst[query]) | (key == NO_LIMIT)
        worst[query] = key
    kept = 0
    for query in active:
        active[kept] = query
        kept += gains[homes[query]] > needed[homes[query]]
    return kept


def means(codes: Codes, members: Buckets, workers: Workers) -> Array:
    """The float32 mean of an even sample of the linear code rows in each bucket that has any."""
    centres = np.zeros((len(members.sizes), 4 * codes.coder.words), np.float32)
    step = 1 + _SAMPLE_PER_MEAN * len(centres) // (len(members.items) + 1)  # buckets in a unit
    share(
        workers,
        lambda units: _average(units, step, codes.table.view(np.int8), *members, centres),
        -(-len(centres) // step),
    )
    return centres[members.sizes > 0]


@kernel
def _average(units: Units, step: int, code_bytes: Array, items: Array, starts: Array, centres: Array) -> None:
    while True:
        unit = take(units)
        if unit < 0:
            break
        for bucket in range(unit * step, min((unit + 1) * step, len(centres))):
            sample = items[
                starts[bucket] : starts[bucket + 1] : 1 + (starts[bucket + 1] - starts[bucket]) // _SAMPLE_PER_MEAN
            ]
            centre, weight = centres[bucket], np.float32(1 / max(len(sample), 1))
            for row in sample:
                values = code_bytes[row]
                for column in range(len(centre)):
                    centre[column] += weight * np.float32(values[column])
