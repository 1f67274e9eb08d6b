"""Run spanlink and its peers in turn on .npy files, and print time, peak memory, ratios and quality.

python benchmarks/compare.py FOLDER_OR_FILE... [--suite linkage|hdbscan|exact] [--min-samples N] [--repeats N]
"""

import argparse
import functools
from pathlib import Path

import numpy as np
from harness import header, in_turn, megabytes, row
from peers import SUITES

from spanlink.tree.comparison import compare

WARM_UP_ROWS = 30_000


def fetch_mnist(folder):
    from sklearn.datasets import fetch_openml

    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "mnist.npy").exists():
        X = fetch_openml("mnist_784", version=1, as_frame=False, return_X_y=True)[0]
        np.save(folder / "mnist.npy", np.ascontiguousarray(X, np.float32))


def quality(edges, reference):
    missing = len(reference.weights) - len(edges.weights)
    if missing:
        return f"{missing + 1:,} components", "", ""
    result = compare(edges, reference)
    return f"{result.correlation:.5f}", f"{result.excess_weight:.3%}", f"{result.share_too_high:.2%}"


def run(path, contenders, repeats):
    X = np.load(path)
    for contender in contenders.values():
        contender(X[:WARM_UP_ROWS])  # compiles
    results = in_turn({name: functools.partial(contender, X) for name, contender in contenders.items()}, repeats)
    reference, exact_seconds, _ = results["exact"]
    rough_seconds = results.get("approximate", (None, np.nan))[1]
    for name, (edges, seconds, peak) in results.items():
        is_ours = name in ("exact", "approximate")
        ratios = ["" if is_ours or np.isnan(own) else f"{own / seconds:.2f}" for own in (exact_seconds, rough_seconds)]
        row(path.stem, name, seconds, megabytes(peak), *ratios, *quality(edges, reference))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--suite", choices=SUITES, default="linkage")
    parser.add_argument("--skip", action="append", default=[], help="a contender other than exact to leave out")
    parser.add_argument("--fetch-mnist", action="store_true", help="download MNIST from OpenML into the first folder")
    parser.add_argument("--repeats", type=int, default=1, help="report the fastest of so many runs")
    parser.add_argument("--min-samples", type=int, default=5, help="for the suite hdbscan")
    arguments = parser.parse_args()
    if arguments.fetch_mnist:
        fetch_mnist(arguments.paths[0])
    contenders = {name: function for name, function in SUITES[arguments.suite].items() if name not in arguments.skip}
    if arguments.suite == "hdbscan":
        contenders = {
            name: functools.partial(fit, min_samples=arguments.min_samples) for name, fit in contenders.items()
        }
    figures = ("correlation", "excess weight", "pairs over 1% too high")
    header("data", "method", "seconds", "peak MB", "exact / it", "approximate / it", *figures)
    for path in arguments.paths:
        for file in sorted(path.glob("*.npy")) if path.is_dir() else [path]:
            run(file, contenders, arguments.repeats)


if __name__ == "__main__":
    main()
