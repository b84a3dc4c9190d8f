"""Arguments that name columns of X, such as y's columns of counts."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import softmax_numba as sn

from ..helpers import assert_same_model, make_table

X, Y = make_table(90)
WEIGHTS = 1.0 + np.arange(90) % 3
CLASSES = ["bus", "car", "walk"]
OFFSET = np.random.default_rng(0).normal(size=(90, 3))
KINDS = [lambda table: table, lambda table: dd.from_pandas(table, 3)]


@pytest.mark.parametrize("kind", KINDS)
def test_named_columns_are_not_features(kind):
    table = X.assign(mode=Y, w=WEIGHTS)
    model = sn.fit(kind(table), "mode", sample_weight="w")
    assert_same_model(model, sn.fit(X, Y, sample_weight=WEIGHTS))
    assert list(table.columns) == [*X.columns, "mode", "w"]


def test_only_text_names_a_column():
    table = pd.DataFrame({0: X["age"], 5: WEIGHTS, "g": np.arange(90) % 9})
    cv = sn.fit_cv(table, Y, folds=5, groups="g", penalties=[1])
    expected = sn.fit_cv(table[[0, 5]], Y, groups=table["g"], penalties=[1])
    assert cv.model.selected == [0, 5]
    assert_array_equal(cv.held_out, expected.held_out)
    assert sn.infer(table, Y, cluster="g", sample_weight="g").model.selected == [0, 5]
    with pytest.raises(ValueError, match=r"only one class with any weight \('g'\)"):
        sn.fit(table[:2], ["g", "g"])


@pytest.mark.parametrize(
    "table, message",
    [
        (X, "y names 'mode'.*'age'"),
        (pd.concat([X, Y.rename("mode"), Y.rename("mode")], axis=1), "exactly one"),
        (OFFSET, "y is 'mode', but X is not a table"),
    ],
)
def test_bad_names(table, message):
    with pytest.raises(ValueError, match=message):
        sn.fit(table, "mode")


COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(3, (90, 3)), columns=CLASSES[::-1])
FITS = [
    sn.fit,
    lambda *data: sn.fit_path(*data, penalties=[1]).models[0],
    lambda *data: sn.fit_cv(*data, penalties=[1]).model,
    lambda *data: sn.infer(*data).model,
]
CASES = [(sn.fit, KINDS[1]), (FITS[3], KINDS[1]), *[(fit, KINDS[0]) for fit in FITS]]


@pytest.mark.parametrize("fit, kind", [*CASES, (sn.fit, pl.from_pandas), (FITS[3], pa.table)])
def test_y_may_list_columns_of_counts(fit, kind):
    table = kind(COUNTS.join(X[["age", "city"]]))
    assert_same_model(fit(table, CLASSES), fit(X[["age", "city"]], COUNTS[CLASSES]))


@pytest.mark.parametrize("names", [tuple, np.array, pd.Index])
def test_a_list_of_names_is_told_from_labels(names):
    table = COUNTS.assign(age=X["age"])
    for rows in (table, table[:3]):
        assert sn.fit(rows, names(CLASSES)).feature_names == ["age"]
    for labels in (["bus", "car", "bus"], ["bus", "car", "tram"]):
        assert sn.fit(table[:3], names(labels)).feature_names == list(table)
    with pytest.raises(ValueError, match="y names 'tram'"):
        sn.fit(table, names(["bus", "car", "tram"]))
    assert_same_model(sn.fit(X.assign(mode=Y), names(["mode"])), sn.fit(X, Y))


@pytest.mark.parametrize("fit, kind", CASES)
def test_an_empty_column_of_counts_is_reported(fit, kind):
    with pytest.warns(UserWarning, match="zero in every row.*'car'") as caught:
        assert fit(kind(X), COUNTS.assign(car=0)).classes.tolist() == ["walk", "bus"]
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_a_class_that_is_left_out_on_purpose_is_not_reported():
    assert sn.fit(X, COUNTS, class_weight={"car": 0}).classes.tolist() == ["walk", "bus"]
