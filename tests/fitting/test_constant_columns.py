"""With no penalty, a column that never varies gets zero, and leaves the rest of the fit alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import softmax_numba as sn
from softmax_numba.sklearn import LogisticRegression, LogisticRegressionCV, SoftmaxClassifier

from ..helpers import make_data, make_table, optimum

pytestmark = pytest.mark.usefixtures("each_route")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("K", [2, 4])
@pytest.mark.parametrize("has_dependence", [False, True])
@pytest.mark.parametrize("value", [0, 0.1, -3e7])
def test_a_constant_column_in_any_place(value, has_dependence, K, form):
    X, y = make_data(300, 3, K, seed=5)
    best = optimum(X, y, 0)
    if has_dependence:
        X = np.column_stack([X, X[:, 0] - 2 * X[:, 1]])
    for place in range(X.shape[1] + 1):
        model = sn.fit(form(np.insert(X, place, value, axis=1)), y, penalty=0)
        assert_array_equal(model.coef[:, place], 0)
        assert np.abs(model.coef).max() < 10
        assert model.objective == pytest.approx(best, rel=1e-6)


def test_a_column_that_varies_only_in_rows_of_no_weight():
    X, y = make_data(300, 3, 3, seed=6)
    weights = np.arange(300) % 4
    X[:, 1] = np.where(weights > 0, 0.7, X[:, 1])
    model = sn.fit(X, y, penalty=0, sample_weight=weights)
    expected = sn.fit(X[:, [0, 2]], y, penalty=0, sample_weight=weights)
    assert_array_equal(model.coef[:, 1], 0)
    assert_allclose(model.coef[:, [0, 2]], expected.coef, atol=1e-4)


def test_every_column_is_constant():
    y = np.arange(60) % 4 // 3
    model = sn.fit(np.tile([0.3, 0, 5], (60, 1)), y, penalty=0)
    assert_array_equal(model.coef, 0)
    assert_allclose(model.predict_proba([[0.3, 0, 5]]), [[0.75, 0.25]], atol=1e-6)


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("options", [{"penalty": 0}, {"penalty_factor": {"city": 0}}])
def test_a_level_with_no_rows(options, place):
    table, y = make_table()
    expected = sn.fit(table, y, **options).predict_proba(table)
    cities = ["Lima", "Oslo", "Pune"]
    cities.insert(place, "Rome")
    table["city"] = pd.Categorical(table["city"], cities)
    model = sn.fit(table, y, **options)
    assert_array_equal(model.coef_table().loc["city[Rome]"], 0)
    assert_allclose(model.predict_proba(table), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:The best penalty")
def test_a_free_level_that_a_fold_holds_out_whole():
    table, y = make_table(600)
    search = sn.fit_cv(
        table,
        y,
        groups=table["city"].to_numpy(),
        folds=3,
        penalties=[30, 1],
        penalty_factor={"city": 0},
    )
    nearly_free = sn.fit_cv(
        table,
        y,
        groups=table["city"].to_numpy(),
        folds=3,
        penalties=[30, 1],
        penalty_factor={"city": 1e-6},
    )
    assert_allclose(search.scores["log_loss"], nearly_free.scores["log_loss"], atol=0.02)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*penalty=")
@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(C=np.inf), SoftmaxClassifier(C=np.inf), LogisticRegressionCV(Cs=[np.inf])],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_estimators(estimator, K):
    X, y = make_data(300, 3, K, seed=7)
    expected = sn.fit(X, y, penalty=0).predict_proba(X)
    X = np.column_stack([X[:, 0], np.full(300, 0.1), X[:, 1:], np.zeros(300), X[:, 0]])
    estimator.fit(X, y)
    assert_array_equal(estimator.coef_[:, [1, 4]], 0)
    assert_allclose(estimator.predict_proba(X), expected, atol=1e-4)
