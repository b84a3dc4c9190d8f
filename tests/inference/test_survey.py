"""Survey designs and weights. R's figures are from its survey package."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import softmax_numba as sn

from ..election import DESIGN, ELECTION

X, PARTY, VOTE = ELECTION[["age", "income", "school"]], ELECTION["party"], ELECTION["vote"]


@pytest.mark.parametrize("scale", [1, 1e-60, 1e60])
def test_two_classes_match_svyglm_whatever_the_weights_scale(scale):
    school, seldom = ELECTION["school"], ELECTION["tv"] == "seldom"
    table = ELECTION[["vote", "weight", "stratum", "unit", "age", "school", "tv"]].assign(
        weight=ELECTION["weight"] * scale, b=seldom & (school == "b"), c=seldom & (school == "c")
    )
    result = sn.infer(table, "vote", sampling_weight="weight", strata="stratum", cluster="unit")
    age = [0.0132216938, 0.00676221492, 1.95523123, 0.05857797443, -0.000506332324, 0.02694971994]
    assert_allclose(result.table().loc[(1, "age"), :"upper"], age, rtol=1e-6)
    se = [0.418512726, 0.006762215, 0.327690969, 0.336778789, 0.31488166, 0.435392034, 0.392701242]
    assert_allclose(result.table()["se"], se, rtol=1e-6)
    # regTermTest's F is not adjusted.
    F = 1.80634776 * 33 / 35
    expected = [3 * 1.80634776, 3, stats.f.sf(F, 3, 33), F, 33]
    assert_allclose(result.test(["age", "b", "c"]), expected, rtol=1e-6)
    assert result.n_obs == 944


def test_zero_weights_mark_a_subpopulation_as_subset_does():
    design = DESIGN | {"sampling_weight": ELECTION["weight"] * (ELECTION["age"] > 70)}
    result = sn.infer(X[["income"]], VOTE, **design)
    expected = [[0.6581830012, 0.145171345], [0.0421733735, 0.14118256]]
    assert_allclose(result.table()[["se", "p"]], expected, rtol=1e-6)
    assert "Observations 101 " in str(result) and "Degrees of freedom 34 " in str(result)


@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize(
    "given", [["sampling_weight"], ["strata"], ["sampling_weight", "cluster"], list(DESIGN)]
)
@pytest.mark.filterwarnings("ignore:sample_weight has fractions")
def test_three_classes_against_plain_loops(given, firth):
    design, n = {name: DESIGN[name] for name in given}, len(X)
    weights = np.array(design.get("sampling_weight", np.ones(n)))
    weights = weights / weights.mean()
    plain = sn.infer(X[["age"]], PARTY, sample_weight=weights, firth=firth)
    residuals = pd.get_dummies(PARTY).to_numpy() - plain.model.predict_proba(X)
    rows = zip(weights, residuals, X["age"], strict=True)
    scores = pd.DataFrame([w * np.kron(residual[1:], [1, age]) for w, residual, age in rows])
    keys = design.get("strata", np.zeros(n)), design.get("cluster", np.arange(n))
    strata = scores.groupby(list(keys)).sum().groupby(level=0)
    meat = sum(len(totals) * totals.cov().to_numpy() for _, totals in strata)
    bread = plain.covariance.to_numpy()
    result = sn.infer(X[["age"]], PARTY, firth=firth, **design)
    assert_allclose(result.covariance, bread @ meat @ bread, rtol=1e-5)


@pytest.mark.slow
def test_the_recipe_for_replicate_weights_matches_svrepdesign():
    def coef(is_kept):
        weights = ELECTION["weight"] * is_kept
        return sn.infer(X[["age"]], VOTE, sampling_weight=weights).table()["coef"]

    squares = sum((coef(ELECTION.index % 20 != k) - coef(True)) ** 2 for k in range(20))
    assert_allclose((19 / 20 * squares) ** 0.5, [0.21173355515, 0.00444696723], rtol=1e-6)


def test_a_design_shows_no_likelihood():
    result = sn.infer(X, PARTY, **DESIGN)
    figures = result.loglik, result.loglik_null, result.aic, result.bic, result.pseudo_r2
    assert np.isnan([*figures, result.lr_test.p]).all()
    assert "Wald F(8, 28)" in str(result)
    assert not any(word in str(result) for word in ("AIC", "R2", "Log-lik", "nan", " z "))


def test_fractional_frequencies_warn(recwarn):
    sn.infer(X, PARTY, sample_weight=ELECTION["weight"])
    assert not recwarn
    with pytest.warns(UserWarning, match="sampling_weight"):
        sn.infer(X, PARTY, sample_weight=ELECTION["weight"] / 2)


def test_refusals():
    lonely = np.where(ELECTION.index == 9, "Yukon", "Ontario")
    for y, options, message in (
        (PARTY, {"strata": lonely}, "one primary unit.*'Yukon'"),
        (PARTY, {"strata": lonely, "cluster": lonely}, "'Ontario', 'Yukon'"),
        (PARTY, {"strata": [None, *lonely[1:]]}, "strata has a missing"),
        (PARTY, {"strata": DESIGN["strata"][::-1]}, "X and strata have different indexes"),
        (PARTY, {"sampling_weight": -ELECTION["weight"]}, "sampling_weight is -1"),
        (PARTY, {"sampling_weight": [1, 2]}, "sampling_weight must have one value"),
        (PARTY, {"sampling_weight": 0 * ELECTION["weight"]}, "weight is zero"),
        (PARTY, DESIGN | {"sample_weight": ELECTION["weight"]}, "one respondent a row"),
        (2 * pd.get_dummies(PARTY), DESIGN, "one respondent a row"),
    ):
        with pytest.raises(ValueError, match=message):
            sn.infer(X, y, **options)


def test_the_printout_says_when_weights_were_read_as_counts():
    counted = str(sn.infer(X, PARTY, sample_weight=ELECTION["weight"]))
    assert "counts of observations" in counted and "sampling_weight" in counted
    for options in ({}, DESIGN):
        assert "counts of" not in str(sn.infer(X, PARTY, **options))
