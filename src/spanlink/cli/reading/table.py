"""From the pieces of a table to one array. Only a few pieces at a time are held in any wider form."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from spanlink.cli.reading.cells import BadCell, Categories, as_text, numbers, uneven, vectors
from spanlink.cli.reading.request import BadFile, Data, Request
from spanlink.cli.reading.roles import Roles
from spanlink.cli.reading.sample import Column
from spanlink.runtime.compile import Array
from spanlink.runtime.workers import Workers


def gather(
    pieces: Iterable[Any],
    parse: Callable[[Any], Any],
    expected: int,
    columns: list[Column],
    roles: Roles,
    request: Request,
    place: Callable[[int], str],
    decimal: str = ".",
) -> Data:
    """``parse`` turns a piece into an Arrow batch of the columns in ``roles.wanted``.

    Room is set aside for ``expected`` rows. A guess that is too high costs nothing, as unused pages are never touched.
    """
    names = [column.name or str(at + 1) for at, column in enumerate(columns)]
    first, count = columns[roles.features[0]], len(roles.features)
    categories = Categories(request) if request.is_categorical else None

    def convert(piece: Any) -> tuple[Array, list[str]]:
        batch = parse(piece)
        if not len(batch):
            return np.empty((0, 0)), []
        features = batch.select(range(count))
        if count == 1 and (first.is_list or first.is_bits):
            block = vectors(features.column(0), categories)
        else:
            block = categories.encode(features) if categories else numbers(features, decimal)
        return block, [] if roles.id is None else as_text(batch.column(count))

    rows, done = np.empty((0, 0)), 0
    ids: list[str] = []
    with Workers(request.threads) as workers:
        try:
            for block, more_ids in workers.map(convert, pieces):
                if len(block):
                    rows = _append(rows if done else np.empty((expected, block.shape[1]), block.dtype), done, block)
                    done += len(block)
                    ids += more_ids
        except BadCell as cell:
            column = names[roles.features[cell.column]]
            raise BadFile(f"{place(done + cell.row)}, column {column}: {cell.problem}") from None
    if not done:
        raise BadFile("the table has no rows")
    kept = set(roles.wanted)
    return Data(
        rows[:done],
        ids=None if roles.id is None else ids,
        id_column=None if roles.id is None else columns[roles.id].name or f"{roles.id + 1} (unnamed)",
        columns=[names[at] for at in roles.features],
        left_out=[names[at] for at, column in enumerate(columns) if at not in kept and not column.is_padding],
        place=place,
    )


def _append(rows: Array, done: int, block: Array) -> Array:
    """Write a block after the first ``done`` rows, in a longer or wider array if it needs one."""
    if block.shape[1] != rows.shape[1]:
        raise uneven(0, block.shape[1], rows.shape[1])
    end, kind = done + len(block), np.promote_types(rows.dtype, block.dtype)
    if end > len(rows) or kind != rows.dtype:
        earlier, rows = rows, np.empty((2 * end if end > len(rows) else len(rows), rows.shape[1]), kind)
        rows[:done] = earlier[:done]
    rows[done:end] = block
    return rows
