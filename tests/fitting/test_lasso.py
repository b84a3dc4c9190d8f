"""Lasso and elastic net."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..helpers import make_data, make_table
from ..optimality import assert_optimality

pytestmark = pytest.mark.usefixtures("each_route")


@pytest.mark.slow
@given(
    st.sampled_from([(40, 5), (12, 30)]),
    st.integers(2, 5),
    st.sampled_from(["plain", "unscaled", "collinear"]),
    st.sampled_from([0.01, 0.3, 3]),
    st.sampled_from([0.3, 1]),
    st.booleans(),
)
def test_optimality_conditions(shape, K, kind, penalty, ratio, grouped):
    X, y = make_data(*shape, K, seed=K)
    if kind == "unscaled":
        X = (X + 3) * np.geomspace(1e-3, 1e3, X.shape[1])
    if kind == "collinear":
        X[:, 1], X[:, 2] = X[:, 0], X[:, 0] + 1e-4 * X[:, 2]
    model = sn.fit(X, y, penalty=penalty, l1_ratio=ratio, grouped=grouped, tol=1e-10)
    assert_optimality(model, X, y, penalty, ratio, grouped)


@pytest.mark.parametrize(
    "ratio, grouped, strength, objective, n_zeros",
    [
        (1, False, 0.1, 0.6266754052, 10),
        (1, False, 0.01, 0.2118932512, 8),
        (1, False, 0.001, 0.0736271399, 6),
        (0.5, False, 0.1, 0.5777000266, 9),
        (0.5, False, 0.01, 0.2295272012, 4),
        (0.5, False, 0.001, 0.0889537711, 3),
        (1, True, 0.1, 0.5397566997, 9),
        (1, True, 0.01, 0.1823185525, 3),
        (1, True, 0.001, 0.0668546014, 0),
    ],
)
def test_iris_matches_glmnet(iris, ratio, grouped, strength, objective, n_zeros):
    """The numbers are those of R's glmnet 4.1-6, unstandardised and tightly converged."""
    model = sn.fit(*iris, penalty=150 * strength, l1_ratio=ratio, grouped=grouped)
    assert model.objective == pytest.approx(150 * objective, rel=1e-6)
    assert np.count_nonzero(model.coef == 0) == n_zeros


def test_penalty_factor():
    X, y = make_data()
    scaled = sn.fit(X / [1, 2, 4, 1], y, l1_ratio=1, penalty=3)
    assert sn.fit(
        X, y, l1_ratio=1, penalty=3, penalty_factor=[1, 2, 4, 1]
    ).objective == pytest.approx(scaled.objective)
    X, y = make_table()
    model = sn.fit(X, y, l1_ratio=1, penalty=1e6, penalty_factor={"city": 0})
    assert model.coef.any(axis=0).tolist() == ["city" in name for name in model.feature_names]
    assert model.objective == pytest.approx(-sn.infer(X[["city"]], y).loglik)


@pytest.mark.parametrize("ratio, power", [(0, 2), (1, 1)])
def test_a_penalty_factor_or_standardising_is_a_change_of_units(ratio, power):
    X, y = make_data(signal=2)
    options, units = {"l1_ratio": ratio, "penalty": 10}, np.array([1, 3, 0.2, 10])
    factored = sn.fit(X, y, penalty_factor=units**power, **options)
    assert_allclose(factored.coef * units, sn.fit(X / units, y, **options).coef, atol=1e-4)
    X = X * units
    standard = sn.fit(X, y, standardize=True, **options)
    assert_allclose(standard.coef * X.std(0), sn.fit(X / X.std(0), y, **options).coef, atol=1e-4)
