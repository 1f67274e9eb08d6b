"""Sorting pairs of int64 that are not negative, by their first number and then their second.

Floats without a sign sort as their bits do. A large array is first dealt into ascending bins, which threads then sort
independently. The bins are cut at pairs of a sample, so they are even however the numbers are spread or tied.
"""

from typing import NamedTuple

import numpy as np

from spanlink.runtime.compile import Array, as_int64, jitable, kernel
from spanlink.runtime.memory import address, pointer, stack
from spanlink.runtime.units import BLOCK, Units, if_many, share, take
from spanlink.runtime.workers import Workers

_MOST_BINS, _LEAST_BIN = 256, 1024  # a bin's number fits in a byte
_SAMPLED = 8  # pairs for each bin
_SLICES = 2**13  # the most into which the range of a bin's first numbers is cut
_INSERTED = 16  # so many pairs are sorted fastest by insertion


class Bins(NamedTuple):
    """Bin b is ``pairs[starts[b]:starts[b + 1]]``."""

    pairs: Array
    starts: Array
    spare: Array  # as large as ``pairs``


def sort_pairs(pairs: Array, workers: Workers | None) -> Array:
    """The rows of a (count, 2) array in ascending order. It overwrites the array."""
    bins = deal(pairs, workers)
    share(if_many(workers, len(pairs)), lambda units: _sort_bins(units, bins), len(bins.starts) - 1)
    return bins.pairs


def deal(pairs: Array, workers: Workers | None) -> Bins:
    """Deal the rows of a (count, 2) array into ascending bins. The array becomes their spare room."""
    count, workers = len(pairs), if_many(workers, len(pairs))
    bins = min(1 << (count // (2 * _LEAST_BIN)).bit_length(), _MOST_BINS)
    if bins == 1:
        return Bins(pairs, np.array([0, count]), np.empty_like(pairs))
    sample = pairs[np.arange(_SAMPLED * bins) * count // (_SAMPLED * bins)]
    cuts, size = sample[np.lexsort(sample.T[::-1])[::_SAMPLED]], max(BLOCK, count // _MOST_BINS)
    places, numbers = np.zeros((-(-count // size), bins), np.int64), np.empty(count, np.uint8)
    dealt = Bins(np.empty_like(pairs), np.empty(bins + 1, np.int64), pairs)
    share(workers, lambda units: _classify(units, size, pairs, cuts, numbers, places), len(places))
    _reserve(places, dealt.starts)
    share(workers, lambda units: _scatter(units, size, pairs, numbers, places, dealt.pairs), len(places))
    return dealt


@kernel
def _classify(units: Units, size: int, pairs: Array, cuts: Array, numbers: Array, counts: Array) -> None:
    """A binary search for many pairs in step, so that their loads overlap."""
    found = stack(64, np.uint64)
    while True:
        unit = take(units)
        if unit < 0:
            break
        end = min((unit + 1) * size, len(pairs))
        for start in range(unit * size, end, 64):
            group, step, many = pointer(address(pairs) + 16 * start, np.int64), len(cuts) // 2, min(64, end - start)
            for item in range(many):
                found[item] = 0
            while step:
                for item in range(many):
                    cut = found[item] + np.uint64(step)
                    is_before = _precedes(group[2 * item], group[2 * item + 1], cuts[cut, 0], cuts[cut, 1])
                    found[item] = cut - np.uint64(step * is_before)
                step //= 2
            for item in range(many):
                numbers[start + item] = found[item]
                counts[unit, found[item]] += 1


@kernel
def _reserve(places: Array, starts: Array) -> None:
    """Turn each unit's count for each bin into the place of its first pair there."""
    total = 0
    for number in range(places.shape[1]):
        starts[number] = total
        for unit in range(len(places)):
            places[unit, number], total = total, total + places[unit, number]
    starts[-1] = total


@kernel
def _scatter(units: Units, size: int, pairs: Array, numbers: Array, places: Array, out: Array) -> None:
    while True:
        unit = take(units)
        if unit < 0:
            break
        for item in range(unit * size, min((unit + 1) * size, len(pairs))):
            place = np.uint64(places[unit, numbers[item]])
            out[place, 0], out[place, 1] = pairs[item, 0], pairs[item, 1]
            places[unit, numbers[item]] += 1


@kernel
def _sort_bins(units: Units, bins: Bins) -> None:
    while True:
        unit = take(units)
        if unit < 0:
            break
        start = as_int64(bins.starts[unit])
        sort_bin(address(bins.pairs) + 16 * start, bins.starts[unit + 1] - start, address(bins.spare) + 16 * start)


@jitable
def sort_bin(start: int, count: int, spare: int) -> None:
    """Sort the pairs at an address, in linear time if their first numbers are evenly spread."""
    pairs, sliced, ends = pointer(start, np.int64), pointer(spare, np.int64), stack(_SLICES, np.uint32)
    low, high, shift, column = 0, 0, 0, -1
    while low == high and column < 1:  # where the first numbers all tie, the second ones spread the pairs
        low, high, column = 2**63 - 1, 0, column + 1
        for item in range(count):
            key = pairs[2 * item + column]
            low, high = min(low, key), max(high, key)
    keys = pointer(start + 8 * column, np.int64)
    if low == 0:  # the bits of 0.0 lie far below those of other floats, so they do not count toward the range
        low = high
        for item in range(count):
            low = min(low, keys[2 * item] if keys[2 * item] else low)
    while (high - low) >> shift >= min(4 * count, _SLICES) and count:
        shift += 1
    slices, total = ((high - low) >> shift) + 1, 0
    for part in range(slices):
        ends[part] = 0
    for item in range(count):
        ends[max(keys[2 * item] - low, 0) >> shift] += 1
    for part in range(slices):
        ends[part], total = total, total + ends[part]
    for item in range(count):
        part = max(keys[2 * item] - low, 0) >> shift
        sliced[2 * ends[part]], sliced[2 * ends[part] + 1] = pairs[2 * item], pairs[2 * item + 1]
        ends[part] += 1
    total = 0
    for part in range(slices):
        if ends[part] - total > _INSERTED:
            merge_sort(spare + 16 * total, ends[part] - total, start)
        total = ends[part]
    for item in range(count):
        first, second, place = sliced[2 * item], sliced[2 * item + 1], 2 * item
        while place and _precedes(first, second, pairs[place - 2], pairs[place - 1]):
            pairs[place], pairs[place + 1] = pairs[place - 2], pairs[place - 1]
            place -= 2
        pairs[place], pairs[place + 1] = first, second


@jitable
def _precedes(first: int, second: int, other_first: int, other_second: int) -> bool:
    return first - (second < other_second) < other_first


@jitable
def merge_sort(start: int, count: int, spare: int) -> None:
    """Sort the pairs at an address. ``spare`` has room for as many."""
    source, target, width = pointer(start, np.int64), pointer(spare, np.int64), 2
    is_moved, end = False, 2 * count
    while width < end:
        for begin in range(0, end, 2 * width):
            middle, stop = min(begin + width, end), min(begin + 2 * width, end)
            left, right, place = begin, middle, begin
            while (left < middle) & (right < stop):
                step = 2 * _precedes(source[right], source[right + 1], source[left], source[left + 1])
                taken = left + ((right - left) & -(step >> 1))
                target[place], target[place + 1] = source[taken], source[taken + 1]
                left, right, place = left + 2 - step, right + step, place + 2
            rest = (left if left < middle else right) - place
            for position in range(place, stop):
                target[position] = source[position + rest]
        source, target, width, is_moved = target, source, 2 * width, not is_moved
    for position in range(end if is_moved else 0):
        target[position] = source[position]
