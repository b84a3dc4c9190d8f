"""Every way to sum the Hessian or a part of it, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softmax_numba._internal.rows import exact_hessian, pairs, partial_hessian, sparse_blocks
from softmax_numba._internal.rows.exact_hessian import Entries

from .problems import PRECISIONS, SHAPES, STORAGES, TWO_CLASS_SHAPES, make_rows

ALL_SHAPES = SHAPES + TWO_CLASS_SHAPES[1::2]


def choices_of_entries(theta):
    """All of them, a scattered few, and the last class's."""
    is_last_class = np.broadcast_to(np.arange(theta.shape[1]) == theta.shape[1] - 1, theta.shape)
    is_large = theta >= np.quantile(theta, 0.6)
    return [Entries.of(mask) for mask in (np.ones(theta.shape, bool), is_large, is_last_class)]


def assert_exact(sum_hessian, problem, atol):
    whole = problem.hessian()
    for entries in choices_of_entries(problem.theta):
        expected = whole[entries.classes, entries.terms][:, entries.classes, entries.terms]
        matrix, class_curvatures = sum_hessian(problem.rows, problem.basis, problem.theta, entries)
        assert_allclose(matrix, expected, atol=atol)
        assert_allclose(class_curvatures, problem.h.sum(axis=0), atol=atol)


@pytest.mark.parametrize("precision, atol", PRECISIONS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", ALL_SHAPES)
def test_the_hessian_by_gram_matrices(shape, storage, precision, atol, several_calls):
    assert_exact(exact_hessian.hessian_sums, make_rows(shape, storage, precision), atol)


@pytest.mark.parametrize("sum_hessian", [exact_hessian.hessian_sums, pairs.hessian_by_pairs])
@pytest.mark.parametrize("precision, atol", PRECISIONS)
@pytest.mark.parametrize("shape", ALL_SHAPES)
def test_the_hessians_of_sparse_rows(shape, precision, atol, sum_hessian, several_calls):
    for intercept in (True, False):
        assert_exact(sum_hessian, make_rows(shape, "sparse", precision, intercept=intercept), atol)


@pytest.mark.parametrize("sum_hessian", [exact_hessian.hessian_sums, pairs.hessian_by_pairs])
@pytest.mark.parametrize("K", [2, 3])
def test_a_nearly_certain_class_keeps_the_digits_of_its_curvature(K, sum_hessian):
    rows, basis, theta, *_ = make_rows((30, 2, K), "sparse", offset=False)
    theta[:] = 0
    theta[-1, 0] = 50
    matrix, _ = sum_hessian(rows, basis, theta, Entries.of(theta != 0))
    assert_allclose(matrix[0, 0], rows.weights.sum() * (K - 1) * np.exp(-50), rtol=1e-12)


def test_the_pairs_run_as_python(monkeypatch):
    for name in ("add_pairs", "unpack_pairs"):
        monkeypatch.setattr(pairs, name, getattr(pairs, name).py_func)
    for K in (2, 3):
        assert_exact(pairs.hessian_by_pairs, make_rows((20, 4, K), "sparse"), 1e-10)


@pytest.mark.parametrize("precision, atol", PRECISIONS)
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", ALL_SHAPES)
def test_the_classes_blocks(shape, storage, precision, atol, several_calls, monkeypatch):
    problem = make_rows(shape, storage, precision)
    rows, basis, theta, Z, _ = problem
    K = theta.shape[1]
    h = problem.h
    first_distinct = K - exact_hessian.n_blocks(K)

    blocks, diagonal = partial_hessian.class_blocks(rows, basis, theta, 1.0)
    expected = (Z.T * h.T[:, None] @ Z)[first_distinct:]
    assert_allclose(np.tril(blocks), np.tril(expected), atol=atol)
    assert_allclose(diagonal, (Z * Z).T @ h, atol=atol)

    block, moments = partial_hessian.pooled_block(rows, basis, theta, 1.0)
    assert_allclose(block, Z.T * h.sum(axis=1) @ Z, atol=atol)
    assert_allclose(moments, [Z.T @ h, diagonal], atol=atol)

    monkeypatch.setattr(sparse_blocks, "_UNSURE_CLASSES", K)
    is_chosen = theta >= np.quantile(theta[:, first_distinct:], 0.6)
    is_chosen[:, :first_distinct] = False
    some = Entries.of(is_chosen)
    matrix, _ = sparse_blocks.support_blocks(rows, basis, theta, some, 1.0)
    within = Z[:, some.terms].T * h[:, some.classes].T @ Z[:, some.terms]
    assert_allclose(matrix.toarray(), within * (some.classes == some.classes[:, None]), atol=atol)
    assert matrix.has_sorted_indices


def assert_borders(problem, common, atol):
    rows, basis, theta, Z, _ = problem
    borders, diagonal = sparse_blocks.borders(rows, basis, theta, np.array(common))
    expected = (Z.T * problem.h.T[:, None] @ Z)[-exact_hessian.n_blocks(theta.shape[1]) :]
    assert_allclose(borders[:, : len(theta)], expected[:, :, common], atol=atol)
    assert_allclose(diagonal, (Z * Z).T @ problem.h, atol=atol)


@pytest.mark.parametrize("precision, atol", PRECISIONS)
@pytest.mark.parametrize("shape", ALL_SHAPES)
def test_the_borders(shape, precision, atol, several_calls):
    n_columns = shape[1]
    assert_borders(make_rows(shape, "sparse", precision), [0, n_columns], atol)
    assert_borders(make_rows(shape, "sparse", precision, intercept=False), [n_columns - 1], atol)


def test_the_border_runs_as_python(monkeypatch):
    as_python = sparse_blocks.add_borders.py_func
    monkeypatch.setattr(sparse_blocks, "add_borders", lambda *args, **_: as_python(*args))
    assert_borders(make_rows((20, 4, 3), "sparse"), [1, 4], 1e-10)


def test_the_gradient_and_hessian_together():
    problem = make_rows((50, 3, 3), "dense")
    loss, gradient, matrix, _ = exact_hessian.gradient_and_hessian(*problem[:3])
    assert loss == problem.rows.loss_gradient(problem.basis, problem.theta)[0]
    assert_allclose(gradient, problem.Z.T @ (problem.w * (problem.P - problem.Y)), atol=1e-10)
    assert_allclose(matrix, problem.hessian().reshape(12, 12), atol=1e-10)
