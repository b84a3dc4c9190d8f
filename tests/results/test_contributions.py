"""`contributions` splits each score among X's columns, and `coef_table` gives log-odds."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import softmax_numba as sn

from ..helpers import make_data, make_gappy_table, make_table, peak_bytes

X, Y = make_table()
GAPPY, _ = make_gappy_table()


def assert_adds_up(parts, scores):
    assert_allclose(parts.sum(axis=1).to_numpy().reshape(scores.shape), scores, atol=1e-10)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("n_cities", [1, 30])
def test_a_part_is_what_its_column_adds_to_the_mean_score(kind, n_cities):
    """That is its Shapley value, since the scores are linear."""
    table = GAPPY.assign(city=GAPPY["city"] + (GAPPY.index % n_cities).astype(str))
    file = io.BytesIO()
    sn.fit(table, Y, missing="impute").save(file)
    model = sn.load(io.BytesIO(file.getvalue()))
    rows, others = table[:12], table[200:]
    parts = model.contributions(kind(rows), against=kind(others))
    assert parts.columns.tolist() == [*table, "intercept"]
    mean_scores = model.decision_function(others).mean(axis=0)
    for row in range(12):
        assert_allclose(parts.loc[row, "intercept"], mean_scores)
        for name in table:
            moved = others.assign(**{name: rows[name].iloc[[row] * 200].array})
            change = model.decision_function(moved).mean(axis=0) - mean_scores
            assert_allclose(parts.loc[row, name], change, atol=1e-10)
    assert_adds_up(parts, model.decision_function(rows))


@pytest.mark.parametrize("kind", [np.asarray, np.float32, sparse.csr_array])
def test_an_arrays_parts_from_zero_and_from_a_mean(kind):
    array, y = make_data(300, 400, 4)
    array = (array * (np.abs(array) > 1)).astype(np.float32).astype(float)
    model = sn.fit(array, y, l1_ratio=1, penalty=16)
    assert 0 < len(model.selected) < 50
    for against, origin in (None, 0), (kind(array), array.mean(axis=0)):
        parts = model.contributions(kind(array), against)
        expected = (array - origin)[:, None] * model.coef
        assert_allclose(parts.iloc[:, :-1].to_numpy().reshape(300, 4, 400), expected, atol=1e-12)
        assert_adds_up(parts, model.decision_function(array))
    assert parts.columns[:2].tolist() == ["x0", "x1"]


def test_rows_keep_their_labels_and_classes_their_order():
    model = sn.fit(X.assign(intercept=X["age"] ** 2), pd.Categorical(Y, ["walk", "bus", "car"]))
    parts = model.contributions(X[:3].assign(intercept=1).set_axis(["z", "a", "z"]))
    assert parts.index.names == ["row", "class"]
    assert parts.index.tolist() == [(row, c) for row in "zaz" for c in ("walk", "bus", "car")]
    assert parts.columns[-2:].tolist() == ["intercept", "(intercept)"]
    assert model.contributions(X[:0].assign(intercept=1)).shape == (0, 6)


@pytest.mark.parametrize("excluded", [["city"], list(X)])
def test_only_the_selected_columns_are_needed(excluded):
    model = sn.fit(X, Y, penalty_factor=dict.fromkeys(excluded, np.inf))
    parts = model.contributions(X.drop(columns="city"), X.drop(columns="city"))
    assert not parts[excluded].to_numpy().any()
    assert_adds_up(parts, model.decision_function(X))


def test_edits_offsets_and_ignored_levels():
    offset = np.random.default_rng(0).normal(size=(400, 3))
    model, later = sn.fit(X, Y, offset=offset), X.assign(city="Rome")
    model.coef[0, 0] = model.intercept[1] = 2
    parts = model.contributions(later, unseen="ignore")
    assert not parts["city"].any()
    assert_adds_up(parts, model.decision_function(later, offset=offset, unseen="ignore") - offset)


def test_a_formulas_parts_are_its_terms():
    model = sn.infer(X, Y, formula="city * member + bs(age, df=4)").model
    parts = model.contributions(X, X)
    assert set(parts) == {"city", "member", "bs(age, df=4)", "city:member", "intercept"}
    assert_adds_up(parts, model.decision_function(X))
    older = model.decision_function(X[:1].assign(age=X["age"][1])) - model.decision_function(X[:1])
    assert_allclose(parts.loc[1, "bs(age, df=4)"] - parts.loc[0, "bs(age, df=4)"], older[0])


def test_memory_follows_the_result_and_not_the_levels():
    rows = np.arange(30_000)
    table = pd.DataFrame({"shop": pd.Categorical(rows % 3000), "x": rows % 7, "z": rows % 11})
    model = sn.fit(table, rows % 13 % 4)
    assert peak_bytes(lambda: model.contributions(table, table)) < 3 * (8 * 30_000 * 4 * 4)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"X": X.assign(age=np.inf)}, "infinite value in row 0, column 'age'"),
        ({"X": dd.from_pandas(X, 2)}, "in memory"),
        ({"against": X[:0]}, "against has no rows"),
        ({"against": X.drop(columns="age")}, "In against.*'age'"),
        ({"unseen": "skip"}, "unseen must be"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        sn.fit(X, Y).contributions(**{"X": X} | arguments)


def test_a_baseline_gives_the_log_odds_against_it():
    array, y = make_data()
    model = sn.fit(array, y)
    table = model.coef_table(baseline=1)
    log_p = model.predict_log_proba(array)
    assert table.columns.tolist() == [0, 2]
    log_odds = table.loc["intercept"].to_numpy() + array @ table[1:].to_numpy()
    assert_allclose(log_odds, log_p[:, [0, 2]] - log_p[:, [1]])
    assert_array_equal(model.coef_table().loc["intercept"], model.intercept)
    with pytest.raises(ValueError, match="baseline is '1', but the classes are 0, 1, 2"):
        model.coef_table("1")


def test_for_two_classes_it_is_a_logistic_regression():
    array, y = make_data(K=2)
    theirs = LogisticRegression(tol=1e-10).fit(array, y)
    ours = sn.fit(array, y, penalty=2, tol=1e-12).coef_table(baseline=0)[1]
    assert_allclose(ours, [*theirs.intercept_, *theirs.coef_[0]], atol=1e-5)
