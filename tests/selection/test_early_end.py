"""A search on the default grid ends once weaker penalties cannot win."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from ..helpers import make_data

pytestmark = pytest.mark.filterwarnings("error:The best penalty")
X, Y = make_data(150, 25, signal=1.5)


def with_whole_grid(X, y, l1_ratio, **options):
    penalties = sn.fit_path(X, y, l1_ratio=l1_ratio).penalties
    return sn.fit_cv(X, y, l1_ratio=l1_ratio, penalties=penalties, **options)


@pytest.mark.slow
@pytest.mark.parametrize("l1_ratio, measure", [(0, "log_loss"), (0.5, "log_loss"), (1, "auc")])
def test_it_is_the_start_of_the_whole_search(l1_ratio, measure):
    options = {"l1_ratio": l1_ratio, "measure": measure, "rule": "1se"}
    X, y = make_data(100, 2, signal=4)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(100, 28))])
    short = sn.fit_cv(X, y, **options)
    whole = with_whole_grid(X, y, **options)
    count = len(short.scores)
    assert count < len(whole.scores) == 50
    assert_array_equal(short.path.penalties, whole.path.penalties[:count])
    assert len(short.path.models) == count
    assert_allclose(short.scores["log_loss"], whole.scores["log_loss"].iloc[:count], rtol=1e-3)
    assert_array_equal(short.best["penalty"], whole.best["penalty"])
    assert_allclose(short.held_out, whole.held_out, atol=1e-3)


def test_a_grid_shaped_by_the_user_is_fitted_whole():
    assert len(sn.fit_cv(X, Y, l1_ratio=1).scores) < 40
    assert len(sn.fit_cv(X, Y, l1_ratio=1, min_ratio=1e-3).scores) == 50


def test_a_curve_that_levels_off_is_followed_to_the_end():
    assert len(sn.fit_cv(*make_data(1000, 3, signal=4)).scores) == 50


def noise_in_large_units():
    return pd.DataFrame(1e3 * np.random.default_rng(0).normal(size=(200, 25))).add_prefix("noise")


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("kind", ["small units", "factor", "heavily penalised"])
def test_it_waits_for_a_column_that_enters_late(kind, l1_ratio):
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
    cv = sn.fit_cv(table, y, l1_ratio=l1_ratio, penalty_factor=factors, measure="error")
    assert cv.best["accuracy"]["min"] > 0.85


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_it_does_not_wait_for_a_factors_rarest_level(l1_ratio):
    sites = np.array(["a", "b"])[np.arange(150) % 2]
    table = pd.DataFrame(X).add_prefix("x").assign(site=sites)
    usual = sn.fit_cv(table, Y, l1_ratio=l1_ratio)
    table.loc[0, "site"] = "c"
    rare = sn.fit_cv(table, Y, l1_ratio=l1_ratio)
    assert abs(len(rare.scores) - len(usual.scores)) <= 1


@pytest.mark.parametrize("max_features", [None, 25])
def test_the_edge_warning_does_not_blame_max_features_for_an_early_end(max_features):
    y = np.arange(200) % 2
    with pytest.warns(UserWarning, match="largest: no penalised column helps"):
        cv = sn.fit_cv(noise_in_large_units(), y, max_features=max_features)
    assert len(cv.scores) < 50


def test_one_split_has_no_standard_error_and_still_ends():
    rows = np.arange(150)
    assert len(sn.fit_cv(X, Y, folds=[(rows < 100, rows >= 100)]).scores) < 50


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
