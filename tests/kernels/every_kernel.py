"""Programs that call every kernel on a little data, for Numba's debugging modes."""

import sys
from unittest import mock

import numpy as np
from numba import config
from numpy.testing import assert_allclose

import reference
import softmax_numba as sn
from softmax_numba._internal.core import algebra
from softmax_numba._internal.jit.compile import Kernel, kernels
from softmax_numba._internal.rows import exact_hessian, pairs, partial_hessian
from softmax_numba._internal.solver import tuning

from ..helpers import make_data
from ..solver.steering import general_solver, only_method
from .problems import make_rows
from .test_hessians import assert_borders, assert_exact
from .test_passes_over_rows import assert_dual_sums, assert_first_order_sums


def every_kernel():
    called = set()
    call = Kernel.__call__
    Kernel.__call__ = lambda self, *args, **how: called.add(self) or call(self, *args, **how)

    for shape in (19, 6, 2), (270, 3, 3), (5, 41, 3), (9, 3, 24):
        for storage in "dense", "by column", "sparse":
            problem = make_rows(shape, storage)
            assert_first_order_sums(problem, 1e-10)
            assert_dual_sums(problem, problem.theta / 2)
            assert_exact(exact_hessian.hessian_sums, problem, 1e-10)
            block, _ = partial_hessian.pooled_block(*problem[:3], 1.0)
            assert_allclose(block, problem.Z.T * problem.h.sum(axis=1) @ problem.Z, atol=1e-10)
        assert_exact(pairs.hessian_by_pairs, problem, 1e-10)
        assert_borders(problem, [0, shape[1]], 1e-10)

    rows, basis, *_ = make_rows((19, 6, 2), "dense")
    sums = rows.weighted_sums(basis, np.ones((19, 1)))
    assert_allclose(sums[0, :6, 0], basis.terms(rows.X).sum(axis=0)[:6], atol=1e-10)

    large = np.ones((algebra._LARGE // 3 + 1, 3))
    assert algebra.inner(algebra.plus(large, 1.0, large), large) == 2 * large.size
    assert algebra.add_ridge(large, large[:, :1].copy(), large.copy()) == large.size / 2
    assert not algebra.solve_diagonal(*np.ones((3, 4, 3)))[0].any()

    X, y = make_data(24, 4, 3)
    assert_allclose(
        sn.gradient_descent(X, y, 3, 0.1, 2), reference.gradient_descent(X, y, 3, 0.1, 2)
    )
    assert sn.fit(X, y).converged
    with general_solver():
        assert sn.fit(X, y).converged
        assert sn.fit(X, y, l1_ratio=1).converged
    for labels in y, y > 0:
        path = sn.fit_path(X, labels, penalties=[3, 1], l1_ratio=1)
        assert all(model.converged for model in path.models)
    assert sn.fit(X, y, l1_ratio=1, grouped=True).converged
    assert sn.fit(*make_data(9, 5, 3), l1_ratio=1, grouped=True).converged
    with only_method("diagonal"):
        assert sn.fit(X, y, l1_ratio=1).converged
    with only_method("exact Hessian"), mock.patch.object(tuning, "PYTHON_COST", 1):
        assert sn.fit(X, y, l1_ratio=1).converged  # steps are cheap, so a Hessian serves several

    missed = [kernel.py_func.__name__ for kernel in kernels if kernel not in called]
    assert not missed, missed
    print("ran as Python" if config.DISABLE_JIT else "ran compiled")


def out_of_bounds():
    rows, basis, theta, *_ = make_rows((20, 4, 3), "sparse")
    rows.passes(basis).stored.indptr[-1] += 1  # one past the stored values
    try:
        rows.loss_gradient(basis, theta)
    except IndexError as error:
        print(repr(error))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
