"""The factorisation of blocks solves their equations, even if they are singular."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softmax_numba._internal.core import factor
from softmax_numba._internal.jit import threads


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("precision, atol", [(np.float64, 1e-9), (np.float32, 1e-3)])
@pytest.mark.parametrize("size, rank", [(1, 2), (7, 14), (8, 16), (33, 66), (40, 9)])
def test_cholesky(size, rank, precision, atol, n_threads):
    rng = np.random.default_rng(size)
    A = rng.normal(size=(3, size, rank))
    A = A @ A.transpose(0, 2, 1) / rank
    b = (A @ rng.normal(size=(3, size, 1)))[:, :, 0]
    matrices = np.tril(A).astype(precision)
    x = b.astype(precision)
    n_threads = min(n_threads, threads.thread_count(np.inf))
    factor.factorise_each(matrices, np.empty_like(x), n_threads=n_threads)
    factor.solve_each(matrices, x, n_threads=n_threads)
    assert_allclose((A @ x[:, :, None])[:, :, 0], b, atol=atol)


def test_a_matrix_of_nan_ends():
    matrices = np.full((1, 3, 3), np.nan)
    factor.factorise_each(matrices, np.empty((1, 3)))
    assert np.isnan(matrices[0, 0, 1])
