"""`test`, `test_terms` and `contrast`, which follow the errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import softmax_numba as sn

from ..election import ELECTION, ERRORS

X, PARTY, VOTE = ELECTION[["age", "income", "school"]], ELECTION["party"], ELECTION["vote"]


def wald(result, rows):
    coef = result.table().loc[rows, "coef"]
    return coef @ np.linalg.solve(result.covariance.loc[rows, rows], coef)


@pytest.mark.parametrize("errors", ["robust", "cluster", "design"])
def test_tests_follow_the_errors(errors):
    result = sn.infer(X, PARTY, baseline="I", **ERRORS[errors])
    rows, tests = result.table().index, result.test_terms()
    assert tests.columns.name == "Wald"
    for column in X:
        expected = wald(result, [row for row in rows if row[1].startswith(column)])
        assert tests.loc[column, "chi2"] == pytest.approx(expected)
    overall = result.test(list(X))
    assert overall["chi2"] == pytest.approx(wald(result, rows.drop("intercept", level=1)))
    assert f"p = {overall['p']:.3g}\n" in str(result) and "Wald" in str(result)
    assert "LR" not in str(result)


def test_several_terms_compare_nested_models():
    result, smaller = sn.infer(X, PARTY), sn.infer(X[["income"]], PARTY)
    test, chi2 = result.test(["age", "school"]), 2 * (result.loglik - smaller.loglik)
    assert test.name == "LR" == result.test_terms().columns.name
    assert_allclose(test, [chi2, 6, stats.chi2.sf(chi2, 6)], rtol=1e-6)
    for terms, classes, rows in (
        ("school", "R", [("R", "school[b]"), ("R", "school[c]")]),
        ("school[c]", ["D", "I"], [("I", "school[c]")]),
        ("intercept", None, [("I", "intercept"), ("R", "intercept")]),
    ):
        test = result.test(terms, classes)
        assert (test.name, test["df"]) == ("Wald", len(rows))
        assert test["chi2"] == pytest.approx(wald(result, rows))


def test_more_coefficients_than_clusters_have_no_test():
    for design in ({}, {"sampling_weight": ELECTION["weight"]}):
        result = sn.infer(X, PARTY, cluster=ELECTION.index % 4, **design)
        with pytest.warns(UserWarning, match="too few clusters to test 4"):
            assert result.test_terms()["p"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize("errors", ERRORS)
def test_a_contrast_is_a_coefficient_under_another_baseline(errors):
    result, other = (sn.infer(X, PARTY, baseline=b, **ERRORS[errors]) for b in "DI")
    for term in ("intercept", "school[c]"):
        for label in "DR":
            contrast = result.contrast({(label, term): 1, ("I", term): -1}, level=0.9)
            assert_allclose(contrast, other.table(0.9).loc[(label, term), :"upper"])


def test_bad_hypotheses():
    result = sn.infer(X, PARTY)
    for call, message in (
        (lambda: result.test("sex"), "no term 'sex'.*'school'"),
        (lambda: result.test([]), "needs a term"),
        (lambda: result.test("age", "D"), "other than the baseline"),
        (lambda: result.test("age", "Green"), "'Green'"),
        (lambda: result.contrast({"age": 1}), r"\(class, term\)"),
        (lambda: result.contrast({("R", "school"): 1}), "no term 'school'"),
        (lambda: result.contrast({("R", "age"): np.nan}), "finite"),
        (lambda: result.contrast({("D", "age"): 1}), "baseline"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
