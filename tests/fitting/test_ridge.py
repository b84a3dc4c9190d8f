"""`fit` reaches the optimum, or says that it has not."""

import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.datasets import load_digits

import reference
import softmax_numba as sn

from ..helpers import make_data, optimum, with_ones
from ..optimality import HARD, assert_optimal, hard_problem

pytestmark = pytest.mark.usefixtures("each_route")


@pytest.mark.parametrize("penalty", [0, 1e-6, 1, 1e6])
@pytest.mark.parametrize("name", HARD)
def test_hard_columns(name, penalty):
    assert_optimal(*hard_problem(name), penalty)


def test_awkward_shapes():
    X, y = make_data(100, 3, 3)
    assert_optimal(X, np.where(np.arange(100) == 50, 3, y))  # a class with one row
    assert_optimal(*make_data(20, 100, 3))
    assert_optimal(*make_data(20, 100, 2), penalty=1e-5)


@pytest.mark.slow
def test_a_thousand_classes():
    X, y = make_data(3000, 3, 1000)
    model = sn.fit(X, y)
    residuals = model.predict_proba(X) - np.eye(1000)[y]
    assert model.converged
    assert_allclose(residuals.T @ X, -model.coef, atol=1e-2)
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-2)


@pytest.mark.slow
def test_units_of_digits_do_not_matter():
    X, y = load_digits(return_X_y=True)
    usual, tiny = sn.fit(X / 16, y), sn.fit(X / 16000, y, penalty=1e-6)
    assert tiny.objective == pytest.approx(optimum(X / 16, y), rel=1e-6)
    assert_allclose(tiny.predict_proba(X / 16000), usual.predict_proba(X / 16), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("penalty", [1e-4, 1])
def test_float32_reaches_the_float64_optimum(penalty):
    X, y = make_data(12_000, 30, 8)
    X[:, 0] = X[:, 1] + 1e-4 * X[:, 0]
    X[:, 2] += 1e5
    assert_optimal(X.astype(np.float32), y, penalty)


@given(st.integers(5, 40), st.integers(0, 5), st.integers(2, 5), st.floats(-3, 3), st.booleans())
def test_the_reference_gradient_vanishes(n, d, K, log_penalty, fit_intercept):
    (X, y), penalty = make_data(n, d, K, seed=n), 10**log_penalty
    model = sn.fit(X, y, penalty=penalty, fit_intercept=fit_intercept, tol=1e-14)
    theta = np.column_stack([model.coef, model.intercept])
    gradient = n * reference.gradient(theta, with_ones(X), y)
    assert_allclose(gradient[:, :-1], -penalty * model.coef, atol=1e-4)
    assert_allclose(gradient[:, -1] if fit_intercept else model.intercept, 0, atol=1e-4)


@pytest.mark.parametrize("shape", [(9000, 8, 4), (5000, 150, 6), (300, 2100, 3)])
def test_results_do_not_depend_on_the_thread_count(shape):
    X, y = make_data(*shape)
    one, two = sn.fit(X, y, n_threads=1), sn.fit(X, y, n_threads=1000)
    assert_array_equal(one.coef, two.coef)
    assert one.objective == two.objective


def test_stopping_early_warns_with_the_gap(iris):
    with pytest.warns(sn.ConvergenceWarning, match=r"at most.*e-\d.*max_iter") as caught:
        model = sn.fit(*iris, penalty=10, max_iter=5, tol=1e-14)
    assert not model.converged
    assert caught[0].filename == __file__
    assert "NOT converged" in repr(model)


def test_a_tolerance_below_rounding_error_is_proven_at_rounding_level(iris):
    model = sn.fit(*iris, tol=1e-200)
    assert model.converged
    assert model.gap <= 1e-12
    assert model.n_iter < 20


def test_init(iris):
    X, y = iris
    model = sn.fit(X, y)
    assert sn.fit(X, y, init=model).n_iter <= 1
    wild = sn.fit(X * 1e-9, 2 - y, penalty=1e-20)
    assert sn.fit(X, y, init=wild).objective == pytest.approx(model.objective)
    for other in (sn.fit(X[:, :2], y), sn.fit(X, y + 3), "model"):
        with pytest.raises(ValueError, match="init"):
            sn.fit(X, y, init=other)


def test_predictions(iris):
    X, y = iris
    model = sn.fit(X, np.array(reference.IRIS_CLASSES)[y])
    X = np.vstack([X, 1e4 * X[:1], 1e306 * X[:1]])
    scores = X @ model.coef.T + model.intercept
    assert_allclose(model.decision_function(X), scores, atol=1e-12)
    assert_allclose(model.predict_log_proba(X), log_softmax(scores, axis=1), atol=1e-12)
    assert_allclose(model.predict_proba(X), np.exp(log_softmax(scores, axis=1)), atol=1e-14)
    assert_array_equal(model.predict(X), model.classes[scores.argmax(axis=1)])
    assert model.predict_proba(X[:0]).shape == (0, 3)


@pytest.mark.parametrize("n_rows", [1, 5000])
def test_log_probabilities_stay_finite_when_score_differences_overflow(n_rows):
    model = sn.fit([[-1.0], [1.0]], [0, 1], penalty=0.1)
    assert np.isfinite(model.predict_log_proba([[1.5e308 / model.coef.max()]] * n_rows)).all()


@pytest.mark.slow
def test_rows_times_classes_past_2_to_the_31():
    n, K = 66_000, 33_000
    theta, y = np.zeros((K, 1)), np.full(n, K - 1)
    theta[-1] = np.log(K - 1)
    assert sn.cost(theta, np.ones((n, 1)), y) == pytest.approx(np.log(2))


def test_progress(iris, capsys):
    sn.fit(*iris)
    assert capsys.readouterr() == ("", "")
    sn.fit(*iris, progress=True)
    assert "gap" in capsys.readouterr().err
    with mock.patch("time.monotonic", side_effect=itertools.count(step=10)):  # a long fit
        sn.fit(*iris)
        with mock.patch("sys.stderr.isatty", return_value=True):
            sn.fit(*iris, progress=False)
            assert capsys.readouterr().err == ""
            sn.fit(*iris)
    assert "gap" in capsys.readouterr().err
