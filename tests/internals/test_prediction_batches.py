"""Predictions are the same, whole or in batches, on one thread or several."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax, softmax

from softmax_numba._internal.results import predict as predictions

from ..results.models import thin_model

KINDS = [np.array, np.asfortranarray, np.float32, sparse.csr_array]
METHODS = ["predict_proba", "predict_log_proba", "decision_function", "predict"]


def in_batches(**constants):
    return mock.patch.multiple(predictions, _SCORES_IN_CACHE=1000, **constants)


def make_rows(width):
    """Rows whose scores run from nearly equal to thousands apart, and an offset."""
    rng = np.random.default_rng(0)
    sizes = np.geomspace(300, 0.01, 2000)[np.arange(2000) * 37 % 2000, None]
    return rng.normal(size=(2000, width)) * sizes, rng.normal(size=(2000, 3))


@pytest.mark.parametrize("width", [10, 300])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", METHODS)
def test_every_route_gives_the_same(width, kind, method):
    model = thin_model(width, range(10))
    predict = getattr(model, method)
    X, offset = make_rows(width)
    X = kind(X)
    scores = X @ model.coef.T + model.intercept + offset
    expected = {
        "predict_proba": softmax(scores, axis=1),
        "predict_log_proba": log_softmax(scores, axis=1),
        "decision_function": scores,
        "predict": model.classes[scores.argmax(axis=1)],
    }[method]
    with in_batches():
        few = predict(X[:100], offset=offset[:100])
        many = predict(X, offset=offset)
    with in_batches(_WORTH_THREADS=0):
        assert_array_equal(predict(X, offset=offset), many)
    assert_allclose(few, expected[:100], rtol=1e-9, atol=1e-15)
    assert_allclose(many, expected, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("route", [in_batches, lambda: in_batches(_WORTH_THREADS=0)])
@pytest.mark.parametrize("column", [2, 200])
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_every_route_names_the_first_bad_row(route, column, method):
    X = make_rows(300)[0]
    X[[1234, 1900], column] = np.nan
    with route(), pytest.raises(ValueError, match=f"row 1234, column {column}"):
        getattr(thin_model(300, range(10)), method)(X)
