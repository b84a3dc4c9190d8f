"""The lasso's inner problems and sums, against their definitions in NumPy."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from softmax_numba._internal.core import active_set, penalty
from softmax_numba._internal.core.quadratic import Blocks, descend_coordinates
from softmax_numba._internal.machine.simd import MAX_LANES
from softmax_numba._internal.solver.objective import Point
from softmax_numba._internal.solver.penalty import Penalty
from softmax_numba._internal.solver.proof import _slack


def assert_minimum(matrix, slopes, start, x, thresholds, width):
    """Of slopes . d + d . matrix d / 2 + sum_g thresholds[g] |x[g]|, where d = x - start."""
    slopes, x = (slopes + matrix @ (x - start)).reshape(width, -1).T, x.reshape(width, -1).T
    norms, thresholds = np.linalg.norm(x, axis=1), thresholds[: len(x)]
    assert 0 < np.count_nonzero(norms) < len(x)
    pulls = (thresholds[:, None] * x)[norms > 0] / norms[norms > 0, None]
    assert_allclose(slopes[norms > 0], -pulls, atol=2e-5)
    assert (np.linalg.norm(slopes, axis=1) <= thresholds + 2e-5).all()


def make_quadratic(size, rank, width, rng):
    A, line = rng.normal(size=(size, rank)), -(-size // MAX_LANES) * MAX_LANES + MAX_LANES
    matrix = np.pad(A @ A.T / rank, [(0, 0), (0, line - size)])
    vectors, work = np.zeros((4, line)), np.zeros((active_set.WORK_ROWS, line))
    kept = np.zeros((size, line)), np.zeros(size + 1, np.intp), work
    return active_set.Quadratic(matrix, size, line, size // width, *vectors, *kept), A / rank**0.5


def descend(q, start, slopes, thresholds):
    q.start[: q.size], q.move[:], q.slopes[: q.size], q.thresholds[: q.size] = (
        start,
        0,
        slopes,
        thresholds,
    )
    kernel = active_set.descend_entries if q.n_groups == q.size else active_set.descend_groups
    assert kernel(q, np.r_[np.zeros(4), 1e-7], 1000) == 0
    return start + q.move[: q.size]


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("size, rank", [(12, 40), (45, 90), (90, 25), (150, 400)])
def test_one_factor_serves_through_changes_of_penalty_and_bfgs_updates(size, rank, width):
    rng = np.random.default_rng(size)
    (q, A), x = make_quadratic(size, rank, width, rng), np.zeros(size)
    slopes, matrix = A @ rng.normal(size=rank), q.matrix[:, :size]
    is_penalised = np.arange(size) % q.n_groups > 0
    for strength in [1.0, 0.97, 0.9, 0.93, 0.7, 0.71, 1.0]:  # so that entries both enter and leave
        thresholds, start = strength * width**0.5 * is_penalised, x
        x = descend(q, start, slopes, thresholds)
        assert_minimum(matrix, slopes, start, x, thresholds, width)
        step, expected = x - start, matrix @ (x - start)
        observed = 1.1 * expected
        updated = matrix + np.outer(observed, observed) / (step @ observed)
        updated -= np.outer(expected, expected) / (step @ expected)
        active_set.bfgs_update(q, step, observed)
        assert_allclose(matrix, updated, atol=1e-10)
        held = q.order[: q.order[size]]
        if width == 1:
            U = np.triu(q.factor[: len(held), : len(held)])
            assert len(held) == np.count_nonzero(x)
            assert_allclose(U.T @ U, matrix[held][:, held], atol=1e-9)
        slopes = slopes + expected


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("density", [0, 0.1, 1])
def test_coordinate_descent_on_blocks(density, width):
    rng, ends = np.random.default_rng(0), np.arange(0, 61, 20)
    roots = [rng.normal(size=(20, 30)) * (rng.random((20, 30)) < density) for _ in pairwise(ends)]
    stored = sparse.csr_array(
        sparse.block_diag([A @ A.T / 30 for A in roots], dtype=np.float32).toarray()
    )
    matrix, thresholds = stored.toarray() + np.eye(60), np.full(60, 0.8 * width**0.5)
    blocks = Blocks(stored.data, stored.indices, stored.indptr.astype(np.intp), 60 // width, width)
    x, slopes, parts = np.zeros(60), rng.normal(size=60), ends[: 4 if width == 1 else 2]
    moving, work = slopes.copy(), np.zeros((3, 2 * width))
    for _ in range(20):
        problem = parts, x, moving, thresholds, work, 50
        descend_coordinates(matrix.diagonal().copy(), blocks, *problem, n_parts=len(parts) - 1)
    assert_minimum(matrix, slopes, 0, x, thresholds, width)
    assert_allclose(moving, slopes + matrix @ x, atol=1e-12)


@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("K, grouped", [(2, False), (5, False), (5, True)])
@pytest.mark.parametrize("d", [9, 9000])  # one part, and several
def test_sums_of_the_penalty(d, K, grouped, ridge):
    rng, strength = np.random.default_rng(K), np.r_[np.linspace(1, 2, d - 1), 0][:, None]
    theta, step, gradient = rng.normal(size=(3, d, K))
    theta[::3], gradient[-1], unit = 0, 0, Penalty.of(ridge * strength, strength, grouped)
    sizes, strengths = unit.sizes, unit.strengths(theta)
    gradient[-2] *= 100  # the steepest is in the last part
    lasso = np.sum(strength * sizes(theta))
    value = lasso + np.sum(unit.ridge * theta**2) / 2
    assert_allclose(unit.add_to(added := gradient.copy(), theta), value)
    assert_allclose(added, gradient + unit.ridge * theta)
    assert_allclose(unit.lasso_change(theta, step), np.sum(strength * sizes(theta + step)) - lasso)

    pulls, is_held = np.empty(theta.shape), (theta != 0) | (strength == 0)
    n_held = penalty.find_pulls(theta, gradient, strengths, pulls)
    expected = np.where(is_held, np.inf, sizes(gradient) / (strength + 1e-300))
    expected[:, 0] *= 1 if K > 2 else np.nan
    assert_allclose(pulls, np.nan_to_num(expected, posinf=np.inf))
    assert n_held == np.isinf(pulls).sum()

    G, loss = (gradient - unit.ridge * theta)[:-1], 1000.0 * d
    work, excess = np.sum(G * theta[:-1]), np.max(sizes(G) / strength[:-1])
    expected = value + work / excess + (1 - 1 / excess) * loss
    if ridge:
        beyond = np.maximum(sizes(G) - strength[:-1], 0)
        expected = min(expected, value + work + np.sum(beyond**2 / unit.ridge[:-1]) / 2)
    point = Point(theta, loss + value, gradient, loss, unit)
    assert_allclose(_slack(point, gradient, np.zeros(d))[0], expected)
    gradient[-1] = 1e-9  # a free term's slope is fatal, unless it is within rounding error
    assert _slack(point, gradient, np.zeros(d))[0] == np.inf
    found, rounding = _slack(point, gradient, np.full(d, 2e-9))
    assert_allclose(found, expected)
    assert 1e-10 < rounding / d < 1e-7
