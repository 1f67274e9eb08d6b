"""Precomputed distances in a table: a square matrix, a triangle, PHYLIP, or a list of pairs."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spanlink.runtime.errors import InputError, Parameter, Wording
from spanlink.tables.cells import as_text, trimmed
from spanlink.tables.columns import Column, find_column, is_number, listed, matching
from spanlink.tables.request import Data, Request, Roles

_ZERO = re.compile(r"-?(0([.,](0*|0000\d*))?|[\d.]+e-(0?[5-9]|[1-9]\d))", re.IGNORECASE)  # but for rounding


def has_zero_diagonal(columns: Sequence[Column]) -> bool:
    return all(_ZERO.fullmatch(column.values[at]) for at, column in enumerate(columns) if at < len(column.values))


def matrix_roles(columns: list[Column], request: Request, index: Sequence[int]) -> Roles:
    """A wrong choice here leaves a matrix that is not square, which is refused."""
    names = [column.name for column in columns]
    ids = list(index) if request.id_column is None else [find_column(names, request.id_column)]
    is_named = (
        not names[0] or columns[0].kind != "number" or has_zero_diagonal(columns[1:]) > has_zero_diagonal(columns)
    )
    if not (ids or request.no_id):
        ids = [0] if is_named else [at for at, column in enumerate(columns) if column.is_text][:1]
    kept = matching(names, request.keep)
    chosen = {*matching(names, request.columns or "*")} - {*ids, *kept, *matching(names, request.ignore)}
    if not (features := [at for at in sorted(chosen) if not (columns[at].is_text or columns[at].is_padding)]):
        raise ValueError(f"no column holds distances, among {listed(names)}")
    return Roles(ids, features, kept, "vector" if columns[features[0]].kind == "vector" else "plain")


def from_matrix(data: Any) -> Data:
    """Columns that are named after the rows may come in another order, and zeros may stand in for one half."""
    names = [name.strip() for name in data.ids or ()]
    is_headed = data.columns != [str(at + 2) for at in range(len(names))]
    if is_headed and names != data.columns and sorted(names) == sorted(data.columns):
        position = {name: at for at, name in enumerate(data.columns)}
        data.rows, data.columns = data.rows[:, [position[name] for name in names]], names
    for half in (data.rows, data.rows.T) if data.rows.shape[0] == data.rows.shape[1] > 2 else ():
        if not half[0].any() and half[:, 0].any() and not np.triu(half).any():
            data.rows, data.notes = half + half.T, [*data.notes, "one half of the matrix is all zeros: read the other"]
    return data


def _is_mash(columns: list[Column]) -> bool:
    """After the distance, mash writes a p-value, and the shared hashes as in 456/1000."""
    return len(columns) == 5 and all(re.fullmatch(r"\d+/\d+", value) for value in columns[4].values or [""])


def refuse_pairs(columns: list[Column], request: Request) -> None:
    """Under a metric of rows, each pair would become a row."""
    used = [column for column in columns if column.heading != "index"]
    if len(used) < 3 or used[2].kind != "number" or request.columns or request.id_column or request.like:
        return
    first, second, third = (column.values for column in used[:3])
    is_self = [a == b for a, b in zip(first, second, strict=False)]
    if used[0].kind == used[1].kind == "word":  # the same names on both sides, or one name against many
        are_pairs = bool({*first} & {*second}) or (len(used) == 3 and len({*first}) == 1 and used[1].is_distinct)
    else:
        is_zero = [bool(_ZERO.fullmatch(value)) for value in third]
        are_pairs = len(used) == 3 and not used[0].is_distinct and any(is_self) and is_self == is_zero
    if _is_mash(used) or (are_pairs and not all(is_self)):
        advice = Parameter("metric", "precomputed"), ". To cluster its lines, pick their features"
        problem = "the table looks like a list of pairs and their distances; for that, pass "
        raise InputError(problem, *advice, Wording("", " with --columns"))


def pair_roles(columns: list[Column], request: Request) -> Roles | None:
    """If each row is two names and a distance, its roles, in which the names are the kept columns."""
    free = [at for at, column in enumerate(columns) if not column.is_padding and column.heading != "index"]
    used, names = [columns[at] for at in free], [column.name for column in columns]
    if len(used) < 3 or used[2].kind != "number" or request.id_column:
        return None
    is_matrix = len(used[0].values) <= len(used) and (has_zero_diagonal(used) or has_zero_diagonal(used[1:]))
    if is_matrix or (used[1].kind == "number" and not (used[1].is_whole and (len(used) == 3 or _is_mash(used)))):
        return None
    numbers = free[2:3] if _is_mash(used) else [at for at in free[2:] if not columns[at].is_text]
    values = [at for at in matching(names, request.columns) if at not in free[:2]] or numbers
    if values[1:] or (re.search(r"(?i)simil|ident|tanimoto|score|\bani\b", names[values[0]]) and not request.columns):
        among = listed([names[at] for at in numbers])
        raise ValueError(f"pairs need a distance, not a similarity; if one of {among} is that, pick it with --columns")
    return Roles([], values, free[:2])


def from_pairs(data: Any) -> Data:
    """A sparse graph. Its rows are in the order in which they first appear, in the first column and then the second."""
    from scipy.sparse import coo_array

    ends = pa.concat_arrays([trimmed(array) for column in data.kept.values() for array in column])
    coded, lengths = ends.dictionary_encode(null_encoding="encode"), data.rows[:, 0]
    ids, (first, second) = as_text([coded.dictionary]), np.from_dlpack(coded.indices).astype(np.int64).reshape(2, -1)
    for row in np.flatnonzero((first == second) & (abs(lengths) > 1e-4))[:1]:
        raise ValueError(
            f"{data.place(row)} puts a row at {lengths[row]:g} from itself; give distances, not similarities"
        )
    if "" in ids:
        raise ValueError(f"{data.place(((first == ids.index('')) | (second == ids.index(''))).argmax())} lacks a name")
    order = np.lexsort((lengths, pairs := first * len(ids) + second))
    order = order[np.diff(pairs[order], prepend=-1) > 0]  # SciPy would add up a pair that is listed twice
    graph = coo_array((lengths[order], (first[order], second[order])), (len(ids), len(ids))).tocsr()
    note = f"read {len(lengths):,} pairs; a pair that is not listed is never linked directly"
    return Data(graph, ids, ", ".join(data.kept), left_out=data.left_out, notes=[*data.notes, note])


def filled(cells: Sequence[str]) -> list[str]:
    """Without what pads a triangle to a square."""
    return [cell for cell in map(str.strip, cells) if cell not in ("", "NA")]


def read_triangle(lines: Iterator[list[str]], request: Request) -> Data:
    """From the lines of PHYLIP or of any triangle. The lengths of the rows tell which part of the matrix they hold."""

    def split(cells: list[str]) -> tuple[str, Any]:  # a name may hold spaces
        start = 0 if request.no_id else next((at for at in range(1, len(cells)) if is_number(cells[at])), len(cells))
        return " ".join(cells[:start]), np.array(cells[start:], float)

    first, rows = filled(next(lines)), list[tuple[str, Any]]()
    count = int(first[0]) if len(first) == 1 and first[0].isdecimal() and not request.no_id else 0
    for line in lines:
        if count and rows and not line[0].strip() and is_number(filled(line)[0]):  # PHYLIP wraps long rows
            rows[-1] = rows[-1][0], np.append(rows[-1][1], np.array(filled(line), float))
        else:
            rows.append(split(filled(line)))
    if not count and first[1:] and first[1:] == [name for name, _ in rows[:-1]]:  # R leaves out the empty first row
        rows.insert(0, split(first[:1]))
    elif not (count or request.header or (first[1:] and first[-2:] == [name for name, _ in rows[-2:]])):
        rows.insert(0, split(first))
        if not (request.id_column or request.no_id) and all(is_number(name) for name, _ in rows):
            raise ValueError("the triangle's first column could be names or distances; pass --id-column 1 or --no-id")
    size, lengths, row = len(rows), np.array([len(values) for _, values in rows]), np.arange(len(rows))
    if count not in (0, size):
        raise ValueError(f"the first line announces {count:,} rows, but there are {size:,}")
    # Where each row starts and stops in a square, and in each triangle with and without the diagonal.
    shapes: list[Any] = [(0, size), (0, row), (0, row + 1), (row, size), (row + 1, size)]
    starts, stops, _ = np.broadcast_arrays(*max(shapes, key=lambda ends: np.sum(ends[1] - ends[0] == lengths)), row)
    matrix = np.zeros((size, size))
    for at, (start, stop, (name, values)) in enumerate(zip(starts, stops, rows, strict=True)):
        if len(values) != stop - start:
            raise ValueError(f"row {name or at!r} has {len(values):,} distances, but needs {stop - start:,}")
        matrix[at, start:stop] = values
    matrix += np.tril(matrix, -1).T + np.triu(matrix, 1).T if lengths.min() < size else 0
    return Data(matrix) if request.no_id else Data(matrix, [name for name, _ in rows], "1")
