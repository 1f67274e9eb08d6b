import re

import numpy as np
import pytest
from reference import SHAPES
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform

import spanlink


def newick_paths(text, size):
    """The length of the path between each two leaves, which are named by their row numbers."""
    paths, stack = np.zeros((size, size)), [[]]
    for token in re.findall(r"\d+|:[^,)]+|[()]", text):
        if token == "(":
            stack.append([])
        elif token[0] == ":":
            is_under = np.isin(np.arange(size), stack[-1][-1])
            paths[is_under[:, None] != is_under] += float(token[1:])
        else:
            rows = np.concatenate(stack.pop()) if token == ")" else [int(token)]
            stack[-1].append(rows)
    return paths


@pytest.mark.parametrize("shape", ["noise", "ties", "duplicates", "chain"])
def test_newick_holds_the_dendrogram(shape):
    tree = spanlink.fit(SHAPES[shape](np.random.default_rng(0), 40, 2))
    np.testing.assert_allclose(newick_paths(tree.to_newick(), 40), 2 * squareform(cophenet(tree.linkage)), atol=1e-12)


@pytest.mark.parametrize("shape", ["ties", "duplicates"])
def test_newick_has_one_node_for_each_cluster_of_any_cut(shape):
    tree = spanlink.fit(SHAPES[shape](np.random.default_rng(0), 60, 2))
    cuts = tree.cut(distance=np.unique(tree.heights)).T
    clusters = {tuple(np.flatnonzero(labels == label)) for labels in cuts for label in labels}
    assert tree.to_newick().count("(") == sum(len(rows) > 1 for rows in clusters) < 59


@pytest.mark.parametrize("name", ["SRR_1", "a-b.c|d/e#1", "café"])
def test_newick_leaves_ordinary_names_bare(name):
    assert spanlink.fit([[0]], ids=[name]).to_newick() == f"{name};\n"


@pytest.mark.parametrize("name", ["", *(f"a{mark}b" for mark in ' \t()[]{}:;,="\\')])
def test_newick_quotes_a_name_that_a_reader_would_split(name):
    assert spanlink.fit([[0]], ids=[name]).to_newick() == f"'{name}';\n"


def test_newick_gives_each_component_a_line():
    tree = spanlink.fit([[0], [1], [3], [50]], max_distance=5, ids=["it's", "a,b:(c);", "x_[y]", "007"])
    assert tree.to_newick() == "(('it''s':1.0,'a,b:(c);':1.0):1.0,'x_[y]':2.0);\n007;\n"
    assert tree.to_newick("abcd").endswith("\nd;\n")
    with pytest.raises(ValueError, match="3 names for 4 rows"):
        tree.to_newick("abc")
    with pytest.raises(ValueError, match=r"row 1.*line break"):
        tree.to_newick("a\ncd")


def test_the_table_and_the_matrix_keep_edges_of_height_zero():
    tree = spanlink.fit([[0], [4], [0]], ids="abc")
    assert {name: column.tolist() for name, column in tree.to_table().items()} == {
        "source": [0, 0],
        "target": [2, 1],
        "height": [0, 4],
        "source_id": ["a", "a"],
        "target_id": ["c", "b"],
    }
    matrix = tree.to_sparse()
    assert (matrix.nnz, matrix.toarray().tolist()) == (2, [[0, 4, 0], [0, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize(("places", "nodes"), [(np.arange(5000.0) ** 2, 4999), (np.zeros(5000), 1)])
def test_deep_and_flat_trees_need_no_recursion(places, nodes):
    tree = spanlink.fit(places[:, None])
    assert (tree.to_newick().count("("), tree.to_sparse().nnz) == (nodes, 4999)
    assert tree.summary(tree.genie(7))["size"].sum() == 5000
    assert (tree.hdbscan() == -1).all()
