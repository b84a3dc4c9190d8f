"""`SoftmaxClassifier` reads a table as `fit` does, inside scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import softmax_numba as sn
from softmax_numba.sklearn import SoftmaxClassifier

from ..helpers import ROOT, make_gappy_table, make_table

X, Y = make_gappy_table()
WHOLE, _ = make_table()
WEIGHTS = np.arange(400) % 3
RAW = SoftmaxClassifier(standardize=True, missing="impute", unseen="ignore")


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize("y", [Y, Y == "car"], ids=["three", "two"])
@pytest.mark.filterwarnings("error")
def test_it_gives_the_model_of_fit(y, missing, kind):
    options = {"standardize": True, "missing": missing, "class_weight": "balanced"}
    classifier = SoftmaxClassifier(C=0.5, **options).fit(kind(X), y, WEIGHTS)
    penalty = 2 if y.nunique() == 3 else 4
    model = sn.fit(kind(X), y, penalty=penalty, sample_weight=WEIGHTS, tol=1e-12, **options)
    rows = X.dropna() if missing == "drop" else X
    assert_allclose(classifier.predict_proba(kind(rows)), model.predict_proba(rows), atol=1e-6)
    assert_array_equal(classifier.predict(kind(rows)), model.predict(rows))
    assert classifier.model_.feature_names == model.feature_names
    assert classifier.coef_.shape[1] == len(model.feature_names)
    assert classifier.n_features_in_ == X.shape[1]


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_arrays_with_gaps(kind, missing):
    array = X[["age", "income"]].to_numpy()
    classifier = SoftmaxClassifier(missing=missing).fit(kind(array), Y)
    rows = np.nan_to_num(array) if missing == "drop" else array
    expected = sn.fit(array, Y, missing=missing, tol=1e-12).predict_proba(rows)
    assert_allclose(classifier.predict_proba(kind(rows)), expected, atol=1e-6)


def test_dropped_rows_take_their_classes_and_keep_their_numbers():
    y = Y.mask(X["age"].isna(), "air").mask(Y.index == 3)
    classifier = SoftmaxClassifier(missing="drop").fit(X, y)
    assert classifier.classes_.tolist() == ["bus", "car", "walk"]
    row = X.dropna().index[50]
    with pytest.raises(ValueError, match=f"infinite value in row {row},"):
        classifier.fit(X.assign(age=X["age"].mask(X.index == row, np.inf)), y)


def test_gaps_and_new_levels_are_errors_by_default():
    with pytest.raises(ValueError, match="missing='impute'"):
        SoftmaxClassifier().fit(X, Y)
    classifier, later = SoftmaxClassifier().fit(WHOLE, Y), WHOLE.assign(city="Rome")
    for table, message in [
        (later, "unseen='ignore'"),
        (WHOLE.assign(age=np.nan), "column 'age'"),
        (WHOLE.to_numpy(), "must be a DataFrame"),
        (WHOLE.drop(columns="age"), "age"),
    ]:
        with pytest.raises(ValueError, match=message):
            classifier.predict(table)
    expected = classifier.model_.predict_proba(later, unseen="ignore")
    assert_allclose(classifier.set_params(unseen="ignore").predict_proba(later), expected)


def test_each_fold_learns_its_own_levels_and_means():
    table = X.assign(city=X["city"].mask(X.index == 0, "Rome"))
    got = cross_val_predict(RAW, table, Y, cv=KFold(2), method="predict_proba")[:200]
    model = sn.fit(table[200:], Y[200:], standardize=True, missing="impute", tol=1e-12)
    assert_allclose(got, model.predict_proba(table[:200], unseen="ignore"), atol=1e-6)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_scikit_learns_tools_take_the_raw_table(kind):
    pipeline = make_pipeline(FunctionTransformer(), RAW)
    grid = {"softmaxclassifier__C": [1e-6, 1]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(kind(X), Y)
    fitted = clone(RAW).fit(X, Y)
    assert_allclose(search.predict_proba(kind(X)), fitted.predict_proba(X), atol=1e-6)
    calibrated = CalibratedClassifierCV(RAW, cv=3).fit(kind(X), Y)
    assert calibrated.score(kind(X), Y) == pytest.approx(fitted.score(X, Y), abs=0.05)


def test_permutation_importance_is_by_column():
    table = X.assign(clue=Y.mask(Y.index % 5 == 0))
    found = permutation_importance(clone(RAW).fit(table, Y), table, Y, n_repeats=2, random_state=0)
    assert table.columns[found.importances_mean > 0.2].tolist() == ["clue"]


def test_predictions_follow_coef_and_survive_a_pickle():
    classifier = clone(RAW).fit(X, Y)
    expected = classifier.decision_function(X)
    classifier.coef_ = 2 * classifier.coef_
    reopened = pickle.loads(pickle.dumps(classifier.sparsify()))
    assert_allclose(reopened.decision_function(X), 2 * expected - classifier.intercept_)


def test_a_warm_start_matches_features_by_name():
    classifier = clone(RAW).set_params(warm_start=True).fit(X, Y)
    assert classifier.n_iter_ > 2
    assert classifier.fit(X.iloc[:, ::-1], Y).n_iter_ <= 1
    assert classifier.fit(np.arange(400.0)[:, None], Y).coef_.shape == (3, 1)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [["bus"], ["bus", "car"]])
def test_classes_without_weight_keep_their_place(weighted, fit_intercept):
    table = X.set_axis(X.index[::-1])
    classifier = clone(RAW).set_params(fit_intercept=fit_intercept).fit(table, Y, Y.isin(weighted))
    assert classifier.predict_proba(table).shape == (400, 3)
    assert set(classifier.predict(table)) == set(weighted)


def test_an_old_pickle_has_the_new_arguments():
    classifier = pickle.loads((ROOT / "tests/data/classifier-v1.pickle").read_bytes())
    assert "missing" not in vars(classifier) and classifier.get_params()["missing"] == "error"
    assert "city[Oslo]" in clone(classifier).fit(WHOLE, Y).model_.feature_names
