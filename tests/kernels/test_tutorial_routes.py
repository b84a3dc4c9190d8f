"""The tutorial's functions agree with the reference on each route that they take by size."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import reference
import softmax_numba as sn
from softmax_numba._internal.fitting import tutorial
from softmax_numba._internal.jit import threads

from ..tutorial.test_agreement_with_reference import (
    EDGES,
    SPLIT,
    assert_agrees_with_reference,
    pinned,
    problems,
)


@pytest.mark.slow
@pytest.mark.parametrize("parallel_work", [np.inf, 0], ids=["serial", "parallel"])
@settings(max_examples=70)
@pinned(EDGES + SPLIT)
@given(problem=problems() | problems(largest=1e6))
def test_on_one_thread_and_on_all(parallel_work, problem):
    theta, X, y = problem
    with mock.patch.object(threads, "PARALLEL_WORK", parallel_work):
        assert_agrees_with_reference(theta, X, y, [X, sparse.csr_array(X)])
        assert_allclose(sn.h_theta(theta, X[-1]), reference.h_theta(theta, X[-1]), atol=1e-9)


@given(problems(budget=2e4), st.booleans())
def test_the_descent_for_large_data(problem, classwise):
    theta, X, y = problem
    before = theta.copy()
    arguments = X, y, len(theta), 0.05, 4
    expected = reference.gradient_descent(*arguments, theta=theta, classwise=classwise)
    with mock.patch.object(tutorial, "_TINY_WORK", 0):
        found = sn.gradient_descent(*arguments, theta=theta, classwise=classwise)
    assert_allclose(found, expected, atol=1e-11)
    assert_array_equal(theta, before)
