"""Where the default penalties start and end."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import softmax_numba as sn

from ..helpers import assert_same_model, make_data, make_table

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")
OFFSET = np.random.default_rng(1).normal(size=(200, 3)) + np.arange(3)


def last_lasso(X, y, **options):
    """The documented rule, from two first penalties."""
    first = sn.fit_path(X, y, n_penalties=1, **options).penalties[0]
    if options.get("standardize"):
        return 1e-3 * first
    standardised = sn.fit_path(X, y, n_penalties=1, standardize=True, **options).penalties[0]
    factors = np.array(options.get("penalty_factor", np.ones(X.shape[1])))
    is_penalised = (factors > 0) & (factors < np.inf)
    return 1e-3 * min(first, standardised * X.std(axis=0)[is_penalised].min())


def last_column_matters(units, n=400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, len(units)))
    return X * units, 3 * X[:, -1] + 0.3 * X[:, 0] + rng.logistic(size=n) > 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"grouped": True},
        {"l1_ratio": 0.2, "standardize": True},
        {"penalty_factor": [1, 0, 2, 1]},
        {"fit_intercept": False},
        {"offset": OFFSET},
        {"offset": OFFSET, "fit_intercept": False},
        {"offset": OFFSET, "penalty_factor": [1, 0, np.inf, 1]},
    ],
)
def test_a_path_starts_at_the_smallest_penalty_that_zeroes_everything(options):
    (X, y), options = make_data(), {"l1_ratio": 1, "tol": 1e-12} | options
    path, penalised = sn.fit_path(X, y, n_penalties=8, **options), [0, 2, 3]
    assert path.penalties[-1] == pytest.approx(last_lasso(X, y, **options), rel=2e-5)
    assert not path.models[0].coef[:, penalised].any()
    assert (
        sn.fit(X, y, penalty=0.999 * path.penalties[0], **options).objective
        < path.models[0].objective
    )
    for model, penalty in zip(path.models, path.penalties, strict=True):
        assert_same_model(model, sn.fit(X, y, penalty=penalty, **options), atol=1e-4)


@pytest.mark.filterwarnings("error:The best penalty")
@pytest.mark.parametrize(
    "shape, units",
    [((5000, 5, 3, 0, 30), 1), ((200, 20, 3, 0, 1), 1e4), ((200, 3, 2, 0, 3), [1, 1e3, 1e-1])],
)
def test_the_ridges_grid_brackets_the_best_penalty(shape, units):
    X, y = make_data(*shape)
    cv, counts = sn.fit_cv(X * units, y, n_penalties=15), np.bincount(y)
    assert cv.path.models[0].objective > 0.985 * -counts @ np.log(counts / len(y))
    assert cv.path.penalties[0] > cv.best["penalty"]["1se"] >= cv.penalty > cv.path.penalties[-1]


def test_the_ridges_grid_on_wide_data():
    rng, y = np.random.default_rng(0), np.arange(60) % 3
    X = rng.normal(size=(60, 2000)) + np.outer(y + rng.normal(size=60) / 2, np.arange(2000) < 200)
    cv = sn.fit_cv(X, y, n_penalties=12)
    first, *_, last = cv.path.table()["objective"] / (60 * np.log(3))
    assert first > 0.985 and last < 0.05
    assert cv.path.penalties[0] > cv.penalty > cv.path.penalties[-1]
    given = sn.fit_path(X, y, n_penalties=2, min_ratio=0.5).penalties
    assert_allclose(given, cv.path.penalties[0] * np.array([1, 0.5]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_lasso_ends_by_the_column_of_least_spread(form):
    X, y = last_column_matters([1e4, 30, 1e-2])
    penalties = sn.fit_path(form(X), y, l1_ratio=1).penalties
    assert len(penalties) == 50
    assert penalties[-1] == pytest.approx(last_lasso(X, y, l1_ratio=1))
    assert penalties[-1] < 1e-7 * penalties[0]


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("units", [[1, 1, 1e-6], [1e5, 1e5, 1e5, 1], [1e12, 1], [1e13, 1e12, 1]])
def test_a_column_in_small_units_ends_nearly_unpenalised(units, l1_ratio):
    X, y = last_column_matters(units)
    last = sn.fit_path(X, y, l1_ratio=l1_ratio, n_penalties=10).models[-1]
    assert last.coef[1, -1] == pytest.approx(sn.fit(X, y, penalty=0).coef[1, -1], rel=0.1)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(
    "unit, factor", [(0, 1), (1e-30, 1), (1e-5, np.inf)], ids=["constant", "dust", "excluded"]
)
def test_a_column_that_cannot_enter_does_not_stretch_the_grid(unit, factor, l1_ratio):
    X, y = last_column_matters([1, unit, 1, 1])
    options = {"l1_ratio": l1_ratio, "n_penalties": 2}
    penalties = sn.fit_path(X, y, penalty_factor=[1, factor, 1, 1], **options).penalties
    without = sn.fit_path(np.delete(X, 1, axis=1), y, **options).penalties
    assert_allclose(penalties, without, rtol=0.4)


def test_a_ridge_reaches_a_factor_beside_columns_in_large_units():
    X, y = last_column_matters([1e5, 1e5, 1e5, 1e5, 1])
    table = pd.DataFrame(X[:, :4]).assign(sign=np.where(X[:, 4] > 0, "plus", "minus"))
    assert (sn.fit_path(table, y, n_penalties=5).models[-1].predict(table) == y).mean() > 0.8


def test_a_rare_level_is_not_a_column_in_small_units():
    X, y = make_table()
    table = X[["city"]].copy()
    table.loc[0, "city"] = "Rome"
    first, last = sn.fit_path(table, y, l1_ratio=1, n_penalties=2).penalties
    assert last == pytest.approx(first / 1000)


def words(n, n_words):
    """A few common words and many rare ones, in rows of length one."""
    rng = np.random.default_rng(0)
    counts = np.zeros((n, n_words))
    np.add.at(counts, (np.arange(n)[:, None], (n_words ** rng.random((n, 8))).astype(int)), 1)
    X = counts / np.linalg.norm(counts, axis=1, keepdims=True)
    return X, 4 * X @ rng.normal(size=n_words) + rng.logistic(size=n) > 0


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("weight", [1, 1e30])
def test_a_rare_word_is_not_a_column_in_small_units(weight, l1_ratio):
    X, y = words(600, 500)
    options = {"l1_ratio": l1_ratio, "n_penalties": 2, "sample_weight": np.full(600, weight)}
    first, last = sn.fit_path(sparse.csr_array(X), y, **options).penalties
    assert 3e-4 < last / first <= 1.001e-3


def test_a_rare_sparse_column_in_small_units_still_enters():
    X, y = words(600, 500)
    rare = 1e-5 * (y & (np.arange(600) % 8 == 0))
    path = sn.fit_path(sparse.csr_array(np.column_stack([X[:, :9], rare])), y, l1_ratio=1)
    assert 9 in path.models[-1].selected


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("weight", [1e-30, 7, 1e30])
def test_the_grid_scales_with_the_weights(weight, l1_ratio):
    X, y = last_column_matters([1, 1, 1e-4])
    options = {"l1_ratio": l1_ratio, "n_penalties": 3}
    weighted = sn.fit_path(X, y, sample_weight=np.full(400, weight), **options)
    assert_allclose(weighted.penalties, weight * sn.fit_path(X, y, **options).penalties)
