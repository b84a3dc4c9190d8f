"""What `gap` says where a proof costs too much, or meets the rounding of X."""

import warnings
from unittest import mock

import numpy as np
import pytest

import softmax_numba as sn
from softmax_numba._internal.solver import fallbacks, tuning

from ..helpers import make_data, optimum
from .steering import spying

pytestmark = pytest.mark.usefixtures("general_solver_only")

X, Y = make_data(120, 5, 3, signal=2)


def test_where_no_proof_is_affordable_the_gap_is_infinite():
    with mock.patch.object(tuning, "MAX_FACTOR_SIZE", 10):
        model = sn.fit(X, Y, penalty=0)
        with warnings.catch_warnings(action="ignore"):
            early = sn.fit(X, Y, penalty=0, max_iter=2)
    assert (model.converged, model.gap, early.converged) == (True, np.inf, False)
    assert model.objective == pytest.approx(optimum(X, Y, 0), rel=1e-8)


@pytest.mark.parametrize("closeness, is_whitened", [(3e-5, False), (1e-9, True)])
def test_the_gap_allows_for_the_rounding_of_x(closeness, is_whitened):
    """Huge coefficients that cancel make the last bit of each value matter."""
    close = X.copy()
    close[:, 1] = X[:, 0] + closeness * X[:, 1]
    with spying(fallbacks, "minimise_whitened") as whiten:
        model = sn.fit(close, Y, penalty=0, tol=1e-8 if is_whitened else 1e-16)
    slopes = (model.predict_proba(close) - np.eye(3)[Y]) @ model.coef
    sensitivity = 2.0**-53 * np.abs(close * slopes).sum() / model.objective
    assert whiten.called == is_whitened
    assert 1e-12 < sensitivity < model.gap < 100 * sensitivity
