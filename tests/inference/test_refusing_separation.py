"""A refusal for separation gives its cause and ways out that work. Firth's method reports it."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import softmax_numba as sn

from ..helpers import make_table


def refusal(X, y, **options):
    with pytest.raises(sn.SeparationError) as caught:
        sn.infer(X, y, **options)
    message = str(caught.value)
    assert "firth=True" in message
    return message


def with_an_empty_cell():
    """Nobody walks in Agra, which is the reference level and has 12 rows."""
    X, y = make_table()
    X.loc[:11, "city"] = "Agra"
    y[:12] = ["bus", "car"] * 6
    return X, y


@pytest.mark.parametrize("formula", [None, "age + city", "age * C(city)"])
def test_an_empty_cell(formula):
    X, y = with_an_empty_cell()
    message = refusal(X, y, formula=formula)
    assert "[Agra]' has 0 of its 12 rows in class 'walk'." in message
    assert "leave out the 12 rows of" in message and "[Agra]' with subset=" in message
    assert "leak" not in message
    assert sn.infer(X, y, formula=formula, subset=X["city"] != "Agra").model.converged


def test_counts_are_of_the_rows_that_are_used():
    X, y = with_an_empty_cell()
    y[:2] = "walk"
    weights = np.where(X.index < 2, 0, 2.5)
    assert "0 of its 10 rows" in refusal(X, y, sampling_weight=weights)
    assert "0 of its 10 rows" in refusal(X, pd.get_dummies(y).mul(2 * weights, axis=0))


@pytest.mark.slow
def test_on_dask():
    X, y = with_an_empty_cell()
    message = refusal(dd.from_pandas(X.assign(y=y), 3), "y")
    assert "0 of its 12 rows" in message and "by filtering the Dask data" in message
    assert "Or drop ['city']." in message


def test_a_small_class_is_left_out_rather_than_large_levels():
    X, y = make_table()
    y[X.index[X["city"] == "Oslo"][:3]] = "tram"
    message = refusal(X, y)
    assert "'tram' has 3 rows" in message
    assert "leave out the 3 rows of class 'tram' with subset=," in message


def test_leaving_rows_out_can_empty_another_cell_or_make_a_column_constant():
    X, y = with_an_empty_cell()
    X["shop"] = np.where(X.index % 2, "north", "south")
    X.loc[[0, 20, 21, 22, 23], "shop"] = "kiosk"  # its only bus rider is in Agra
    y[20:24] = ["car", "walk"] * 2
    X["retired"] = X.index.isin([30, 31])
    y[30:32] = "bus"
    message = refusal(X, y)
    assert "'retired[True]' has 0 of its 2 rows in classes 'car', 'walk'" in message
    expected = "18 rows of 'city[Agra]', 'shop[kiosk]', 'retired[True]' with subset= and drop"
    assert f"{expected} ['retired']" in message


def test_an_interactions_empty_cell():
    X, y = make_table()
    y[(X["city"] == "Pune") & X["member"] & (y == "walk")] = "bus"
    message = refusal(X, y, formula="city * member")
    assert "'city[Pune]:member[1]' has 0 of its" in message
    assert "drop ['city:member'], without which the estimate exists" in message


@pytest.mark.parametrize("formula", [None, "age + ticket"])
@pytest.mark.parametrize("kind", ["text", "number"])
def test_a_column_that_gives_y_away(kind, formula):
    X, y = make_table()
    codes = y.map({"bus": 10, "car": 30, "walk": 20}) + X.index % 2
    X["ticket"] = codes if kind == "number" else "no. " + codes.astype(str)
    message = refusal(X, y, formula=formula)
    assert "'ticket' determines y, and so may leak the answer" in message
    assert "drop ['ticket'], without which" in message and "Empty cells" not in message


def test_columns_that_separate_only_together_are_found_too():
    X, y = with_an_empty_cell()
    X["u"] = np.random.default_rng(0).normal(size=400)
    X["v"] = np.where(y == "car", 0.3, -0.3) - X["u"]
    message = refusal(X, y)
    dropped = [name for name in "uv" if f"drop ['city', '{name}'], without which" in message]
    assert sn.infer(X.drop(columns=["city", *dropped]), y).model.converged


def test_firths_printout_says_when_it_met_separation():
    X, y = make_table()
    assert "eparat" not in str(sn.infer(X, y, firth=True))
    u = np.random.default_rng(0).normal(size=400)
    together = X.assign(u=u, v=np.where(y == "car", 0.3, -0.3) - u), y
    for study in (with_an_empty_cell(), together):
        result = sn.infer(*study, firth=True)
        assert "the classes are separated" in str(result)
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
