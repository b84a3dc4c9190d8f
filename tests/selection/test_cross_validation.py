"""Held-out scores, and the penalty that they choose."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import KFold

import softmax_numba as sn

from ..helpers import assert_same_model, make_data, make_table

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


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
    options = {"standardize": True, "tol": 1e-14}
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


@pytest.mark.parametrize("form, d", [(np.asarray, 4), (sparse.csr_array, 600)])
@pytest.mark.slow
def test_held_out_probabilities_equal_a_plain_loop(form, d):
    (X, y), fold_of = make_data(90, d, signal=3), np.arange(90) % 3
    X, y[0], options = form(X), -1, {"l1_ratio": 0.7, "tol": 1e-12}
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
        {"measure": "nonsense"},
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
