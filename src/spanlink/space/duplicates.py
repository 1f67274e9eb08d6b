"""Identical rows, found by hash and confirmed by value. They would trap graph searches and flood the tiles."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, jitable, kernel
from spanlink.runtime.workers import Workers

# The multipliers of the SplitMix64 generator. Saved trees hold a checksum of these hashes, so they may never change.
_GOLDEN, _FIRST, _SECOND = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
_SIGN, _INFINITY = np.array([2**63, 0x7FF << 52], np.uint64)
_NOTHING, _SHIFT = np.array([0, 31], np.uint64)


@jitable
def _mix(value: Any, column: int) -> Any:
    value += np.uint64(column + 1) * _GOLDEN
    value = (value ^ (value >> _SHIFT)) * _FIRST
    value = (value ^ (value >> _SHIFT)) * _SECOND
    return value ^ (value >> _SHIFT)


@kernel
def hash_rows(bits: Array, hashes: Array) -> bool:
    """Hash each row of float64 values, given as their bits; -0.0 counts as 0.0. Returns whether all are finite."""
    largest = _NOTHING
    for row in range(len(bits)):
        total = _NOTHING
        for column in range(bits.shape[1]):
            value = _NOTHING if bits[row, column] == _SIGN else bits[row, column]
            largest = max(largest, value & ~_SIGN)
            total += _mix(value, column)
        hashes[row] = total
    return bool(largest < _INFINITY)


def hash_sparse_rows(starts: Array, columns: Array, values: Array) -> Array:
    """Of the float64 values that a CSR matrix stores."""
    hashes = np.zeros(len(starts) - 1, np.uint64)
    _hash_entries(starts, columns, values.view(np.uint64), hashes)
    return hashes


@kernel
def _hash_entries(starts: Array, columns: Array, bits: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        for entry in range(starts[row], starts[row + 1]):
            hashes[row] += _mix(bits[entry], columns[entry])


def checksum(hashes: Array) -> str:
    """Identifies the rows' values and order, whatever their dtype and layout."""
    return hashlib.sha256(hashes.astype("<u8", copy=False).data).hexdigest()


def first_copies(hashes: Array, same: Callable[[Array, Array], Array], block: int, workers: Workers) -> Array:
    """For each row, the first row identical to it. ``same`` compares two lists of rows, ``block`` at a time."""
    firsts = np.arange(len(hashes), dtype=np.int32)
    ascending = np.sort(hashes)
    is_new = np.append(True, ascending[1:] != ascending[:-1])
    if is_new.all():
        return firsts
    order = np.argsort(hashes)
    firsts[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
    copies = np.flatnonzero(firsts != np.arange(len(hashes)))

    def confirm(part: slice) -> None:
        rows = copies[part]
        collided = rows[~same(rows, firsts[rows])]
        firsts[collided] = collided

    workers.each_block(confirm, len(copies), block)
    return firsts
