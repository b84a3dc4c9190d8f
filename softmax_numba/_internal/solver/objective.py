"""Loss plus penalty, over centred and scaled terms: its value, gradient and exact Hessian."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from ..jit.threads import cached_property
from ..rows import exact_hessian, partial_hessian
from ..rows.basis import Basis
from ..rows.exact_hessian import Entries, hessian_sums
from ..rows.pairs import hessian_by_pairs, n_pairs
from ..rows.rows import Data, Rows
from ..rows.summary import Summary
from ..types import Array
from . import tuning
from .penalty import Penalty

_LEAST_REFERENCE_CURVATURE = 1e-2  # as a share of the most that any class has
_LEAST_TERM_CURVATURE = 1e-8  # the same on any one term, where the penalty is negligible
_LARGE_UNITS = 1e-13  # a term's ridge, over the rows' weight
_NARROW_MODEL = 8000  # parameters; with more, a pass in float32 has its theta in float32 too
_SOFTMAX_COLUMNS = 25  # a pass's softmax costs about as much as this many columns


class HessianPlan(NamedTuple):
    job: Callable[..., tuple[Array, Array]]  # of (rows, basis, theta, entries)
    row_work: float  # for each row


def plan_dense_hessian(summary: Summary, size: int) -> HessianPlan:
    """Plan the Hessian on so many entries as a matrix product, which suits any rows."""
    # Half the matrix, the classes' own blocks once more, and three copies of the entries.
    work = size * (size * (1 + 1 / len(summary.class_weights)) / 2 + 3 * tuning.MEMORY_COST)
    return HessianPlan(hessian_sums, work)


def plan_hessian(summary: Summary, entries_a_term: Array, n_classes: int) -> HessianPlan:
    """Plan the Hessian on some entries of theta, which lie in `n_classes` of the classes."""
    plans = [plan_dense_hessian(summary, int(entries_a_term.sum()))]
    if summary.is_sparse:
        shares = stored_shares(summary, len(entries_a_term))
        # By pairs, every term in use has all the classes, wanted or not.
        used_shares = shares[entries_a_term > 0]
        if len(used_shares) * n_classes <= 1.5 * tuning.MAX_FACTOR_SIZE:
            plans.append(HessianPlan(hessian_by_pairs, _pairs_work(used_shares, n_classes)))
    return min(plans, key=attrgetter("row_work"))


def stored_shares(summary: Summary, n_terms: int) -> Array:
    """Return the share of the rows that store each term. They all store any intercept."""
    return np.append(summary.n_stored / summary.n_rows, 1.0)[:n_terms]


def _pairs_work(shares: Array, n_classes: int) -> float:
    """Pairs of terms that every row stores are a matrix product. Each other pair is a call."""
    run = n_pairs(n_classes)
    full_pairs = n_pairs(int(np.count_nonzero(shares == 1)))
    other_pairs = n_pairs(shares.sum()) - full_pairs
    return full_pairs * (2 * run + 20) + other_pairs * (5 * run + 100) + 30 * run + 500


_FLOAT32_SHIFT = 100  # in standard deviations: subtracting more would leave few digits
_FLOAT32_RANGE = 1e12  # weights and units within it cannot overflow or vanish


class Point(NamedTuple):
    """A theta, and an objective there."""

    theta: Array  # (terms, K)
    value: float
    gradient: Array  # of the loss and the ridge
    loss: float
    penalty: Penalty
    is_float32: bool  # the pass was, whatever the arrays are

    def loss_gradient(self) -> Array:
        """Return a new array: the gradient without the ridge's."""
        if self.penalty.has_ridge:
            return self.gradient - self.penalty.ridge * self.theta
        return self.gradient.copy()


class ReducedHessian(NamedTuple):
    """The loss's Hessian without one class, over [class, term] flattened."""

    theta: Array
    entries: Entries
    reference_class: int  # the one left out
    matrix: Array


class _WholeHessian(NamedTuple):
    theta: Array
    matrix: Array  # on every entry
    class_curvatures: Array


@dataclass
class Objective:
    data: Data
    summary: Summary
    basis: Basis
    penalty: Penalty
    # Hessians that are already summed. Each serves again only at an equal theta.
    _reduced: ReducedHessian | None = field(default=None, init=False, repr=False)
    _read_ahead: _WholeHessian | None = field(default=None, init=False, repr=False)
    _gram: Array | None = field(default=None, init=False, repr=False)
    # By the class that is left out. A small fit would spend a twentieth of its time listing them.
    _all_entries: dict[int, Entries] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def unpenalised(cls, data: Data, summary: Summary, fit_intercept: bool) -> Self:
        """Return the loss alone, over terms whose weighted mean square is about one."""
        can_shift = (summary.n_stored == summary.n_rows) & fit_intercept
        shift = np.where(can_shift, summary.centre, 0.0)
        size = np.hypot(np.sqrt(summary.spread / summary.weight), summary.mean - shift)
        # A power of two adds no rounding error. This one brings the size to between 0.7 and 1.4.
        _, size_exponent = np.frexp(0.7 * np.where(size > 1e-150, size, 1.0))
        scale = np.ldexp(1.0, -size_exponent)
        # A shift with few digits is the same in float32.
        fraction, shift_exponent = np.frexp(shift)
        short_shift = np.ldexp(fraction.astype(np.float32), shift_exponent, dtype=float)
        shift = np.where(np.abs(shift) < _FLOAT32_SHIFT * size, short_shift, shift)
        basis = Basis(shift, scale, fit_intercept)
        return cls(data, summary, basis, Penalty.of(np.zeros((basis.n_terms, 1))))

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Theta's: (terms, classes)."""
        return self.basis.n_terms, len(self.summary.class_weights)

    @property
    def is_convex(self) -> bool:
        """Whether an optimum can be proven. With Firth's term in the objective, it cannot."""
        return True

    @property
    def is_float32(self) -> bool:
        return self.basis.precision is np.float32

    @property
    def has_free_columns(self) -> bool:
        return self.penalty.has_free_columns(self.basis)

    @property
    def is_firmly_penalised(self) -> bool:
        """Whether no column's penalty is negligible. The gradient alone then bounds the gap."""
        penalties = (self.penalty.ridge + self.penalty.lasso)[: self.basis.n_columns]
        return bool(penalties.min(initial=np.inf) > tuning.NEGLIGIBLE * self.summary.weight)

    @property
    def reading_work(self) -> float:
        """What each pass spends on fetching rows that are not in memory."""
        return 0 if self.data.is_in_memory else tuning.READING_COST * self.summary.n_bytes

    @cached_property
    def reads_hessian_ahead(self) -> bool:
        """Whether the Hessian costs so little beside a reading of X that every reading takes it."""
        size = math.prod(self.shape)
        is_cheap = self.summary.n_rows * size**2 / 2 < self.reading_work
        return is_cheap and size <= tuning.SMALL_MODEL  # each partition sends its own

    def in_float32(self) -> Self | None:
        """Return the objective with passes in float32, about twice as fast, or None if unwise.

        That is safe where the penalty outweighs the curvature's rounding error.
        """
        basis = self.basis
        summary = self.summary
        least_work = tuning.FLOAT32_WORK if self.penalty.is_smooth else tuning.FLOAT32_LASSO_WORK
        if summary.pass_work < least_work or basis.n_columns == 0 or self.reads_hessian_ahead:
            return None
        magnitudes = np.append(basis.scale[basis.scale > 0], [summary.lightest, summary.weight])
        is_safe = (
            self.is_firmly_penalised
            and np.abs(basis.shift * basis.scale).max() < 2 * _FLOAT32_SHIFT
            and 1 / _FLOAT32_RANGE < magnitudes.min() <= magnitudes.max() < _FLOAT32_RANGE
            and self.penalty.ridge.max() < _FLOAT32_RANGE**2
        )
        return replace(self, basis=basis._replace(precision=np.float32)) if is_safe else None

    def with_penalty(self, penalty: Penalty) -> "Objective":
        return Objective(self.data, self.summary, self.basis, penalty)

    def without_columns(self, columns: Array) -> "Objective":
        """Return the objective with zeros for these columns' terms, so with no copy of X."""
        if len(columns) == 0:
            return self
        scale = self.basis.scale.copy()
        scale[columns] = 0
        return replace(self, basis=self.basis._replace(scale=scale))

    def restricted(self, terms: Array) -> Self:
        """Return the objective of these terms alone. They are sorted, and include any intercept."""
        columns = terms[terms < self.basis.n_columns]
        share = (len(columns) + _SOFTMAX_COLUMNS) / (self.basis.n_columns + _SOFTMAX_COLUMNS)
        summary = self.summary._replace(
            mean=self.summary.mean[columns],
            spread=self.summary.spread[columns],
            centre=self.summary.centre[columns],
            n_stored=self.summary.n_stored[columns],
            pass_work=share * self.summary.pass_work,
        )
        basis = self.basis.select(columns)
        return type(self)(self.data.columns(columns), summary, basis, self.penalty.select(terms))

    def start(self) -> Array:
        """Return the best theta without coefficients, if there is no offset."""
        theta = np.zeros(self.shape)
        if self.basis.has_intercept:
            log_weights = np.log(self.summary.class_weights)
            theta[-1] = log_weights - log_weights.mean()
        return theta

    def to_user_units(self, theta: Array) -> Array:
        """Return the coefficients of the user's columns, then a row of intercepts."""
        return self.basis.to_user_units(theta)

    def evaluate(self, theta: Array) -> Point:
        """Return the point at theta. It costs one pass."""
        theta = self._in_precision(theta)
        if self.reads_hessian_ahead:
            sums = self.data.total(exact_hessian.gradient_and_hessian, self.basis, theta)
            loss, gradient, matrix, class_curvatures = sums
            self._read_ahead = _WholeHessian(theta.copy(), matrix, class_curvatures)
        else:
            loss, gradient = self.data.total(Rows.loss_gradient, self.basis, theta)
        return self._penalised(theta, loss, gradient.astype(theta.dtype, copy=False))

    def point_at(self, start: Array | Point) -> Point:
        """Return the point at a theta, or at a point of another penalty, which costs no pass."""
        if not isinstance(start, Point):
            return self.evaluate(start)
        if start.is_float32 and not self.is_float32:
            return self.evaluate(start.theta)
        theta = self._in_precision(start.theta)
        return self._penalised(theta, start.loss, self._in_precision(start.loss_gradient()))

    def _in_precision(self, values: Array) -> Array:
        """Arithmetic on all but a small model waits on memory, so it is as narrow as the pass."""
        is_narrow = values.size > _NARROW_MODEL and self.is_float32 and self.penalty.is_smooth
        return np.ascontiguousarray(values, np.float32 if is_narrow else float)

    def recentre(self, point: Point) -> Point:
        """Return the point with the same probabilities and the least penalty. It costs no pass."""
        theta = self.penalty.recentre(point.theta)
        return self._penalised(theta, point.loss, point.loss_gradient())

    def _penalised(self, theta: Array, loss: float, gradient: Array) -> Point:
        """Make a point from the loss and its gradient, which becomes the point's own."""
        value = loss + self.penalty.add_to(gradient, theta)
        return Point(theta, value, gradient, loss, self.penalty, self.is_float32)

    def moments(self, theta: Array) -> Array:
        """Return the loss Hessian's entries (term, intercept) and (term, term), for each class."""
        return self.data.total(partial_hessian.moments, self.basis, theta)

    def hessian_plan(self, entries: Entries) -> HessianPlan:
        if not self.summary.is_sparse:
            return plan_dense_hessian(self.summary, len(entries.terms))
        entries_a_term = np.bincount(entries.terms, minlength=self.basis.n_terms)
        n_classes = np.count_nonzero(np.bincount(entries.classes))
        return plan_hessian(self.summary, entries_a_term, int(n_classes))

    def hessian_on(self, theta: Array, entries: Entries) -> tuple[Array, Array]:
        """Return the loss Hessian on some entries, and each class's curvature."""
        whole = self._read_ahead
        if whole is None or not np.array_equal(whole.theta, theta):
            return self.data.total(self.hessian_plan(entries).job, self.basis, theta, entries)
        places = entries.classes * len(theta) + entries.terms
        return whole.matrix[np.ix_(places, places)], whole.class_curvatures

    def reduced_hessian(self, theta: Array, is_chosen: Array | None = None) -> ReducedHessian:
        """Return the Hessian on all terms, or on those chosen. Do not modify its matrix.

        Adding one vector to every class changes nothing, so one class is left out: one with much
        curvature. A nearly separated class then keeps the digits of its own.
        """
        latest = self._reduced
        if latest is None:
            reference = int(self.summary.class_weights.argmax())
        elif is_chosen is None and np.array_equal(latest.theta, theta):
            return latest
        else:
            reference = latest.reference_class
        self._reduced = latest = None  # or it would take memory beside the new one
        entries = self._entries_without(reference, is_chosen)
        matrix, class_curvatures = self.hessian_on(theta, entries)
        better = self._best_reference(reference, matrix, class_curvatures, is_chosen)
        if better != reference:
            reference = better
            del matrix
            entries = self._entries_without(reference, is_chosen)
            matrix, _ = self.hessian_on(theta, entries)
        reduced = ReducedHessian(theta.copy(), entries, reference, matrix)
        if is_chosen is None:
            self._reduced = reduced
        return reduced

    def _best_reference(
        self, reference: int, matrix: Array, class_curvatures: Array, is_chosen: Array | None
    ) -> int:
        """Return the class to leave out, from the Hessian without the present one.

        The other classes can move together against only its curvature and the ridge. If theirs
        against each other is far more, rounding error hides that. So it is on a column whose huge
        values all lie in the other classes.
        """
        if class_curvatures[reference] < _LEAST_REFERENCE_CURVATURE * class_curvatures.max():
            return int(class_curvatures.argmax())
        n_moving = self.shape[1] - 1
        if n_moving == 1 or not self._has_large_units:
            return reference
        n_terms = len(matrix) // n_moving
        blocks = matrix.reshape(n_moving, n_terms, n_moving, n_terms)
        by_term = np.einsum("kjcj->kcj", blocks)
        of_others = np.einsum("kkj->kj", by_term)
        curvatures = np.insert(of_others, reference, by_term.sum(axis=(0, 1)), axis=0)
        curvatures += self.penalty.ridge[slice(None) if is_chosen is None else is_chosen, 0]
        # Each class's share of the most curvature, on its worst term.
        most = curvatures.max(axis=0)
        shares = (curvatures[:, most > 0] / most[most > 0]).min(axis=1, initial=1)
        is_far_better = shares[reference] < _LEAST_TERM_CURVATURE < shares.max() / 100
        return int(shares.argmax()) if is_far_better else reference

    @cached_property
    def _has_large_units(self) -> bool:
        """Whether a ridge is lost beside the curvature. A far weaker one is a fill value's.

        There no reference helps, since the classes' coefficients could not hold their differences.
        """
        shares = self.penalty.ridge / self.summary.weight
        return bool(((shares > _LARGE_UNITS**2) & (shares < _LARGE_UNITS)).any())

    def _entries_without(self, reference: int, is_chosen: Array | None) -> Entries:
        """Return the entries of all terms, or of those chosen, in every class but one."""
        if is_chosen is None and reference in self._all_entries:
            return self._all_entries[reference]
        is_moving = np.ones(self.shape, bool)
        is_moving[:, reference] = False
        if is_chosen is not None:
            is_moving[~is_chosen] = False
            return Entries.of(is_moving)
        self._all_entries[reference] = Entries.of(is_moving)
        return self._all_entries[reference]

    def hessian(self, theta: Array) -> Array:
        """Return the loss Hessian, indexed [class, term, class, term]."""
        d, K = theta.shape
        reduced = self.reduced_hessian(theta)
        blocks = reduced.matrix.reshape(K - 1, d, K - 1, d)
        for axis in (0, 2):  # each row and column of blocks adds up to zero
            missing = -blocks.sum(axis, keepdims=True)
            blocks = np.insert(blocks, [reduced.reference_class], missing, axis)
        return blocks

    def gram(self) -> Array:
        """Return the weighted sum of x x^T. Do not modify it."""
        if self._gram is None:
            plan = plan_hessian(self.summary, np.ones(self.shape[0], int), n_classes=1)
            self._gram = self.data.total(exact_hessian.gram, self.basis, plan.job)
        return self._gram
