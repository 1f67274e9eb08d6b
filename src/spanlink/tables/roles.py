"""Which of a table's columns hold the ids, which are features, and which are left out.

No column of numbers is dropped, added or taken for the id on a guess that could be wrong. Clear evidence settles a
column's role, and anything less is a doubt, which stops the reading and names the options.
"""

import re
import shlex
from collections.abc import Sequence
from itertools import takewhile

from spanlink.runtime.errors import InputError, Parameter, Wording
from spanlink.tables.columns import ENOUGH_ROWS, Column, find_column, listed, matching
from spanlink.tables.request import Request, Roles

_NARROW = 32  # columns, of which any may be an id; in a wider table, only those at the ends
_FORMS = {"vector": "vector", "compound": "vector", "bits": "bits", "hex": "hex"}


def assign_roles(columns: list[Column], request: Request, index: Sequence[int] = ()) -> Roles:
    """``index`` lists the columns that the table itself marks as its row names."""
    names = [column.name for column in columns]
    ids = [] if request.id_column is None else [find_column(names, request.id_column)]
    named = [find_column(names, name) for name in request.like or ()] or matching(names, request.columns, False)
    if set(ids) & set(named):
        raise ValueError(f"column {request.id_column!r} is in both --id-column and --columns")
    index, kept = [at for at in index if not (request.no_id or at in named)], matching(names, request.keep)
    taken = {*ids, *index, *matching(names, request.ignore)}
    free = [at for at, column in enumerate(columns) if at not in taken and not column.is_padding]
    aside = _set_aside(columns, free, request, bool(ids or index)) - {*named}
    chosen = {*named} | ({*(matching(names, request.columns) or named or free)} - aside - {*kept})
    features = [at for at in free if at in chosen]

    kinds = ("vector", "bits", "hex") if request.metric == "bits" else ("vector", "bits")
    if vectors := [at for at in features if columns[at].kind in kinds]:
        if len(features if request.columns else vectors) > 1:
            among = listed([names[at] for at in vectors])
            raise InputError(f"vectors are clustered alone; pick one of {among}", Wording("", " with --columns"))
        features = vectors
        aside |= {at for at in free if columns[at].is_whole and (columns[at].is_named or columns[at].is_serial)}
    if not features:
        advice = "; words need ", Parameter("metric", "hamming"), " or allelic"
        raise InputError(f"no column is left to cluster among {listed(names)}", *advice * (not request.is_categorical))
    if not (ids or request.no_id):
        ids = _best_ids(columns, sorted(aside - {*features}), index)
    if len(features) > 1 and not request.no_id:
        _refuse_doubts(columns, features, named, ids, request)
    if len(named) == len(features) and (request.like or request.metric == "haversine"):
        features = named
    if request.metric == "haversine":
        features.sort(key=lambda at: bool(re.search("(?i)lon|lng", names[at])) - ("lat" in names[at].lower()))
        if names[features[0]].lower() == "x" and not named:
            way = Wording("an array in the right order", f"--columns {names[features[-1]]},{names[features[0]]}")
            raise InputError("haversine takes latitude then longitude, but on a map x is the longitude; pass ", way)
    return Roles(ids, features, kept, "plain" if features[1:] else _FORMS.get(columns[features[0]].kind, "plain"))


def _set_aside(columns: list[Column], free: list[int], request: Request, has_ids: bool) -> set[int]:
    """The columns that are clearly no features: words among numbers, row names, and a first column of ids."""
    words = {at for at in free if columns[at].is_text}
    if request.no_id or len(free) < 2:
        return set() if request.is_categorical else words
    row_names = list(takewhile(lambda at: columns[at].heading == "index", free[:-1]))
    at, first = free[len(row_names)], columns[free[len(row_names)]]
    if first.kind == "word":
        is_among_calls = request.metric == "allelic" and 2 * len(words) <= len(free)
        is_id = is_among_calls or len(first.values) >= ENOUGH_ROWS
    elif first.kind == "number":
        is_sure = first.heading == "id" or (first.is_named and (request.is_categorical or first.is_serial))
        is_id = first.is_zero_padded or (is_sure and (first.is_whole or request.is_categorical))
    else:
        is_id = first.kind == "hex" and first.is_named
    if request.is_categorical:  # then words are features too
        words = {at for at in words if columns[at].is_named and (columns[at].is_distinct or not request.is_frame)}
    return {*words, *row_names, *([at] if is_id and first.is_distinct and not has_ids else [])}


def _best_ids(columns: list[Column], candidates: list[int], index: Sequence[int]) -> list[int]:
    """Row numbers give way to names, even if they are stored as the index."""

    def rank(at: int) -> tuple[bool, ...]:
        return not columns[at].is_distinct, columns[at].is_row_number, not columns[at].is_named, columns[at].is_whole

    if len(index) > 1 or (index and not columns[index[0]].is_row_number):
        return list(index)
    able = [at for at in candidates if columns[at].is_distinct or columns[at].is_named or at == 0]
    return sorted([*index, *able], key=rank)[:1]


def _refuse_doubts(columns: list[Column], used: list[int], named: list[int], ids: list[int], request: Request) -> None:
    has_names = bool(ids) and not columns[ids[0]].is_row_number
    # A trait that most of the features share is no sign of an id.
    are_distinct = 2 * sum(columns[at].is_distinct and columns[at].is_whole for at in used[1:]) >= len(used)
    are_whole = 2 * sum(columns[at].is_whole for at in used) > len(used)
    are_words = 2 * sum(columns[at].kind == "word" for at in used) > len(used)

    # Among many columns, some look like counts by chance. So do loci, whose alleles are numbered as they appear.
    may_count = [] if has_names and request.is_categorical else used if len(used) <= _NARROW else [used[0], used[-1]]

    def doubt(at: int) -> str:
        column, is_first = columns[at], at == used[0]
        if column.is_named or (column.heading == "label" and (column.is_whole or request.is_categorical)):
            return "is named like an id or a label"
        if request.columns:
            return ""
        if request.metric == "allelic" and {*column.counts} == {"number" if are_words else "word"}:
            return f"holds {column.kind}s, unlike the other loci"
        fractions = (re.fullmatch(r"\d+\.0*[1-9]\d*", value) for value in column.values if "." in value)
        if request.metric == "allelic" and are_whole and 2 * sum(map(bool, fractions)) > len(column.values):
            return "holds fractions, not alleles"
        could_be_id = is_first and not (has_names or request.is_frame) and column.is_distinct and column.values[1:]
        if could_be_id and (column.kind == "word" or column.is_serial or (column.is_whole and not are_distinct)):
            return "differs in each row, like an id"
        is_code = column.is_zero_padded and column.is_distinct and not request.is_categorical
        is_count = at in may_count and not are_distinct and column.is_serial and len(column.values[0]) < 16  # no hash
        return "numbers the rows, like an id" if is_code or is_count else ""

    if doubts := {at: why for at in sorted({*used} - {*named}) if (why := doubt(at))}:
        first, names = min(doubts), [columns[at].name or str(at + 1) for at in doubts]
        them, more = ("them", f", and there is doubt about {listed(names[1:])} too") if names[1:] else ("it", "")
        picked = shlex.quote(",".join([*(request.columns or "*"), *names]))
        as_id = "" if has_names else f"If it is the id, pass --id-column {shlex.quote(names[0])}. "
        raise InputError(
            f"column {names[0]} {doubts[first]} ({listed([cell[:20] for cell in columns[first].values[:3]])}){more}. ",
            Wording(
                f"To leave {them} out, drop {them} or set the index; to cluster on all columns, pass X.to_numpy()",
                f"{as_id}To leave {them} out, pass --ignore {shlex.quote(','.join(names))}; to cluster on {them}, "
                + (f"--columns {picked}" if ids else "--no-id"),
            ),
        )
