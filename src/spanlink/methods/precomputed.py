"""The exact forest of precomputed distances. Reading them in their stored order costs less than any search would."""

import functools
import math
from typing import NamedTuple

import numpy as np

from spanlink.methods.cores import Cores
from spanlink.methods.run import Run
from spanlink.runtime.bits import float_bits
from spanlink.runtime.buckets import buckets
from spanlink.runtime.compile import Array, kernel
from spanlink.runtime.errors import Parameter
from spanlink.runtime.workers import spans
from spanlink.search.nearest import Neighbours
from spanlink.space.graph import GraphSpace
from spanlink.space.matrix import MatrixSpace
from spanlink.space.validation import RowError
from spanlink.tree.dendrogram import forest_order
from spanlink.tree.fold import Edges

_BATCH = 2**20  # distances
_LEAST_ROWS = 16  # whose distances to earlier rows are read together, as they share cache lines
_ROOM = 2**15  # pairs found before a fold, which they repay


def span_precomputed(run: Run, algorithm: str) -> bool:
    """Fill the run's forest, if its distances are precomputed and the algorithm may read them all."""
    reads_all = algorithm in ("exact", "approximate")
    if isinstance(run.space, GraphSpace):
        if not reads_all:
            raise ValueError(f'algorithm {algorithm!r} needs the distance of every pair; for a graph, use "exact"')
        _span_graph(run, run.space)
    elif isinstance(run.space, MatrixSpace) and reads_all:
        _span_matrix(run, run.space)
    else:
        return False
    return True


def _span_graph(run: Run, graph: GraphSpace) -> None:
    # Below a ceiling, such a row simply never merges.
    short = np.bincount(graph.ends.ravel(), minlength=graph.n_rows) < run.min_samples - 1
    if short.any() and run.ceiling == math.inf:
        least, needs = Parameter("min_samples"), f" needs {run.min_samples - 1} neighbours for each row"
        problem = "this ", least, needs, ", but the graph has fewer for {rows}; "
        advice = "store more neighbours, lower ", least, ", or give the graph's radius as ", Parameter("max_distance")
        raise RowError((*problem, *advice), np.flatnonzero(short))
    if run.min_samples > 1:
        by_length = np.argsort(graph.lengths)
        incident = buckets(graph.ends[by_length].ravel(), graph.n_rows)
        cores = np.full(graph.n_rows, np.inf)
        cores[~short] = graph.lengths[
            by_length[incident.items[incident.starts[:-1][~short] + run.min_samples - 2] // 2]
        ]
        run.restart(cores)
    for part in spans(len(graph.lengths), _BATCH):
        run.forest.add(Edges(graph.ends[part], graph.lengths[part]))


def _span_matrix(run: Run, matrix: MatrixSpace) -> None:
    """Draft each row's nearest among the later rows. Then verify from the last row back, so that the rows after the
    one in hand have their exact tree already, and few of its pairs are under their cophenetic distance."""
    count, height = matrix.n_rows, max(1, _BATCH // matrix.n_rows)

    def nearest(rows: slice) -> Array:
        return np.array([(row, row + 1 + matrix.later(row).argmin()) for row in range(rows.start, rows.stop)], np.int32)

    def scan(tree: _Cophenetic, rows: slice) -> tuple[Array, int]:
        ends, found, row = np.empty((_ROOM + count, 2), np.int32), 0, rows.stop
        while row > rows.start and found < _ROOM:
            row -= 1
            weights = np.array(matrix.later(row), np.float64)
            if run.min_samples > 1:
                np.maximum(weights, cores[row + 1 :].clip(min=cores[row]), out=weights)
            found = _list_shorter(weights, row, *tree, ends, found)
        return ends[:found].copy(), row

    if run.min_samples > 1:
        _find_cores(run, matrix)
    cores = run.forest.cores
    run.offer(np.concatenate([np.empty((0, 2), np.int32), *run.workers.map(nearest, spans(count - 1, height))]))
    run.workers.progress.stage("verifying", count)
    left = count - 1
    while left:
        found = 0
        for ends, reached in run.workers.map(functools.partial(scan, _cophenetic(run)), spans(left, height)[::-1]):
            run.offer(ends)
            run.workers.progress.advance(left - reached)
            found, left = found + len(ends), reached
            if found >= _ROOM:
                break


def _find_cores(run: Run, matrix: MatrixSpace) -> None:
    cores = Cores(run)

    def select(rows: slice) -> None:
        lengths = matrix.whole(rows)
        points = np.argpartition(lengths, cores.needed, axis=1)[:, : cores.needed + 1]
        cores.take(Neighbours(np.r_[rows], np.take_along_axis(lengths, points, axis=1), points))

    run.workers.each(select, spans(matrix.n_rows, max(_LEAST_ROWS, _BATCH // matrix.n_rows)))
    cores.reweigh()


class _Cophenetic(NamedTuple):
    positions: Array  # of each point in the leaf order
    bounds: Array  # each point's cophenetic distance from the first leaf. A pair's is at most the greater of the two.
    gaps: Array  # [level, k]: the greatest of the 2**level gaps after position k


def _cophenetic(run: Run) -> _Cophenetic:
    order = forest_order(run.forest)
    positions = order.positions()
    gaps = np.empty((len(positions).bit_length(), len(positions) - 1))
    gaps[0] = np.minimum(order.gaps[1:], np.nextafter(run.ceiling, np.inf))
    for level in range(1, len(gaps)):
        half = 2 ** (level - 1)
        gaps[level] = gaps[level - 1]
        np.maximum(gaps[level - 1, :-half], gaps[level - 1, half:], out=gaps[level, :-half])
    return _Cophenetic(positions, np.append(0, np.maximum.accumulate(gaps[0]))[positions], gaps)


@kernel
def _list_shorter(
    values: Array, row: int, positions: Array, bounds: Array, gaps: Array, ends: Array, found: int
) -> int:
    """Add the row's pairs with later rows that are under their cophenetic distance, and return the new count."""
    own_bound, later_bounds = bounds[row], bounds[row + 1 :]
    for offset in range(len(values)):
        if values[offset] < max(own_bound, later_bounds[offset]):
            other = row + 1 + offset
            begin, end = min(positions[row], positions[other]), max(positions[row], positions[other])
            level = (float_bits(float(end - begin)) >> 52) - 1023  # its exponent
            if values[offset] < max(gaps[level, begin], gaps[level, end - (1 << level)]):
                ends[found, 0], ends[found, 1] = row, other
                found += 1
    return found
