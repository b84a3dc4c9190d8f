"""The kernels for model-sized arrays, against NumPy, on either side of a part's end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softmax_numba._internal.core import algebra
from softmax_numba._internal.core.algebra import RUN
from softmax_numba._internal.jit.threads import using_threads

SHAPES = [(1, 2), (7, 3), (5 * RUN // 2, 2), (2 * RUN + 1, 3), (9001, 19), (2, 3 * RUN + 5)]
pytestmark = pytest.mark.parametrize("dtype, tol", [(np.float32, 1e-4), (np.float64, 1e-12)])


@pytest.mark.parametrize("shape", SHAPES)
def test_sums_and_products(shape, dtype, tol):
    rng = np.random.default_rng(0)
    a, b, *rest = rng.normal(size=(5, *shape)).astype(dtype)
    rest, mix, results = np.reshape(rest, (3, -1)), rng.normal(size=4), []
    for n_threads in (1, 2):
        with using_threads(n_threads):
            sums = algebra.plus(a, -0.3, b), algebra.combine(mix, a, rest)
            results.append((*sums, algebra.inner(a, b), algebra.products(rest, a)))
    a = a.astype(float)
    mixed = mix[0] * a + (mix[1:] @ rest).reshape(shape)
    expected = a - 0.3 * b, mixed, np.vdot(a, b), rest @ a.ravel()
    for one, two, right in zip(*results, expected, strict=True):
        assert_array_equal(one, two)
        assert_allclose(one, right, rtol=tol, atol=10 * tol)


def test_a_difference_is_taken_before_it_is_narrowed(dtype, tol):
    a = np.ones(5 * RUN)
    assert_allclose(algebra.plus(a + 2.0**-40, -1, a, np.empty(a.shape, dtype)), 2.0**-40, tol)


@pytest.mark.parametrize("shape", SHAPES)
def test_parts_are_added(shape, dtype, tol):
    sums = np.random.default_rng(0).random((3, *shape), dtype)
    assert_allclose(algebra.add_rows(sums), sums.sum(axis=0), tol)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_diagonal_solve(shape, dtype, tol):
    gradient, means, inverse = np.random.default_rng(0).random((3, *shape), dtype)
    centred, couplings = algebra.solve_diagonal(gradient, means, inverse)
    step = (gradient - means * gradient[-1].astype(float)) * inverse
    assert_allclose(centred, step - step.mean(axis=1, keepdims=True), atol=tol)
    assert_allclose(couplings, (means * step).sum(axis=0), tol, 30 * tol)
