"""`rows_used`, and the errors that point to it."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import softmax_numba as sn

from ..election import ELECTION

ROW = ELECTION.index
X = ELECTION[["age", "tv"]]
PARTY = ELECTION["party"]


def test_every_reason_to_leave_a_row_out():
    gappy = X.assign(age=X["age"].mask(ROW % 7 == 0))
    options = {"subset": ROW > 99, "sample_weight": ROW % 5, "missing": "drop"}
    result = sn.infer(gappy, PARTY.mask(ROW % 11 == 0), **options)
    expected = (ROW > 99) & (ROW % 5 > 0) & (ROW % 7 > 0) & (ROW % 11 > 0)
    result.rows_used[:] = False  # it is a copy
    for each in (result, pickle.loads(pickle.dumps(result))):
        assert each.rows_used.dtype == bool and each.rows_used.tolist() == expected.tolist()
    assert sn.infer(X, PARTY).rows_used.tolist() == [True] * 944


@pytest.mark.slow
def test_on_dask():
    table = dd.from_pandas(X.assign(y=ELECTION["vote"], w=ROW % 5), 6)
    assert sn.infer(table, "y", sample_weight="w").rows_used.tolist() == (ROW % 5 > 0).tolist()


@pytest.mark.parametrize(
    "gappy, formula",
    [
        (X.assign(age=X["age"].mask(ROW == 7)), None),
        (X.assign(age=X["age"].mask(ROW == 7)), "log(age)"),
        (X.assign(tv=X["tv"].mask(ROW == 7)), None),
        (X.assign(tv=X["tv"].mask(ROW == 7, "")), "tv"),
        (pl.from_pandas(X.assign(age=X["age"].mask(ROW == 7))), None),
        (X[["age"]].mask(pd.DataFrame({"age": ROW == 7})).to_numpy(), None),
    ],
)
def test_predicting_on_the_whole_table_points_to_it(gappy, formula):
    result = sn.infer(gappy, PARTY, formula=formula, missing="drop")
    reopened = pickle.loads(pickle.dumps(result))
    for predict in (result.model.predict, result.predict_interval, reopened.model.predict_proba):
        with pytest.raises(ValueError, match=r"X\[result.rows_used\]"):
            predict(gappy)
    with pytest.raises(ValueError) as caught:
        result.model.predict(gappy[:20])
    assert "rows_used" not in str(caught.value)


def test_no_pointer_if_no_row_was_left_out():
    with pytest.raises(ValueError, match="missing value") as caught:
        sn.infer(X, PARTY).model.predict(X.assign(age=np.nan))
    assert "rows_used" not in str(caught.value)
