"""Columns: which ones the user names, and what their first cells say about them."""

import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from spanlink.space.metrics.alleles import MISSING, allele, is_call
from spanlink.space.metrics.ranks import is_empty
from spanlink.tables.request import Request

ENOUGH_ROWS = 8  # fewer cells are often all different by chance
NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|[-+]?inf(?:inity)?|true|false"
WRAPPING = r"[A-Za-z_][\w.]*\(|, *dtype=[\w.]+|['\"]"  # that Python prints, as in array([np.float32(0.5)], dtype=...)
_ITEM = r"(?:[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|none|true|false)"
_KINDS = {
    "blank": r"(?:|-|\?|\[\]|n/?a|nan|null|none|#n/a|#[a-z/0]+[!?])$",
    "bits": r"[01]{32,}$",  # too long to be a number
    "number": rf"(?:{NUMBER})$",
    "dressed": r"[^\w\[{]*\d+(?:[\s,.']\d{3})*(?:[.,]\d*)?(?:[de]\W?\d+)?\W*[^\W\d]{0,4}\W*$",  # 1,200.5, $4, 12 kg
    # Numbers in brackets or braces, eight or more in any way, and Spark's struct.
    "vector": rf"[\[{{][\[\s]*{_ITEM}(?:[\s,;)]+{_ITEM})*[\s,)]*(?:[\]}}]\W*$|\]\W*\[|\.\.\.)"
    rf"|[\[({{\s]*(?:{_ITEM}[\s,;)]+){{7}}{_ITEM}|\{{type: [01], size",
    # Data in no clear form: a few numbers in one cell, LIBSVM's index:value, and bytes.
    "compound": rf"\(?{_ITEM}(?:[\s,;]+{_ITEM})+\)?$|[\[({{].*[\[:]\s*-?\d|\d+:(?:-?\d*\.\d+|\d)$"
    r"|<bytes>|\{bytes: ",
}
_KIND = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _KINDS.items()), re.IGNORECASE)
_WHOLE, _PADDED = re.compile(r"-?\d{1,40}(\.0*)?"), re.compile(r"0\d+")
_HEX = re.compile(r"(0x)?[\da-f]{8,}", re.IGNORECASE)
is_number = re.compile(NUMBER, re.IGNORECASE).fullmatch

_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.1")  # from pandas and R
# By itself, such a heading only raises a doubt about a column of numbers.
_HEADINGS = {
    "id": r"(.* )?(u?u?ids?|identifier)|id .*|rowid|sampleid",
    "name": r"(.* )?(names?|accession|barcode)|index|idx|row|key|nr|number|serial|file(name)?|samples?|strain|isolate"
    r"|genome|(cg|r)?st|compound|cid|level \d+",
    "label": r"labels?|class|target|cluster|clonal complex|cc|lineage|hc\d+",
}


def heading_kind(name: str) -> str:
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()))
    kinds = (kind for kind, pattern in _HEADINGS.items() if re.fullmatch(pattern, words))
    return "index" if _INDEX.fullmatch(name) else next(kinds, "")


def sample_size(width: int) -> int:
    """The rows to look at, cell by cell in Python, in a few hundredths of a second."""
    return min(1000, max(2 * ENOUGH_ROWS, 10_000 // max(width, 1)))


def cell_text(cell: Any) -> str:
    """A cell of any type as text. Of a vector, only the start."""
    if isinstance(cell, str | int | bytes):
        return f"<bytes>{cell.hex()}" if isinstance(cell, bytes) else str(cell)
    if not isinstance(cell, dict) and getattr(cell, "ndim", hasattr(cell, "__len__")):
        return f"[{', '.join(cell_text(item) or 'nan' for item in cell[:2])}]"
    return "" if is_empty(cell) else str(cell)


def kind_of(cell: str, request: Request) -> str:
    """A key of _KINDS, or "word". Under allelic, a missing code is blank, and a hash counts as a number."""
    start = cell[:400]  # holds eight numbers of any length
    found = _KIND.match(re.sub(WRAPPING, "", start) if cell.endswith(("]", ")", "}")) else start)
    kind = str(found.lastgroup) if found else "word"
    if request.metric in ("jaccard", "bits") and kind != "number" and _HEX.fullmatch(cell):
        return "hex"
    if not request.is_categorical or kind not in ("dressed", "compound", "word"):
        return kind
    if request.metric == "allelic" and (
        is_call(allele(cell)) or cell in request.metric_options.get("missing", MISSING)
    ):
        return "number" if is_call(allele(cell)) else "blank"
    return "vector" if re.fullmatch(r"\[.*,.*\]", cell) else "word"


class Column:
    """A column's name and its first cells. ``kind`` is that of most cells, or "hex"."""

    def __init__(self, name: str, cells: Sequence[Any], request: Request) -> None:
        texts = [cell_text(cell).strip() for cell in cells]
        kinds = {text: kind_of(text, request) for text in set(texts)}
        self.name, self.heading = name, heading_kind(name)
        self.is_named = self.heading in ("index", "id", "name")  # like ids
        self.values = values = [text for text in texts if kinds[text] != "blank"]
        self.counts = counts = Counter(kinds[text] for text in values)
        self.kind = max(counts, key=lambda kind: (counts[kind], kind != "word"), default="blank")
        self.is_padding = not (name or any(texts))  # what a separator at the end of each line leaves
        self.is_distinct = len(set(values)) >= 0.9 * len(values) > 0  # real lists of ids have the odd repeat
        self.is_whole = bool(values) and all(map(_WHOLE.fullmatch, values))
        self.is_row_number = self.is_whole and self.heading == "index"
        self.is_zero_padded = any(map(_PADDED.fullmatch, values)) and "." not in "".join(values)
        if request.metric in ("jaccard", "bits") and values and all(map(_HEX.fullmatch, values)):
            is_bits = not "".join(values).strip("01") and len(set(map(len, values))) == 1
            self.kind = "bits" if is_bits else "number" if self.is_whole and not self.is_zero_padded else "hex"

    @property
    def is_text(self) -> bool:
        """Words among numbers are names if they differ and are many, or look like ids. Else they are bad cells."""
        is_id = self.is_zero_padded or self.heading in ("index", "id") or (self.is_named and self.is_distinct)
        is_worded = self.kind == "word" or (is_id and self.counts["word"] + self.counts["dressed"] > 0)
        return is_worded and (is_id or self.is_distinct or not self.counts["number"])

    @property
    def is_serial(self) -> bool:
        """Whether these are whole numbers that chance would hardly leave so orderly, or so free of repeats."""
        if not (self.is_distinct and self.is_whole):
            return False
        wholes = [int(value.partition(".")[0]) for value in self.values]
        # Drawn at random from a range, they would have about count² / (2 * range) equal pairs.
        is_dense = len(wholes) ** 2 >= 6 * (max(wholes) - min(wholes) + 1) and len(set(wholes)) == len(wholes)
        return is_dense or (len(wholes) >= ENOUGH_ROWS and wholes == sorted(wholes))


def listed(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items if len(items) <= most else [*items[: most - 2], "...", items[-1]])


def find_column(names: list[str], wanted: str) -> int:
    """By its name, or else by its position from 1."""
    if names.count(wanted) > 1:
        raise ValueError(f"several columns are called {wanted!r}; give the position, from 1, of the one you mean")
    if wanted in names or (wanted.isdecimal() and 1 <= int(wanted) <= len(names)):
        return names.index(wanted) if wanted in names else int(wanted) - 1
    raise ValueError(f"there is no column {wanted!r}; the columns are {listed(names)}")


def matching(names: list[str], lists: Sequence[str], patterns: bool = True) -> list[int]:
    """The columns that comma-separated names, positions and patterns pick, in that order. A name may hold commas."""
    positions = []
    for wanted in (item.strip() for text in lists for item in ([text] if text in names else text.split(","))):
        is_pattern = wanted not in names and bool({"*", "?"} & set(wanted))
        found = [at for at, name in enumerate(names) if fnmatchcase(name, wanted)] if is_pattern else []
        positions += found * patterns if found else [find_column(names, wanted)]
    return list(dict.fromkeys(positions))
