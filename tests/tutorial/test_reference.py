"""The reference against hand calculations, and the tutorial's bugs one by one."""

import inspect
import math

import numpy as np
import pytest
from sklearn.datasets import load_iris

import reference
import softmax_numba as sn

from ..helpers import with_ones


def test_formulas_by_hand():
    theta, x = [[0.0, 0.0], [math.log(3), 0.0]], [1.0, 1.0]
    assert (reference.indicator(1, 1), reference.indicator(1, 2)) == (1, 0)
    assert reference.phi(1, theta, x) == pytest.approx(0.75)
    assert reference.cost(theta, [x, x], [0, 1]) == pytest.approx(-math.log(0.25 * 0.75) / 2)
    np.testing.assert_allclose(reference.gradient(theta, [x], [0]), [[-0.75] * 2, [0.75] * 2])


@pytest.mark.parametrize("module", [reference, sn])
def test_descent_starts_at_zero_with_the_intended_rate(module, iris):
    X, y = with_ones(iris[0]), iris[1]
    assert inspect.signature(module.gradient_descent).parameters["iters"].default == 500
    assert not module.gradient_descent(X, y, 3, iters=0).any()
    step = module.gradient_descent(X, y, 3, iters=1, classwise=False)
    np.testing.assert_allclose(step, -1e-4 * module.gradient(np.zeros((3, 5)), X, y), atol=1e-18)


def test_a_class_takes_all_its_steps_before_the_next():
    X, y, theta = [[1.0, 1.0], [-2.0, 1.0]], [0, 1], np.zeros((2, 2))
    for k in (0, 0, 1, 1):
        theta[k] -= 0.5 * reference.gradient(theta, X, y)[k]
    np.testing.assert_allclose(reference.gradient_descent(X, y, 2, 0.5, 2), theta)


@pytest.mark.parametrize("module", [reference, sn])
def test_large_scores_and_an_absent_class(module):
    assert module.cost([[1e4], [-1e4]], [[1.0]], [1]) == 2e4
    assert module.gradient_descent([[1.0]], [0], 3, iters=1).shape == (3, 1)


@pytest.mark.parametrize("X, y", [([[1.0]], [2]), ([[1.0]], [0, 1]), ([[math.nan]], [0]), ([], [])])
def test_bad_input(X, y):
    with pytest.raises(ValueError, match=r"rows?|finite"):
        reference.cost([[0.0], [0.0]], X, y)


def test_iris_is_fishers_table(iris):
    for ours, theirs in zip(iris, load_iris(return_X_y=True), strict=True):
        np.testing.assert_array_equal(ours, theirs)
