"""Equal ways to give labels, counts and weights give equal models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import softmax_numba as sn

from ..helpers import assert_same_model, make_data

X, Y = make_data(120, 5, 3)
X[np.abs(X) < 0.5] = 0
X.flags.writeable = False


def fit(*args, **options):
    return sn.fit(*args, tol=1e-13, **options)


@pytest.mark.parametrize(
    "options", [{}, {"standardize": True}, {"class_weight": "balanced"}, {"l1_ratio": 1}]
)
def test_weights_equal_repeated_or_dropped_rows(options):
    weights = np.arange(120) % 4
    y = np.where(weights == 0, 7, Y)  # a class that only weightless rows have
    repeated = fit(np.repeat(X, weights, axis=0), np.repeat(y, weights), **options)
    assert_same_model(fit(X, y, sample_weight=weights, **options), repeated)


def test_class_weight():
    assert_same_model(
        fit(X, Y, class_weight={1: 3}), fit(X, Y, sample_weight=np.where(Y == 1, 3, 1))
    )
    assert_same_model(
        fit(X, Y, class_weight="balanced"), fit(X, Y, sample_weight=40 / np.bincount(Y)[Y])
    )


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"l1_ratio": 0.7}])
def test_counts_equal_weighted_rows(options):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(0.7, (120, 3)), columns=list("abc"))
    long = fit(
        np.repeat(X, 3, axis=0),
        list("abc") * 120,
        sample_weight=counts.to_numpy().ravel(),
        **options,
    )
    for matrix in (X, sparse.csr_array(X)):
        assert_same_model(fit(matrix, counts, **options), long)


@pytest.mark.parametrize(
    "y, classes",
    [
        (Y[:, None], [0, 1, 2]),
        (np.eye(3)[Y], [0, 1, 2]),
        (pd.DataFrame({"y": Y * 10 - 5}), [-5, 5, 15]),
        (Y / 2, [0, 0.5, 1]),
        (Y.astype(np.int8), [0, 1, 2]),
        (pd.Series(Y, dtype="Int64"), [0, 1, 2]),
        (pd.Series(np.array(list("abc"))[Y]), list("abc")),
        (pd.Categorical.from_codes(Y, list("zyxw")), list("zyx")),
    ],
)
def test_labels(y, classes):
    model = fit(X, y)
    assert model.classes.tolist() == classes
    assert_allclose(model.coef, fit(X, Y).coef, atol=1e-9)
