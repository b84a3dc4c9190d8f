"""A last resort for a lasso on nearly dependent columns, which cannot be mixed as a ridge's can.

The Hessian is A^T A, where A has a row for each row of X and class. A's QR factorisation gives R
with R^T R the same, but with twice the digits. The active-set method then works on R alone.
"""

from dataclasses import replace

import numpy as np

from ...jit.threads import interruptibly
from ...rows.rows import Rows
from ...types import Array
from ..directions import BuildContext, Directions
from ..methods import ACTIVE_SET
from ..objective import Objective, Point
from ..ridge.curvature import moving_together

_RISE = 1e-26  # of the diagonal; rounding error would make exactly dependent entries' R singular
_TIE = 1 + 1e-9  # a slope this near its threshold is level with it


class SquareRootNewton(Directions):
    """One proximal Newton direction, at the point where it is built, for an ungrouped lasso."""

    def __init__(self, context: BuildContext) -> None:
        _, point, support, _ = context
        assert support is not None
        x = point.theta.take(support.cells)
        slopes = point.gradient.take(support.cells)
        thresholds = point.penalty.lasso.take(support.entries.terms)
        move = interruptibly(lambda: _minimise(_square_root(context), x, slopes, thresholds))
        self._step = support.unpack(move)

    def direction(self, objective: Objective, point: Point, is_fresh: bool) -> Array | None:
        return self._step if is_fresh else None


# It stands in for the exact Hessian when `fallbacks.py` asks, and is never chosen by its cost.
SQUARE_ROOT = replace(ACTIVE_SET, name="square root of the Hessian", build=SquareRootNewton)


def _square_root(context: BuildContext) -> Array:
    """Return R, where R^T R is the Hessian on the support, with its ridge."""
    from scipy.special import softmax

    objective, point, support, damping = context
    assert support is not None
    assert isinstance(objective.data, Rows)
    terms = support.entries.terms
    classes = support.entries.classes
    K = objective.shape[1]
    R = np.empty((0, len(terms)))
    for slab in objective.data.slabs(objective.basis, point.theta, K * len(terms)):
        # diag(p) - p p^T = B^T B, where B[c, k] = sqrt(p_c) (1{c = k} - p_k).
        p = softmax(slab.scores, axis=1)
        roots = np.sqrt(moving_together(point.theta) * slab.weights[:, None] * p)
        B = roots[:, :, None] * (np.eye(K)[:, classes] - p[:, None, classes])
        A = (B * slab.terms[:, None, terms]).reshape(-1, len(terms))
        R = _triangle(np.vstack([R, A]))
    diagonal = (R * R).sum(axis=0)
    added = _RISE * diagonal + objective.penalty.ridge.take(terms) + damping
    if K > 2:  # a free term may shift in every class at no cost, until one class is pinned
        heaviest = objective.summary.class_weights.argmax()
        added += diagonal * (objective.penalty.is_free[terms] & (classes == heaviest))
    return _triangle(np.vstack([R, np.diag(np.sqrt(added))]))


def _triangle(matrix: Array) -> Array:
    """Return the R of a QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, "r"))


def _minimise(R: Array, x: Array, first_slopes: Array, thresholds: Array) -> Array:
    """Return the move m that minimises first_slopes . m + |R m|^2 / 2 + thresholds . |x + m|."""
    from scipy.linalg import cho_solve

    move = np.zeros(len(x))
    signs = np.where(thresholds == 0, 1.0, np.sign(x))  # zero for an entry that is held at zero
    slopes = first_slopes
    for _ in range(10 * len(x)):
        # Newton's step on the active entries, as far as the first that reaches zero.
        active = np.flatnonzero(signs)
        step = np.zeros(len(x))
        if len(active):
            wanted = -(slopes + signs * thresholds)[active]
            step[active] = cho_solve((_triangle(R[:, active]), False), wanted, check_finite=False)
        nears_zero = (signs * step < 0) & (thresholds > 0)
        lengths = np.full(len(x), np.inf)
        lengths[nears_zero] = -(x + move)[nears_zero] / step[nears_zero]
        blocking = lengths.argmin()
        move += min(lengths[blocking], 1.0) * step
        is_blocked = lengths[blocking] < 1
        if is_blocked:
            move[blocking] = -x[blocking]
            signs[blocking] = 0
        slopes = first_slopes + R.T @ (R @ move)
        if is_blocked:
            continue
        # Let in the entry that is furthest beyond its threshold, if any is.
        excess = np.where(signs == 0, np.abs(slopes) - _TIE * thresholds, 0.0)
        if not excess.max() > 0:
            break
        signs[excess.argmax()] = -np.sign(slopes[excess.argmax()])
    return move
