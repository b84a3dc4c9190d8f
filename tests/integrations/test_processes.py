"""Threads, child processes, interrupts and the compile cache, each in a new process."""

import os
import shutil
import sys

import pytest

from ..helpers import ROOT, finish, run_code, start_python

FOUR_THREADS = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "4")
NEEDS_POSIX = pytest.mark.skipif(os.name != "posix", reason="needs fork, or os.kill to send Ctrl-C")
PREDICT = """
import softmax_numba as sn
assert sn.h_theta([[0.0], [0.0]], [1.0]).tolist() == [0.5, 0.5]
"""


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
@pytest.mark.parametrize(
    "scenario",
    [
        "threads",
        "folds",
        "restored_settings",
        pytest.param("children", marks=NEEDS_POSIX),
        pytest.param("interrupts", marks=NEEDS_POSIX),
    ],
)
def test_scenario(layer, scenario):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    environment = {"NUMBA_THREADING_LAYER": layer, **FOUR_THREADS}
    finish(start_python("-m", "tests.scenarios", scenario, **environment))


@pytest.mark.skipif(os.cpu_count() == 1, reason="BLAS has only one thread to limit")
def test_the_users_own_blas_limit_works_in_any_thread():
    finish(start_python("-m", "tests.scenarios", "own_limit_in_another_thread", **FOUR_THREADS))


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


def test_openmp_keeps_its_own_limit():
    pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    code = """
        from tests.scenarios import X, Y, sn, threadpool_info
        sn.fit(X, Y), sn.fit(X, Y, n_threads=2)
        counts = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"}
        assert counts == {1}, counts
    """
    run_code(code, NUMBA_THREADING_LAYER="omp", NUMBA_NUM_THREADS="4", OMP_NUM_THREADS="1")


def test_disabled_compilation_is_explained():
    output = finish(start_python("-c", PREDICT, NUMBA_DISABLE_JIT="1"), status=1)
    assert "cannot run with NUMBA_DISABLE_JIT" in output


def test_two_kinds_of_cpu_share_no_cache_file():
    code = "from softmax_numba._internal.machine.cache import *; print(unique_name(load, ()))"
    assert run_code(code) == run_code(code) != run_code(code, NUMBA_CPU_NAME="x86-64-v2")


def test_a_wait_for_the_compiler_is_explained(tmp_path):
    code = "import softmax_numba as sn; sn.fit([[0], [1]], [0, 1], progress=True)"
    assert "compiling, once" in run_code(code, NUMBA_CACHE_DIR=str(tmp_path))


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
@pytest.mark.parametrize(
    "limit",
    [
        "resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, resource.RLIM_INFINITY))",
        "sn._internal.errors._CONTAINER_LIMITS = [{file!r}]",
    ],
    ids=["address space", "container"],
)
def test_the_memory_check_knows_the_limits_of_the_process(limit, tmp_path):
    (tmp_path / "memory.max").write_text("2000000000\n")
    code = f"""
        import resource, numpy as np, pytest, softmax_numba as sn
        {limit.format(file=str(tmp_path / "memory.max"))}
        with pytest.raises(ValueError, match=r"needs about 8.0 GB.* may use [0-6]"):
            sn.fit(np.ones((1000, 40_000), np.float32), np.arange(1000))
    """
    run_code(code, OPENBLAS_NUM_THREADS="1")


@NEEDS_POSIX
def test_interrupt_while_compiling(tmp_path):
    scenario = "interrupt_while_compiling"
    finish(start_python("-m", "tests.scenarios", scenario, NUMBA_CACHE_DIR=str(tmp_path)))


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


def test_racing_then_damaged_cache(tmp_path):
    environment = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    for process in [start_python("-c", PREDICT, **environment) for _ in range(2)]:
        finish(process)
    for suffix in ("nbi", "nbc"):
        assert "data saved" not in run_code(PREDICT, **environment)
        for file in tmp_path.rglob(f"*.{suffix}"):
            file.write_bytes(file.read_bytes()[:10])
        assert "data saved" in run_code(PREDICT, **environment)


def test_no_writable_cache(tmp_path):
    # Plain files where the folders would go stop even a superuser.
    shutil.copytree(
        ROOT / "softmax_numba", tmp_path / "softmax_numba", ignore=lambda *_: ["__pycache__"]
    )
    for folder in ("_core", "_machine"):
        blocked = tmp_path / "softmax_numba" / folder / "__pycache__"
        blocked.touch()
    environment = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    output = run_code(
        f"import os; os.chdir({str(tmp_path)!r}){PREDICT}print(sn.__file__)", **environment
    )
    assert str(tmp_path) in output
    assert not list(tmp_path.rglob("*.nbi"))


def test_kernels_at_another_vector_width():
    tests = (
        "tests/tutorial/test_agreement_with_reference.py",
        "tests/kernels/test_passes_over_rows.py",
    )
    finish(
        start_python("-m", "pytest", "-q", *tests, "-k", "not parallel", NUMBA_CPU_NAME="generic")
    )
