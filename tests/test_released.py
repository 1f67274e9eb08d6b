"""What spanlink 0.1.0 saved still opens, and works as it did."""

import csv
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from commands import facts

import spanlink

FOLDER = Path(__file__).parent / "data" / "0.1.0"
ROWS = np.load(FOLDER / "rows.npy")
INPUTS = runpy.run_path(str(FOLDER / "write.py"))["inputs"](ROWS)
GROUPS = [0] * 12 + [1] * 12 + [2] * 12


@pytest.fixture
def objects():
    return pickle.loads((FOLDER / "objects.pickle").read_bytes())


@pytest.mark.parametrize("name", INPUTS)
def test_a_tree_loads_and_knows_its_data(name):
    (X, keywords), saved = INPUTS[name], spanlink.load(FOLDER / f"{name}.tree")
    exact = {key: value for key, value in keywords.items() if key not in ("algorithm", "max_degree", "ef_construction")}
    new, verified = spanlink.fit(X, **exact), saved.verify(X)
    assert (saved.checksum, saved.metric, saved.is_exact) == (new.checksum, new.metric, name != "hnsw")
    np.testing.assert_array_equal(saved.ids, new.ids)
    np.testing.assert_allclose(verified.heights, new.heights, rtol=1e-9)
    assert verified.audit(X).violating == 0


def test_a_forest_is_cut_at_the_similarity_that_it_was_built_for():
    assert spanlink.load(FOLDER / "forest.tree").cut(similarity=0.9).tolist() == GROUPS


@pytest.mark.parametrize("name", ["single", "hdbscan", "genie"])
def test_a_pickled_estimator_predicts(objects, name):
    assert objects[name].labels_.tolist() == objects[name].predict(ROWS + 0.5).tolist() == GROUPS


def test_a_pickled_estimator_takes_more_rows(objects):
    model = objects["single"].partial_fit([ROWS[20] + 1, ROWS[0] + 500])
    assert model.labels_.tolist() == [*GROUPS, 1, 3]


def test_a_pickled_tree_and_index_work(objects):
    assert objects["tree"].cut(3).tolist() == GROUPS
    assert objects["tree"].ids[7] == "007"
    assert objects["index"].query(ROWS + 0.1)[1].ravel().tolist() == list(range(36))


def test_a_labels_file_keeps_its_numbers():
    with open(FOLDER / "labels.csv", newline="") as file:
        saved = list(csv.DictReader(file))
    labels = facts("cut", FOLDER / "dense.tree", "-d", "6,15", "--previous", FOLDER / "labels.csv")["labels"]
    assert {name: list(map(str, column)) for name, column in labels.items()} == {
        name: [row[name] for row in saved] for name in saved[0]
    }
