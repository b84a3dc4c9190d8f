"""A warning's advice names only what its caller can change, whichever caller that is."""

import inspect
import re
import warnings
from unittest import mock

import numpy as np
import pytest

import softmax_numba as sn
from softmax_numba._internal.solver.routes import Outcome
from softmax_numba.sklearn import LogisticRegression, LogisticRegressionCV, SoftmaxClassifier

from ..helpers import make_data
from .steering import general_solver

CALLERS = [
    sn.fit,
    sn.fit_path,
    sn.fit_cv,
    sn.infer,
    LogisticRegression,
    LogisticRegressionCV,
    SoftmaxClassifier,
]
PLAIN_WORDS = {"penalty", "solver"}  # the advice means the things, and not the arguments
ENDINGS = {
    "out of steps": {"n_iter": 10**6},
    "no direction": {"has_failed": True},
    "rounding error": {},
    "nearly separated": {"n_iter": 10**6, "value": 1e-3},
    "perhaps separated": {"doubt": "it ran out of work"},
}


def arguments_of(caller):
    return set(inspect.signature(caller).parameters)


def warnings_of(caller, X, y, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        if inspect.isclass(caller):
            caller(**options).fit(X, y)
        else:
            caller(X, y, **options)
    ours = sn.ConvergenceWarning, sn.SeparationWarning
    return {str(warning.message) for warning in caught if warning.category in ours}


def assert_can_follow(caller, messages):
    assert messages
    any_callers = set().union(*map(arguments_of, CALLERS)) - PLAIN_WORDS
    for message in messages:
        named = set(re.findall(r"\w+", message)) & any_callers
        assert named <= arguments_of(caller), message


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("caller", CALLERS)
def test_a_fit_that_stops_short(caller, ending):
    usual = Outcome.of

    def short(solution, separation):
        return usual(solution, separation)._replace(converged=False, gap=1e-3, **ENDINGS[ending])

    with general_solver(), mock.patch.object(Outcome, "of", short):
        assert_can_follow(caller, warnings_of(caller, *make_data()))


@pytest.mark.parametrize(
    "caller, options",
    [
        (sn.fit, {"penalty": 0}),
        (sn.fit_cv, {"penalties": [1, 0]}),
        (LogisticRegression, {"C": np.inf}),
        (LogisticRegressionCV, {"Cs": [1, np.inf]}),
        (SoftmaxClassifier, {"C": np.inf}),
    ],
)
def test_separation(caller, options, iris):
    assert_can_follow(caller, warnings_of(caller, *iris, **options))


@pytest.mark.parametrize("gap, n_warnings", [(2e-10, 0), (2e-6, 1)])
@pytest.mark.parametrize("caller", [LogisticRegression, LogisticRegressionCV])
def test_an_estimator_warns_only_of_a_gap_that_its_caller_would_mind(caller, gap, n_warnings):
    usual = Outcome.of

    def short(solution, separation):
        return usual(solution, separation)._replace(converged=False, gap=gap, n_iter=7)

    with general_solver(), mock.patch.object(Outcome, "of", short):
        assert len(warnings_of(caller, *make_data())) == n_warnings


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_pixels_that_run_out_of_steps_are_told_what_works(l1_ratio):
    X, y = make_data(300, 40, 4, signal=20)
    pixels = (128 + 60 * X).clip(0, 255).round()
    options = {"l1_ratio": l1_ratio, "max_iter": 14}
    (message,) = warnings_of(sn.fit, pixels, y, **options)
    assert "stronger penalty, or standardize=True" in message
    assert "max_iter" not in message
    assert sn.fit(pixels, y, standardize=True, **options).converged
    assert sn.fit(pixels, y, penalty=1e3, **options).converged


def test_overlapping_classes_that_run_out_of_steps_are_told_to_take_more():
    (message,) = warnings_of(sn.fit, *make_data(), max_iter=1)
    assert "Raise max_iter above 1." in message
