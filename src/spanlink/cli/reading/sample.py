"""What the first rows of a table say about each of its columns."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import filterfalse, takewhile

_SAMPLE_CELLS = 20_000  # looked at one by one in Python, in a few hundredths of a second
_BLANKS = {"", "-", "?", "na", "n/a", "nan", "null", "none"}
_BLANKS |= {"#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}  # a spreadsheet's errors
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?|true|false", re.IGNORECASE)
_PLAIN = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?")
_WHOLE = re.compile(r"[-+]?\d+([.,]0*)?")
_COUNT = re.compile(r"(\d{1,40})([.,]0*)?")
_PADDED = re.compile(r"0\d+")
# A number dressed for people, such as "1,200.5", "(3)", "$4" or "12 kg". It must not pass for a name.
_DRESSED = re.compile(r"\W*\d[\d\W]*[^\d\s]{0,4}")
_BITS = re.compile(r"[01]{32,}")  # too long to be a number


def sample_size(width: int) -> int:
    return min(1000, max(30, _SAMPLE_CELLS // max(width, 1)))


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in _BLANKS


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_plain_number(cell: str) -> bool:
    return _PLAIN.fullmatch(cell) is not None


class Column:
    """A column's name and its first cells, as text. ``is_list`` says that each cell is a vector."""

    def __init__(self, name: str, cells: Sequence[str], is_list: bool = False) -> None:
        self.name, self.is_list = name, is_list
        self.values = [cell for cell in map(str.strip, cells) if cell.lower() not in _BLANKS]
        # What a separator at the end of each line leaves.
        self.is_padding = not (name or is_list or any(map(str.strip, cells)))

    def _mostly(self, count: int) -> bool:
        return bool(self.values) and 2 * count >= len(self.values)

    @cached_property
    def numbers(self) -> int:
        return sum(map(bool, map(_NUMBER.fullmatch, self.values)))

    @property
    def is_numeric(self) -> bool:
        return self._mostly(self.numbers)

    @property
    def is_text(self) -> bool:
        """Whether the cells are words, and not numbers in any spelling."""
        if not self.values or self.is_list or self.is_numeric:
            return False
        return not self._mostly(sum(bool(_DRESSED.fullmatch(value)) or is_number(value) for value in self.values))

    @property
    def has_digits(self) -> bool:
        return any(map(str.isdigit, "".join(self.values)))

    @property
    def is_bits(self) -> bool:
        return bool(self.values) and all(map(_BITS.fullmatch, self.values))

    @cached_property
    def wholes(self) -> list[int]:
        """The values if all are whole numbers that could count something, and else nothing."""
        matches = list(takewhile(bool, map(_COUNT.fullmatch, self.values)))
        return [int(match[1]) for match in matches if match] if len(matches) == len(self.values) else []

    @cached_property
    def has_fractions(self) -> bool:
        return self.is_numeric and any(map(_NUMBER.fullmatch, filterfalse(_WHOLE.fullmatch, self.values)))

    @property
    def is_zero_padded(self) -> bool:
        return any(map(_PADDED.fullmatch, self.values)) and not self.has_fractions

    @cached_property
    def is_distinct(self) -> bool:
        """Real lists of ids have the odd repeat."""
        return len(self.values) > 1 and len(set(self.values)) >= 0.9 * len(self.values)

    @property
    def is_rising(self) -> bool:
        return bool(self.wholes) and self.is_distinct and self.wholes == sorted(self.wholes)

    @property
    def is_serial(self) -> bool:
        """Whether these are whole numbers that chance would hardly leave so orderly, or so free of repeats."""
        if not (self.is_distinct and self.wholes):
            return False
        count = len(self.wholes)
        # Drawn at random from a range, they would have about count² / (2 * range) equal pairs.
        surprise = count**2 / (2 * (max(self.wholes) - min(self.wholes) + 1))
        return (surprise >= 3 and len(set(self.wholes)) == count) or (count >= 8 and self.is_rising)
