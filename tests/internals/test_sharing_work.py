"""Work that Python's threads share: a search's folds, and copies of many rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from softmax_numba._internal.jit.threads import take_turns, using_threads
from softmax_numba._internal.rows.rows import Rows, Targets

MUCH_WORK = 1e12


def job(name, n_steps, steps):
    for step in range(n_steps):
        steps.append((name, step))
        yield


@pytest.mark.parametrize("n_threads", [1, 2])
def test_jobs_that_take_turns_run_each_step_once_and_in_order(n_threads):
    steps = []
    lengths = [3, 0, 200, 7, 1]
    with using_threads(n_threads):
        take_turns([job(name, length, steps) for name, length in enumerate(lengths)], MUCH_WORK)
    for name, length in enumerate(lengths):
        assert [step for owner, step in steps if owner == name] == list(range(length))
    if n_threads == 1:
        assert steps[:5] == [(0, 0), (2, 0), (3, 0), (4, 0), (0, 1)]


def test_an_error_in_one_job_is_raised():
    def failing():
        yield
        raise ZeroDivisionError

    with using_threads(2), pytest.raises(ZeroDivisionError):
        take_turns([job(0, 50, []), failing(), job(1, 50, [])], MUCH_WORK)


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_rows_that_are_copied_in_several_runs(dtype):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 400)).astype(dtype)
    chosen = rng.integers(3000, size=2900)
    with using_threads(2):
        taken = Rows(X, Targets.of_labels(np.zeros(3000), 2), np.ones(3000)).take(chosen)
    assert_array_equal(taken.X, X[chosen], strict=True)
