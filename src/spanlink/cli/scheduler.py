"""``--scheduler``: handing the rows to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from spanlink.runtime.compile import Array

_CHUNK = "32MiB"


@contextmanager
def on_cluster(rows: Any, address: str | None) -> Iterator[Any]:
    """The rows as a Dask array, with a client of that scheduler open. Without an address, the rows as they are."""
    if address is None:
        yield rows
        return
    try:
        import dask.array
        from distributed import Client
    except ImportError:
        raise click.ClickException("--scheduler needs Dask: install spanlink with its dask extra") from None
    if not isinstance(rows, np.ndarray) or rows.ndim != 2:
        raise click.ClickException("--scheduler needs a dense table of numbers")
    try:
        client = Client(address)
    except OSError as error:
        raise click.ClickException(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        if not client.nthreads():
            raise click.ClickException(
                f"the scheduler at {address} has no worker; start one with: dask worker {address}"
            )
        if isinstance(rows, np.memmap):
            yield read_on_workers(Path(str(rows.filename)))
        else:
            yield dask.array.from_array(rows, (_CHUNK, -1), name=False)


def read_on_workers(path: Path) -> Any:
    """A .npy file as a Dask array whose chunks the workers read for themselves, from the same path."""
    import dask.array

    rows = np.load(path, mmap_mode="r")
    chunks = dask.array.core.normalize_chunks((_CHUNK, -1), rows.shape, dtype=rows.dtype)
    read = partial(_read_chunk, str(path.resolve()))
    return dask.array.map_blocks(read, chunks=chunks, meta=np.empty((0, 0), rows.dtype))


def _read_chunk(path: str, block_info: Any) -> Array:
    start, stop = block_info[None]["array-location"][0]
    return np.array(np.load(path, mmap_mode="r")[start:stop], order="C")
