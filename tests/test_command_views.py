"""The command's ways to look at a tree: plots with other columns, previews, radii and memberships."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from commands import facts, refusal, run

import spanlink

PLACES = np.array([0, 1, 3, 50, 52, 55, 200])[:, None]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spanlink.fit(PLACES, ids="abcdefg").save("t.tree")
    Path("data.csv").write_text(
        "id,x\n" + "".join(f"{name},{x}\n" for name, (x,) in zip("abcdefg", PLACES, strict=True))
    )
    Path("meta.csv").write_text("Sample;Food Source\nz;tea\nf;pork\ne;pork\nd;pork\nc;milk\nb;egg\na;egg\ng;\n")
    Path("codes.tsv").write_text(
        "code\tid\n" + "".join(f"1.{row // 3}0\t{name}\n" for row, name in enumerate("abcdefg"))
    )


def drawn(*words):
    """The texts in a picture."""
    with pytest.importorskip("matplotlib").rc_context({"svg.fonttype": "none"}):
        run("plot", "t.tree", "-o", "p.svg", "--table", "meta.csv", "--table", "codes.tsv", *words)
    return {text.text for text in ElementTree.parse("p.svg").findall(".//{*}text")}


@pytest.mark.parametrize("kind", [("-d", 5), ("--hdbscan", 3), ("--spanning-tree", "-d", 5), ("--counts",)])
def test_every_plot_takes_colours_names_and_limits(kind):
    names = () if kind == ("--counts",) else ("--names", "code")
    texts = drawn(*kind, *names, "--color-by", "food source", "--max-height", 60)
    assert {"egg", "milk", "pork", *(["1.00", "1.10"] if names else [])} <= texts
    assert not {"tea", "140", "145"} & texts


def test_the_spanning_tree_takes_its_clusters_from_a_table():
    texts = drawn("--spanning-tree", "--labels", "code", "--clusters", "1.10,1.20")
    assert set("abcdefg") & texts == set("defg")
    assert {"2", "3", "145"} <= texts


@pytest.mark.parametrize(
    ("words", "message", "code"),
    [
        (("--color-by", "country"), "with --table", 2),
        (("--color-by", "country", "--table", "meta.csv"), "the columns are sample, food_source", 1),
        (("--color-by", "sample", "--table", "meta.csv", "--id-column", "food source"), "none of its rows", 1),
        (("--clusters", "1"), "go with --spanning-tree", 2),
        (("--spanning-tree", "--counts"), "one picture", 2),
        (("--spanning-tree", "-k", 2, "--labels", "code"), "one cut", 2),
        (("--min-height", 3, "--max-height", 2), "--min-height, 3.0, is above --max-height", 1),
    ],
)
def test_a_plot_that_cannot_be_drawn_is_refused(words, message, code):
    pytest.importorskip("matplotlib")
    assert message in refusal("plot", "t.tree", "-o", "p.png", *words, code=code)
    assert not Path("p.png").exists()


def test_the_preview_shows_pairs_by_their_ids_and_columns():
    assert run("preview", "t.tree", "-d", "0.5,3", "--pairs", 1).stdout.splitlines()[2:] == [
        "distance 0.5: 7 clusters; largest 1; singletons 7",
        "",
        "distance 3: 3 clusters; largest 3; singletons 1",
        "  3       e  f",
    ]
    (level,) = facts("preview", "t.tree", "-d", 1, "--table", "meta.csv", "--keep", "Food Source")["levels"]
    rows = [{"id": "a", "Food Source": "egg"}, {"id": "b", "Food Source": "egg"}]
    assert level["pairs"] == [{"distance": 1, "rows": rows}]
    Path("few.csv").write_text("id,note\na,\x1b[2Jfirst\n")
    result = run("preview", "t.tree", "-d", 1, "--table", "few.csv", "--keep", "note")
    assert r"a  \x1b[2Jfirst" in result.stdout
    assert "few.csv lacks 6 of the tree's rows" in result.stderr


def test_the_ids_of_a_table_are_found_unless_two_columns_could_be_them():
    words = ("preview", "t.tree", "-d", 1, "--table", "cases.csv", "--keep", "age")
    Path("cases.csv").write_text("age,case\n31,b\n7,a\n")
    assert "a  7" in run(*words).stdout
    Path("cases.csv").write_text("contact,age,case\na,31,b\nb,7,a\n")
    assert "the columns contact, case all hold ids of the tree" in refusal(*words)
    assert "a  7" in run(*words, "--id-column", "case").stdout


def test_a_tree_without_ids_takes_a_table_in_the_order_of_its_rows():
    spanlink.fit([[5, 0], [4, 3], [0, -1]], "cosine").save("t.tree")
    Path("texts.csv").write_text("text,year\nred,1\npink,2\nblue,3\n")
    lines = run("preview", "t.tree", "-s", 0.8, "--table", "texts.csv", "--keep", "text").stdout.splitlines()
    assert lines[-2:] == ["  0.8     0  red", "          1  pink"]
    assert "has 8 rows, but the tree has 3" in refusal("preview", "t.tree", "--table", "meta.csv", "--keep", "sample")


def test_cluster_gives_radii_and_memberships():
    assert facts("cluster", "data.csv", "-d", 5, "--per-cluster")["labels"]["radius"] == [2, 3, 0]
    table = facts("cluster", "data.csv", "--hdbscan", 3, "--memberships")["labels"]
    expected = spanlink.HDBSCAN(3, 1).fit(PLACES).membership_vectors()
    assert [table["membership_0"], table["membership_1"]] == expected.T.tolist()
    assert "goes with --hdbscan" in refusal("cluster", "data.csv", "-k", 2, "--memberships", code=2)
