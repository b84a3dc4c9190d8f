"""Loss plus penalty, over centred and scaled terms."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..data import curvature
from ..data.basis import Basis
from ..data.curvature import Entries
from ..data.pairs import half, hessian_by_pairs
from ..data.rows import Data, Rows
from ..data.summary import Summary
from ..types import Array
from . import tuning
from .penalty import Penalty

_FLOAT32_SHIFT = 100  # in standard deviations: subtracting more would leave few digits
_FLOAT32_RANGE = 1e12  # weights and units within it cannot overflow or vanish
BB = 1e6
_FIRM = 1e-2  # the still class has at least this share of the firmest class's curvature
_FIXED_COLUMNS = 25  # a pass's softmax costs about as much as this many columns


class Point(NamedTuple):
    theta: Array  # (terms, K)
    value: float
    gradient: Array  # of the loss and the ridge
    loss: float
    penalty: Penalty


class Reduced(NamedTuple):
    """The loss's Hessian with one class held still, over [class, term] flattened."""

    theta: Array
    entries: Entries
    still: int
    matrix: Array  # with padded rows


@dataclass
class Objective:
    data: Data
    summary: Summary
    basis: Basis
    penalty: Penalty
    _latest: Reduced | None = field(default=None, init=False, repr=False)
    _ahead: tuple[Array, ...] = field(default=(), init=False, repr=False)  # theta, and its Hessian

    @classmethod
    def unpenalised(cls, data: Data, summary: Summary, fit_intercept: bool) -> Self:
        """The loss alone, over terms whose weighted mean square is about one."""
        shift = np.where((summary.n_stored == summary.n_rows) & fit_intercept, summary.centre, 0.0)
        size = np.hypot(np.sqrt(summary.spread / summary.weight), summary.mean - shift)
        # Powers of two add no rounding error, and short shifts are the same in float32.
        scale = np.ldexp(1.0, -np.frexp(np.where(size > 1e-150, size * 0.7, 0.7))[1])
        fraction, exponent = np.frexp(shift)
        short = np.ldexp(fraction.astype(np.float32), exponent, dtype=float)
        shift = np.where(np.abs(shift) < _FLOAT32_SHIFT * size, short, shift)
        basis = Basis(shift, scale, fit_intercept)
        return cls(data, summary, basis, Penalty.of(np.zeros((basis.n_terms, 1))))

    @property
    def shape(self) -> tuple[int, int]:
        return self.basis.n_terms, len(self.summary.class_weights)

    @property
    def is_convex(self) -> bool:
        """Whether an optimum can be proven. With Firth's term in the objective, it cannot."""
        return True

    @property
    def is_float32(self) -> bool:
        return self.basis.precision is np.float32

    @property
    def reading_work(self) -> float:
        return 0 if self.data.is_in_memory else tuning.READING_COST * self.summary.n_bytes

    @property
    def has_free_hessian(self) -> bool:
        """Whether the Hessian costs so little beside a reading of X that every reading takes it."""
        if self.data.is_in_memory:
            return False
        size = math.prod(self.shape)
        is_small = size <= tuning.MAX_FACTOR_SIZE / 4  # each partition sends its own
        return is_small and self.summary.n_rows * size**2 / 2 < self.reading_work

    def in_float32_if_safe(self) -> Self:
        """About twice as fast. Safe where the penalty outweighs the curvature's rounding error."""
        basis, summary, d = self.basis, self.summary, self.basis.n_columns
        least_work = tuning.FLOAT32_WORK if self.penalty.is_smooth else tuning.FLOAT32_LASSO_WORK
        if summary.pass_work < least_work or d == 0 or self.has_free_hessian:
            return self
        magnitudes = np.append(basis.scale, [summary.lightest, summary.weight])
        is_safe = (
            (self.penalty.ridge + self.penalty.lasso)[:d].min() > tuning.NEGLIGIBLE * summary.weight
            and np.abs(basis.shift * basis.scale).max() < 2 * _FLOAT32_SHIFT
            and 1 / _FLOAT32_RANGE < magnitudes.min() <= magnitudes.max() < _FLOAT32_RANGE
            and self.penalty.ridge.max() < _FLOAT32_RANGE**2
        )
        return replace(self, basis=basis._replace(precision=np.float32)) if is_safe else self

    def with_penalty(self, penalty: Penalty) -> "Objective":
        return Objective(self.data, self.summary, self.basis, penalty)

    def restricted(self, terms: Array) -> Self:
        """The objective with only these terms, which are sorted and include any intercept."""
        columns, summary = terms[terms < self.basis.n_columns], self.summary
        share = (len(columns) + _FIXED_COLUMNS) / (self.basis.n_columns + _FIXED_COLUMNS)
        return type(self)(
            self.data.columns(columns),
            summary._replace(
                pass_work=share * summary.pass_work, n_stored=summary.n_stored[columns]
            ),
            self.basis.select(columns),
            self.penalty.select(terms),
        )

    def sparse_share(self, terms: Array | slice = slice(None)) -> float:
        """The work of a Hessian on these terms by their stored pairs, over its work if dense."""
        if not self.summary.is_sparse:
            return 1.0
        shares = np.append(self.summary.n_stored / self.summary.n_rows, 1)[terms]
        return min(1.0, 2 * tuning.MEMORY_COST * float(shares.sum() / max(len(shares), 1)) ** 2)

    def entries_work(self, terms, size):
        return (
            size
            * (size * (1 + 1 / self.shape[1]) / 2 + 3 * tuning.MEMORY_COST)
            * self.sparse_share(terms)
        )

    def pairs_work(self, terms, n_classes):
        if not self.summary.is_sparse:
            return math.inf
        shares = np.append(self.summary.n_stored / self.summary.n_rows, 1)[
            terms if isinstance(terms, slice) else np.unique(terms)
        ]
        if len(shares) * n_classes > 1.5 * tuning.MAX_FACTOR_SIZE:
            return math.inf
        full = half(np.count_nonzero(shares == 1))
        run = half(n_classes)
        return (
            full * (2 * run + 20) + (half(shares.sum()) - full) * (5 * run + 100) + 30 * run + 500
        )

    def common_terms(self) -> Array:
        """Those that most rows store and, as far as they are cheap, the next most common."""
        d, K = self.shape
        shares = np.append(self.summary.n_stored / self.summary.n_rows, 1.0)[:d]
        affordable = min(64, int(BB / (d * curvature.n_blocks(K))))
        count = max(
            np.count_nonzero(shares > 0.5), min(np.count_nonzero(shares > 0.01), affordable)
        )
        return np.sort(np.argpartition(-shares, min(count, d - 1))[:count])

    def start(self) -> Array:
        """The best theta without coefficients, if there is no offset."""
        theta = np.zeros(self.shape)
        if self.basis.has_intercept:
            log_weights = np.log(self.summary.class_weights)
            theta[-1] = log_weights - log_weights.mean()
        return theta

    def to_user_units(self, theta: Array) -> Array:
        """Coefficients of the user's columns, then a row of intercepts. Linear in theta."""
        return self.basis.to_user_units(theta)

    def evaluate(self, theta: Array) -> Point:
        is_narrow = theta.size > tuning.LARGE_MODEL and self.is_float32 and self.penalty.is_smooth
        theta = np.ascontiguousarray(theta, np.float32 if is_narrow else float)
        job = curvature.gradient_and_hessian if self.has_free_hessian else Rows.loss_gradient
        loss, gradient, *hessian = self.data.total(job, self.basis, theta)
        self._ahead = (theta, *hessian) if hessian else ()
        return self._point(theta, loss, gradient.astype(theta.dtype, copy=False))

    def start_at(self, start: Array | Point) -> Point:
        """A point at another penalty costs no pass."""
        if not isinstance(start, Point):
            return self.evaluate(start)
        if start.theta.dtype != float or self.is_float32:
            return self.evaluate(start.theta)
        return self._point(start.theta, start.loss, _loss_gradient(start))

    def recentre(self, point: Point) -> Point:
        """The point with the same probabilities and the least penalty. Costs no pass."""
        return self._point(self.penalty.recentre(point.theta), point.loss, _loss_gradient(point))

    def _point(self, theta: Array, loss: float, gradient: Array) -> Point:
        """The loss's gradient becomes the point's."""
        value = loss + self.penalty.add_to(gradient, theta)
        return Point(theta, value, gradient, loss, self.penalty)

    def moments(self, theta: Array) -> Array:
        """The loss Hessian's entries (term, intercept) and (term, term), for each class."""
        return self.data.total(curvature.moments, self.basis, theta)

    def class_blocks(self, theta: Array, sample_size: int) -> Array:
        """The lower half of each class's block of the loss Hessian, from a sample of rows."""
        share = sample_size / self.summary.n_rows
        blocks, diagonal = self.data.total(curvature.class_blocks, self.basis, theta, share)
        _restore_missed(
            np.einsum("kjj->jk", blocks[:, :, : len(theta)]), diagonal[:, -len(blocks) :]
        )
        return blocks

    def pooled_block(self, theta: Array, sample_size: int) -> tuple[Array, Array]:
        """The sum of the class blocks, from a sample of rows, and the `moments`."""
        share = sample_size / self.summary.n_rows
        block, moments = self.data.total(curvature.pooled_block, self.basis, theta, share)
        _restore_missed(np.einsum("jj->j", block), moments[1].sum(axis=1))
        return block, moments

    def support_blocks(
        self, theta: Array, entries: Entries, sample_size: int
    ) -> tuple[tuple[Array, Array, Array], Array, Array]:
        """Each class's block on some entries in CSR form, a diagonal for it, and the true one.

        With no sample there is only the diagonal.
        """
        if not sample_size:
            whole, n_entries = self.moments(theta)[1].astype(float), len(entries.terms)
            empty = np.empty(0, np.float32), np.empty(0, np.int32), np.zeros(n_entries + 1, np.intp)
            return empty, whole[entries.terms, entries.classes], whole
        share = sample_size / self.summary.n_rows
        matrix, whole = self.data.total(curvature.support_blocks, self.basis, theta, entries, share)
        stored = (
            matrix.data.astype(np.float32),
            matrix.indices.astype(np.int32),
            matrix.indptr.astype(np.intp),
        )
        own = np.maximum(matrix.diagonal(), whole[entries.terms, entries.classes], dtype=float)
        return stored, own, whole.astype(float)

    def hessian_on(
        self, theta: Array, entries: Entries, sample_size: int | None = None
    ) -> tuple[Array, Array]:
        """The loss Hessian on some entries, with padded rows, and each class's curvature."""
        if self._ahead and self._ahead[0] is theta:
            _, whole, firmness = self._ahead
            places = entries.classes * len(theta) + entries.terms
            matrix = np.zeros((len(places), entries.layout.line))
            matrix[:, : len(places)] = whole[places][:, places]
            return matrix, firmness
        job = partial(curvature.hessian_sums, by_entries=self.sparse_share(entries.terms) < 1)
        if self.pairs_work(entries.terms, len(np.unique(entries.classes))) < self.entries_work(
            entries.terms, len(entries.terms)
        ):
            job = hessian_by_pairs
        return self.data.total(job, self.basis, theta, entries)

    def reduced_hessian(
        self, theta: Array, is_chosen: Array | None = None, sample_size: int | None = None
    ) -> Reduced:
        """On all terms, or on those chosen. Do not modify the matrix: it may be asked for again.

        Adding one vector to every class changes nothing, so one class stands still: one with much
        curvature. A nearly separated class then keeps the digits of its own.
        """
        latest = self._latest
        if is_chosen is None and latest is not None and latest.theta is theta:
            return latest
        still = int(self.summary.class_weights.argmax()) if latest is None else latest.still
        while True:
            is_moving = np.ones(theta.shape, bool)
            is_moving[:, still] = False
            entries = Entries.of(is_moving if is_chosen is None else is_moving & is_chosen[:, None])
            matrix, firmness = self.hessian_on(theta, entries, sample_size)
            firmest = int(firmness.argmax())
            if not firmness[still] < _FIRM * firmness[firmest]:
                break
            still = firmest
        reduced = Reduced(theta, entries, still, matrix)
        if is_chosen is None and not sample_size:
            self._latest = reduced
        return reduced

    def hessian(self, theta: Array) -> Array:
        """The loss Hessian, indexed [class, term, class, term]. Rows of blocks add up to zero."""
        (d, K), reduced = theta.shape, self.reduced_hessian(theta)
        blocks = reduced.matrix[:, : d * (K - 1)].reshape(K - 1, d, K - 1, d)
        for axis in (0, 2):
            blocks = np.insert(blocks, [reduced.still], -blocks.sum(axis, keepdims=True), axis)
        return blocks

    def gram(self) -> Array:
        """The weighted sum of x x^T."""
        return self.data.total(curvature.gram, self.basis, self.sparse_share() < 1)


def _restore_missed(sampled: Array, diagonal: Array) -> None:
    """A term that the sample all but missed would look flat, and invite a huge step."""
    np.copyto(sampled, diagonal, where=sampled < diagonal / 4)


def _loss_gradient(point: Point) -> Array:
    ridge = point.penalty.ridge
    return (
        point.gradient - ridge * point.theta if point.penalty.has_ridge else point.gradient.copy()
    )
