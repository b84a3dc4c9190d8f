"""One refusal names all that must be dropped, and no more."""

import ast
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import softmax_numba as sn

from ..election import make_people

PEOPLE = make_people(900)
Y = PEOPLE["y"]
A = PEOPLE["a"]
B = PEOPLE["b"]
TOWN = PEOPLE.index % 12


def refusal(X, y=Y, **options):
    """Return the message, and the list that it says to drop."""
    with pytest.raises(ValueError, match="ollinear") as caught:
        sn.infer(X, y, **options)
    message = str(caught.value)
    return message, ast.literal_eval(re.search(r"Drop .*: (\[.*\])\. Or use fit", message)[1])


def tangled():
    return pd.DataFrame(
        {
            "a": A,
            "region": pd.Categorical(TOWN // 4),
            "town": pd.Categorical(TOWN),
            "town size": np.sqrt(TOWN + 1),
            "b": B,
            "total": A + B,
            "rounded": (A / 3 - B / 7).astype(np.float32),
            "country": "Peru",
            2020: 5.0,
            "smoker": PEOPLE["smoker"],
            "abstains": ~PEOPLE["smoker"],
            "innocent": PEOPLE["age"],
        }
    )


def test_every_kind_of_dependence_at_once():
    X = tangled()
    message, to_drop = refusal(X)
    assert to_drop == ["region", "town size", "total", "rounded", "country", 2020, "abstains"]
    assert "innocent" not in message and "'country' has one level" in message
    assert sn.infer(X.drop(columns=to_drop), Y).model.converged


@pytest.mark.slow
def test_on_dask():
    X = tangled().drop(columns=2020)
    assert refusal(dd.from_pandas(X.assign(y=Y), 3), "y")[1] == refusal(X)[1]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_long_list_is_not_cut_short(form):
    independent = np.random.default_rng(0).normal(size=(900, 30))
    X = np.hstack([independent, independent + np.roll(independent, 1, axis=1), independent])
    assert refusal(form(X))[1] == [f"x{j}" for j in range(30, 90)]


def test_more_columns_than_rows():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 30)))
    message, to_drop = refusal(X, np.arange(20) % 2)
    assert "31 terms and only 20 rows" in message and to_drop == list(range(19, 30))


def test_a_factor_that_must_go_spares_the_number_that_it_determined():
    street = np.where(TOWN == 0, 0, 1 + PEOPLE.index % 5)  # its level 0 is town 0
    X = pd.DataFrame(
        {"town": pd.Categorical(TOWN), "street": pd.Categorical(street), "length": street**2}
    )
    assert refusal(X)[1] == ["street"]


@pytest.mark.parametrize(
    "terms, expected",
    [
        (["a", "I(2 * a)", "one", "a:one", "b"], ["I(2 * a)", "one", "a:one"]),
        (["late", "b", "late:b", "C(wave)"], ["C(wave)"]),  # late:b would take late's place
        (["C(wave)", "late", "C(wave):late"], ["late", "C(wave):late"]),
    ],
)
def test_a_formulas_terms(terms, expected):
    X = PEOPLE.assign(one="k", late=np.where(PEOPLE["wave"] > 2, "yes", "no"))
    assert refusal(X, formula=" + ".join(terms))[1] == expected
    rest = " + ".join(term for term in terms if term not in expected)
    assert sn.infer(X, Y, formula=rest).model.converged


def test_too_many_parameters_names_the_widest_factors():
    rows = np.arange(4000)
    X = pd.DataFrame({"id": rows, "town": rows % 9, "home": rows // 2}).astype("category")
    with pytest.raises(ValueError, match=r"most levels: \['id', 'home'\]"):
        sn.infer(X, rows % 3)
