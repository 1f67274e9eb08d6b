"""The examples for molecules and for outbreaks."""

import runpy
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist


def example(name):
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def test_the_molecule_split_does_not_leak(tmp_path, capsys):
    script = example("molecule_split")
    script["main"](["-o", str(tmp_path / "is_test.npy")])
    X, is_test = script["made_up_fingerprints"](), np.load(tmp_path / "is_test.npy")
    closest = 1 - cdist(X[is_test], X[~is_test], "jaccard").min()
    assert is_test.sum() == 400
    assert closest < 0.7
    assert f"Tanimoto {closest:.4f}" in capsys.readouterr().out


def test_outbreak_codes_nest(tmp_path, capsys):
    rows = {"FILE": "a b c d", "007": "1 1 1 1", "NA": "INF-2 2 2 2", "x": "1 1 LNF 1", "y": "1 1 1 3", "z": "2 2 2 -"}
    (tmp_path / "profiles.tsv").write_text("".join(f"{name} {row}\n".replace(" ", "\t") for name, row in rows.items()))
    main = example("outbreak_codes")["main"]
    main([str(tmp_path / "profiles.tsv"), "--thresholds", "0", "1", "--max-missing", "0.25"])
    (tmp_path / "codes.tsv").write_text(written := capsys.readouterr().out)
    codes = [line.split("\t")[:2] for line in written.splitlines()[1:]]
    assert codes == [["007", "1.1"], ["NA", "2.2"], ["x", "1.1"], ["y", "1.3"], ["z", "2.2"]]
    main([str(tmp_path / "profiles.tsv"), "--previous", str(tmp_path / "codes.tsv"), "--max-missing", "0.25"])
    assert capsys.readouterr().out.count("unchanged") == 5
    main([])
    assert "At 5, clusters [1, 3] are now 1." in capsys.readouterr().err
