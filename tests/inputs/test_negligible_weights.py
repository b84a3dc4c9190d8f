"""A weight too small to count beside the others is zero."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn
from softmax_numba.sklearn import LogisticRegression, SoftmaxClassifier

from ..helpers import assert_same_model, make_data, make_table, peak_bytes
from .advice import MODELS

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


@pytest.mark.parametrize("way", ["weights", "counts"])
@pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
def test_every_function_leaves_their_rows_out_unread(fit, way):
    table, y = make_table()
    is_used = table.index % 9 > 0
    spoilt = table.assign(
        age=table["age"].astype(object).where(is_used, "n/a"),
        city=table["city"].where(is_used, "Rome"),
        member=table["member"].where(is_used),
    )
    weights = np.where(is_used, 1, SAS_ZERO)
    if way == "weights":
        got = fit(spoilt, y.where(is_used), sample_weight=weights)
    else:
        got = fit(spoilt, pd.get_dummies(y).mul(weights, axis=0))
    expected = fit(table[is_used], y[is_used])
    assert got.feature_names == expected.feature_names
    assert_same_model(got, expected)


def test_an_arrays_rows_may_hold_anything_too():
    spoilt = np.where(WEIGHTS[:, None] > 0, X, [np.nan, np.inf, 0, 0])
    assert_same_model(sn.fit(spoilt, Y, sample_weight=WEIGHTS), sn.fit(X, Y, sample_weight=WEIGHTS))


def test_an_array_is_not_copied_to_leave_them_out():
    tall, y = make_data(20_000, 200)
    weights = np.arange(20_000) > 0
    peak = peak_bytes(lambda: sn.fit(tall, y, sample_weight=weights, n_threads=1))
    assert peak < tall.nbytes / 2


def test_class_weight_may_name_a_class_that_goes_with_them():
    options = {"sample_weight": WEIGHTS, "class_weight": {0: 2, 3: 5}}
    assert_same_model(sn.fit(pd.DataFrame(X), Y, **options), sn.fit(X, Y, **options))
