"""A Numba that is switched off, checks bounds, lacks a name we use, or is for another CPU."""

import sys
from importlib import import_module

import pytest

import softmax_numba  # noqa: F401

from ..helpers import finish, run_code, start_python

pytestmark = pytest.mark.slow


def run_scenario(name, **environment):
    return finish(start_python("-m", "tests.kernels.every_kernel", name, **environment))


def test_the_library_runs_as_python():
    assert "ran as Python" in run_scenario("every_kernel", NUMBA_DISABLE_JIT="1")


def test_every_kernel_stays_in_bounds():
    assert "ran compiled" in run_scenario("every_kernel", NUMBA_BOUNDSCHECK="1")
    assert "IndexError" in run_scenario("out_of_bounds", NUMBA_BOUNDSCHECK="1")


def test_a_numba_that_lacks_a_private_name_compiles_in_its_own_way(tmp_path):
    code = """
        import numpy as np, pytest
        from numba.core.compiler import CompileResult
        del CompileResult._rebuild
        import reference, softmax_numba as sn
        from softmax_numba._internal.jit import compile, threads

        assert compile.linking is None
        X, y = map(np.array, reference.load_iris())
        X, y = np.tile(X, (12, 1)), np.tile(y, 12)
        theta = np.random.default_rng(0).normal(size=(3, 4))
        threads.PARALLEL_WORK = 0
        assert np.allclose(sn.gradient(theta, X, y), reference.gradient(theta, X, y))
        with pytest.raises(OSError, match="cannot save machine code with Numba"):
            sn.precompile()
    """
    run_code(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert not list(tmp_path.rglob("*.nbc"))


@pytest.mark.parametrize(
    "module, name",
    [
        ("numba.core.cgutils", "alloca_once_value"),
        ("numba.core.compiler", "CompileResult._rebuild"),
        ("numba.core.cpu", "CPUTargetOptions._nrt"),
    ],
)
def test_each_kind_of_missing_name_turns_the_accelerator_off(module, name, monkeypatch):
    owner = import_module(module)
    if "." in name:
        class_name, name = name.split(".")
        owner = next(base for base in getattr(owner, class_name).mro() if name in vars(base))
    monkeypatch.delattr(owner, name)
    monkeypatch.delitem(sys.modules, "softmax_numba._internal.jit.linking")
    with pytest.raises(ImportError, match=name):
        import_module("softmax_numba._internal.jit.linking")


def test_a_pass_on_a_cpu_without_fused_multiply_add():
    tests = "tests/kernels/test_passes_over_rows.py", "tests/kernels/test_exp.py"
    chosen = "(loss_gradient and serial and not sparse) or ulp"
    arguments = "-m", "pytest", "-q", "-n", "0", *tests, "-k", chosen
    finish(start_python(*arguments, NUMBA_CPU_NAME="generic"))
