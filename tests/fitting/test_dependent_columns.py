"""Rounding error is never fitted as signal, and no real difference is taken for rounding error."""

import math

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax, softmax

import softmax_numba as sn
from softmax_numba.sklearn import LogisticRegression, SoftmaxClassifier

from ..helpers import make_data

N = 600
X, Y = make_data(N, 3, 3, seed=11, signal=2)
RNG = np.random.default_rng(12)
WEIGHTS = RNG.integers(3, size=N)
SCORES = RNG.normal(size=(N, 5))
SCORES[:, :3] += np.eye(3)[Y]
FORMS = {
    "array": lambda columns: np.column_stack(columns),
    "sparse": lambda columns: sparse.csr_array(np.column_stack(columns)),
    "table": lambda columns: pd.DataFrame({f"x{j}": column for j, column in enumerate(columns)}),
}


def shares(dtype):
    return (
        softmax(SCORES.astype(dtype), axis=1)
        if dtype != np.float16
        else shares(float).astype(dtype)
    )


def total(dtype):
    """One, but for rounding."""
    column = shares(dtype).sum(axis=1)
    assert np.ptp(column) > 0
    return column


def printed(values, form=None):
    """The values after a trip through a text file."""
    return (np.char.mod(form, values) if form else values.astype(str)).astype(float)


# The columns, and as many of them as are independent.
DEPENDENT = {
    "float32 shares": ([X[:, 0], *shares(np.float32).T], 5),
    "float16 shares": ([X[:, 0], *shares(np.float16).T], 5),
    "float32 shares as text": ([X[:, 0], *printed(shares(np.float32)).T], 5),
    "float32 shares with nine digits": ([X[:, 0], *printed(shares(np.float32), "%.9g").T], 5),
    "a float32 sum": ([*X.T, (X[:, 0] + X[:, 1] / 3).astype(np.float32)], 3),
    "a timestamp": ([*(X.T * 900), X[:, 0] * 900 + 1.6e9], 3),
    "a float32 timestamp": ([*(X.T * 9e3), (X[:, 0] * 9e3 + 1.6e9).astype(np.float32)], 3),
    "fifteen digits": ([*X.T, np.array([float(f"{x:.15g}") for x in X.sum(axis=1) + 7])], 3),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [float, np.float32, np.float16])
@pytest.mark.parametrize(
    "options",
    [
        {"standardize": True},
        {"standardize": True, "l1_ratio": 1, "sample_weight": WEIGHTS},
        {"penalty": 0},
    ],
    ids=["ridge", "lasso", "no penalty"],
)
def test_a_total_that_is_one_gets_zero(options, dtype, form):
    model = sn.fit(FORMS[form]([total(dtype), *X.T]), Y, **options)
    expected = sn.fit(X, Y, **options)
    assert_array_equal(model.coef[:, 0], 0)
    assert model.objective == pytest.approx(expected.objective, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_such_a_total_changes_no_path_or_search(l1_ratio):
    options = {
        "standardize": True,
        "l1_ratio": l1_ratio,
        "n_penalties": 8,
        "folds": np.arange(N) % 3,
    }
    search = sn.fit_cv(np.column_stack([X, total(np.float32)]), Y, **options)
    assert_allclose(search.scores, sn.fit_cv(X, Y, **options).scores, atol=1e-4)
    assert_array_equal(search.model.coef[:, 3], 0)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", DEPENDENT)
@pytest.mark.parametrize(
    "options",
    [
        {"penalty": 0},
        {"penalty": 0, "sample_weight": WEIGHTS},
        {"penalty": 1e-28, "standardize": True},
        {"penalty": 1e-15, "l1_ratio": 1},
    ],
    ids=["no penalty", "weights", "ridge", "lasso"],
)
def test_a_dependent_column_adds_nothing(options, name, form):
    columns, rank = DEPENDENT[name]
    features = FORMS[form](columns)
    model = sn.fit(features, Y, **options)
    independent = np.column_stack(columns[:rank]).astype(float)
    expected = sn.fit(independent, Y, **options).predict_proba(independent)
    assert_allclose(model.predict_proba(features), expected, atol=5e-3 if "16" in name else 1e-3)


@pytest.mark.parametrize("name", DEPENDENT)
def test_infer_refuses_the_same_columns(name):
    with pytest.raises(ValueError, match="Collinear terms"):
        sn.infer(FORMS["table"](DEPENDENT[name][0]), Y)


@pytest.mark.parametrize("estimator", [LogisticRegression, SoftmaxClassifier])
@pytest.mark.parametrize("C", [1e10, np.inf])
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*penalty=")
def test_the_estimators(C, estimator):
    assert np.abs(estimator(C=C).fit(shares(np.float32), Y).coef_).max() < 20


@pytest.mark.slow
def test_on_dask():
    features = np.column_stack([total(np.float32), *shares(np.float32).T])
    model = sn.fit(da.from_array(features, (250, 6)), Y, penalty=0)
    assert model.objective == pytest.approx(sn.fit(features[:, 2:], Y, penalty=0).objective)


def test_a_path_leaves_a_column_out_only_where_the_penalty_cannot_hold_it():
    features = shares(np.float32)
    path = sn.fit_path(features, Y, penalties=[10, 1, 1e-13, 1e-14, 0])
    assert [np.count_nonzero(model.coef[0]) for model in path.models] == [5, 5, 4, 4, 4]
    assert max(np.abs(model.coef).max() for model in path.models) < 20


def test_the_default_ridge_cannot_hold_nanoseconds():
    elapsed = X[:, 0] * 1e12
    model = sn.fit(np.column_stack([elapsed + 1.6e18, elapsed, X[:, 1]]), Y)
    expected = sn.fit(np.column_stack([elapsed, X[:, 1]]), Y)
    assert model.objective == pytest.approx(expected.objective, rel=1e-6)


def test_free_columns_beside_a_lasso_on_many():
    noise = np.random.default_rng(0).normal(size=(N, 400))
    factors = np.append(np.zeros(5), np.ones(400))
    options = {"l1_ratio": 1, "n_penalties": 3, "min_ratio": 0.6}
    whole = sn.fit_path(
        np.hstack([shares(np.float32), noise]), Y, penalty_factor=factors, **options
    )
    part = sn.fit_path(
        np.hstack([shares(float)[:, 1:], noise]), Y, penalty_factor=factors[1:], **options
    )
    assert_allclose(whole.penalties, part.penalties, rtol=1e-4)
    assert whole.models[-1].objective == pytest.approx(part.models[-1].objective, rel=1e-5)


def test_a_fit_can_continue_from_one_whose_columns_share_their_coefficients():
    twice = np.hstack([X, X[:, :1]])
    model = sn.fit(twice, Y, penalty=0)
    assert_allclose(model.coef[:, 0], model.coef[:, 3])
    assert sn.fit(twice, Y, penalty=0, init=model).n_iter == 0


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (4, 3)])
def test_contingency_tables_give_their_own_shares(shape):
    for counts in np.random.default_rng(5).integers(3, 700, (30, *shape)):
        level, y = (np.repeat(places.ravel(), counts.ravel()) for places in np.indices(shape))
        table = pd.DataFrame({"f": pd.Categorical(level)})
        model = sn.fit(table, y, penalty=0)
        assert np.abs(model.coef).max() < 10
        expected = counts / counts.sum(axis=1, keepdims=True)
        assert_allclose(model.predict_proba(table), expected[level], atol=1e-3)


# Each second column differs from the first, or from a constant, by a signal that is small but real.
SIGNAL = np.round(X[:, 0] * 2).clip(-3, 3)
BASE = RNG.integers(1030, 2040, N).astype(float)
REAL = {
    "float16 years": [X[:, 1], (2010 + SIGNAL).astype(np.float16)],
    "float32 latitudes": [X[:, 1], (48.85 + SIGNAL / 1e4).astype(np.float32)],
    "microseconds": [X[:, 1], 1.6e15 + 1e3 * SIGNAL],
    "prices in eighths": [BASE / 8, (BASE + SIGNAL) / 8],
    "seconds past midnight": [86400 * (18000 + BASE), 86400 * (18000 + BASE) + 20 * SIGNAL],
    "a hundredth of a millionth": [X[:, 1], X[:, 1] + 1e-8 * SIGNAL],
}


@pytest.mark.parametrize("name", REAL)
def test_a_small_real_difference_is_fitted(name):
    columns = REAL[name]
    expected = sn.fit(np.column_stack([columns[0], SIGNAL]), Y, penalty=0).objective
    table = FORMS["table"](columns)
    assert sn.fit(table, Y, penalty=0).objective == pytest.approx(expected, rel=2e-3)
    assert sn.infer(table, Y).model.objective == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_total_that_is_off_in_only_a_few_rows_gets_zero(dtype):
    column = np.ones(N, dtype)
    column[[1, 5, 7]] = np.nextafter(dtype(1), dtype(0))
    model = sn.fit(np.column_stack([column, X]), Y, standardize=True)
    assert_array_equal(model.coef[:, 0], 0)


def test_a_float32_total_from_a_file_with_gaps_gets_zero():
    column = np.where(np.arange(N) % 11 == 0, np.nan, printed(total(np.float32)))
    model = sn.fit(np.column_stack([column, X]), Y, standardize=True, missing="impute")
    assert_array_equal(model.coef[:, 0], 0)


@pytest.mark.parametrize(
    "values",
    [[51.500001, 51.500002, 51.500003], [51.500004, 51.500005], [20240104.0, 20240106.0]],
    ids=["three places", "one of two is like float32", "whole numbers"],
)
def test_a_real_eighth_digit_is_fitted(values):
    codes = Y % len(values)
    model = sn.fit(np.take(values, codes)[:, None], Y, standardize=True)
    expected = sn.fit(codes[:, None], Y, standardize=True)
    assert model.objective == pytest.approx(expected.objective, rel=1e-5)


def test_a_difference_in_a_few_rows_is_fitted():
    """On average it is below float32's rounding error."""
    column = np.full(40_000, 0.7, np.float32)
    column[:30] += np.float32(5e-6)
    y = np.arange(40_000) % 2
    y[:28] = 1
    model = sn.fit(column[:, None], y, penalty=0)
    assert model.predict_proba(column[:1, None])[0, 1] == pytest.approx(29 / 30, abs=0.01)


@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize("huge", [1e20, 9.96921e36])
@pytest.mark.parametrize("options", [{}, {"penalty": 0}, {"l1_ratio": 1}])
def test_one_fill_value_does_not_make_a_column_constant(options, huge, dtype):
    features = X.astype(dtype)
    y = (Y == 0) * 1
    expected = sn.fit(features[1:], y[1:], **options)
    features[0, 0] = huge
    y[0] = expected.coef[:, 0].argmax()  # so the row costs nothing
    model = sn.fit(features, y, **options)
    assert model.objective == pytest.approx(expected.objective, rel=1e-6)


@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize("huge", [1e20, 9.96921e36])
def test_columns_that_share_a_fill_value_are_named_and_never_called_converged(huge, dtype):
    features = X.astype(dtype)
    features[0, :2] = huge
    message = "Columns 'x0', 'x1' share values so huge"
    for options in {}, {"l1_ratio": 1}:
        with pytest.warns(sn.ConvergenceWarning, match=message):
            path = sn.fit_path(features, Y, penalties=[3, 1], max_iter=60, **options)
        assert [(model.converged, model.gap) for model in path.models] == [(False, 1)] * 2
    with pytest.raises(ValueError, match=message):
        sn.infer(features, Y)
    features[0, :2] = np.nan
    assert sn.fit(features, Y, missing="impute").converged


@pytest.mark.filterwarnings("ignore::softmax_numba.ConvergenceWarning")
@pytest.mark.parametrize("as_path", [False, True])
def test_the_objective_is_that_of_the_rounded_intercepts(as_path):
    """The columns are so far from zero that an intercept's last digit is a hundredth or so."""
    centred = np.round(X * 64) / 64
    far = centred + 2.0**45
    model = sn.fit_path(far, Y, penalties=[3, 1]).models[1] if as_path else sn.fit(far, Y)
    intercepts = [
        math.fsum([b, *(row * 2.0**45)]) for b, row in zip(model.intercept, model.coef, strict=True)
    ]
    log_p = log_softmax(centred @ model.coef.T + intercepts, axis=1)
    value = -log_p[np.arange(N), Y].sum() + (model.coef**2).sum() / 2
    assert model.objective == pytest.approx(value, rel=1e-11)
    assert 1e-9 < 1 - sn.fit(centred, Y, tol=1e-14).objective / value <= model.gap
