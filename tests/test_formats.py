"""Each kind of file that users have gives the right rows and ids, or a message that names the cause and the way out."""

import bz2
import json
import shlex
import tracemalloc
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from commands import facts, refusal, run
from pyarrow import feather, parquet

import spanlink
from spanlink.tables.files import read_data
from spanlink.tables.request import Request

VECTORS = [[1.0, 2e-05, 0.5], [0.75, 0.125, -3.0], [0.0, 1.0, 0.25], [-0.5, 0.5, 8.0]]
WORDS = ["red", "crimson", "boat", "ship"]
MATRIX = np.array([[0, 2, 30, 0], [2, 0, 29, 7], [30, 29, 0, 31], [0, 7, 31, 0]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, name="data.txt"):
    Path(name).write_text(text, "utf-8")
    return name


def lines(rows, delimiter="\t"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def read(*names, **options):
    return read_data(list(map(Path, names)), Request(**options), ExitStack())


def contents(*names, **options):
    data = read(*names, **options)
    return data.ids, np.asarray(data.rows).tolist()


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda row: str(np.array(row)),
        lambda row: repr(np.array(row, np.float32)),
        lambda row: str(list(np.array(row))),
        lambda row: "{" + ",".join(map(str, row)) + "}",
        lambda row: f"tensor([{row}])",
        lambda row: str(row).replace(", ", "\n "),
    ],
)
@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_vectors_written_as_text_are_the_data(spell, delimiter):
    rows = [(word, 7 + at % 2, f'"{spell(row)}"') for at, (word, row) in enumerate(zip(WORDS, VECTORS, strict=True))]
    data = read(write(lines([("text", "n_tokens", "embedding"), *rows], delimiter)))
    assert (data.ids, data.left_out) == (WORDS, ["n_tokens"])
    np.testing.assert_allclose(data.rows, VECTORS, 1e-6)
    assert read(write(lines(rows, delimiter))).ids == WORDS


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("[0.1 0.2 ... 0.3]", "'...' is not"),
        ("(3,[0,1],[1.0,2.0])", "is not a finite number"),
        ("(41.8, -87.6)", "--ignore"),
        ("0.5 -0.25 4", "--ignore"),
        ("{'embedding': [0.5, 1]}", "--ignore"),
    ],
)
def test_numbers_in_an_unclear_form_are_neither_dropped_nor_taken(cell, cause):
    assert cause in refusal("cluster", write(f'text,size,v\na,7.5,"{cell}"\nb,8.5,"{cell}"\n'))


def test_vectors_without_brackets():
    assert contents(write(lines([row] for row in VECTORS))) == (None, VECTORS)
    assert contents(write("text,v\na,0.5 -1 4\nb,1 2 3\n")) == (["a", "b"], [[0.5, -1, 4], [1, 2, 3]])
    long = lines([("text", "size", "v"), *((word, 7, ",".join(map(str, row * 3))) for word, row in PAIRED)])
    assert contents(write(long)) == (WORDS, [row * 3 for row in VECTORS])


PAIRED = list(zip(WORDS, VECTORS, strict=True))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("1,2,3\n1.5,2.5,3.5\n7.5,8.5,9.5\n", "", "--no-header"),
        ("0,1,2\n1.5,2.5,3.5\n7.5,8.5,9.5\n", "", "--no-header"),
        ("a,NaN,NaN\nb,1.5,2\nc,2.5,2\n", "", "could be the header"),
        ("id,17,3,9\na,1,2,3\nb,4,5,6\n", "", "--header"),
        ("red,small\nblue,large\nblue,large\n", "-m hamming", "--header"),
        ("doc,key,class,cat\na,1,0,2\nb,3,0,1\nc,0,4,1\n", "", "--columns '*,key,class'"),
        ("name,number,cat\n1,0,2\n3,5,1\n0,4,1\n", "", "--no-id"),
        ("name,x,label\na,0.5,1\nb,1.5,1\n", "--columns *", "--ignore label"),
        ("ST,a,b,c,group\n1,1,1,1,CC1\n2,2,1,1,CC2\n", "-m allelic", "--ignore group"),
        ("FILE,ST,a,b\nx,11,1,1\ny,11,2,1\n", "-m allelic", "--ignore ST"),
        ("p\tp\t0\np\tq\t2\nq\tp\t2\n", "", "--metric precomputed"),
        ("1\t1\t0\n1\t2\t5\n2\t1\t5\n2\t2\t0\n", "", "--metric precomputed"),
        ("a,b,similarity\np,q,0.9\nq,r,0.1\n", "-m precomputed", "not a similarity"),
        (lines(["n", *range(1, at + 1)] for at in range(9)), "", "--metric precomputed"),
        ("FILE,quality,a,b\nx,98.5,1,1\ny,97.25,2,1\n", "-m allelic", "--ignore quality"),
        ("1 1:0.5 2:1.5\n0 1:0.25 2:3.5\n1 1:0.75 2:2.5\n", "", "'1:0.5' is not"),
        ("name,X,Y\na,10.5,60.5\nb,11.5,60.5\n", "-m haversine --degrees", "--columns Y,X"),
        ('word\tx\ty\n"\t0.5\t1\nb\t1.5\t2\n"\t2.5\t3\n', "", "--no-quotes"),
        ("a,x,y\n" + "ND,0.5,1.5\n" * 1100 + "0.25,0.5,1.5\n", "", "column a has numbers"),
    ],
    ids=lambda value: value[:30],
)
def test_a_guess_that_could_be_wrong_stops_and_its_advice_works(text, options, cause):
    words = "cluster", write(text), *options.split()
    assert cause in refusal(*words)
    if cause.startswith("--"):
        run(*words, *shlex.split(cause))


def test_names_alone_do_not_cost_a_row_or_a_measurement():
    assert read(write("CO,NO,NO2\n2.6,166,113\n2.0,160,92\n2.2,900,113\n")).columns == ["CO", "NO", "NO2"]
    assert read(write("doc,.,%,cat\na,1,0,2\nb,1,5,2\n")).columns == [".", "%", "cat"]
    assert read(write("id_1,1,2\nid_2,1,5\nid_3,4,2\n")).ids == ["id_1", "id_2", "id_3"]
    assert read(write("sample,10,25\na,A,C\nb,A,G\n"), metric="hamming").ids == ["a", "b"]
    assert contents(write("   10   0.5\n  200  -1.5 \n   10   2.5\n"))[1] == [[10, 0.5], [200, -1.5], [10, 2.5]]
    wide = np.random.default_rng(0).integers(2, size=(5, 20))
    assert contents(write(lines([range(20), *wide], ","))) == (None, wide.tolist())


@pytest.mark.parametrize("columns", [(), ("latitude,longitude",), ("longitude,latitude",)])
def test_latitude_comes_first_by_its_name(columns):
    name = write("name,longitude,latitude\na,10.5,60.5\nb,11.5,61.5\n")
    assert contents(name, metric="haversine", columns=columns)[1] == [[60.5, 10.5], [61.5, 11.5]]


def test_queries_are_read_like_the_data():
    data = read(write("name,x,y\na,0.5,1\nb,2.5,1\n"))
    assert contents(write("y,z,name,x\n3,9,q,4\n"), like=data.columns) == (["q"], [[4, 3]])


def profiles(*rows):
    """Twenty loci of allele 1, but for the calls with which each row starts."""
    table = [(f"s{at}", *row, *["1"] * (20 - len(row))) for at, row in enumerate(rows)]
    return "cluster", write(lines([("FILE", *(f"g{at}" for at in range(20))), *table])), "-m", "allelic"


@pytest.mark.parametrize("call", ["X", "ERROR", "1?", "~4", "-7", "2;3"])
def test_a_word_among_numbered_alleles_is_never_an_allele_in_silence(call):
    words = profiles([], [call], [])
    assert all(part in refusal(*words) for part in (repr(call), "--unknown-calls missing"))
    assert facts(*words, "--unknown-calls", "allele")["total_weight"] == 1
    assert facts(*words, "--missing", call)["total_weight"] == 0
    assert facts(*words, "--unknown-calls", "missing", "--tree", "p.tree")["total_weight"] == 0
    assert facts("audit", "p.tree", words[1])["violating"] == 0


@pytest.mark.parametrize("metric", [None, "allelic"])
def test_a_wide_table_raises_no_doubt_by_chance(metric):
    alleles = np.random.default_rng(0).geometric(0.05, (16, 3000))
    alleles[:, 5] = np.arange(1, 17)
    table = [("FILE", *(f"g{at}" for at in range(3000))), *((f"s{at}", *row) for at, row in enumerate(alleles))]
    assert read(write(lines(table)), metric=metric).rows.shape == (16, 3000)


def test_hashes_and_uncalled_loci():
    assert facts(*profiles([], ["9f86d081884c7d65"], ["*3"], ["-2147483000"], ["-7"]))["total_weight"] == 4
    assert facts(*profiles(["100000"], ["1e+05"]))["total_weight"] == 0
    assert facts(*profiles(["LNF", "2"], ["LNF"], ["NIPH"]))["total_weight"] == 1


def test_poor_samples_are_set_aside_listed_and_given_no_cluster():
    words = *profiles([], ["0"] * 3, ["2"] * 3, []), "-d", 0
    assert "--set-aside" in refusal(*words)
    found = facts(*words, "--set-aside", "--keep", "g0", "--columns", "g0,g*", "--tree", "p.tree")
    assert found["labels"] == {"id": ["s0", "s1", "s2", "s3"], "cluster": [0, -1, 1, 0], "g0": list("1021")}
    assert (found["set_aside"], spanlink.load("p.tree").ids.tolist()) == (["s1"], ["s0", "s2", "s3"])
    assert facts("audit", "p.tree", words[1], "--set-aside")["violating"] == 0
    assert "1 with too many missing loci: s1" in run(*words, "--set-aside").stderr


def triangle(part, names="pqrs", pad=None):
    keeps = {"square": np.ones, "lower": lambda _: np.tri(4, k=-1), "diagonal": lambda _: np.tri(4)}
    kept = keeps[part.removeprefix("upper ")]((4, 4))
    kept = kept.T if part.startswith("upper") else kept
    cells = [[x if keep else pad for x, keep in zip(*row, strict=True)] for row in zip(MATRIX, kept, strict=True)]
    return [[name, *(x for x in row if x is not None)] for name, row in zip(names, cells, strict=True)]


MATRICES = {
    **{f"PHYLIP, {part}": "4\n" + lines(triangle(part)) for part in ("square", "lower", "diagonal", "upper lower")},
    "mash triangle": "\t4\n" + lines(triangle("lower")),
    "aligned PHYLIP": "    4\n" + lines(triangle("square"), "    "),
    "wrapped PHYLIP": "  4\n" + "".join(f"{a}    {b} {c}\n  {d} {e}\n" for a, b, c, d, e in triangle("square")),
    "bare triangle": lines(triangle("lower"), ","),
    "headed triangle": lines([["snp-dists 1.0", *"pqrs"], *triangle("diagonal")]),
    **{
        f"padded {part}, {pad!r}": lines([["", *"pqrs"], *triangle(part, pad=pad)], ",")
        for part in ("lower", "diagonal", "upper diagonal")
        for pad in ("", "NA")
    },
    "columns in another order": lines(row[::-1] for row in [["name", *"pqrs"], *triangle("square")]),
    "zeros above": lines([["", *"pqrs"], *triangle("lower", pad=0)]),
    "as R prints it": lines([["", *"pqr"], *triangle("lower")[1:]]),
    "no header": lines(triangle("square")),
    "R": lines(["pqrs", *triangle("square")], " "),
}


@pytest.mark.parametrize("form", MATRICES)
def test_triangles_and_phylip(form):
    assert contents(write(MATRICES[form]), metric="precomputed") == (list("pqrs"), MATRIX.tolist())


@pytest.mark.parametrize(
    "names", [["2024-001", "2024-002", "2024-003", "2024-004"], "0123", "7351", ["1.1", "1.2", "2.1", "3"]]
)
@pytest.mark.parametrize("corner", ["snp-dists 0.8.2", "", None, "PHYLIP", "triangle"])
def test_names_that_look_like_numbers(names, corner):
    above = {None: [], "PHYLIP": [[4]]}.get(corner, [[corner, *names]])
    text = lines([*above, *triangle("diagonal" if corner == "triangle" else "square", names)])
    assert contents(write(text), metric="precomputed") == (list(names), MATRIX.tolist())


def test_matrices_without_names_and_broken_ones():
    for header in [], [range(4)], ["pqrs"]:
        assert contents(write(lines([*header, *MATRIX])), metric="precomputed")[1] == MATRIX.tolist()
    words = "cluster", write(lines(row[1:] for row in triangle("diagonal"))), "-m", "precomputed"
    assert "--no-id" in refusal(*words)
    assert facts(*words, "--no-id")["total_weight"] == 31
    write("5\n" + lines(triangle("lower")))
    assert "announces 5 rows" in refusal(*words)
    write("4\n" + lines(triangle("lower")).replace("\t29", ""))
    assert "row 'r' has 1 distances, but needs 2" in refusal(*words)


@pytest.mark.parametrize("names", ["pqrs", "1234"])
@pytest.mark.parametrize("form", ["all", "once", "header", "mash", "twice"])
def test_lists_of_pairs_are_a_graph(names, form):
    pairs = [(names[i], names[j], MATRIX[i, j]) for i in range(4) for j in range(4) if form != "once" or i < j]
    pairs = {
        "header": [("sequence_1", "sequence_2", "distance"), *pairs],
        "mash": [(*pair, "1e-9", "456/1000") for pair in pairs],
        "twice": pairs * 2,
    }.get(form, pairs)
    found = facts("cluster", write(lines(pairs)), "-m", "precomputed", "-d", 0)
    assert (found["labels"], found["total_weight"]) == ({"id": list(names), "cluster": [0, 1, 2, 0]}, 31)


def test_pairs_with_several_numbers_or_with_similarities():
    words = "cluster", write("a,b,ani,snps\np,p,100,0\np,q,99.5,4\nq,r,90,50\n"), "-m", "precomputed"
    assert "--columns" in refusal(*words)
    assert "not similarities" in refusal(*words, "--columns", "ani")
    assert facts(*words, "--columns", "snps")["total_weight"] == 54


@pytest.mark.parametrize("header", ["#FPS1\n#num_bits=16\n#type=RDKit-Morgan/1 radius=2, size=16\n", ""])
def test_fps(header):
    name = write(header + '1010\t007\n1011\tm 2\n0f0c\tm"3\n', "bits.fps")
    assert contents(name) == (["007", "m 2", 'm"3'], [[16, 16], [16, 17], [15, 12]])
    assert facts("cluster", name, "--tree", "bits.tree")["heights"]["least"] == pytest.approx(1 / 3)
    assert facts("audit", "bits.tree", name)["violating"] == 0
    assert "jaccard" in refusal("cluster", name, "-m", "cosine")
    assert f"line {header.count('#') + 3}" in refusal("cluster", write(header + "1010\ta\n1011\tb\n10\tc\n", name))


def test_bits_as_integers_or_hexadecimal():
    assert contents(write("file,size,hash\na,5,0x00ff00ff\nb,7,0x12345678\n"), metric="bits")[1][1] == [18, 52, 86, 120]
    assert contents(write(f"file,hash\na,{2**63 + 2}\nb,-1\n"), metric="bits")[1] == [[2**63 + 2], [2**64 - 1]]
    assert "could be words of 64 bits or of fewer" in refusal("cluster", write("file,hash\na,5\nb,-1\n"), "-m", "bits")
    assert contents(write("ffd8e0c0\n12345678\n"), metric="bits")[1] == [[255, 216, 224, 192], [18, 52, 86, 120]]
    name = write("smiles,weight,fp\nCCO,46.1,00ff00ff\nCCN,45.1,00ff000f\n")
    assert "column fp" in refusal("cluster", name, "-m", "jaccard")
    assert facts("cluster", name, "-m", "jaccard", "--columns", "fp")["total_weight"] == 1 / 4


@pytest.mark.parametrize("name", ["words.vec", "glove.txt"])
@pytest.mark.parametrize("sizes", ["", "4 3\n"])
@pytest.mark.parametrize("words", [["name", '"', ",", '"'], ["the", '"a"', "1990", "null"]])
@pytest.mark.parametrize("end", ["\n", " \n"])
def test_word2vec(name, sizes, words, end):
    text = lines(([word, *row] for word, row in zip(words, VECTORS, strict=True)), " ").replace("\n", end)
    assert contents(write(sizes + text, name)) == (words, VECTORS)


def test_node2vec_has_numbers_for_words():
    assert contents(write("2 2\n7 0.5 1\n3 2 4\n", "graph.emb")) == (["7", "3"], [[0.5, 1], [2, 4]])


def test_fvecs():
    records = np.column_stack([np.full(4, 3, np.int32).view(np.float32), np.float32(VECTORS)])
    records.tofile("rows.fvecs")
    assert contents("rows.fvecs")[1] == np.float32(VECTORS).tolist()
    records.ravel()[:-1].tofile("rows.fvecs")
    assert "cut short" in refusal("cluster", "rows.fvecs")


def test_json_lines():
    days = [f"2024-01-0{day}" for day in range(1, 5)]
    rows = [{"id": day, "meta": {"n": 1, "v": row}, "tags": ["a"]} for day, row in zip(days, VECTORS, strict=True)]
    text = "".join(json.dumps(row) + "\n" for row in rows)
    Path("rows.jsonl.bz2").write_bytes(bz2.compress(text.encode()))
    assert contents(write(text, "part.json")) == contents("rows.jsonl.bz2") == (days, VECTORS)
    assert "JSON Lines" in refusal("cluster", write(json.dumps(rows), "rows.json"))


def test_arrow_files_and_streams_under_any_name():
    table = pa.table({"word": WORDS, "v": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(VECTORS))})
    feather.write_feather(table, "rows.feather")
    parquet.write_table(table, "000000_0")
    with pa.ipc.new_stream("data-00000.arrow", table.schema) as stream:
        stream.write(table)
    assert contents("rows.feather") == contents("data-00000.arrow") == contents("000000_0") == (WORDS, VECTORS)


def test_spark_vectors():
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [5.0]}
    parquet.write_table(pa.table({"age": [30.5, 40.5, 9.5], "features": [dense, sparse, dense]}), "rows.parquet")
    assert contents("rows.parquet")[1] == [[1, 2, 3], [0, 0, 5], [1, 2, 3]]


def test_every_level_of_an_index_is_part_of_the_id():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"subject": ["a", "a"], "year": [1990, 2020], "x": [0.5, 1.5]})
    frame.set_index(["subject", "year"]).to_parquet("rows.parquet")
    assert contents("rows.parquet") == (["a/1990", "a/2020"], [[0.5], [1.5]])


@pytest.mark.parametrize("suffix", ["parquet", "csv", "npy"])
def test_a_folder_or_several_files_are_one_table(suffix):
    Path("parts").mkdir()
    for name in "_SUCCESS", ".part-1.crc", "README.md", "dataset_info.json":
        write("notes", f"parts/{name}")
    names = [f"parts/part-{number}.{suffix}" for number in (1, 2, 9, 10)]
    for name, (word, row) in zip(names, PAIRED, strict=True):
        if suffix == "parquet":
            parquet.write_table(table := pa.table({"word": [word], "v": [row]}), name)
            parquet.write_table(table[:0], "parts/part-0.parquet")
        elif suffix == "csv":
            write(lines([("word", "x", "y", "z"), (word, *row)], ","), name)
        else:
            np.save(name, [row])
    assert contents("parts") == contents(*names) == (None if suffix == "npy" else WORDS, VECTORS)
    assert "overwrite" in refusal("cluster", "parts", "-k", 1, "-o", names[0], code=2)
    write("word,x,y\nfar,1.5,2.5\n", "parts/other.tsv")
    assert "name the files" in refusal("cluster", "parts")
    assert ("all tables" if suffix == "npy" else "other.tsv") in refusal("cluster", names[0], "parts/other.tsv")


def test_the_columns_of_several_files_are_matched_by_name():
    write("name,x,y,\na,1.5,2.5,\n", "1.csv")
    write("Y;Name;X\n4,5;b;3,5\n", "2.csv")
    parquet.write_table(pa.table({"y": [6.5], "x": [5.5], "name": ["c"]}), "3.parquet")
    assert contents("1.csv", "2.csv", "3.parquet") == (["a", "b", "c"], [[1.5, 2.5], [3.5, 4.5], [5.5, 6.5]])
    write("name,x,z\nd,1.5,2.5\n", "4.csv")
    assert "4.csv, line 2 lacks the columns y and adds z" in refusal("cluster", "1.csv", "4.csv")
    write("name,x,X\nd,1.5,2.5\n", "4.csv")
    assert "no distinct names" in refusal("cluster", "1.csv", "4.csv")


def test_shards_are_not_held_twice():
    rows = np.random.default_rng(0).random((8, 20_000, 32), np.float32)
    for at, part in enumerate(rows):
        parquet.write_table(pa.table({"v": pa.FixedSizeListArray.from_arrays(part.ravel(), 32)}), f"{at}.parquet")
    read("0.parquet")  # for its imports
    tracemalloc.start()
    data, peak = read(".", threads=1), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * rows.nbytes
    np.testing.assert_array_equal(data.rows, rows.reshape(-1, 32))


def test_anndata_and_links():
    h5py = pytest.importorskip("h5py")
    with h5py.File("cells.h5ad", "w") as file:
        file.update({"X/data": [5.0], "X/indices": [1], "X/indptr": [0, 0, 1, 1, 1], "obsm/X_pca": VECTORS})
        file.update({"obs/cell": WORDS, "var/_index": ["g1", "g2", "g3", "g4"]})
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": (4, 4)})
        file["obs"].attrs["_index"] = "cell"
    assert np.argwhere(read("cells.h5ad").rows.toarray()).tolist() == [[1, 1]]
    assert contents("cells.h5ad", dataset="obsm/X_pca") == (WORDS, VECTORS)
    with h5py.File("links.nc", "w") as file:
        file.update(test=np.eye(3), train=h5py.ExternalLink("cells.h5ad", "obsm/X_pca"))
    assert contents("links.nc")[1] == VECTORS
    Path("cells.h5ad").unlink()
    assert "'train' is a link" in refusal("cluster", "links.nc")


@pytest.mark.parametrize("name", ["vectors.bin", "model.safetensors", "book.xlsx", "data"])
def test_a_binary_format_is_named_as_such(name):
    Path(name).write_bytes(b"4 3\ncat " + np.float32(VECTORS).tobytes())
    assert "binary format" in refusal("cluster", name)


def test_kept_columns_reach_the_output_and_stay_text():
    words = "cluster", write("id,text,label,x\na,=1+1,3,0.5\nb,plain,4,9.5\n"), "-k", 2
    assert "--formulas" in refusal(*words, "--keep", "text,label")
    output = run(*words, "--keep", "id,text,label", "--formulas", "escape").stdout
    assert output == "id,cluster,text,label\na,0,'=1+1,3\nb,1,plain,4\n"
    assert facts(*words, "--keep", "label", "--previous", write(output, "old.csv"))["columns"] == ["x"]
    assert "--keep" in refusal(*words, "--keep", "label", "--per-cluster", code=2)
    write("id,cluster,x\na,3,0.5\nb,4,9.5\n")
    assert "its own column 'cluster'" in refusal(*words, "--keep", "cluster")
    parquet.write_table(pa.table({"year": [1990, 1990], "v": [[0.5], [9.5]]}), "rows.parquet")
    assert facts("cluster", "rows.parquet", "-k", 2, "--keep", "year")["labels"]["year"] == [1990, 1990]
