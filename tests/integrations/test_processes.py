"""Threads, child processes and interrupts, each in a new process."""

import os
import sys

import pytest

from ..helpers import finish, run_code, start_python

FOUR_THREADS = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "4")
NEEDS_POSIX = pytest.mark.skipif(os.name != "posix", reason="needs fork, or os.kill to send Ctrl-C")
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
@pytest.mark.parametrize(
    "scenario",
    [
        "threads",
        "folds",
        "restored_settings",
        pytest.param("children", marks=NEEDS_POSIX),
        pytest.param("fork_while_another_thread_fits", marks=NEEDS_POSIX),
        pytest.param("interrupts", marks=NEEDS_POSIX),
    ],
)
def test_scenario(layer, scenario):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    environment = {"NUMBA_THREADING_LAYER": layer, **FOUR_THREADS}
    finish(start_python("-m", "tests.scenarios", scenario, **environment))


@pytest.mark.skipif(os.cpu_count() == 1, reason="BLAS has only one thread to limit")
@pytest.mark.parametrize("scenario", ["own_limit_in_another_thread", "another_threads_limit"])
def test_a_blas_limit_in_another_thread(scenario):
    finish(start_python("-m", "tests.scenarios", scenario, **FOUR_THREADS))


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU OpenMP kills the child")
def test_a_child_that_imports_us_after_its_parent_used_openmp():
    pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    code = """
        import os, numba, numpy as np
        numba.njit(parallel=True)(lambda x: (x * 2).sum())(np.ones(1000))
        if os.fork() == 0:
            from tests.scenarios import answer
            os._exit(not answer())
        assert os.wait()[1] == 0
    """
    run_code(code, NUMBA_THREADING_LAYER="omp", **FOUR_THREADS)


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU OpenMP kills the child")
def test_a_child_where_the_system_does_not_say_that_it_was_forked():
    """So it is under gVisor."""
    pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    code = """
        import os, pathlib
        read = pathlib.Path.read_bytes
        no_flags = b"1 (python) R 0 1 1 0 0 0 0 0"
        pathlib.Path.read_bytes = lambda path: no_flags if path.name == "stat" else read(path)
        from tests.scenarios import answer
        assert answer()
        if os.fork() == 0:
            os._exit(not answer())
        assert os.wait()[1] == 0
    """
    run_code(code, NUMBA_THREADING_LAYER="omp", **FOUR_THREADS)


@NEEDS_POSIX
def test_a_child_that_is_forked_in_the_middle_of_a_fit_finishes_it():
    code = """
        import logging, os, signal, softmax_numba as sn
        children = []

        def fork_once(record):
            if not children:
                children.append(os.fork())
                signal.alarm(0 if children[0] else 60)

        logging.getLogger("softmax_numba").addFilter(fork_once)
        logging.getLogger("softmax_numba").setLevel(logging.DEBUG)
        assert sn.fit([[0], [1], [2], [3]], [0, 1, 0, 1]).converged
        if not children[0]:
            os._exit(0)
        assert os.wait()[1] == 0
    """
    run_code(code)


def test_openmp_keeps_its_own_limit():
    pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    code = """
        from tests.scenarios import X, Y, sn, threadpool_info
        sn.fit(X, Y), sn.fit(X, Y, n_threads=2)
        counts = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"}
        assert counts == {1}, counts
    """
    run_code(code, NUMBA_THREADING_LAYER="omp", NUMBA_NUM_THREADS="4", OMP_NUM_THREADS="1")


@NEEDS_POSIX
def test_interrupts_and_a_fork_while_compiling(tmp_path):
    """One empty cache serves both, since a fit needs kernels that a prediction does not."""
    scenarios = "fork_after_an_interrupted_compilation", "interrupt_while_compiling"
    finish(start_python("-m", "tests.scenarios", *scenarios, NUMBA_CACHE_DIR=str(tmp_path)))


def test_a_thread_that_outlives_the_main_one():
    finish(start_python("-m", "tests.scenarios", "after_the_main_thread"))


def test_import_is_light():
    run_code("""
        import sys
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            import softmax_numba
        assert not compiled.buffer
        assert not {"pandas", "sklearn", "dask", "matplotlib", "reference"} & set(sys.modules)
    """)
