"""Threads, forks, signals and the compile cache."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import spanlink
from spanlink.runtime import progress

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


def test_it_works_without_a_writable_cache():
    refuse = (
        "import numba.core.caching as caching\n"
        "def refuse(self): raise PermissionError\n"
        "caching._CacheLocator.ensure_cache_path = refuse\n"
    )
    assert start(refuse + SMALL_FIT).communicate()[0] == "[1.0, 2.0]\n"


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
