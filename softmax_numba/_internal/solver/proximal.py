"""Directions for a lasso too large for its whole Hessian: L-BFGS around a proximal step.

The two-loop recursion (Nocedal, 1980) solves once with a first guess at the curvature. Here that
solve is a proximal step, so it finds the zeros. The loops then correct the active entries, those
that are nonzero or free, and none may pass through zero (Andrew and Gao, 2007).
"""

from collections import deque
from itertools import pairwise

import numpy as np

from ..machine.threads import for_each
from ..plain.coordinates import Couplings, SparseQuadratic, descend_coordinates
from ..types import Array
from . import tuning
from .curvature import positive, sample_size
from .lbfgs import history_length
from .line_search import Move
from .objective import Objective, Point
from .support import Site, Support


class ProximalLBFGS:
    """The first guess is a block for each class, on the support, or else only their diagonals."""

    def __init__(self, site: Site, has_blocks: bool) -> None:
        objective, point, near, damping = site
        assert near is not None
        (d, K), penalty, summary = point.theta.shape, objective.penalty, objective.summary
        # A term that most classes use may need to shift in all of them.
        self._is_common = 2 * np.count_nonzero(near.is_chosen, axis=1) > K
        support = Support.of(near.is_chosen | self._is_common[:, None], penalty.grouped)
        self._support, self._terms, self._point = support, support.entries.terms, point
        n_rows, added = has_blocks * sample_size(d // 2), penalty.ridge + damping
        couplings, own, whole = objective.support_blocks(point.theta, support.entries, n_rows)
        if K == 2:  # both classes move
            couplings[0][:] *= 2
            own = 2 * own
        self._couplings = Couplings(*couplings)
        self._diagonal, self._whole = positive(own + added.take(self._terms)), whole + added
        # A term's mean square is one, so the fewer values it stores, the larger they are.
        sizes = np.sqrt(summary.n_rows / np.maximum(summary.n_stored, 1))
        self._sizes = np.append(sizes, np.ones(d - len(sizes)))
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=history_length(len(own)))
        self._scale = 1.0

    def direction(self, objective: Objective, point: Point) -> Array | None:
        support = self._support
        penalty = objective.penalty
        self._thresholds = penalty.lasso.take(self._terms)
        direction = self._direction(objective, point, with_shifts=True)
        gain = -Move.along(direction, objective, point).slope
        if gain <= 0:
            # Stopping entries at zero can turn the corrections uphill. The proximal step alone
            # lowers a convex model of the objective, so it always leads down.
            self._pairs.clear()
            direction = self._direction(objective, point, with_shifts=False)
            gain = -Move.along(direction, objective, point).slope
        # Entries outside the support can wait, until they have more to gain than those inside.
        excess = np.maximum(support.pulls_outside(point) - 1, 0) * penalty.lasso
        least = excess * self._sizes[:, None] / tuning.LONGEST_STEP
        waiting = np.vdot(excess, excess / positive(np.maximum(self._whole, least))) / support.width
        return None if waiting > gain and point is not self._point else direction

    def learn(self, before: Point, after: Point, length: float) -> None:
        cells, diagonal = self._support.cells, self._damped
        old, new = before.theta.take(cells), after.theta.take(cells)
        step, change = length * self._move, after.gradient.take(cells) - before.gradient.take(cells)
        is_active = self._is_active(new)
        if self._support.width > 1:  # a norm bends across its own direction
            change += (
                self._thresholds * (self._signs(new) - self._signs(old)) * self._is_active(old)
            )
            diagonal = diagonal + self._thresholds / positive(self._lengths(new))
        pairs = [*self._pairs] if length > tuning.OVERSHOOT else []
        pairs.append((step, change * is_active, step @ change))
        # A pair forgets the entries that have reached zero, or goes if they were most of it.
        zeros = np.flatnonzero(~is_active & (step != 0))
        self._pairs.clear()
        for step, change, earlier in pairs:
            step[zeros] = change[zeros] = 0
            if (product := step @ change) > max(earlier / 2, 1e-30 * after.value):
                self._pairs.append((step, change, product))
        if product > 0 and not len(self._couplings.values):  # a diagonal overshoots
            self._scale = min(1.0, product / (change @ (change / diagonal)))

    def _direction(self, objective: Objective, point: Point, with_shifts: bool) -> Array:
        cells = self._support.cells
        x = point.theta.take(cells)
        self._move = self._two_loops(x, point.gradient.take(cells), with_shifts)
        direction = self._support.unpack(self._move)
        common = self._is_common
        target = point.theta[common] + direction[common]
        direction[common] += objective.penalty.select(common).recentre(target) - target
        return direction

    def _two_loops(self, x: Array, gradient: Array, with_shifts: bool) -> Array:
        is_active, thresholds = self._is_active(x), self._thresholds
        slopes = (gradient + thresholds * self._signs(x)) * is_active
        # An entry with little curvature for its slope would leap to where there is much more.
        steepness = np.where(is_active, self._lengths(slopes), self._lengths(gradient) - thresholds)
        least = steepness * self._sizes.take(self._terms) / self._support.width**0.5
        self._damped = np.maximum(self._diagonal, least / tuning.LONGEST_STEP)

        left, shares = slopes.copy(), []
        for step, change, product in reversed(self._pairs):
            shares.append(step @ left / product)
            left -= shares[-1] * change
        target = self._proximal_step(x, gradient + (left - slopes))
        is_active &= self._is_active(target)
        move = target - x
        if with_shifts:
            move += self._shifts(left, is_active, target)
        for step, change, product in self._pairs:
            move -= (shares.pop() + change @ move / product) * step
        has_crossed = (self._summed((x + move) * target) < 0) & (thresholds > 0)
        return np.where(is_active, np.where(has_crossed, -x, move), target - x)

    def _proximal_step(self, x: Array, gradient: Array) -> Array:
        width = self._support.width
        quadratic = SparseQuadratic(
            diagonal=self._damped,
            couplings=self._couplings,
            n_groups=len(x) // width,
            x=x.copy(),
            slopes=gradient * self._scale,
            thresholds=self._thresholds * self._scale,
        )
        # The classes can be solved apart, unless groups join them.
        starts = self._support.entries.layout.starts.tolist()
        runs = list(pairwise(starts if width == 1 else starts[:2]))

        def descend(run: tuple[int, int]) -> None:
            descend_coordinates(quadratic, *run, tuning.SWEEPS, np.empty((2, width)))

        for_each(descend, runs, work=len(self._couplings.values))
        return quadratic.x

    def _shifts(self, slopes: Array, is_active: Array, target: Array) -> Array:
        """A term's active entries can move together against only the other classes' curvature.

        No block sees that. This is Sherman and Morrison's correction for it, a term at a time.
        """
        terms, d = self._terms, len(self._whole)
        active = np.bincount(terms, self._whole.take(self._support.cells) * is_active, d)
        others, slope = self._whole.sum(axis=1) - active, np.bincount(terms, slopes * is_active, d)
        softness = 1 / positive(np.maximum(others, np.abs(slope) * self._sizes)) - 1 / positive(
            active
        )
        is_soft = (softness > 0) & (others > 1e-6 * active)  # else there are no other classes
        shifts = -self._scale * slope * softness * is_soft
        # A shift ends where its first entry reaches zero. If the others went on without that
        # entry, they would meet the curvature that moving together avoids.
        nears_zero = is_active & (self._thresholds > 0) & (shifts.take(terms) * target < 0)
        lengths = np.abs(shifts)
        np.minimum.at(lengths, terms[nears_zero], np.abs(target[nears_zero]))
        return np.copysign(lengths, shifts).take(terms)

    def _is_active(self, x: Array) -> Array:
        return (self._lengths(x) > 0) | (self._thresholds == 0)

    def _summed(self, values: Array) -> Array:
        """For each entry, the sum over its group."""
        width = self._support.width
        return values if width == 1 else np.tile(values.reshape(width, -1).sum(axis=0), width)

    def _lengths(self, x: Array) -> Array:
        return np.sqrt(self._summed(x * x))

    def _signs(self, x: Array) -> Array:
        return x / positive(self._lengths(x))
