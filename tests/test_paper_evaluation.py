"""The command that reruns the paper's evaluation."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

pytest.importorskip("matplotlib")


def test_it_resumes_draws_and_refuses_other_data(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    paper = importlib.import_module("paper")
    monkeypatch.setattr(paper, "MAX_DEGREES", (14,))
    X, file, runs = np.random.default_rng(0).normal(size=(100, 5)), tmp_path / "rows.npy", tmp_path / "runs.jsonl"
    np.save(file, X)

    def evaluate(*options):
        arguments = [str(file), "--results", str(tmp_path), *options]
        return CliRunner().invoke(paper.main, arguments, catch_exceptions=False).output

    assert "Stopped" in evaluate("--seconds", "0")
    assert "Complete" in evaluate()
    assert len(list(tmp_path.glob("paper-*.png"))) == 4
    kept = runs.read_text().splitlines(keepends=True)[:20]
    runs.write_text("".join(kept))
    monkeypatch.setattr(paper, "draw", lambda *arguments: None)
    assert "Complete" in evaluate()
    lines = runs.read_text().splitlines(keepends=True)
    assert lines[:20] == kept
    assert sum(json.loads(line)["part"] == "grid" for line in lines) == 5 * 7

    np.save(file, X + 1)
    assert "other data" in evaluate()
