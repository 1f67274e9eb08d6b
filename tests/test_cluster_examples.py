import runpy
import sys
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[1] / "examples"


def output(monkeypatch, capsys, script, *arguments):
    monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    return capsys.readouterr().out.splitlines()


def test_the_demo_finds_leaks_and_removes_them(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    leaks = [int(line.split()[0]) for line in output(monkeypatch, capsys, "demo.py") if " after " in line]
    assert leaks[0] > leaks[1] == 0
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_topics_finds_every_subject(monkeypatch, capsys):
    lines = output(monkeypatch, capsys, "topics.py", "--topics", 5)
    for found in (lines[1:6], lines[7:]):
        assert sorted(line[-1] for line in found) == list("01234")


def test_topics_reads_files(monkeypatch, capsys, tmp_path):
    np.save(tmp_path / "rows.npy", np.repeat(np.eye(2), 30, axis=0))
    (tmp_path / "texts.txt").write_bytes("café\r\n".encode("utf-8-sig") + "café\r\n".encode() * 29 + b"tea\r\n" * 30)
    lines = output(monkeypatch, capsys, "topics.py", tmp_path / "rows.npy", tmp_path / "texts.txt", "--topics", 2)
    assert sorted(line.split() for line in lines[1:3]) == [["30", "café"], ["30", "tea"]]


def test_near_duplicates_keeps_one_of_each(monkeypatch, capsys, tmp_path):
    assert len(output(monkeypatch, capsys, "near_duplicates.py")) == 990
    np.save(tmp_path / "rows.npy", [[5, 0], [4, 3], [0, -1]])
    assert output(monkeypatch, capsys, "near_duplicates.py", tmp_path / "rows.npy", "--similarity", 0.8) == ["0", "2"]


def test_near_duplicates_drops_no_clean_row_for_a_leaked_one(monkeypatch, capsys, tmp_path):
    np.save(train := tmp_path / "train.npy", [[4, 3], [5, 0], [0, -1]])
    np.save(test := tmp_path / "test.npy", [[3, 4]])
    assert output(monkeypatch, capsys, "near_duplicates.py", train, "--test", test, "--similarity", 0.75) == ["1", "2"]
