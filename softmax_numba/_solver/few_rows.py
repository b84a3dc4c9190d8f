"""Newton directions for a lasso on few rows, with a Hessian that is never formed."""

import numpy as np

from .._core.few_rows import SPARE, WORK_ROWS, FewRows, descend_rows
from .._core.quadratic import Groups
from .._data.passes import padded, zeros
from .._data.rows import Rows
from .._data.scoring import PROBABILITIES, predict
from .._machine.simd import MAX_LANES
from .._types import Array
from .curvature import positive
from .objective import Objective, Point

_MAX_SWEEPS = 300
# As shares of the objective: a step that gains more than the first is not the last, and the last
# must settle to the second for a proof to succeed.
_LIMITS = np.array([1e-6, 1e-16])


class FewRowsNewton:
    """One direction, on some groups. Others stay at zero. Only the intercept may be free."""

    is_spent = True

    def __init__(
        self, objective: Objective, point: Point, is_moving: Array, damping: float
    ) -> None:
        penalty, theta, K = objective.penalty, point.theta, point.theta.shape[1]
        terms, p, mass = _by_row(objective, theta)
        term_of, classes = map(np.ascontiguousarray, is_moving.nonzero())
        cells = term_of[:, None] * K + (np.arange(K) if penalty.grouped else classes[:, None])
        ridge, line = penalty.ridge.take(term_of) + damping, terms.shape[1]
        # A group's Hessian is at most twice its diagonal, and usually near K / (K - 1) times.
        diagonal = (terms * terms @ (mass * (1 - p)).T).take(cells)
        bounds = positive(diagonal * (K / (K - 1) if penalty.grouped else 1) + ridge[:, None])
        thresholds = penalty.lasso.take(term_of)
        groups = Groups(theta.take(cells), len(cells), cells.shape[1], cells % K, thresholds)
        rows = FewRows(terms, p, mass, K, line, point.gradient.take(cells), bounds, ridge, term_of)
        length = (K + 1) * line + padded(cells.size + MAX_LANES, np.float64)
        work = zeros(1, WORK_ROWS * length + SPARE, np.float64)[0]
        limits = _LIMITS * point.value
        self.has_settled = descend_rows(groups, rows, _MAX_SWEEPS, limits, work, length) > 0

        scores, moves = work[: (K + 1) * line].reshape(K + 1, line), work[(K + 1) * line :]
        self._step = step = np.zeros(theta.shape)
        step.put(cells, moves[: cells.size])
        if objective.basis.has_intercept:  # a proof needs its equations solved exactly
            slopes = point.gradient[-1] + np.einsum("ki,ki->k", mass, scores[:K] - scores[K])
            step[-1] -= np.linalg.solve(_pinned_hessian(p, mass), slopes + damping * step[-1])
            step[-1] -= step[-1].sum() / K

    def direction(self, objective: Objective, point: Point) -> Array:
        return self._step

    def learn(self, objective: Objective, before: Point, after: Point) -> None:
        """There is no next direction to learn for."""


def _by_row(objective: Objective, theta: Array) -> tuple[Array, Array, Array]:
    """The terms, the probabilities and those times the weights, each with a column for a row."""
    rows, (d, K) = objective.data, theta.shape
    assert isinstance(rows, Rows)
    terms, n = objective.basis.terms(rows.X), len(rows.weights)
    p = predict(terms, theta, PROBABILITIES, rows.offset)
    assert p is not None
    stack = zeros(d + 2 * K, padded(n, np.float64), np.float64)
    stack[:d, :n], stack[d : d + K, :n], stack[d + K :, :n] = terms.T, p.T, p.T * rows.weights
    return stack[:d], stack[d : d + K], stack[d + K :]


def _pinned_hessian(p: Array, mass: Array) -> Array:
    """The intercepts', with the firmest class held still."""
    hessian = -mass @ p.T
    diagonal = hessian.ravel()[:: len(p) + 1]
    diagonal[:] = 0
    diagonal[:] = positive(-hessian.sum(axis=1)) * (1 + 1e-14)
    diagonal[diagonal.argmax()] *= 2
    return hessian
