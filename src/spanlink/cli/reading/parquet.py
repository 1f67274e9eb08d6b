"""Parquet: columns of numbers or labels, or one column of vectors."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from spanlink.cli.reading.cells import as_text, is_list
from spanlink.cli.reading.request import BadFile, Data, Request
from spanlink.cli.reading.roles import assign_roles
from spanlink.cli.reading.sample import Column, sample_size
from spanlink.cli.reading.table import gather

_BATCH_CELLS = 2**21
_BATCH_ROWS = 2**11  # at least, or the work for each column would outweigh that for its cells


def read_parquet(path: Path, request: Request) -> Data:
    with pa.OSFile(bytes(path)) as source:
        file = ParquetFile(source)
        names = file.schema_arrow.names
        if not file.metadata.num_rows:
            raise BadFile("the table has no rows")
        if len(set(names)) < len(names):
            raise BadFile(f"several columns are called {max(names, key=names.count)!r}; give each its own name")
        columns = _sample(file)
        # pandas stores its index as a column, or only describes it if it is a range.
        index = next(iter((file.schema_arrow.pandas_metadata or {}).get("index_columns", [])), None)
        roles = assign_roles(columns, request, names.index(index) if index in names else None)
        wanted = [names[at] for at in roles.wanted]
        size = _BATCH_ROWS if columns[roles.features[0]].is_list else max(_BATCH_ROWS, _BATCH_CELLS // len(wanted))
        batches = file.iter_batches(size, columns=wanted)
        data = gather(
            batches,
            lambda batch: batch.select(wanted),
            file.metadata.num_rows,
            columns,
            roles,
            request,
            lambda row: f"row {row} (from 0)",
        )
    if isinstance(index, dict) and data.ids is None and not request.no_id:
        numbers = range(index["start"], index["stop"], index["step"])
        if len(numbers) == len(data.rows) and (index["name"] or numbers != range(len(numbers))):
            data.id_column, data.ids = str(index["name"] or "(the index)"), list(map(str, numbers))
    return data


def _sample(file: Any) -> list[Column]:
    schema = file.schema_arrow
    plain = [field.name for field in schema if not is_list(field.type)]
    first = next(file.iter_batches(sample_size(len(plain)), columns=plain)) if plain else {}
    return [
        Column(field.name, [], is_list=True) if is_list(field.type) else Column(field.name, as_text(first[field.name]))
        for field in schema
    ]
