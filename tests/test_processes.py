"""Threads, forks, signals and the compile cache."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import spanlink
from spanlink.runtime import buckets, cache, processors, progress, workers
from spanlink.runtime.compile import kernel

X = np.random.default_rng(0).normal(size=(3000, 20))
SMALL_FIT = "import spanlink; print(spanlink.fit([[0], [1], [3]]).heights.tolist())"


def start(code, **environment):
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def test_two_threads_fit_at_once_and_leave_blas_as_it_was():
    expected, before = spanlink.linkage(X), [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(spanlink.linkage, [X] * 8):
            np.testing.assert_array_equal(result, expected)
    assert [library["num_threads"] for library in threadpool_info()] == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_in_a_forked_child():
    expected = spanlink.linkage(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(spanlink.linkage, [X]).get(60), expected)


@pytest.mark.parametrize(("algorithm", "columns"), [("exact", 64), ("exact", 9), ("hnsw-hssl", 64)])
def test_ctrl_c_stops_a_fit_and_its_threads(algorithm, columns):
    rows = np.random.default_rng(1).random((1_000_000, columns), np.float32)
    spanlink.fit(rows[:5000], algorithm=algorithm)
    threads, sent = threading.active_count(), []

    def interrupt():
        sent.append(time.monotonic())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    timer = threading.Timer(1.0, interrupt)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        spanlink.fit(rows, algorithm=algorithm, n_jobs=2)
    # Far above the promised second, for loaded machines, and far below the whole fit.
    assert time.monotonic() - sent[0] < 5
    timer.join()
    assert threading.active_count() == threads


def test_two_processes_fill_one_cache_at_once(tmp_path):
    for count in (2, 1):
        for process in [start(SMALL_FIT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(count)]:
            assert process.communicate()[0] == "[1.0, 2.0]\n"
    assert list(tmp_path.rglob("*.nbc"))


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Runs a kernel as a new process would, with a cache of its own, and says how often it had to be compiled."""
    monkeypatch.setattr(cache, "cache_folders", lambda: [tmp_path / "first", tmp_path / "second"])
    compiled, save = [], cache.DiskCache.save_overload
    monkeypatch.setattr(cache.DiskCache, "save_overload", lambda *given: compiled.append(save(*given)))

    def run():
        compiled.clear()
        items = np.empty(3, np.int32)
        kernel(buckets._counting_sort.__wrapped__)(np.array([1, 0, 1], np.int32), items, np.zeros(4, np.int64))
        assert items.tolist() == [1, 0, 2]
        return len(compiled)

    return run


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_damaged_cache_costs_one_compilation(compilations, tmp_path, kept):
    assert (compilations(), compilations()) == (1, 0)
    (path,) = (tmp_path / "first").iterdir()
    path.write_bytes(path.read_bytes()[:kept])
    assert (compilations(), compilations()) == (1, 0)


def test_an_unreadable_cache_gives_way_to_the_next_folder(compilations, tmp_path):
    (tmp_path / "first").write_text("no folder")
    assert (compilations(), compilations()) == (1, 0)


@pytest.mark.parametrize("cause", [errno.ENOSPC, errno.EROFS])
def test_a_cache_that_cannot_be_written_is_still_read(compilations, monkeypatch, cause):
    def refuse(path, content):
        raise OSError(cause, os.strerror(cause))

    with monkeypatch.context() as patch:
        patch.setattr(cache, "_write", refuse)
        assert (compilations(), compilations()) == (1, 1)
    compilations()
    monkeypatch.setattr(cache, "_write", refuse)
    assert compilations() == 0


@pytest.mark.parametrize(("setting", "threads"), [("", 6), ("3", 3), ("64", 6), ("0", 6), ("many", 6)])
def test_the_default_threads_obey_the_quota_and_omp_num_threads(monkeypatch, setting, threads):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    monkeypatch.setattr(workers, "_OMP_THREADS", setting)
    assert [workers.thread_count(n_jobs) for n_jobs in (None, -1, -2, 9)] == [threads, 6, 5, 9]


def test_show_config_names_the_tile_and_the_threads():
    lines = start("import spanlink; spanlink.show_config()", OMP_NUM_THREADS="1,4").communicate()[0].splitlines()
    assert {f"tile: {processors.available()[0].name}", "threads: 1"} <= set(lines)


@pytest.mark.parametrize("listed", ["", "+neon,-sve"])
@pytest.mark.parametrize(("has_dot_products", "tile"), [(True, "arm-dotprod"), (False, "portable")])
def test_numpy_tells_whether_an_arm_has_dot_products(monkeypatch, listed, has_dot_products, tile):
    monkeypatch.setattr(processors, "get_host_cpu_features", lambda: listed)
    monkeypatch.setattr(processors, "__cpu_features__", {"ASIMDDP": has_dot_products})
    monkeypatch.setattr(processors, "target", processors.target.__wrapped__)
    assert processors.available.__wrapped__()[0].name == tile


def test_importing_loads_no_heavy_library():
    code = "import sys, spanlink; print({'sklearn', 'matplotlib', 'dask', 'pandas'} & set(sys.modules))"
    assert start(code).communicate()[0] == "set()\n"


def test_progress_is_shown_only_on_request_or_in_a_terminal(capsys):
    spanlink.fit(X)
    assert capsys.readouterr().err == ""
    spanlink.fit(X, progress=True)
    assert "verifying" in capsys.readouterr().err


def test_a_long_exact_run_names_the_approximate_algorithm(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SETTLING_SECONDS", 0)
    monkeypatch.setattr(progress, "_LONG_SECONDS", 0)
    spanlink.fit(X, progress=True)
    assert capsys.readouterr().err.count("minutes to go. For a near-linear fit") == 1
