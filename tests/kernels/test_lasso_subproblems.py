"""Each way to minimise a quadratic plus a lasso meets the optimality conditions."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from softmax_numba._internal.rows.passes import given
from softmax_numba._internal.solver.lasso.active_groups import descend_groups
from softmax_numba._internal.solver.lasso.active_set import NOT_STARTED, OPTIMAL, descend_entries
from softmax_numba._internal.solver.lasso.few_rows import MEMORY, FewRows, History, descend_rows
from softmax_numba._internal.solver.lasso.proximal import (
    Couplings,
    SparseQuadratic,
    descend_coordinates,
)
from softmax_numba._internal.solver.lasso.quadratic import WORK_ROWS, Quadratic, bfgs_update


def assert_minimum(matrix, slopes, start, x, thresholds, width):
    """Of slopes . d + d . matrix d / 2 + sum_g thresholds[g] |x[g]|, where d = x - start."""
    slopes = (slopes + matrix @ (x - start)).reshape(width, -1).T
    x = x.reshape(width, -1).T
    norms = np.linalg.norm(x, axis=1)
    thresholds = thresholds[: len(x)]
    assert 0 < np.count_nonzero(norms) < len(x)
    lasso_slopes = (thresholds[:, None] * x)[norms > 0] / norms[norms > 0, None]
    assert_allclose(slopes[norms > 0], -lasso_slopes, atol=2e-5)
    assert (np.linalg.norm(slopes, axis=1) <= thresholds + 2e-5).all()


def new_quadratic(hessian, n_groups):
    size = len(hessian)
    return Quadratic(
        hessian,
        n_groups,
        *np.zeros((4, size)),
        factor=np.full(hessian.shape, np.nan),
        active=np.zeros(size, np.intp),
        n_active=np.zeros(1, np.intp),
        work=np.zeros((WORK_ROWS, size)),
    )


def descend(q, start, slopes, thresholds, run):
    q.start[:] = start
    q.move[:] = 0
    q.slopes[:] = slopes
    q.thresholds[:] = thresholds
    if q.n_groups == len(start):
        assert run(descend_entries)(q, NOT_STARTED, 1000) == OPTIMAL
    else:  # so large an objective makes every gain a tiny share, which must then settle fully
        assert run(descend_groups)(q, NOT_STARTED, 1000, np.zeros(3), 1e7) == OPTIMAL
    return start + q.move


def follow_penalties(size, rank, width, run):
    rng = np.random.default_rng(size)
    root = rng.normal(size=(size, rank)) / rank**0.5
    q = new_quadratic(root @ root.T, size // width)
    matrix = q.hessian
    x = np.zeros(size)
    slopes = root @ rng.normal(size=rank)
    is_penalised = np.arange(size) % q.n_groups > 0
    for strength in [1.0, 0.97, 0.9, 0.93, 0.7, 0.71, 1.0]:  # so that entries both enter and leave
        thresholds = strength * width**0.5 * is_penalised
        start = x
        x = descend(q, start, slopes, thresholds, run)
        assert_minimum(matrix, slopes, start, x, thresholds, width)

        step = x - start
        expected = matrix @ step
        observed = 1.1 * expected
        updated = matrix + np.outer(observed, observed) / (step @ observed)
        updated -= np.outer(expected, expected) / (step @ expected)
        run(bfgs_update)(q, step, observed)
        assert_allclose(matrix, updated, atol=1e-10)
        if width == 1:
            active = q.active[: q.n_active[0]]
            U = np.triu(q.factor[: len(active), : len(active)])
            assert len(active) == np.count_nonzero(x)
            assert_allclose(U.T @ U, matrix[active][:, active], atol=1e-9)
        slopes = slopes + expected


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("size, rank", [(12, 40), (45, 90), (90, 25), (150, 400)])
def test_one_factor_serves_through_changes_of_penalty_and_bfgs_updates(size, rank, width):
    follow_penalties(size, rank, width, lambda function: function)


@pytest.mark.parametrize("width", [1, 3])
def test_the_active_set_runs_as_python(width):
    follow_penalties(45, 90, width, lambda function: function.py_func)


def test_a_step_that_shows_no_curvature_teaches_nothing(run):
    q = new_quadratic(np.eye(3), 3)
    run(bfgs_update)(q, np.ones(3), -np.ones(3))
    assert_array_equal(q.hessian, np.eye(3))


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("density", [0, 0.1, 1])
def test_coordinate_descent_on_blocks(density, width, run):
    rng = np.random.default_rng(0)
    roots = [rng.normal(size=(20, 30)) * (rng.random((20, 30)) < density) for _ in range(3)]
    blocks = sparse.block_diag([A @ A.T / 30 for A in roots], dtype=np.float32)
    stored = sparse.csr_array(blocks.toarray())
    matrix = stored.toarray() + np.eye(60)
    slopes = rng.normal(size=60)
    q = SparseQuadratic(
        diagonal=matrix.diagonal().copy(),
        couplings=Couplings(
            stored.data, given(stored.indices.astype(np.uint32)), stored.indptr.astype(np.intp)
        ),
        n_groups=60 // width,
        x=np.zeros(60),
        slopes=slopes.copy(),
        thresholds=np.full(60, 0.8 * width**0.5),
    )
    for _ in range(20):
        for first, stop in pairwise(range(0, q.n_groups + 1, 20)):
            run(descend_coordinates)(q, first, stop, 50, np.zeros((2, width)))
    assert_minimum(matrix, slopes, 0, q.x, q.thresholds, width)
    assert_allclose(q.slopes, slopes + matrix @ q.x, atol=1e-12)


@pytest.mark.parametrize("ridge", [0.0, 0.3])
@pytest.mark.parametrize("K", [2, 4])
def test_descent_on_few_rows(K, ridge, run):
    n_groups, n_rows = 9, 6
    rng = np.random.default_rng(K)
    terms = rng.normal(size=(n_groups, n_rows))
    p = rng.dirichlet(np.ones(K), n_rows).T.copy()
    weighted_p = p * (rng.random(n_rows) + 0.5)
    errors = weighted_p - weighted_p.sum(axis=0) * np.eye(K)[:, np.arange(n_rows) % K]
    slopes = terms @ errors.T
    x = np.zeros((n_groups, K))
    x[0] = np.linspace(-1, 1, K)
    rows = FewRows(
        terms=terms,
        p=p,
        weighted_p=weighted_p,
        x=x,
        slopes=slopes,
        bounds=2 * terms**2 @ (weighted_p * (1 - p)).T + ridge,
        ridge=np.full(n_groups, ridge),
        thresholds=np.full(n_groups, np.median(np.linalg.norm(slopes, axis=1))),
    )
    state = np.zeros(x.size + (K + 1) * n_rows)
    history = History(
        results=np.empty((MEMORY, len(state))),
        changes=np.empty((MEMORY, x.size)),
        gram=np.zeros((MEMORY, MEMORY)),
        factor=np.empty((MEMORY, MEMORY)),
        shares=np.empty(MEMORY),
        mixed=np.empty(len(state)),
    )
    assert run(descend_rows)(rows, state, history, np.inf, 1e-16)

    moves = state[: x.size].reshape(x.shape)
    covariances = weighted_p[:, None] * (np.eye(K)[:, :, None] - p)
    hessian = np.einsum("kci,ji,li->kjcl", covariances, terms, terms).reshape(x.size, x.size)
    hessian += ridge * np.eye(x.size)
    found = (x + moves).T.ravel()
    assert_minimum(hessian, slopes.T.ravel(), x.T.ravel(), found, rows.thresholds, K)
    scores = moves.T @ terms
    assert_allclose(
        state[x.size :], np.vstack([scores, (p * scores).sum(axis=0)]).ravel(), atol=1e-9
    )
