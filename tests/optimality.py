"""Awkward columns, and checks in NumPy that a fit is at the optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
import softmax_numba as sn

from .differential import judge
from .differential.objective import Objective, Point
from .differential.problems import Problem
from .helpers import make_data, objective, optimum, with_ones

HARD = [
    "timestamp",
    "units",
    "constant",
    "duplicate",
    "nearly collinear",
    "outliers",
    "one column",
    "no columns",
]


def hard_problem(name):
    X, y = make_data(300, 5, 4)
    noise = np.random.default_rng(1).normal(size=300)
    columns = {
        "timestamp": np.column_stack([X[:, 1:], 1.7e9 + 1e3 * X[:, 0]]),
        "units": X * [1e-8, 1e-4, 1, 1e4, 1e8],
        "constant": np.column_stack([X, np.full(300, 0.1), np.zeros(300)]),
        "duplicate": np.column_stack([X, X[:, :2]]),
        "nearly collinear": np.column_stack([X[:, 1:], X[:, 1] + 1e-7 * X[:, 0]]),
        "outliers": X * np.where(noise > 2, 1e4, 1)[:, None],
        "one column": X[:, :1],
        "no columns": X[:, :0],
    }
    return columns[name], y


def assert_optimal(X, y, penalty=1.0):
    model, best = sn.fit(X, y, penalty=penalty), optimum(X, y, penalty)
    assert model.converged
    assert objective(model, X, y, penalty) == pytest.approx(best, rel=1e-6)
    assert model.objective == pytest.approx(best, rel=1e-6)


def assert_optimality(model, X, y, penalty, ratio, grouped, loss_gradient=None):
    """Each condition holds to a thousandth of its threshold, or to rounding in X's units."""
    if loss_gradient is None:
        theta = np.column_stack([model.coef, model.intercept])
        loss_gradient = len(y) * reference.gradient(theta, with_ones(X), y)
    assert_allclose(loss_gradient[:, -1], 0, atol=1e-4)
    gradient = loss_gradient[:, :-1] + penalty * (1 - ratio) * model.coef
    size = (lambda a: np.linalg.norm(a, axis=0) + 0 * a) if grouped else np.abs
    sizes, threshold = size(model.coef), penalty * ratio
    pull = threshold * model.coef / np.where(sizes > 0, sizes, 1)
    violation = np.where(sizes > 0, np.abs(gradient + pull), size(gradient) - threshold)
    assert (violation <= 1e-3 * threshold + 1e-5 * np.abs(X).max(axis=0)).all()


def true_gap(model, X, y, **options):
    """Return the model's relative gap, by a solver that shares no code with the library."""
    problem = Objective(Problem(X, y, options))
    point = Point(problem, problem.theta_of(model))
    with np.errstate(all="ignore"):  # the judge discards trial points that overflow
        lowest, is_settled = judge.reachable(problem, point.theta)
    assert is_settled
    assert model.objective == pytest.approx(float(point.value), rel=1e-8)
    return float(1 - lowest / point.value)
