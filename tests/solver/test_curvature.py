"""The solver's own forms of curvature and of the penalty, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from softmax_numba._internal.rows import exact_hessian, partial_hessian
from softmax_numba._internal.rows.rows import Rows, Targets
from softmax_numba._internal.rows.summary import summarise
from softmax_numba._internal.solver.objective import Objective
from softmax_numba._internal.solver.penalty import Penalty
from softmax_numba._internal.solver.ridge.curvature import _RIDGE_WEIGHT, Diagonal, restore_missed

from ..helpers import make_data
from ..kernels.problems import PRECISIONS, SHAPES, STORAGES, make_rows


@pytest.mark.parametrize("precision, atol", PRECISIONS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_objectives_hessian(shape, storage, precision, atol):
    problem = make_rows(shape, storage, precision)
    rows, basis, theta, *_ = problem
    d, K = theta.shape
    expected = problem.hessian()
    objective = Objective(rows, summarise(rows, K), basis, Penalty.of(np.ones((len(theta), 1))))
    assert_allclose(objective.hessian(theta), expected, atol=atol)
    some = exact_hessian.Entries.of(theta >= min(0.2 / np.sqrt(d), theta.max()))
    matrix, class_curvatures = objective.hessian_on(theta, some)
    part = expected[some.classes, some.terms][:, some.classes, some.terms]
    assert_allclose(matrix[:, : len(part)], part, atol=atol)
    assert_allclose(class_curvatures, problem.h.sum(axis=0), atol=atol)


@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("K, grouped", [(2, False), (5, False), (5, True)])
@pytest.mark.parametrize("d", [9, 9000])  # one part, and several
def test_sums_of_the_penalty(d, K, grouped, ridge):
    strength = np.r_[np.linspace(1, 2, d - 1), 0][:, None]
    theta, step, gradient = np.random.default_rng(K).normal(size=(3, d, K))
    theta[::3] = 0
    unit = Penalty.of(ridge * strength, strength, grouped)
    lasso = np.sum(strength * unit.sizes(theta))
    value = lasso + np.sum(unit.ridge * theta**2) / 2
    assert_allclose(unit.add_to(added := gradient.copy(), theta), value)
    assert_allclose(added, gradient + unit.ridge * theta)
    change = np.sum(strength * unit.sizes(theta + step)) - lasso
    assert_allclose(unit.lasso_change(theta, step), change)


def test_sampled_blocks_are_close_despite_outliers():
    X, y = make_data(20_000, 6, 3)
    X[:5, 0] = 300
    rows = Rows(X, Targets.of_labels(y, 3), np.ones(len(y)))
    objective = Objective.unpenalised(rows, summarise(rows, 3), True)
    arguments = rows, objective.basis, objective.start(), 0.05
    sampled = partial_hessian.class_blocks(*arguments)[0][:, :, : X.shape[1] + 1]
    exact = np.einsum("kjkl->kjl", objective.hessian(objective.start()))
    assert_allclose(np.tril(sampled), np.tril(exact), atol=0.15 * exact.max())
    pooled = partial_hessian.pooled_block(*arguments)[0]
    assert_allclose(pooled, exact.sum(axis=0), atol=0.15 * exact.sum(axis=0).max())


def test_a_column_that_the_sample_misses_keeps_its_curvature():
    """Scaling makes a rare column's rows likely to be drawn, unless they are fitted already."""
    X, y = make_data(20_000, 6, 3)
    X[:, 1] = np.arange(20_000) == 777
    rows = Rows(X, Targets.of_labels(y, 3), np.ones(len(y)))
    objective = Objective.unpenalised(rows, summarise(rows, 3), True)
    theta = objective.start()
    theta[1, 0] = 14 / objective.basis.scale[1]
    missed, diagonal = partial_hessian.class_blocks(rows, objective.basis, theta, 0.05)
    assert (missed[:, 1, 1] < diagonal[1] / 4).all()
    restore_missed(np.einsum("kjj->jk", missed[:, :, : len(theta)]), diagonal)
    assert_allclose(missed[:, 1, 1], diagonal[1])


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_the_ridge_and_diagonal_curvature(shape):
    rows, basis, theta, Z, scores = make_rows(shape, "dense")
    ridge, P = np.linspace(2, 0, len(theta))[:, None], softmax(scores, axis=1)
    gradient = np.ones(theta.shape)
    assert_allclose(Penalty.of(ridge).add_to(gradient, theta), np.sum(ridge * theta**2) / 2)
    assert_allclose(gradient, 1 + ridge * theta)

    diagonal = Diagonal(Objective(rows, None, basis, Penalty.of(np.ones((len(theta), 1)))), theta)
    diagonal.factorise(ridge)
    steps = []
    for h, slopes in zip((rows.weights[:, None] * P * (1 - P)).T, gradient.T, strict=True):
        means = np.append(h @ Z[:, :-1] / h.sum(), 0)
        centring = np.eye(len(theta)) - np.outer(means, np.eye(len(theta))[-1])
        curvatures = h @ (Z - means) ** 2 + _RIDGE_WEIGHT * ridge[:, 0]
        steps.append(centring.T @ (centring @ slopes / curvatures))
    assert_allclose(diagonal.inverse_times(gradient).T, steps - np.mean(steps, axis=0), atol=1e-12)


@pytest.mark.parametrize("K", [2, 3, 4])
@pytest.mark.parametrize("ridge, lasso", [(1, 0), (0, 1), (1, 1), (5, 0.1)])
def test_recentring_finds_the_best_shift(K, ridge, lasso):
    theta = np.random.default_rng(K).normal(size=(20, K)) + 1
    best = Penalty.of(np.full((20, 1), ridge), np.full((20, 1), lasso)).recentre(theta)
    shifted = np.concatenate([best[None], theta - np.linspace(-3, 5, 801)[:, None, None]])
    values = (ridge / 2 * shifted**2 + lasso * np.abs(shifted)).sum(axis=2)
    assert_allclose(np.diff(best), np.diff(theta), atol=1e-14)
    assert (values[0] <= values.min(axis=0) + 1e-12).all()


def test_a_column_of_small_values_and_huge_ones_is_centred_among_the_small():
    rng = np.random.default_rng(0)
    X = rng.normal(1e8, 2e7, (90, 2))
    X[:35, 0] = rng.normal(size=35)
    summary = summarise(Rows(X, Targets.of_labels(np.arange(90) % 2, 2), np.ones(90)), 2)
    assert abs(summary.centre[0]) < 5
    assert summary.centre[1] == summary.mean[1]
