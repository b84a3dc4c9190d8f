"""NumPy and the kernel predict the same, whole or in batches, on one thread or several."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from softmax_numba._internal.model import predictions

from ..results.models import thin_model

KINDS = [np.array, np.asfortranarray, np.float32, sparse.csr_array]
METHODS = ["predict_proba", "predict_log_proba", "decision_function", "predict"]


def by_kernel():
    return mock.patch.multiple(
        predictions, _WORTH_COMPILING=0, _KERNEL_SCORES_AT_ONCE=1000, for_each=None
    )


def by_numpy(**constants):
    return mock.patch.multiple(predictions, scoring=None, _SCORES_IN_CACHE=1000, **constants)


def make_rows(width):
    """Rows whose scores run from nearly equal to thousands apart, and an offset."""
    rng = np.random.default_rng(0)
    sizes = np.geomspace(300, 0.01, 2000)[np.arange(2000) * 37 % 2000, None]
    return rng.normal(size=(2000, width)) * sizes, rng.normal(size=(2000, 3))


@pytest.mark.parametrize("width", [10, 300])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", METHODS)
def test_every_route_gives_the_same(width, kind, method):
    predict = getattr(thin_model(width, range(10)), method)
    X, offset = make_rows(width)
    X = kind(X)
    with by_kernel():
        expected = predict(X, offset=offset)
    with by_numpy():
        few = predict(X[:100], offset=offset[:100])
        many = predict(X, offset=offset)
    with by_numpy(_WORTH_THREADS=0):
        assert_array_equal(predict(X, offset=offset), many)
    assert_allclose(few, expected[:100], rtol=1e-11, atol=1e-290)
    assert_allclose(many, expected, rtol=1e-11, atol=1e-290)


@pytest.mark.parametrize("route", [by_kernel, by_numpy, lambda: by_numpy(_WORTH_THREADS=0)])
@pytest.mark.parametrize("column", [2, 200])
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_every_route_names_the_first_bad_row(route, column, method):
    X = make_rows(300)[0]
    X[[1234, 1900], column] = np.nan
    with route(), pytest.raises(ValueError, match=f"row 1234, column {column}"):
        getattr(thin_model(300, range(10)), method)(X)


@pytest.mark.parametrize(
    "n_rows, n_columns, n_classes, expected",
    [(10**6, 20, 10, False), (60_000, 784, 10, False), (10**6, 512, 1000, True)],
)
def test_only_a_very_large_job_is_worth_compiling(n_rows, n_columns, n_classes, expected):
    X = np.broadcast_to(0.0, (n_rows, n_columns))
    seconds = predictions._numpy_seconds(X, np.empty((n_columns + 1, n_classes)))
    assert (seconds > predictions._WORTH_COMPILING) == expected
