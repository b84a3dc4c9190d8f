"""By default a gap is an error, whose message lists them all and gives the remedies."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import softmax_numba as sn

from ..helpers import make_data, make_gappy_table

X, Y = make_gappy_table()
COUNTS = {name: count for name, count in X.isna().sum().items() if count}
FITS = [sn.fit, sn.fit_path, sn.fit_cv]


def message_of(fit, *data, **options):
    with pytest.raises(ValueError) as caught:
        fit(*data, **options)
    return str(caught.value)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("columns", [list(X), ["age", "income", "size"]])
def test_every_column_is_listed_with_its_count(fit, kind, columns):
    message = message_of(fit, kind(X[columns].assign(y=Y)), "y")
    listed = ", ".join(f"column {name!r} ({COUNTS[name]})" for name in columns if name in COUNTS)
    assert f": {listed}." in message
    assert "missing='impute'" in message and "missing='drop'" in message


def test_infer_lists_them_too():
    message = message_of(sn.infer, X, Y)
    assert all(f"{name!r} ({count})" in message for name, count in COUNTS.items())
    assert "missing='drop'" in message


def test_many_columns_are_all_listed():
    array, y = make_data(60, 40)
    array[np.arange(40), np.arange(40)] = np.nan
    assert message_of(sn.fit, array, y).count(" (1)") == 40


@pytest.mark.parametrize("kind", [np.array, sparse.csc_array, lambda X: X.astype(object)])
def test_the_columns_of_an_array(kind):
    array, y = make_data()
    array[5:8, 1] = array[9, 3] = np.nan
    assert "column 1 (3), column 3 (1)." in message_of(sn.fit, kind(array), y)
    named = message_of(sn.fit, kind(array), y, feature_names=iter("abcd"))
    assert "column 'b' (3), column 'd' (1)." in named


def test_gaps_in_y_and_the_offset_are_listed_beside_those_of_x():
    table = X.assign(mode=Y.mask(Y.index < 2).mask(Y.index == 9, " "))
    offset = np.where(np.arange(400)[:, None] == 3, np.nan, np.zeros((400, 3)))
    message = message_of(sn.fit, table, "mode", offset=offset)
    assert f"'income' ({COUNTS['income']}), y, which is 'mode' (3), offset (3)." in message


@pytest.mark.parametrize("missing", ["error", "drop", "impute"])
def test_a_gap_in_a_weight_is_always_an_error(missing):
    row = X["age"].isna().argmax()
    weights = np.where(X.index == row, np.nan, 1)
    message = message_of(sn.fit, X[["age"]], Y, sample_weight=weights, missing=missing)
    assert f"sample_weight is nan at position {row}" in message and "missing=" not in message


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("gap", [None, ""])
def test_a_gap_in_y_is_not_imputed(fit, gap):
    message = message_of(fit, X, Y.mask(Y.index == 7, gap), missing="impute")
    assert "in row 7. Missing values, and how many: y (1). missing='impute' fills only X" in message


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_infinity_is_no_gap(fit, missing):
    row = X.dropna().index[50]
    table = X.assign(age=X["age"].mask(X.index == row, np.inf))
    assert f"infinite value in row {row}, column 'age'" in message_of(
        fit, table, Y, missing=missing
    )


def test_dask_data_is_counted_and_given_its_own_remedy():
    message = message_of(sn.fit, dd.from_pandas(X.assign(y=Y), 3), "y")
    assert all(f"{name!r} ({count})" in message for name, count in COUNTS.items())
    assert "X.dropna()" in message
    array = da.from_array(X[["age"]].to_numpy(), 100)
    assert f"column 0 ({COUNTS['age']})" in message_of(sn.fit, array, Y.to_numpy())


@pytest.mark.parametrize("fit", FITS[:2])
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_dask_data_is_neither_dropped_nor_imputed(fit, missing):
    message = message_of(fit, dd.from_pandas(X, 3), Y, missing=missing)
    assert "X.compute()" in message and "X.dropna()" in message


@pytest.mark.parametrize("fit", FITS)
def test_an_unknown_choice(fit):
    assert "'error', 'drop', 'impute', not 'mean'" in message_of(fit, X, Y, missing="mean")


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_prediction_lists_the_gaps_in_the_columns_that_it_reads(kind):
    model = sn.fit(X, Y, missing="drop", penalty_factor={"income": np.inf})
    message = message_of(model.predict, kind(X))
    assert all(f"{name!r} ({COUNTS[name]})" in message for name in ("age", "city", "member"))
    assert "income" not in message


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_every_column_with_an_infinite_value_is_named(kind):
    array, y = make_data()
    array[[3, 9, 20], [1, 0, 3]] = np.inf, -np.inf, np.inf
    assert "row 3, column 1, and others in columns 0, 3." in message_of(sn.fit, kind(array), y)
