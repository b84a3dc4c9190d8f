"""The helpers on vectors and Cholesky factors, compiled and as Python, against NumPy."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from softmax_numba._internal.core import factor, vectors
from softmax_numba._internal.jit.compile import kernel
from softmax_numba._internal.solver.lasso import cholesky
from softmax_numba._internal.solver.lasso.shrink import shrink

entry = cache(kernel)  # lets Python call a helper's machine code


@pytest.mark.parametrize("size", [0, 1, 7, 70])
def test_vectors_cover_the_length_of_the_first(size, run):
    x, longer = np.random.default_rng(0).normal(size=(2, size + 3))
    y = x.copy()
    assert_allclose(run(entry(vectors.dot))(x[:size], longer), x[:size] @ longer[:size])
    run(entry(vectors.add_multiple))(y[:size], 0.5, longer)
    assert_allclose(y[:size], (x + 0.5 * longer)[:size])
    run(entry(vectors.copy))(y[:size], longer)
    assert_array_equal(y[:size], longer[:size])
    run(entry(vectors.fill))(y[:size], 2.0)
    assert_array_equal(y, np.r_[np.full(size, 2.0), x[size:]])


def factorised(size):
    """A matrix, and its factor in a larger array whose other cells must not be read."""
    root = np.random.default_rng(size).normal(size=(size, 2 * size))
    A = root @ root.T
    U = np.full((size + 2, size + 2), np.nan)
    U[np.triu_indices(size)] = np.linalg.cholesky(A).T[np.triu_indices(size)]
    return A, U


def assert_factor_of(U, A):
    upper = np.triu(U[: len(A), : len(A)])
    assert_allclose(upper.T @ upper, A, atol=1e-11)


@pytest.mark.parametrize("size", [1, 2, 19])
def test_solve(size, run):
    A, U = factorised(size)
    x = A @ np.arange(1.0, size + 1)
    run(entry(factor.solve))(U, size, x)
    assert_allclose(x, np.arange(1, size + 1))


def test_append_builds_a_factor_and_survives_a_duplicate(run):
    A, _ = factorised(12)
    order = [*range(12), 3]
    A = A[order][:, order]
    U = np.full(A.shape, np.nan)
    for size in range(13):
        run(entry(cholesky.append))(U, size, A[size].copy())
        assert_factor_of(U, A[: size + 1, : size + 1])
    assert 0 < U[12, 12] < 1e-5


@pytest.mark.parametrize("size, dropped", [(1, 0), (12, 0), (12, 5), (12, 11)])
def test_delete(size, dropped, run):
    A, U = factorised(size)
    run(entry(cholesky.delete))(U, size, dropped, np.empty(size))
    kept = np.arange(size) != dropped
    assert_factor_of(U, A[kept][:, kept])


def test_update_works_only_while_the_matrix_stays_positive(run):
    A, U = factorised(12)
    plus, minus = np.random.default_rng(0).normal(size=(2, 12)) / 3
    assert run(entry(cholesky.update))(U, 12, plus.copy(), minus.copy())
    assert_factor_of(U, A + np.outer(plus, plus) - np.outer(minus, minus))
    assert not run(entry(cholesky.update))(U, 12, plus, 100 * minus)


@pytest.mark.parametrize("guess", [0.0, 1.0, 1e6])
@pytest.mark.parametrize("share", [0, 0.3, 0.999, 1.001])
@pytest.mark.parametrize("width", [1, 5])
def test_shrink_meets_the_optimality_conditions(width, share, guess, run):
    values = -np.random.default_rng(width).normal(size=width)
    curvatures = np.geomspace(0.01, 100, width)
    threshold = share * np.linalg.norm(values)
    x = values.copy()
    run(entry(shrink))(x, curvatures, threshold, guess)
    if share > 1:
        assert not x.any()
    else:
        assert_allclose(curvatures * x + threshold * x / np.linalg.norm(x), values, atol=1e-9)
