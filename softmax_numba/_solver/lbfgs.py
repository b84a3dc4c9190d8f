"""Search directions for a smooth objective: L-BFGS, starting from real curvature."""

import numpy as np

from .._types import Array
from .curvature import Curvature
from .objective import Objective, Point

_SMALL = 200_000  # parameters; past this, the history is short and in float32 to spare bandwidth


class LBFGS:
    """The two-loop recursion in matrix form (Byrd, Nocedal and Schnabel, 1994).

    With steps S and gradient changes Y, R is the upper triangle of S Y^T in order of age.
    The history is a ring, and an empty place in it is all zeros.
    """

    is_full = False  # the ring never fills

    def __init__(self, objective: Objective, curvature: Curvature) -> None:
        size = objective.shape[0] * objective.shape[1]
        length, dtype = (20, np.float64) if size <= _SMALL else (5, np.float32)
        self._steps, self._changes = np.zeros((2, length, size), dtype)
        self._inverse = np.zeros((length, length))  # of R
        self._products = np.zeros(length)  # the diagonal of R
        self._count = 0
        self._scale = 1.0
        self._curvature = curvature
        curvature.factorise(objective.penalty.ridge)

    def direction(self, objective: Objective, point: Point) -> Array:
        if self._count == 0:
            return -self._curvature.solve(point.gradient)
        used, shape = min(self._count, len(self._products)), point.theta.shape
        S, Y, inverse = self._steps[:used], self._changes[:used], self._inverse[:used, :used]
        gradient = point.gradient.ravel().astype(S.dtype, copy=False)
        alpha = inverse @ (S @ gradient)
        remainder = alpha.astype(S.dtype) @ Y
        remainder -= gradient
        step = self._curvature.solve(remainder.reshape(shape)).ravel().astype(S.dtype, copy=False)
        step *= self._scale
        beta = (self._products[:used] * alpha + Y @ step) @ inverse
        step -= beta.astype(S.dtype) @ S
        return step.reshape(shape).astype(float, copy=False)

    def learn(self, objective: Objective, before: Point, after: Point) -> None:
        step, change = np.empty((2, *after.theta.shape), self._steps.dtype)
        np.subtract(after.theta, before.theta, out=step)
        np.subtract(after.gradient, before.gradient, out=change)
        product = float(np.vdot(step, change))
        if not product > 1e-30:
            return
        self._scale = product / float(np.vdot(change, self._curvature.solve(change)))
        new = self._count % len(self._products)
        self._count += 1
        self._steps[new], self._changes[new] = step.ravel(), change.ravel()
        self._products[new] = product
        self._inverse[new] = self._inverse[:, new] = 0
        used = min(self._count, len(self._products))
        products = self._steps[:used] @ self._changes[new]
        self._inverse[:, new] = self._inverse[:, :used] @ products / -product
        self._inverse[new, new] = 1 / product
