"""Clumps: clusters too fine for the codes that span all the data. They get codes of their own."""

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.space.codes.coder import Codes
from spanlink.tree.dendrogram import LeafOrder

LEAST_CLUMP = 512  # below this, all of a clump's true distances cost less than fitting codes
_SAMPLE = 128
_GAIN = 3  # new codes must be at least this much finer
_LEVELS = 4  # heights at which clumps are looked for, each a quarter of the last
_BADLY = 16  # at this fraction of the blur, distances are as small as a code's error


def find_clumps(codes: Codes, order: LeafOrder) -> list[tuple[int, int]]:
    """Disjoint stretches of a leaf order of code rows, each one cluster, that are both blurred and compact."""
    clumps: list[tuple[int, int]] = []
    waiting = (
        [(0, len(order.leaves))] if codes.coder.span and codes.coder.blur and len(order.leaves) >= LEAST_CLUMP else []
    )
    for level in range(_LEVELS):
        # A blurred cluster that is not compact, such as a long chain, may still hold clumps lower down.
        clusters = [
            run for start, stop in waiting for run in _runs(order.gaps, start, stop, codes.coder.blur / 4**level)
        ]
        waiting = []
        for start, stop in clusters:
            sample = codes.bytes[order.leaves[start : stop : (stop - start) // _SAMPLE]].astype(np.int16)
            is_compact = _GAIN * np.ptp(sample, axis=0).max() <= codes.coder.span
            (clumps if is_compact else waiting).append((start, stop))
    return sorted(clumps)


def is_badly_blurred(codes: Codes, order: LeafOrder, start: int, stop: int) -> bool:
    """Whether the codes cannot even rank the neighbours of most points in a stretch."""
    return bool(np.median(order.gaps[start + 1 : stop]) < codes.coder.blur / _BADLY)


def blurred_rows(codes: Codes, order: LeafOrder, clumps: list[tuple[int, int]]) -> Array:
    """The code rows outside the clumps that join others far below the blur, in clusters too large to scan in vain."""
    is_blurred = np.zeros(len(order.leaves), bool)
    for start, stop in _runs(order.gaps, 0, len(is_blurred), codes.coder.blur):
        is_blurred[start:stop] = is_badly_blurred(codes, order, start, stop)
    for start, stop in clumps:
        is_blurred[start:stop] = False
    return order.leaves[is_blurred]


def _runs(gaps: Array, start: int, stop: int, height: float) -> list[tuple[int, int]]:
    bounds = np.concatenate([[start], start + 1 + np.flatnonzero(gaps[start + 1 : stop] >= height), [stop]])
    return [(int(bounds[run]), int(bounds[run + 1])) for run in np.flatnonzero(np.diff(bounds) >= LEAST_CLUMP)]
