"""Levels that a model was not fitted on, and codes that have changed type."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from ..helpers import make_table
from .advice import follow

X, Y = make_table()
DAYS = pd.date_range("2020", periods=2)


@pytest.mark.parametrize("n_levels", [3, 50])
def test_an_ignored_level_has_no_effect(n_levels):
    table = X.assign(city=[f"c{i % n_levels}" for i in range(400)])
    model, new = sn.fit(table, Y), table[:2].assign(city=["Rome", "c1"])
    expected = model.decision_function(table[:2])
    expected[0] -= model.coef_table().loc["city[c0]"]
    assert_allclose(model.decision_function(new, unseen="ignore"), expected, atol=1e-12)
    assert_array_equal(model.predict(new, unseen="ignore"), model.classes[expected.argmax(axis=1)])
    with pytest.raises(ValueError, match="missing value in row 5"):
        model.predict(X.assign(city=X["city"].mask(X.index == 5)), unseen="ignore")
    with pytest.raises(ValueError, match="unseen must be"):
        model.predict(new, unseen="skip")


def test_an_ignored_level_is_the_reference_level_of_an_inference():
    model = sn.infer(X, Y).model
    ignored = model.predict_proba(X.assign(city="Rome"), unseen="ignore")
    assert_array_equal(ignored, model.predict_proba(X.assign(city="Lima")))


def model_of(levels):
    codes = np.arange(60) % len(levels)
    return sn.fit(pd.DataFrame({"code": pd.Categorical.from_codes(codes, levels)}), codes == 0)


@pytest.mark.parametrize("unseen", ["error", "ignore"])
@pytest.mark.parametrize(
    "levels, sent",
    [
        ([10, 20], ["10"]),
        ([10, 20], [10, "20"]),
        ([10, 20], [True]),
        (["10", "20"], [10]),
        (["10", "20"], [10.0]),
        (["a", "b"], [b"a"]),
        ([False, True], ["True"]),
        ([10, 20, "other"], ["10"]),
        (np.float32([0.1, 0.2]), [0.1]),
        (DAYS, ["2020-01-01"]),
        (DAYS, DAYS.date),
        (DAYS, DAYS.tz_localize("UTC")),
    ],
)
def test_codes_of_another_type_are_refused(levels, sent, unseen):
    with pytest.raises(ValueError, match=r"'code' now holds.*another type.*astype"):
        model_of(levels).predict(pd.DataFrame({"code": sent}), unseen=unseen)


LONG = [2**60 + 1, 2**60 + 2]


@pytest.mark.parametrize(
    "levels, sent",
    [
        (["1", "2"], ["1.0", "2.0"]),
        (["1.0", "2.5"], ["1", "2.50"]),
        (["1000", "25000"], ["1,000", "25 000"]),
        (["0.5", "2.25"], ["0,5", "2,25"]),
        (["007", "012"], ["7", "12"]),
        (["007", "012"], [7, 12]),
        ([7, 12], ["7.0", "12.0"]),
        (["True", "False"], ["true", "FALSE"]),
        (["True", "False"], [True, False]),
        (["north", "south"], ["north ", " south"]),
        (["North East", "18-29"], ["north_east", "18\N{EN DASH}29"]),
        (["Malm\xf6", "Lund"], ["Malmo\N{COMBINING DIAERESIS}", "Lund"]),
        (["2020-01-01", "2020-01-02"], ["2020-01-01 00:00:00", "2020-01-02T00:00:00"]),
    ],
)
def test_respelled_codes_are_refused_with_a_remedy_that_works(levels, sent):
    model, table = model_of(levels), pd.DataFrame({"code": sent})
    with pytest.raises(ValueError, match="'code'") as caught:
        model.predict(table, unseen="ignore")
    mended = follow(str(caught.value), table)
    assert_allclose(model.decision_function(mended), model.intercept + model.coef.T)


@pytest.mark.parametrize(
    "levels, sent",
    [
        (LONG, np.float64(LONG)),
        ([2**60, *LONG], [2**60 + 1, np.nan]),
        ([2**24, 2**24 + 1], np.float32([2**24 + 1])),
        (list(map(str, LONG)), [str(float(LONG[0]))]),
    ],
)
def test_long_codes_that_floats_have_rounded_are_refused(levels, sent):
    with pytest.raises(ValueError, match=r"last digits|another spelling"):
        model_of(levels).predict(pd.DataFrame({"code": sent}), unseen="ignore")


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table])
def test_codes_of_another_type_in_other_tables(kind):
    with pytest.raises(ValueError, match="'code' now holds text"):
        model_of([10, 20]).predict(kind({"code": ["10"]}), unseen="ignore")


@pytest.mark.parametrize(
    "levels, known, new",
    [
        ([10, 20], 10.0, 30.0),
        ([0.1, 0.2], 0.1, 0.3),
        ([10, "other"], 10, "rest"),
        (["A", "A+"], "A", "A-"),
        (["12", "13"], "12", "1_2"),
        (["0e1234", "5e9876"], "0e1234", "7e9999"),
        (LONG, LONG[0], LONG[1] + 1),
        (list(map(str, LONG)), str(LONG[0]), str(LONG[1] + 1)),
        (DAYS, DAYS[0], DAYS[0] - DAYS.freq),
    ],
)
def test_new_codes_of_the_same_type_are_ignored(levels, known, new):
    model = model_of(levels)
    scores = model.decision_function(pd.DataFrame({"code": [known, new]}), unseen="ignore")
    assert_allclose(scores, [model.intercept + model.coef[:, 0], model.intercept])


@pytest.mark.parametrize("declared", [["a", "b", "c"], ["c", "a", "b"], ["a", "b", "c", "unused"]])
def test_a_categorical_is_matched_by_value_however_its_levels_are_declared(declared):
    texts = pd.DataFrame({"kind": ["a", "b", "c", None] * 100})
    model = sn.fit(texts, Y, missing="impute")
    table = texts.astype(pd.CategoricalDtype(declared))
    assert_array_equal(model.decision_function(table), model.decision_function(texts))
