"""A weight too small to count beside the others is zero."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn
from softmax_numba.sklearn import LogisticRegression, SoftmaxClassifier

from ..helpers import assert_same_model, make_data

SAS_ZERO = 16.0**-65
X, Y = make_data(120)
Y[:40] = 3  # a class, and a whole partition, with nothing but such weights
WEIGHTS = np.where(Y == 3, 0, 1.0 + np.arange(120) % 4)
NEARLY = np.where(WEIGHTS == 0, SAS_ZERO, WEIGHTS)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("kind", [np.asarray, lambda X: da.from_array(X, 40)])
def test_they_give_the_model_of_zero_weights(kind, class_weight):
    model = sn.fit(kind(X), Y, sample_weight=NEARLY, class_weight=class_weight)
    assert model.classes.tolist() == [0, 1, 2]
    assert_same_model(model, sn.fit(X, Y, sample_weight=WEIGHTS, class_weight=class_weight))


def test_their_rows_are_in_no_fold():
    got, expected = (sn.fit_cv(X, Y, sample_weight=w, penalties=[1]) for w in (NEARLY, WEIGHTS))
    assert_array_equal(got.held_out, expected.held_out)


def test_rows_of_negligible_counts():
    with pytest.warns(UserWarning, match="zero in every row"):
        model = sn.fit(X, np.eye(4)[Y] * NEARLY[:, None])
    assert_same_model(model, sn.fit(X, Y, sample_weight=WEIGHTS))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("estimator", [LogisticRegression, SoftmaxClassifier])
def test_the_estimators_agree(estimator, class_weight):
    got, expected = (estimator(class_weight=class_weight).fit(X, Y, w) for w in (NEARLY, WEIGHTS))
    assert_allclose(got.predict_proba(X), expected.predict_proba(X), atol=1e-9)


def test_weights_that_are_all_small_count():
    model = sn.fit(X, Y, sample_weight=WEIGHTS * SAS_ZERO, penalty=SAS_ZERO)
    assert_allclose(model.coef, sn.fit(X, Y, sample_weight=WEIGHTS).coef, atol=1e-4)
