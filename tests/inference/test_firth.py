"""Firth's method, against R and against a table whose answer is known."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import softmax_numba as sn


def test_firth_matches_brglm2(iris):
    """R's brglm2 0.9: brmultinom with mean bias reduction."""
    coef = [
        [2.564784, -0.4166327, -2.0858048, 0.9421235, 4.1754053],
        [-17.6579832, -1.9601676, -5.6616565, 5.6991153, 14.1446805],
    ]
    se = [
        [8.3341965, 2.4819639, 2.1921307, 2.4669134, 5.4579747],
        [12.617794, 2.9366945, 3.1505671, 3.1504453, 6.6686274],
    ]
    table = sn.infer(*iris, firth=True).table()
    assert_allclose(table["coef"], np.ravel(coef), rtol=1e-5)
    assert_allclose(table["se"], np.ravel(se), rtol=1e-5)


def test_firth_adds_a_half_to_each_cell_of_a_saturated_table():
    result = sn.infer([[0.0], [1.0]], [[5, 0], [2, 7]], firth=True)
    assert result.table()["odds_ratio"].iloc[1] == pytest.approx(5.5 * 7.5 / (0.5 * 2.5))
    # The penalised log-likelihoods are those of the augmented table, where the null is 1/2.
    expected = 2 * sum(
        n * np.log(2 * n / total) for n, total in ((5.5, 6), (0.5, 6), (2.5, 10), (7.5, 10))
    )
    assert result.lr_test.chi2 == pytest.approx(expected)


def test_a_robust_test_holds_its_level_over_every_table_of_a_small_trial():
    sizes = 5, 9
    p = np.ones((6, 10))
    for events in list(np.ndindex(p.shape))[1:-1]:
        counts = np.column_stack([np.subtract(sizes, events), events])
        p[events] = sn.infer([[0.0], [1.0]], counts, firth=True, cov="robust").table()["p"].iloc[1]
    for risk in (0.1, 0.3, 0.5):
        chances = np.outer(*(stats.binom.pmf(range(n + 1), n, risk) for n in sizes))
        assert chances[p < 0.05].sum() < 0.05
    assert p[0, 9] < 0.05


@pytest.mark.parametrize("weight", [0.1, 1, 10])
@pytest.mark.parametrize("cluster", [None, np.arange(600) % 25])
def test_a_group_with_no_events_gets_at_least_the_exact_limits(weight, cluster):
    is_small = np.arange(600) < 50
    y = np.where(is_small, np.arange(600) % 2, np.arange(600) % 7 % 3)  # it has no class 2
    weights = np.where(is_small, weight, 1)
    result = sn.infer(is_small[:, None], y, firth=True, sampling_weight=weights, cluster=cluster)
    exact = 1 - 0.025 ** (1 / 50)
    assert result.predictions(over=is_small).loc[(True, 2), "upper"] > exact
    assert result.predictions({"x0": 1})["upper"].iloc[2] > exact
    assert result.predict_interval([[1.0]]).upper[0, 2] > exact


def test_an_empty_cell_takes_the_design_effect_of_the_other_rows():
    """A household's nine members are alike, so it counts as one and errors are thrice as large."""
    household = np.arange(540) // 9
    X = (household < 10)[:, None]
    y = (household >= 10) & (household % 3 == 0)
    clustered, robust = (
        sn.infer(X, y, firth=True, **errors).table()["se"]
        for errors in ({"cluster": household}, {"cov": "robust"})
    )
    assert_allclose(clustered / robust, 3, rtol=0.02)


def test_an_oversampled_group_is_not_found_different_by_firths_own_counts():
    """Both groups have 4%. Half an event is much beside two of weight 0.1."""
    is_light = np.arange(500) < 50
    weights = np.where(is_light, 0.1, 1)
    y = np.arange(500) % 25 == 0
    table = sn.infer(is_light[:, None], y, firth=True, sampling_weight=weights).table()
    assert table["odds_ratio"].iloc[1] > 2 and table["p"].iloc[1] > 0.1


@pytest.mark.slow
def test_a_separated_sandwich_on_dask_equals_memory():
    x = np.linspace(-1, 1, 40)[:, None]
    lazy, plain = (
        sn.infer(X, x[:, 0] > 0, firth=True, cov="robust") for X in (da.from_array(x, 25), x)
    )
    assert_allclose(lazy.table()["se"], plain.table()["se"], rtol=1e-4)
