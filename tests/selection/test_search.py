"""A search on the default grid fits few of its penalties, and chooses as if it had fitted all."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import softmax_numba as sn

from ..helpers import as_sparse, make_data, make_factor_table

pytestmark = pytest.mark.filterwarnings("error:The best penalty")
X, Y = make_data(200, 25, signal=1.5)


def assert_as_good_as_the_whole_grid(X, y, folds=5, measure="log_loss", **options):
    grid = sn.fit_path(X, y, **options).penalties
    options |= {"folds": folds, "measure": measure}
    with warnings.catch_warnings(action="ignore"):
        cv = sn.fit_cv(X, y, **options)
        whole = sn.fit_cv(X, y, penalties=grid, tol=1e-10, **options)
    assert len(whole.scores) == 50
    assert_allclose(cv.best["log_loss"], whole.best["log_loss"], rtol=1e-3)
    exact = whole.scores.loc[cv.scores.index]
    errors = np.abs(cv.scores["log_loss"] - exact["log_loss"])
    assert (errors <= np.fmax(0.05 * exact["log_loss_se"], 1e-4)).all()
    assert_array_equal(cv.path.penalties, cv.scores.index)
    assert all(model.converged and model.gap <= 1e-6 for model in cv.path.models)
    at_choice = sn.fit_cv(X, y, penalties=[cv.penalty], tol=1e-10, **options)
    assert_allclose(cv.held_out, at_choice.held_out, atol=2e-3)
    return cv


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [(200, 25, 3), (60, 300, 2), (2000, 4, 4)], ids=str)
def test_few_penalties_give_the_whole_grids_choices(shape, l1_ratio):
    cv = assert_as_good_as_the_whole_grid(*make_data(*shape, signal=2), l1_ratio=l1_ratio)
    assert len(cv.scores) < 35


def test_a_sparse_ridge_whose_survey_is_loose():
    table, y = make_factor_table(1500, [400, 300], 2)
    assert len(assert_as_good_as_the_whole_grid(as_sparse(table), y, folds=3).scores) < 20


@pytest.mark.parametrize("folds", [2, 5])
@pytest.mark.parametrize("l1_ratio, measure", [(0, "error"), (1, "error"), (1, "auc")])
def test_a_jagged_measure_gets_the_whole_grids_choices(l1_ratio, measure, folds):
    assert_as_good_as_the_whole_grid(X, Y, folds, measure, l1_ratio=l1_ratio)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("closeness", [0.1, 0.02])
def test_a_signal_in_the_difference_of_two_columns(closeness, l1_ratio, form):
    rng = np.random.default_rng(0)
    before, change, *others = rng.normal(size=(32, 400))
    y = 2 * change + others[0] / 2 + rng.logistic(size=400) > 0
    X = form(np.column_stack([before, before + closeness * change, *others]))
    cv = assert_as_good_as_the_whole_grid(X, y, l1_ratio=l1_ratio, standardize=True)
    assert cv.best["log_loss"]["min"] < 0.57


@pytest.mark.parametrize("seed", range(12))
def test_a_late_dip_in_a_noisy_curve(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(70, 80)) * np.where(np.arange(80) < 6, 1, 0.02)
    y = 150 * X[:, -1] + rng.logistic(size=70) > 0
    assert_as_good_as_the_whole_grid(X, y, l1_ratio=1)


@pytest.mark.filterwarnings("ignore:The best penalty")
def test_the_folds_of_a_small_table_get_more_digits():
    options = {"l1_ratio": 1, "min_ratio": 1e-3, "n_penalties": 20}
    usual, exact = (sn.fit_cv(X, Y, tol=tol, **options).scores for tol in (1e-8, 1e-14))
    assert_allclose(usual["log_loss"], exact["log_loss"], rtol=1e-7)


def test_the_progress_bar_ends_at_its_total(capsys):
    sn.fit_cv(X, Y, progress=True)
    done, total = re.findall(r"(\d+)/(\d+)", capsys.readouterr().err)[-1]
    assert 50 < int(done) == int(total)


def test_a_dip_that_noise_makes_between_two_surveyed_penalties():
    assert_as_good_as_the_whole_grid(*make_data(60, 100, 2, seed=31), l1_ratio=1)


def test_a_least_error_far_from_the_surveys():
    X, y = make_data(1000, 12, seed=6, signal=1.5)
    assert_as_good_as_the_whole_grid(X, y, measure="error", l1_ratio=1)


def test_one_split_has_no_standard_error():
    rows = np.arange(200)
    assert len(assert_as_good_as_the_whole_grid(X, Y, [(rows < 130, rows >= 130)]).scores) < 30


def test_a_small_table_or_a_grid_shaped_by_the_user_is_fitted_whole():
    assert len(sn.fit_cv(X[:, :15], Y, l1_ratio=1).scores) == 50
    assert len(sn.fit_cv(X, Y, l1_ratio=1).scores) < 30
    assert len(sn.fit_cv(X, Y, l1_ratio=1, min_ratio=1e-3).scores) == 50


def noise_in_large_units():
    return pd.DataFrame(1e3 * np.random.default_rng(0).normal(size=(200, 30))).add_prefix("noise")


@pytest.mark.parametrize("measure", ["log_loss", "error"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("kind", ["small units", "factor", "heavily penalised"])
def test_it_finds_a_column_that_enters_late(kind, l1_ratio, measure):
    y = np.arange(200) % 2
    is_right = np.arange(200) % 25 > 0
    signal = np.where(is_right, y, 1 - y)
    columns = {
        "small units": signal / 1e3,
        "factor": pd.Categorical(signal + 2 * (np.arange(200) // 40)),
        "heavily penalised": signal * 1e3,
    }
    factors = {"late": 300 if kind == "heavily penalised" else 1}
    table = noise_in_large_units().assign(late=columns[kind])
    cv = sn.fit_cv(table, y, l1_ratio=l1_ratio, penalty_factor=factors, measure=measure)
    assert cv.best["accuracy"]["min"] > 0.85


@pytest.mark.parametrize("max_features", [None, 30])
def test_the_edge_warning_blames_max_features_only_if_it_ends_the_grid(max_features):
    y = np.arange(200) % 2
    with pytest.warns(UserWarning, match="largest: no penalised column helps"):
        cv = sn.fit_cv(noise_in_large_units(), y, max_features=max_features)
    assert len(cv.scores) < 50


def test_max_features_ends_the_grid_of_a_search():
    X, y = make_data(400, 40, signal=6)
    allowed = sn.fit_path(X, y, l1_ratio=1, max_features=35).penalties
    with pytest.warns(UserWarning, match="smallest that max_features allows"):
        cv = sn.fit_cv(X, y, l1_ratio=1, max_features=35)
    assert cv.penalty == allowed[-1]
    assert len(cv.scores) < len(allowed)


@pytest.mark.slow
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_number_of_threads_changes_no_bit(l1_ratio):
    X, y = make_data(6000, 40, 6, signal=0.3)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(6000, 60))])
    X[::9, 0] = np.nan
    options = {"l1_ratio": l1_ratio, "n_penalties": 20, "folds": 3, "missing": "impute"}
    with warnings.catch_warnings(action="ignore"):
        one, two = (sn.fit_cv(X, y, n_threads=count, **options) for count in (1, 2))
    assert len(one.scores) < 20
    assert one.scores.equals(two.scores)
    assert_array_equal(one.held_out, two.held_out)
