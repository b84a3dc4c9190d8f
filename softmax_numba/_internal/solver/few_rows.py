"""Newton directions for a grouped lasso on few rows, with a Hessian that is never formed."""

import numpy as np

from ..core.few_rows import SPARE, WORK_ROWS, FewRows, descend_rows
from ..data.passes import padded, zeros
from ..data.rows import Rows
from ..data.scoring import PROBABILITIES, predict
from ..machine.simd import MAX_LANES
from ..types import Array
from .curvature import positive
from .objective import Objective, Point
from .support import Site

# As shares of the objective: a step that gains more than the first is not the last, and the last
# must settle to the second for a proof to succeed.
_LIMITS = np.array([1e-6, 1e-16])


class FewRowsNewton:
    """One direction. Only the intercept may be free."""

    def __init__(self, site: Site) -> None:
        objective, point, support, damping = site
        rows = objective.data
        assert support is not None
        assert isinstance(rows, Rows)
        (theta, _, gradient, _, penalty), moving = point, support.is_chosen[:, 0]
        terms, n, K = objective.basis.terms(rows.X), len(rows.weights), theta.shape[1]
        stack = zeros(np.count_nonzero(moving) + 2 * K, padded(n, np.float64), np.float64)
        p, mass, columns, line = stack[:K], stack[K : 2 * K], stack[2 * K :], stack.shape[1]
        p.T[:n], columns.T[:n] = predict(terms, theta, PROBABILITIES, rows.offset), terms[:, moving]
        mass[:, :n] = p[:, :n] * rows.weights
        # A group's Hessian is at most twice its diagonal, and usually near K / (K - 1) times.
        ridge = penalty.ridge[moving] + damping
        bounds = positive(columns**2 @ (mass * (1 - p)).T * (K / (K - 1)) + ridge)
        x, slopes, thresholds = theta[moving], gradient[moving], penalty.lasso[moving]
        length = (K + 1) * line + padded(bounds.size + MAX_LANES, np.float64)
        work = zeros(1, WORK_ROWS * length + SPARE, np.float64)[0]
        quadratic = FewRows(columns, p, mass, line, x, len(x), K, slopes, bounds, ridge, thresholds)
        self.has_settled = descend_rows(quadratic, _LIMITS * point.value, work, length) > 0

        scores, moves = work[: (K + 1) * line].reshape(K + 1, line), work[(K + 1) * line :]
        self._point, self._step = point, np.zeros(theta.shape)
        self._step[moving] = moves[: bounds.size].reshape(bounds.shape)
        if objective.basis.has_intercept:  # a proof needs its equations solved exactly
            slopes = gradient[-1] + np.einsum("ki,ki->k", mass, scores[:K] - scores[K])
            self._step[-1] -= np.linalg.solve(_pinned_hessian(p, mass), slopes)

    def direction(self, objective: Objective, point: Point) -> Array | None:
        return self._step if point is self._point else None

    def learn(self, before: Point, after: Point, length: float) -> None:
        """There is no next direction to learn for."""


def _pinned_hessian(p: Array, mass: Array) -> Array:
    """The intercepts', with the firmest class held still."""
    hessian = -mass @ p.T
    diagonal = hessian.ravel()[:: len(p) + 1]
    diagonal[:] = 0
    diagonal[:] = positive(-hessian.sum(axis=1)) * (1 + 1e-14)
    diagonal[diagonal.argmax()] *= 2
    return hessian
