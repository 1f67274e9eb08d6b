"""From the sources of a table to its rows, ids and other columns.

Batches are converted on all threads and written straight into the array that is clustered.
"""

import bisect
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from spanlink.runtime.compile import Array
from spanlink.runtime.errors import InputError, Wording
from spanlink.runtime.workers import Workers
from spanlink.space.metrics.ranks import Labels
from spanlink.tables import cells
from spanlink.tables.columns import Column, sample_size
from spanlink.tables.distances import from_matrix, from_pairs, matrix_roles, pair_roles, refuse_pairs
from spanlink.tables.request import Data, Request, Roles, Source
from spanlink.tables.roles import assign_roles

TOTALS = ("total", "totals", "grand total", "sum", "mean", "average")


def read_table(sources: list[Source], request: Request) -> Data:
    """The sources are the parts of one table, in order, with the same columns."""
    names, index = sources[0].names, sources[0].index
    size, sample = sample_size(len(names)), list[list[Any]]([] for _ in names)
    for source in sources:
        if names and max(map(len, sample)) < size:
            sample = [[*first, *more] for first, more in zip(sample, source.sample(size), strict=True)]
    if not any(sample):
        raise ValueError("the table has no rows")
    columns = [Column(name, first, request) for name, first in zip(names, sample, strict=True)]
    if request.metric != "precomputed":
        refuse_pairs(columns, request)
    elif pairs := pair_roles(columns, request):
        return from_pairs(_gather(sources, columns, pairs, request))
    assign = matrix_roles if request.metric == "precomputed" else assign_roles
    roles = sources[0].roles or assign(columns, request, index)
    data = _gather(sources, columns, roles, request)
    if request.metric == "bits" and data.rows.dtype == np.uint64:
        _refuse_narrow_negatives(data.rows.view(np.int64))
    if data.ids and data.place and data.ids[-1].strip().lower() in TOTALS:
        rows = data.rows  # a spreadsheet rounds its totals; a word's vector is no total
        total = None if isinstance(rows, Labels) else rows[:-1].sum(axis=0, dtype=np.float64)
        if total is None or any(np.allclose(rows[-1] * count, total, 0.01) for count in (1, len(rows) - 1)):
            raise ValueError(f"{data.place(len(data.ids) - 1)} ({data.ids[-1]!r}) sums up the rows above it; delete it")
    return from_matrix(data) if request.metric == "precomputed" else data


def _refuse_narrow_negatives(words: Array) -> None:
    """Signed bytes that are read as 64-bit words would count each sign 57 times."""
    if -(2**31) <= words.min() < 0 and words.max() < 2**31:
        raise InputError(
            f"the table has negative integers, such as {words.min()}, that could be words of 64 bits or of fewer, "
            "with another number of set bits; save them without signs, as hexadecimal text, or in a type of their width"
        )


def _gather(sources: list[Source], columns: list[Column], roles: Roles, request: Request) -> Data:
    counts = Counter(column.name for column in columns)
    names = [
        column.name if column.name and counts[column.name] == 1 else str(at + 1) for at, column in enumerate(columns)
    ]
    wanted = list(dict.fromkeys([*roles.features, *roles.ids, *roles.kept]))
    vocabulary = cells.Vocabulary(request.metric == "hamming" and not request.is_frame)
    read: Any = vocabulary.encode if request.is_categorical else cells.words if request.metric == "bits" else None
    numbers = roles.features if read is None and roles.form == "plain" else []
    sizes, streams = zip(*(source.read(wanted, numbers) for source in sources), strict=True)

    def convert(decimal: str, batch: Any) -> tuple[Any, dict[int, Any]]:
        if roles.form == "plain":
            block = (read or partial(cells.numbers, decimal=decimal))(batch.select(range(len(roles.features))))
        elif roles.form == "vector":
            block = cells.vectors(batch.column(0), read or cells.numbers)
        else:
            block = cells.digits(batch.column(0), roles.form == "hex")
        return block, {at: batch.column(wanted.index(at)) for at in (*roles.ids, *roles.kept)}

    def place(row: int) -> str:
        part = bisect.bisect(starts, row) - 1
        return sources[part].place(row - starts[part])

    rows, done, starts, others = np.empty((0, 0), bool), 0, list[int](), list[dict[int, Any]]()
    with Workers(request.threads) as workers:
        try:
            for source, batches in zip(sources, streams, strict=True):
                starts.append(done)
                for block, arrays in workers.map(partial(convert, source.decimal), filter(len, batches)):
                    rows, done = _append(rows, done, block, sum(sizes)), done + len(block)
                    others.append(arrays)
        except cells.BadCell as cell:
            row, column, problem = cell.args
            advice = Wording("", ", or leave the column out with --ignore" if roles.features[1:] else "")
            raise InputError(
                f"{place(done + row)}, column {names[roles.features[column]]}: {problem}; fix it", advice
            ) from None

    data = Data(rows[:done], columns=[names[at] for at in roles.features], place=place)
    if levels := [cells.as_text(arrays[at] for arrays in others) for at in roles.ids]:
        data.ids = list(map("/".join, zip(*levels, strict=True))) if levels[1:] else levels[0]
        data.id_column = "/".join(columns[at].name or f"{at + 1} (unnamed)" for at in roles.ids)
    elif not request.no_id and all(source.ids for source in sources):
        data.ids, data.id_column = [str(name) for source in sources for name in source.ids or ()], "(the index)"
    data.kept = {names[at]: [arrays[at] for arrays in others] for at in roles.kept}
    data.decimal = sources[0].decimal
    data.left_out = [names[at] for at in sorted({*range(len(names))} - {*wanted}) if not columns[at].is_padding]
    data.notes = list(dict.fromkeys(note for source in sources for note in source.notes))
    if vocabulary.by_label:
        data.rows = Labels(data.rows, np.fromiter(vocabulary.by_label, object))
    if roles.form == "hex" and request.metric != "bits":
        data.metric, data.metric_options = "jaccard", {"packed": True}
    return data


def _append(rows: Array, done: int, block: Array, expected: int) -> Array:
    """Write a block after ``done`` rows, in a new array if it needs one. Pages that are never written cost nothing."""
    end, width = done + len(block), cells.same_width(np.array(block.shape[1:]), 1, rows.shape[1])
    if end > len(rows) or not np.can_cast(block.dtype, rows.dtype):
        earlier = rows[:done].reshape(done, width)
        rows = np.empty((expected if end <= expected else 2 * end, width), np.result_type(rows, block))
        rows[:done] = earlier
    rows[done:end] = block
    return rows
