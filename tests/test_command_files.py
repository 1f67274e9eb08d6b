"""The command's readers: a file as people save it gives the clean file's rows, or a message that names the cause."""

import gzip
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from commands import facts, refusal, run
from hypothesis import given
from hypothesis import strategies as st
from pyarrow.parquet import write_table
from reference import prim
from scipy.sparse import csr_array, save_npz

import spanlink
from spanlink.cli.main import _text as in_options
from spanlink.tables import files
from spanlink.tables.request import Request

IDS = ["007", "010", "a 1", "b"]
ROWS = [[1.5, -2.0, 1200.25], [0.25, 4.0, 7.0], [3.0, 4.0, 0.1], [1.5, 0.0, 9.5]]
HEADER, BODY = "id,x,y,z\n", "007,1.5,-2,1200.25\n010,0.25,4,7\na 1,3,4,0.1\nb,1.5,0,9.5\n"
CLEAN = HEADER + BODY
NUMBERS = "1.5,-2,1200.25\n0.25,4,7\n3,4,0.1\n1.5,0,9.5\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_data(path, request):
    return files.read_data([path], request, ExitStack())


def read(content, name="data.csv", **options):
    if isinstance(content, dict):
        name = "data.parquet"
        write_table(pa.table(content), name)
    else:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_data(Path(name), Request(**options))


def problem(content, **options):
    with pytest.raises(ValueError, match=r"^\w+\.") as caught:
        read(content, **options)
    return in_options(caught.value)


def with_first_column(name, cells):
    return f"{name},x,y,z\n" + "".join(f"{cell},{row}\n" for cell, row in zip(cells, NUMBERS.split(), strict=True))


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BODY.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark, no header": "\ufeff" + BODY,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Plants, as measured; 2024\n\n" + CLEAN,
    "padded title": "Plants,,,\n,,,\n" + CLEAN,
    "title, CRLF": ("\nPlants\n\n" + CLEAN).replace("\n", "\r\n"),
    "Excel's sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "no header": BODY,
    "empty rows": CLEAN.replace("\n010", "\n\n   \n,,,\n010") + "\n,,,\n",
    "spaces": CLEAN.replace(",", ", "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "separator at the end, no header": BODY.replace("\n", ",\n"),
    "R's row names": "x,y,z\n" + BODY,
    "pandas' row names": ",x,y,z\n" + BODY,
    "pandas' column numbers": ",0,1,2\n" + BODY,
    "wavelengths": "Sample,400,410,420\n" + BODY,
    "notes": CLEAN.replace("\n", ",fine\n").replace("z,fine", "z,note"),
    "id last": "".join(",".join(line.split(",")[1:] + line.split(",")[:1]) + "\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_rows(form):
    data = read(SAVED[form])
    assert (data.ids, data.rows.tolist()) == (IDS, ROWS)


@pytest.mark.parametrize("content", [NUMBERS, "x,y,z\n" + NUMBERS, "# x,y,z\n" + NUMBERS, NUMBERS.replace(",", " ")])
def test_tables_without_ids(content):
    data = read(content)
    assert (data.ids, data.rows.tolist()) == (None, ROWS)


def test_gzip_stdin_and_encodings():
    assert read(gzip.compress(CLEAN.encode()), "data.CSV.GZ").rows.tolist() == ROWS
    assert "cannot be read" in problem(gzip.compress(CLEAN.encode())[:-12], name="data.csv.gz")
    assert run("cluster", "-", "-k", 1, stdin=CLEAN).stdout == "id,cluster\n007,0\n010,0\na 1,0\nb,0\n"
    for encoding in "cp1252", "utf-16":
        content = ("Titel\n" + CLEAN.replace("b,", "é,")).encode(encoding)
        assert "--encoding" in problem(content)
        assert read(content, encoding=encoding).ids[-1] == "é"


def test_the_summary_accounts_for_columns_and_skipped_lines():
    Path("data.csv").write_text("Plants\n" + SAVED["notes"] + ",,,,\n")
    found = facts("cluster", "data.csv")
    assert (found["columns"], found["id_column"], found["left_out"]) == (["x", "y", "z"], "id", ["note"])
    assert found["notes"] == ["skipped line 1, above the header: 'Plants'", "skipped empty rows"]
    assert "3: x, y, z" in run("cluster", "data.csv").stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\n\n", "no rows"),
        (HEADER, "no rows"),
        (CLEAN.replace("0.25,4", "0.25,four"), "line 3, column y: 'four' is not"),
        (CLEAN.replace("0.25,4", "0.25,"), "line 3, column y: the cell is empty"),
        (CLEAN.replace("0.25,4", "0.25,NaN"), "line 3, column y"),
        (CLEAN.replace("0.25,4", "0.25,-inf"), "line 3, column y"),
        (CLEAN.replace("0.25,4,7", ",,"), "line 3, column x"),
        ("Title\n\n" + CLEAN.replace("010", '"0\n10"').replace("\nb,1.5", "\n\n,,,\nb,oops"), "line 10, column x"),
        (CLEAN.replace("0.25,4,7", "0.25,4"), "line 3 has 3 cells, but the table has 4"),
        (CLEAN.replace("0.25,4,7", "0.25,4,7,8"), "line 3 has 5 cells"),
        ("1,2\n" + NUMBERS, "--skip-lines 1"),
        ("Plant,Size,,\n" + CLEAN, "column 3 no name"),
        (CLEAN + "Total,6.25,6,1216.85\n", "line 6 ('Total') sums up"),
        (SAVED["tabs"] + "End of report\n", "line 6 has 1 cell"),
        (NUMBERS.replace("-2", "oops"), "--header or --no-header"),
        ("400,410,420\n" + NUMBERS.replace("-2", "2.5"), "--header or --no-header"),
        ('x,y,id\n1.5,2,a\n2.5,2,"b\n3.5,2,c\n4.5,2,d\n', "line 3 has a quotation mark"),
        ('id,x,y\na,1.5,"1,200.5"\nb,2.5,"3,400.5"\nc,3.5,"5,600.5"\n', "line 2, column y"),
        ("id,x,y\na,1.5,12 kg\nb,2.5,13 kg\nc,3.5,14 kg\n", "line 2, column y"),
        ('id,x\na,"1,200"\nb,"3,400"\n', "--decimal"),
        ("id;x\na;1.200\nb;3.400\n", "--decimal"),
        ("id;x;y\na;1,5;1.200\nb;2,5;3.400\n", "line 2, column y: '1.200'"),
        ("id,colour\na,red\nb,red\n", "--metric hamming"),
    ],
)
def test_bad_and_ambiguous_text_is_named(content, cause):
    assert cause in problem(content)


def test_options_settle_what_is_ambiguous():
    assert read("400,410,420\n" + NUMBERS, header=True).rows.tolist() == ROWS
    assert read("0,1,2\n" + NUMBERS, header=False).rows.tolist() == [[0, 1, 2], *ROWS]
    assert read("1,2\n" + NUMBERS, skip_lines=1).rows.tolist() == ROWS
    assert read("id;x\na;1,200\nb;3,400\n", decimal=",").rows.tolist() == [[1.2], [3.4]]
    assert read(CLEAN.replace(",", ":"), delimiter=":").rows.tolist() == ROWS
    assert read(CLEAN, columns=["x,4"]).columns == read(CLEAN, ignore=["y*"]).columns == ["x", "z"]
    assert "no column 'w'; the columns are id, x, y, z" in problem(CLEAN, ignore=["w"])


def in_blocks(monkeypatch, size):
    monkeypatch.setattr("spanlink.tables.text._BLOCK_BYTES", size)
    monkeypatch.setattr("spanlink.tables.text._BLOCK_LINES", 0)


def test_later_batches_are_held_to_the_same_rules(monkeypatch):
    in_blocks(monkeypatch, 2**11)
    rows = np.r_[np.random.default_rng(0).integers(5, size=(2000, 2)), [[0.1, 2**53 - 1]]]
    text = "id,x,y\n" + "".join(f"r{at},{x:.17g},{y:.17g}\n" for at, (x, y) in enumerate(rows))
    np.testing.assert_array_equal(read(text).rows, rows)
    np.testing.assert_array_equal(read(gzip.compress(text.encode()), "data.csv.gz").rows, rows)
    np.testing.assert_array_equal(read(text + " \n").rows, rows)
    assert "line 2003, column y" in problem(text + "s,1,oops\n")
    assert "line 2003 has 2 cells" in problem(text + "s,1\n")
    assert "--encoding" in problem(text.encode() + b"\xe9,1,2\n")
    assert "column 4 has numbers, but none at first" in problem(text.replace("\n", ",\n") + "s,1,2,3\n")


@pytest.mark.parametrize("metric", [None, "hamming"])
@pytest.mark.parametrize("size", [1, 7, 20])
def test_pieces_may_end_anywhere(monkeypatch, size, metric):
    in_blocks(monkeypatch, size)
    data = read(SAVED["empty rows"].replace("a 1", '"a\n""1""\n"').replace("b,", 'b",'), metric=metric)
    assert data.ids == ["007", "010", 'a\n"1"\n', 'b"']
    rows = np.asarray(data.rows)
    np.testing.assert_array_equal(rows[:, None] == rows, np.array(ROWS)[:, None] == ROWS)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, ["1", "2", "3", "4"]) for name in ("id", "ID", "", "Unnamed: 0", "patientId", "sample_id")),
        ("thing", ["00017", "00003", "12000", "00950"]),
        ("thing", ["ab", "cd", "17", "gh"]),
    ],
)
def test_clear_ids_are_carried_and_never_clustered(name, cells):
    data = read(with_first_column(name, cells))
    assert (data.ids, data.rows.tolist()) == (cells, ROWS)


@pytest.mark.parametrize("cells", [["1", "2", "3", "4"], ["9041", "17", "533", "2"], ["1.0", "2.0", "3.0", "4.0"]])
def test_a_possible_id_stops_the_command_until_it_is_settled(cells):
    content = with_first_column("plant", cells)
    assert all(option in problem(content) for option in ("--id-column plant", "--ignore plant", "--no-id"))
    assert "--id-column 1" in problem(content.partition("\n")[2])
    data = read(content, id_column="plant")
    assert (data.ids, data.rows.tolist()) == (cells, ROWS)
    assert read(content, ignore=["plant"]).rows.tolist() == ROWS
    assert read(content, no_id=True).rows.shape == (4, 4)


def test_a_second_id_is_not_clustered_either():
    body = "".join(f"{row},s{row},{row % 3}.5,{row % 2},{(row * 7) % 20}\n" for row in range(20))
    assert "--ignore label,batch_id" in problem(",name,x,label,batch_id\n" + body)
    data = read(",name,x,label,batch_id\n" + body, ignore=["label,batch_id"])
    assert (data.id_column, data.columns, data.left_out) == ("name", ["x"], ["1", "label", "batch_id"])
    assert "--ignore visit" in problem(",name,x,y,visit\n" + body)
    assert "--ignore visit" in problem(",name,x,y,visit\n" + body, id_column="name")
    assert read(",name,x,y,visit\n" + body, columns=["*"]).columns == ["x", "y", "visit"]


@given(st.integers(0, 2**32), st.integers(20, 60), st.integers(1, 6), st.sampled_from(",;\t"), st.booleans())
def test_plain_features_are_read_whole_and_unquestioned(tmp_path_factory, seed, count, width, delimiter, has_header):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, width)) * 10.0 ** rng.integers(-9, 9, width)
    rows = np.column_stack([rng.integers(2, 9, count), rows])
    lines = [[f"f{at}" for at in range(width + 1)]] * has_header + [list(map(repr, row)) for row in rows.tolist()]
    text = "".join(delimiter.join(line) + "\n" for line in lines)
    np.testing.assert_array_equal(read(text, tmp_path_factory.mktemp("plain") / "data.csv").rows, rows)


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "h{}f"])
@pytest.mark.parametrize("header", ["FILE", "ST", "who", None])
def test_profiles_give_the_naive_tree(spelling, header):
    rng = np.random.default_rng(1)
    alleles = rng.integers(1, 4, size=(12, 30)) * (rng.random((12, 30)) > 0.03)
    cells = [[spelling.format(a) if a else rng.choice(["0", "-", "LNF", ""]) for a in row] for row in alleles]
    cells[3][0] = cells[3][0].replace(str(alleles[3, 0]), f"INF-{alleles[3, 0]}") if spelling == "{}" else cells[3][0]
    ids = [f"{row:03}" if header == "ST" else f"genome{row}" for row in range(12)]
    lines = [[header, *(f"locus{at}" for at in range(30))]] * bool(header)
    lines += [[name, *row] for name, row in zip(ids, cells, strict=True)]
    Path("profiles.tsv").write_text("".join("\t".join(line) + "\n" for line in lines))
    run("cluster", "profiles.tsv", "-m", "allelic", "--max-missing", 0.2, "--tree", "p.tree")
    tree = spanlink.load("p.tree")
    a, b = alleles[:, None], alleles
    assert (tree.ids.tolist(), tree.heights.tolist()) == (ids, prim(((a != b) & (a > 0) & (b > 0)).sum(2)).tolist())
    assert tree.audit(np.array(cells)).violating == facts("audit", "p.tree", "profiles.tsv")["violating"] == 0


def test_missing_codes_and_metadata_in_profiles():
    Path("p.csv").write_text("id,a,b,c\ns1,0,2,x\ns2,7,1,3\n")
    words = "cluster", "p.csv", "-m", "allelic", "--unknown-calls", "allele"
    assert facts(*words, "--max-missing", 1)["total_weight"] == 2
    assert facts(*words, "--max-missing", 1, "--missing", "x")["total_weight"] == 2
    assert facts(*words, "--max-missing", 1, "--missing", "1,x")["total_weight"] == 1
    assert all(part in refusal(*words) for part in ("line 2", "s1", "--max-missing"))
    assert "--ignore country" in problem("id,a,b,country\ns1,1,2,Peru\ns2,1,3,Chad\n", metric="allelic")
    Path("p.csv").write_text("id,a,b\ns1,1,2\ns2,1,\n")
    assert "line 3: the data has a missing value" in refusal("cluster", "p.csv", "-m", "hamming")
    rows = read("id,a,b\ns1,1.5,red\ns2,1.50,blue\n", metric="hamming").rows
    assert np.equal(*np.asarray(rows)).tolist() == [True, False]


@pytest.mark.parametrize(("corner", "names"), [("snp-dists 0.8", "abc"), ("", "123"), ("id", ["x_id", "name", "z"])])
def test_a_labelled_distance_matrix(corner, names):
    body = "".join(f"{name}\t{row}\n" for name, row in zip(names, ["0\t1\t5", "1\t0\t3", "5\t3\t0"], strict=True))
    data = read("\t".join([corner, *names]) + "\n" + body, metric="precomputed")
    assert (data.ids, data.rows.tolist()) == (list(names), [[0, 1, 5], [1, 0, 3], [5, 3, 0]])


def test_bits_as_truth_values_or_strings():
    assert read("id,a,b\nm,True,False\nn,False,False\n").rows.tolist() == [[1, 0], [0, 0]]
    data = read(f"smiles,weight,fp\nCCO,46.1,{'01' * 20}\nCCN,45.1,{'0011' * 10}\n", metric="jaccard")
    assert (data.ids, data.rows.tolist()) == (["CCO", "CCN"], [[0, 1] * 20, [0, 0, 1, 1] * 10])


@pytest.mark.parametrize("kind", [None, pa.list_(pa.float64()), pa.large_list(pa.float64()), pa.list_(pa.float64(), 3)])
def test_parquet_columns_and_vectors(kind):
    x, y, z = np.array(ROWS).T
    features = {"v": pa.array(ROWS, kind), "year": [1, 1, 2, 2]}
    data = read({"id": IDS} | (features if kind else {"x": x.astype(np.float16), "y": y.astype(np.int8), "z": z}))
    assert (data.ids, data.rows.tolist(), data.left_out) == (IDS, ROWS, ["year"] if kind else [])


def test_parquet_ids_and_bad_cells():
    assert read({"id": [2**63 - 1, 5], "x": [0.5, 1.5]}).ids == [str(2**63 - 1), "5"]
    assert read({"doc_id": [7, 5], "v": [[0.5], [1.5]]}).ids == ["7", "5"]
    assert read({"a": [2**24 + 1, 1, 1], "b": np.ones(3, np.float32)}).rows[0, 0] == 2**24 + 1
    assert read({"a": np.int32([2**24 + 1, 1, 1]), "b": np.ones(3, np.float32)}).rows[0, 0].item() == 2**24 + 1
    assert read({"a": np.uint8([255, 1, 1]), "b": np.int8([-1, 1, 1])}).rows[0].tolist() == [255, -1]
    assert "--id-column plant" in problem({"plant": [1, 2, 3], "x": [0.5, 1.5, 0.5]})
    assert "row 1 (from 0), column x: the cell is empty" in problem({"x": [0.5, None]})
    assert "row 2 (from 0), column v: the vector's length is 1" in problem({"v": [[1, 2], [3, 4], [5]]})
    assert "row 1 (from 0), column v: at position 2" in problem({"v": [[1.0, 2.0], [3.0, None]]})
    assert "--columns" in problem({"v": [[1]], "w": [[2]]})
    assert "cannot be read" in problem(CLEAN, name="data.parquet")
    rows = read({"id": ["a", "b"], "p": [2**62, 2**62 + 1], "q": ["7", "7"]}, metric="allelic").rows
    assert np.equal(*np.asarray(rows)).tolist() == [False, True]


@pytest.mark.parametrize("index", [[9, 4, 7, 1], range(1, 5)])
def test_a_pandas_index_is_the_id(index):
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame(ROWS, pandas.Index(index, name="plant"), list("xyz")).to_parquet("data.parquet")
    data = read_data(Path("data.parquet"), Request())
    assert (data.ids, data.rows.tolist()) == (list(map(str, index)), ROWS)


def test_npy_is_mapped_and_never_unpickled():
    np.save("rows.npy", ROWS)
    assert isinstance(read_data(Path("rows.npy"), Request()).rows, np.memmap)
    Path("ids.txt").write_text("\n".join(IDS) + "\n")
    assert facts("cluster", "rows.npy", "--ids", "ids.txt", "-k", 2)["labels"]["id"] == IDS
    np.save("objects.npy", np.array([[{}]]))
    assert "objects" in refusal("cluster", "objects.npy")
    assert "file size" in problem(Path("rows.npy").read_bytes()[:-8], name="short.npy")

    np.save("numbered.npy", np.column_stack([np.arange(1, 5), ROWS]))
    assert "--id-column 1" in refusal("cluster", "numbered.npy")
    assert facts("cluster", "numbered.npy", "--no-id")["n_columns"] == 4
    data = read_data(Path("numbered.npy"), Request(id_column="1"))
    assert (data.ids, data.rows.tolist()) == (list("1234"), ROWS)


def test_npz():
    np.savez("one.npz", vectors=ROWS, ids=IDS, labels=[0, 0, 1, 1])
    data = read_data(Path("one.npz"), Request())
    assert (data.ids, data.rows.tolist()) == (IDS, ROWS)
    np.savez_compressed("two.npz", a=ROWS, b=np.eye(2))
    assert "--dataset; the file holds a (4, 3), b (2, 2)" in refusal("cluster", "two.npz")
    assert read_data(Path("two.npz"), Request(dataset="b")).rows.shape == (2, 2)
    save_npz("sparse.npz", csr_array(ROWS))
    assert read_data(Path("sparse.npz"), Request()).rows.toarray().tolist() == ROWS


def test_hdf5_and_the_layouts_of_ann_benchmarks():
    h5py = pytest.importorskip("h5py")
    with h5py.File("dense.hdf5", "w") as file:
        file.attrs["distance"] = "angular"
        file.update({"train": ROWS, "test": np.eye(3), "group/names": IDS})
    found = facts("cluster", "dense.hdf5", "-k", 1)
    assert (found["metric"], found["n_rows"], found["labels"]["id"]) == ("cosine", 4, IDS)
    assert facts("cluster", "dense.hdf5", "-m", "l2", "--dataset", "test")["total_weight"] == pytest.approx(8**0.5)
    with h5py.File("sets.hdf5", "w") as file:
        file.attrs.update(type="sparse", distance="jaccard")
        file.update(train=[0, 5, 1, 2, 5], size_train=[2, 3])
    data = read_data(Path("sets.hdf5"), Request())
    assert (data.metric, data.rows.toarray().tolist()) == ("jaccard", [[1, 0, 0, 0, 0, 1], [0, 1, 1, 0, 0, 1]])


@pytest.mark.parametrize("metric", [None, "hamming", "allelic"])
def test_a_repeated_header_is_no_row(metric):
    assert "line 6 repeats the header" in problem(CLEAN + CLEAN, metric=metric)
    assert "line 6 repeats the header" in problem(2 * SAVED["wavelengths"], metric=metric, header=True)


@pytest.mark.parametrize("blank", ["n/a", "#N/A", "NULL", "None", "#DIV/0!"])
def test_other_programs_blanks_are_missing_alleles(blank):
    Path("p.csv").write_text(f"id,a,b,c\ns1,1,{blank},3\ns2,1,2,3\ns3,1,2,3\n")
    words = "cluster", "p.csv", "-m", "allelic", "--max-missing", 0.5
    assert facts(*words, "--tree", "p.tree")["total_weight"] == 0
    assert facts("audit", "p.tree", "p.csv")["violating"] == 0
    assert blank == "#DIV/0!" or "--unknown-calls missing" in refusal(*words, "--missing", "0")
    assert "--missing" in refusal(*words, "--set", "missing=2", code=2)


def test_places_in_degrees():
    Path("places.csv").write_text("name,lat,lon\npole,90,0.5\nequator,0,20.5\n")
    assert facts("cluster", "places.csv", "-m", "haversine", "--degrees")["total_weight"] == pytest.approx(np.pi / 2)


@pytest.mark.parametrize("name", ["data.csv.xz", "data.npy.gz", "data.zip"])
def test_other_compression_is_named(name):
    assert "unpack" in problem(gzip.compress(CLEAN.encode()), name=name)


def test_packed_bits_in_a_table():
    Path("bits.csv").write_text("id,a,b\nm,3,256\nn,3,768\no,3,256\n")
    words = "cluster", "bits.csv", "-m", "jaccard", "--packed"
    assert facts(*words, "--tree", "bits.tree")["total_weight"] == 1 / 4
    assert facts("audit", "bits.tree", "bits.csv")["violating"] == 0
    Path("bits.csv").write_text(f"id,a,b\nm,3,1\nn,3,1\no,3,{2**60 + 1}\n")
    assert "whole numbers" in refusal(*words)
