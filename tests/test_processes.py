"""Threads, child processes, interrupts and the compile cache, each in a new process."""

import shutil

import pytest

from .helpers import ROOT, finish, run_code, start_python

PREDICT = """
import softmax_numba as sn
assert sn.h_theta([[0.0], [0.0]], [1.0]).tolist() == [0.5, 0.5]
"""


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
@pytest.mark.parametrize("scenario", ["threads", "children", "restored_settings", "interrupts"])
def test_scenario(layer, scenario):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    environment = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "4", "OMP_NUM_THREADS": "4"}
    finish(start_python("-m", "tests.scenarios", scenario, **environment))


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
    tests = "tests/test_core.py", "tests/test_kernels.py"
    finish(
        start_python("-m", "pytest", "-q", *tests, "-k", "not parallel", NUMBA_CPU_NAME="generic")
    )
