"""Nearly collinear columns are fitted, and dependence that only rounding hides is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax

import softmax_numba as sn

from ..helpers import make_data


@pytest.mark.parametrize("options", [{}, {"cov": "robust"}, {"firth": True}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_powers_of_a_year_equal_powers_of_its_distance_from_2010(form, options):
    other, y = make_data(600, 1)
    year = 2000.0 + np.arange(600)[:, None] % 21
    Xs = [np.hstack([x**3, other * (other > 0), x, x**2]) for x in (year, year - 2010)]
    raw, centred = (sn.infer(form(X), y, **options) for X in Xs)
    for term in ("x0", "x1"):
        assert_allclose(*[r.table().xs(term, level=1) for r in (raw, centred)], rtol=1e-5)
    for terms in (["x0"], ["x1"], ["x0", "x2", "x3"]):
        assert_allclose(raw.test(terms), centred.test(terms), rtol=1e-5)
    assert_allclose(raw.predict_interval(Xs[0]), centred.predict_interval(Xs[1]), rtol=1e-5)
    assert_allclose(*[r.predictions({"x1": 1}) for r in (raw, centred)], rtol=1e-5)
    assert_allclose(*[r.marginal_effects().xs("x1", level=1) for r in (raw, centred)], rtol=1e-5)


def test_real_dependence_is_refused_through_rounding():
    X, y = make_data(300, 4)
    a, b, c, year = *X.T[:3], 2000.0 + np.arange(300) % 21
    shares = softmax(X[:, :3], axis=1)
    for columns, culprits in (
        ([a, b, a / 3 + b / 7, c], "'x0', 'x1', 'x2'"),
        ([a + 1.7e9, b, a + 1.7e9 + b], "'x0', 'x1', 'x2'"),
        ([c, *shares.T.astype(np.float32)], "'x1', 'x2', 'x3'"),
        ([c, shares.sum(axis=1)], "'x1'"),
        ([year, c, year**2, year**3, (year - 2010) ** 3], "'x0', 'x2', 'x3', 'x4'"),
        ([c, a > 0, a <= 0], "'x1', 'x2'"),
    ):
        for form in (np.asarray, sparse.csr_array):
            with pytest.raises(ValueError, match=f"Collinear terms: {culprits}\\."):
                sn.infer(form(np.column_stack(columns)), y)
