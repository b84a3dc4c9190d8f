"""The search for separation stops at its cheapest test that can tell, and its dearest works."""

import signal
import threading

import numpy as np
import pytest
from scipy.optimize import OptimizeResult

import softmax_numba as sn
from softmax_numba._internal.solver import separation

from ..separated import forbid, separated_by_a_difference, sites


@pytest.mark.parametrize("level", [0, 599])  # the first is the reference
def test_a_level_that_lacks_a_class_is_named_without_a_fit(level, monkeypatch):
    forbid(monkeypatch, "softmax_numba._internal.inference.fit_study.maximise")
    table = sites(600)
    is_kept = (table["site"] != level) | (table["y"] != 1)
    with pytest.raises(sn.SeparationError, match=rf"Class 1 is .* by 'site\[{level}\]', so"):
        sn.infer(table[is_kept], "y")


def test_rows_of_weight_zero_are_not_counted(monkeypatch):
    forbid(monkeypatch, "softmax_numba._internal.solver.separation._whitening")
    table = sites(5)
    weights = 1.0 * ((table["site"] != 3) | (table["y"] != 1))
    with pytest.warns(sn.SeparationWarning, match=r"by 'site\[3\]', so"):
        sn.fit(table, "y", penalty=0, sample_weight=weights)


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
def test_a_threshold_is_named_without_a_fit_unless_the_last_row_breaks_it(sign, monkeypatch):
    X, y = np.random.default_rng(0).random((30_000, 10)), np.arange(30_000) % 3
    X[:, 4] = sign * (X[:, 4] + (y == 2))
    X[-1, 4] = sign * 0.5
    assert sn.infer(X, y).model.converged
    forbid(monkeypatch, "softmax_numba._internal.inference.fit_study.maximise")
    with pytest.raises(sn.SeparationError, match=r"Class 2 is .* by 'x4', so"):
        sn.infer(X[:-1], y[:-1])


@pytest.fixture
def without_heading(monkeypatch):
    """Ordinary data seldom needs the linear programme."""
    search = separation._search_space
    monkeypatch.setattr(
        separation, "_search_space", lambda o, w, heading, s: search(o, w, 0 * heading, s)
    )


@pytest.mark.parametrize("has_hint", [True, False])
def test_the_linear_programme_alone_finds_it(has_hint, without_heading, monkeypatch):
    if not has_hint:  # if every class is tied, no direction is flat, and all must be searched
        monkeypatch.setattr(separation, "_with_ties", lambda rows, *_: rows)
    with pytest.raises(sn.SeparationError, match="by 'x', 'b'"):
        sn.infer(separated_by_a_difference(), "y")


@pytest.mark.parametrize("status", [1, 2, 3, 4])
def test_a_failed_linear_programme_leaves_the_fit_unconverged(status, without_heading, monkeypatch):
    failure = OptimizeResult(x=None, success=False, status=status, message="HiGHS gave up.")
    monkeypatch.setattr("scipy.optimize.linprog", lambda *_, **__: failure)
    reason = "could not tell, because .*" + ("limit of work" if status == 1 else "HiGHS gave up")
    table = separated_by_a_difference()
    for options in {"penalty": 0}, {"penalty_factor": {"x": 0, "b": 0}}:
        with pytest.warns(sn.ConvergenceWarning, match=reason):
            assert not sn.fit(table, "y", **options).converged


@pytest.mark.parametrize("limit", ["_MOST_ROUNDS", "_MOST_SIMPLEX_WORK"])
def test_the_search_ends_at_its_limits(limit, without_heading, monkeypatch):
    monkeypatch.setattr(separation, limit, 1)
    with pytest.warns(sn.ConvergenceWarning, match="limit of work"):
        assert not sn.fit(separated_by_a_difference(), "y", penalty=0).converged


def test_ctrl_c_is_heard_during_the_linear_programme(without_heading, monkeypatch, request):
    is_heard = threading.Event()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def deaf(*_, **__):
        """Like compiled code, it would keep Ctrl-C waiting if it ran on the main thread."""
        assert threading.current_thread() is not threading.main_thread()
        signal.raise_signal(signal.SIGINT)
        is_heard.wait(60)

    monkeypatch.setattr("scipy.optimize.linprog", deaf)
    with pytest.raises(KeyboardInterrupt):
        sn.infer(separated_by_a_difference(), "y")
    is_heard.set()
