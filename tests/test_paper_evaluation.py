"""The command that reruns the paper's evaluation."""

import importlib
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import spanlink

Figure = pytest.importorskip("matplotlib.figure").Figure
X = np.random.default_rng(0).normal(size=(100, 5))


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    # A collection before each timing takes many times as long as a fit of so few rows.
    monkeypatch.setattr("gc.collect", lambda: 0)
    paper = importlib.import_module("paper")

    def run(*options, rows=X):
        np.save(tmp_path / "rows.npy", rows)
        arguments = [str(tmp_path / "rows.npy"), "--results", str(tmp_path), *options]
        return CliRunner().invoke(paper.main, arguments, catch_exceptions=False).output

    return run


def spy(monkeypatch, owner, name):
    """A list that gathers the first argument and the keywords of each call."""
    calls, function = [], getattr(owner, name)

    def call(*arguments, **keywords):
        calls.append((arguments[0], keywords))
        return function(*arguments, **keywords)

    monkeypatch.setattr(owner, name, call)
    return calls


def test_it_runs_the_whole_grid_on_the_plain_graph_and_draws_it(evaluate, tmp_path, monkeypatch):
    builds, fits = spy(monkeypatch, spanlink, "HNSW"), spy(monkeypatch, spanlink, "fit")
    figures = spy(monkeypatch, Figure, "savefig")
    assert "Complete" in evaluate()

    runs = [json.loads(line) for line in (tmp_path / "runs.jsonl").read_text().splitlines()]
    searches = [("hnsw-mst", None), ("hnsw-kruskal", None), *(("hnsw-hssl", ef) for ef in (5, 11, 22, 47, 100))]
    grid = [run for run in runs if run["part"] == "grid"]
    assert sorted(
        (run["max_degree"], run["ef_construction"], (run["method"], run.get("ef_search"))) for run in grid
    ) == (sorted(itertools.product((14, 26, 51, 100), (25, 42, 71, 119, 200), searches)))
    assert {(run["part"], run["n_outliers"]) for run in runs if run["method"].startswith("hnsw")} == {
        ("grid", 0),
        ("scaling", 0),
        ("scan", 256),
    }
    assert [keywords["max_degree"] for _, keywords in builds if keywords["n_outliers"]] == [14, 26, 51, 100]
    assert {keywords["n_outliers"] for _, keywords in fits if "max_degree" in keywords} == {0}

    assert len(list(tmp_path.glob("paper-*.png"))) == 5
    legends = [set(figure.axes[0].get_legend_handles_labels()[1]) for figure, _ in figures]
    assert {"hnsw-mst", "hnsw-kruskal", "hnsw-hssl", "exact", "approximate"} in legends
    assert any("hnsw-mst with the scan" in legend for legend in legends)


def test_it_resumes_and_refuses_other_data_or_another_graph(evaluate, tmp_path, monkeypatch):
    monkeypatch.setattr("paper.MAX_DEGREES", (14,))
    monkeypatch.setattr("paper.draw", lambda *arguments: None)
    runs = tmp_path / "runs.jsonl"
    assert "Stopped" in evaluate("--seconds", "0")
    assert "Complete" in evaluate()
    kept = runs.read_text().splitlines(keepends=True)[:20]
    runs.write_text("".join(kept))
    assert "Complete" in evaluate()
    lines = runs.read_text().splitlines(keepends=True)
    assert lines[:20] == kept
    parts = [json.loads(line)["part"] for line in lines]
    assert [parts.count(part) for part in ("grid", "scan", "reference")] == [5 * 7, 3, 2]

    assert "other data" in evaluate(rows=X + 1)
    runs.write_text(runs.read_text().replace('"n_outliers": 0, ', ""))
    assert "plain graph" in evaluate()
