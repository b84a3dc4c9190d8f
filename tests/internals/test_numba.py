"""A Numba that is switched off, that lacks a name we use, or that compiles for another CPU."""

import runpy
from importlib import import_module

import pytest

from ..helpers import ROOT, finish, start_python


@pytest.mark.slow
def test_disabled_compilation_is_explained():
    code = "import softmax_numba as sn; sn.h_theta([[0.0], [0.0]], [1.0])"
    output = finish(start_python("-c", code, NUMBA_DISABLE_JIT="1"), status=1)
    assert "cannot run with NUMBA_DISABLE_JIT" in output


@pytest.mark.parametrize(
    "module, name",
    [
        ("numba.core.cgutils", "for_range"),
        ("numba.core.base", "BaseContext.make_array"),
        ("numba.core.compiler", "CompileResult._rebuild"),
        ("numba.core.cpu", "CPUTargetOptions._nrt"),
    ],
)
def test_each_kind_of_private_name_is_checked(module, name, monkeypatch):
    owner = import_module(module)
    attribute = name
    if "." in name:
        class_name, attribute = name.split(".")
        owner = next(base for base in getattr(owner, class_name).mro() if attribute in vars(base))
    monkeypatch.delattr(owner, attribute)
    with pytest.raises(ImportError, match=f"needs {module}.{name}, which Numba .* install a Numba"):
        runpy.run_path(str(ROOT / "softmax_numba" / "_internal" / "machine" / "unstable.py"))


@pytest.mark.slow
def test_a_missing_private_name_is_one_error_on_import():
    code = "from numba.core import ccallback; del ccallback.CFunc; import softmax_numba"
    output = finish(start_python("-c", code), status=1)
    assert output.count("Traceback") == 1
    assert output.splitlines()[-1].startswith(
        "ImportError: softmax_numba needs numba.core.ccallback"
    )


@pytest.mark.slow
def test_kernels_at_another_vector_width():
    tests = (
        "tests/tutorial/test_agreement_with_reference.py",
        "tests/kernels/test_tutorial_routes.py",
        "tests/kernels/test_passes_over_rows.py",
        "tests/kernels/test_hessians.py",
        "tests/kernels/test_tiled_cholesky.py",
    )
    chosen = "not parallel and not threads"
    finish(start_python("-m", "pytest", "-q", *tests, "-k", chosen, NUMBA_CPU_NAME="generic"))
