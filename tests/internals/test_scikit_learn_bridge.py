"""What the estimators ask of our solver, from inside a copy of scikit-learn's own `fit`."""

import pickle
from unittest import mock

import pytest
from sklearn import linear_model

from softmax_numba._internal.fitting import scikit, scikit_models
from softmax_numba._internal.fitting.fitter import Fitter
from softmax_numba.sklearn import LogisticRegression, LogisticRegressionCV, SoftmaxClassifier

from ..helpers import make_data
from ..solver.steering import spying

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def options_of_each_fit(estimator, X, y):
    with spying(scikit_models, "fitter_for") as fitter_for:
        estimator.fit(X, y)
    return [call.args[1] for call in fitter_for.call_args_list]


def test_each_fold_is_one_of_our_paths_and_scikit_learn_is_untouched(iris):
    with spying(Fitter, "path") as path:
        LogisticRegressionCV(Cs=[10, 0.1, 1], cv=2).fit(*iris)
        linear_model.LogisticRegressionCV(Cs=[0.01], cv=2).fit(*iris)
    *folds, refit = (call.args[1].tolist() for call in path.call_args_list)
    assert folds == [[10, 1, 0.1]] * 2
    assert len(refit) == 1


def test_a_worker_process_can_find_the_functions_that_score_a_fold():
    for fold in scikit._names["_log_reg_scoring_path"], scikit.score_fold_loosely:
        assert pickle.loads(pickle.dumps(fold)) is fold


@pytest.mark.parametrize("kind", [LogisticRegression, LogisticRegressionCV])
@pytest.mark.parametrize(
    "given, of_folds, of_final_fit", [(1, 1e-8, 1e-12), (1e-7, 1e-14, 1e-14), (0, 1e-16, 1e-16)]
)
def test_a_smaller_tol_reaches_the_solver(kind, given, of_folds, of_final_fit, iris):
    *folds, final = options_of_each_fit(kind(tol=given, max_iter=2000), *iris)
    assert len(folds) == (5 if kind is LogisticRegressionCV else 0)
    assert final.tol == pytest.approx(of_final_fit, rel=1e-9, abs=0)
    assert final.max_iter == 2000
    for fold in folds:
        assert fold.tol == pytest.approx(of_folds, rel=1e-9, abs=0)
        assert fold.max_iter == 2000


def test_the_classifiers_options_reach_the_solver(iris):
    given = {"tol": 1e-3, "max_iter": 77, "n_threads": 1, "fit_intercept": False}
    (options,) = options_of_each_fit(SoftmaxClassifier(**given), *iris)
    assert {name: getattr(options, name) for name in given} == given


@pytest.mark.parametrize(
    "kind, name",
    [
        (LogisticRegression, "_logistic_regression_path"),
        (LogisticRegressionCV, "_logistic_regression_path"),
        (LogisticRegressionCV, "_log_reg_scoring_path"),
    ],
)
def test_a_release_that_went_round_our_solver_would_fail(kind, name):
    theirs = getattr(linear_model._logistic, name)
    options = {"refit": False, "Cs": 2} if kind is LogisticRegressionCV else {}
    with (
        mock.patch.dict(scikit._names, {name: theirs}),
        pytest.raises(RuntimeError, match="without"),
    ):
        kind(**options).fit(*make_data())
