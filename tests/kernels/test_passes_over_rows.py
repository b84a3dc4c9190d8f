"""The sums and the algebra under the solvers, against NumPy."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import log_softmax, softmax

from softmax_numba._internal.core import factor
from softmax_numba._internal.data import curvature, passes
from softmax_numba._internal.data.basis import Basis
from softmax_numba._internal.data.rows import Rows
from softmax_numba._internal.data.summary import merge, summarise
from softmax_numba._internal.data.targets import Targets
from softmax_numba._internal.machine import threads
from softmax_numba._internal.machine.simd import MAX_LANES, register_file
from softmax_numba._internal.solver.curvature import Diagonal
from softmax_numba._internal.solver.objective import Objective
from softmax_numba._internal.solver.penalty import Penalty

from ..helpers import make_data

# Either side of a vector, a tile (6 high), a block (48 rows) and a part.
SHAPES = [(1, 1, 2), (7, 8, 3), (47, 5, 4), (49, 17, 9), (97, 3, 17), (130, 33, 5), (2003, 12, 7)]


@pytest.fixture(params=[np.inf, 0], ids=["serial", "parallel"])
def several_calls(request):
    with (
        mock.patch.object(threads, "PARALLEL_WORK", request.param),
        mock.patch.object(passes, "CALL_WORK", 1e6),
        mock.patch.object(curvature, "CALL_WORK", 1e6),
    ):
        yield


def make_rows(shape, storage, precision=np.float64):
    """Rows with weights and an offset, a basis, theta, and the terms and scores by NumPy."""
    (n, d, K), rng = shape, np.random.default_rng(0)
    X, shift = rng.normal(size=(n, d)), rng.normal(size=d)
    if storage == "sparse":
        X, shift = X * (X > 0), 0 * shift
    basis = Basis(shift, rng.random(d) + 0.5, True, precision)
    Z = np.column_stack([(X - shift) * basis.scale, np.ones(n)])
    X = {"dense": X, "by column": np.asfortranarray(X), "sparse": sparse.csr_array(X)}[storage]
    targets = Targets.of_labels(rng.integers(K, size=n), K)
    if d % 2:
        targets = Targets(rng.dirichlet(np.ones(K), n).T.copy(), K)
    rows = Rows(X, targets, rng.random(n), offset=rng.normal(size=(n, K)))
    theta = rng.normal(size=(d + 1, K)) / np.sqrt(d)
    return rows, basis, theta, Z, Z @ theta + rows.offset


@pytest.mark.parametrize("precision, atol", [(np.float64, 1e-10), (np.float32, 2e-3)])
@pytest.mark.parametrize("storage", ["dense", "by column", "sparse"])
@pytest.mark.parametrize("shape", SHAPES)
def test_sums_over_rows(shape, storage, precision, atol, several_calls):
    rows, basis, theta, Z, scores = make_rows(shape, storage, precision)
    (d, K), w, T = theta.shape, rows.weights[:, None], rows.targets.probabilities()
    P = softmax(scores, axis=1)
    loss, gradient = rows.loss_gradient(basis, theta)
    assert_allclose(loss, -np.sum(w * T * log_softmax(scores, axis=1)), atol=atol)
    assert_allclose(gradient, Z.T @ (w * (P - T)), atol=atol)

    h = w * P * (1 - P)
    assert_allclose(curvature.moments(rows, basis, theta), [Z.T @ h, (Z * Z).T @ h], atol=atol)
    blocks, diagonal = curvature.class_blocks(rows, basis, theta, 1.0)
    assert_allclose(np.tril(blocks[:, :, :d]), np.tril(Z.T * h.T[:, None] @ Z), atol=atol)
    assert_allclose(diagonal, (Z * Z).T @ h, atol=atol)

    block, both = curvature.pooled_block(rows, basis, theta, 1.0)
    assert_allclose(block, Z.T * h.sum(axis=1) @ Z, atol=atol)
    assert_allclose(both, [Z.T @ h, diagonal], atol=atol)
    some = curvature.Entries.of(theta > 0.2 / np.sqrt(d))
    with mock.patch.object(curvature, "_UNSURE_CLASSES", K):
        matrix = curvature.support_blocks(rows, basis, theta, some, 1.0)[0]
    within = Z[:, some.terms].T * h[:, some.classes].T @ Z[:, some.terms]
    assert_allclose(matrix.toarray(), within * (some.classes == some.classes[:, None]), atol=atol)
    assert matrix.has_sorted_indices

    W = w[:, :, None] * P[:, :, None] * (np.eye(K) - P[:, None, :])
    expected = np.einsum("ikc,ij,il->kjcl", W, Z, Z, optimize=True)
    objective = Objective(rows, summarise(rows, K), basis, None)
    assert_allclose(objective.hessian(theta), expected, atol=atol)
    matrix, firmness = objective.hessian_on(theta, some)
    part = expected[some.classes, some.terms][:, some.classes, some.terms]
    assert_allclose(matrix[:, : len(part)], part, atol=atol)
    assert_allclose(firmness, h.sum(axis=0), atol=atol)
    if storage == "sparse":
        paired = curvature.hessian_sums(rows, basis, theta, some, by_pairs=True)
        assert_allclose(paired[0], matrix, atol=atol)
        assert_allclose(paired[1], firmness, atol=atol)
    if storage == "sparse" and precision is np.float64:
        common = np.array([0, d - 1])
        borders = curvature.borders(rows, basis, theta, common)[0]
        assert_allclose(borders, (Z.T * h.T[:, None] @ Z)[:, :, common], atol=atol)
    if storage == "sparse":
        by_class = curvature.sparse_class_blocks(rows, basis, theta)[:, :, : len(theta)]
        assert_allclose(by_class, np.einsum("kjkl->kjl", expected), atol=atol)
        by_term = curvature.term_blocks(rows, basis, theta)
        assert_allclose(by_term, np.einsum("kjcj->jkc", expected), atol=atol)


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("shape", SHAPES)
def test_sums_that_are_always_in_float64(shape, storage, several_calls):
    rows, basis, theta, Z, scores = make_rows(shape, storage)
    w, T, P = rows.weights[:, None], rows.targets.probabilities(), softmax(scores, axis=1)
    assert_allclose(curvature.gram(rows, basis), Z.T @ (w * Z), atol=1e-10)
    assert_allclose(rows.weighted_sums(basis, P, 2), [Z.T @ P, (Z * Z).T @ P], atol=1e-10)
    for step in (theta[::-1] / 2, theta[:1]):  # large enough for some of Q to need raising
        moves = Z @ step if len(step) > 1 else step
        Q = P * np.maximum(1 + moves - (P * moves).sum(axis=1, keepdims=True), 0.1)
        Q /= Q.sum(axis=1, keepdims=True)
        residuals = np.empty(P.shape)
        divergence, (gradient, sizes), _ = rows.dual_gradient(basis, theta, step, True, residuals)
        assert_allclose(divergence, np.sum(w * (Q - P) ** 2 / P), atol=1e-10)
        assert_allclose(residuals, w * (Q - T), atol=1e-13)
        assert_allclose(gradient, Z.T @ residuals, atol=1e-10)
        assert_allclose(sizes, np.abs(Z).T @ (w * (np.abs(P - T) + P * (1 - P))), atol=1e-10)


def test_sampled_blocks_are_close_despite_outliers():
    X, y = make_data(20_000, 6, 3)
    X[:5, 0] = 300
    rows = Rows(X, Targets.of_labels(y, 3), np.ones(len(y)))
    objective = Objective.unpenalised(rows, summarise(rows, 3), True)
    sampled = objective.class_blocks(objective.start(), 1000)[:, :, : X.shape[1] + 1]
    exact = np.einsum("kjkl->kjl", objective.hessian(objective.start()))
    assert_allclose(np.tril(sampled), np.tril(exact), atol=0.15 * exact.max())
    pooled = objective.pooled_block(objective.start(), 1000)[0]
    assert_allclose(pooled, exact.sum(axis=0), atol=0.15 * exact.sum(axis=0).max())
    whole, some = (
        objective.reduced_hessian(objective.start(), None, s).matrix for s in (None, 1000)
    )
    assert 0 < np.abs(some - whole).max() < 0.15 * whole.max()


def test_a_column_that_the_sample_misses_keeps_its_curvature():
    """Scaling makes a rare column's rows likely to be drawn, unless they are fitted already."""
    X, y = make_data(20_000, 6, 3)
    X[:, 1] = np.arange(20_000) == 777
    rows = Rows(X, Targets.of_labels(y, 3), np.ones(len(y)))
    objective = Objective.unpenalised(rows, summarise(rows, 3), True)
    theta = objective.start()
    theta[1, 0] = 14 / objective.basis.scale[1]
    missed, diagonal = curvature.class_blocks(rows, objective.basis, theta, 0.05)
    assert (missed[:, 1, 1] < diagonal[1] / 4).all()
    assert_allclose(objective.class_blocks(theta, 1000)[:, 1, 1], diagonal[1])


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


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("precision, atol", [(np.float64, 1e-9), (np.float32, 1e-3)])
@pytest.mark.parametrize("size, rank", [(1, 2), (7, 14), (8, 16), (33, 66), (40, 9)])
def test_cholesky(size, rank, precision, atol, n_threads):
    rng, line = np.random.default_rng(size), passes.padded(size, np.float32) + MAX_LANES
    A = rng.normal(size=(3, size, rank))
    A = A @ A.transpose(0, 2, 1) / rank
    b = (A @ rng.normal(size=(3, size, 1)))[:, :, 0]
    matrices, x = np.zeros((3, size, line), precision), np.zeros((3, line), precision)
    matrices[:, :, :size], x[:, :size] = np.tril(A), b
    threading = {"n_parts": 3, "n_threads": min(n_threads, threads.thread_count(np.inf))}
    factor.factorise(
        matrices, size, line, np.zeros((2, factor.PANEL_ROWS * line), precision), **threading
    )
    factor.solve_factors(matrices, size, line, x, **threading)
    assert_allclose((A @ x[:, :size, None])[:, :, 0], b, atol=atol)


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_the_ridge_and_diagonal_curvature(shape):
    rows, basis, theta, Z, scores = make_rows(shape, "dense")
    ridge, P = np.linspace(2, 0, len(theta))[:, None], softmax(scores, axis=1)
    gradient = np.ones(theta.shape)
    assert_allclose(Penalty.of(ridge).add_to(gradient, theta), np.sum(ridge * theta**2) / 2)
    assert_allclose(gradient, 1 + ridge * theta)

    diagonal = Diagonal(Objective(rows, None, basis, None), theta)
    diagonal.factorise(ridge)
    steps = []
    for h, slopes in zip((rows.weights[:, None] * P * (1 - P)).T, gradient.T, strict=True):
        means = np.append(h @ Z[:, :-1] / h.sum(), 0)
        centring = np.eye(len(theta)) - np.outer(means, np.eye(len(theta))[-1])
        steps.append(centring.T @ (centring @ slopes / (h @ (Z - means) ** 2 + ridge[:, 0])))
    assert_allclose(diagonal.solve(gradient).T, steps - np.mean(steps, axis=0), atol=1e-12)


def test_arm_has_32_registers_whatever_features_are_listed():
    assert register_file("arm64", "") == register_file("aarch64", "+neon") == (16, 32)
    assert register_file("x86_64", "+avx,-avx512f") == (32, 16)


@pytest.mark.parametrize("K", [2, 3, 4])
@pytest.mark.parametrize("ridge, lasso", [(1, 0), (0, 1), (1, 1), (5, 0.1)])
def test_recentring_finds_the_best_shift(K, ridge, lasso):
    theta = np.random.default_rng(K).normal(size=(20, K)) + 1
    best = Penalty.of(np.full((20, 1), ridge), np.full((20, 1), lasso)).recentre(theta)
    shifted = np.concatenate([best[None], theta - np.linspace(-3, 5, 801)[:, None, None]])
    values = (ridge / 2 * shifted**2 + lasso * np.abs(shifted)).sum(axis=2)
    assert_allclose(np.diff(best), np.diff(theta), atol=1e-14)
    assert (values[0] <= values.min(axis=0) + 1e-12).all()
