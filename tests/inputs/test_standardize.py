"""`standardize` scales numbers and booleans, and leaves a factor's levels as they are."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..helpers import make_table

X, Y = make_table()
OPTIONS = {"penalty": 5, "tol": 1e-12}


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("n_levels", [3, 150])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, lambda t: dd.from_pandas(t, 1)])
def test_levels_are_not_scaled(kind, n_levels, l1_ratio):
    table = X.assign(city=[f"c{i % n_levels}" for i in range(400)])
    scaled = table.assign(**{c: X[c] / X[c].std(ddof=0) for c in ("age", "member")})
    model = sn.fit(kind(table), Y, standardize=True, l1_ratio=l1_ratio, **OPTIONS)
    expected = sn.fit(scaled, Y, l1_ratio=l1_ratio, **OPTIONS)
    assert_allclose(model.predict_proba(table), expected.predict_proba(scaled), atol=1e-5)


def test_levels_are_known_after_a_column_is_excluded():
    model = sn.fit(X, Y, standardize=True, penalty_factor={"age": np.inf}, **OPTIONS)
    expected = sn.fit(X.drop(columns="age"), Y, standardize=True, **OPTIONS)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-5)


def test_dummies_are_scaled_as_glmnet_scales_them():
    dummies = pd.get_dummies(X)
    scaled = dummies / dummies.std(ddof=0)
    model = sn.fit(dummies, Y, standardize=True, **OPTIONS)
    expected = sn.fit(scaled, Y, **OPTIONS)
    assert_allclose(model.predict_proba(dummies), expected.predict_proba(scaled), atol=1e-5)
