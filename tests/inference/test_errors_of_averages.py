"""The errors of averages count the rows' variance. R's figures are from its survey package, 4.1."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import softmax_numba as sn

from ..election import DESIGN, ELECTION, ERRORS
from .influence import Loops

X = ELECTION[["tv", "school", "age"]]
PARTY = ELECTION["party"]
ALL_ERRORS = ERRORS | {
    "weights": {"sampling_weight": ELECTION["weight"]},
    "strata": {"strata": ELECTION["stratum"]},
    "frequencies": {"sample_weight": 1 + ELECTION.index % 3},
    "robust frequencies": {"sample_weight": 1 + ELECTION.index % 3, "cov": "robust"},
    "clustered frequencies": {"sample_weight": 1 + ELECTION.index % 3} | ERRORS["cluster"],
    "offset": {"offset": np.outer(ELECTION["selfLR"], [0, 0.2, 0.5])} | DESIGN,
}


@pytest.mark.parametrize(
    "errors, se",
    [
        ("design", [0.0228330577, 0.0214279580, 0.0216957452]),
        ("cluster", [0.0182578176, 0.0147382324, 0.0167985652]),
        ("weights", [0.0194987556, 0.0186972143, 0.0200835427]),
        ("strata", [0.0159656207, 0.0141313909, 0.0154712367]),
    ],
)
@pytest.mark.parametrize("formula", [None, "1", "tv * age + bs(selfLR, df=4)"])
def test_the_mean_prediction_has_svymeans_error_whatever_the_model(errors, se, formula):
    table = X if formula is None else ELECTION
    result = sn.infer(table, PARTY, formula=formula, **ALL_ERRORS[errors])
    assert_allclose(result.predictions()["se"], se, rtol=1e-6)


def test_a_subpopulations_shares_match_svymean():
    result = sn.infer(X, PARTY, subset=X["age"] > 70, **DESIGN)
    shares = [0.3814691152, 0.2267668336, 0.3917640512]
    se = [0.0791699908, 0.0518387952, 0.0814305783]
    assert_allclose(result.predictions()[["probability", "se"]].T, [shares, se], rtol=1e-6)


@pytest.mark.parametrize(
    "subset, shares, se, difference, ratio",
    [
        (
            None,
            [0.2819610940, 0.4195985483, 0.3944494995],
            [0.0335709575, 0.0392716442, 0.0379819197],
            [0.1124884056, 0.0510675653],
            [1.39895010, 0.21578237],
        ),
        (
            X["age"] > 60,
            [0.3500122041, 0.4795150502, 0.4731653888],
            [0.0649701653, 0.0918020974, 0.1055301147],
            [0.123153185, 0.130353835],
            [1.35185397, 0.41461799],
        ),
    ],
)
def test_groups_match_svyby_and_svycontrast(subset, shares, se, difference, ratio):
    result = sn.infer(ELECTION, "party", formula="school + selfLR", subset=subset, **DESIGN)
    found = result.predictions(over="school").xs("R", level="class")
    assert_allclose(found[["probability", "se"]].T, [shares, se], rtol=1e-6)
    for compare, expected in (("difference", difference), ("ratio", ratio)):
        found = result.predictions(over="school", compare=compare).loc["c", "R"]
        assert_allclose(found[["estimate", "se"]], expected, rtol=1e-6)


def test_a_difference_of_effects_matches_svycontrast():
    result = sn.infer(ELECTION, "party", formula="tv * school", **DESIGN)
    for groups in ({"over": "school"}, {"at": {"school": ["a", "c"]}}):
        table = result.marginal_effects(variables="tv", compare="difference", **groups)
        found = table.loc["c", "R", "tv[seldom]"]
        assert_allclose(found[["estimate", "se"]], [-0.1191287569, 0.0804232595], rtol=1e-6)


def test_a_group_with_a_term_of_its_own_has_the_binomial_error():
    found = sn.infer(X, PARTY).predictions(over="school")
    sizes = X["school"].value_counts(sort=False).to_numpy().repeat(3)
    shares = found["probability"]
    assert_allclose(found["se"], np.sqrt(shares * (1 - shares) / sizes), rtol=1e-7)


@pytest.mark.parametrize("errors", ALL_ERRORS)
@pytest.mark.parametrize("formula", [None, "tv + school + age + I(age**2) + age:tv"])
def test_against_plain_loops(errors, formula):
    options = ALL_ERRORS[errors]
    result = sn.infer(X, PARTY, formula=formula, **options)
    observed = {name: column.to_numpy() for name, column in X.items()}

    def terms(**setting):
        tv, school, age = (observed | setting).values()
        columns = [1, tv == "seldom", school == "b", school == "c", age]
        if formula:
            columns += [age**2, age * (tv == "seldom")]
        return np.column_stack(np.broadcast_arrays(*columns))

    def p(**setting):
        return lambda coef: softmax(terms(**setting) @ coef.T + options.get("offset", 0), axis=1)

    def slope(**setting):
        above = p(age=observed["age"] + 0.01, **setting)
        below = p(age=observed["age"] - 0.01, **setting)
        return lambda coef: (above(coef) - below(coef)) / 0.02

    def check(table, mean):
        assert_allclose(table.iloc[:, :2].T, loops.with_errors(mean, True), rtol=2e-5)

    loops = Loops(result, terms(), PARTY, options)
    rich = ELECTION["income"] > 18  # it is not in the model
    ages = {"age": [30, 60]}
    tvs = {"tv": ["often", "seldom"]}
    check(result.predictions(over=rich).loc[True], loops.mean(p(), rich))
    check(result.predictions(ages, over=rich).loc[60, False], loops.mean(p(age=60), ~rich))
    found = result.predictions(ages, over=rich, compare="difference").loc[60, True]
    check(found, loops.mean(p(age=60), rich) - loops.mean(p(age=30), rich))

    often = X["tv"] == "often"
    logs = loops.mean(p(), rich & often).log() - loops.mean(p(), ~rich & often).log()
    ratios = result.predictions(over=[rich, "tv"], compare="ratio").loc[True, "often"]
    check(pd.DataFrame({0: np.log(ratios.estimate), 1: ratios.se / ratios.estimate}), logs)

    effects = result.marginal_effects(over=rich).loc[True]
    check(effects.xs("age", level="term"), loops.mean(slope(), rich))
    change = loops.mean(p(school="c"), rich) - loops.mean(p(school="a"), rich)
    check(effects.xs("school[c]", level="term"), change)
    found = result.marginal_effects(over=rich, compare="difference").xs("age", level="term")
    check(found, loops.mean(slope(), rich) - loops.mean(slope(), ~rich))
    found = result.marginal_effects(at=tvs, over=rich, compare="difference").loc["seldom", True]
    expected = loops.mean(slope(tv="seldom"), rich) - loops.mean(slope(tv="often"), rich)
    check(found.xs("age", level="term"), expected)


@pytest.mark.parametrize("cov", ["model", "robust"])
def test_counts_equal_repeated_rows(cov):
    table = X[:90]
    counts = 1 + np.random.default_rng(0).poisson(1, (90, 3))
    rows, classes = np.divmod(np.arange(270).repeat(counts.ravel()), 3)
    short, long = sn.infer(table, counts, cov=cov), sn.infer(table.iloc[rows], classes, cov=cov)
    assert_allclose(short.marginal_effects(over="tv"), long.marginal_effects(over="tv"), atol=1e-6)


@pytest.mark.slow
def test_dask_equals_memory():
    table = X.assign(party=PARTY.astype(str), w=ELECTION.index % 3).sort_values("school")
    lazy, plain = (
        sn.infer(data, "party", sample_weight="w", cov="robust")
        for data in (dd.from_pandas(table, 4, sort=False), table)
    )
    for method in (sn.Inference.predictions, sn.Inference.marginal_effects):
        for compare in (None, "difference"):
            found, expected = (
                method(result, over=["school", "tv"], compare=compare) for result in (lazy, plain)
            )
            pd.testing.assert_frame_equal(found, expected)


def test_a_plots_bands_count_the_rows():
    result = sn.infer(ELECTION, "party", formula="tv + selfLR", **DESIGN)
    bars = result.plot("tv", ax=Figure().subplots()).collections[0].get_segments()
    expected = result.predictions({"tv": ["often", "seldom"]}).xs("D", level="class")
    assert_allclose([bar[:, 1] for bar in bars], expected[["lower", "upper"]])


@pytest.mark.slow
def test_limits_cover_95_percent_when_clusters_differ():
    """Towns differ in x, so most of an average's variance comes from which towns were drawn."""
    rng = np.random.default_rng(0)
    population = expit(0.3 + np.sqrt(5) * rng.normal(size=2_000_000))
    truth = [population.mean(), (population * (1 - population)).mean()]
    town = np.arange(600) % 60
    covered = []
    for _ in range(300):
        x = 2 * rng.normal(size=60)[town] + rng.normal(size=600)
        y = rng.random(600) < expit(0.3 + x)
        result = sn.infer(x[:, None], y, cluster=town, sampling_weight=rng.uniform(1, 3, 600))
        limits = pd.concat([result.predictions()[1:], result.marginal_effects()[1:]])
        covered.append((limits["lower"] < truth) & (limits["upper"] > truth))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


@pytest.mark.slow
def test_groups_made_by_a_coin_differ_in_one_trial_in_twenty():
    rng = np.random.default_rng(0)
    result = sn.infer(ELECTION[["selfLR", "age"]], ELECTION["vote"])
    coins = rng.integers(2, size=(1000, 944))
    for method in (result.predictions, result.marginal_effects):
        p = [method(over=coin, compare="difference")["p"].iloc[0] for coin in coins]
        assert np.mean(np.less(p, 0.05)) == pytest.approx(0.05, abs=0.02)
