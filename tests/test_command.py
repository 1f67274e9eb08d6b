"""The subcommands, held to the library and to SciPy."""

import csv
import gzip
import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pyarrow.parquet
import pytest
from commands import facts, refusal, run
from reference import blobs, same_partition
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import load_npz

import spanlink
from spanlink.algorithms import ALGORITHMS
from spanlink.cli.main import main

X = blobs(np.random.default_rng(0), 60, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


@pytest.fixture
def tree():
    run("cluster", "x.npy", "--tree", "x.tree")
    return spanlink.load("x.tree")


def table(text, delimiter=","):
    header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def test_labels_go_to_stdout_and_the_summary_to_stderr():
    result = run("cluster", "x.npy", "-k", 5)
    columns = table(result.stdout)
    assert columns["row"] == [str(row) for row in range(60)]
    assert same_partition(columns["cluster"], fcluster(linkage(X), 5, "maxclust"))
    assert re.search(r"tree +exact\n", result.stderr)


def test_without_a_cut_the_summary_says_how_to_get_one():
    result = run("cluster", "x.npy")
    assert re.search(r"rows +60\n", result.stdout)
    assert "--n-clusters" in result.stderr


def test_each_level_is_a_column(tree):
    found = facts("cut", "x.tree", "-d", "0.2,1", "-d", 3, "-k", 4, "--genie", 3, "--hdbscan", 5, "--scores")
    details = tree.hdbscan_details(5)
    assert found["labels"] == {
        "row": list(range(60)),
        "n_clusters_4": tree.cut(4).tolist(),
        **{f"distance_{height}": tree.cut(distance=height).tolist() for height in (0.2, 1, 3)},
        "hdbscan_5": details.labels.tolist(),
        "hdbscan_5_probability": details.probabilities.tolist(),
        "hdbscan_5_outlier_score": details.outlier_scores.tolist(),
        "genie_3": tree.genie(3).tolist(),
    }
    assert found["clusterings"]["n_clusters_4"]["n_clusters"] == 4
    assert found["max_distance"] is None


def test_options_of_flat_clusterings_reach_the_library(tree):
    def labels(*words):
        return facts("cut", "x.tree", *words)["labels"]["cluster"]

    assert labels("-d", 0.15, "--min-cluster-size", 3) == tree.cut(distance=0.15, min_cluster_size=3).tolist()
    assert -1 not in labels("-d", 0.15, "--min-cluster-size", 3, "--assign-noise")
    assert labels("--genie", 9, "--gini-threshold", 1) == tree.cut(9).tolist() != labels("--genie", 9)
    leaves = tree.hdbscan(2, cluster_selection_method="leaf").tolist()
    assert labels("--hdbscan", 2, "--cluster-selection-method", "leaf") == leaves != labels("--hdbscan", 2)
    assert facts("cut", "x.tree", "-k", 3, "--per-cluster")["labels"]["size"] == np.bincount(tree.cut(3)).tolist()


def test_previous_numbers_follow_the_ids_and_are_never_reused():
    Path("old.csv").write_text("id,cluster\nb,7\ngone,9\nc,3\nd,3\n")
    Path("new.csv").write_text("id,x\nnew,50\nd,1\nc,2\nb,3\nfar,90\n")
    found = facts("cluster", "new.csv", "-d", 1, "--previous", "old.csv")
    assert found["labels"]["cluster"] == [10, 3, 3, 3, 11]
    assert sorted(found["clusterings"]["distance_1"]["merged"]["3"]) == [3, 7]
    assert "same cuts" in refusal("cluster", "new.csv", "-d", "1,2", "--previous", "old.csv")


@pytest.mark.parametrize(("suffix", "cuts", "column"), [(".csv", "1", "cluster"), (".parquet", "1,0.5", "distance_1")])
def test_a_number_retired_weeks_ago_is_not_used_again(suffix, cuts, column):
    rows, previous = ["id,x", "a,0.5", "b,2.5", "link,1.5", "unrelated,9.5"], []
    for week, count in enumerate([2, 3, 3]):
        Path("rows.csv").write_text("\n".join(rows[: count + 1]))
        run("cluster", "rows.csv", "-d", cuts, *previous, "-o", f"week{week}{suffix}")
        previous = ["--previous", f"week{week}{suffix}"]
    Path("rows.csv").write_text("\n".join(rows))
    labels = facts("cluster", "rows.csv", "-d", cuts, *previous)["labels"]
    assert labels[column] == [0, 0, 0, 2]
    assert f"next_{column}" not in labels


@pytest.mark.parametrize("limit", [("--min-similarity", 0.8), ("--max-distance", 1 - 0.8)])
def test_a_forest_is_cut_at_its_own_similarity(limit):
    np.save("bits.npy", np.arange(5) < np.array([[4], [5], [1]]))
    assert facts("cluster", "bits.npy", "-m", "jaccard", *limit, "-s", 0.8)["labels"]["cluster"] == [0, 0, 1]


def test_retired_numbers_are_read_under_a_retyped_heading():
    Path("old.csv").write_text("ID,Cluster,Next Cluster\na,0,7\n")
    Path("new.csv").write_text("id,x\na,0.5\nb,9.5\n")
    assert facts("cluster", "new.csv", "-d", 1, "--previous", "old.csv")["labels"]["cluster"] == [0, 7]


OLD = "id,cluster\n007,5\n010,3\n120,3\n"


@pytest.mark.parametrize(
    "old",
    [
        "\ufeff" + OLD.replace(",", ";").replace("\n", "\r\n"),
        OLD.replace(",", "\t").upper(),
        OLD.replace(",", " , "),
        "Codes,\n,\n" + OLD + ",\n  \n",
        OLD.replace("3", "3.0"),
    ],
)
def test_previous_labels_may_have_been_through_a_spreadsheet(old):
    Path("old.csv").write_bytes(old.encode())
    Path("new.csv").write_text("id,x\n120,1.5\n010,1.5\n007,9.5\n")
    run("cluster", "new.csv", "-d", 1, "--previous", "old.csv", "-o", "next.parquet")
    assert facts("cluster", "new.csv", "-d", 1, "--previous", "next.parquet")["labels"]["cluster"] == [3, 3, 5]


@pytest.mark.parametrize(
    ("old", "cause"),
    [
        (OLD.replace("007", "7"), "line 2 has the id '7' where the tree has '007'"),
        (OLD + "007,4\n", "line 5 repeats the id"),
        (OLD + "Total,11\n", "line 5 ('Total') sums up"),
        (OLD.replace(",5", ","), "line 2, column cluster"),
        (OLD.replace(",5", ",5.000"), "line 2, column cluster"),
        (OLD + "end\n", "line 5 has 1 cell"),
        (OLD + "é,1\n", "UTF-8"),
        ("id,cluster\n", "no rows"),
    ],
)
def test_bad_previous_labels_are_named_before_the_fit(old, cause):
    Path("old.csv").write_bytes(old.encode("cp1252"))
    Path("new.csv").write_text("id,x\n120,1.5\n010,1.5\n007,9.5\n")
    assert cause in refusal("cluster", "new.csv", "-d", 1, "--previous", "old.csv", "--tree", "new.tree")
    assert not Path("new.tree").exists()


def test_advice_is_for_a_shell():
    run("cluster", "x.npy", "--max-distance", 0.1, "--tree", "forest.tree")
    assert "export its edges" in refusal("export", "forest.tree", "-f", "linkage")
    np.save("places.npy", [[51.5, 0.1], [48.8, 2.3]])
    assert "pass --degrees" in refusal("cluster", "places.npy", "-m", "haversine")
    assert "reading options" in refusal("audit", "forest.tree", "places.npy")


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs /dev/fd")
def test_a_redirected_stream_keeps_what_it_holds(tree):
    with open("log", "a") as log:
        print("earlier", file=log, flush=True)
        run("cut", "x.tree", "-k", 2, "-o", f"/dev/fd/{log.fileno()}")
        assert "regular file" in refusal("cluster", "x.npy", "--tree", f"/dev/fd/{log.fileno()}", code=2)
    assert Path("log").read_text().startswith("earlier\nrow,cluster\n")


def test_every_algorithm_is_on_offer_and_gets_its_options(monkeypatch):
    asked = []

    def fit(rows, metric, algorithm, **keywords):
        asked.append((algorithm, keywords))
        return spanlink.fit(rows)

    monkeypatch.setattr("spanlink.cli.cluster.fit", fit)
    for algorithm in ALGORITHMS:
        run("cluster", "x.npy", "-a", algorithm)
    assert [algorithm for algorithm, _ in asked] == list(ALGORITHMS)
    run("cluster", "x.npy", "-a", "hnsw-mst", "--max-degree", 8, "--set", "layers=bottom", "--seed", 3, "-j", 1)
    assert asked[-1][1].items() >= {"max_degree": 8, "layers": "bottom", "random_state": 3, "n_jobs": 1}.items()


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz", "out.npy", "out.parquet"])
def test_the_extension_picks_the_format(tree, name):
    assert "exact" in run("cut", "x.tree", "-k", 5, "-o", name).stdout
    if name.endswith("npy"):
        labels = np.load(name)
    elif name.endswith("parquet"):
        labels = pyarrow.parquet.read_table(name)["cluster"].to_pylist()
    else:
        content = (gzip.decompress if name.endswith("gz") else bytes)(Path(name).read_bytes())
        labels = table(content.decode(), "\t" if name.endswith("TSV") else ",")["cluster"]
    assert list(map(int, labels)) == tree.cut(5).tolist()


def test_ids_come_out_as_they_went_in():
    ids = ["007", "1e5", "NA", " padded ", 'say "a,b"', "two\nlines", "a\rb", "Зопу", "=1+1", "1.50", ""]
    with open("ids.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "x"), *((name, row / 4) for row, name in enumerate(ids))])
    result = run("cluster", "ids.csv", "-k", 1, "--tree", "ids.tree", "--formulas", "keep")
    assert table(result.stdout_bytes.decode())["id"] == ids
    assert run("cut", "ids.tree", "-k", 1, "--formulas", "keep").stdout_bytes == result.stdout_bytes
    assert facts("cut", "ids.tree", "-k", 1)["labels"]["id"] == ids
    run("cut", "ids.tree", "-k", 1, "-o", "ids.parquet")
    assert pyarrow.parquet.read_table("ids.parquet")["id"].to_pylist() == ids


def test_an_id_is_neither_changed_nor_written_as_a_formula_unasked():
    Path("ids.csv").write_text("id,x\n=1+1,0.5\n@b,1.5\n-7,9.5\n")
    assert "--formulas" in refusal("cluster", "ids.csv", "-k", 2, "--tree", "ids.tree")
    assert not Path("ids.tree").exists()
    run("cluster", "ids.csv", "-k", 2, "--tree", "ids.tree", "--formulas", "escape", "-o", "old.csv")
    assert table(Path("old.csv").read_text())["id"] == ["'=1+1", "'@b", "-7"]
    assert facts("cut", "ids.tree", "-k", 2, "--previous", "old.csv")["labels"]["cluster"] == [0, 0, 1]
    assert "--formulas" in refusal("export", "ids.tree")
    assert table(run("export", "ids.tree", "--formulas", "escape").stdout)["source_id"] == ["'=1+1", "'@b"]


@pytest.mark.parametrize(
    ("name", "output", "safe"),
    [
        ("x;=1+1", "out.csv", "x;'=1+1"),
        ("=a\t @b|-c", "out.csv", "'=a\t' @b|'-c"),
        ('x;"=1+1', "out.csv", "x;'\"=1+1"),
        ("x\n+y", "out.csv", "x\n'+y"),
        ("x,=1+1", "out.tsv", "x,'=1+1"),
        ("x,=1+1", "out.csv", None),
        ("x;-1;y=2", "out.csv", None),
    ],
)
def test_a_formula_behind_another_separator_is_guarded_too(name, output, safe):
    spanlink.fit([[0], [9]], ids=["plain", name]).save("ids.tree")
    if safe:
        assert "--formulas" in refusal("cut", "ids.tree", "-k", 2, "-o", output)
    run("cut", "ids.tree", "-k", 2, "-o", output, *(["--formulas", "escape"] if safe else []))
    with open(output, newline="") as file:
        assert list(csv.reader(file, delimiter="\t" if output == "out.tsv" else ","))[2] == [safe or name, "1"]
    assert facts("cut", "ids.tree", "-k", 2, "--previous", output)["labels"]["cluster"] == [0, 1]


def test_patterns_are_not_expanded_to_file_names_on_windows(monkeypatch, capsys):
    Path("rows.csv").write_text("a,b\n0.5,1\n0.6,1\n9.5,2\n")
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["spanlink", "cluster", "rows.csv", "--columns", "*", "-k", "2"])
    main(standalone_mode=False)
    assert table(capsys.readouterr().out)["cluster"] == ["0", "0", "1"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_write_error_names_the_file(tree):
    assert "No space left on device: '/dev/full'" in refusal("cut", "x.tree", "-k", 2, "-o", "/dev/full")


@pytest.mark.parametrize(
    "header", ["{'shape': (4, 2", "{[]: 1}", f"{{'descr': '<f8', 'fortran_order': False, 'shape': ({10**30}, 2)}}"]
)
def test_a_damaged_array_header_is_reported(header):
    content = b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + bytes(64)
    Path("bad.npy").write_bytes(content)
    with zipfile.ZipFile("bad.npz", "w") as archive:
        archive.writestr("x.npy", content)
    for name in "bad.npy", "bad.npz":
        assert refusal("cluster", name, "-k", 2).startswith(name)


@pytest.mark.parametrize("field", [6, 8, 10], ids=["version", "flags", "compression"])
def test_a_damaged_archive_directory_is_reported(field):
    np.savez("bad.npz", x=np.eye(3))
    content = bytearray(Path("bad.npz").read_bytes())
    content[content.index(b"PK\x01\x02") + field] = 0xFF
    Path("bad.npz").write_bytes(content)
    assert refusal("cluster", "bad.npz", "-k", 2).startswith("bad.npz")


def test_exports(tree):
    for name in "z.npy", "t.nwk", "g.npz":
        run("export", "x.tree", "-o", name)
    np.testing.assert_array_equal(np.load("z.npy"), tree.linkage)
    assert Path("t.nwk").read_text() == tree.to_newick()
    assert (load_npz("g.npz") != tree.to_sparse()).nnz == 0
    assert list(map(float, table(run("export", "x.tree").stdout)["height"])) == tree.heights.tolist()


@pytest.mark.parametrize("words", [("-k", 3), ("--hdbscan", 5), ("--counts",)])
def test_plots(tree, words):
    pytest.importorskip("matplotlib")
    run("plot", "x.tree", *words, "-o", "picture.svg")
    assert "<svg" in Path("picture.svg").read_text()


def test_audit_compare_and_verify_find_and_mend_a_wrong_tree(tree):
    chain = np.column_stack([np.arange(59), np.arange(1, 60)])
    lengths = np.linalg.norm(X[1:] - X[:-1], axis=1)
    order = np.argsort(lengths)
    fields = {"edges": chain[order], "heights": lengths[order], "exact_above": np.inf, "exact_below": -np.inf}
    type(tree)(**vars(tree) | fields).save("wrong.tree")

    assert facts("info", "wrong.tree")["guarantee"] == "approximate, no height proven"
    assert "approximate" in run("cut", "wrong.tree", "-k", 2).stderr
    assert "approximate" in run("export", "wrong.tree").stderr
    assert facts("audit", "x.tree", "x.npy", "--max-share", 0)["violating"] == 0
    assert json.loads(run("audit", "wrong.tree", "x.npy", "--max-share", 0.1, "--json", code=3).stdout)["share"] > 0.5
    assert facts("compare", "wrong.tree", "x.tree")["excess_weight"] == pytest.approx(
        lengths.sum() / tree.heights.sum() - 1
    )
    run("compare", "wrong.tree", "x.tree", "--min-correlation", 0.99, code=3)

    assert facts("verify", "wrong.tree", "x.npy", "-o", "mended.tree")["is_exact"]
    np.save("scipy.npy", linkage(X))
    assert facts("compare", "mended.tree", "scipy.npy")["correlation"] == pytest.approx(1)
    np.save("other.npy", X[::-1])
    assert "not the data" in refusal("audit", "x.tree", "other.npy")


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("cluster absent.npy", 2, "does not exist"),
        ("cluster x.npy -o out.csv", 2, "--n-clusters"),
        ("cluster x.npy -k 0", 2, "range"),
        ("cluster x.npy -m nearness", 2, "euclidean"),
        ("cluster x.npy -k 2 --scores", 2, "goes with --hdbscan"),
        ("cluster x.npy -k 2 -o nowhere/out.csv --tree t", 2, "does not exist"),
        ("cluster x.npy -k 2 -o out --tree out", 2, "overwrite"),
        ("cluster x.npy -k 2 -o ./x.npy", 2, "overwrite"),
        ("cluster x.npy --tree link.npy", 2, "overwrite"),
        ("cut x.tree -k 2 -o x.tree", 2, "overwrite"),
        ("cluster x.npy -k 2 -o x.tree", 2, "a saved tree"),
        ("cluster x.npy --tree -", 2, "regular file"),
        ("cut x.tree -k 2 -o out.xlsx", 2, "cannot be written as .xlsx"),
        ("cut x.tree -k 2 --per-cluster -o out.npy", 2, "named columns"),
        ("export x.tree -o out.json", 2, "cannot be written as .json"),
        ("export x.tree -o out.npz.gz", 2, ".npz"),
        ("plot x.tree -k 2 -d 1 -o out.png", 2, "one cut"),
        ("verify x.tree x.npy --above 1 --below 2 -o out.tree", 2, "not both"),
        ("cut x.tree -o out.csv", 2, "--n-clusters"),
        ("cluster x.npy -k 61 -o out.csv --tree t", 1, "only 60 rows"),
        ("cluster x.npy -s 0.5 -o out.csv --tree t", 1, "jaccard"),
        ("cluster x.npy -d 2 --max-distance 1 --tree t", 1, "--max-distance 1"),
        ("cluster x.npy --effort 2", 1, "effort"),
        ("cluster x.npy --set n_jobs=2", 1, "no option"),
        ("cluster x.npy --min-samples 99", 1, "--min-samples is 99, but the data has"),
        ("cluster x.tree", 1, "saved tree"),
        ("info x.npy", 1, "not a spanlink tree"),
        ("plot x.tree -o picture.unknown", 1, "unknown"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_file(tree, words, code, cause):
    os.link("x.npy", "link.npy")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in refusal(*words.split(), code=code)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_interrupted_write_leaves_the_old_file(tree, monkeypatch):
    def interrupt(table, file, delimiter):
        file.write(b"half")
        raise KeyboardInterrupt

    Path("out.csv").write_text("old")
    monkeypatch.setattr("spanlink.cli.output._write_text", interrupt)
    run("cut", "x.tree", "-k", 2, "-o", "out.csv", code=130)
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["out.csv", "x.npy", "x.tree"]


@pytest.mark.parametrize(
    ("module", "words", "extra"),
    [("h5py", "cluster x.h5", "files"), ("matplotlib.figure", "plot x.tree -o a.png", "plot")],
)
def test_a_missing_library_names_its_extra(tree, monkeypatch, module, words, extra):
    Path("x.h5").write_text("any")
    monkeypatch.setitem(sys.modules, module, None)
    assert f"with its {extra} extra" in refusal(*words.split())


@pytest.mark.parametrize("name", main.commands)
def test_help_has_an_example(name):
    assert f" spanlink {name} " in run(name, "--help").stdout.partition("Example")[2]


def test_a_npy_file_needs_no_other_library(tree):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "spanlink", "cluster", "x.npy", "-k", "5"],
        capture_output=True,
        text=True,
        check=True,
        env=os.environ | {"PYTHONPATH": str(Path(spanlink.__file__).parents[1])},
    )
    assert list(map(int, table(result.stdout)["cluster"])) == tree.cut(5).tolist()
    assert not re.findall(r"\| +(pyarrow|h5py|pandas|sklearn|matplotlib)\n", result.stderr)
