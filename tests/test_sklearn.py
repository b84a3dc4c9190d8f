"""SoftmaxClassifier in LogisticRegression's place."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from softmax_numba.sklearn import SoftmaxClassifier

from .helpers import make_data


@parametrize_with_checks([SoftmaxClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore::FutureWarning")
@pytest.mark.parametrize("K", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": np.inf},
        {"C": 0.01, "class_weight": "balanced"},
        {"fit_intercept": False},
        {"C": 0.1, "l1_ratio": 0.5},
        {"C": 0.1, "l1_ratio": 1},
    ],
)
def test_matches_logistic_regression(K, options):
    X, y = make_data(K=K)
    ours = SoftmaxClassifier(**options).fit(X, y)
    solver = {"solver": "saga" if "l1_ratio" in options else "newton-cg"}
    if "l1_ratio" in options and LogisticRegression().l1_ratio is None:  # before scikit-learn 1.8
        solver["penalty"] = "elasticnet"
    theirs = LogisticRegression(tol=1e-12, max_iter=10_000, **solver, **options).fit(X, y)
    for mine, expected, atol in (
        (ours.predict_proba(X), theirs.predict_proba(X), 1e-6),
        (ours.decision_function(X), theirs.decision_function(X), 1e-4),
        (ours.coef_, theirs.coef_, 1e-5),
        (ours.intercept_, theirs.intercept_, 1e-5),
    ):
        assert mine.shape == expected.shape
        assert_allclose(mine, expected, atol=atol)


def test_warm_start(iris):
    X, y = iris
    model = SoftmaxClassifier(warm_start=True).fit(X, y)
    assert model.n_iter_[0] > 1 >= model.fit(X, y).n_iter_[0]
    assert model.fit(X[:100, :2], y[:100]).coef_.shape == (1, 2)


def test_inside_other_estimators(iris):
    pipeline = make_pipeline(StandardScaler(), SoftmaxClassifier())
    search = GridSearchCV(pipeline, {"softmaxclassifier__C": [1e-3, 10]}, n_jobs=2).fit(*iris)
    assert search.best_params_ == {"softmaxclassifier__C": 10}
    assert CalibratedClassifierCV(SoftmaxClassifier()).fit(*iris).score(*iris) > 0.85
