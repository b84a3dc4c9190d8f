"""Penalties with the same error or AUC, and the warning for a choice at the grid's edge."""

import warnings

import numpy as np
import pytest

import softmax_numba as sn


def one_useful_column(n, n_columns, slope, intercept, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_columns))
    return X, slope * X[:, 0] + intercept + rng.logistic(size=n) > 0


@pytest.mark.filterwarnings("ignore:The best penalty")
@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    "measure, data",
    [("auc", one_useful_column(300, 1, 2, 1)), ("error", one_useful_column(1500, 3, 0.8, -4))],
)
def test_a_tie_goes_to_the_best_log_loss(measure, data, l1_ratio, rule):
    cv = sn.fit_cv(*data, measure=measure, rule=rule, l1_ratio=l1_ratio)
    by_log_loss = sn.fit_cv(*data, l1_ratio=l1_ratio)
    assert cv.penalty == by_log_loss.penalty < cv.path.penalties[5]


def test_a_tie_in_the_log_loss_too_goes_to_the_larger_penalty():
    X, y = one_useful_column(100, 2, 1, 0)
    with pytest.warns(UserWarning, match="pass larger penalties"):
        cv = sn.fit_cv(X, y, penalties=[1e3, 1e5, 1e4], l1_ratio=1, measure="error")
    assert cv.best["penalty"].tolist() == [1e5, 1e5]


@pytest.mark.filterwarnings("ignore:The best penalty")
@pytest.mark.parametrize("seed", range(6))
def test_one_standard_error_never_chooses_a_smaller_penalty(seed):
    cv = sn.fit_cv(*one_useful_column(60, 8, 1.5, 0, seed), measure="error", l1_ratio=1)
    assert cv.best["penalty"]["1se"] >= cv.best["penalty"]["min"]


def test_the_warning_watches_the_chosen_rule():
    X, y = one_useful_column(400, 2, 1, 0)
    with pytest.warns(UserWarning, match=r"by rule='1se'.*largest.*has a better log-loss") as said:
        cv = sn.fit_cv(X, y, measure="auc", rule="1se")
    assert np.ptp(cv.model.predict_proba(X)[:, 1]) < 0.3
    assert "no penalised column helps" not in str(said[0].message)

    penalties = [1e4, 1e3, 22, 21, 20]
    with pytest.warns(UserWarning, match="smallest"):
        sn.fit_cv(X, y, penalties=penalties)
    with warnings.catch_warnings(action="error"):
        assert sn.fit_cv(X, y, penalties=penalties, rule="1se").penalty == 22


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_no_column_helps_where_the_log_loss_agrees(rule):
    X = np.tile([[0.0], [1.0]], (50, 1))
    y = np.arange(100) // 2 % 2
    with pytest.warns(UserWarning, match="largest: no penalised column helps"):
        sn.fit_cv(X, y, folds=np.arange(100) // 20, l1_ratio=1, measure="error", rule=rule)
