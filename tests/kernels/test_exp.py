"""Our exp and log1p, against the C library's."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from softmax_numba._internal.core.exp import exp, log1p


@njit
def exp_and_log1p(x):
    results = np.empty((2, len(x)), x.dtype)
    for i in range(len(x)):
        results[0, i] = exp(-x[i])
        results[1, i] = log1p(x[i])
    return results


@pytest.mark.parametrize("real, largest", [(np.float64, 700), (np.float32, 68)])
def test_they_are_good_to_a_few_ulp(real, largest):
    x = np.r_[0, np.geomspace(1e-30, largest, 5000), np.linspace(0, 4, 5000)].astype(real)
    expected = np.exp(-x.astype(float)), np.log1p(x.astype(float))
    assert_allclose(exp_and_log1p(x), expected, rtol=4 * np.finfo(real).eps)
    assert_array_equal(exp_and_log1p(np.array([800, np.inf, np.nan], real))[0], [0, 0, np.nan])
