"""The commands that work on rows without a tree: deduplicate, nearest and smooth."""

import io

import numpy as np
import pandas as pd
import pytest
from commands import facts, refusal, run
from scipy.spatial.distance import cdist

import spanlink

POSTS = """\
id,text,votes,x,y
a,first,9,0,0
b,second,10,1,0
c,third,3,2,0
d,fourth,1,9,9
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "posts.csv").write_text(POSTS)
    (tmp_path / "new.csv").write_text("y,x,id,text\n9,8.5,p,fifth\n4,2,q,sixth\n")


def lines(command, stdin=None):
    return run(*command.split(), stdin=stdin).stdout.splitlines()


def test_deduplicate_writes_survivors():
    assert lines("deduplicate posts.csv -d 1 --ignore votes") == [
        "id,kept,survivor,distance",
        *["a,1,a,0.0", "b,0,a,1.0", "c,1,c,0.0", "d,1,d,0.0"],
    ]
    command = "deduplicate posts.csv -d 1 --priority votes --keep text"
    assert lines(f"{command} --only kept") == ["id,votes,text", "b,10,second", "d,1,fourth"]
    assert lines(f"{command} --lowest-first --only dropped") == [
        "id,kept,survivor,distance,votes,text,survivor_votes,survivor_text",
        "b,0,c,1.0,10,second,3,third",
    ]
    found = facts(*command.split())
    assert (found["kept"], found["dropped"], found["largest"]) == (2, 2, 3)
    assert found["table"]["survivor"] == list("bbbd")
    assert "dropped  2; at most 2 for one survivor" in run(*command.split()).stderr


def test_deduplicate_equals_the_library():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"embedding": list(rng.normal(size=(600, 6))), "score": rng.random(600)})
    frame.to_parquet("rows.parquet")
    lines("deduplicate rows.parquet -m cosine -s 0.9 --priority score -o out.parquet")
    expected = spanlink.deduplicate(frame["embedding"], "cosine", similarity=0.9, priority=frame["score"])
    table = pd.read_parquet("out.parquet")
    np.testing.assert_array_equal(table["survivor"], expected["survivor"])
    np.testing.assert_array_equal(table["similarity"], 1 - expected["distance"])


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ("9", "10"),
        ("-1.5", "5e-1"),
        ("1700000000000000000", "1700000000000000001"),
        ("2023-12-31", "2024-01-01 08:00"),
        ("2024-01-01T09:00+02:00", "2024-01-01T08:00Z"),
        ("FALSE", "True"),
    ],
)
def test_kinds_of_priority(low, high):
    table = f"id,rank,x,y\na,{low},0,0\nb,{high},0,1\n"
    assert lines("deduplicate - -d 1 --priority rank --only kept", table)[1:] == [f"b,{high}"]


def test_a_priority_takes_the_files_decimal_mark():
    table = "id;rank;x;y\na;9,75;0,5;0\nb;10,5;0,25;0\n"
    assert lines("deduplicate - -d 1 --priority rank --only kept", table)[1:] == ['b,"10,5"']


def test_hexadecimal_hashes():
    _written("id,hash\na,ffd8e0c0c0e0f0f8\nb,ffd8e0c0c0e0f0fb\nc,0123456789abcdef\n")
    assert lines("deduplicate other.csv -m bits -d 4 --only dropped")[1:] == ["b,0,a,2.0"]
    assert lines("nearest other.csv other.csv -m bits -k 2 -d 4")[1:3] == ["a,a,0.0", "a,b,2.0"]


def test_distances_in_a_file():
    np.save("condensed.npy", [1.0, 5, 4])
    assert lines("deduplicate condensed.npy -m precomputed -d 1 --only kept") == ["row", "0", "2"]
    assert lines("nearest condensed.npy -m precomputed")[1:] == ["0,1,1.0", "1,0,1.0", "2,1,4.0"]


@pytest.mark.parametrize("cell", ["", "nan", "31/01/2024"])
def test_a_priority_that_cannot_be_read_is_placed(cell):
    message = refusal("deduplicate", _written(POSTS.replace(",3,", f",{cell},")), "-d", 1, "--priority", "votes")
    assert message.startswith("line 4: --priority needs all numbers")


def _written(text, name="other.csv"):
    with open(name, "w") as file:
        file.write(text)
    return name


def test_rows_that_are_set_aside_are_not_dropped():
    _written("id,note,a,b,c\ns1,one,0,0,0\ns2,two,1,2,3\ns3,three,1,2,4\n")
    common = "other.csv -m allelic --set-aside --keep note"
    assert lines(f"deduplicate {common} -d 1 --only kept")[1:] == ["s1,one", "s2,two"]
    assert lines(f"deduplicate {common} -d 1")[1] == "s1,-1,,nan,one"
    assert lines(f"deduplicate {common} -d 1 --only dropped")[1:] == ["s3,0,s2,1.0,three,two"]
    assert lines(f"nearest {common}")[1:] == ["s2,s3,1.0,two,three", "s3,s2,1.0,three,two"]


def test_nearest_says_which_row_leaked_from_which():
    command = "nearest posts.csv new.csv --columns x,y --keep text"
    assert lines(command) == [
        "query,nearest,distance,query_text,nearest_text",
        *["p,d,0.5,fifth,fourth", "q,c,4.0,sixth,third"],
    ]
    assert lines(f"{command} -d 0.5")[1:] == ["p,d,0.5,fifth,fourth"]
    assert "1 of 2 queries (50.00%)" in run(*command.split(), "-d", 1).stderr
    found = facts(*command.split(), "-d", 0.1, "-o", "none.parquet")
    assert (found["n_rows"], found["queries"]["n_rows"], found["n_close"]) == (4, 2, 0)
    assert pd.read_parquet("none.parquet").shape == (0, 5)


def test_nearest_equals_the_sorted_distances():
    X, queries = np.split(np.random.default_rng(1).normal(size=(300, 8)), [250])
    np.savez("sets.npz", train=X, test=queries)
    for words, matrix in [
        ("sets.npz --query-dataset test", cdist(queries, X, "cosine")),
        ("", cdist(X, X, "cosine") + 9 * np.eye(250)),
    ]:
        output = run(*f"nearest sets.npz {words} --dataset train -m cosine -k 3".split()).stdout
        table = pd.read_csv(io.StringIO(output))
        np.testing.assert_array_equal(table["query"], np.arange(len(matrix)).repeat(3))
        np.testing.assert_array_equal(table["nearest"], np.argsort(matrix)[:, :3].ravel())
        np.testing.assert_allclose(table["distance"], np.sort(matrix)[:, :3].ravel())


def test_a_bad_row_is_placed_in_its_own_file():
    options = ("--columns", "x,y", "-m", "cosine")
    assert refusal("nearest", "new.csv", "posts.csv", *options).startswith("in the queries, line 2: ")
    assert refusal("nearest", "posts.csv", "new.csv", *options).startswith("line 2: ")


@pytest.mark.parametrize("name", ["smoothed.csv", "smoothed.parquet"])
def test_smoothed_rows_can_be_clustered(name):
    X = np.random.default_rng(2).normal(size=(200, 12))
    pd.DataFrame({"id": [f"t{row}" for row in range(200)], "votes": 7, "embedding": list(X)}).to_parquet("rows.parquet")
    expected = spanlink.NeighborSmoothing(5, n_components=6, n_iter=2).fit_transform(X)
    command = "smooth rows.parquet --n-neighbors 5 --n-components 6 --n-iter 2"
    lines(f"{command} -o smoothed.npy")
    np.testing.assert_array_equal(np.load("smoothed.npy"), expected)
    lines(f"{command} --keep votes -o {name}")
    labels = facts("cluster", name, "-m", "cosine", "--genie", 4)["labels"]
    assert labels["id"][:2] == ["t0", "t1"]
    assert labels["cluster"] == spanlink.fit(expected, "cosine").genie(4).tolist()


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("deduplicate posts.csv", 2, "give either --distance or --similarity"),
        ("deduplicate posts.csv -s 0.9", 1, "not euclidean; use --distance"),
        ("deduplicate posts.csv -d 1 -o posts.csv", 2, "would overwrite posts.csv"),
        ("deduplicate posts.csv -d 1 -o out.npy", 2, "named columns"),
        ("deduplicate posts.csv -d 1 --lowest-first", 2, "goes with --priority"),
        ("deduplicate posts.csv -d 1 --priority votes,text", 2, "one column"),
        ("nearest posts.csv new.csv -o new.csv", 2, "would overwrite new.csv"),
        ("nearest posts.csv new.csv", 1, "votes"),
        ("nearest posts.csv -k 4", 1, "-k is 4, but the data has only 3 other rows"),
        ("nearest posts.csv -d 1 -s 1", 2, "not both"),
        ("smooth posts.csv --keep text -o out.npy", 2, "named columns"),
    ],
)
def test_refusals(command, code, message):
    assert message in refusal(*command.split(), code=code)


@pytest.mark.parametrize("command", ["deduplicate other.csv -d 1", "nearest posts.csv other.csv", "smooth other.csv"])
def test_text_does_not_become_a_formula(command):
    _written(POSTS.replace("third", "=1+1"))
    assert "as a formula" in refusal(*command.split(), "--keep", "text")
    assert "'=1+1" in run(*command.split(), "--keep", "text", "--formulas", "escape").stdout


def test_a_kept_column_cannot_replace_a_result():
    assert "own column" in refusal("deduplicate", _written(POSTS.replace("text", "kept")), "-d", 1, "--keep", "kept")
