"""The names in a formula, and the factors that it makes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..election import make_people

PEOPLE = make_people(600)


def infer(formula, table=PEOPLE, **options):
    return sn.infer(table, "y", formula=formula, **options)


@pytest.mark.parametrize(
    "names",
    [
        ("CD4+", "CD4-", "wave (no.)"),
        ("yield", "lambda", "class"),
        ("m²", "m2", "µg"),
        ("2020", "1", "0"),
        (2020, 1, 0),
        ("scale", "np", "C"),
        ("a:b", "a, b", "[T.x]"),
        ("it's", 'say "a"', "{x} \\ ~|"),
        (" a", "a ", "."),
        ("_column_1_", "a b", "_column_0_"),
    ],
)
def test_any_name_works_in_backticks(names):
    form = "scale(`{0}`) + scale(`{1}`) + np.exp(`{1}` / 9) + C(`{2}`) + `{0}`:`{1}`"
    old = "a", "b", "wave"
    plain = PEOPLE[[*old, "y"]]
    table = plain.rename(columns=dict(zip(old, names, strict=True)))
    result, expected = infer(form.format(*names), table), infer(form.format(*old), plain)
    assert_allclose(result.table(), expected.table())
    assert_allclose(result.model.predict_proba(table[:3]), expected.model.predict_proba(PEOPLE[:3]))
    effects = result.marginal_effects()
    assert_allclose(effects, expected.marginal_effects())
    assert effects.loc[0].index.tolist()[:3] == [str(names[0]), str(names[1]), f"{names[2]}[2]"]
    assert_allclose(infer(".", table).table(), infer("a + b + wave").table())
    assert_allclose(infer(f". - `{names[1]}`", table).table(), infer("a + wave").table())


@pytest.mark.parametrize(
    "formula, change, level",
    [
        ("C(age // 20)", {"age": 95.0}, "4"),
        ("C(wave) + wave:age", {"wave": 9}, "9"),
        ("np.where(age > 90, 'very', np.where(age > 40, 'old', 'young'))", {"age": 95}, "'very'"),
    ],
)
def test_a_new_level_is_refused_by_name_or_is_the_reference(formula, change, level):
    result, row = infer(formula, firth=True), PEOPLE[:1].assign(**change)
    for call in (result.model.predict_proba, result.predict_interval):
        with pytest.raises(ValueError, match=f"not fitted on: {level}.*unseen='ignore'"):
            call(row)
    lower, upper = result.predict_interval(row, unseen="ignore")
    p = result.model.predict_proba(row, unseen="ignore")
    assert (lower < p).all() and (p < upper).all()
    if "wave" not in change:
        scores = result.model.decision_function(row, unseen="ignore")
        assert_allclose(scores[0], result.model.intercept)
        with pytest.raises(ValueError, match=rf"not fitted on: {level}.*\)\.$"):
            result.predictions(change)


def test_a_number_scales_a_term():
    assert_allclose(infer("2.5:a").model.coef, infer("a").model.coef / 2.5)


def test_a_scaled_term_is_tested_without_its_interactions():
    assert_allclose(infer("2:a + a:b").test_terms()[:1], infer("a + a:b").test_terms()[:1])


def test_a_factor_with_one_level_has_no_effect_in_an_interaction():
    found = infer("a:site", PEOPLE.assign(site="Oslo")).marginal_effects()
    pd.testing.assert_frame_equal(found, infer("a").marginal_effects())


@pytest.mark.parametrize(
    "formula, message",
    [
        ("log(agee)", "reads none of X's columns: 'age'"),
        ("C(wave, 'Sum')", r"C\(wave, 'Sum'\) fails"),
        ("np.mean(age)", "one value for each row"),
        ("C(age.where(age > 30))", "has missing values"),
        ("C(wave, levels=[1, 2, 3])", "must also list 4"),
        ("hashed(wave, levels=3)", "'hashed' is not defined"),
    ],
)
def test_a_term_that_cannot_be_made_is_named(formula, message):
    with pytest.raises(ValueError, match=message):
        infer(formula)


def test_the_contrasts_own_reference_level():
    expected = infer("C(wave, Treatment(4))").marginal_effects()
    assert expected.loc[0].index.tolist() == ["wave[1]", "wave[2]", "wave[3]"]
    for formula in ("C(wave, contr.SAS)", "C(wave, levels=[4, 1, 2, 3])"):
        pd.testing.assert_frame_equal(infer(formula).marginal_effects(), expected)


def test_a_boolean_measured_from_true_says_so():
    found = infer("C(smoker, Treatment(True)) + smoker:a").marginal_effects()["effect"]
    usual = infer("smoker + smoker:a").marginal_effects()["effect"]
    assert_allclose(found.xs("smoker[False]", level=1), -usual.xs("smoker", level=1))


def test_a_column_that_is_a_factor_and_a_number_has_effects_by_level():
    result = infer("C(wave) + wave:age")
    means = [result.model.predict_proba(PEOPLE.assign(wave=wave)).mean(0) for wave in (3, 1)]
    assert_allclose(result.marginal_effects().xs("wave[3]", level=1)["effect"], np.subtract(*means))


def test_the_size_limit_comes_before_the_columns():
    table = pd.DataFrame({"x": np.arange(40_000.0), "y": np.arange(40_000) % 2})
    for formula in ("C(x * 2)", "C(x % 200):C(x // 200)"):
        with pytest.raises(ValueError, match="parameters, which would need"):
            infer(formula, table)


def test_booleans_and_ordered_categoricals_keep_their_meaning():
    age, smoker = PEOPLE["age"], PEOPLE["smoker"]
    band = pd.cut(age, [0, 5, 30, 50, 99], labels=["infant", "young", "middle", "old"])
    table = PEOPLE.assign(band=band, ill=PEOPLE["visits"] > 0)
    for term, values in (
        ("I(~smoker & (age > 40))", ~smoker & (age > 40)),
        ("I(smoker + ill)", 1 * smoker + table["ill"]),
        ("np.log1p(smoker)", np.log(2) * smoker),
        ("np.where(smoker, age, 0)", age * smoker),
        ("I(band >= 'middle')", age > 30),
        ("I((band > 'infant') & (band < 'old'))", age <= 50),
        ("band.isin(['old'])", age > 50),
    ):
        expected = infer("x", table.assign(x=values)).model.coef
        assert_allclose(infer(term, table).model.coef, expected, err_msg=term)


def test_an_empty_cell_is_named():
    table = PEOPLE[(PEOPLE["wave"] != 4) | ~PEOPLE["smoker"]]
    for formula in ("C(wave) * smoker", "C(wave) * C(smoker)"):
        with pytest.raises(ValueError, match=r"no row has '.*wave.*\[4\]:.*smoker.*\[1\]'\."):
            infer(formula, table)


def test_each_transform_in_a_term_keeps_what_it_learnt():
    table = PEOPLE.assign(
        ab=(PEOPLE["a"] - PEOPLE["a"].mean()) * (PEOPLE["b"] - PEOPLE["b"].mean())
    )
    found, expected = infer("I(center(a) * center(b))").model, infer("ab", table).model
    assert_allclose(found.predict_proba(table[:3]), expected.predict_proba(table[:3]))
