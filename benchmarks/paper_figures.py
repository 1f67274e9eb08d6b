"""The four figures of the paper's evaluation, and one of the scan for outliers, from whatever runs there are."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from paper_data import BASELINES, METHODS, REFERENCES

COLOURS = dict(zip((*METHODS, *BASELINES), ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#555555"), strict=True))
MARKERS = dict(zip((*METHODS, *BASELINES), "os^Dx", strict=True))
QUALITY = "cophenetic correlation"


def draw(results, folder):
    names = list(dict.fromkeys(run["data"] for run in results.runs))
    for title, panel in (("quality", _quality), ("time", _time), ("scaling", _scaling), ("scan", _scan)):
        figure = Figure(figsize=(5 * len(names), 3.8), layout="constrained")
        for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
            axes.set_title(name, parse_math=False)
            panel(axes, results, name)
        figure.savefig(folder / f"paper-{title}.png", dpi=90)

    figure = Figure(figsize=(10, 3 * len(names)), layout="constrained")
    for name, row in zip(names, figure.subplots(len(names), len(METHODS), sharey="row", squeeze=False), strict=True):
        for method, axes in zip(METHODS, row, strict=True):
            axes.set_title(f"{name}: {method}", parse_math=False)
            _pareto(axes, results.where(data=name, method=method, part="grid"))
        row[0].set_ylabel(QUALITY)
    figure.savefig(folder / "paper-pareto.png", dpi=90)


def _column(runs, name):
    return [run[name] for run in runs]


def _legend(axes):
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize="small")


def _logarithmic(axis):
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(NullFormatter())


def _quality(axes, results, name):
    """Figure 1: a stroke for each setting."""
    degrees = sorted(set(_column(results.where(data=name, part="grid"), "max_degree")))
    for number, method in enumerate(METHODS):
        runs = results.where(data=name, method=method, part="grid")
        places = [degrees.index(run["max_degree"]) + 0.27 * (number - 1) for run in runs]
        axes.scatter(places, _column(runs, "correlation"), 300, COLOURS[method], marker="_", label=method)
    axes.set_xticks(range(len(degrees)), degrees)
    axes.set(xlabel="max_degree (M)", ylabel=QUALITY)
    _legend(axes)


def _pareto(axes, runs):
    """Figure 2: for each M, the settings that no faster one beats."""
    for degree in sorted(set(_column(runs, "max_degree"))):
        front = []
        for run in sorted(runs, key=lambda run: run["seconds"]):
            if run["max_degree"] == degree and (not front or run["correlation"] > front[-1]["correlation"]):
                front.append(run)
        axes.plot(_column(front, "seconds"), _column(front, "correlation"), ".-", label=f"M = {degree}")
    axes.set_xlabel("seconds")
    _logarithmic(axes.xaxis)
    _legend(axes)


def _time(axes, results, name):
    """Figure 3, with the library's own algorithms beside the paper's."""
    for method in reversed(METHODS):
        runs = results.where(data=name, method=method, part="grid")
        axes.scatter(
            _column(runs, "seconds"),
            _column(runs, "correlation"),
            14,
            COLOURS[method],
            marker=MARKERS[method],
            label=method,
        )
    for method, marker in zip(REFERENCES, "*P", strict=True):
        for run in results.where(data=name, method=method, part="reference"):
            axes.scatter(run["seconds"], run["correlation"], 70, "black", marker=marker, label=method)
    axes.set(xlabel="seconds", ylabel=QUALITY)
    _logarithmic(axes.xaxis)
    _legend(axes)


def _scan(axes, results, name):
    """Each run with the scan, beside the grid's run that differs from it in nothing else."""
    for method in METHODS:
        scanned = results.where(data=name, method=method, part="scan")
        plain = [results.plain_twin(run) for run in scanned]
        for runs, line, label in ((plain, "-", method), (scanned, ":", f"{method} with the scan")):
            points = _column(runs, "max_degree"), _column(runs, "correlation")
            axes.plot(*points, line, color=COLOURS[method], marker=MARKERS[method], markersize=4, label=label)
    axes.set(xlabel="max_degree (M), at the lowest efC and efS", ylabel=QUALITY)
    _legend(axes)


def _scaling(axes, results, name):
    """Figure 4, with the exponent of a least-squares line through the logarithms."""
    for method in (*METHODS, *BASELINES):
        runs = results.scaling(name, method)
        rows, seconds, label = _column(runs, "rows"), _column(runs, "seconds"), method
        if len(runs) > 1:
            line = np.polyfit(np.log(rows), np.log(seconds), 1)
            axes.plot(rows, np.exp(np.polyval(line, np.log(rows))), color=COLOURS[method], linewidth=1)
            label = f"{method}: n^{line[0]:.2f}"
        if runs:
            axes.scatter(rows, seconds, 20, COLOURS[method], marker=MARKERS[method], label=label)
    axes.set(xlabel="rows", ylabel="seconds")
    _logarithmic(axes.xaxis)
    _logarithmic(axes.yaxis)
    _legend(axes)
