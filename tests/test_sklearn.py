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
    solver = (
        {"solver": "saga", "penalty": "elasticnet"}
        if "l1_ratio" in options
        else {"solver": "newton-cg"}
    )
    theirs = LogisticRegression(tol=1e-12, max_iter=10_000, **solver, **options).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    for name in ("coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4, strict=True)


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
