"""The factorisation of large blocks solves their equations, even if they are singular."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softmax_numba._internal.core import factor
from softmax_numba._internal.data.padding import padded
from softmax_numba._internal.machine import threads
from softmax_numba._internal.machine.simd import MAX_LANES


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("precision, atol", [(np.float64, 1e-9), (np.float32, 1e-3)])
@pytest.mark.parametrize("size, rank", [(1, 2), (7, 14), (8, 16), (33, 66), (40, 9)])
def test_cholesky(size, rank, precision, atol, n_threads):
    rng = np.random.default_rng(size)
    row_stride = padded(size, np.float32) + MAX_LANES
    A = rng.normal(size=(3, size, rank))
    A = A @ A.transpose(0, 2, 1) / rank
    b = (A @ rng.normal(size=(3, size, 1)))[:, :, 0]
    matrices = np.zeros((3, size, row_stride), precision)
    matrices[:, :, :size] = np.tril(A)
    x = np.zeros((3, row_stride), precision)
    x[:, :size] = b
    scratch = np.zeros((2, factor.PANEL_ROWS * row_stride), precision)
    threading = {"n_parts": 3, "n_threads": min(n_threads, threads.thread_count(np.inf))}
    factor.factorise(matrices, size, row_stride, scratch, **threading)
    factor.solve_factors(matrices, size, row_stride, x, **threading)
    assert_allclose((A @ x[:, :size, None])[:, :, 0], b, atol=atol)
