"""Scores: the int32 by which a graph search ranks a pair, and sorted lists of scored nodes.

A score is the key of the pair's codes. Where that is too small to be trusted, it is made from the true distance, so a
clump that the codes cannot resolve is still linked well. A node is a code row.
"""

from typing import Any, NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable
from spanlink.space.codes.coder import Codes, keys, limit, starting_at
from spanlink.space.codes.tiles import NO_LIMIT
from spanlink.space.rows import distance, prefetch_point
from spanlink.space.space import Space

NO_ENTRY = 2**63 - 1  # sorts after every entry


class Scorer(NamedTuple):
    """From queries to nodes. Each side has a CODES record, a ROWS record and the point of each code row."""

    query_codes: Any
    query_rows: Any
    query_points: Array
    codes: Any
    rows: Any
    points: Array
    blur: float  # the distance below which keys are not trusted
    blur_key: int  # the key at that distance

    @classmethod
    def between(cls, query_space: Space, queries: Codes, space: Space, codes: Codes) -> "Scorer":
        blur = float(codes.coder.blur)
        blur_key = codes.limit(blur) if blur else -NO_LIMIT
        return cls(
            query_codes=queries.record,
            query_rows=query_space.record,
            query_points=queries.points,
            codes=codes.record,
            rows=space.record,
            points=codes.points,
            blur=blur,
            blur_key=blur_key,
        )


@jitable
def score(scorer: Scorer, query: int, nodes: Array, begin: int, end: int, scores: Array) -> None:
    """Fill ``scores[begin:end]`` for those nodes."""
    keys(scorer.codes, scorer.query_codes, query, starting_at(nodes, begin), end - begin, starting_at(scores, begin))
    least = NO_LIMIT
    for position in range(begin, end):
        least = min(least, scores[np.uint64(position)])
    if least < scorer.blur_key:
        _sharpen(scorer, query, nodes, begin, end, scores)


@jitable
def _sharpen(scorer: Scorer, query: int, nodes: Array, begin: int, end: int, scores: Array) -> None:
    for position in range(begin, end):
        if scores[position] < scorer.blur_key:
            prefetch_point(scorer.rows, scorer.points[nodes[position]])
    for position in range(begin, end):
        if scores[position] < scorer.blur_key:
            length = distance(
                scorer.query_rows, scorer.query_points[query], scorer.rows, scorer.points[nodes[position]]
            )
            if length < scorer.blur:
                # A float's leading bits keep its order at every scale. They go below all the keys that are trusted.
                scores[position] = (np.float64(abs(length)).view(np.int64) >> 32) - 2**31
            else:
                scores[position] = limit(scorer.codes, length, 0.0)


@jitable
def entry(node_score: int, node: int) -> int:
    """An int64 that sorts by score, then by node. Its lowest bit is a flag, at first not set."""
    return (as_int64(node_score) << 32) | (as_int64(node) << 1)


@jitable
def node_of(item: Any) -> Any:
    """Of an entry, or in Python of an array of them."""
    return (item & 0xFFFFFFFF) >> 1


@jitable
def insert(entries: Array, last: int, item: int) -> int:
    """Put an entry in its place among the sorted ``entries[:last]``, overwriting ``entries[last]``; return where."""
    while last > 0 and entries[np.uint64(last - 1)] > item:
        entries[np.uint64(last)] = entries[np.uint64(last - 1)]
        last -= 1
    entries[np.uint64(last)] = item
    return last
