"""Firth's method, against R and against a table whose answer is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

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
