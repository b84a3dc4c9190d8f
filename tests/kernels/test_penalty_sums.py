"""The penalty's sums and the proof's slack, against their definitions in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softmax_numba._internal.core.algebra import add_ridge
from softmax_numba._internal.solver import penalty
from softmax_numba._internal.solver.penalty import Strengths
from softmax_numba._internal.solver.slack import Distances, proof_slack

GROUPINGS = pytest.mark.parametrize("K, width", [(2, 1), (5, 1), (5, 5)])


def make_point(d, K, width, ridge=0):
    """theta, a step, a gradient and the strengths. The last term is free, and has no slope."""
    theta, step, gradient = np.random.default_rng(K).normal(size=(3, d, K))
    theta[::3] = 0
    gradient[-1] = 0
    gradient[-2] *= 100  # the steepest comes late
    lasso = np.r_[np.linspace(1, 2, d - 1), 0]
    return theta, step, gradient, Strengths(ridge * lasso, lasso, width)


def sizes(values, width):
    return np.abs(values) if width == 1 else np.linalg.norm(values, axis=1, keepdims=True)


def lasso(theta, strengths):
    return np.sum(strengths.lasso[:, None] * sizes(theta, strengths.width))


@pytest.mark.parametrize("d", [9, 9000])  # one part, and several
def test_the_ridge(d):
    theta, _, gradient, strengths = make_point(d, 5, 1, ridge=0.5)
    ridge = strengths.ridge[:, None]
    added = gradient.copy()
    assert_allclose(add_ridge(theta, ridge, added), np.sum(ridge * theta**2) / 2)
    assert_allclose(added, gradient + ridge * theta)


@GROUPINGS
def test_the_lasso_and_its_change(K, width, run):
    theta, step, _, strengths = make_point(90, K, width)
    assert_allclose(run(penalty.lasso_value)(theta, strengths), lasso(theta, strengths))
    change = lasso(theta + step, strengths) - lasso(theta, strengths)
    assert_allclose(run(penalty.lasso_change)(theta, step, strengths), change)
    tiny_change = run(penalty.lasso_change)(theta, 1e-20 * theta, strengths)
    assert_allclose(tiny_change, 1e-20 * lasso(theta, strengths))


@GROUPINGS
def test_kkt_ratios(K, width, run):
    theta, _, gradient, strengths = make_point(90, K, width)
    ratios = np.empty(theta.shape)
    run(penalty.find_kkt_ratios)(theta, gradient, strengths, ratios)
    thresholds = strengths.lasso[:, None]
    is_moving = (theta != 0) | (thresholds == 0)
    assert_allclose(
        ratios, np.where(is_moving, np.inf, sizes(gradient, width) / (thresholds + 1e-300))
    )


@pytest.mark.filterwarnings("ignore:divide by zero")  # NumPy's scalars say so, as Python
@pytest.mark.parametrize("chi_square", [np.inf, 10.0])  # for each bound on the cost of moving Q
@pytest.mark.parametrize("ridge", [0, 0.5])
@GROUPINGS
@pytest.mark.parametrize("d", [9, 90])
def test_the_slack(d, K, width, ridge, chi_square, run):
    theta, _, gradient, strengths = make_point(d, K, width, ridge)
    ridges = strengths.ridge[:-1, None]
    thresholds = strengths.lasso[:-1, None]
    distances = Distances(loss=1000.0 * d, divergence=0.25, chi_square=chi_square)
    value = lasso(theta, strengths) + np.sum(ridges * theta[:-1] ** 2) / 2
    G = gradient[:-1] - ridges * theta[:-1]
    g_dot_theta = np.sum(G * theta[:-1])
    scale = 1 / np.max(sizes(G, width) / thresholds)
    by_triangle = (0.5 + (1 - scale) * chi_square**0.5) ** 2 - 0.25
    expected = value + scale * g_dot_theta + min((1 - scale) * distances.loss, by_triangle)
    if ridge:
        beyond = np.maximum(sizes(G, width) - thresholds, 0)
        expected = min(expected, value + g_dot_theta + np.sum(beyond**2 / ridges) / 2)

    def slack(noise):
        return run(proof_slack)(theta, gradient, noise, strengths, distances)

    assert_allclose(slack(np.zeros((d, 1)))[0], expected)
    gradient[-1] = 1e-9  # a free term's slope is fatal, unless it is within rounding error
    assert slack(np.zeros((d, 1)))[0] == np.inf
    for columns in (1, K):
        found, rounding = slack(np.full((d, columns), 2e-9))
        assert_allclose(found, expected)
        assert 1e-10 < rounding / d < 1e-7


def test_the_slack_of_a_ridge_alone(run):
    theta, _, gradient, _ = make_point(9, 3, 1)
    ridge = Strengths(np.full(9, 0.5), np.zeros(9), 1)
    found, _ = run(proof_slack)(theta, gradient, np.zeros((9, 1)), ridge, Distances(1.0, 0.0, 1.0))
    assert_allclose(found, np.sum(gradient**2))
