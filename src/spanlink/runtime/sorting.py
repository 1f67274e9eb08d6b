"""Sorting pairs of int64 by their first number, then their second. Floats without a sign sort as their bits do."""

import numpy as np

from spanlink.runtime.compile import jitable
from spanlink.runtime.memory import pointer


@jitable
def _precedes(first: int, second: int, other_first: int, other_second: int) -> bool:
    """For numbers that are not negative, this compares the pairs without a branch."""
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
