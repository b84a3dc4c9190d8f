"""`over`, `compare` and `variables`, and what the manual says of R.

R's figures are from emmeans 1.8.4, survey 4.1 and sandwich. Under clusters or a design, an error
is svytotal's of each row's influence, computed in R from svyglm's fit.
"""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..election import DESIGN, ELECTION, ERRORS

FORMULA, SCHOOLS = "tv * school + age", {"school": ["a", "b", "c"]}
X, PARTY = ELECTION[["tv", "school", "age"]], ELECTION["party"]


def vote(**options):
    return sn.infer(ELECTION, "vote", formula=FORMULA, **options)


@pytest.mark.parametrize(
    "errors, asked, mean, difference, ratio",
    [
        (
            "cluster",
            {"at": SCHOOLS},
            [0.466659308, 0.031834450],
            [0.1179793406, 0.0437470097, 2.69685497, 0.0102831288, 0.0294926614, 0.20646602],
            [1.33835996, 0.142935762, 2.72890601, 0.00948225265, 1.078340409, 1.66107787],
        ),
        (
            "design",
            {"at": SCHOOLS},
            [0.504550435, 0.036794021],
            [0.154783991, 0.056464945, 2.74124044, 0.00957475628, 0.0401540581, 0.269413923],
            [1.44253528, 0.196030643, 2.696252257, 0.010707948, 1.094748265, 1.900809614],
        ),
        (
            "design",
            {"over": "school"},
            [0.49949449, 0.0359333813],
            [0.139075281, 0.0545023023, 2.55173222, 0.0152429446, 0.028429725, 0.249720837],
            [1.38587089, 0.17971629, 2.51646362, 0.0165902113, 1.06510075, 1.80324549],
        ),
    ],
)
def test_comparisons_match_R(errors, asked, mean, difference, ratio):
    result = vote(**ERRORS[errors])
    assert_allclose(result.predictions(**asked).loc["c", 1][:2], mean, rtol=1e-6)
    for compare, expected in (("difference", difference), ("ratio", ratio)):
        table = result.predictions(**asked, compare=compare)
        assert list(table) == ["estimate", "se", "z", "p", "lower", "upper"]
        assert table.index.tolist() == [("b", 0), ("b", 1), ("c", 0), ("c", 1)]
        assert_allclose(table.loc["c", 1], expected, rtol=1e-6)


def test_slopes_by_group_match_R():
    table = vote(**DESIGN).marginal_effects(over="tv", variables="age").xs(1, level="class")
    expected = [[0.00317189459, 0.00159175916], [0.00321153116, 0.00161994239]]
    assert_allclose(table[["effect", "se"]], expected, rtol=1e-6)


def test_counterfactuals_of_three_classes_match_emmeans():
    result = sn.infer(ELECTION, "party", formula=f"{FORMULA} + I(age**2)")
    found = result.predictions({"tv": "often"})["probability"]
    assert_allclose(found, [0.419899671, 0.252106857, 0.327993472], rtol=1e-6)


def test_errors_match_sandwich_and_frequencies_match_glm():
    assert_allclose(vote(cov="robust").table()["se"][:2], [0.319479539, 0.249886145], rtol=1e-7)
    assert_allclose(vote(**ERRORS["cluster"]).table()["se"][:2], [0.379810814, 0.247492104], 1e-7)
    table = sn.infer(ELECTION, "vote", formula="age", sample_weight="weight").table()
    assert_allclose(table["se"], [0.0303248989, 0.00062253911], rtol=1e-6)


@pytest.mark.parametrize("formula", [None, FORMULA])
def test_groups_average_their_own_rows(formula):
    table = X.assign(party=PARTY, stratum=ELECTION["stratum"] + 10, weight=ELECTION["weight"])
    result = sn.infer(table, "party", formula=formula, strata="stratum", sampling_weight="weight")
    over, at = ["stratum", "school"], {"age": [70, 30]}
    predictions, effects = (
        result.predictions(at, over=over),
        result.marginal_effects(at=at, over=over),
    )
    assert effects.index.names == ["age", "stratum", "school", "class", "term"]
    for group, rows in table.groupby(over, observed=True):
        means = {
            tv: np.average(
                result.model.predict_proba(rows.assign(age=30, tv=tv or rows.tv)), 0, rows.weight
            )
            for tv in (None, "often", "seldom")
        }
        assert_allclose(predictions.loc[30, *group]["probability"], means[None])
        found = effects.loc[30, *group].xs("tv[seldom]", level="term")["effect"]
        assert_allclose(found, means["seldom"] - means["often"])


@pytest.mark.parametrize("formula", [None, FORMULA])
def test_each_row_of_a_group_keeps_its_own_offset(formula):
    offset = np.outer(ELECTION["selfLR"], [0, 0.2, 0.5])
    result = sn.infer(X, PARTY, formula=formula, offset=offset)
    each = pd.DataFrame(result.model.predict_proba(X, offset=offset))
    found = result.predictions(over="tv")["probability"]
    assert_allclose(found, each.groupby(X["tv"]).mean().stack())


def test_the_first_variable_is_compared_within_the_others():
    result, at = vote(), {"age": [60, 30, 45], "tv": ["often", "seldom"]}
    means = result.predictions(at, over="tv")["probability"]
    ratios = result.predictions(at, over="tv", compare="ratio")
    assert ratios.index.names == ["age", "tv", "tv (observed)", "class"]
    assert_allclose(ratios.loc[45, "estimate"], means.loc[45] / means.loc[60])


def test_groups_that_are_absent_or_are_gaps():
    is_absent = (ELECTION["school"] == "a") & (ELECTION["stratum"] == 1)
    table = ELECTION.assign(side=ELECTION["tv"].mask(ELECTION.index < 50))
    result = sn.infer(table, "vote", formula="age", subset=~is_absent)
    changes = result.predictions(over=["school", "stratum"], compare="difference")["estimate"]
    assert (changes.isna() == (changes.index.get_level_values("stratum") == 1)).all()
    sides = result.predictions(over="side")["probability"]
    assert sides.index.get_level_values("side").isna().tolist() == [False] * 4 + [True] * 2
    assert_allclose(sides[4:], result.model.predict_proba(table[:50][~is_absent[:50]]).mean(0))
    changes = result.predictions(over="side", compare="difference")["estimate"]
    assert_allclose(changes, sides[2:] - np.tile(sides[:2], 2))


@pytest.mark.slow
def test_groups_on_dask():
    table = X.assign(party=PARTY.astype(str), rich=ELECTION["income"] > 18).sort_values("school")
    lazy, plain = sn.infer(dd.from_pandas(table, 3, sort=False), "party"), sn.infer(table, "party")
    for over in (["school", "rich"], "age"):
        pd.testing.assert_frame_equal(*[r.marginal_effects(over=over) for r in (lazy, plain)])
    assert lazy.plot("age", ax=Figure().subplots()).lines[0].get_xdata()[[0, -1]].tolist() == [
        19,
        91,
    ]


def test_variables_computes_only_those(recwarn):
    result = sn.infer(ELECTION, "party", formula="I(income > 9) + school + age")
    table = result.marginal_effects(variables=["age", "school"])
    assert not recwarn, "income has no slope"
    assert table.loc["R"].index.tolist() == ["age", "school[b]", "school[c]"]
    with pytest.warns(UserWarning, match="jumps"):
        assert_allclose(table, result.marginal_effects().loc[table.index])


def test_refusals():
    many = np.arange(1888.0)
    result = sn.infer(pd.concat([ELECTION] * 2).assign(x=many, key=many), "vote", formula="x + tv")
    for call, message in (
        (lambda: result.predictions(over="sex"), "over names 'sex'.*'tv'"),
        (lambda: result.predictions(over="key"), "a few repeated values"),
        (lambda: result.predictions(over="x"), "more than 1,000 groups"),
        (lambda: result.predictions(over=ELECTION["tv"]), r"one value for each row.*\(1,888\)"),
        (lambda: result.predictions(compare="ratio"), "compare needs at"),
        (lambda: result.predictions({"x": 1}, compare="ratio"), "two or more"),
        (lambda: result.predictions(over="tv", compare="odds"), "compare must be one of"),
        (lambda: result.marginal_effects(variables="age"), "'age' is none of the variables"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_groups_of_times_keep_their_zone():
    days = pd.to_datetime(["2020-01-01", "2020-01-02"]).tz_localize("Asia/Tokyo")
    table = ELECTION.assign(day=days[ELECTION.index % 2])
    found = sn.infer(table, "party", formula="age").predictions(over="day")
    assert found.index.unique("day").tolist() == days.tolist()
