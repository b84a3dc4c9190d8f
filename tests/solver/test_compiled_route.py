"""The compiled route for small paths gives the general solver's answers, or hands over to it."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import softmax_numba as sn
from softmax_numba._internal.solver import tuning
from softmax_numba._internal.solver.small_path import candidates, follow, prepare
from softmax_numba.sklearn import LogisticRegressionCV

from ..helpers import as_sparse, compiled_fits, make_data, make_factor_table, solver_log
from ..optimality import true_gap
from .steering import general_solver, spying

PENALTIES = np.geomspace(40, 0.4, 12)
RATIOS = [0, 0.4, 1]


def path_and_count(X, y, penalties=PENALTIES, **options):
    """Return the path, and how many of its fits the compiled route proved."""
    with solver_log() as records:
        path = sn.fit_path(X, y, penalties=penalties, **options)
    return path, compiled_fits(records)


def assert_same_as_general_solver(path, X, y, **options):
    with general_solver():
        expected, n_compiled = path_and_count(X, y, path.penalties, **options)
    assert n_compiled == 0
    for model, other in zip(path.models, expected.models, strict=True):
        assert model.converged
        assert model.objective == pytest.approx(other.objective, rel=1e-6)
        assert_allclose(model.predict_proba(X), other.predict_proba(X), atol=2e-3)


def problem_of(kind, K):
    """Return X, y and the options."""
    rng = np.random.default_rng(1)
    X, y = make_data(150, 5, K, signal=2)
    match kind:
        case "plain":
            return X, y, {}
        case "weights":
            weights = rng.exponential(size=150) * (np.arange(150) % 7 != 6)
            return X, y, {"sample_weight": 50 * weights}
        case "counts":
            return X, 3 * np.eye(K)[y] + rng.poisson(0.5, (150, K)), {}
        case "factors":
            return *make_factor_table(300, [3, 6], K), {}
        case "sparse":
            return sparse.csr_array(X * (X > 0.5)), y, {}
        case "penalty factors":
            return X, y, {"penalty_factor": np.array([0.1, 1, 5, 2, 30])}
        case "mixed units":
            return (X + 4) * np.geomspace(1e-2, 1e3, 5), y, {}
        case "standardised":
            return (X + 4) * np.geomspace(1e-2, 1e3, 5), y, {"standardize": True}
        case "float32":
            return X.astype(np.float32), y, {}
        case "wide":
            return *make_data(15, 20, K, signal=3), {}
        case "several blocks":
            return *make_data(1100, 5, K, signal=2), {}


KINDS = [
    "plain",
    "weights",
    "counts",
    "factors",
    "sparse",
    "penalty factors",
    "mixed units",
    "standardised",
    "float32",
    "wide",
    "several blocks",
]


@pytest.mark.parametrize("l1_ratio", RATIOS)
@pytest.mark.parametrize("K", [2, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_it_equals_the_general_solver_and_an_independent_optimum(kind, K, l1_ratio):
    X, y, options = problem_of(kind, K)
    options["l1_ratio"] = l1_ratio
    path, n_compiled = path_and_count(X, y, **options)
    assert n_compiled == len(PENALTIES)
    assert_same_as_general_solver(path, X, y, **options)
    matrix = as_sparse(X) if kind == "factors" else X
    for place in (3, -1):
        model = path.models[place]
        assert true_gap(model, matrix, y, penalty=PENALTIES[place], **options) <= model.gap <= 1e-6


@pytest.mark.parametrize("l1_ratio", RATIOS)
@pytest.mark.parametrize("K", [2, 4])
@pytest.mark.parametrize("tol", [1e-3, 1e-5])
def test_a_loose_gap_is_a_true_bound(tol, K, l1_ratio):
    """The fits stop far enough from the optimum for a bound that is too small to show."""
    X, y = make_data(150, 5, K, signal=3)
    y[K:40] = 0  # so that the intercepts have far to go
    path, n_compiled = path_and_count(X, y, l1_ratio=l1_ratio, tol=tol)
    assert n_compiled == len(PENALTIES)
    true_gaps = []
    for model, penalty in zip(path.models, PENALTIES, strict=True):
        true_gaps.append(true_gap(model, X, y, penalty=penalty, l1_ratio=l1_ratio))
        assert true_gaps[-1] <= model.gap <= 100 * tol
    assert max(true_gaps) > 1e-9


@pytest.mark.parametrize("l1_ratio", RATIOS)
@pytest.mark.parametrize("K", [2, 4])
def test_it_starts_from_init(K, l1_ratio):
    X, y = make_data(150, 5, K, signal=2)
    options = {"penalties": [1, 0.5], "l1_ratio": l1_ratio}
    cold, _ = path_and_count(X, y, **options)
    warm, n_compiled = path_and_count(X, y, init=cold.models[0], **options)
    assert n_compiled == 2
    assert warm.models[0].n_iter <= 1 < cold.models[0].n_iter
    for start in sn.fit(X, y, penalty=30), sn.fit(X, K - 1 - y, penalty=1e-3):
        path, _ = path_and_count(X, y, init=start, **options)
        assert_same_as_general_solver(path, X, y, l1_ratio=l1_ratio)


@pytest.mark.parametrize("l1_ratio", RATIOS)
def test_penalties_in_any_order_and_an_excluded_column(l1_ratio):
    X, y = make_data(150, 5, 3, signal=2)
    options = {"l1_ratio": l1_ratio, "penalty_factor": [np.inf, 1, 1, 2, 1]}
    path, n_compiled = path_and_count(X, y, [1, 1, 300, 3, 10], **options)
    assert n_compiled == 5
    assert not any(model.coef[:, 0].any() for model in path.models)
    assert_same_as_general_solver(path, X, y, **options)


@pytest.mark.parametrize("l1_ratio", RATIOS)
def test_calls_of_one_penalty_each_give_the_same_bits(l1_ratio):
    X, y = make_data(150, 12, 3, signal=2)
    whole, _ = path_and_count(X, y, l1_ratio=l1_ratio)
    with mock.patch.object(prepare, "_WORK_AT_ONCE", 1):
        pieces, n_compiled = path_and_count(X, y, l1_ratio=l1_ratio)
    assert n_compiled == len(PENALTIES)
    assert_array_equal(pieces.models[-1].coef, whole.models[-1].coef)


@pytest.mark.parametrize("K", [2, 3])
def test_the_proof_finds_a_term_that_was_never_near(K):
    """The last column is the noise in the first, so it has no slope until that has entered."""
    X, y = make_data(600, 1, K, signal=4)
    noise = np.random.default_rng(1).normal(size=(600, 1))
    noise -= (np.bincount(y, noise[:, 0]) / np.bincount(y))[y, None]
    X = np.hstack([X + noise, 100 * noise])
    first = sn.fit_path(X, y, l1_ratio=1, n_penalties=1).penalties[0]
    path, n_compiled = path_and_count(X, y, [first, 0.7 * first], l1_ratio=1, tol=1e-5)
    model = path.models[1]
    assert n_compiled == 2
    assert model.coef[:, -1].any()
    assert true_gap(model, X, y, penalty=0.7 * first, l1_ratio=1) <= model.gap


@pytest.mark.parametrize("seed", [0, 2])
def test_a_weak_lasso_on_rare_levels_is_reached_from_a_cold_start(seed):
    table, y = make_factor_table(300, [10, 20], 10, seed=seed, signal=3)
    options = {"l1_ratio": 1, "standardize": True}
    X = as_sparse(table).toarray()
    path, n_compiled = path_and_count(X, y, [0.03], **options)
    assert n_compiled == 1
    assert_same_as_general_solver(path, X, y, **options)


@pytest.mark.parametrize("K", [2, 4])
def test_it_hands_over_when_there_are_too_many_candidates(K):
    X, y = make_data(150, 12, K, signal=2)
    with mock.patch.object(prepare, "_most_candidates", return_value=5 * (K - 1)):
        path, n_compiled = path_and_count(X, y, np.geomspace(100, 0.4, 12), l1_ratio=1)
    assert 0 < n_compiled < 12
    assert_same_as_general_solver(path, X, y, l1_ratio=1)


@pytest.mark.parametrize("l1_ratio", RATIOS)
@pytest.mark.parametrize("penalties", [[10, 1, 0], [10, 0, 1], [0, 10, 1]])
def test_it_hands_over_at_a_penalty_of_zero(penalties, l1_ratio):
    X, y = make_data(150, 5, 3, signal=2)
    path, n_compiled = path_and_count(X, y, penalties, l1_ratio=l1_ratio)
    assert n_compiled == penalties.index(0)
    for model, penalty in zip(path.models, penalties, strict=True):
        assert true_gap(model, X, y, penalty=penalty, l1_ratio=l1_ratio) <= model.gap <= 1e-6


@pytest.mark.parametrize("l1_ratio", RATIOS)
@pytest.mark.parametrize("n_easy", [2, 10, 11])
def test_it_hands_over_a_fit_that_it_cannot_prove(n_easy, l1_ratio):
    """It is allowed too few steps for the long jump to the last two penalties."""
    X, y = make_data(150, 5, 3, signal=8)
    penalties = np.append(np.geomspace(300, 200, n_easy), [0.02, 0.01])
    with mock.patch.object(tuning, "CRAWL", 5):
        path, n_compiled = path_and_count(X, y, penalties, l1_ratio=l1_ratio)
    assert n_compiled == n_easy
    assert_same_as_general_solver(path, X, y, l1_ratio=l1_ratio)


def test_it_does_not_resume_after_a_fit_that_it_gave_up():
    follow_path = follow.follow_path
    X, y = make_data(150, 5, 3, signal=2)
    with mock.patch.object(follow, "follow_path", lambda *args: min(follow_path(*args), 3)):
        path, n_compiled = path_and_count(X, y, l1_ratio=1)
    assert n_compiled == 3
    assert_same_as_general_solver(path, X, y, l1_ratio=1)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("K", [2, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_it_proves_a_single_fit(kind, K, l1_ratio):
    X, y, options = problem_of(kind, K)
    options["l1_ratio"] = l1_ratio
    with solver_log() as records:
        model = sn.fit(X, y, **options)
    assert compiled_fits(records) == 1
    matrix = as_sparse(X) if kind == "factors" else X
    assert true_gap(model, matrix, y, **options) <= model.gap <= 1e-6


def test_the_bar_counts_a_single_fits_steps(capsys):
    model = sn.fit(*make_data(), progress=True)
    assert f" {model.n_iter}it " in capsys.readouterr().err


def test_a_fit_that_max_iter_cuts_short_still_warns():
    with pytest.warns(sn.ConvergenceWarning, match="max_iter"):
        path, n_compiled = path_and_count(*make_data(signal=3), [1, 0.1], max_iter=1)
    assert n_compiled == 0
    assert [model.converged for model in path.models] == [False, False]


@pytest.mark.parametrize(
    "options",
    [
        {"fit_intercept": False},
        {"offset": np.random.default_rng(0).normal(size=(200, 3))},
        {"l1_ratio": 1, "grouped": True},
        {"l1_ratio": 1, "penalty_factor": [1, 0, 1, 1]},
    ],
    ids=lambda options: list(options)[-1],
)
def test_it_leaves_alone_what_it_does_not_model(options):
    _, n_compiled = path_and_count(*make_data(), **options)
    assert n_compiled == 0


@pytest.mark.filterwarnings("ignore:The best penalty")
@pytest.mark.parametrize("l1_ratio", RATIOS)
def test_it_serves_fit_cv_with_the_same_bits_on_any_number_of_threads(l1_ratio):
    table, y = make_factor_table(1500, [4, 8], 3)
    options = {"penalties": PENALTIES, "l1_ratio": l1_ratio, "folds": 3}
    with solver_log() as records:
        one = sn.fit_cv(table, y, n_threads=1, **options)
    assert compiled_fits(records) == 4 * len(PENALTIES)

    two = sn.fit_cv(table, y, n_threads=2, **options)
    assert_array_equal(two.scores, one.scores)
    assert_array_equal(two.model.coef, one.model.coef)
    with general_solver():
        expected = sn.fit_cv(table, y, **options)
    assert one.penalty == expected.penalty
    assert_allclose(one.scores["log_loss"], expected.scores["log_loss"], rtol=1e-4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("K", [2, 3])
def test_it_serves_logistic_regression_cv(K):
    X, y = make_data(200, 4, K)
    options = {"Cs": [0.01, 0.1, 1, 10], "cv": 3, "scoring": "neg_log_loss"}
    with solver_log() as records:
        ours = LogisticRegressionCV(**options).fit(X, y)
    assert compiled_fits(records) == 3 * 4 + 1  # the folds, and the refit
    with general_solver():
        expected = LogisticRegressionCV(**options).fit(X, y)
    assert_array_equal(ours.C_, expected.C_)
    assert_allclose(ours.coef_, expected.coef_, atol=1e-5)


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")  # NumPy's scalars
def test_a_ridge_takes_all_its_entries_at_once_with_no_active_set():
    with (
        mock.patch.object(follow, "follow_path", follow.follow_path.py_func),
        spying(follow, "minimise_quadratic") as active_sets,
        spying(candidates, "_count_near") as counts,
        spying(follow, "choose_candidates") as choices,
    ):
        assert sn.fit(*make_data(30, 3, 3)).converged
    assert active_sets.call_count == 0
    assert 0 < counts.call_count <= 2 * choices.call_count
