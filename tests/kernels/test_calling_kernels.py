"""A kernel is compiled only for the types that its annotations allow."""

import gc
from dataclasses import replace

import numpy as np
import pytest

from softmax_numba._internal.jit import threads
from softmax_numba._internal.solver.penalty import Strengths, lasso_value

from .problems import make_rows


@pytest.mark.parametrize(
    "theta", [np.ones((3, 2), np.int64), np.ones((3, 2), order="F"), np.ones((3, 4))[:, ::2], 1.0]
)
def test_an_argument_of_another_type_is_refused(theta):
    strengths = Strengths(np.ones(3), np.ones(3), 1)
    assert lasso_value(np.ones((3, 2)), strengths) == 6
    with pytest.raises(TypeError, match="The kernel lasso_value cannot take"):
        lasso_value(theta, strengths)


def test_unaligned_and_read_only_rows_are_taken():
    rows, basis, theta, *_ = make_rows((5, 2, 3), "dense")
    loss, _ = rows.loss_gradient(basis, theta)
    unaligned = np.frombuffer(b"." + rows.X.tobytes(), offset=1).reshape(rows.X.shape)
    assert not unaligned.flags.aligned
    assert replace(rows, X=unaligned).loss_gradient(basis, theta)[0] == loss


@pytest.mark.parametrize("is_enabled", [False, True])
def test_compiling_leaves_the_garbage_collector_as_it_was(is_enabled):
    gc.enable() if is_enabled else gc.disable()
    try:
        with pytest.raises(ZeroDivisionError):
            threads.compiling(lambda: 1 / gc.isenabled())
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
