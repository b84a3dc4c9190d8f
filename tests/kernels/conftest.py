import numpy as np
import pytest

from softmax_numba._internal.jit import threads
from softmax_numba._internal.rows import pairs, partial_hessian, passes


@pytest.fixture(params=[np.inf, 0], ids=["serial", "parallel"])
def several_calls(request, monkeypatch):
    """Split even a small pass into several calls, on one thread and then on all."""
    monkeypatch.setattr(threads, "PARALLEL_WORK", request.param)
    for module in (passes, partial_hessian):
        monkeypatch.setattr(module, "CALL_WORK", 1e6)
    monkeypatch.setattr(pairs, "_ROWS_A_PART", 700)
    monkeypatch.setattr(pairs, "_VALUES_AT_ONCE", 1)


@pytest.fixture(params=["compiled", "python"])
def run(request):
    """Gives a kernel itself, and then its `py_func`."""
    return lambda function: function if request.param == "compiled" else function.py_func
