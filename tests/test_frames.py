"""Frames, their columns and tensors are read as the command reads files."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from reference import blobs

import spanlink
from spanlink.runtime.errors import InputError

pd = pytest.importorskip("pandas")
X = blobs(np.random.default_rng(0), 30, 4)
NAMES = [f"doc {row}" for row in range(30)]
FRAME = pd.DataFrame({"text": NAMES, "n_tokens": np.arange(30) % 7, "embedding": list(X)})
PROFILES = pd.DataFrame({"FILE": ["a", "b", "c"], "g0": [1, 2, 2], "g1": ["1", "INF-2", "2"], "g2": [1, 1, 3]})


class Stream:
    """A frame of some other library, known only by its Arrow stream."""

    def __init__(self, frame):
        self.columns, self.__arrow_c_stream__ = list(frame), pa.table(frame).__arrow_c_stream__


class Packed:
    """A tensor known only by DLPack."""

    __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__


FORMS = {
    "frame": lambda: FRAME,
    "frame of numbers": lambda: pd.DataFrame(X, columns=list("abcd")).assign(name=NAMES),
    "frame with an index": lambda: FRAME.set_index("text"),
    "frame of text": lambda: FRAME.assign(embedding=[str(row) for row in X.tolist()]),
    "frame of Arrow lists": lambda: pa.table(FRAME).to_pandas(types_mapper=pd.ArrowDtype),
    "table": lambda: pa.table(FRAME),
    "table with an index": lambda: pa.table(FRAME.set_index("text")),
    "stream": lambda: Stream(FRAME),
    "column of arrays": lambda: FRAME["embedding"],
    "column of lists": lambda: pd.Series(X.tolist()),
    "column of images": lambda: pd.Series(list(X.reshape(30, 2, 2))),
    "column's values": lambda: FRAME["embedding"].to_numpy(),
    "column in Arrow": lambda: pa.array(X.tolist()),
    "column in chunks": lambda: pa.chunked_array([X[:9].tolist(), X[9:].tolist()])[:],
    "DLPack": Packed,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_array_its_tree(form):
    data, expected = FORMS[form](), spanlink.fit(X)
    tree = spanlink.fit(data)
    assert tree.checksum == expected.checksum
    assert (tree.ids is None) if form.startswith(("column", "DLPack")) else tree.ids.tolist() == NAMES
    assert tree.audit(data).violating == 0
    np.testing.assert_array_equal(spanlink.linkage(data), expected.linkage)
    model = spanlink.SingleLinkage(3).fit(data)
    assert model.labels_.tolist() == model.predict(data).tolist() == expected.cut(3).tolist()


def test_polars():
    polars = pytest.importorskip("polars")
    frame, plain = polars.from_arrow(pa.table(FRAME)), polars.DataFrame(X, list("abcd"))
    for data in frame, frame["embedding"], frame["embedding"].list.to_array(4), plain:
        assert spanlink.fit(data).checksum == spanlink.fit(X).checksum
    assert spanlink.SingleLinkage().fit(plain).feature_names_in_.tolist() == list("abcd")


def test_tensors_in_bfloat16_or_with_a_gradient():
    torch = pytest.importorskip("torch")
    for tensor in torch.tensor(X, requires_grad=True), torch.tensor(X).bfloat16():
        assert spanlink.fit(tensor).checksum == spanlink.fit(tensor.tolist()).checksum


@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: frame.set_index("FILE"), Stream])
def test_names_are_no_locus(form):
    tree = spanlink.fit(form(PROFILES), "allelic")
    assert (tree.heights.tolist(), tree.ids.tolist()) == ([1, 2], ["a", "b", "c"])
    model = spanlink.SingleLinkage(metric="allelic").fit(form(PROFILES))
    assert model.distances_.tolist() == [1, 2]
    assert model.predict(form(PROFILES[1:2].assign(FILE="new"))).tolist() == [1]


def test_new_rows_are_read_by_the_fitted_columns():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(name=NAMES)
    index = pickle.loads(pickle.dumps(spanlink.HNSW(frame)))
    assert index.query(frame.iloc[7:8, ::-1], 1)[1].tolist() == [[7]]
    assert spanlink.nearest(frame, frame.iloc[7:8, ::-1])[1].tolist() == [[7]]


def test_doubts_and_bad_cells_are_named_in_python_terms():
    with pytest.raises(ValueError, match=r"column label is named like.*to_numpy"):
        spanlink.fit(pd.DataFrame({"x": X[:, 0], "label": np.arange(30) % 2}))
    with pytest.raises(ValueError, match=r"row 2 .*length is 1"):
        spanlink.fit(pd.Series([[1, 2], [3, 4], [5]]))
    with pytest.raises(InputError, match='unknown_calls="missing"') as caught:
        spanlink.fit([["1", "2"], ["1", "X"]], "allelic")
    assert set(caught.value.parameters) == {"unknown_calls"}


def test_fingerprints_as_hexadecimal_text():
    frame = pd.DataFrame({"smiles": ["CCO", "CCN"], "fp": ["00ff00ff", "00ff000f"]})
    assert spanlink.fit(frame, "jaccard").heights.tolist() == [1 / 4]
    assert spanlink.fit(frame, "jaccard", packed=True).heights.tolist() == [1 / 4]
    assert spanlink.SingleLinkage(metric="jaccard").fit(frame).distances_.tolist() == [1 / 4]


def test_a_matrix_with_its_names():
    frame = pd.DataFrame({"sample": ["p", "q"], "p": [0, 2], "q": [2, 0]})
    pairs = pd.DataFrame({"from": ["p", "q"], "to": ["q", "p"], "snps": [2, 2]})
    with pytest.raises(ValueError, match=r'pairs.*metric="precomputed"'):
        spanlink.fit(pairs)
    for data in frame, frame.set_index("sample"), pa.table(frame), pairs:
        tree = spanlink.fit(data, "precomputed")
        assert (tree.heights.tolist(), tree.ids.tolist()) == ([2], ["p", "q"])
