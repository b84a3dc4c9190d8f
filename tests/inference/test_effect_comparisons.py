"""`marginal_effects(compare=)`. test_errors_of_averages.py checks its standard errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..election import DESIGN, ELECTION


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
        ({"compare": "difference", "at": {"age": 30}, "over": "tv"}, "two or more values"),
        ({"compare": "ratio", "over": "tv"}, "compare must be one of 'difference'"),
    ):
        with pytest.raises(ValueError, match=message):
            result.marginal_effects(**options)
