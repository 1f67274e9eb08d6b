"""The data of the paper's evaluation: a file's rows, nested samples of them, and the table of results."""

import json
from contextlib import ExitStack

import click
import numpy as np

from spanlink.tables.files import read_data
from spanlink.tables.request import Request

METHODS = ("hnsw-mst", "hnsw-kruskal", "hnsw-hssl")
BASELINES = ("vptree-hssl", "scipy")
REFERENCES = ("exact", "approximate")  # the library's own algorithms, which are not in the paper
LEAST_CORRELATION = 0.8  # the paper times each method's scaling at its fastest setting above this
SETTING = ("max_degree", "ef_construction", "n_outliers", "ef_search")
_SIZES, _SIZE_RANGE = 6, 7  # on MNIST, from 10,000 to 70,000 rows


def read_rows(file):
    """From any file that the spanlink command reads, into memory, so that no method pays for the disk."""
    data = read_data([file], Request(), ExitStack())
    if data.left_out:
        click.echo(f"{file.name}: left out {', '.join(data.left_out)}", err=True)
    return np.array(data.rows, order="C")


def sample_sizes(rows):
    return sorted({max(round(size), 3) for size in np.geomspace(rows / _SIZE_RANGE, rows, _SIZES)})


def sample(X, size):
    """Each sample holds all smaller ones."""
    return X[np.sort(np.random.default_rng(0).permutation(len(X))[:size])]


class Results:
    """One line of JSON for each finished run, so an interruption loses only the run in hand."""

    def __init__(self, folder):
        self._file = folder / "runs.jsonl"
        lines = self._file.read_text(encoding="utf-8").splitlines() if self._file.exists() else []
        self.runs = [json.loads(line) for line in lines]

    def add(self, **run):
        with self._file.open("a", encoding="utf-8") as file:
            file.write(json.dumps(run) + "\n")
        self.runs.append(run)

    def where(self, **wanted):
        return [run for run in self.runs if all(run.get(name) == value for name, value in wanted.items())]

    def plain_twin(self, run):
        """The grid's run at the same setting, but without the scan for outliers."""
        same = {name: run.get(name) for name in ("data", "method", *SETTING)}
        return self.where(part="grid", **same | {"n_outliers": 0})[0]

    def fastest_setting(self, data, method):
        """Among the grid's runs so far that reach the paper's least correlation; None if none does."""
        good = [
            run for run in self.where(data=data, method=method, part="grid") if run["correlation"] > LEAST_CORRELATION
        ]
        return {name: min(good, key=lambda run: run["seconds"]).get(name) for name in SETTING} if good else None

    def scaling(self, data, method, setting=None):
        """The runs on nested samples, smallest first: at a setting, or else at the last one that has any."""
        runs = self.where(data=data, method=method, part="scaling")
        if runs:
            setting = setting or {name: runs[-1].get(name) for name in SETTING}
            runs = self.where(data=data, method=method, part="scaling", **setting)
        return sorted(runs, key=lambda run: run["rows"])
