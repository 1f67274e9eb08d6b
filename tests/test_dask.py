"""Fits on Dask arrays: on local threads, and on a cluster of worker processes on loopback."""

import os
import signal
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin, get_task_stream
from reference import SHAPES, assert_exact_tree, blobs, distances, reachability
from scipy import sparse

import spanlink
from spanlink.space import remote
from spanlink.space.metrics import functions

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("columns", "metric", "min_samples"), [(20, "euclidean", 1), (3, "cosine", 4)])
def test_the_local_scheduler_gives_the_exact_tree(shape, columns, metric, min_samples):
    X = SHAPES[shape](np.random.default_rng(0), 900, columns)
    tree = spanlink.fit(da.from_array(X, chunks=(70, 2)), metric, min_samples=min_samples)
    assert_exact_tree(tree, reachability(distances(X, metric), min_samples), 1e-12 * (metric == "cosine"))
    assert tree.checksum == spanlink.fit(X, metric).checksum


@pytest.mark.parametrize("rows", [1, 2, 65])
def test_few_rows(rows):
    X = np.random.default_rng(1).normal(size=(rows, 20))
    assert_exact_tree(spanlink.fit(da.from_array(X)), distances(X))


def test_a_data_frame_from_parquet(tmp_path):
    import dask.dataframe as dd

    X = np.random.default_rng(2).normal(size=(500, 4))
    dd.from_pandas(pd.DataFrame(X, columns=list("abcd")), 3).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    for rows in (frame, frame.values):
        np.testing.assert_allclose(spanlink.linkage(rows), spanlink.linkage(X), rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"algorithm": "approximate", "effort": 0}])
def test_rows_that_change_their_order_are_refused_until_persisted(options):
    X = np.random.default_rng(7).normal(size=(600, 20))
    rows = da.from_array(X, chunks=(75, -1)).map_blocks(lambda block: np.random.default_rng().permutation(block))
    with pytest.raises(ValueError, match=r"another order.*X\.persist\(\)"):
        spanlink.fit(rows, **options)
    rows = rows.persist()
    assert_exact_tree(spanlink.fit(rows), distances(rows.compute()))


def test_a_worker_with_another_version_is_refused(client, monkeypatch):
    monkeypatch.setattr(remote.spanlink, "__version__", "0.0.1")
    with dask.config.set(scheduler=client), pytest.raises(ValueError, match=r"client has spanlink 0\.0\.1, but a Dask"):
        spanlink.fit(da.ones((100, 2)))


def test_a_function_is_compiled_once_in_each_process(client):
    X, weights = np.random.default_rng(8).normal(size=(300, 3)), np.array([1.0, 2.0, 3.0])

    def weighted(a, b):
        return abs(a[0] - b[0]) * weights[0] + abs(a[1] - b[1]) * weights[1] + abs(a[2] - b[2]) * weights[2]

    with dask.config.set(scheduler=client):
        tree = spanlink.fit(da.from_array(X), weighted)
    assert_exact_tree(tree, distances(X * weights, "cityblock"))
    assert max(client.run(lambda: functions._compile_routine.cache_info().misses).values()) == 1


def test_errors_name_the_cause():
    X = np.random.default_rng(3).normal(size=(900, 5))
    with pytest.raises(ValueError, match="on Dask, only"):
        spanlink.fit(da.from_array(X), algorithm="hnsw-mst")
    with pytest.raises(ValueError, match="sparse rows"):
        spanlink.fit(da.from_array(X).map_blocks(sparse.csr_matrix))
    X[777, 3] = np.nan
    with pytest.raises(ValueError, match="row 777, column 3"):
        spanlink.fit(da.from_array(X))


@pytest.mark.parametrize("min_samples", [1, 5])
def test_a_cluster_gives_the_local_heights_and_a_true_proof(client, min_samples):
    X = blobs(np.random.default_rng(4), 12_000, 24, 25, 0.2)
    rows, local = da.from_array(X, chunks=(5000, -1)), spanlink.fit(X, min_samples=min_samples)
    with dask.config.set(scheduler=client):
        exact = spanlink.fit(rows, min_samples=min_samples)
        rough = spanlink.fit(rows, algorithm="approximate", effort=0.08, min_samples=min_samples)
        forest = spanlink.fit(rows, min_samples=min_samples, max_distance=local.heights[6000])
        np.testing.assert_array_equal(rough.verify(rows).heights, local.heights)
        height = local.heights[-2000]
        top = rough.verify(rows, above=height)
    np.testing.assert_array_equal(top.cut(distance=height), local.cut(distance=height))
    np.testing.assert_array_equal(exact.heights, local.heights)
    np.testing.assert_array_equal(forest.heights, local.heights[local.heights <= forest.max_distance])
    assert 0 < rough.exact_above < local.heights[-1]
    np.testing.assert_array_equal(rough.cut(distance=rough.exact_above), local.cut(distance=rough.exact_above))
    assert spanlink.cophenetic_correlation(rough, local) > 0.999


class KillOnce(WorkerPlugin):
    """The first worker to finish a verification task dies, with all that it holds."""

    def __init__(self, marker):
        self.marker = marker

    def transition(self, key, start, finish, **details):
        if str(key).startswith("_verify") and finish == "memory":
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_changes_nothing(client, tmp_path):
    rows = da.from_array(np.random.default_rng(5).integers(3, size=(6000, 24)))
    client.register_plugin(KillOnce(tmp_path / "killed"), name="kill")
    with dask.config.set(scheduler=client):
        disturbed = spanlink.linkage(rows)
    assert (tmp_path / "killed").exists()
    assert disturbed.tobytes() == spanlink.linkage(rows).tobytes()


@pytest.mark.parametrize("name", ["rows.npy", "rows.csv"])
def test_the_command_runs_on_a_scheduler(client, tmp_path, name):
    X = blobs(np.random.default_rng(6), 700, 20)
    np.save(tmp_path / "rows.npy", X)
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",")
    words = ["cluster", tmp_path / name, "--scheduler", client.scheduler.address, "--tree", tmp_path / "tree"]
    with get_task_stream(client) as stream:
        subprocess.run([sys.executable, "-m", "spanlink", *words], check=True, capture_output=True)
    assert any(str(task["key"]).startswith("_verify") for task in stream.data)
    np.testing.assert_array_equal(spanlink.load(tmp_path / "tree").heights, spanlink.fit(X).heights)
