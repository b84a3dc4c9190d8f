"""Paths and cross-validation."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import softmax_numba as sn
from softmax_numba._data.rows import Rows
from softmax_numba._data.targets import Targets
from softmax_numba._inputs.folds import read_folds

from .helpers import assert_same_model, make_data, make_table

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"grouped": True},
        {"l1_ratio": 0.2, "standardize": True},
        {"penalty_factor": [1, 0, 2, 1]},
        {"fit_intercept": False},
    ],
)
def test_a_path_starts_at_the_smallest_penalty_that_zeroes_everything(options):
    (X, y), options = make_data(), {"l1_ratio": 1} | options
    path, penalised = sn.fit_path(X, y, n_penalties=8, **options), [0, 2, 3]
    assert path.penalties[-1] == pytest.approx(path.penalties[0] / 1000)
    assert not path.models[0].coef[:, penalised].any()
    assert (
        sn.fit(X, y, penalty=0.999 * path.penalties[0], **options).objective
        < path.models[0].objective
    )
    for model, penalty in zip(path.models, path.penalties, strict=True):
        assert_same_model(model, sn.fit(X, y, penalty=penalty, **options), atol=1e-4)


@pytest.mark.parametrize("ratio", [0, 1])
def test_given_penalties_keep_their_order(ratio):
    X, y = make_data()
    path = sn.fit_path(X, y, penalties=[1, 30, 30, 0, 5], l1_ratio=ratio)
    expected = [sn.fit(X, y, penalty=p, l1_ratio=ratio).objective for p in (1, 30, 30, 0, 5)]
    assert_allclose([model.objective for model in path.models], expected, rtol=1e-7)


def test_scores_equal_a_plain_loop():
    X, y = make_data()
    X, weights, splits = X * [1, 10, 100, 0.1], 1.0 + np.arange(200) % 3, list(KFold(3).split(X))
    options = {"standardize": True, "tol": 1e-12}
    cv = sn.fit_cv(X, y, folds=KFold(3), penalties=[1, 100], sample_weight=weights, **options)
    losses, right = [], []
    for train, test in splits:
        model = sn.fit(X[train], y[train], penalty=100, sample_weight=weights[train], **options)
        losses.append(
            np.average(
                -model.predict_log_proba(X[test])[np.arange(len(test)), y[test]],
                weights=weights[test],
            )
        )
        right.append(np.average(model.predict(X[test]) == y[test], weights=weights[test]))
    shares = [weights[test].sum() for _, test in splits]
    expected = [
        f
        for v in (losses, right)
        for f in (np.average(v, weights=shares), np.sqrt(np.cov(v, aweights=shares, ddof=0) / 2))
    ]
    assert_allclose(cv.scores.loc[100], expected, rtol=1e-5)
    assert_same_model(cv.model, sn.fit(X, y, penalty=cv.penalty, sample_weight=weights, **options))


def test_rules_and_the_edge_warning():
    X, y = make_data(d=20)
    best, simple = (
        sn.fit_cv(X, y, l1_ratio=1, n_penalties=20, rule=rule) for rule in ("min", "1se")
    )
    loss = best.scores["log_loss"]
    assert best.penalty == loss.idxmin()
    assert (
        best.penalty
        < simple.penalty
        == loss.index[loss <= loss.min() + best.scores["log_loss_se"][best.penalty]].max()
    )
    for penalties, end in (([1e4, 1e5], "smallest"), ([1e-3, 1e-2], "largest")):
        with pytest.warns(UserWarning, match=end):
            sn.fit_cv(X, y, penalties=penalties)


def test_folds_are_stratified_seeded_and_keep_groups_whole():
    y, groups = np.repeat([0, 1, 2], [50, 40, 10]), np.arange(100) // 3
    rows = Rows(np.zeros((100, 1)), Targets.of_labels(y, 3), np.ones(100))
    tests = [test for _, test in read_folds(5, None, 0, rows)]
    assert [np.bincount(y[test]).tolist() for test in tests] == [[10, 8, 2]] * 5
    assert_array_equal(np.sort(np.concatenate(tests)), np.arange(100))
    assert [np.array_equal(read_folds(5, None, seed, rows)[0][1], tests[0]) for seed in (0, 1)] == [
        True,
        False,
    ]
    for train, test in read_folds(5, groups, 0, rows):
        assert not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize("K", [2, 3])
def test_a_fold_may_lack_a_class_or_a_level(K, tmp_path):
    X, y = make_table()
    X.loc[0, "city"], y[:] = "Rome", np.where(y == "bus", "bus", "car") if K == 3 else "bus"
    y[1] = "tram"
    cv = sn.fit_cv(X, y, n_penalties=4, l1_ratio=0.5, sample_weight=1 + X["member"])
    assert np.isfinite(cv.scores).all(axis=None)
    cv.model.save(tmp_path / "model")
    assert sn.load(tmp_path / "model").predict_proba(X).shape == (400, K)


@pytest.mark.parametrize(
    "bad",
    [
        *[
            {"folds": folds}
            for folds in (
                1,
                2.5,
                1000,
                "5",
                [],
                [([0, 1], [1])],
                [([0], [200])],
                [([0], [])],
                [1, 2],
            )
        ],
        *[{"penalties": penalties} for penalties in ([], [-1], [np.nan], [[1]])],
        {"groups": np.zeros(200)},
        {"groups": [1]},
        {"rule": "max"},
        {"seed": None},
        {"n_penalties": 0},
        {"min_ratio": 1},
    ],
)
def test_bad_arguments(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        sn.fit_cv(*make_data(), **bad)


def test_plots_show_labels_as_plain_text():
    X, y = make_data()
    X, y = (
        pd.DataFrame(X, columns=["$\\bad$", "_under", "a$b", "c"]),
        np.array(["$x^$", "y", "z"])[y],
    )
    for result in (sn.fit_cv(X, y, penalties=[0, 1, 10]), sn.fit_path(X, y, n_penalties=3)):
        ax = Figure().subplots()
        assert result.plot(ax) is ax
        ax.figure.draw_without_rendering()
    assert {text.get_text() for text in ax.get_legend().get_texts()} >= {*X.columns, "class $x^$"}
    assert len(result.plot().lines) == 12
