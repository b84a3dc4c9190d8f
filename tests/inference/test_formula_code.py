"""What a formula's code sees and may do: integers, arithmetic, and no other rows."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..election import make_people

ROW = np.arange(600)
PEOPLE = make_people(600).assign(
    code=np.take([20310, 20311, 20420, 20421], ROW % 4),
    site=np.take(["east", "north", "west"], ROW % 7 % 3),
    stamp=17 * 10**17 + ROW * 10**13 + 1,
)
YEAR = PEOPLE["year"].astype(float)


def infer(formula, table=PEOPLE, **options):
    return sn.infer(table, "y", formula=formula, **options)


@pytest.mark.parametrize(
    "term",
    [
        "C(code.astype(str).str[-3:])",
        "C((code % 1000).astype(str).str[-2:])",
        "C(np.maximum(code, 0).astype(str).str[-2:])",
        "C(sum([code, code]).astype(str).str[-2:])",
        "C(code & 15)",
        "C(np.arange(30000)[code])",
    ],
)
@pytest.mark.parametrize("dtype", ["int64", "uint16", "Int32", "int64[pyarrow]", object])
def test_integers_arrive_as_integers(term, dtype):
    result = infer(term, PEOPLE.astype({"code": dtype}))
    expected = infer("C(code)").model.predict_proba(PEOPLE)
    assert_allclose(result.model.predict_proba(PEOPLE.astype({"code": float})), expected)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_integers_with_gaps_stay_integers(make):
    table = make({"code": [None, *PEOPLE["code"][1:].tolist()], "y": PEOPLE["y"].tolist()})
    found = infer("C(code.astype(str).str[-2:])", table, missing="drop")
    assert found.loglik == pytest.approx(infer("C(code)", PEOPLE[1:]).loglik)


def test_a_fraction_in_one_row_does_not_change_another():
    model = infer("I(code.astype(str).str.len() + code % 2)").model
    mixed = pd.DataFrame({"code": [20310.5, 20311]})
    assert_allclose(model.predict_proba(mixed)[1:], model.predict_proba(mixed[1:]))


@pytest.mark.parametrize(
    "term, values",
    [
        ("I(year**6)", YEAR**6),
        ("pow(year, 6)", YEAR**6),
        ("np.power(year, 6)", YEAR**6),
        ("year.pow(6)", YEAR**6),
        ("np.prod([year] * 6, axis=0)", YEAR**6),
        ("I(year * year * year * year * year * year)", YEAR**6),
        ("I(wave**-1)", 1 / PEOPLE["wave"]),
        ("exp10(-wave)", 10.0 ** -PEOPLE["wave"]),
        ("exp10(b / 9)", 10 ** (PEOPLE["b"] / 9)),
        ("np.invert(smoker)", 1.0 - PEOPLE["smoker"]),
        ("np.invert(wave)", -1.0 - PEOPLE["wave"]),
        ("I(stamp / 1e18)", PEOPLE["stamp"] / 1e18),
    ],
)
def test_arithmetic_is_exact_and_never_overflows(term, values):
    assert_allclose(infer(term).model.coef, infer("x", PEOPLE.assign(x=values)).model.coef)


def test_a_column_may_have_a_builtins_name():
    found = infer("abs(abs - 50)", PEOPLE.assign(abs=PEOPLE["a"]))
    assert_allclose(found.table(), infer("abs(a - 50)").table())


def test_code_that_takes_only_integers_has_no_slope():
    with pytest.warns(UserWarning, match="jumps with 'code'"):
        effects = infer("I(code & 1) + a").marginal_effects().loc[0, "effect"]
    assert effects.isna().to_dict() == {"a": False, "code": True}


@pytest.mark.parametrize("term", ["I(code % 1000)", "C(code.astype(str).str[-3:])"])
def test_digits_that_a_float_would_lose_are_refused(term):
    table = PEOPLE.assign(code=PEOPLE["code"] + 10**17)
    with pytest.raises(ValueError, match=r"'code' has integers of 16 digits.*'category'"):
        infer(term, table)


def test_long_integers_as_categories_keep_their_digits():
    table = PEOPLE.assign(code=pd.Categorical(PEOPLE["code"] + 10**17))
    found = infer("C(code.astype(str).str[-3:])", table)
    assert found.loglik == pytest.approx(infer("C(code)").loglik)


@pytest.mark.parametrize(
    "term",
    [
        "I((a > a.quantile(0.3)) & (a < a.quantile(0.6)))",
        "I(a * (b > b.quantile(0.99)))",
        "a.clip(upper=a.quantile(0.99))",
        "np.digitize(a, np.quantile(a, [0.3, 0.6]))",
        "I(a.shift().fillna(0))",
        "a.cumsum()",
        "center(a.rank())",
        "I(a.groupby(site).transform('mean'))",
        "site.map(site.value_counts())",
        "I(site == site.mode()[0])",
        "I(a / len(a))",
        "I(1e-15 * (a - a.mean()))",
    ],
)
def test_a_term_that_depends_on_other_rows_is_refused(term):
    with pytest.raises(ValueError, match="depends on other rows"):
        infer(term)
