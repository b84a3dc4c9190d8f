"""An offset's columns are matched with the classes."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from statsmodels.api import Logit, add_constant

import softmax_numba as sn

from ..helpers import make_table
from .advice import MODELS

X, Y = make_table(90)
CLASSES = ["bus", "car", "walk"]
OFFSET = np.random.default_rng(0).normal(size=(90, 3))
NAMED = pd.DataFrame(OFFSET, columns=CLASSES)
KINDS = [lambda table: table, lambda table: dd.from_pandas(table, 3)]


def assert_offset_is(expected, X, y, offset, **options):
    """The objective, worked out with the expected offset, shows which one the fit used."""
    model = sn.fit(X, y, offset=offset, penalty=1e9, l1_ratio=1, **options)
    log_p = log_softmax(model.intercept + expected, axis=1)
    is_own = np.asarray(y)[:, None] == model.classes
    assert model.objective == pytest.approx(-log_p[is_own].sum(), rel=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_an_offset_follows_the_classes(kind):
    for offset in (np.asfortranarray(OFFSET), OFFSET.tolist(), NAMED.iloc[:, ::-1]):
        assert_offset_is(OFFSET, kind(X), Y, offset)
        assert_offset_is(OFFSET[:, 1:], kind(X), Y, offset, class_weight={"bus": 0})
    assert_offset_is(OFFSET, kind(X.join(NAMED)), Y, CLASSES[::-1])
    assert_offset_is(OFFSET, kind(X.join(NAMED.add_prefix("o"))), Y, ["obus", "ocar", "owalk"])


def test_an_offset_for_numbered_classes():
    y = np.arange(90) % 3 + 1
    assert_offset_is(OFFSET[:, :2], X, y, pd.DataFrame(OFFSET), class_weight={3: 0})
    assert_offset_is(OFFSET[:, ::-1], X, y, NAMED.set_axis(list("321"), axis=1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "offset, message",
    [
        (OFFSET[:, :2], "a column for each class"),
        (OFFSET[:, 0], "a column for each class"),
        (OFFSET[1:], "offset.*89"),
        (np.where(np.arange(90)[:, None] == 70, [0, np.inf, 0], 0), "row 70, for class 'car'"),
        (NAMED.rename(columns={"car": "Car"}), "Name one column after each class"),
        (NAMED[::-1], "different indexes"),
    ],
)
def test_bad_offsets(kind, offset, message):
    with pytest.raises(ValueError, match=message):
        sn.fit(kind(X), Y, offset=offset)


IS_CAR = Y == "car"
LOG_ODDS = OFFSET[:, 0]
BOTH = np.column_stack([np.zeros(90), LOG_ODDS])


@pytest.mark.parametrize("kind", KINDS)
def test_two_classes_take_one_value_a_row(kind):
    vectors = LOG_ODDS, LOG_ODDS.tolist(), NAMED["bus"], pl.Series(LOG_ODDS), LOG_ODDS[:, None]
    for offset in (*vectors, NAMED[["bus"]], pd.DataFrame({True: LOG_ODDS})):
        assert_offset_is(BOTH, kind(X), IS_CAR, offset)
    table = kind(X.assign(prior=LOG_ODDS))
    assert_offset_is(BOTH, table, IS_CAR, "prior")
    model = sn.fit(X, IS_CAR, offset=LOG_ODDS)
    for offset in "prior", LOG_ODDS:
        assert_allclose(
            model.predict_proba(table, offset=offset), model.predict_proba(X, offset=BOTH)
        )


@pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
def test_every_function_takes_one_value_a_row(fit):
    gappy = np.where(np.arange(90) == 4, np.nan, LOG_ODDS)
    got = fit(X.assign(prior=gappy), IS_CAR, offset="prior", missing="drop")
    expected = fit(X.drop(4), IS_CAR.drop(4), offset=np.delete(BOTH, 4, axis=0))
    assert_array_equal(got.coef, expected.coef)


@pytest.mark.parametrize("baseline", [False, True])
def test_it_is_a_logits_offset_whatever_the_baseline(baseline):
    expected = Logit(IS_CAR, add_constant(X[["age"]]), offset=LOG_ODDS).fit(disp=False)
    result = sn.infer(X[["age"]], IS_CAR, offset=LOG_ODDS, baseline=baseline)
    assert_allclose(result.model.coef_table(baseline=False)[True], expected.params, 1e-6)
    limits = result.predict_interval(X, offset=LOG_ODDS)
    assert_array_equal(limits, result.predict_interval(X, offset=BOTH))


def test_one_column_named_after_the_first_class_is_refused():
    with pytest.raises(ValueError, match="Name one column after each class"):
        sn.fit(X, Y.mask(Y == "walk", "car"), offset=NAMED[["bus"]])


@pytest.mark.parametrize("offset", [0.5, LOG_ODDS[1:]])
def test_a_wrong_length_for_two_classes_is_told_of_both_forms(offset):
    with pytest.raises(ValueError, match=r"column for each class.*90 values: the log-odds of True"):
        sn.fit(X, IS_CAR, offset=offset)


def test_one_value_a_row_is_refused_for_three_classes():
    with pytest.raises(ValueError, match="Only with two classes"):
        sn.fit(X, Y, offset=LOG_ODDS)
