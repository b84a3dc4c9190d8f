"""Effects through a formula, against exact derivatives and against other ways to write it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..election import make_people

PEOPLE = make_people().assign(hour=np.arange(3000) * 2.9)


def effects(formula, table=PEOPLE, **options):
    return sn.infer(table, "y", formula=formula).marginal_effects(**options)[["effect", "se"]]


@pytest.mark.slow
def test_columns_with_zeros():
    table = make_people(60_000)[["age", "smoker", "visits", "y"]].astype({"smoker": int})
    for formula in ("age + smoker + visits", "I(age + 0) + I(2 * smoker) + scale(visits)"):
        assert_allclose(effects(formula, table), effects(None, table), rtol=1e-8)


@pytest.mark.parametrize(
    "term, name, derivative",
    [
        ("log(dose)", "dose", lambda t: 1 / t.dose),
        ("np.sqrt(dose)", "dose", lambda t: 0.5 / t.dose**0.5),
        ("np.log1p(visits)", "visits", lambda t: 1 / (1 + t.visits)),
        ("np.log(year)", "year", lambda t: 1 / t.year),
        ("np.exp(age / 5)", "age", lambda t: np.exp(t.age / 5) / 5),
        ("np.abs(a - 50)", "a", lambda t: np.sign(t.a - 50)),
        ("I(a / age)", "age", lambda t: -t.a / t.age**2),
        ("age:log(age)", "age", lambda t: np.log(t.age) + 1),
        ("np.sin(hour * 5)", "hour", lambda t: np.cos(t.hour * 5) * 5),
        ("I(dose * (dose < 5))", "dose", lambda t: t.dose < 5),
        (
            "np.maximum(9 - abs(hour - 3999), 0)",
            "hour",
            lambda t: np.sign(3999 - t.hour) * (abs(t.hour - 3999) < 9),
        ),
    ],
)
def test_exact_derivatives(term, name, derivative):
    result = sn.infer(PEOPLE, "y", formula=term, firth=True)
    p, coef = result.model.predict_proba(PEOPLE), result.model.coef[:, 0]
    exact = p * (coef - p @ coef[:, None]) * np.asarray(derivative(PEOPLE))[:, None]
    found = result.marginal_effects(variables=name)["effect"]
    assert_allclose(found, exact.mean(axis=0), rtol=1e-6)


def cubic(x):
    powers = f"{x} + I({x}**2) + I({x}**3)"
    return [
        powers,
        f"poly({x}, 3)",
        f"bs({x}, df=3)",
        f"center({x}) + {x}:I({x} - 1) + I(scale({x})**3)",
    ]


ALIKE = [
    cubic("year"),
    cubic("visits"),
    ["log(dose)", "np.log10(3 * dose)", "scale(log(dose))"],
    ["C(wave) * b", "C(wave) + C(wave):b", "C(wave, Sum) * center(b)", "C(wave, Poly) * 2:b"],
    ["smoker * age", "C(smoker) * age", "age + I(~smoker) + I(age * smoker)"],
]


@pytest.mark.slow
@given(st.data())
def test_formulas_that_span_the_same_columns_have_the_same_effects(data):
    families = data.draw(st.lists(st.sampled_from(ALIKE), min_size=1, max_size=3, unique_by=id))
    pair = [" + ".join(data.draw(st.sampled_from(ways)) for ways in families) for _ in range(2)]
    table = PEOPLE[:600].assign(year=PEOPLE["year"] - data.draw(st.sampled_from([0, 2013, 2016.5])))
    table["visits"] *= data.draw(st.sampled_from([1, 1e-6, 1e6]))
    first, second = (effects(formula, table).to_numpy() for formula in pair)
    assert_allclose(first / second[:, 1:], second / second[:, 1:], atol=1e-5)


def test_a_spline_of_two_variables_has_slopes_at_its_bounds():
    expected = effects("bs(gap, df=4)", PEOPLE.assign(gap=PEOPLE["a"] - PEOPLE["b"]))
    assert_allclose(effects("bs(a - b, df=4)", variables="a"), expected, rtol=1e-6)


def test_a_flat_stretch_has_a_slope_of_zero_and_a_vertical_one_has_none(recwarn):
    assert (effects("np.maximum(age - 65, 0)", at={"age": 30})["effect"] == 0).all()
    assert not recwarn
    with pytest.warns(UserWarning, match="'visits', so it has no slope"):
        assert effects("np.sqrt(visits)").isna().all(axis=None)


def test_a_value_outside_a_terms_domain_is_refused():
    result = sn.infer(PEOPLE, "y", formula="log(age) + log(dose):b")
    for at in ({"age": [1, 0]}, {"dose": [1, -1]}, {"age": 0, "b": 1}):
        with pytest.raises(ValueError, match=r"log\(\w+\).* at those values"):
            result.predictions(at)


@pytest.mark.parametrize("formula", [None, "b + site + shop", "b * site + shop"])
def test_large_factors_against_predictions(formula):
    rows = np.arange(3000)
    table = PEOPLE[["b", "y"]].assign(
        site=pd.Categorical(rows % 37), shop=pd.Categorical(rows % 31)
    )
    result = sn.infer(table, "y", formula=formula, sample_weight=1 + rows % 3)
    whole = result.marginal_effects()

    def mean(**setting):
        return np.average(result.model.predict_proba(table.assign(**setting)), 0, 1 + rows % 3)

    found = whole["effect"].unstack("class")
    assert_allclose(found.loc["site[36]"], mean(site=36) - mean(site=0))
    assert_allclose(found.loc["b"], (mean(b=table.b + 1e-5) - mean(b=table.b - 1e-5)) / 2e-5, 1e-6)


def test_values_far_apart_are_as_if_asked_for_singly():
    result, values = sn.infer(PEOPLE[["a", "b", "y"]], "y"), [1e4, 5, -1e4]
    singly = pd.concat([result.predictions({"b": value}) for value in values])
    assert_allclose(result.predictions({"b": values}), singly)
