"""The small pass against `reference`, and the small path against an independent optimum."""

import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax

import reference
from softmax_numba._internal.machine.ordinary import compiled
from softmax_numba._internal.plain import small_pass, small_path
from softmax_numba._internal.plain.penalty import Strengths
from softmax_numba._internal.plain.small_pass import SmallRows
from softmax_numba._internal.plain.small_path import Candidates, Fits, Intercepts, Iterate, Limits

from ...helpers import make_data, with_ones
from .test_lasso_subproblems import new_quadratic

entry = cache(compiled)  # lets Python call a helper's machine code


def small_rows(X, Y, weights):
    return SmallRows(X.T.copy(), Y.T.copy(), weights, np.empty(Y.T.shape), np.empty((3, len(X))))


@st.composite
def problems(draw):
    """theta, X, y and whole weights, as `reference` takes them."""
    n = draw(st.sampled_from([1, 3, 8, 9, 33]))
    d = draw(st.integers(1, 4))
    K = draw(st.integers(2, 5))
    X = draw(arrays(float, (n, d), elements=st.floats(-4, 4)))
    theta = draw(arrays(float, (K, d), elements=st.floats(-4, 4)))
    theta *= draw(st.sampled_from([1, 0.1, 100]))
    if K == 2:  # the pass takes their coefficients to be opposite
        theta[0] = -theta[1]
    y = draw(arrays(int, n, elements=st.integers(0, K - 1)))
    return theta, X, y, draw(arrays(int, n, elements=st.integers(1, 3)))


@pytest.mark.parametrize("form", [entry, lambda function: function], ids=["compiled", "python"])
@given(problem=problems())
def test_the_small_pass_agrees_with_the_reference(form, problem):
    theta, X, y, weights = problem
    K, d = theta.shape
    rows = small_rows(X, np.eye(K)[y], weights.astype(float))
    repeated = X.repeat(weights, axis=0), y.repeat(weights)
    atol = 1e-13 * weights.sum() * (1 + (abs(X) @ abs(theta).T).max())

    loss = form(small_pass.phi)(rows, theta.T.copy())
    P = np.array([reference.h_theta(theta, x) for x in X])
    assert_allclose(rows.p.T, P, rtol=atol, atol=1e-300)
    assert_allclose(loss, weights.sum() * reference.cost(theta, *repeated), atol=atol)

    gradient = np.empty((d, K))
    form(small_pass.fill_gradient)(rows, gradient)
    assert_allclose(gradient.T, weights.sum() * reference.gradient(theta, *repeated), atol=atol)

    covariances = weights[:, None, None] * P[:, :, None] * (np.eye(K) - P[:, None, :])
    whole = np.einsum("ikc,ij,il->kjcl", covariances, X, X)
    for is_chosen in (np.ones((K, d), bool), theta >= np.median(theta)):
        classes, terms = map(np.array, is_chosen.nonzero())
        size = len(terms)
        hessian = np.full((size + 1, size + 1), np.nan)
        form(small_pass.fill_hessian)(rows, terms, classes, np.empty((size, len(X))), hessian)
        assert_allclose(hessian[:size, :size], whole[classes, terms][:, classes, terms], atol=atol)


def follow(function, X, Y, l1_ratio, strengths, gap=1e-9, n_steps=50, room=None):
    """Return the fits that were proven."""
    n_rows, n_terms = X.shape
    K = Y.shape[1]
    room = room or n_terms * K
    point = Iterate(
        *np.zeros((3, n_terms, K)),
        noise=np.full((n_terms, 1), 1e-12),
        penalty=Strengths(np.empty(n_terms), np.empty(n_terms), 1),
        reference_class=K - 2,
    )
    candidates = Candidates(
        *np.empty((2, room), np.intp),
        new_quadratic(np.empty((room, room)), room),
        *np.empty((2, room)),
        scaled=np.empty((room, n_rows)),
    )
    intercepts = Intercepts(
        terms=np.full(K - 1, n_terms - 1),
        classes=np.delete(np.arange(K), point.reference_class),
        hessian=np.empty((K - 1, K - 1)),
        step=np.empty(K - 1),
        scaled=np.empty((K - 1, n_rows)),
    )
    is_penalised = np.r_[np.ones(n_terms - 1), 0]
    unit = Strengths((1 - l1_ratio) * is_penalised, l1_ratio * is_penalised, 1)
    limits = Limits(gap, n_steps, 0.9, float(n_rows * (K - 1)), 1e-12)
    count = len(strengths)
    fits = Fits(np.array(strengths), np.empty((count, n_terms, K)), np.empty((count, 3)))
    rows = small_rows(X, Y, np.ones(n_rows))
    n_proven = function(rows, point, candidates, intercepts, unit, limits, fits, np.zeros(3))
    return Fits(*(values[:n_proven] for values in fits))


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
@pytest.mark.parametrize("gap", [1e-9, 1e-2])  # at a loose one, the bound has something to bound
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("K", [2, 3])
def test_each_fit_of_a_path_is_within_its_proven_gap(K, l1_ratio, gap, run):
    X, Y = make_problem(K)
    fits = follow(run(small_path.follow_path), X, Y, l1_ratio, [30.0, 3.0, 1.0], gap)
    assert len(fits.thetas) == 3
    for strength, theta, (value, proven_gap, _) in zip(*fits, strict=True):
        assert_allclose(value, objective(theta, X, Y, l1_ratio, strength), rtol=1e-12)
        assert -1e-10 <= 1 - optimum(X, Y, l1_ratio, strength) / value <= proven_gap <= gap


@pytest.mark.parametrize("trouble", [{"n_steps": 1}, {"room": 3}, {"gap": 1e-20}], ids=str)
def test_a_path_stops_where_it_cannot_prove(trouble):
    assert not len(follow(small_path.follow_path, *make_problem(3), 1, [0.5], **trouble).thetas)


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")
def test_a_debugger_can_step_into_every_function_under_py_func():
    entered = set()
    tracer = sys.gettrace()
    sys.settrace(lambda frame, *_: entered.add(frame.f_code.co_name))
    try:
        follow(small_path.follow_path.py_func, *make_problem(3), 1, [3.0])
    finally:
        sys.settrace(tracer)
    assert {"phi", "dot", "group_size", "update_factor", "factorise_upper", "set_gram"} <= entered
