"""The compiled path, against an independent optimum."""

import sys
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax

import softmax_numba as sn
from softmax_numba._internal.solver.small_path import follow

from ..helpers import compiled_fits, make_data, solver_log, with_ones


def models_by(function, X, Y, l1_ratio, penalties, tol=1e-11):
    """Return the models, all of which must have come from the compiled route."""
    with mock.patch.object(follow, "follow_path", function), solver_log() as records:
        path = sn.fit_path(
            X[:, :-1], Y.argmax(axis=1), penalties=penalties, l1_ratio=l1_ratio, tol=tol
        )
    assert compiled_fits(records) == len(penalties)
    return path.models


def make_problem(K):
    X, y = make_data(30, 3, K, signal=2)
    return with_ones(X), np.eye(K)[y]


def objective(theta, X, Y, l1_ratio, strength):
    penalty = (1 - l1_ratio) * np.sum(theta[:-1] ** 2) / 2 + l1_ratio * np.abs(theta[:-1]).sum()
    return strength * penalty - np.sum(Y * log_softmax(X @ theta, axis=1))


def optimum(X, Y, l1_ratio, strength):
    """By proximal gradient steps, which are slow and sure."""
    theta = np.zeros((X.shape[1], Y.shape[1]))
    rate = 2 / np.linalg.norm(X, 2) ** 2
    for _ in range(700):
        theta -= rate * X.T @ (softmax(X @ theta, axis=1) - Y)
        excess = np.maximum(np.abs(theta[:-1]) - rate * strength * l1_ratio, 0)
        theta[:-1] = np.sign(theta[:-1]) * excess / (1 + rate * strength * (1 - l1_ratio))
    return objective(theta, X, Y, l1_ratio, strength)


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")  # NumPy's scalars
@pytest.mark.parametrize("tol", [1e-11, 1e-4])  # at a loose one, the bound has something to bound
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("K", [2, 3])
def test_each_fit_of_a_path_is_within_its_proven_gap(K, l1_ratio, tol, run):
    X, Y = make_problem(K)
    penalties = [30.0, 3.0, 1.0]
    models = models_by(run(follow.follow_path), X, Y, l1_ratio, penalties, tol)
    for penalty, model in zip(penalties, models, strict=True):
        theta = np.vstack([model.coef.T, model.intercept])
        assert_allclose(model.objective, objective(theta, X, Y, l1_ratio, penalty), rtol=1e-12)
        true_gap = 1 - optimum(X, Y, l1_ratio, penalty) / model.objective
        assert -1e-10 <= true_gap <= model.gap <= 100 * tol


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")
def test_it_runs_the_pass_the_hessian_and_the_proof_of_the_general_solver():
    entered = set()
    tracer = sys.gettrace()
    sys.settrace(lambda frame, *_: entered.add(frame.f_code.co_name))
    try:
        models_by(follow.follow_path.py_func, *make_problem(3), 1, [5.0, 3.0])
    finally:
        sys.settrace(tracer)
    assert {"phi", "cost_and_errors", "add_hessian", "add_dual_gradient", "bound_gap"} <= entered
