"""Lasso and elastic net, paths, and cross-validation."""

import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold

import reference
import softmax_numba as sn
from softmax_numba._data.rows import Rows
from softmax_numba._inputs.folds import read_folds
from softmax_numba._solvers import curvature, schedule

from .helpers import assert_same_model, make_data, make_table, with_ones

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


def assert_optimality(model, X, y, penalty, ratio, grouped, loss_gradient=None):
    """Each condition holds to a thousandth of its threshold, or to rounding in X's units."""
    if loss_gradient is None:
        theta = np.column_stack([model.coef, model.intercept])
        loss_gradient = len(y) * reference.gradient(theta, with_ones(X), y)
    assert_allclose(loss_gradient[:, -1], 0, atol=1e-4)
    gradient = loss_gradient[:, :-1] + penalty * (1 - ratio) * model.coef
    size = (lambda a: np.linalg.norm(a, axis=0) + 0 * a) if grouped else np.abs
    sizes, threshold = size(model.coef), penalty * ratio
    pull = threshold * model.coef / np.where(sizes > 0, sizes, 1)
    violation = np.where(sizes > 0, np.abs(gradient + pull), size(gradient) - threshold)
    assert (violation <= 1e-3 * threshold + 1e-5 * np.abs(X).max(axis=0)).all()


@given(
    st.sampled_from([(40, 5), (12, 30)]),
    st.integers(2, 5),
    st.sampled_from(["plain", "unscaled", "collinear"]),
    st.sampled_from([0.01, 0.3, 3]),
    st.sampled_from([0.3, 1]),
    st.booleans(),
)
def test_optimality_conditions(shape, K, kind, penalty, ratio, grouped):
    X, y = make_data(*shape, K, seed=K)
    if kind == "unscaled":
        X = (X + 3) * np.geomspace(1e-3, 1e3, X.shape[1])
    if kind == "collinear":
        X[:, 1], X[:, 2] = X[:, 0], X[:, 0] + 1e-4 * X[:, 2]
    model = sn.fit(X, y, penalty=penalty, l1_ratio=ratio, grouped=grouped, tol=1e-10)
    assert_optimality(model, X, y, penalty, ratio, grouped)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("kind", [curvature.Exact, curvature.ClassBlocks, curvature.Diagonal])
def test_a_working_set_ends_optimal_on_every_feature(kind, grouped):
    X, y = make_data(150, 1500, 3, signal=20)
    X[np.abs(X) < 1] = 0
    with mock.patch.object(schedule.Schedule, "_affordable", return_value=kind):
        path = sn.fit_path(
            sparse.csr_array(X), y, l1_ratio=1, grouped=grouped, penalties=[12, 5, 2]
        )
    for model, penalty in zip(path.models, path.penalties, strict=True):
        gradient = (model.predict_proba(X) - np.eye(3)[y]).T @ with_ones(X)
        assert_optimality(model, X, y, penalty, 1, grouped, gradient)
    assert 0 < np.count_nonzero(model.coef.any(axis=0)) < 400
    assert len(pickle.dumps(path)) < model.coef.nbytes * 2


@pytest.mark.parametrize(
    "ratio, grouped, strength, objective, n_zeros",
    [
        (1, False, 0.1, 0.6266754052, 10),
        (1, False, 0.01, 0.2118932512, 8),
        (1, False, 0.001, 0.0736271399, 6),
        (0.5, False, 0.1, 0.5777000266, 9),
        (0.5, False, 0.01, 0.2295272012, 4),
        (0.5, False, 0.001, 0.0889537711, 3),
        (1, True, 0.1, 0.5397566997, 9),
        (1, True, 0.01, 0.1823185525, 3),
        (1, True, 0.001, 0.0668546014, 0),
    ],
)
def test_iris_matches_glmnet(iris, ratio, grouped, strength, objective, n_zeros):
    """The numbers are those of R's glmnet 4.1-6, unstandardised and tightly converged."""
    model = sn.fit(*iris, penalty=150 * strength, l1_ratio=ratio, grouped=grouped)
    assert model.objective == pytest.approx(150 * objective, rel=1e-6)
    assert np.count_nonzero(model.coef == 0) == n_zeros


def test_penalty_factor():
    X, y = make_data()
    scaled = sn.fit(X / [1, 2, 4, 1], y, l1_ratio=1, penalty=3)
    assert sn.fit(
        X, y, l1_ratio=1, penalty=3, penalty_factor=[1, 2, 4, 1]
    ).objective == pytest.approx(scaled.objective)
    X, y = make_table()
    model = sn.fit(X, y, l1_ratio=1, penalty=1e6, penalty_factor={"city": 0})
    assert model.coef.any(axis=0).tolist() == ["city" in name for name in model.feature_names]
    assert model.objective == pytest.approx(-sn.infer(X[["city"]], y).loglik)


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
    rows = Rows(np.zeros((100, 1)), y[None].astype(float), np.ones(100))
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
