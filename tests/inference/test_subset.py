"""Rows that are left out: by `subset`, by `missing`, or by a weight of zero."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

import softmax_numba as sn

from ..election import DESIGN, ELECTION, ERRORS

ROW, OLD = ELECTION.index, ELECTION["age"] > 60
X, PARTY = ELECTION[["age", "income", "tv"]], ELECTION["party"]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("formula", [None, "income + tv"])
def test_a_subset_with_gaps_matches_svyglm(convert, formula):
    """R's survey 4.1: svyglm on subset(design, age > 60). Three whole units have only gaps."""
    is_gap = (ROW % 9 == 0) | ((ELECTION["stratum"] == 1) & (ELECTION["unit"] < 3))
    table = ELECTION[["vote", "income", "tv", "weight", "stratum", "unit"]]
    table = table.assign(income=table["income"].mask(is_gap), old=OLD)
    if formula:
        table["unused"] = np.nan
    design = {"sampling_weight": "weight", "strata": "stratum", "cluster": "unit"}
    result = sn.infer(
        convert(table), "vote", formula=formula, subset="old", missing="drop", **design
    )
    expected = [
        [-0.7114740584, 0.593073422, 0.239086661],
        [0.0479268863, 0.039589788, 0.234919597],
        [0.0827992133, 0.508636452, 0.871710099],
    ]
    assert_allclose(result.table()[["coef", "se", "p"]], expected, rtol=1e-6)
    assert "Observations 175 " in str(result) and "Degrees of freedom 32 " in str(result)
    assert "Rows left out: 727 outside the subset, 42 with missing values\n" in str(result)


@pytest.mark.parametrize("formula", [None, "bs(age, df=5) + center(income) + tv"])
@pytest.mark.parametrize("way", ["subset", "sample_weight", "counts", "missing"])
def test_rows_left_out_may_hold_anything_and_set_no_knot_level_or_mean(way, formula):
    junk = X.assign(
        age=X["age"].where(OLD, np.where(ROW % 2, np.inf, -1e9)),
        income=X["income"].astype(object).where(OLD, "refused"),
        tv=X["tv"].where(OLD, np.where(ROW % 2, None, "asleep")),
    )
    y, offset = PARTY.astype(object).where(OLD, 7), np.outer(ROW % 3, [0, 0.1, 0.2])
    options = {"subset": OLD} if way == "subset" else {"sample_weight": 1 * OLD}
    if way == "counts":
        y, options = pd.get_dummies(PARTY).mul(OLD, axis=0), {}
    if way == "missing":
        options = {"missing": "drop"}
    gaps = np.where(OLD.to_numpy()[:, None], offset, np.nan)
    result = sn.infer(junk, y, formula=formula, offset=gaps, **options)
    expected = sn.infer(X[OLD], PARTY[OLD], formula=formula, offset=offset[OLD])
    assert_allclose(result.table(), expected.table())
    assert_allclose(result.marginal_effects(over="tv"), expected.marginal_effects(over="tv"))
    assert result.plot("age", ax=Figure().subplots()).lines[0].get_xdata()[0] == 61


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist])
def test_gaps_in_arrays_and_labels_are_a_subset(form, errors):
    whole, y = X[["age", "income"]].to_numpy(), PARTY.tolist()
    holed = whole.copy()
    holed[ROW % 40 == 3, 1], y[5] = np.nan, np.nan
    result = sn.infer(form(holed), y, missing="drop", **ERRORS[errors])
    expected = sn.infer(whole, PARTY, subset=(ROW % 40 != 3) & (ROW != 5), **ERRORS[errors])
    assert_allclose(result.table(), expected.table())


def test_an_offset_may_have_a_class_that_only_left_out_rows_have():
    y, offset = PARTY.astype(str), np.outer(ROW % 3, [0, 0.1, 0.2])
    is_kept = (y != "I").to_numpy()
    expected = sn.infer(X[is_kept], y[is_kept], offset=offset[is_kept][:, ::2]).table()
    assert_allclose(sn.infer(X, y, offset=offset, sample_weight=1 * is_kept).table(), expected)


@pytest.mark.parametrize("formula", [None, "age + tv"])
def test_a_gap_is_refused_by_its_own_row_and_names_the_option(formula):
    def holed(values, value=None):
        return values.mask(ROW == 700, value)

    offset = np.zeros((944, 3))
    offset[700] = np.nan
    for table, y, options, message in (
        (X.assign(age=holed(X["age"])), PARTY, {}, "row 700, column 'age'.*missing='drop'"),
        (X.assign(tv=holed(X["tv"])), PARTY, {}, "row 700, column 'tv'.*missing='drop'"),
        (X, holed(PARTY, np.nan), {}, "y has a missing.* row 700.*missing='drop'"),
        (X, PARTY, {"offset": offset}, "row 700.*missing='drop'"),
        (X.assign(age=holed(X["age"], np.inf)), PARTY, {"missing": "drop"}, "infinite.* row 700"),
    ):
        for subset in (None, ROW > 99):
            with pytest.raises(ValueError, match=message):
                sn.infer(table, y, formula=formula, subset=subset, **options)


@pytest.mark.parametrize("name", [*DESIGN, "sample_weight"])
def test_a_gap_in_the_design_is_always_refused(name):
    values = DESIGN.get(name, ELECTION["weight"]).mask(ROW == 3)
    with pytest.raises(ValueError, match=f"{name} .*(row|position) 3") as caught:
        sn.infer(X, PARTY, subset=ROW > 9, missing="drop", **{name: values})
    assert "drop" not in str(caught.value).lower()


def test_refusals():
    for options, message in (
        ({"subset": ROW}, "True or False in every row, but is 2 in row 2"),
        ({"subset": OLD.astype("boolean").mask(ROW == 4)}, "in row 4"),
        ({"subset": "age > 60"}, "subset names 'age > 60'"),
        ({"subset": [True]}, "subset must have one value"),
        ({"subset": OLD[::-1]}, "different indexes"),
        ({"subset": ROW < 0}, "944 outside the subset"),
        ({"subset": OLD, "offset": np.zeros((9, 3))}, "offset has 9"),
        ({"missing": "omit"}, "missing must be one of"),
        ({"missing": "impute"}, "standard errors would be too small.*missing='drop'"),
    ):
        with pytest.raises(ValueError, match=message):
            sn.infer(X, PARTY, **options)
    for options in ({"subset": OLD}, {"missing": "drop"}):
        with pytest.raises(ValueError, match="drop the rows yourself"):
            sn.infer(da.ones((944, 1)), PARTY, **options)
