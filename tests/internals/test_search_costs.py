"""What a path or a search saves in fits and in memory, which no result shows."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import softmax_numba as sn
from softmax_numba._internal.fitting import fitter
from softmax_numba._internal.fitting.fitter import Fitter
from softmax_numba._internal.fitting.search import fold, held_out, survey
from softmax_numba._internal.results.measures import MEASURES
from softmax_numba._internal.solver import fallbacks, tuning
from softmax_numba._internal.solver.loop import Solver
from softmax_numba._internal.solver.small_path import prepare

from ..helpers import as_sparse, make_data, make_factor_table, peak_bytes
from ..solver.steering import general_solver, spying

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


@pytest.fixture
def fitted(monkeypatch):
    """Every fit that has been made. The compiled path makes them one at a time, as if large."""
    monkeypatch.setattr(prepare, "_WORK_AT_ONCE", 1)
    models = []
    batches = Fitter.batches

    def recording(*args):
        for batch in batches(*args):
            models.extend(batch)
            yield batch

    monkeypatch.setattr(Fitter, "batches", recording)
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
    monkeypatch.setattr(held_out, "_MOST_BYTES", 0)
    assert_allclose(sn.fit_cv(form(X), y, tol=1e-12, **options).held_out, expected, atol=1e-5)


def test_a_search_makes_under_half_of_the_fits(fitted):
    sn.fit_cv(*make_data(600, 60), l1_ratio=1)
    assert len(fitted) < 6 * 50 / 2


def test_a_survey_is_loose_where_fits_are_slow_and_reports_none_of_those(monkeypatch):
    table, y = make_factor_table(1500, [400, 300], 2)
    loose = set()
    batches = Fitter.batches

    def recording(self, penalties, *starts):
        for penalty, batch in zip(penalties, batches(self, penalties, *starts), strict=True):
            (loose.add if self.tol > 1e-8 else loose.discard)((self, penalty))
            yield batch

    monkeypatch.setattr(Fitter, "batches", recording)
    cv = sn.fit_cv(as_sparse(table), y, folds=3)
    assert len(loose) >= 3
    assert not {penalty for _, penalty in loose} & set(cv.scores.index)


def test_a_survey_ends_once_the_rows_have_nothing_more_to_teach(fitted):
    X, y = make_data(60, 300, signal=0)
    last = sn.fit_path(X, y, l1_ratio=1).models[-1]
    fitted.clear()
    sn.fit_cv(X, y, l1_ratio=1)
    assert min(model.objective for model in fitted) > 3 * last.objective


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_folds_too_large_to_keep_anything_give_the_same_scores(l1_ratio, monkeypatch):
    X, y = make_data(300, 25, signal=2)
    X[::5, 0] = np.nan
    options = {"l1_ratio": l1_ratio, "missing": "impute", "tol": 1e-12}
    expected = sn.fit_cv(X, y, **options)
    monkeypatch.setattr(held_out, "_MOST_BYTES", 0)
    cv = sn.fit_cv(X, y, **options)
    assert_allclose(cv.scores, expected.scores, rtol=1e-4)
    assert_allclose(cv.held_out, expected.held_out, atol=1e-5)


def test_a_search_with_a_fold_for_every_row_keeps_few_copies_of_them():
    X, y = make_data(120, 50, 2)
    peak = peak_bytes(lambda: sn.fit_cv(X, y, folds=120, n_penalties=12, n_threads=1))
    assert peak < 120 * X.nbytes


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_folds(monkeypatch):
    X, y = make_data(3000, 60)
    monkeypatch.setattr(held_out, "_MOST_BYTES", X.nbytes)
    peak = peak_bytes(lambda: sn.fit_cv(X, y, folds=20, n_penalties=8, n_threads=1))
    assert peak < 6 * X.nbytes


def sparse_factors(n=1500, K=2):
    table, y = make_factor_table(n, [400, 300], K)
    return as_sparse(table), y


def test_a_ridges_folds_skip_the_proof(fitted):
    cv = sn.fit_cv(*sparse_factors(), folds=3, penalties=[30, 3, 0.3])
    assert sorted(np.isfinite(model.gap) for model in fitted) == [False] * 9 + [True] * 3
    assert all(model.gap <= 1e-6 for model in cv.path.models)


def test_folds_are_proven_where_a_columns_penalty_is_next_to_nothing(fitted):
    X, y = make_data(300, 5)
    with general_solver():
        sn.fit_cv(X * [1e9, 1, 1, 1, 1], y, penalties=[3, 0.3])
    assert all(model.gap <= 1e-6 for model in fitted)


def test_a_fold_that_stops_short_still_warns():
    with pytest.warns(sn.ConvergenceWarning) as caught:
        sn.fit_cv(*sparse_factors(), folds=3, penalties=[0.1], max_iter=2)
    assert len(caught) == 4


def test_a_lower_tol_gives_more_digits_in_folds_that_begin_in_float32(monkeypatch):
    X, y = sparse_factors(K=3)
    options = {"folds": 3, "penalties": [1.0], "tol": 1e-14}
    expected = sn.fit_cv(X, y, **options).held_out
    monkeypatch.setattr(tuning, "FLOAT32_WORK", 0)
    assert_allclose(sn.fit_cv(X, y, **options).held_out, expected, atol=2e-6)


def test_a_loose_fit_is_not_sent_to_orthogonal_mixtures():
    table, y = make_factor_table(3000, [30, 12], 2)
    y = np.where(np.arange(3000) % 40 == 0, y, 0)  # so rare that some levels never have it
    with general_solver(), spying(fallbacks, "minimise_whitened") as spy:
        path = sn.fit_path(as_sparse(table), y, penalties=np.geomspace(1, 1e-9, 8), tol=1e-3)
    assert all(model.converged for model in path.models)
    assert not spy.called


def test_a_flat_curve_is_not_fitted_at_every_penalty(monkeypatch):
    monkeypatch.setattr(fold, "_FEW_STEPS", 0)  # so that the survey is loose
    with general_solver():
        cv = sn.fit_cv(*make_data(20_000, 40, 2, seed=1, signal=3))
    assert len(cv.scores) < 25


def test_a_searchs_later_fits_keep_the_surveys_curvature(monkeypatch):
    def builds():
        with general_solver(), spying(Solver, "_build") as spy:
            sn.fit_cv(*make_data(3000, 30, 4), n_threads=1)
        return spy.call_count

    with_it = builds()
    monkeypatch.setattr(fitter, "SMALL_MODEL", 0)
    assert with_it <= builds() - 2


class KnownCurve:
    """Stands in for the folds, with a loss that falls until it jumps."""

    n_rows = 125
    n_folds = 5

    def __init__(self, corner):
        places = np.arange(50)
        self.losses = np.where(places <= corner, 0.9**places, 0.4 * (places - corner))
        self.is_scored = self.is_exact = np.zeros(50, bool)

    def fit(self, places, beside=None):
        self.is_scored[places] = True

    survey = fit

    def curve(self, measure, places):
        return held_out.Curve(self.losses[places], np.full(len(places), 1e-3))


@pytest.mark.parametrize("corner", range(24, 29))
def test_a_search_follows_a_slope_to_a_corner_between_two_surveyed_penalties(corner):
    surveyed = np.array([0, 6, 12, 18, 24, 29, 36, 43, 49])
    places = survey.search(KnownCurve(corner), MEASURES["log_loss"], surveyed, mock.Mock())
    assert corner in places
