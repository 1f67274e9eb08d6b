"""From a forest over distinct points to one over all rows."""

import numpy as np

from spanlink.runtime.bits import float_bits, from_float_bits, lowest_bit
from spanlink.runtime.buckets import buckets
from spanlink.runtime.compile import Array, kernel
from spanlink.runtime.sorting import sort_pairs
from spanlink.runtime.units import Units, share_blocks, take_block
from spanlink.tree.fold import Edges, Forest

_LAST = 32  # the turn of the forest's own edges, after every turn of the copies


def with_copies(forest: Forest, point_of: Array) -> Edges:
    """Identical rows merge at their point's core distance, as a balanced tree, before any other edge of that height."""
    if len(point_of) == forest.size:
        return forest.edges
    members, inputs = buckets(point_of, forest.size), (forest.edges, forest.cores)
    count = len(point_of) - forest.size + len(forest.edges.weights)
    pairs, edges = np.empty((count, 2), np.int64), Edges(np.empty((count, 2), np.int32), np.empty(count))
    share_blocks(forest.workers, lambda units: _list(units, *members, point_of, *inputs, pairs), len(point_of))
    pairs = sort_pairs(pairs, forest.workers)
    share_blocks(forest.workers, lambda units: _read(units, *members, forest.edges.ends, pairs, edges), count)
    return edges


@kernel
def _list(units: Units, rows: Array, starts: Array, point_of: Array, edges: Edges, cores: Array, pairs: Array) -> None:
    """For each edge: its weight's bits, and its turn << 32 | its position among the rows or the forest's edges.

    The copy of rank r joins the one of rank r less its lowest set bit, and that bit's place is its turn.
    """
    while True:
        begin, end = take_block(units, len(rows))
        if begin == end:
            break
        for position in range(begin, end):
            point = point_of[rows[position]]
            rank = position - starts[point]
            if rank:
                place = position - point - 1
                pairs[place, 0], pairs[place, 1] = float_bits(abs(cores[point])), lowest_bit(rank) << 32 | position
            if position < len(edges.weights):
                place = len(pairs) - 1 - position
                pairs[place, 0], pairs[place, 1] = float_bits(edges.weights[position]), _LAST << 32 | position


@kernel
def _read(units: Units, rows: Array, starts: Array, ends: Array, pairs: Array, edges: Edges) -> None:
    while True:
        begin, end = take_block(units, len(pairs))
        if begin == end:
            break
        for edge in range(begin, end):
            turn, position = pairs[edge, 1] >> 32, pairs[edge, 1] & (2**32 - 1)
            first, second = position - (1 << turn), position
            if turn == _LAST:
                first, second = starts[ends[position, 0]], starts[ends[position, 1]]
            edges.ends[edge, 0], edges.ends[edge, 1] = rows[first], rows[second]
            edges.weights[edge] = from_float_bits(pairs[edge, 0])
