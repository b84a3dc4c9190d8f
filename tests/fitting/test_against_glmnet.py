"""The guide's recipes against R's glmnet 4.1.6, run on Iris with thresh=1e-20 and lambda=0.02."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import softmax_numba as sn

ROW = np.arange(150)
OFFSET = np.column_stack([np.sin(ROW), np.cos(2 * ROW), ROW % 5 / 2 - 1])
LAMBDA = 0.02


def table(model):
    return np.column_stack([model.intercept, model.coef])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "options, expected",
    [
        (
            {"l1_ratio": 1, "offset": OFFSET},
            [
                [11.78849, 0, 0, -3.082931, 0],
                [3.254087, 0, 0, 0, 0],
                [-15.04258, 0, 0, 2.875415, 2.569848],
            ],
        ),
        (
            {"offset": OFFSET},
            [
                [8.970013, -0.4768976, 0.5352273, -1.944415, -0.8110771],
                [2.375767, 0.27446, -0.4675038, 0.004242689, -0.6728517],
                [-11.34578, 0.2024376, -0.06772353, 1.940172, 1.483929],
            ],
        ),
        (
            {"l1_ratio": 0.5, "standardize": True, "grouped": True}
            | {"offset": OFFSET, "sample_weight": 1 + ROW % 3},
            [
                [7.20982, -0.9399922, 1.436823, -0.9916066, -2.260505],
                [2.633013, 0.5116078, -0.8861749, -0.05750116, -0.8625218],
                [-9.842833, 0.4283844, -0.5506478, 1.049108, 3.123026],
            ],
        ),
        (  # penalty.factor = c(3, 2, Inf, 4)
            {"l1_ratio": 0.5, "standardize": True, "penalty_factor": [1.2, 0.8, np.inf, 1.6]},
            [
                [2.53433, -1.487474, 2.902334, 0, -1.705219],
                [3.190974, 0, -0.4118433, 0, 0],
                [-5.725304, 0.5800746, -0.1885225, 0, 2.822097],
            ],
        ),
    ],
)
def test_multinomial(options, expected, form, iris):
    X, y, options = form(iris[0]), iris[1], options | {"tol": 1e-14}
    penalty = LAMBDA * np.sum(options.get("sample_weight", 150))
    path = sn.fit_path(X, y, penalties=[10 * penalty, penalty], **options)
    for model in (sn.fit(X, y, penalty=penalty, **options), path.models[1]):
        assert_allclose(table(model), expected, rtol=2e-5, atol=1e-5)


@pytest.mark.parametrize(
    "alpha, expected",
    [
        (0, [-13.16681, -0.1595493, -1.318845, 2.112249, 4.58113]),
        (0.5, [-15.38144, 0, -1.300262, 2.192921, 5.056002]),
        (1, [-18.37728, 0, -1.25044, 2.417384, 6.131564]),
    ],
)
def test_binomial(alpha, expected, iris):
    options = {"penalty": LAMBDA * 100 * (2 - alpha), "l1_ratio": alpha / (2 - alpha)}
    model = sn.fit(iris[0][50:], iris[1][50:], standardize=True, tol=1e-14, **options)
    assert_allclose(np.diff(table(model), axis=0)[0], expected, rtol=2e-5, atol=1e-5)


def test_an_offset_moves_the_largest_penalty(iris):
    path = sn.fit_path(*iris, l1_ratio=1, offset=OFFSET, n_penalties=1)
    assert path.penalties[0] / 150 == pytest.approx(0.76700381964, rel=2e-5)
