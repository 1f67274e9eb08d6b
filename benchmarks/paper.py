"""Rerun the evaluation of Okkels et al. on data files, and draw its figures.

python benchmarks/paper.py mnist.npy aloi.npy --results FOLDER

It runs the paper's whole grid of settings on the plain graph (n_outliers=0). A fifth figure shows what the scan for
outliers gains. Run the same command again to go on from where it stopped. The first minutes already give every figure.
"""

import itertools
import time
from functools import partial
from pathlib import Path

import click
from harness import measure
from paper_data import BASELINES, METHODS, REFERENCES, Results, read_rows, sample, sample_sizes
from paper_figures import draw
from scipy.cluster.hierarchy import linkage

import spanlink
from spanlink.paper.outliers import N_OUTLIERS

MAX_DEGREES = (14, 26, 51, 100)
# The paper's values, with the ends of each range first.
EF_CONSTRUCTIONS = (25, 200, 71, 42, 119)
EF_SEARCHES = (5, 100, 22, 11, 47)
REPEATS = 3  # of the runs that take about a second
SCIPY_BYTES_PER_PAIR = 8  # its condensed matrix is of float64
WARM_UP_ROWS = 3000


class Evaluation:
    """The runs on one file. Each stage is a generator that yields before each run, so that it can be stopped there."""

    def __init__(self, file, results):
        self.name, self.X, self.results = file.stem, read_rows(file), results
        self.exact = spanlink.fit(self.X)
        if any(run["checksum"] != self.exact.checksum for run in results.where(data=self.name)):
            raise click.ClickException(f"the results hold other data named {self.name!r}; use another folder or name")
        for method in (*METHODS, *REFERENCES, "vptree-hssl"):  # compiles them
            spanlink.fit(self.X[:WARM_UP_ROWS], algorithm=method)

    def record(self, **run):
        self.results.add(data=self.name, checksum=self.exact.checksum, **run)
        facts = (
            f"{name}={value:.5g}" if isinstance(value, float) else f"{name}={value}" for name, value in run.items()
        )
        click.echo(f"{self.name}: {' '.join(facts)}")

    def record_tree(self, tree, seconds, **run):
        correlation = spanlink.cophenetic_correlation(tree, self.exact)
        excess = float(tree.heights.sum() / self.exact.heights.sum() - 1)
        self.record(**run, rows=len(self.X), seconds=seconds, correlation=correlation, excess=excess)

    def references(self):
        for method in REFERENCES:
            if not self.results.where(data=self.name, part="reference", method=method):
                yield
                tree, seconds, _ = measure(partial(spanlink.fit, self.X, algorithm=method), REPEATS)
                self.record_tree(tree, seconds, part="reference", method=method)

    def grid(self, ef_construction, ef_searches, n_outliers=0):
        """The methods share each graph, and each one's time includes its build. Runs with the scan are kept apart."""
        searches = [("hnsw-hssl", {"ef_search": ef}) for ef in ef_searches]
        for max_degree in MAX_DEGREES:
            settings = {"max_degree": max_degree, "ef_construction": ef_construction, "n_outliers": n_outliers}
            index = None
            for method, options in [("hnsw-mst", {}), ("hnsw-kruskal", {}), *searches]:
                run = {"part": "scan" if n_outliers else "grid", "method": method, **settings, **options}
                if self.results.where(data=self.name, **run):
                    continue
                yield
                if index is None:
                    index, building, _ = measure(partial(spanlink.HNSW, self.X, **settings))
                tree, seconds, _ = measure(partial(spanlink.fit, self.X, algorithm=method, index=index, **options))
                self.record_tree(tree, building + seconds, **run)

    def scaling(self, methods, longest, memory):
        """A baseline stops before a run that, growing as the square, would be too long or too large."""
        for size, method in itertools.product(sample_sizes(len(self.X)), methods):
            setting = {} if method in BASELINES else self.results.fastest_setting(self.name, method)
            done = self.results.scaling(self.name, method, setting)
            if setting is None or any(run["rows"] == size for run in done):
                continue
            if method in BASELINES and done and done[-1]["seconds"] * (size / done[-1]["rows"]) ** 2 > longest:
                continue
            if method == "scipy" and SCIPY_BYTES_PER_PAIR * size * size / 2 > memory:
                continue
            yield
            options = {name: value for name, value in setting.items() if value is not None}
            fit = linkage if method == "scipy" else partial(spanlink.fit, algorithm=method, **options)
            X = sample(self.X, size)
            _, seconds, _ = measure(partial(fit, X), 1 if method in BASELINES else REPEATS)
            self.record(part="scaling", method=method, **options, rows=size, seconds=seconds)

    def stages(self, longest, memory):
        yield self.grid(EF_CONSTRUCTIONS[0], EF_SEARCHES[:1])
        yield self.grid(EF_CONSTRUCTIONS[0], EF_SEARCHES[:1], N_OUTLIERS)
        yield self.references()
        yield self.scaling(METHODS, longest, memory)
        yield self.scaling(BASELINES, longest / 4, memory)
        for ef_construction in EF_CONSTRUCTIONS:
            yield self.grid(ef_construction, EF_SEARCHES)
        yield self.scaling(METHODS, longest, memory)  # in case the whole grid has a faster setting
        yield self.scaling(BASELINES, longest, memory)


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--results", "folder", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--seconds", default=float("inf"), help="Start no run after so many seconds.")
@click.option("--longest", default=600.0, show_default=True, help="Skip a baseline run expected to take more seconds.")
@click.option("--scipy-gigabytes", default=8.0, show_default=True, help="Skip SciPy where its distances take more.")
def main(files, folder, seconds, longest, scipy_gigabytes):
    deadline = time.monotonic() + seconds
    folder.mkdir(parents=True, exist_ok=True)
    results = Results(folder)
    if results.where(part="grid", n_outliers=None):
        raise click.ClickException(
            "the results hold runs that are not known to be of the plain graph; use another folder"
        )
    plans = [Evaluation(file, results).stages(longest, 1e9 * scipy_gigabytes) for file in files]
    runs = (run for stages in zip(*plans, strict=True) for stage in stages for run in stage)
    is_stopped = any(time.monotonic() > deadline for _ in runs)
    if results.runs:
        draw(results, folder)
    click.echo("Stopped; run again to go on." if is_stopped else "Complete.")


if __name__ == "__main__":
    main()
