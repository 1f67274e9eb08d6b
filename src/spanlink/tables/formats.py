"""The formats of tables: Parquet, Arrow, and text that is delimited, JSON Lines, word2vec, FPS or a triangle."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from spanlink.tables.distances import filled, read_triangle
from spanlink.tables.request import Data, Request, Roles, Source
from spanlink.tables.text import Text

_BATCH_CELLS = 2**21
_BATCH_ROWS = 2**11  # at least, or the work for each column would outweigh that for its cells


def _source(schema: Any, size: int, batches: Callable[[int, list[int]], Iterable[Any]]) -> Source:
    """``batches`` takes a number of rows for each batch, and the positions of the columns."""
    nested = [at for at, kind in enumerate(schema.types) if pa.types.is_nested(getattr(kind, "storage_type", kind))]

    def sample(count: int) -> list[Any]:
        found: dict[int, list[Any]] = {}
        for part, rows in (sorted({*range(len(schema))} - {*nested}), count), (nested, 3):
            for batch in islice(filter(len, batches(rows, part)), 1) if part else ():
                found |= {at: array.to_pylist() for at, array in zip(part, batch.columns, strict=True)}
        return [found.get(at, []) for at in range(len(schema))]

    def read(wanted: list[int], numbers: list[int]) -> tuple[int, Iterable[Any]]:
        return size, batches(max(_BATCH_ROWS, 0 if wanted[0] in nested else _BATCH_CELLS // len(wanted)), wanted)

    # pandas stores its index as columns, or only describes it if it is a range.
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    source = Source(schema.names, sample, read, index=[at for at, name in enumerate(schema.names) if name in levels])
    for level in (level for level in levels if isinstance(level, dict)):
        ids = range(level["start"], level["stop"], level["step"])
        source.ids = ids if len(ids) == size and (level["name"] or ids != range(size)) else None
    return source


def table_source(table: Any) -> Source:
    return _source(table.schema, len(table), lambda rows, wanted: table.select(wanted).to_batches(rows))


def read_parquet(path: Path, request: Request) -> Source:
    from pyarrow.parquet import ParquetFile

    def batches(rows: int, wanted: list[int]) -> Iterator[Any]:
        names = [all_names[at] for at in wanted]
        with pa.OSFile(bytes(path)) as stream:  # buffered, or a whole row group would be held beside the rows
            reader = ParquetFile(stream, metadata=file.metadata, buffer_size=2**18, pre_buffer=False)
            yield from (batch.select(names) for batch in reader.iter_batches(rows, columns=names))

    with pa.OSFile(bytes(path)) as stream:
        all_names = (file := ParquetFile(stream)).schema_arrow.names
    if len(set(all_names)) < len(all_names):
        raise ValueError(f"several columns are called {max(all_names, key=all_names.count)!r}; give each its own name")
    return _source(file.schema_arrow, file.metadata.num_rows, batches)


def read_arrow(path: Path, request: Request) -> Source:
    """A Feather or IPC file, or an IPC stream as dataset hubs cache them."""
    mapped = pa.memory_map(bytes(path))
    table = (pa.ipc.open_file if mapped.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream)(mapped).read_all()
    table.validate(full=True)
    return table_source(table)


def read_text(path: Path, request: Request) -> Source | Data:
    """Any text, by what its first lines hold."""
    text = Text(path, request)
    first, bare = text.head[0], replace(request, header=False, quotes=False)
    if re.match(r'\s*(\{\s*("|$)|\[\s*([\[{]|$))', first):
        return _read_json_lines(text)
    if first.startswith("#FPS1") or ".fps" in path.suffixes:
        if request.metric not in (None, "jaccard", "bits"):
            raise ValueError("FPS holds packed bits, so the metric must be jaccard or bits")
        skip = sum(line.startswith("#") for line in text.head)
        mark = "\t" if "\t" in text.head[-1] else " "
        source = Text(path, replace(bare, delimiter=mark, skip_lines=skip, decimal=".")).source()
        return replace(source, roles=Roles([1] if source.names[1:] else [], [0], [], "hex"), notes=[])
    steps = np.diff([len(filled(record.cells)) for record in islice(text.records(), 8)]).tolist()
    has_count = bool(re.fullmatch(r"\s*\d+\s*", first))
    if request.metric == "precomputed":
        if has_count or steps[-2:] in ([1, 1], [-1, -1]):
            return read_triangle((record.cells for record in text.records()), request)
    elif steps[1:] == [1] * 6 or (has_count and ".phy" in path.suffixes):
        raise ValueError("this looks like PHYLIP or a triangle of distances; for those, pass --metric precomputed")
    elif request.header is None and request.skip_lines is None and (text.delimiter == " " or ".vec" in path.suffixes):
        sizes = re.fullmatch(r"(\d+) (\d+)\s*", first)
        has_sizes = bool(sizes and text.head[-1].strip("\r\n ").count(" ") == int(sizes[2]) > 1)
        are_words = not all(re.match(r'([-+.\deE]+|".+") ', line) for line in text.head)
        has_fractions = re.fullmatch(r"\S+(?= .*\.)( [-+.e\d]+){2,}\s*", first)  # as no header has
        if has_sizes or ".vec" in path.suffixes or (are_words and has_fractions):
            source = Text(path, replace(bare, delimiter=" ", skip_lines=int(has_sizes))).source()
            return replace(source, index=[0], notes=["read as word2vec text"])
    return text.source()


def _read_json_lines(text: Text) -> Source:
    from pyarrow.json import ParseOptions, ReadOptions, read_json

    if not re.fullmatch(r"\s*\{.*\}\s*", text.head[0]):
        raise ValueError("JSON is read only as JSON Lines, which has one object on each line")
    blocks = ReadOptions(block_size=max(2**24, 16 * max(map(len, text.head))))
    table = read_json(text.stream(), blocks)
    # Arrow would respell text that looks like a time, and round integers that need all 64 bits.
    kinds = {field.name: pa.string() for field in table.schema if pa.types.is_timestamp(field.type)}
    floats = [field.name for field in table.schema if field.type == pa.float64()]
    kinds |= {name: pa.uint64() for name in floats if 2**63 <= (pa.compute.max(table[name]).as_py() or 0) <= 2**64}
    if kinds:
        table = read_json(text.stream(), blocks, ParseOptions(pa.schema(kinds))).select(table.column_names)
    return table_source(table.flatten().flatten() if len(table) > 1 else table)  # one line may be a whole document
