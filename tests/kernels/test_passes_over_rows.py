"""The loss, its gradient, the proof's sums and the columns' moments, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

from softmax_numba._internal.core import sparse
from softmax_numba._internal.jit.threads import using_threads
from softmax_numba._internal.rows import exact_hessian, partial_hessian
from softmax_numba._internal.rows.rows import Rows, Targets
from softmax_numba._internal.rows.summary import merge, summarise

from ..helpers import make_data
from .problems import PRECISIONS, SHAPES, STORAGES, TWO_CLASS_SHAPES, make_rows


def assert_first_order_sums(problem, atol):
    rows, basis, theta, Z, scores = problem
    loss, gradient = rows.loss_gradient(basis, theta)
    assert_allclose(loss, -np.sum(problem.w * problem.Y * log_softmax(scores, axis=1)), atol=atol)
    assert_allclose(gradient, Z.T @ (problem.w * (problem.P - problem.Y)), atol=atol)
    expected = [Z.T @ problem.h, (Z * Z).T @ problem.h]
    assert_allclose(partial_hessian.moments(rows, basis, theta), expected, atol=atol)
    first = len(Z) // 3
    probabilities = rows.passes(basis).probabilities(theta, first, len(Z))
    assert_allclose(probabilities, problem.P[first:], atol=atol)


def assert_dual_sums(problem, step):
    rows, basis, theta, Z, _ = problem
    w, P, Y = problem.w, problem.P, problem.Y
    moves = Z @ step if len(step) == len(theta) else step
    Q = P * np.maximum(1 + moves - (P * moves).sum(axis=1, keepdims=True), 0.1)
    Q /= Q.sum(axis=1, keepdims=True)
    residuals = np.empty(P.shape)
    sums = rows.dual_gradient(basis, theta, step, True, residuals)
    assert_allclose(sums.divergence, np.sum(w * (Q - P) ** 2 / P), atol=1e-10)
    assert_allclose(sums.chi_square, np.sum(w * (Y - P) ** 2 / P), rtol=1e-10)
    assert_allclose(residuals, w * (Q - Y), atol=1e-13)
    assert_allclose(sums.gradient, Z.T @ residuals, atol=1e-10)
    assert_allclose(sums.sizes, np.abs(Z).T @ (w * (np.abs(P - Y) + P * (1 - P))), atol=1e-10)
    briefly = rows.dual_gradient(basis, theta, step, False)
    assert_allclose(briefly.gradient, sums.gradient, atol=1e-10)
    assert_allclose(briefly.sizes, np.sum(w * (np.abs(P - Y) + P * (1 - P)), axis=0), atol=1e-10)


@pytest.mark.parametrize("precision, atol", PRECISIONS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", SHAPES)
def test_loss_gradient_and_diagonal(shape, storage, precision, atol, several_calls):
    assert_first_order_sums(make_rows(shape, storage, precision), atol)


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("shape", SHAPES + TWO_CLASS_SHAPES)
def test_sums_that_are_always_in_float64(shape, storage, several_calls):
    problem = make_rows(shape, storage)
    rows, basis, theta, Z, _ = problem
    assert_allclose(
        exact_hessian.gram(rows, basis, exact_hessian.hessian_sums),
        Z.T @ (problem.w * Z),
        atol=1e-10,
    )
    for factors in (problem.P, problem.w):
        expected = [Z.T @ factors, (Z * Z).T @ factors]
        assert_allclose(rows.weighted_sums(basis, factors, 2), expected, atol=1e-10)
    for step in (theta[::-1] / 2, theta[:1]):  # large enough for some of Q to need raising
        assert_dual_sums(problem, step)


@pytest.mark.parametrize("storage", [*STORAGES, "float32"])
@pytest.mark.parametrize(
    "options",
    [
        {"soft": False, "offset": False},
        {"soft": False, "intercept": False},
        {"soft": True},
        {"soft": True, "offset": False, "intercept": False},
    ],
    ids=str,
)
def test_two_classes_take_one_score(storage, options, several_calls):
    for shape in TWO_CLASS_SHAPES:
        for precision, atol in PRECISIONS:
            problem = make_rows(shape, storage, precision, **options)
            assert problem.rows.passes(problem.basis).n_scores == 1
            assert_first_order_sums(problem, atol)
        problem = make_rows(shape, storage, **options)
        assert_dual_sums(problem, 2 * problem.theta[::-1])


@pytest.mark.parametrize("K", [2, 5])
def test_threads_change_no_bit_of_a_dense_pass(K):
    rows, basis, theta, *_ = make_rows((9001, 30, K), "dense")
    with using_threads(1):
        loss, gradient = rows.loss_gradient(basis, theta)
    with using_threads(2):
        assert rows.loss_gradient(basis, theta)[0] == loss
        assert_array_equal(rows.loss_gradient(basis, theta)[1], gradient)


def test_a_theta_too_large_for_the_cache_is_fetched_ahead():
    rows, basis, theta, Z, _ = problem = make_rows((40, 9000, 17), "sparse")
    assert theta.nbytes > sparse._IN_CACHE
    expected = Z.T @ (problem.w * (problem.P - problem.Y))
    assert_allclose(rows.loss_gradient(basis, theta)[1], expected, atol=1e-10)


def test_an_equal_basis_reuses_the_scaled_copy_and_no_other_does():
    rows, basis, *_ = make_rows((20, 3, 3), "sparse")
    changes = {
        "shift": 2 * basis.shift,
        "scale": 2 * basis.scale,
        "has_intercept": False,
        "precision": np.float32,
    }
    for field, value in changes.items():
        passes = rows.passes(basis)
        assert rows.passes(basis._replace(scale=basis.scale.copy())) is passes
        assert rows.passes(basis._replace(**{field: value})) is not passes


@pytest.mark.parametrize("n_rows", [200, 20_000], ids=["by NumPy", "by the kernel"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200, 1e-200])
def test_a_column_out_of_range_has_no_finite_spread(value, n_rows):
    X, y = make_data(n_rows)
    X[:, 1] = 0
    X[-1, 1] = value
    summary = summarise(Rows(X, Targets.of_labels(y, 3), np.ones(n_rows)), 3)
    assert np.isfinite(summary.spread).tolist() == [True, False, True, True]


@pytest.mark.parametrize("n_rows", [200, 20_000], ids=["by NumPy", "by the kernel"])
def test_summaries_merge_and_keep_the_digits_of_timestamps(n_rows):
    X, y = make_data(n_rows)
    weights = np.arange(float(n_rows))
    rows = Rows(X + 1.7e9, Targets.of_labels(y, 3), weights)
    parts = [summarise(rows.take(part), 3) for part in (slice(0, 1), slice(1, 70), slice(70, None))]
    variances = np.cov(X.T, aweights=weights, ddof=0).diagonal()
    for summary in (summarise(rows, 3), merge(merge(*parts[:2]), parts[2])):
        assert summary.weight == weights.sum()
        assert_allclose(summary.mean - 1.7e9, np.average(X, 0, weights), atol=1e-6)
        assert_allclose(summary.spread / weights.sum(), variances, 1e-6)
