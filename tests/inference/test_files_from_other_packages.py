"""Stata's files have blank text for a gap, and SAS's have 5.4e-79 for zero."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..election import DESIGN, ELECTION

ROW = ELECTION.index
SAS_ZERO = 16.0**-65
WHOLE = ELECTION[["party", "tv", "age"]].astype({"party": str})
IS_GAP = (ROW % 10 == 0) | (ROW % 17 == 0)


def with_blanks(blank):
    return WHOLE.assign(
        party=WHOLE["party"].mask(ROW % 10 == 0, blank), tv=WHOLE["tv"].mask(ROW % 17 == 0, blank)
    )


def through_stata(table):
    file = io.BytesIO()
    table.to_stata(file, write_index=False)
    return pd.read_stata(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("formula", [None, "C(tv) + age"])
@pytest.mark.parametrize(
    "table",
    [
        through_stata(with_blanks(None)),
        with_blanks(" \t").astype({"party": object, "tv": object}),
        with_blanks("").astype({"party": "category", "tv": "category"}),
        with_blanks("").astype({"tv": pd.ArrowDtype(pa.string())}),
        pl.from_pandas(with_blanks(" ")),
        pa.Table.from_pandas(with_blanks("")),
    ],
)
def test_blank_text_is_a_gap(table, formula):
    found = sn.infer(table, "party", formula=formula, missing="drop")
    pd.testing.assert_frame_equal(found.table(), sn.infer(WHOLE[~IS_GAP], "party").table())
    with pytest.raises(ValueError, match=r"'tv' \(56\).*\(95\).*missing='drop'"):
        sn.infer(table, "party", formula=formula)


@pytest.mark.parametrize("name", ["cluster", "strata"])
def test_a_blank_cluster_or_stratum_is_refused(name):
    labels = ("no. " + ELECTION["unit"].astype(str)).mask(ROW == 5, "")
    with pytest.raises(ValueError, match=f"{name} has a missing value.* row 5"):
        sn.infer(WHOLE, "party", missing="drop", **{name: labels})


@pytest.mark.slow
def test_blank_text_and_gaps_on_dask_are_refused():
    blank = WHOLE.assign(tv=with_blanks("")["tv"])
    with pytest.raises(ValueError, match=r"column 'tv' \(56\)"):
        sn.infer(dd.from_pandas(blank, 2), "party")
    gappy = WHOLE.assign(age=WHOLE["age"].mask(ROW < 3), tv=WHOLE["tv"].mask(ROW > 939))
    with pytest.raises(ValueError, match=r"'age' \(3\), column 'tv' \(4\).*dropna"):
        sn.infer(dd.from_pandas(gappy, 2), "party")


@pytest.mark.parametrize("way", ["sampling_weight", "sample_weight", "counts"])
def test_a_negligible_weight_is_zero(way):
    """Those rows have a level, and a whole cluster, to themselves."""
    is_zero = (ROW % 40 == 0).astype(bool)
    X = WHOLE[["age"]].assign(tv=WHOLE["tv"].mask(is_zero, "never"))

    def infer(zero):
        weights = np.where(is_zero, zero, 1.0 + ROW % 3)
        if way == "counts":
            return sn.infer(X, pd.get_dummies(WHOLE["party"]).mul(weights, axis=0))
        return sn.infer(X, WHOLE["party"], cluster=ROW % 40, **{way: weights})

    assert str(infer(SAS_ZERO)) == str(infer(0))
    assert "24 with weight zero" in str(infer(SAS_ZERO))


def test_a_huge_weight_outside_the_subset_makes_no_other_negligible():
    design = DESIGN | {"sampling_weight": ELECTION["weight"].mask(ROW == 0, 1e17)}
    found, expected = (sn.infer(WHOLE, "party", subset=ROW > 0, **d) for d in (design, DESIGN))
    assert_allclose(found.table(), expected.table())
