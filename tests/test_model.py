"""A model that holds coefficients for a few of many features."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import softmax_numba as sn
from softmax_numba._inputs.schema import Schema
from softmax_numba._model.state import State

from .test_inputs import peak_bytes


def thin_model(width, features):
    theta = np.random.default_rng(0).normal(size=(len(features) + 1, 3))
    features = np.array(features, np.intp)
    return sn.Model(State(theta, np.arange(3), Schema(width), 1.0, True, 1, 0.0, features))


@pytest.mark.parametrize("width", [10, 1000])
@pytest.mark.parametrize("features", [[], [0, 4, 9]])
@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 8])
def test_unused_features_count_as_zero(width, features, kind, n_rows):
    model, X = thin_model(width, features), np.random.default_rng(1).normal(size=(n_rows, width))
    X[X < 0] = 0
    assert np.flatnonzero(model.coef.any(axis=0)).tolist() == features
    assert model._state.n_nonzero == len(features)
    assert_array_equal(model.coef_table().to_numpy()[1:], model.coef.T)
    assert_allclose(model.decision_function(kind(X)), X @ model.coef.T + model.intercept)
    X[0, 7] = np.nan
    with pytest.raises(ValueError, match="row 0, column 7"):
        model.predict(kind(X))


def test_nothing_grows_with_the_width():
    X = sparse.csr_array(([2.0, 3.0], [5, 2**24 - 1], [0, 2]), shape=(1, 2**24))

    def use():
        model = pickle.loads(pickle.dumps(thin_model(2**24, [5, 77])))
        theta = model._state.theta
        assert_allclose(model.decision_function(X)[0], 2 * theta[0] + theta[-1])

    assert peak_bytes(use) < 1e5
