"""Where a text table starts: its title, its header and its decimal mark. No row is taken for either on a guess."""

import re
from collections import Counter
from typing import NamedTuple

from spanlink.tables.columns import ENOUGH_ROWS, Column, heading_kind, is_number, kind_of, listed
from spanlink.tables.distances import has_zero_diagonal
from spanlink.tables.request import Request


class Record(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


class Layout(NamedTuple):
    names: list[str]
    header: list[str]  # empty if there is none, or if it is all numbers, as a row might be
    lines_above: int  # the title and the header
    rows: list[list[str]]  # the first ones
    decimal: str
    notes: list[str]


def ragged(record: Record, width: int) -> str:
    count = len(record.cells)
    return f"line {record.first_line} has {count:,} cell{'s' * (count != 1)}, but the table has {width:,} columns"


def find_layout(head: list[Record], delimiter: str, request: Request) -> Layout:
    widths = Counter(len(record.cells) for record in head)
    width = max(widths, key=lambda count: (widths[count], count), default=0)
    # A title's lines have another width than the table, or one cell that a spreadsheet has padded.
    fits = [len(cells) == width and any(map(str.strip, cells[1:])) for *_, cells in head]
    if not head:
        raise ValueError("the file has no rows")
    start = fits.index(True) if any(fits) else [len(cells) for *_, cells in head].index(width)
    above = head[start - 1].cells if start and any(map(is_number, head[start].cells)) else []
    is_short = len(above) == width - 1 > 1 and all(cell.strip() and not is_number(cell) for cell in above)
    title, first = head[: start - is_short], head[start - is_short]  # R writes no heading for its row names
    names = [cell.strip() for cell in ["", *first.cells][-width:]]
    rows = [record.cells for record in head[len(title) + 1 :] if len(record.cells) == width]
    has_header = (is_short or _is_header(names, rows, request)) if request.header is None else request.header
    if has_header is None:
        line = f"line {first.first_line} ({listed([name[:20] for name in names], 5)})"
        raise ValueError(f"{line} could be the header or a row; pass --header or --no-header")
    notes = [f"skipped line {line}, above the header: {' '.join(cells).strip()[:60]!r}" for line, _, cells in title]
    if not has_header:
        if lost := [record for record in head[:start] if is_short or not record.cells[0].startswith("#")]:
            advice = f"if the table starts below it, pass --skip-lines {lost[-1].last_line}"
            raise ValueError(f"{ragged(lost[-1], width)}; {advice}")
        rows, names = [first.cells, *rows], [str(at + 1) for at in range(width)]
        names[-1] *= any(row[-1].strip() for row in rows)  # or else each line ends in a separator
        notes.append("no header: the first line is a row, and columns go by their positions")
    if not rows:
        raise ValueError(ragged(head[-1], width) if head[-1] is not first else "the file has a header, but no rows")
    for at in (at for at in range(1, width) if not names[at] and any(row[at].strip() for row in rows)):
        if request.header is None:
            raise ValueError(
                f"line {first.first_line} gives column {at + 1} no name; if it is the header all the same, pass "
                f"--header, and if the header is below it, --skip-lines {first.last_line}"
            )
        names[at] = str(at + 1)
    decimal = request.decimal or ("." if request.is_categorical else _decimal_mark(rows, delimiter))
    notes += ["read commas as decimal marks"] * (decimal == ",")
    header = names if has_header and not all(map(is_number, names)) else []
    return Layout(names, header, first.last_line if has_header else first.first_line - 1, rows, decimal, notes)


def _is_header(cells: list[str], rows: list[list[str]], request: Request) -> bool | None:
    """None where the evidence is mixed. The first 64 columns are evidence enough."""
    columns = [Column(cell, [row[at] for row in rows], request) for at, cell in enumerate(cells[:64])]
    kinds = [kind_of(column.name, request) for column in columns]
    telling = [at for at, column in enumerate(columns) if column.kind not in ("word", "blank") and kinds[at] != "blank"]
    alike = [cells[at] for at in telling if kinds[at] in ("number", "hex", columns[at].kind)]
    is_like_rows = columns[0].heading in {heading_kind(value) for value in columns[0].values[:3] if value != cells[0]}
    is_corner = columns[0].is_named and not is_like_rows  # as "id" above names, but not id_1 above id_2
    if not (telling or is_corner) and any(column.kind == "number" for column in columns):  # only gaps above numbers
        return None
    if not telling and request.is_categorical and rows and not is_corner:  # words above words
        is_row = any(column.name in column.values for column in columns)
        return False if is_row else (len(rows) >= ENOUGH_ROWS and not columns[-1].is_distinct) or None
    if not alike:
        return bool(telling) or is_corner or not {"number", "vector", "bits", "hex"} & {*kinds}
    if request.metric == "precomputed" and alike[1:] and len(rows) <= len(cells):
        # The names above are those beside, but so are a bare matrix's distances, which start with 0.
        names, corner = columns[0].values[: len(cells) - 1], Column("", cells[:1], request)
        is_named = cells[1 : len(names) + 1] == names and not has_zero_diagonal([corner])
        return is_named or not cells[0] or has_zero_diagonal(columns) > has_zero_diagonal(columns[1:])
    values = [float(cell.replace(",", ".")) for cell in alike if re.fullmatch(r"-?\d+[.,]?\d*", cell)]
    is_ordered = values[1:] and len(values) == len(alike) and values in (sorted({*values}), sorted({*values})[::-1])
    is_wide = len(values) >= ENOUGH_ROWS
    is_count = is_ordered and values in ([*range(len(values))], [*range(is_wide, len(values) + is_wide)])  # from pandas
    are_fractions = 2 * sum(columns[at].is_whole for at in telling[1:]) < len(telling) - 1
    is_unlike = is_ordered and are_fractions and all(map(str.isdecimal, alike))  # such as years or wavelengths
    are_headings = is_count or is_unlike or (is_ordered and (request.is_categorical or not cells[0]))
    if is_corner and (are_headings or len(alike) < len(telling)):
        return True
    if is_ordered and is_wide:
        return (is_count and (is_unlike or len({*rows[0]}) < len(values) / 2)) or is_corner or None
    has_words = len(alike) < len(telling) and (request.metric != "allelic" or 2 * len(alike) <= len(telling))
    return None if is_count or is_unlike or has_words or is_corner else False


def _decimal_mark(rows: list[list[str]], delimiter: str) -> str:
    """A mark before exactly three digits could also separate thousands, so it proves nothing."""
    if delimiter != ";" and not any("," in cell and is_number(cell.strip()) for row in rows for cell in row):
        return "."
    points, commas = (
        [cell for row in rows for cell in map(str.strip, row) if mark in cell and is_number(cell)] for mark in ".,"
    )
    for mark, marked in (".", points), (",", commas):
        if not (points or commas) or not all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked):
            return mark
    raise ValueError(
        f"the mark in {(commas or points)[0]} could be a decimal or a thousands separator; "
        "name the decimal mark with --decimal, and save numbers without thousands separators"
    )
