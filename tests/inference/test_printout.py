"""The printed result."""

from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest

import softmax_numba as sn

from ..helpers import make_data, make_table


def test_the_summary_fits_100_columns():
    X, y = make_table()
    text = str(
        sn.infer(X.rename(columns={"city": "long name " * 9}).assign(age=X["age"] * -1e9), y)
    )
    assert max(map(len, text.splitlines())) <= 100
    assert "[Pune]" in text


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"cov": "robust"}, {"firth": True}])
def test_printing_computes_nothing_on_dask(options):
    X, y = make_data(100, 1, 2)
    X = np.hstack([X, X + 1e-5 * X**2])
    result = sn.infer(da.from_array(X, 50), y, **options)
    with dask.config.set(scheduler=mock.Mock(side_effect=AssertionError)):
        assert str(result).splitlines()[:4] == str(sn.infer(X, y, **options)).splitlines()[:4]


def test_two_classes_are_a_logit():
    for n_classes, name in ((2, "Logit by"), (3, "Multinomial logit by")):
        assert str(sn.infer(*make_data(100, 1, n_classes))).startswith(name)
