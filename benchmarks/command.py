"""What the command adds to the library's time and the reader's, on CSV and Parquet copies of a .npy file.

    python benchmarks/command.py vectors.npy
    python benchmarks/command.py profiles.npy --metric allelic --format csv

The library's time is a warm ``fit``. The reader's is that of importing Arrow's reader and reading the whole file on all
cores, in a new process that has imported NumPy. The command's is a new process, from its start to its end. Each is the
least of the repeats.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from harness import measure

import spanlink

# The extension, the writer and the reader of each format.
FORMATS = {
    "csv": (".csv", pyarrow.csv.write_csv, "pyarrow.csv.read_csv"),
    "parquet": (".parquet", pyarrow.parquet.write_table, "pyarrow.parquet.read_table"),
    "parquet-lists": (".parquet", pyarrow.parquet.write_table, "pyarrow.parquet.read_table"),
}


def as_table(X, as_lists):
    ids = {"id": [f"{row:07}" for row in range(len(X))]}
    if as_lists:
        return pa.table(ids | {"vector": pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])})
    return pa.table(ids | {f"x{at}": column for at, column in enumerate(np.ascontiguousarray(X.T))})


def python_time(repeats, *words):
    return measure(partial(subprocess.run, [sys.executable, *words], check=True, stdout=subprocess.DEVNULL), repeats)[1]


def reader_time(function, path):
    code = (
        f"import numpy, sys, time; start = time.perf_counter(); import {function.rpartition('.')[0]}; "
        f"{function}(sys.argv[1]); print(time.perf_counter() - start)"
    )
    return float(subprocess.check_output([sys.executable, "-c", code, path]))


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--metric", default="euclidean")
@click.option("--format", "formats", type=click.Choice(list(FORMATS)), multiple=True, default=list(FORMATS))
@click.option("--repeats", default=3)
def main(file, metric, formats, repeats):
    X = np.load(file)
    spanlink.fit(X[:5000], metric)
    library = measure(partial(spanlink.fit, X, metric), repeats)[1]
    print(
        f"{len(X):,} x {X.shape[1]:,}, {metric}; import spanlink {python_time(repeats, '-c', 'import spanlink'):.2f} s"
    )
    print(f"{'format':<14}{'MB':>7}{'library':>9}{'reader':>9}{'command':>9}{'added':>9}")
    with tempfile.TemporaryDirectory() as folder:
        words = "-m", "spanlink", "cluster", "--metric", metric, "-k", "10", "-o", Path(folder, "labels.csv")
        for name in "npy", *formats:
            path, reader = Path(file), 0.0
            if name in FORMATS:
                extension, write, read = FORMATS[name]
                path = Path(folder, "data" + extension)
                write(as_table(X, name == "parquet-lists"), path)
                reader = min(reader_time(read, path) for _ in range(repeats))
            command = python_time(repeats, *words, path)
            figures = "".join(f"{seconds:9.2f}" for seconds in (library, reader, command, command - library - reader))
            print(f"{name:<14}{path.stat().st_size / 1e6:7.0f}{figures}", flush=True)


if __name__ == "__main__":
    main()
