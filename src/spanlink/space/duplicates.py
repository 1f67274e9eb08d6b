"""Identical rows, found by hash and confirmed by value. They would trap graph searches and flood the tiles."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, exchange, prefetch_line
from spanlink.runtime.sets import AHEAD
from spanlink.runtime.units import BLOCK, Units, share_blocks, take_block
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


def number_points(
    hashes: Array, same: Callable[[Array, Array], Array], block: int, workers: Workers
) -> tuple[Array, Array] | None:
    """The first row of each point and the point of each row, or None if no two rows have the same hash.

    ``same`` compares two lists of rows, ``block`` at a time.
    """
    count, repeats = len(hashes), []
    table, firsts = np.zeros(2 * count, np.int32), np.empty(count, np.int32)
    share_blocks(workers, lambda units: repeats.append(_enter(units, hashes, table, firsts.view(np.uint32))), count)
    if not any(repeats):
        return None

    def confirm(part: slice) -> None:
        rows, found = np.arange(part.start, part.stop), table[firsts[part].view(np.uint32)] - 1
        copies = np.flatnonzero(found != rows)
        collided = copies[~same(rows[copies], found[copies])] if len(copies) else copies
        found[collided] = rows[collided]
        firsts[part] = found

    workers.each_block(confirm, count, block)
    starts, point_of = np.zeros(-(-count // BLOCK) + 1, np.int64), np.empty(count, np.int32)
    share_blocks(workers, lambda units: _rank_firsts(units, firsts, table, starts[1:]), count)
    source = np.empty(starts.cumsum(out=starts)[-1], np.int32)
    share_blocks(workers, lambda units: _number(units, firsts, table, starts, source, point_of), count)
    return source, point_of


@jitable
def _home(value: Any, size: int) -> int:
    return as_int64((value >> np.uint64(32)) * np.uint64(size) >> np.uint64(32))


@kernel
def _enter(units: Units, hashes: Array, table: Array, places: Array) -> bool:
    """Fill a table that the threads share with 1 + the first row of each hash. Returns whether any hash recurs."""
    recurs = False
    while True:
        begin, end = take_block(units, len(hashes))
        if begin == end:
            return recurs
        for row in range(begin, end):
            prefetch_line(address(table) + 4 * _home(hashes[min(row + AHEAD, end - 1)], len(table)))
            place = _home(hashes[row], len(table))
            while True:
                held = exchange(address(table) + 4 * place, 0, row + 1)
                if held == 0 or hashes[held - 1] == hashes[row]:
                    break
                place = place + 1 if place + 1 < len(table) else 0
            places[row], recurs = place, recurs or held > 0
            while held > row + 1:
                held = exchange(address(table) + 4 * place, held, row + 1)


@kernel
def _rank_firsts(units: Units, firsts: Array, ranks: Array, counts: Array) -> None:
    """Number the first rows within each block, and count them."""
    while True:
        begin, end = take_block(units, len(firsts))
        if begin == end:
            break
        count = 0
        for row in range(begin, end):
            ranks[row], count = count, count + (firsts[row] == row)
        counts[begin // BLOCK] = count


@kernel
def _number(units: Units, firsts: Array, ranks: Array, starts: Array, source: Array, point_of: Array) -> None:
    while True:
        begin, end = take_block(units, len(firsts))
        if begin == end:
            break
        for row in range(begin, end):
            point_of[row] = starts[firsts[row] // BLOCK] + ranks[firsts[row]]
            if firsts[row] == row:
                source[point_of[row]] = row
