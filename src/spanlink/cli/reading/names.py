"""Columns by name: which ones the user means, and which ones are named like ids, labels or totals."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from spanlink.cli.reading.request import BadFile

_INDEX = re.compile(r"|unnamed: \d+(\.\d+)?|__index_level_\d+__|level_\d+|\.\.\.1|#")
_LAST_WORDS = {"id", "ids", "uid", "uuid", "identifier", "name", "names", "accession", "barcode"}
_WHOLE_NAMES = {
    *("index", "idx", "row", "rowid", "key", "no", "nr", "number", "serial", "file", "filename"),
    *("sample", "sampleid", "samples", "strain", "isolate", "genome", "st", "cgst", "compound", "cid"),
}
_LABELS = {"label", "labels", "class", "target", "cluster"}
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())


def is_index_name(name: str) -> bool:
    """Whether this is what pandas, R or a spreadsheet calls row names or numbers that were given no name."""
    return _INDEX.fullmatch(name.lower()) is not None


def is_id_name(name: str) -> bool:
    words = _words(name)
    return bool(words) and (words[-1] in _LAST_WORDS or words[0] == "id" or "".join(words) in _WHOLE_NAMES)


def is_label_name(name: str) -> bool:
    return name.lower() in _LABELS


def is_total_name(name: str) -> bool:
    return name.strip().lower() in _TOTALS


def listed(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items if len(items) <= most else [*items[: most - 2], "...", items[-1]])


def find_column(names: list[str], wanted: str) -> int:
    """By its name, or else by its position from 1."""
    if names.count(wanted) > 1:
        raise BadFile(f"several columns are called {wanted!r}; give the position, from 1, of the one you mean")
    if wanted in names:
        return names.index(wanted)
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise BadFile(f"there is no column {wanted!r}; the columns are {listed(names)}")


def is_pattern(names: list[str], wanted: str) -> bool:
    return wanted not in names and any(sign in wanted for sign in "*?")


def split(names: list[str], lists: Sequence[str]) -> list[str]:
    """The items of comma-separated lists. A column's whole name may hold commas."""
    return [item.strip() for text in lists for item in ([text] if text in names else text.split(","))]


def matching(names: list[str], lists: Sequence[str]) -> list[int]:
    """The positions, in the file's order, of the columns that some names, positions or patterns pick."""
    positions = set()
    for wanted in split(names, lists):
        found = [at for at, name in enumerate(names) if fnmatchcase(name, wanted)] if is_pattern(names, wanted) else []
        positions.update(found or [find_column(names, wanted)])
    return sorted(positions)
