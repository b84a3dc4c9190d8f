"""Scores and probabilities from a model's features. They are in NumPy, so compile nothing."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import NoReturn

import numpy as np

from ..inputs.arrays import find_not_finite, require_finite, some_columns
from ..jit.threads import batches, for_each, one_blas_thread
from ..types import Array, Matrix
from .state import State

SCORES, PROBABILITIES, LOG_PROBABILITIES = range(3)  # what can be predicted

_SCORES_IN_CACHE = 1 << 16  # NumPy makes several passes over a batch, so it should stay there
_VALUES_AT_ONCE = 1 << 20  # of X, which a batch may copy

# The sizes of jobs, in seconds of NumPy on one thread.
_SMALL_JOB = 2e-5
_WORTH_THREADS = 0.05
_FEW_ROWS = 100  # also a small job, whatever the model
_BLAS_MAY_SPLIT = 1e5  # multiply-adds: BLAS does a smaller product on one thread anyway


def predict_numbers(state: State, X: Matrix, output: int, offset: Array | None) -> Array:
    """Return the (rows, classes) SCORES, PROBABILITIES or LOG_PROBABILITIES."""
    job = _Job(state, X, offset)
    result = np.empty((X.shape[0], len(state.classes)))

    def predict_batch(rows: slice) -> None:
        result[rows] = from_scores(job.scores(rows), output)

    job.for_each_batch(predict_batch)
    return result


def predict_classes(state: State, X: Matrix, offset: Array | None) -> Array:
    """Return each row's most probable class. Only a batch of scores is held at a time."""
    job = _Job(state, X, offset)
    best = np.empty(X.shape[0], np.intp)

    def predict_batch(rows: slice) -> None:
        best[rows] = job.scores(rows).argmax(axis=1)

    job.for_each_batch(predict_batch)
    return state.classes[best]


class _Job:
    """One call's rows. Its methods raise ValueError if a score is not finite."""

    def __init__(self, state: State, X: Matrix, offset: Array | None) -> None:
        self._state = state
        self._X = X
        self._offset = offset
        self.seconds = _numpy_seconds(X, state.theta)
        self._is_small = X.shape[0] <= _FEW_ROWS or self.seconds < _SMALL_JOB

    def for_each_batch(self, task: Callable[[slice], None]) -> None:
        n_rows = self._X.shape[0]
        if n_rows <= _FEW_ROWS:
            task(slice(0, n_rows))
            return
        values_per_row = max(self._X.size / n_rows, 1)  # a sparse size is what is stored
        size = min(_SCORES_IN_CACHE / len(self._state.classes), _VALUES_AT_ONCE / values_per_row)
        slices = [slice(start, stop) for start, stop in batches(n_rows, max(size, _FEW_ROWS))]
        # BLAS's threads change the last digits, and another thread's fit changes their number.
        is_dense = isinstance(self._X, np.ndarray)
        may_split = is_dense and self._X.size * len(self._state.classes) > _BLAS_MAY_SPLIT
        with one_blas_thread() if may_split else nullcontext():
            for_each(task, slices, work=np.inf if self.seconds > _WORTH_THREADS else 0)

    def scores(self, rows: slice) -> Array:
        X = self._used_values(rows)
        slopes = self._state.theta[:-1]
        with np.errstate(all="ignore"):
            if not isinstance(X, np.ndarray):
                scores = X @ slopes
            elif self._is_small:
                # One product a row, so that a row gets the same digits alone as among a few others.
                scores = (np.ascontiguousarray(X, float)[:, None] @ slopes)[:, 0]
            else:
                scores = (slopes.T @ np.asarray(X, float).T).T
            if not self._is_small and len(scores) > scores.shape[1]:
                scores = np.asfortranarray(scores)  # NumPy is quick only along a long axis
            scores += self._state.theta[-1]
            if self._offset is not None:
                scores += self._offset[rows]
        if not np.isfinite(scores).all():
            self._refuse()
        return scores

    def _used_values(self, rows: slice) -> Matrix:
        """These rows, in the columns that theta has coefficients for."""
        is_every_row = rows.stop - rows.start == self._X.shape[0]
        X = self._X if is_every_row else self._X[rows]  # a sparse slice is a copy
        if self._state.features is None:
            return X
        if find_not_finite(X):  # no score would show it in an unused column
            self._refuse()
        return some_columns(X, self._state.features)

    def _refuse(self) -> NoReturn:
        require_finite(self._X, self._state.schema.given_names)
        if not np.isfinite(self._state.theta).all():
            raise ValueError("The model's coef or intercept was edited to NaN or infinity.")
        raise ValueError("X has values so large that the scores overflow. Check its units.")


def _numpy_seconds(X: Matrix, theta: Array) -> float:
    """Roughly what NumPy takes on one thread. The constants are measured nanoseconds."""
    n_rows, n_columns = X.shape
    n_classes = theta.shape[1]
    n_used = len(theta) - 1
    if isinstance(X, np.ndarray):
        products = n_rows * n_used * (0.9 + 0.055 * n_classes)
    else:
        products = X.nnz * n_used / max(n_columns, 1) * (6 + 1.1 * n_classes)
    exponentials = 5 * n_rows * n_classes
    return 1e-9 * (products + exponentials)


def from_scores(scores: Array, output: int) -> Array:
    """Turn finite scores s into the output, in place: p = exp(s - max s) / sum(exp(s - max s))."""
    if output == SCORES:
        return scores
    with np.errstate(over="ignore", under="ignore"):
        scores -= scores.max(axis=1, keepdims=True)
        if output == PROBABILITIES:
            odds = np.exp(scores, out=scores)
            odds /= odds.sum(axis=1, keepdims=True)
            return odds
        np.maximum(scores, -np.finfo(float).max, out=scores)  # the difference may have overflowed
        odds = np.exp(scores)
    # The largest odds are exactly 1. Adding up the rest apart keeps the digits of a log near zero.
    is_largest = scores == 0
    odds -= is_largest
    n_tied = is_largest.sum(axis=1, keepdims=True) - 1
    scores -= np.log1p(odds.sum(axis=1, keepdims=True) + n_tied)
    return scores
