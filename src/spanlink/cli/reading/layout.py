"""Where a text table starts, and how it is written: its delimiter, title, header and decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from spanlink.cli.reading.names import is_id_name, listed
from spanlink.cli.reading.request import BadFile, Request
from spanlink.cli.reading.sample import Column, is_blank, is_number, sample_size

DELIMITERS = "\t;,| "  # by preference: the later ones also turn up inside cells
_SNIFFED_LINES = 30
_AGREEING_LINES = 10, 2  # fewer do in a file that is too short for more
_LONGEST_CELL = 2**30


class NotText(BadFile):
    """Bytes that the encoding cannot decode."""


class Record(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str
    lines_above: int  # the title and the header
    header: list[str]  # its cells, without the spaces around them; empty if all are numbers, as a row's might be
    columns: list[Column]
    line_length: int
    notes: list[str]


def open_bytes(path: Path) -> Any:
    return pa.input_stream(pa.OSFile(bytes(path)), compression="gzip" if path.suffix.lower() == ".gz" else None)


@contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    with io.TextIOWrapper(open_bytes(path), "utf-8-sig" if encoding == "utf-8" else encoding, newline="") as text:
        try:
            yield text
        except UnicodeError:
            raise NotText(
                f"the file is not {encoding} text; name its encoding, such as --encoding cp1252 or --encoding utf-16, "
                "or if it is no plain text, give it the extension of its format"
            ) from None


def records(path: Path, encoding: str, delimiter: str, skip: int, strict: bool = False) -> Iterator[Record]:
    """The rows that are not empty, with their line numbers. It is slow: for the first rows, and to place an error."""
    csv.field_size_limit(_LONGEST_CELL)
    with _open_text(path, encoding) as text:
        reader, last = csv.reader(islice(text, skip, None), delimiter=delimiter, strict=strict), skip
        try:
            for cells in reader:
                first, last = last + 1, skip + reader.line_num
                if any(map(str.strip, cells)):
                    yield Record(first, last, cells)
        except csv.Error:
            raise BadFile(f"line {last + 1} has a quotation mark that is not closed at the end of its cell") from None


def ragged(record: Record, width: int) -> str:
    count = len(record.cells)
    return f"line {record.first_line} has {count:,} cell{'s' * (count != 1)}, but the table has {width:,} columns"


def find_layout(path: Path, request: Request) -> Layout:
    skip = request.skip_lines or 0
    delimiter = request.delimiter or _sniff(path, request.encoding, skip)
    rows = records(path, request.encoding, delimiter, skip)
    head = list(islice(rows, _SNIFFED_LINES))
    if not head:
        raise BadFile("the file has no rows")
    widths = Counter(len(record.cells) for record in head)
    width = max(widths, key=lambda count: (widths[count], count))
    head += islice(rows, max(0, sample_size(width) - len(head)))

    start = 0 if request.skip_lines is not None else _title_length(head, width)
    title, first, body = head[:start], head[start], head[start + 1 :]
    # R writes no heading for its row names.
    headings = ["", *first.cells] if _lacks_a_heading(first, width) else first.cells
    if len(headings) != width:
        raise BadFile(ragged(first, width))
    has_header = request.header
    if has_header is None:
        is_repeated = is_id_name(headings[0]) and any(record.cells == headings for record in body)
        has_header = is_repeated or _is_header(first._replace(cells=headings), _columns(headings, body), request)
    if title and not has_header:
        raise BadFile(
            f"{ragged(title[-1], width)}; if the table starts below it, pass --skip-lines {title[-1].last_line}"
        )
    if not has_header:
        body = [first, *body]
        headings = [str(position + 1) for position in range(width)]
        if not any(record.cells[-1].strip() for record in body):  # each line ends in a separator
            headings[-1] = ""
    if not body:
        raise BadFile("the file has a header, but no rows")

    columns = _columns(headings, body)
    for at, column in enumerate(columns):
        if at and not (column.name or column.is_padding):
            if request.header is None:
                raise BadFile(
                    f"line {first.first_line} gives column {at + 1} no name; if it is the header all the same, pass "
                    f"--header, and if the header is below it, --skip-lines {first.last_line}"
                )
            column.name = str(at + 1)
    notes = [
        f"skipped line {line.first_line}, above the header: {' '.join(line.cells).strip()[:60]!r}" for line in title
    ]
    if not has_header:
        notes.append("no header: the first line is a row, and columns go by their positions")
    decimal = request.decimal or ("." if request.is_categorical else _decimal_mark(columns, delimiter))
    if decimal == ",":
        notes.append("read commas as decimal marks")
    length = max(sum(map(len, record.cells)) + width for record in head)
    header = [cell.strip() for cell in headings] if has_header and not all(map(is_number, headings)) else []
    return Layout(delimiter, decimal, first.last_line if has_header else skip, header, columns, length, notes)


def _sniff(path: Path, encoding: str, skip: int) -> str:
    """The delimiter of the first run of lines that agree on one, as a title does not."""
    with _open_text(path, encoding) as text:
        sample = "".join(islice(filter(str.strip, islice(text, skip, None)), _SNIFFED_LINES))
    # Without quotation marks the sniffer counts delimiters, which is its dependable method.
    lines = re.split(r"[\r\n]+", re.sub(r"\"[^\"]*\"|['\"]", "_", sample).strip("\r\n"))
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    for delimiters, count in product((DELIMITERS.strip(" "), " "), _AGREEING_LINES):
        for start in range(max(len(lines) - count, 0) + 1):
            with suppress(csv.Error):
                return sniffer.sniff("\n".join(lines[start : start + count]), delimiters).delimiter
    return ","


def _columns(headings: list[str], body: list[Record]) -> list[Column]:
    rows = [record.cells for record in body if len(record.cells) == len(headings)]
    return [Column(name.strip(), [row[at] for row in rows]) for at, name in enumerate(headings)]


def _lacks_a_heading(record: Record, width: int) -> bool:
    return len(record.cells) == width - 1 > 1 and all(cell.strip() and not is_number(cell) for cell in record.cells)


def _title_length(head: list[Record], width: int) -> int:
    """A title's lines have another width than the table, or one cell that a spreadsheet has padded."""
    for position, record in enumerate(head):
        is_padded = width > 2 and not any(map(str.strip, record.cells[1:]))
        if len(record.cells) == width and not is_padded:
            above = head[position - 1]
            is_header_above = position and _lacks_a_heading(above, width) and any(map(is_number, record.cells))
            return position - 1 if is_header_above else position
    return 0


def _is_header(first: Record, columns: list[Column], request: Request) -> bool:
    """Taking a row for the header would drop it, so mixed evidence is an error."""
    cells = [cell.strip() for cell in first.cells]
    pairs = list(zip(cells, columns, strict=True))
    above_numbers = [cell for cell, column in pairs if column.is_numeric and not is_blank(cell)]
    numbers = [cell for cell in above_numbers if is_number(cell)]
    if is_id_name(cells[0]) and not any(map(is_id_name, columns[0].values)):
        return True
    if not any(column.values for column in columns):
        return not any(map(is_number, cells))
    if above_numbers and not numbers:
        return True
    if request.metric == "precomputed" and not is_number(cells[0]) and cells[1:2] == columns[0].values[:1]:
        return True
    if numbers:
        wholes = Column("", numbers).wholes
        is_count = wholes in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
        has_fractions = any(column.has_fractions for column in columns)
        if is_count and (not cells[0] or len(numbers) >= (3 if has_fractions else 8)) and not request.is_categorical:
            return True  # as pandas names columns by default
        if not (_could_be_headings(numbers, columns) or len(numbers) < len(above_numbers) or not cells[0]):
            return False
    elif any(cell in column.values for cell, column in pairs):
        return False
    elif not request.is_categorical or not cells[0] or 2 * sum(column.is_distinct for column in columns) <= len(cells):
        return not any(Column("", [cell]).is_bits for cell in cells)
    raise BadFile(
        f"line {first.first_line} ({listed(cells, 5)}) could be the header or a row; pass --header or --no-header"
    )


def _could_be_headings(numbers: list[str], columns: list[Column]) -> bool:
    """Whether a line of numbers could be years, wavelengths or positions, over rows that are not like it."""
    values = [float(cell.replace(",", ".")) for cell in numbers if cell.lower() not in ("true", "false")]
    if len(values) < 2 or values not in (sorted(set(values)), sorted(set(values), reverse=True)):
        return False
    is_whole = all(cell.isdecimal() for cell in numbers)
    has_fractions = all(column.has_fractions for column in columns[1:] if column.is_numeric)
    return (
        (is_whole and has_fractions and values[0] < values[1]) or values == list(range(len(values))) or len(values) >= 8
    )


def _decimal_mark(columns: list[Column], delimiter: str) -> str:
    """A mark before exactly three digits could also part thousands, so it proves nothing."""
    cells = [value for column in columns if column.is_numeric for value in column.values]
    if delimiter != ";" and "," not in "".join(cells):
        return "."
    commas, points = ([value for value in cells if mark in value and is_number(value)] for mark in ",.")
    grouped = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}").fullmatch
    if not all(map(grouped, points)):
        return "."
    if not all(map(grouped, commas)):
        return ","
    if commas or (points and delimiter == ";"):
        raise BadFile(
            f"the mark in {(commas or points)[0]} could part decimals or thousands; "
            "name the decimal mark with --decimal, and save numbers without thousands marks"
        )
    return "."
