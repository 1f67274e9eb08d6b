import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import facts, refusal, run
from scipy.sparse.csgraph import connected_components

import spanlink


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def on_a_line(**places):
    return spanlink.fit(np.array(list(places.values()))[:, None], ids=list(places))


def lists(table, *names):
    return [table[name].tolist() for name in names]


def test_codes_nest_keep_their_numbers_and_never_reuse_one():
    rng = np.random.default_rng(0)
    places, previous, owners = rng.integers(400, size=120), None, {}
    for week, count in enumerate(range(10, 121, 10)):
        order = rng.permutation(count)
        tree = spanlink.fit(places[order, None], ids=order)
        codes = spanlink.outbreak_codes(tree, {0: [2, 12], 4: 5}.get(week, ()), previous=previous)
        table = pd.DataFrame(codes.table).astype({"id": int}).set_index("id").sort_index()
        distances = np.abs(places[:count, None] - places[:count])
        assert codes.thresholds == ([12, 5, 2] if week >= 4 else [12, 2])
        assert (table["status"] == "new").tolist() == [row >= count - 10 for row in range(count)]
        for depth, threshold in enumerate(codes.thresholds, 1):
            truth = connected_components(distances <= threshold)[1]
            prefixes = np.array([".".join(code.split(".")[:depth]) for code in table["code"]])
            assert ((prefixes[:, None] == prefixes) == (truth[:, None] == truth)).all()
            # A number stays with the row that first had it, for as long as it is in use.
            numbers = table[f"distance_{threshold:g}"].to_numpy()
            for row, number in enumerate(numbers):
                assert numbers[owners.setdefault((threshold, number), row)] == number
            assert all(
                numbers[owners[threshold, n]] == now for now, was in codes.merged[threshold].items() for n in was
            )
        np.fill_diagonal(distances, 1000)
        assert (distances[range(count), table["nearest"].astype(int)] == distances.min(axis=1)).all()
        assert (table["nearest_distance"] == distances.min(axis=1)).all()
        previous = pd.DataFrame(codes.table) if week % 2 else codes.table
    assert len(owners) > sum(table[f"distance_{threshold:g}"].nunique() for threshold in codes.thresholds)


def test_a_round_says_where_new_samples_went_and_what_merged():
    first = spanlink.outbreak_codes(on_a_line(a=0, b=1, c=5, d=50), [2, 10])
    assert first.table["code"].tolist() == ["1.1", "1.1", "1.2", "2.3"]
    second = spanlink.outbreak_codes(on_a_line(a=0, b=1, c=5, d=50, e=3, f=57, g=99), previous=first.table)
    assert lists(second.table, "code", "status", "previous_code") == [
        ["1.1", "1.1", "1.1", "2.3", "1.1", "2.4", "3.5"],
        ["unchanged", "unchanged", "changed", "unchanged", "new", "new", "new"],
        ["1.1", "1.1", "1.2", "2.3", "", "", ""],
    ]
    assert second.merged == {10: {}, 2: {1: [1, 2]}}
    assert lists(second.new_samples, "id", "joined_at", "earlier_samples") == [list("efg"), [2, 10, np.inf], [3, 1, 0]]


def test_a_new_threshold_only_adds_a_part():
    tree = on_a_line(a=0, b=1, c=5, d=50)
    later = spanlink.outbreak_codes(tree, [3, 100], previous=spanlink.outbreak_codes(tree, [0, 10]).table)
    assert lists(later.table, "code", "status") == [["1.1.1.1", "1.1.1.2", "1.1.2.3", "1.2.3.4"], ["unchanged"] * 4]


def test_missing_samples_stop_the_round_unless_they_are_withdrawn():
    previous, tree = spanlink.outbreak_codes(on_a_line(a=0, b=2, c=4, d=50), 2).table, on_a_line(a=0, c=4)
    with pytest.raises(ValueError, match=r"2 of the samples that had a code are missing: b, d.*allow_withdrawn=True"):
        spanlink.outbreak_codes(tree, previous=previous)
    codes = spanlink.outbreak_codes(tree, previous=previous, allow_withdrawn=True)
    assert (codes.withdrawn, *lists(codes.table, "code", "status")) == (
        ["b", "d"],
        ["1", "3"],
        ["unchanged", "changed"],
    )


def test_a_forest_has_no_nearest_sample_for_a_lone_one():
    codes = spanlink.outbreak_codes(spanlink.fit([[0], [1], [9]], ids="abc", max_distance=3), 3)
    assert lists(codes.table, "nearest", "nearest_distance") == [["b", "a", ""], [1, 1, np.inf]]


@pytest.mark.parametrize(
    ("fitting", "coding", "message"),
    [
        ({"ids": None}, {"distance": 1}, "no ids"),
        ({"ids": "aab"}, {"distance": 1}, "the samples repeat a"),
        ({"min_samples": 2}, {"distance": 1}, "an exact tree with min_samples=1"),
        ({}, {}, "give the thresholds"),
        ({}, {"distance": -1}, "distance must be a number"),
        ({}, {"previous": [0, 1, 2]}, "a table of earlier codes"),
        ({}, {"previous": {"id": ["a"], "code": ["1"]}}, "a table of earlier codes"),
        ({}, {"previous": {"id": ["a", "a"], "distance_1": [1, 2]}}, "the earlier codes repeat a"),
        ({}, {"previous": {"id": ["a"], "distance_1": [np.nan]}}, "the column distance_1 must hold whole numbers"),
    ],
)
def test_bad_input_is_named(fitting, coding, message):
    with pytest.raises(ValueError, match=message):
        spanlink.outbreak_codes(spanlink.fit([[0], [1], [9]], **{"ids": "abc"} | fitting), **coding)


def batch(path, **samples):
    """Each sample has so many of its 20 loci changed, and ``None`` is one that could not be typed."""
    lines = [["FILE", "source", *(f"locus{locus}" for locus in range(20))]]
    for name, changed in samples.items():
        calls = ["LNF"] * 20 if changed is None else ["2"] * changed + ["1"] * (20 - changed)
        lines.append([name, "food" if changed else "human", *calls])
    Path(path).write_text("".join("\t".join(line) + "\n" for line in lines))


def column(path, name):
    with open(path, newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def test_the_command_follows_samples_over_three_weeks():
    batch("1.tsv", a=0, b=4)
    batch("2.tsv", link=2, poor=None)
    batch("3.tsv", far=15)
    common = ("--keep", "source", "--set-aside")
    run("outbreak", "1.tsv", "-d", 2, "-o", "1.csv", *common)
    summary = run("outbreak", "1.tsv", "2.tsv", "--previous", "1.csv", "-o", "2.csv", *common).stdout
    assert "link is 1: joins 2 earlier samples at 2; nearest is a, at 2" in summary
    assert "at 2, clusters 1 + 2 are now 1" in summary
    assert column("2.csv", "status") == ["unchanged", "changed", "new", "set aside"]
    assert column("2.csv", "source") == ["human", "food", "food", "human"]

    found = facts("outbreak", "3.tsv", "1.tsv", "2.tsv", "--previous", "2.csv", "-d", 12, *common)
    assert found["codes"]["code"] == ["1.3", "1.1", "1.1", "1.1", ""]  # 2 was b's
    assert found["new_samples"] == [
        {"id": "far", "code": "1.3", "nearest": "b", "nearest_distance": 11, "joined_at": 12, "earlier_samples": 3}
    ]
    assert "--allow-withdrawn" in refusal("outbreak", "2.tsv", "3.tsv", "--previous", "2.csv", *common)
    assert "'far' is there twice" in refusal("outbreak", "1.tsv", "3.tsv", "3.tsv", "--previous", "1.csv", *common)


def test_the_command_continues_the_labels_of_cluster_on_a_snp_matrix():
    Path("old.tsv").write_text("snp-dists\ta\tb\na\t0\t9\nb\t9\t0\n")
    Path("new.tsv").write_text("snp-dists\tc\ta\tb\nc\t0\t40\t41\na\t40\t0\t9\nb\t41\t9\t0\n")
    run("cluster", "old.tsv", "-m", "precomputed", "-d", "5,12", "-o", "labels.parquet")
    found = json.loads(run("outbreak", "new.tsv", "-m", "precomputed", "--previous", "labels.parquet", "--json").stdout)
    assert (found["codes"]["code"], found["new_samples"][0]["joined_at"]) == (["1.2", "0.0", "0.1"], None)
    run("cluster", "old.tsv", "-m", "precomputed", "-d", 5, "-o", "one.csv")
    assert "as in distance_5" in refusal("outbreak", "new.tsv", "-m", "precomputed", "--previous", "one.csv")


def test_the_command_refuses_before_it_writes():
    batch("1.tsv", **{"=a": 0, "b": 4})
    words = ("outbreak", "1.tsv", "--ignore", "source", "--tree", "t.tree")
    assert "--distance" in refusal(*words, code=2)
    assert "--formulas" in refusal(*words, "-d", 2)
    assert "overwrite" in refusal(*words, "-d", 2, "-o", "1.tsv", code=2)
    Path("1.tsv").write_text(Path("1.tsv").read_text().replace("source", "Status"))
    assert "its own column 'Status'" in refusal("outbreak", "1.tsv", "--keep", "Status", "-d", 2)
    assert not Path("t.tree").exists()
