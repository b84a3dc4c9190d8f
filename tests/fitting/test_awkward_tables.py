"""Tables of everyday kinds that strain the solver or its proof all converge at the defaults."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import softmax_numba as sn

from ..helpers import as_sparse, make_data, make_factor_table, near_duplicates
from ..optimality import true_gap
from ..separated import forbid


def telling_levels(K):
    return make_factor_table(9000, [2500], K)


def idle_levels(K):
    """A user's number says nothing of the class, and each user has about four rows."""
    X, y = make_data(12_000, 3, K, seed=1, signal=3)
    users = pd.Categorical(np.random.default_rng(2).integers(3000, size=12_000))
    return pd.DataFrame(X, columns=["a", "b", "c"]).assign(user=users), y


@pytest.mark.slow
@pytest.mark.parametrize("K", [2, 3, 8])
@pytest.mark.parametrize("make, penalty", [(telling_levels, 0.3), (idle_levels, 0.2)])
def test_a_lasso_on_a_factor_with_thousands_of_levels(make, penalty, K):
    table, y = make(K)
    model = sn.fit(table, y, l1_ratio=1, penalty=penalty)
    assert model.gap <= 1e-6

    residuals = np.eye(K)[y] - model.predict_proba(table)
    descents = (as_sparse(table).T @ residuals).T
    is_zero = model.coef == 0
    assert np.count_nonzero(~is_zero) > 1000
    assert np.abs(descents[is_zero]).max() <= penalty * 1.001
    assert_allclose(descents[~is_zero], penalty * np.sign(model.coef[~is_zero]), rtol=0.01)
    assert_allclose(residuals.sum(axis=0), 0, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"l1_ratio": 1, "penalty": 0.01}])
def test_a_tall_table_of_few_distinct_rows(options, n_threads):
    """Alike values round the same way, so their sum's error grows with the rows."""
    rng = np.random.default_rng(0)
    distinct = np.column_stack(
        [rng.integers(1990, 2020, 12), rng.lognormal(9, 1, 12), np.arange(12) % 2]
    )
    shares = softmax(rng.normal(size=(12, 3)), axis=1)
    counts = rng.multinomial(30_000, shares)
    rows, y = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 3)
    model = sn.fit(distinct[rows], y, n_threads=n_threads, **options)
    assert true_gap(model, distinct, counts, **options) <= model.gap <= 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}])
def test_many_classes_with_columns_in_mixed_units(options, n_threads):
    X, y = make_data(400, 4, 20, signal=3)
    X = (X + np.array([0, 200, 5, 1])) * [1e-3, 10, 1e5, 1e8]
    model = sn.fit(X, y, n_threads=n_threads, **options)
    assert true_gap(model, X, y, **options) <= model.gap <= 1e-6


@pytest.mark.parametrize("n_threads", [1, 2])
def test_a_long_sum_of_sorted_labels_is_no_bar_to_a_proof(n_threads):
    """The fit starts at the optimum, and only the rounding of its gradient says otherwise."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": pd.Categorical(rng.integers(40, size=400_000))})
    y = np.sort(rng.integers(3, size=400_000))
    model = sn.fit(table, y, l1_ratio=1, penalty=1e4, n_threads=n_threads)
    counts = np.bincount(y)
    assert model.objective == pytest.approx(-counts @ np.log(counts / len(y)), rel=1e-11)
    assert model.converged
    assert model.n_iter == 0


@pytest.mark.slow
@pytest.mark.parametrize("n_threads", [1, 2])
def test_many_classes_that_columns_in_large_units_nearly_separate(n_threads):
    """Like districts and their houses. The model is too large for its whole Hessian."""
    rng = np.random.default_rng(0)
    factors, y = make_factor_table(1500, [10] * 18, 26)
    centres = rng.normal(size=(26, 8))
    numbers = (centres[y] + 0.5 * rng.normal(size=(1500, 8)) + 5) * np.geomspace(10, 1e6, 8)
    table = pd.DataFrame(numbers).add_prefix("number").join(factors)
    model = sn.fit(table, y, n_threads=n_threads)
    assert model.gap <= 1e-6

    X = as_sparse(table).toarray()
    descents = (np.eye(26)[y] - model.predict_proba(table)).T @ X
    assert_allclose(descents / X.std(axis=0), model.coef / X.std(axis=0), atol=0.05)


@pytest.mark.parametrize("least_share", [1e-3, 1e-30])
def test_soft_labels_that_are_all_positive_need_no_linear_programme(least_share, monkeypatch):
    forbid(monkeypatch, "scipy.optimize.linprog")
    X, _ = make_data(400, 6, 4)
    shares = np.maximum(softmax(12 * X[:, :4], axis=1), least_share)
    model = sn.fit(X, shares, penalty=0)
    assert true_gap(model, X, shares, penalty=0) <= model.gap <= 1e-6


@pytest.mark.parametrize(
    "K, unit, closeness, penalty",
    [(2, 1e4, 3e-8, 1e-3), (3, 1e4, 3e-8, 1e-3), (2, 1e6, 1e-7, 1e-3), (4, 1e5, 1e-6, 1e-2)],
)
def test_a_lasso_on_near_duplicate_columns_in_large_units(K, unit, closeness, penalty):
    X, y = near_duplicates(500, 6, K, unit, closeness)
    model = sn.fit(X, y, l1_ratio=1, penalty=penalty)
    assert model.n_iter < 200
    assert true_gap(model, X, y, l1_ratio=1, penalty=penalty) <= model.gap <= 1e-6


@pytest.mark.parametrize("K", [2, 3])
def test_a_weak_lasso_on_columns_beside_their_float32_copies(K):
    X, y = near_duplicates(500, 6, K, 1e4, None)
    model = sn.fit(X, y, l1_ratio=1, penalty=1e-3)
    originals = sn.fit(X[:, :6], y, l1_ratio=1, penalty=1e-3)
    assert model.objective == pytest.approx(originals.objective, rel=1e-6)


def counts_and_rates(seed):
    rng = np.random.default_rng(seed)
    kind = np.repeat(np.arange(4), [130, 125, 120, 120])
    rates = rng.normal(1 + kind % 2, 1, (8, len(kind))).T
    counts = rng.lognormal(15 + kind % 2, 2)[:, None] * np.cumprod(1 + rates / 100, axis=1)
    return np.where(kind[:, None] < 2, rates, counts), kind


@pytest.mark.filterwarnings("ignore::softmax_numba.ConvergenceWarning")
def test_two_classes_of_counts_beside_two_of_rates():
    """The rates' classes are the largest, but have next to no curvature on any column.

    These are at the edge of what float64 can prove, so the test is of the typical fit.
    """
    models = [sn.fit(*counts_and_rates(seed)) for seed in range(9)]
    assert np.median([model.n_iter for model in models]) < 200
    assert np.median([model.gap for model in models]) <= 1e-6
