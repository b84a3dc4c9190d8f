"""The compiled mathematics against the loops, and the properties that any softmax has."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import reference
import softmax_numba as sn
from softmax_numba._machine import threads

# Either side of a vector (2 to 16), a tile (6 high), a block (64) and a part (512 and 1024).
ROWS = [1, 2, 7, 8, 9, 16, 17, 63, 64, 65, 129, 1023, 1024, 1089, 2049]
COLUMNS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 25, 33, 49, 63, 64, 65, 130]
CLASSES = [2, 3, 4, 5, 6, 7, 9, 12, 13, 17]


@st.composite
def problems(draw, budget=3e5):
    n = draw(st.sampled_from([n for n in ROWS if 40 * n <= budget]))
    d = draw(st.sampled_from([d for d in COLUMNS if 4 * n * (d + 8) <= budget]))
    K = draw(st.sampled_from([K for K in CLASSES if K * K * n * (d + 8) <= budget]))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    X = np.asarray(rng.normal(size=(n, d)), order=draw(st.sampled_from("CF")))
    return (
        rng.normal(size=(K, d)) * draw(st.sampled_from([0, 0.1, 1, 30])),
        X,
        rng.integers(K, size=n),
    )


@pytest.mark.parametrize("parallel_work", [np.inf, 0], ids=["serial", "parallel"])
@given(problem=problems())
def test_core_agrees_with_reference(parallel_work, problem):
    theta, X, y = problem
    with mock.patch.object(threads, "PARALLEL_WORK", parallel_work):
        P, cost, gradient = sn.h_theta(theta, X), sn.cost(*problem), sn.gradient(*problem)
    assert_allclose(P, [reference.h_theta(theta, x) for x in X], rtol=1e-11, atol=1e-300)
    assert_allclose(cost, reference.cost(theta, X, y), rtol=1e-12, atol=1e-15)
    assert_allclose(gradient, reference.gradient(theta, X, y), atol=1e-12)
    np.testing.assert_array_equal(sn.h_theta(theta, X[-1]), P[-1])


@given(problems())
def test_float32_agrees_with_float64(problem):
    theta, X, y = problem
    theta, X = theta / (1 + np.abs(theta).max()), X.astype(np.float32)
    assert_allclose(sn.cost(theta, X, y), sn.cost(theta, X.astype(float), y), rtol=1e-5)
    assert_allclose(sn.gradient(theta, X, y), sn.gradient(theta, X.astype(float), y), atol=1e-5)


@given(problems(budget=2e4), st.booleans())
def test_descents_agree(problem, classwise):
    theta, X, y = problem
    arguments, options = (X, y, len(theta), 0.05, 4), {"theta": theta, "classwise": classwise}
    before, expected = theta.copy(), reference.gradient_descent(*arguments, **options)
    assert_allclose(sn.gradient_descent(*arguments, **options), expected, atol=1e-11)
    with mock.patch("softmax_numba._api.tutorial.PARALLEL_WORK", 0):  # the route for large data
        assert_allclose(sn.gradient_descent(*arguments, **options), expected, atol=1e-11)
    np.testing.assert_array_equal(theta, before)


@given(problems(), st.sampled_from([1, 1e4, 1e100, 1e300]))
def test_probabilities_sum_to_one(problem, size):
    theta, X, y = problem
    P = sn.h_theta(theta * size, X)
    assert 0 <= P.min() <= P.max() <= 1
    assert_allclose(P.sum(axis=1), 1, rtol=1e-14)
    assert np.isfinite(sn.cost(theta * min(size, 1e100), X.astype(np.float32), y))


@given(problems())
def test_adding_one_vector_to_every_class_changes_nothing(problem):
    theta, X, _ = problem
    assert_allclose(sn.h_theta(theta + X[0], X), sn.h_theta(theta, X), atol=1e-11)


@given(problems())
def test_gradient_matches_finite_differences(problem):
    theta, X, y = problem
    step = 1e-6 * np.random.default_rng(0).normal(size=theta.shape)
    difference = sn.cost(theta + step, X, y) - sn.cost(theta - step, X, y)
    assert_allclose(np.vdot(sn.gradient(theta, X, y), step), difference / 2, atol=1e-12)


@given(problems())
def test_two_classes_are_logistic_regression(problem):
    theta, X, _ = problem
    assert_allclose(sn.h_theta(theta[:2], X)[:, 1], expit(X @ (theta[1] - theta[0])), atol=1e-12)


@given(problems())
def test_permuting_rows_or_classes_permutes_the_result(problem):
    theta, X, y = problem
    rows, classes = map(np.random.default_rng(0).permutation, (len(X), len(theta)))
    assert_allclose(
        sn.h_theta(theta[classes], X[rows]), sn.h_theta(theta, X)[rows][:, classes], atol=1e-14
    )
    permuted = sn.gradient(theta[classes], X[rows], np.argsort(classes)[y[rows]])
    assert_allclose(permuted, sn.gradient(theta, X, y)[classes], atol=1e-13)


def test_exp_and_log_are_good_to_a_few_ulp():
    scores = -np.geomspace(1e-9, 700, 3001)
    exact = np.exp(scores.astype(np.longdouble))
    P = sn.h_theta([[0.0], [1.0]], scores[:, None])
    assert_allclose(P[:, 1], exact / (1 + exact), rtol=4 * np.finfo(float).eps)
    for dtype, count in ((np.float64, 3001), (np.float32, 2700)):
        rounded = scores[:count:10].astype(dtype)
        costs = [sn.cost([[0.0], [1.0]], score.reshape(1, 1), [0]) for score in rounded]
        assert_allclose(
            costs, np.log1p(np.exp(rounded.astype(float))), rtol=4 * np.finfo(dtype).eps
        )


THETA, X, Y = np.zeros((2, 2)), np.ones((3, 2)), np.array([0, 1, 0])


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((THETA, X, [0, 2, 0]), "y is 2 in row 1"),
        ((THETA, X, [0, -1, 0]), "y is -1 in row 1"),
        ((THETA, X, [0, 0.5, 0]), "whole numbers"),
        ((THETA, X, [0, np.nan, 0]), "y is nan in row 1"),
        ((THETA, X, [0, 1]), "one value for each row"),
        ((THETA, X[:0], Y[:0]), "no rows"),
        ((THETA, X * [1, np.nan], Y), "row 0, column 1"),
        ((THETA - np.eye(2), X * [1, np.inf], Y), "infinite value"),
        ((THETA, np.ma.array(X), Y), "masked"),
        ((THETA[:, :1], X, Y), "theta must have"),
        ((THETA + np.nan, X, Y), "theta holds NaN"),
        ((THETA + 1e300, X * 1e300, Y), "overflow"),
    ],
)
def test_bad_input(arguments, message):
    theta, X, y = arguments
    for function in (sn.cost, sn.gradient, lambda *_: sn.gradient_descent(X, y, 2, theta=theta)):
        with pytest.raises(ValueError, match=message):
            function(*arguments)


@pytest.mark.parametrize(
    "bad", [{"alpha": -1}, {"iters": 1.5}, {"n_classes": 1}, {"classwise": "no"}]
)
def test_bad_descent_arguments(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        sn.gradient_descent(X, Y, **{"n_classes": 2} | bad)
