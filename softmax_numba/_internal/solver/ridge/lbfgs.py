"""Search directions for a smooth objective: L-BFGS, starting from real curvature."""

import numpy as np

from ...core.algebra import combine, inner, plus, products
from ...types import Array
from .. import tuning
from ..directions import BuildContext, Directions
from ..objective import Objective, Point
from .curvature import Curvature

_CHEAP = 3  # iterations, that factorising the curvature with a new ridge is worth
_SIMILAR = 2.7  # a change in the ridge that is not worth losing the history for


def history_length(n_parameters: int) -> int:
    return tuning.HISTORY // 4 if n_parameters > tuning.LARGE_MODEL else tuning.HISTORY


class LBFGS(Directions):
    """The two-loop recursion in matrix form (Byrd, Nocedal and Schnabel, 1994).

    Let S hold the steps and Y the gradient's changes, as rows. Let H be the inverse of the first
    guess, times a scale, and R the upper triangle of S Y^T in order of age, with diagonal D. For a
    gradient g and a = R^-1 S g, the direction is

        -H g + (H Y^T) a - S^T R^-T (D a + Y H Y^T a - Y H g)

    Only H Y^T is kept of Y, so an iteration solves with H once and reads the history twice.
    """

    def __init__(self, curvature: Curvature, context: BuildContext) -> None:
        objective = context.objective
        iteration = objective.reading_work + objective.summary.pass_work + tuning.PYTHON_COST
        self._follows_ridge = curvature.refactorising_work < _CHEAP * iteration
        self._curvature = curvature
        self._start_with(objective.penalty.ridge + context.damping)
        self._move_to(context.point, curvature.inverse_times(context.point.gradient))

    def _start_with(self, ridge: Array) -> None:
        self._curvature.factorise(ridge)
        self._ridge = ridge.max()
        self._n_learned = 0
        self._scale = 1.0

    def resume(self, point: Point) -> None:
        # Along a path, the loss's curvature changes far less than the ridge does.
        ridge = point.penalty.ridge
        is_similar = self._ridge / _SIMILAR <= ridge.max() <= self._ridge * _SIMILAR
        if self._follows_ridge and not is_similar:
            self._start_with(ridge)
        self._move_to(point, self._curvature.inverse_times(point.gradient))

    def direction(self, objective: Objective, point: Point, is_fresh: bool) -> Array:
        if self._n_learned == 0:
            return -self._H_g
        count = min(self._n_learned, len(self._D))
        R_inverse = self._R_inverse[:count, :count]
        S_g = self._history_times_g[::2]
        Y_H_g = self._history_times_g[1::2]
        a = R_inverse @ S_g
        residual = self._D[:count] * a + self._scale * (self._Y_H_Y[:count, :count] @ a - Y_H_g)
        mix = np.empty(2 * count + 1)
        mix[0] = -self._scale
        mix[1::2] = -residual @ R_inverse
        mix[2::2] = self._scale * a
        return combine(mix, self._H_g, self._history[: 2 * count])

    def learn(self, before: Point, after: Point, length: float) -> None:
        if self._n_learned == 0:
            self._allocate(before.gradient)
        new = self._n_learned % len(self._D)  # the history is a ring
        s, H_y = self._history[2 * new : 2 * new + 2].reshape(2, *after.theta.shape)
        H_g = self._curvature.inverse_times(after.gradient)
        y = plus(after.gradient, -1, before.gradient)
        plus(after.theta, -1, before.theta, s)
        plus(H_g, -1, self._H_g, H_y)
        s_y = inner(s, y)
        y_H_y = inner(H_y, y)
        if not min(s_y, y_H_y) > 1e-30 * after.value:  # rounding error has spoilt the history
            self._n_learned = 0
            self._move_to(after, H_g)
            return

        self._n_learned += 1
        earlier = self._history_times_g
        self._move_to(after, H_g)
        # Products with y are the changes in the products with the gradient.
        history_times_y = self._history_times_g[: len(earlier)] - earlier
        n_earlier = len(earlier) // 2
        self._R_inverse[new] = 0
        self._R_inverse[:, new] = 0
        self._R_inverse[:, new] = self._R_inverse[:, :n_earlier] @ history_times_y[::2] / -s_y
        self._R_inverse[new, new] = 1 / s_y
        self._Y_H_Y[new, :n_earlier] = history_times_y[1::2]
        self._Y_H_Y[:n_earlier, new] = history_times_y[1::2]
        self._Y_H_Y[new, new] = y_H_y
        self._D[new] = s_y
        self._scale = s_y / y_H_y

    def _allocate(self, like: Array) -> None:
        length = history_length(like.size)
        self._history = np.empty((2 * length, like.size), like.dtype)  # each s, then its H y
        self._history_times_g = np.empty(0)
        self._R_inverse = np.zeros((length, length))
        self._Y_H_Y = np.zeros((length, length))  # here and in the history, H is not yet scaled
        self._D = np.zeros(length)

    def _move_to(self, point: Point, H_g: Array) -> None:
        self._H_g = H_g
        if self._n_learned:
            self._history_times_g = products(self._history[: 2 * self._n_learned], point.gradient)
