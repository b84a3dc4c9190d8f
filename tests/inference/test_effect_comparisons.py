"""`marginal_effects(compare=)`. test_errors_of_averages.py checks its standard errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import softmax_numba as sn

from ..election import DESIGN, ELECTION
from .influence import Loops


@pytest.fixture(scope="module")
def result():
    return sn.infer(ELECTION, "party", formula="tv * age + school", **DESIGN)


def test_the_first_variable_is_compared_within_the_others(result):
    asked = {"at": {"age": [60, 30, 45], "tv": ["often", "seldom"]}, "over": "school"}
    effects = result.marginal_effects(**asked)["effect"]
    table = result.marginal_effects(**asked, compare="difference")
    assert list(table) == ["estimate", "se", "z", "p", "lower", "upper"]
    assert table.index.equals(effects.drop(60).index)
    assert_allclose(table.loc[45, "estimate"], effects.loc[45] - effects.loc[60])


@pytest.mark.parametrize("method", [sn.Inference.predictions, sn.Inference.marginal_effects])
def test_variables_with_one_value_are_passed_over(result, method):
    tvs = {"tv": ["often", "seldom"]}
    found = method(result, at={"age": 40} | tvs, compare="difference")
    assert_allclose(found, method(result, at=tvs | {"age": 40}, compare="difference"))

    each = method(result, at={"age": 40}, over="school").iloc[:, 0]
    found = method(result, at={"age": 40}, over="school", compare="difference")
    assert_allclose(found.loc[(40, "c"), "estimate"], each.loc[40, "c"] - each.loc[40, "a"])
    among_more = method(result, at={"age": 40}, over=[np.ones(944), "school"], compare="difference")
    assert_allclose(among_more, found)


def test_groups_at_one_value_have_the_errors_of_the_influence_formula():
    result = sn.infer(ELECTION[["age", "income"]], ELECTION["party"], **DESIGN)
    terms = np.column_stack([np.ones(944), ELECTION[["age", "income"]]])
    loops = Loops(result, terms, ELECTION["party"], DESIGN)

    def at_40(coef):
        return softmax(np.where([False, True, False], 40, terms) @ coef.T, axis=1)

    is_c = ELECTION["school"] == "c"
    expected = loops.with_errors(loops.mean(at_40, is_c) - loops.mean(at_40, ~is_c))
    found = result.predictions({"age": 40}, over=is_c, compare="difference")
    assert_allclose(found[["estimate", "se"]].T, expected, rtol=1e-5)


def test_variables_named_class_and_term_get_index_levels_of_their_own():
    table = ELECTION[["age", "tv"]].set_axis(["term", "class"], axis=1)
    at = {"class": ["often", "seldom"], "term": 30}
    effects = sn.infer(table, ELECTION["party"]).marginal_effects(at=at, over="class")
    assert effects.index.names == ["class (set)", "term (set)", "class (observed)", "class", "term"]
    assert len(effects.xs("R", level="class")) == 8


def test_an_effect_does_not_differ_by_its_own_factor(result):
    table = result.marginal_effects(at={"tv": ["often", "seldom"]}, compare="difference")
    own = table.xs("tv[seldom]", level="term")
    assert (own["estimate"] == 0).all() and not (own["p"] < 1).any()


def test_a_group_that_the_first_value_lacks_has_no_comparison(result):
    side = np.where((ELECTION["school"] == "a") | (ELECTION["age"] < 50), "young", "old")
    table = result.marginal_effects(over=["school", side], variables="age", compare="difference")
    assert (table["se"].isna() == (table.index.get_level_values("group") == "old")).all()


def test_no_effects_give_an_empty_table(result):
    assert result.marginal_effects(over="tv", variables=[], compare="difference").empty


def test_refusals(result):
    for options, message in (
        ({"compare": "difference"}, "compare needs at"),
        ({"compare": "difference", "at": {"age": 30, "tv": ["often"]}}, "two or more values"),
        ({"compare": "ratio", "over": "tv"}, "compare must be one of 'difference'"),
    ):
        with pytest.raises(ValueError, match=message):
            result.marginal_effects(**options)
