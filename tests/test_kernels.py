"""The sums and the algebra under the solvers, against NumPy."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import log_softmax, softmax

from softmax_numba._core.algebra import descend_coordinates, solve_cholesky
from softmax_numba._data import rows as rows_module
from softmax_numba._data.basis import Basis
from softmax_numba._data.rows import Rows
from softmax_numba._data.summary import merge, summarise
from softmax_numba._data.targets import Targets
from softmax_numba._solver.objective import Objective
from softmax_numba._solver.penalty import Penalty

from .helpers import make_data
from .test_core import problems


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@given(problem=problems(budget=1e6))
def test_sums_over_rows(storage, problem):
    theta, X, y = problem
    (n, d), K, rng = X.shape, len(theta), np.random.default_rng(0)
    theta, shift, weights = (
        np.vstack([theta.T / d, np.arange(K)]),
        rng.normal(size=d),
        rng.random(n),
    )
    T = rng.dirichlet(np.ones(K), n) if d % 2 else np.eye(K)[y]
    if storage == "sparse":
        X, shift = sparse.csr_array(X * (X > 0)), 0 * shift
    rows = Rows(X, Targets(T.T.copy(), K) if d % 2 else Targets.of_labels(y, K), weights)
    basis = Basis.of(shift, rng.random(d), True)
    Z = basis.terms(X)
    P = softmax(Z @ theta, axis=1)
    h = weights[:, None] * P * (1 - P)

    with mock.patch.object(rows_module, "CALL_WORK", 1e5):  # several calls for each sum
        loss, gradient = rows.loss_gradient(basis, theta)
        blocks = rows.class_grams(basis, theta, np.full(K, 1e100))
    assert_allclose(loss, -weights @ (T * log_softmax(Z @ theta, axis=1)).sum(axis=1), atol=1e-10)
    assert_allclose(gradient, Z.T @ (weights[:, None] * (P - T)), atol=1e-10)
    assert_allclose(rows.moments(basis, theta), [Z.T @ h, (Z * Z).T @ h], atol=1e-10)
    assert_allclose(np.tril(blocks[:, :, : d + 1]), np.tril(Z.T * h.T[:, None] @ Z), atol=1e-10)
    W = weights[:, None, None] * P[:, :, None] * (np.eye(K) - P[:, None, :])
    hessian = Objective(rows, None, basis, None).hessian(theta)
    assert_allclose(hessian, np.einsum("ikc,ij,il->kjcl", W, Z, Z, optimize=True), atol=1e-10)


def test_sampled_blocks_are_close_despite_outliers_and_a_rare_column():
    X, y = make_data(20_000, 6, 3)
    X[:5, 0], X[:, 1] = 300, np.arange(20_000) == 777
    rows = Rows(X, Targets.of_labels(y, 3), np.ones(len(y)))
    objective = Objective.unpenalised(rows, summarise(rows, 3), True)
    sampled, exact = (
        objective.class_blocks(objective.start(), 1000),
        objective.hessian(objective.start()),
    )
    for k in range(3):
        assert_allclose(
            np.tril(sampled[k, :, :7]), np.tril(exact[k, :, k]), atol=0.15 * exact.max()
        )


def test_summaries_merge_and_keep_the_digits_of_timestamps():
    X, y = make_data()
    weights = np.arange(200.0)
    rows = Rows(X + 1.7e9, Targets.of_labels(y, 3), weights)
    parts = [summarise(rows.take(part), 3) for part in (slice(0, 1), slice(1, 70), slice(70, None))]
    for summary in (summarise(rows, 3), merge(merge(*parts[:2]), parts[2])):
        assert_allclose(summary.mean - 1.7e9, np.average(X, 0, weights), atol=1e-6)
        assert_allclose(
            summary.spread / weights.sum(), np.cov(X.T, aweights=weights, ddof=0).diagonal(), 1e-6
        )


@pytest.mark.parametrize("size", [1, 7, 8, 33])
def test_solve_cholesky(size):
    rng = np.random.default_rng(size)
    A, b = rng.normal(size=(3, size, 2 * size)), rng.normal(size=(3, size))
    A, x = A @ A.transpose(0, 2, 1), b.copy()
    solve_cholesky(np.linalg.cholesky(A), x)
    assert_allclose(x, np.linalg.solve(A, b[:, :, None])[:, :, 0], rtol=1e-9)


@pytest.mark.parametrize("width", [1, 3])
def test_coordinate_descent_meets_the_optimality_conditions(width):
    rng = np.random.default_rng(0)
    A, U, slopes = rng.normal(size=(12, 40)), rng.normal(size=(12, 2)) / 2, rng.normal(size=12)
    block, signs, n_groups = A @ A.T, np.array([1.0, -1.0]), 12 // width
    matrix, entries = block + 0.5 * np.eye(12) + U * signs @ U.T, np.arange(12).reshape(-1, width)
    model = block[None], entries, np.full(n_groups, 0.5), np.abs(matrix).sum(1)[entries], U, signs
    x, gradient, projection, threshold = (
        np.zeros(entries.shape),
        slopes.copy(),
        np.zeros(2),
        0.4 * width + 0.3,
    )
    for _ in range(20):
        descend_coordinates(
            model,
            np.full(n_groups, threshold),
            100,
            x,
            gradient,
            projection,
            np.zeros(1),
            np.empty(3),
        )
    slopes, norms = (slopes + matrix @ x.ravel())[entries], np.linalg.norm(x, axis=1)
    assert 0 < np.count_nonzero(norms) < n_groups
    assert_allclose(
        slopes[norms > 0], -threshold * x[norms > 0] / norms[norms > 0, None], atol=1e-7
    )
    assert np.linalg.norm(slopes[norms == 0], axis=1).max() <= threshold


@pytest.mark.parametrize("K", [2, 3, 4])
@pytest.mark.parametrize("ridge, lasso", [(1, 0), (0, 1), (1, 1), (5, 0.1)])
def test_recentring_finds_the_best_shift(K, ridge, lasso):
    theta = np.random.default_rng(K).normal(size=(20, K)) + 1
    best = Penalty(np.full((20, 1), ridge), np.full((20, 1), lasso)).recentre(theta)
    shifted = np.concatenate([best[None], theta - np.linspace(-3, 5, 801)[:, None, None]])
    values = (ridge / 2 * shifted**2 + lasso * np.abs(shifted)).sum(axis=2)
    assert_allclose(np.diff(best), np.diff(theta), atol=1e-14)
    assert (values[0] <= values.min(axis=0) + 1e-12).all()
