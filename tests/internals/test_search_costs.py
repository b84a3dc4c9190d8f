"""What a path or a search saves in fits and in memory, which no result shows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import softmax_numba as sn
from softmax_numba._internal.api import held_out
from softmax_numba._internal.api.fitter import Fitter

from ..helpers import make_data, peak_bytes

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
@pytest.mark.slow
def test_probabilities_that_were_not_kept_are_found_again(form, d, monkeypatch):
    X, y = make_data(90, d, signal=3)
    y[0] = -1
    options = {"folds": np.arange(90) % 3, "penalties": [100, 4, 1e-2], "l1_ratio": 0.7}
    expected = sn.fit_cv(form(X), y, tol=1e-12, **options).held_out
    monkeypatch.setattr(held_out, "_MOST_KEPT", 0)
    assert_allclose(sn.fit_cv(form(X), y, tol=1e-12, **options).held_out, expected, atol=1e-5)


@pytest.mark.slow
def test_an_early_end_saves_the_later_fits_of_every_path(fitted):
    count = len(sn.fit_cv(*make_data(600, 60), l1_ratio=1).scores)
    assert 6 * count <= len(fitted) < 6 * (count + 3) < 6 * 40


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_folds_too_large_to_stay_ready_resume_with_the_same_scores(l1_ratio, monkeypatch):
    X, y = make_data(300, 25, signal=2)
    X[::5, 0] = np.nan
    options = {"l1_ratio": l1_ratio, "missing": "impute", "tol": 1e-12}
    expected = sn.fit_cv(X, y, **options)
    monkeypatch.setattr(held_out, "_MOST_BYTES", 0)
    resumed = []
    path = Fitter.path
    monkeypatch.setattr(Fitter, "path", lambda *args: resumed.append(args[2]) or path(*args))
    assert_allclose(sn.fit_cv(X, y, **options).scores, expected.scores, rtol=1e-4)
    assert sum(init is not None for init in resumed) >= 5


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_folds(monkeypatch):
    X, y = make_data(3000, 60)
    monkeypatch.setattr(held_out, "_MOST_BYTES", X.nbytes)
    peak = peak_bytes(lambda: sn.fit_cv(X, y, folds=20, n_penalties=8, n_threads=1))
    assert peak < 6 * X.nbytes
