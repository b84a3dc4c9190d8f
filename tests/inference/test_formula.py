"""Formulas. R's figures are from nnet's multinom, with car and emmeans, and from svyglm."""

import pickle
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import softmax_numba as sn

from ..election import DESIGN, ELECTION, ERRORS
from .influence import Loops

FORMULA = "tv * school + age + I(age**2)"


def infer(formula, table=ELECTION, **options):
    return sn.infer(table, "party", formula=formula, **options)


def test_terms_respect_marginality_as_anova_does():
    tests = infer(f"{FORMULA} + bs(income, df=4)").test_terms()
    assert list(tests.index) == [
        "tv",
        "school",
        "age",
        "I(age ** 2)",
        "bs(income, df=4)",
        "tv:school",
    ]
    chi2 = [0.583102246, 4.427871952, 2.972558276, 3.831751856, 58.511165086, 3.262541634]
    assert_allclose(tests[["chi2", "df"]].T, [chi2, [2, 4, 2, 2, 8, 4]], rtol=1e-5)
    tests = sn.infer(ELECTION, "vote", formula="age + school * tv", **DESIGN).test_terms()
    assert_allclose(tests["chi2"], [3.82293, 6.3374, 0.45614, 3.0304], rtol=1e-5)


def test_nested_formulas():
    larger, smaller = infer(FORMULA), infer("tv + school + age")
    test = larger.test(["tv:school", "I(age**2)"])
    assert_allclose(test[["chi2", "df"]], [2 * (larger.loglik - smaller.loglik), 6])


def test_predictions_and_slopes_match_emmeans():
    result = infer(FORMULA)
    expected = [[0.42111456, 0.26089861, 0.31798683], [0.026210941, 0.023342028, 0.024183793]]
    assert_allclose(result.predictions({"age": 30}).iloc[:, :2].T, expected, rtol=1e-6)
    effects = result.marginal_effects(at={"age": 30, "tv": "often", "school": "b"})
    slopes = effects.xs("age", level="term")
    assert_allclose(slopes["effect"], [-0.0013612889, -0.00037219966, 0.00173348856], rtol=1e-4)
    assert_allclose(slopes["se"], [0.0027147282, 0.0021916361, 0.0023650354], rtol=1e-3)


@pytest.mark.parametrize("errors", ERRORS)
def test_effects_pass_through_every_term(errors):
    result = infer("log(income) + I(income**2) + income:tv", **ERRORS[errors])
    income = ELECTION["income"]

    def terms(x=income, seldom=ELECTION["tv"] == "seldom"):
        return np.column_stack([x**0, np.log(x), x**2, x * (1 - seldom), x * seldom])

    def p(coef, **setting):
        return softmax(terms(**setting) @ coef.T, axis=1)

    loops = Loops(result, terms(), ELECTION["party"], ERRORS[errors])
    for term, function in (
        ("income", lambda coef: (p(coef, x=income + 1e-3) - p(coef, x=income - 1e-3)) / 2e-3),
        ("tv[seldom]", lambda coef: p(coef, seldom=1) - p(coef, seldom=0)),
    ):
        effects = result.marginal_effects().xs(term, level="term")
        expected = loops.with_errors(loops.mean(function))
        assert_allclose(effects[["effect", "se"]].T, expected, rtol=1e-4)


@pytest.mark.parametrize(
    "formula",
    [
        "bs(age, df=3)",
        "age + I(age**2) + I(age**3)",
        "year + I(year**2) + I(year**3)",
        "poly(year, 3)",
    ],
)
def test_every_way_to_write_a_cubic_has_the_same_effects(formula):
    table = ELECTION.assign(age=ELECTION["age"].astype("int8"), year=ELECTION["age"] + 1900)
    result, expected = infer(formula, table), infer("poly(age, 3)")
    assert_allclose(result.marginal_effects(), expected.marginal_effects(), rtol=1e-3)
    assert_allclose(result.predict_interval(table[:3]), expected.predict_interval(table[:3]))


def test_a_plain_formula_equals_its_columns():
    table = ELECTION[["party", "age", "school"]].assign(rich=ELECTION["income"] > 18)
    plain, at = sn.infer(table, "party"), {"rich": [True, False], "school": "b"}
    for result in (infer("age + school + rich", table), infer(".", table)):
        pd.testing.assert_frame_equal(result.table(), plain.table())
        pd.testing.assert_frame_equal(result.marginal_effects(at=at), plain.marginal_effects(at=at))


def test_a_chosen_reference_and_numbers_as_levels():
    result = infer("C(TVnews, Treatment(7)) + age")
    levels = pd.Categorical(ELECTION["TVnews"].astype(int), [7, *range(7)])
    plain = sn.infer(ELECTION[["age"]].assign(TVnews=levels), ELECTION["party"])
    for method in (sn.Inference.table, sn.Inference.marginal_effects):
        pd.testing.assert_frame_equal(method(result), method(plain), check_like=True)
    with pytest.raises(ValueError, match=r"'TVnews' has levels.*8"):
        result.model.predict(ELECTION.assign(TVnews=8))


def test_a_design_column_can_be_a_term_and_unused_levels_go():
    table = ELECTION.assign(weight=ELECTION["weight"] * (ELECTION["school"] != "a"))
    result = infer("C(stratum) + school", table, sampling_weight="weight", strata="stratum")
    assert list(result.table().loc["R"].index[-2:]) == ["stratum[4]", "school[c]"]
    plain = sn.infer(
        table[["stratum", "school"]].astype("category"),
        table["party"],
        sampling_weight=table["weight"],
        strata=table["stratum"],
    )
    assert_allclose(result.table(), plain.table())


def test_the_model_predicts_from_raw_tables():
    result = infer("tv * bs(age, df=4) + scale(income)")
    model, rows = pickle.loads(pickle.dumps(result.model)), ELECTION[["income", "age", "tv"]]
    every = model.predict_proba(rows)
    assert -np.log(every[np.arange(944), ELECTION["party"].cat.codes]).sum() == pytest.approx(
        -result.loglik
    )
    assert_allclose(model.predict_proba(rows[5:6]), every[5:6])
    assert_allclose(model.predict_proba(dd.from_pandas(rows, 2)).compute(), every)
    assert len(pickle.dumps(model)) < rows.size * 4, "the model holds no rows"


def test_an_ignored_level_is_the_chosen_reference_and_save_refuses(tmp_path):
    model, person = infer("C(school, Treatment('b')) * age").model, ELECTION[:1]
    ignored = model.predict_proba(person.assign(school="new"), unseen="ignore")
    assert_allclose(ignored, model.predict_proba(person.assign(school="b")))
    with pytest.raises(ValueError, match="a formula is code"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow(convert):
    table, design = convert(ELECTION), {"sampling_weight": "weight", "cluster": "unit"}
    for formula in (f"{FORMULA} + C(stratum)", "1"):
        result, expected = infer(formula, table, **design), infer(formula, **design)
        assert_allclose(result.marginal_effects(), expected.marginal_effects())
        assert_allclose(result.predict_interval(table), expected.predict_interval(ELECTION))


def test_a_jump_has_no_slope():
    for formula in ("age + I(age > 65)", "C(age > 40.5)"):
        with pytest.warns(UserWarning, match="jumps with 'age'"):
            effects = infer(f"{formula} + income").marginal_effects().loc["R", "effect"]
        assert effects.isna().tolist() == [True, False]
    assert infer("age + np.maximum(age - 65, 0)").marginal_effects().notna().all(axis=None)


def test_names_and_levels_are_never_evaluated():
    code = "{0.x}'\") + print(1 / 0)"
    table = pd.DataFrame({code: ELECTION["tv"] + code, "a.b c": ELECTION["age"], "C": 1})
    table["party"], expected = ELECTION["party"], infer("tv + age").table()
    assert_allclose(infer(". - C", table).table(), expected)
    table = table.rename(columns={code: "tv"})
    for age in ("`a.b c`", "Q('a.b c')", "I((`a.b c` + 0).abs())"):
        assert_allclose(infer(f"C(tv) + {age}", table).table(), expected)


def test_refusals():
    table = ELECTION.assign(
        holed=ELECTION["age"].mask(ELECTION.index == 7),
        identifier=[f"p{i}" for i in range(944)],
        one="a",
    )
    for formula, message in (
        ("party ~ age", "right-hand side"),
        ("age - 1", "keeps the intercept"),
        ("age + (", "cannot be read"),
        ("I(age +)", "cannot be read"),
        ("sex", "sex"),
        ("bs(holed, df=4)", "row 7, column 'holed'"),
        ("log(TVnews)", r"infinite value in row \d+, column 'log\(TVnews\)'"),
        ("I(age - age.mean())", "depends on other rows"),
        ("I(age > np.median(age))", "depends on other rows"),
        ("identifier * school", "parameters"),
        ("age + one", "one level"),
        ("age + I(2 * age)", "Collinear"),
        (["age"], "must be text"),
    ):
        with pytest.raises(ValueError, match=message):
            infer(formula, table)
    with pytest.raises(ValueError, match="feature_names is for arrays"):
        infer("age", feature_names=["years"])
    for X in (np.ones((944, 1)), dd.from_pandas(ELECTION, 2)):
        with pytest.raises(ValueError, match="a table in memory"):
            sn.infer(X, ELECTION["party"], formula="age")


def awkward_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 3)), columns=["age", "age-group", "net income"])
    return table, rng.integers(2, size=80)


@pytest.mark.parametrize(
    "formula, message",
    [
        ("age + age^2", r"I\(age\*\*2\)"),
        ("`net income`**2", r"I\(`net income`\*\*2\)"),
        ("age-group", "subtracts 'group'.*backticks"),
    ],
)
def test_a_slip_that_is_good_grammar_is_pointed_out(formula, message):
    with pytest.warns(UserWarning, match=message):
        sn.infer(*awkward_table(), formula=formula)


@pytest.mark.parametrize("formula", ["age + net income", "age + 2020", "C(class)", "log(Q1.b)"])
def test_an_unreadable_name_is_told_of_backticks(formula):
    with pytest.raises(ValueError, match="backticks") as error:
        sn.infer(*awkward_table(), formula=formula)
    assert "\x1b" not in str(error.value)


def test_a_formula_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "formulaic", None)
    with pytest.raises(ImportError, match="'formula' extra"):
        sn.infer(*awkward_table(), formula="age")


@pytest.mark.parametrize(
    "formula, name, terms",
    [
        ("bs(age, df=4) + tv", "age", ["bs(age, df=4)"]),
        ("C(educ) + tv", "educ", ["C(educ)"]),
        ("log(age) * tv + I(age**2)", "age", ["log(age)", "log(age):tv", "I(age**2)"]),
        ("age * tv + I(age**2)", "age", ["age"]),  # a term has that very name
    ],
)
def test_a_variables_name_tests_the_terms_that_hold_it(formula, name, terms):
    result = infer(formula)
    test = result.test(name)
    pd.testing.assert_series_equal(test, result.test(terms))
    columns = [term for term in result.table().loc["R"].index if name in term]
    assert test["df"] == (2 if terms == [name] else 2 * len(columns))


@pytest.mark.parametrize("term", ["cr(age, {})", "cc(age, {})", "tv * cr(age, {})"])
def test_a_spline_that_holds_a_constant_loses_a_column_to_the_intercept(term):
    found = sn.infer(ELECTION, "party", formula=term.format("df=4"))
    centred = sn.infer(ELECTION, "party", formula=term.format("df=3, constraints='center'"))
    assert len(found.table()) == len(centred.table())
    assert_allclose(found.marginal_effects(), centred.marginal_effects(), atol=1e-6)
