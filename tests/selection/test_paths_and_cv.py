"""Paths and cross-validation."""

import inspect
import pickle
import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold

import softmax_numba as sn
from softmax_numba._internal.api import held_out
from softmax_numba._internal.api.fitter import Fitter
from softmax_numba._internal.data.rows import Rows
from softmax_numba._internal.data.targets import Targets
from softmax_numba._internal.inputs.folds import read_folds

from ..helpers import assert_same_model, make_data, make_table

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")
OFFSET = np.random.default_rng(1).normal(size=(200, 3)) + np.arange(3)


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


@pytest.mark.parametrize("ratio", [0, 0.5, 1])
@pytest.mark.parametrize("factors", [{"city": np.inf}, [1, np.inf, 1, 1]])
def test_an_infinite_factor_excludes_a_column(ratio, factors):
    X, y = make_table()
    cv = sn.fit_cv(X, y, l1_ratio=ratio, n_penalties=4, penalty_factor=factors)
    expected = sn.fit_cv(X.drop(columns="city"), y, l1_ratio=ratio, n_penalties=4)
    assert_allclose(cv.scores.reset_index(), expected.scores.reset_index(), rtol=1e-4)
    assert not cv.model.coef_table().filter(like="city", axis=0).any(axis=None)
    assert_allclose(cv.model.predict_proba(X), expected.model.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_offset_reaches_every_fold(form):
    (X, y), fold_of = make_data(90), np.arange(90) % 3
    X, y[0], offset = form(X), -1, np.random.default_rng(0).normal(size=(90, 4))
    cv = sn.fit_cv(X, y, folds=fold_of, penalties=[2], l1_ratio=0.5, offset=offset, tol=1e-12)
    for test in fold_of == np.arange(3)[:, None]:
        known = np.unique(y[~test]) + 1
        own, other = offset[~test][:, known], offset[test][:, known]
        model = sn.fit(X[~test], y[~test], penalty=2, l1_ratio=0.5, offset=own, tol=1e-12)
        expected = model.predict_proba(X[test], offset=other)
        assert_allclose(cv.held_out[test][:, known], expected, atol=1e-5)
    with pytest.raises(ValueError, match="offset"):
        cv.model.predict(X)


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


def test_the_error_measure_and_the_table_of_both_rules():
    X, y = make_data(d=20, signal=2)
    cv = sn.fit_cv(X, y, l1_ratio=1, n_penalties=20, measure="error", rule="1se")
    accuracy = cv.scores["accuracy"].round(12)
    lowest = accuracy.idxmax()  # the first, so the largest penalty
    simplest = accuracy.index[accuracy >= accuracy.max() - cv.scores["accuracy_se"][lowest]].max()
    assert lowest != cv.scores["log_loss"].idxmin()
    assert cv.penalty == simplest > lowest
    for rule, penalty in (("min", lowest), ("1se", simplest)):
        count = sn.fit(X, y, penalty=penalty, l1_ratio=1).coef.any(axis=0).sum()
        expected = [penalty, count, *cv.scores.loc[penalty, ["log_loss", "accuracy"]]]
        assert cv.best.loc[rule].tolist() == expected
        assert f"{rule} {penalty:.4g} {count} " in " ".join(repr(cv).split())
    assert cv.model is cv.path.models[cv.path.penalties.tolist().index(simplest)]
    assert pickle.loads(pickle.dumps(cv)).best.equals(cv.best)


@pytest.mark.parametrize("most_kept", [0, 1e9])
@pytest.mark.parametrize("form, d", [(np.asarray, 4), (sparse.csr_array, 600)])
def test_held_out_probabilities_equal_a_plain_loop(form, d, most_kept):
    (X, y), fold_of = make_data(90, d, signal=3), np.arange(90) % 3
    X, y[0], options = form(X), -1, {"l1_ratio": 0.7, "tol": 1e-12}
    with mock.patch.object(held_out, "_MOST_KEPT", most_kept):
        cv = sn.fit_cv(X, y, folds=fold_of, penalties=[100, 4, 1e-2], **options)
    expected = np.zeros((90, 4))
    for test in fold_of == np.arange(3)[:, None]:
        model = sn.fit(X[~test], y[~test], penalty=cv.penalty, **options)
        expected[np.ix_(test, model.classes + 1)] = model.predict_proba(X[test])
    assert_allclose(cv.held_out, expected, atol=1e-5)


def test_rows_held_out_twice_or_never():
    (X, y), test = make_data(), np.arange(10)
    trains = np.arange(10, 100), np.arange(100, 200)
    cv = sn.fit_cv(X, y, folds=[(train, test) for train in trains], penalties=[1])
    expected = np.mean([sn.fit(X[t], y[t]).predict_proba(X[test]) for t in trains], axis=0)
    assert_allclose(cv.held_out[:10], expected, atol=1e-4)
    assert np.isnan(cv.held_out[10:]).all()


def test_folds_and_groups_may_name_columns():
    (X, y), number = make_table(), np.arange(400) // 7 % 4
    table, pairs = X.assign(y=y, part=number), [(number != f, number == f) for f in range(4)]
    for named, plain in (
        ({"folds": "part"}, {"folds": pairs}),
        ({"folds": "part"}, {"folds": [f"site {f}" for f in number]}),
        ({"groups": "part", "folds": 2}, {"groups": number, "folds": 2}),
    ):
        cv, expected = (
            sn.fit_cv(*a, penalties=[1], **o) for *a, o in [(table, "y", named), (X, y, plain)]
        )
        assert cv.model.feature_names == expected.model.feature_names
        assert_allclose(cv.held_out, expected.held_out)
    with pytest.raises(ValueError, match="X and folds have different indexes"):
        sn.fit_cv(X, y, folds=table["part"][::-1])


def test_max_features_ends_a_path_and_saves_its_fits():
    X, y = make_data(100, 300)
    whole = sn.fit_path(X, y, l1_ratio=1, n_penalties=12, min_ratio=0.1)
    table = whole.table()
    assert_array_equal(table.index, whole.penalties)
    assert table.to_numpy().tolist() == [
        [m.coef.any(axis=0).sum(), m.objective] for m in whole.models
    ]
    options = {
        "l1_ratio": 1,
        "penalties": whole.penalties,
        "max_features": table["features"].iloc[3],
    }
    fitted, path = [], Fitter.path
    with mock.patch.object(Fitter, "path", lambda *a: (fitted.append(m) or m for m in path(*a))):
        pd.testing.assert_frame_equal(sn.fit_path(X, y, **options).table(), table.iloc[:4])
    assert len(fitted) == 5
    assert_array_equal(sn.fit_cv(X, y, **options).scores.index, whole.penalties[:4])
    with pytest.warns(UserWarning, match="smallest that max_features allows"):
        sn.fit_cv(*make_data(d=20, signal=5), l1_ratio=1, max_features=3)
    X = (rng := np.random.default_rng(0)).normal(size=(300, 20))
    y = (2 * X[:, :3] + rng.gumbel(size=(300, 3))).argmax(axis=1)
    with pytest.warns(UserWarning, match="one that max_features rules out"):
        sn.fit_cv(X, y, l1_ratio=1, max_features=2)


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
                [3] * 200,
                [0, 1] * 99 + [0, np.nan],
            )
        ],
        *[{"penalties": penalties} for penalties in ([], [-1], [np.nan], [[1]])],
        {"groups": np.zeros(200)},
        {"groups": [1]},
        {"groups": np.arange(200), "folds": np.arange(200) % 2},
        {"rule": "max"},
        {"measure": "auc"},
        {"max_features": -1},
        {"max_features": 3},
        {"penalty_factor": [1, 1, 1, np.nan]},
        {"penalty_factor": {"x0": -np.inf}},
        {"offset": np.zeros(200)},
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


def test_plots_show_the_results():
    X, y = make_data(100, 300, signal=5)
    cv = sn.fit_cv(X, y, l1_ratio=1, n_penalties=6, min_ratio=0.1, measure="error")
    ax = cv.plot(Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata().astype(float), 1 - cv.scores["accuracy"])
    assert [line.get_xdata()[0] for line in ax.lines[-2:]] == cv.best["penalty"].tolist()
    counts = [int(label.get_text()) for label in ax.child_axes[0].get_xticklabels()]
    assert counts == cv.path.table()["features"].tolist()
    coefs = np.array([model.coef for model in cv.path.models])
    largest = np.abs(coefs).max(axis=1).sum(axis=0).argmax()
    lines = cv.path.plot(Figure().subplots()).lines
    assert_array_equal(np.transpose([line.get_ydata() for line in lines[:3]]), coefs[..., largest])


@pytest.mark.parametrize("function", [sn.fit, sn.fit_path, sn.fit_cv])
def test_help_describes_every_argument(function):
    text = inspect.getdoc(function)
    described = re.findall(r"^    (\w+): ", text, re.MULTILINE)
    assert described == [
        *inspect.signature(function).parameters,
        "ConvergenceWarning",
        "SeparationWarning",
    ]
    assert "so that a\n        feature leaves the model" in text
