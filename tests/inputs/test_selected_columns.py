"""A model predicts from only the columns that it has selected."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from ..helpers import make_data, make_table

X, Y = make_data(signal=2)


def sparse_model(**options):
    """Of `make_table`'s columns, with two that are excluded, between and after them."""
    table, y = make_table()
    table = table.assign(site=[f"s{i % 300}" for i in range(400)]).iloc[:, [0, 4, 1, 2, 3]]
    excluded = dict.fromkeys(["site", "size"], np.inf)
    return table, sn.fit(table, y, l1_ratio=1, penalty_factor=excluded, **options)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table, dd.from_pandas])
@pytest.mark.parametrize("penalty, selected", [(3, ["age", "city", "member"]), (1e9, [])])
def test_a_table_needs_only_the_selected_columns(kind, penalty, selected, tmp_path):
    table, fitted = sparse_model(penalty=penalty)
    dummies = pd.get_dummies(table, prefix_sep="[").rename(columns=lambda c: c + "]" * ("[" in c))
    expected = dummies[fitted.feature_names].to_numpy(float) @ fitted.coef.T + fitted.intercept
    fitted.save(tmp_path / "model")
    for model in (fitted, sn.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert model.selected == selected
        for rows in (table, table[selected[::-1]].assign(site="new", size=np.nan)):
            assert_allclose(model.decision_function(kind(rows)), expected, atol=1e-12)
    if selected:
        with pytest.raises(ValueError, match=r"lacks columns that the model needs: 'city'\."):
            fitted.predict(kind(table[["age", "member"]]))
        with pytest.raises(ValueError, match="row 0, column 'member'"):
            np.asarray(fitted.predict(kind(table.assign(member=np.nan))))


@pytest.mark.parametrize("width", [8, 3000])
def test_the_selected_columns_of_an_array(width):
    X, y = make_data(60, width, signal=9)
    options, names = {"l1_ratio": 1, "penalty": 10}, [f"g{j}" for j in range(width)]
    unnamed, named = sn.fit(X, y, **options), sn.fit(X, y, feature_names=names, **options)
    assert unnamed.selected == np.flatnonzero(unnamed.coef.any(axis=0)).tolist()
    assert 0 < len(unnamed.selected) < width
    assert named.selected == [names[j] for j in unnamed.selected]
    table = pd.DataFrame(X[:, unnamed.selected], columns=named.selected)
    assert_allclose(named.predict_proba(table), unnamed.predict_proba(X))
    assert_array_equal(named.predict_proba(X), unnamed.predict_proba(X))


@pytest.mark.parametrize("formula", [None, "city * bs(age, df=3)"])
def test_an_inference_selects_the_columns_that_it_reads(formula):
    table, y = make_table()
    model = sn.infer(table if formula else table[["age", "city"]], y, formula=formula).model
    assert model.selected == ["age", "city"]
    assert_array_equal(model.predict(table[model.selected]), model.predict(table))
