"""What a path or a search saves in fits and in memory, which no result shows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import softmax_numba as sn
from softmax_numba._internal.api import held_out
from softmax_numba._internal.api.fitter import Fitter

from ..helpers import make_data

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


@pytest.fixture
def fitted(monkeypatch):
    """Every model that a path has been asked for."""
    models = []
    path = Fitter.path

    def recording(*args):
        for model in path(*args):
            models.append(model)
            yield model

    monkeypatch.setattr(Fitter, "path", recording)
    return models


def test_max_features_saves_the_later_fits(fitted):
    X, y = make_data(100, 300)
    path = sn.fit_path(X, y, l1_ratio=1, n_penalties=12, min_ratio=0.1, max_features=20)
    assert len(fitted) == len(path.models) + 1 < 12


@pytest.mark.parametrize("form, d", [(np.asarray, 4), (sparse.csr_array, 600)])
def test_probabilities_that_were_not_kept_are_found_again(form, d, monkeypatch):
    X, y = make_data(90, d, signal=3)
    y[0] = -1
    options = {"folds": np.arange(90) % 3, "penalties": [100, 4, 1e-2], "l1_ratio": 0.7}
    expected = sn.fit_cv(form(X), y, tol=1e-12, **options).held_out
    monkeypatch.setattr(held_out, "_MOST_KEPT", 0)
    assert_allclose(sn.fit_cv(form(X), y, tol=1e-12, **options).held_out, expected, atol=1e-5)
