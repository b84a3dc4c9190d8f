"""Directions for a lasso too large for its whole Hessian: L-BFGS around a proximal step.

The two-loop recursion (Nocedal, 1980) solves once with a first guess at the curvature. Here that
solve is a proximal step, so it finds the zeros. The loops then correct the active entries, those
that are nonzero or free, and none may pass through zero (Andrew and Gao, 2007).
The proximal step is found by coordinate descent (Tseng and Yun, 2009).

Vectors are packed: they have a value for each entry of the support.
"""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...jit.compile import helper, kernel
from ...jit.signatures import GivenIndices, Grid, Positions, ShortVector, Vector
from ...jit.threads import for_each
from ...rows.exact_hessian import Entries
from ...rows.passes import given
from ...rows.sparse_blocks import support_blocks
from ...types import Array
from .. import tuning
from ..directions import BuildContext, Directions
from ..line_search import Move
from ..objective import Objective, Point
from ..ridge.curvature import moving_together, positive, sample_size
from ..ridge.lbfgs import history_length
from .shrink import shrink
from .support import Support

_SETTLED = 1e-2  # the share of the gain that may be left


class Couplings(NamedTuple):
    """A symmetric matrix in sorted CSR form. Its diagonal is not used."""

    values: ShortVector
    indices: GivenIndices
    indptr: Positions


class SparseQuadratic(NamedTuple):
    """As `Quadratic`: group g holds the entries g, g + n_groups, ..."""

    diagonal: Vector
    couplings: Couplings
    n_groups: int
    x: Vector
    slopes: Vector  # of the smooth part, at x
    thresholds: Vector


@helper
def _add_row(slopes: Vector, factor: float, couplings: Couplings, row: int) -> None:
    """slopes += factor * that row of the couplings."""
    values = couplings.values[couplings.indptr[row] : couplings.indptr[row + 1]]
    columns = couplings.indices[couplings.indptr[row] :]
    count = len(values)
    if count > 0 and columns[count - 1] - columns[0] < count:  # no gaps, so vectors can be used
        run = slopes[columns[0] :]
        for b in range(count):
            run[b] += factor * values[b]
    else:
        for b in range(count):
            slopes[columns[b]] += factor * values[b]


@kernel
def descend_coordinates(q: SparseQuadratic, first: int, stop: int, sweeps: int, work: Grid) -> None:
    """Minimise over one group at a time, from `first` to `stop`. `work` is (2, a group's width)."""
    values = work[0]
    curvatures = work[1]
    total_gain = 0.0
    last_gain = 0.0
    for sweep in range(sweeps):
        gain = 0.0
        for group in range(first, stop):
            square = 0.0
            for k in range(len(values)):
                a = group + k * q.n_groups
                square += q.x[a] * q.x[a]
                values[k] = q.diagonal[a] * q.x[a] - q.slopes[a]
                curvatures[k] = q.diagonal[a]
            shrink(values, curvatures, q.thresholds[group], math.sqrt(square))
            for k in range(len(values)):
                a = group + k * q.n_groups
                change = values[k] - q.x[a]
                if change != 0:
                    q.x[a] = values[k]
                    gain += q.diagonal[a] * change * change
                    own_slope = q.slopes[a] + q.diagonal[a] * change
                    _add_row(q.slopes, change, q.couplings, a)
                    q.slopes[a] = own_slope
        total_gain += gain
        if gain <= 1e-9 * total_gain:
            break
        # If gains go on shrinking at this rate, gain * rate / (1 - rate) is left.
        rate = gain / last_gain if sweep > 0 else 1.0
        if gain * rate <= _SETTLED * (1 - rate) * total_gain:
            break
        last_gain = gain


class _Pair(NamedTuple):
    """One step of the history."""

    step: Array
    change: Array  # in the slopes
    curvature: float  # step . change


class _FirstGuess(NamedTuple):
    """The loss's curvature within each class."""

    couplings: Couplings  # between the support's entries
    own: Array  # the diagonal that goes with those
    diagonal: Array  # the true one, shaped like theta


def _first_guess(
    objective: Objective, theta: Array, entries: Entries, has_blocks: bool
) -> _FirstGuess:
    both = moving_together(theta)
    if not has_blocks:
        diagonal = objective.moments(theta)[1].astype(float)
        starts = np.zeros(len(entries.terms) + 1, np.intp)
        nothing = Couplings(np.empty(0, np.float32), given(np.empty(0, np.uint32)), starts)
        return _FirstGuess(nothing, both * diagonal[entries.terms, entries.classes], diagonal)
    share = sample_size(len(theta) // 2) / objective.summary.n_rows
    job = support_blocks
    matrix, diagonal = objective.data.total(job, objective.basis, theta, entries, share)
    couplings = Couplings(
        values=both * matrix.data.astype(np.float32),
        indices=given(matrix.indices.astype(np.uint32)),
        indptr=matrix.indptr.astype(np.intp),
    )
    own = np.maximum(matrix.diagonal(), diagonal[entries.terms, entries.classes], dtype=float)
    return _FirstGuess(couplings, both * own, diagonal.astype(float))


class ProximalLBFGS(Directions):
    """The first guess is a block for each class, on the support, or else only their diagonals."""

    def __init__(self, context: BuildContext, has_blocks: bool) -> None:
        objective, point, near, damping = context
        assert near is not None
        d, K = point.theta.shape
        # A term that most classes use may need to shift in all of them.
        self._is_common = 2 * np.count_nonzero(near.is_chosen, axis=1) > K
        is_chosen = near.is_chosen | self._is_common[:, None]
        self._support = Support.of(is_chosen, objective.penalty.grouped)
        self._terms = self._support.entries.terms

        guess = _first_guess(objective, point.theta, self._support.entries, has_blocks)
        ridge = objective.penalty.ridge + damping
        self._couplings = guess.couplings
        self._own_curvatures = positive(guess.own + ridge.take(self._terms))
        self._diagonal = guess.diagonal + ridge
        # A term's mean square is one, so the fewer values it stores, the larger they are.
        sizes = np.sqrt(objective.summary.n_rows / np.maximum(objective.summary.n_stored, 1))
        self._value_sizes = np.append(sizes, np.ones(d - len(sizes)))
        self._pairs: deque[_Pair] = deque(maxlen=history_length(len(self._terms)))
        self._scale = 1.0  # of the proximal step

    def direction(self, objective: Objective, point: Point, is_fresh: bool) -> Array | None:
        self._thresholds = objective.penalty.lasso.take(self._terms)
        direction = self._direction(objective, point, with_shifts=True)
        gain = -Move.along(direction, objective, point).slope
        if gain <= 0:
            # Stopping entries at zero can turn the corrections uphill. The proximal step alone
            # lowers a convex model of the objective, so it always leads down.
            self._pairs.clear()
            direction = self._direction(objective, point, with_shifts=False)
            gain = -Move.along(direction, objective, point).slope
        # Entries outside the support can wait, until they have more to gain than those inside.
        if not is_fresh and self._gain_outside(point) > gain:
            return None
        return direction

    def learn(self, before: Point, after: Point, length: float) -> None:
        cells = self._support.cells
        old = before.theta.take(cells)
        new = after.theta.take(cells)
        step = length * self._move
        change = after.gradient.take(cells) - before.gradient.take(cells)
        curvatures = self._damped_curvatures
        if self._support.width > 1:  # a group's norm curves across its own direction
            turn = self._signs(new) - self._signs(old)
            change += self._thresholds * turn * self._is_active(old)
            curvatures = curvatures + self._thresholds / positive(self._norms(new))

        is_active = self._is_active(new)
        pairs = list(self._pairs) if length > tuning.OVERSHOOT else []
        pairs.append(_Pair(step, change * is_active, step @ change))
        # A pair forgets the entries that have reached zero, or goes if they were most of it.
        zeroed = np.flatnonzero(~is_active & (step != 0))
        self._pairs.clear()
        for pair in pairs:
            pair.step[zeroed] = 0
            pair.change[zeroed] = 0
            left = float(pair.step @ pair.change)
            if left > max(pair.curvature / 2, 1e-30 * after.value):
                self._pairs.append(pair._replace(curvature=left))

        if not len(self._couplings.values):  # a diagonal overshoots, so scale it as L-BFGS does
            step, change, _ = pairs[-1]
            if step @ change > 0:
                self._scale = min(1.0, step @ change / (change @ (change / curvatures)))

    def _direction(self, objective: Objective, point: Point, with_shifts: bool) -> Array:
        cells = self._support.cells
        x = point.theta.take(cells)
        self._move = self._two_loops(x, point.gradient.take(cells), with_shifts)
        direction = self._support.unpack(self._move)
        common = self._is_common
        target = point.theta[common] + direction[common]
        direction[common] += objective.penalty.select(common).recentre(target) - target
        return direction

    def _gain_outside(self, point: Point) -> float:
        """Return about what the entries outside the support would gain by moving."""
        excess = np.maximum(self._support.kkt_ratios_outside(point) - 1, 0) * point.penalty.lasso
        least_curvatures = excess * self._value_sizes[:, None] / tuning.LONGEST_STEP
        moves = excess / positive(np.maximum(self._diagonal, least_curvatures))
        return float(np.vdot(excess, moves)) / self._support.width

    def _two_loops(self, x: Array, gradient: Array, with_shifts: bool) -> Array:
        thresholds = self._thresholds
        is_active = self._is_active(x)
        slopes = (gradient + thresholds * self._signs(x)) * is_active
        # An entry with little curvature for its slope would leap to where there is much more.
        steepness = np.where(is_active, self._norms(slopes), self._norms(gradient) - thresholds)
        score_slopes = steepness * self._value_sizes.take(self._terms) / self._support.width**0.5
        least_curvatures = score_slopes / tuning.LONGEST_STEP
        self._damped_curvatures = np.maximum(self._own_curvatures, least_curvatures)

        # 1. From newest to oldest, take out the part of the slopes that each pair accounts for.
        left = slopes.copy()
        shares = []
        for pair in reversed(self._pairs):
            shares.append(pair.step @ left / pair.curvature)
            left -= shares[-1] * pair.change
        # 2. Solve for what is left with the first guess.
        target = self._proximal_step(x, gradient + (left - slopes))
        is_active &= self._is_active(target)
        move = target - x
        if with_shifts:
            move += self._shifts(left, is_active, target)
        # 3. From oldest to newest, put in each pair's own step.
        for pair in self._pairs:
            move -= (shares.pop() + pair.change @ move / pair.curvature) * pair.step

        has_crossed = (self._group_sums((x + move) * target) < 0) & (thresholds > 0)
        move = np.where(has_crossed, -x, move)
        return np.where(is_active, move, target - x)

    def _proximal_step(self, x: Array, gradient: Array) -> Array:
        """Return about the minimiser of the first guess's quadratic, plus the lasso."""
        width = self._support.width
        quadratic = SparseQuadratic(
            diagonal=self._damped_curvatures,
            couplings=self._couplings,
            n_groups=len(x) // width,
            x=x.copy(),
            slopes=gradient * self._scale,
            thresholds=self._thresholds * self._scale,
        )
        # The classes can be solved apart, unless groups join them.
        starts = self._support.entries.starts.tolist()
        runs = list(pairwise(starts if width == 1 else starts[:2]))

        def descend(run: tuple[int, int]) -> None:
            descend_coordinates(quadratic, *run, tuning.SWEEPS, np.empty((2, width)))

        for_each(descend, runs, work=len(self._couplings.values))
        return quadratic.x

    def _shifts(self, slopes: Array, is_active: Array, target: Array) -> Array:
        """Return a move that is the same for all of a term's active entries.

        They can move together against only the other classes' curvature, which no block sees. This
        is Sherman and Morrison's correction for that, a term at a time.
        """
        terms = self._terms
        d = len(self._diagonal)
        of_active = np.bincount(terms, self._diagonal.take(self._support.cells) * is_active, d)
        of_others = self._diagonal.sum(axis=1) - of_active
        term_slopes = np.bincount(terms, slopes * is_active, d)
        met = np.maximum(of_others, np.abs(term_slopes) * self._value_sizes)
        extra_inverse = 1 / positive(met) - 1 / positive(of_active)
        has_other_classes = of_others > 1e-6 * of_active
        shifts = -self._scale * term_slopes * np.maximum(extra_inverse, 0) * has_other_classes
        # A shift ends where its first entry reaches zero. If the others went on without that
        # entry, they would meet the curvature that moving together avoids.
        nears_zero = is_active & (self._thresholds > 0) & (shifts.take(terms) * target < 0)
        lengths = np.abs(shifts)
        np.minimum.at(lengths, terms[nears_zero], np.abs(target[nears_zero]))
        return np.copysign(lengths, shifts).take(terms)

    def _is_active(self, x: Array) -> Array:
        return (self._norms(x) > 0) | (self._thresholds == 0)

    def _group_sums(self, values: Array) -> Array:
        """Return, for each entry, the sum over its group."""
        width = self._support.width
        return values if width == 1 else np.tile(values.reshape(width, -1).sum(axis=0), width)

    def _norms(self, x: Array) -> Array:
        return np.sqrt(self._group_sums(x * x))

    def _signs(self, x: Array) -> Array:
        return x / positive(self._norms(x))
