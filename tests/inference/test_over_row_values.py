"""`over` with a value for each row, which is how a pickled result groups by an unused column."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..election import DESIGN, ELECTION

OLD = ELECTION["age"] > 40
TV = ELECTION["tv"]


def infer(table=ELECTION, **options):
    return sn.infer(table, "party", formula="age + school", **options)


@pytest.mark.parametrize(
    "form", [pd.Series, pd.Index, pd.Categorical, np.array, list, tuple, pl.Series, pa.array]
)
@pytest.mark.parametrize("subset", [None, OLD])
def test_values_of_any_kind_equal_the_columns_name(form, subset):
    result = infer(subset=subset, **DESIGN)
    expected = result.predictions(over="tv")
    for values in (TV, TV[result.rows_used]):
        given = values if form is pd.Series else form(values.tolist())
        for over in (given, [given]):
            found = result.predictions(over=over)
            assert found.index.tolist() == expected.index.tolist()
            assert_allclose(found, expected)


def test_values_mix_with_names_and_none_is_lost():
    result = infer()
    renamed = OLD.rename("school")
    for over, names in (
        ([TV, "school"], ["tv", "school"]),
        (ELECTION[["tv", "school"]], ["tv", "school"]),
        ([TV.to_numpy(), OLD.to_numpy()], ["group", "group 2"]),
        ([renamed, "school"], ["group", "school"]),
        (["school", renamed], ["school", "group"]),
        (TV.rename("class"), ["class (observed)"]),
    ):
        assert result.predictions(over=over).index.names == [*names, "class"]


def test_values_that_are_also_names_and_names_as_many_as_the_rows():
    found = infer().predictions(over=np.where(OLD, "age", "school").tolist())
    assert found.index.unique("group").tolist() == ["age", "school"]
    table = pd.DataFrame({"x": [0.0, 1], "y": [3, 4], "n": [5, 2], "site": "a"})
    result = sn.infer(table, ["y", "n"], formula="x")
    assert result.predictions(over=["x", "site"]).index.names == ["x", "site", "class"]


def test_blanks_and_missing_values_are_one_last_group():
    values = TV.mask(ELECTION.index < 30).mask(ELECTION.index > 900, " ")
    result = infer()
    found = result.predictions(over=values)["probability"]
    is_gap = ~values.isin(["often", "seldom"])
    assert len(found) == 9
    assert_allclose(found[6:], result.model.predict_proba(ELECTION[is_gap]).mean(axis=0))


def test_a_pickle_leaves_out_unused_columns_and_the_index():
    emails = [f"person{i % 100}@example.org" for i in range(944)]
    table = ELECTION.assign(email=emails).set_index(pd.Index(emails) + ELECTION.index.astype(str))
    result = infer(table, cluster="email")
    stored = pickle.dumps(result)
    assert b"example.org" not in stored and b"seldom" not in stored
    reopened = pickle.loads(stored)
    with pytest.raises(ValueError, match=r"left out when.*pickled.*over=X\['tv'\]"):
        reopened.predictions(over="tv")
    expected = result.marginal_effects(over="tv")
    pd.testing.assert_frame_equal(reopened.marginal_effects(over=table["tv"]), expected)


def test_refusals():
    result = infer(subset=OLD)
    for over, message in (
        (TV[::-1], "different indexes"),
        (TV[OLD].reset_index(drop=True), "different indexes"),
        (TV[:900].tolist(), r"one value for each row.*\(944\)"),
        (TV[:9].tolist(), r"over names 'often'.*a value for each row \(944\)"),
        (np.zeros((944, 2)), r"shape is \(944, 2\)"),
        (pd.Series([[1]] * 944), "cannot be sorted into groups"),
        (dd.from_pandas(TV, 2), "Dask"),
    ):
        with pytest.raises(ValueError, match=message):
            result.predictions(over=over)


@pytest.mark.slow
def test_dask_takes_only_names():
    result = sn.infer(dd.from_pandas(ELECTION[["age", "vote"]], 2), "vote")
    with pytest.raises(ValueError, match="only names here"):
        result.predictions(over=TV)
