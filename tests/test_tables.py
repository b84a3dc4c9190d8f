"""DataFrames as they are."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from .helpers import assert_same_model, make_table
from .test_inputs import peak_bytes

X, Y = make_table()


def test_factors_become_named_columns():
    model = sn.fit(X, Y)
    cities = ["city[Lima]", "city[Oslo]", "city[Pune]"]
    assert model.feature_names == ["age", *cities, "member", "size[small]", "size[large]"]
    dummies = pd.get_dummies(X, prefix_sep="[").rename(columns=lambda c: c + "]" * ("[" in c))
    assert_same_model(model, sn.fit(dummies[model.feature_names].to_numpy(float), Y))
    table = model.coef_table()
    assert table.loc["city[Oslo]", "car"] == model.coef[1, 2]
    assert_array_equal(table.loc["intercept"], model.intercept)


@pytest.mark.parametrize(
    "table", [X.convert_dtypes(), X.astype({"age": object, "city": object, "member": object})]
)
def test_nullable_and_object_columns(table):
    assert_array_equal(sn.fit(table, Y).coef, sn.fit(X, Y).coef)


def test_prediction_matches_columns_and_levels_by_name():
    model = sn.fit(X, Y)
    other = X.iloc[:9, ::-1].assign(extra=pd.Timestamp(0), size=X["size"].astype(str))
    other["city"] = pd.Categorical(other["city"], ["Rome", "Pune", "Oslo", "Lima"])
    assert_array_equal(model.predict_proba(other), model.predict_proba(X)[:9])
    assert sn.fit(X.iloc[:, ::-1], Y, init=model).n_iter <= 1


def test_a_wide_factor_needs_memory_for_rows_alone():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": pd.Categorical(rng.integers(5000, size=50_000)), "x": rng.random(50_000)}
    )
    y = rng.integers(3, size=50_000)
    assert peak_bytes(lambda: sn.fit(table, y)) < 3e7
    model = sn.fit(table, y, tol=1e-12)
    residuals = pd.DataFrame(np.eye(3)[y] - model.predict_proba(table))
    assert_allclose(
        residuals.groupby(table["id"], observed=True).sum().T, model.coef[:, :-1], atol=1e-3
    )


def test_a_few_codes_written_as_text_are_a_factor():
    assert sn.fit(X.assign(age=["1", "2"] * 200), Y).feature_names[:2] == ["age[1]", "age[2]"]


def with_cell(column, value):
    table = X.astype({column: object})
    table.loc[5, column] = value
    return table


@pytest.mark.parametrize(
    "table, message",
    [
        (with_cell("age", np.nan), "row 5, column 'age'"),
        (with_cell("age", pd.NA).convert_dtypes(), "row 5, column 'age'"),
        (with_cell("member", None), "row 5, column 'member'"),
        (with_cell("city", None), "row 5, column 'city'"),
        (with_cell("age", "n/a"), "'age'.*to_numeric"),
        (with_cell("age", "n/a").astype({"age": str}), "'age'.*to_numeric"),
        (X.assign(age=["1,5", "2,5"] * 200), "'age'.*to_numeric"),
        (X.assign(age=[f"${i:,}" for i in range(1000, 1400)]), "'age'.*to_numeric"),
        (X.assign(age=pd.date_range("2020", periods=400)), "'age' holds dates"),
        (X.assign(age=pd.date_range("2020", periods=400).astype(str)), "'age'.*to_numeric"),
        (pd.concat([X, X["age"]], axis=1), "duplicate column names: 'age'"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(ValueError, match=message):
        sn.fit(table, Y)
    with pytest.raises(ValueError, match=message):
        sn.fit(X, Y).predict(table)


@pytest.mark.parametrize(
    "table, message",
    [
        (X.drop(columns="city"), "lacks.*'city'"),
        (with_cell("city", "Rome"), "'city'.*'Rome'"),
        (np.zeros((2, 7)), "must be a DataFrame"),
    ],
)
def test_bad_tables_to_predict(table, message):
    with pytest.raises(ValueError, match=message):
        sn.fit(X, Y).predict(table)
