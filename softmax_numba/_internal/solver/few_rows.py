"""Newton directions for a grouped lasso on few rows, with a Hessian that is never formed."""

import numpy as np

from ..data.rows import Rows
from ..plain.few_rows import MEMORY, FewRows, History, descend_rows
from ..types import Array
from .curvature import positive
from .directions import BuildContext, Directions
from .objective import Objective, Point

# Both are shares of the objective.
_LARGE_GAIN = 1e-6  # a step that gains more is not the last, so it need not be exact
_LEAST_GAIN = 1e-16  # the last step must settle to this, for a proof to succeed


class FewRowsNewton(Directions):
    """One direction, at the point where it is built. Only the intercept may be free."""

    def __init__(self, context: BuildContext) -> None:
        assert context.support is not None
        point = context.point
        is_moving = context.support.is_chosen[:, 0]
        quadratic = _quadratic(context, is_moving)
        K, n_rows = quadratic.p.shape
        n_entries = quadratic.x.size
        state = np.zeros(n_entries + (K + 1) * n_rows)
        history = History(
            results=np.empty((MEMORY, len(state))),
            changes=np.empty((MEMORY, n_entries)),
            gram=np.zeros((MEMORY, MEMORY)),
            factor=np.empty((MEMORY, MEMORY)),
            shares=np.empty(MEMORY),
            mixed=np.empty(len(state)),
        )
        self.has_settled = descend_rows(
            quadratic, state, history, _LARGE_GAIN * point.value, _LEAST_GAIN * point.value
        )

        step = np.zeros(point.theta.shape)
        step[is_moving] = state[:n_entries].reshape(quadratic.x.shape)
        if context.objective.basis.has_intercept:  # a proof needs its equations solved exactly
            scores = state[n_entries:].reshape(K + 1, n_rows)
            deviations = scores[:K] - scores[K]
            slopes = point.gradient[-1] + np.einsum("ki,ki->k", quadratic.weighted_p, deviations)
            step[-1] -= np.linalg.solve(_intercepts_hessian(quadratic), slopes)
        self._step = step

    def direction(self, objective: Objective, point: Point, is_fresh: bool) -> Array | None:
        return self._step if is_fresh else None


def _quadratic(context: BuildContext, is_moving: Array) -> FewRows:
    point = context.point
    rows = context.objective.data
    assert isinstance(rows, Rows)
    K = point.theta.shape[1]
    all_terms = context.objective.basis.terms(rows.X)
    probabilities = rows.passes(context.objective.basis).probabilities(
        point.theta, 0, len(all_terms)
    )
    terms = np.ascontiguousarray(all_terms.T[is_moving])
    p = np.ascontiguousarray(probabilities.T)
    weighted_p = p * rows.weights
    ridge = point.penalty.ridge[is_moving] + context.damping
    # A group's Hessian is at most twice its diagonal, and usually near K / (K - 1) times.
    diagonal = terms**2 @ (weighted_p * (1 - p)).T
    return FewRows(
        terms=terms,
        p=p,
        weighted_p=weighted_p,
        x=point.theta[is_moving],
        slopes=point.gradient[is_moving],
        bounds=positive(diagonal * (K / (K - 1)) + ridge),
        ridge=ridge.ravel(),
        thresholds=point.penalty.lasso[is_moving].ravel(),
    )


def _intercepts_hessian(quadratic: FewRows) -> Array:
    """With the class of most curvature pinned, since all may shift together at no cost."""
    hessian = -quadratic.weighted_p @ quadratic.p.T
    diagonal = np.einsum("kk->k", hessian)
    diagonal[:] = 0  # each row adds up to zero, and p - p^2 would lose digits
    diagonal[:] = positive(-hessian.sum(axis=1)) * (1 + 1e-14)
    diagonal[diagonal.argmax()] *= 2
    return hessian
