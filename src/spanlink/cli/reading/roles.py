"""Which of a table's columns is the id, which are features, and which are left out.

A column is set aside only on clear evidence: its name, words among numbers, or leading zeros. One that merely could be
an id stops the command with the options that settle it, since an id among the features spoils every distance.
"""

import shlex
from typing import NamedTuple

from spanlink.cli.reading.names import (
    find_column,
    is_id_name,
    is_index_name,
    is_label_name,
    is_pattern,
    listed,
    matching,
    split,
)
from spanlink.cli.reading.request import BadFile, Request
from spanlink.cli.reading.sample import Column

_ENOUGH_ROWS = 8  # fewer cells are often all different by chance


class Roles(NamedTuple):
    """Positions of columns."""

    id: int | None
    features: list[int]

    @property
    def wanted(self) -> list[int]:
        return self.features if self.id is None else [*self.features, self.id]


def assign_roles(columns: list[Column], request: Request, index: int | None = None) -> Roles:
    """``index`` is the column that the file itself marks as its row names."""
    names = [column.name for column in columns]
    identifier = None if request.id_column is None else find_column(names, request.id_column)
    taken = {identifier, *matching(names, request.ignore)}
    free = [at for at in range(len(columns)) if at not in taken and not columns[at].is_padding]
    chosen = set(matching(names, request.columns))
    insisted = set(matching(names, [item for item in split(names, request.columns) if not is_pattern(names, item)]))
    if identifier in insisted:
        raise BadFile(f"column {request.id_column!r} is in both --id-column and --columns")

    aside = _set_aside(columns, [at for at in free if at not in insisted], request, index)
    features = [at for at in free if at not in aside and (at in chosen or not request.columns)]
    if not request.columns:
        features = _prefer_vectors(columns, features)
    if not features:
        advice = "" if request.is_categorical else "; for categories or alleles, pass --metric hamming or allelic"
        raise BadFile(f"no column is left to cluster among {listed(names)}; name some with --columns{advice}")
    if identifier is None and not request.no_id:
        unused = [at for at in sorted({*free} - {*features}) if at in aside or columns[at].wholes]
        identifier = _best_id(columns, unused, index)
    if not (request.columns or request.no_id or request.metric == "precomputed"):
        _refuse_doubtful(columns, features, identifier, request)
    return Roles(identifier, features)


def _set_aside(columns: list[Column], free: list[int], request: Request, index: int | None) -> list[int]:
    """The columns that are clearly no features."""
    mostly_numbers = 2 * sum(columns[at].is_numeric for at in free) >= len(free)
    has_id = request.id_column is not None or any(is_id_name(columns[at].name) for at in free)

    def is_clear(at: int) -> bool:
        column = columns[at]
        if column.is_list or column.is_bits:
            return False
        if request.metric == "precomputed":  # a matrix's columns are named after its rows, whatever those are called
            return at == index or (at == 0 and not request.no_id and (column.is_text or _is_id_heading(column)))
        # Words with a few numbers among them are ids if they differ, and else numbers with many bad cells.
        if not request.is_categorical and column.is_text and (column.is_distinct or not column.numbers):
            return True
        if request.no_id:
            return False
        if at == index or ((_is_id_heading(column) or is_label_name(column.name)) and not column.has_fractions):
            return True
        if at > 0 or has_id:
            return False
        if column.is_zero_padded and column.is_distinct:
            return True
        is_varied = column.is_distinct and len(column.values) >= _ENOUGH_ROWS
        return (
            request.is_categorical
            and column.is_text
            and (is_varied or (request.metric == "allelic" and mostly_numbers))
        )

    return list(filter(is_clear, free))


def _is_id_heading(column: Column) -> bool:
    return is_id_name(column.name) or is_index_name(column.name)


def _prefer_vectors(columns: list[Column], features: list[int]) -> list[int]:
    vectors = [at for at in features if columns[at].is_list or columns[at].is_bits]
    if len(vectors) > 1:
        raise BadFile(f"{listed([columns[at].name for at in vectors])} each hold vectors; pick one with --columns")
    return vectors or features


def _best_id(columns: list[Column], candidates: list[int], index: int | None) -> int | None:
    def rank(at: int) -> tuple[bool, ...]:
        column = columns[at]
        is_row_number = is_index_name(column.name) and bool(column.wholes)
        return not column.is_distinct, is_row_number, not (at == index or _is_id_heading(column)), column.is_numeric

    def qualifies(at: int) -> bool:
        column = columns[at]
        is_named = at == index or _is_id_heading(column)
        return bool(column.values) and (is_named or column.is_distinct or (at == 0 and column.is_text))

    return min(filter(qualifies, candidates), key=rank, default=None)


def _refuse_doubtful(columns: list[Column], features: list[int], identifier: int | None, request: Request) -> None:
    if len(features) < 2:
        return
    used = [columns[at] for at in features]
    # A trait that most of the features share is no sign of an id.
    rare_serial = 2 * sum(column.is_serial for column in used) <= len(used)
    rare_distinct = 2 * sum(column.is_distinct and not column.has_fractions for column in used) <= len(used)
    rare_words = 2 * sum(not column.has_digits for column in used) < len(used)

    def doubt(at: int) -> str:
        column = columns[at]
        if _is_id_heading(column):
            return "is named like an id"
        if request.metric == "allelic" and rare_words and column.is_text and not column.has_digits:
            return "holds words, not alleles"
        if not request.is_categorical and column.is_zero_padded and column.is_distinct:
            return "has leading zeros, like an id"
        if column.is_serial and (rare_serial or identifier is None):
            return "numbers the rows, like an id"
        if identifier is not None and not is_index_name(columns[identifier].name):
            return ""
        if not column.is_distinct or column.has_fractions:
            return ""
        is_first, is_long = at == features[0], len(column.values) >= _ENOUGH_ROWS
        if column.wholes and ((is_first and rare_distinct) or (column.is_rising and (is_first or rare_distinct))):
            return "has a different whole number in each row, like an id"
        if not column.is_numeric and request.is_categorical and (is_first or (is_long and rare_distinct)):
            return "differs in each row, like an id" if identifier is None else ""
        return ""

    for at in features:
        if reason := doubt(at):
            name = shlex.quote(columns[at].name or str(at + 1))
            keep = "--no-id" if identifier is None else "--columns '*'"
            raise BadFile(
                f"column {name} {reason} ({listed(columns[at].values[:3])}). If it is the id, pass "
                f"--id-column {name}; to leave it out, --ignore {name}; to cluster on it, {keep}"
            )
