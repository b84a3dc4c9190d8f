"""Views of a ridge's Hessian, from cheap to exact. Each is a first guess for L-BFGS.

Below, h_ik = w_i p_ik (1 - p_ik), so class k's own block of the Hessian is sum_i h_ik x_i x_i^T.
Two classes move in opposite ways, so they meet twice that, and one block serves both.
"""

from functools import lru_cache
from typing import Protocol

import numpy as np

from ...core import algebra, factor
from ...jit.threads import batches, thread_count
from ...rows import partial_hessian, sparse_blocks
from ...rows.exact_hessian import n_blocks
from ...rows.passes import CALL_WORK
from ...types import Array
from .. import tuning
from ..objective import Objective, ReducedHessian, stored_shares

# Of a term's curvature, once other terms' part is taken out. It is well above rounding error.
_LEAST_LEFT = 1e-5
# Rare terms that share a row move together, which a diagonal cannot see, and overshoot.
_RIDGE_WEIGHT = 2
_WIDEST_BORDER = 64  # terms, unless more are stored by most rows


class Curvature(Protocol):
    """Built at one theta. The rows of its gradients sum to zero, and so do those of its steps."""

    refactorising_work: float  # to take another ridge; infinite if it cannot

    def factorise(self, ridge: Array) -> None:
        """Add the ridge, and prepare `inverse_times`."""

    def inverse_times(self, gradient: Array) -> Array:
        """Return the inverse of the curvature times a gradient."""


class Diagonal:
    """Each coefficient's own curvature, and its coupling to the intercept."""

    refactorising_work = 0.0

    def __init__(self, objective: Objective, theta: Array) -> None:
        moments = objective.moments(theta).astype(theta.dtype, copy=False)
        moments *= moving_together(theta)
        sums, squares = moments
        # Centring each term on its mean under h removes the coupling, and leaves its variance.
        self._means = np.zeros_like(sums)
        if objective.basis.has_intercept:
            np.divide(sums[:-1], positive(squares[-1]), out=self._means[:-1])
        explained = np.multiply(sums, self._means, out=sums)
        np.minimum(explained, (1 - _LEAST_LEFT) * squares, out=explained)
        self._variances = squares - explained

    def factorise(self, ridge: Array) -> None:
        weighted_ridge = (_RIDGE_WEIGHT * ridge).astype(self._variances.dtype)
        self._inverse = np.reciprocal(positive(self._variances + weighted_ridge))

    def inverse_times(self, gradient: Array) -> Array:
        gradient = gradient.astype(self._means.dtype, copy=False)
        step, coupling = algebra.solve_diagonal(gradient, self._means, self._inverse)
        step[-1] -= coupling - coupling.mean()
        return step


def common_terms(objective: Objective) -> Array:
    """Return the terms that most sparse rows store and, while they are cheap, the next commonest.

    A small factor's levels are among those, and a large factor is often nested in one.
    """
    d, K = objective.shape
    shares = stored_shares(objective.summary, d)
    # A solve reads the border twice, and should cost no more than a pass.
    affordable = 2 * objective.summary.n_stored.sum() // (d * n_blocks(K))
    count = min(np.count_nonzero(shares > 0.01), affordable, _WIDEST_BORDER)
    count = max(count, np.count_nonzero(shares > 0.5))
    return np.sort(np.argpartition(-shares, min(count, d - 1))[:count])


class Bordered:
    """For sparse rows with a few common terms, as a table with large factors has.

    Each class has a block for those. Every other term is regressed on them, and keeps a diagonal.
    """

    refactorising_work = 0.0

    def __init__(self, objective: Objective, theta: Array) -> None:
        self._common = common_terms(objective)
        job = sparse_blocks.borders
        borders, diagonal = objective.data.total(job, objective.basis, theta, self._common)
        borders *= moving_together(theta)
        self._borders = borders[:, : len(theta)]  # (blocks, terms, common terms)
        self._diagonal = moving_together(theta) * diagonal.T[-len(borders) :].astype(float)

    def factorise(self, ridge: Array) -> None:
        common = self._common
        diagonal = self._diagonal + ridge.T
        blocks = self._borders[:, common]
        # Raised a little, since a factor's levels add up to the intercept.
        np.einsum("kjj->kj", blocks)[:] = positive(diagonal[:, common]) * (1 + 1e-6)
        self._block_inverses = np.linalg.inv(blocks)
        self._slopes = self._borders @ self._block_inverses
        explained = np.einsum("kjc,kjc->kj", self._slopes, self._borders)
        self._inverse = 1 / positive(np.maximum(diagonal - explained, _LEAST_LEFT * diagonal))
        self._inverse[:, common] = 0

    def inverse_times(self, gradient: Array) -> Array:
        by_class = gradient.T[-len(self._borders) :]
        of_common = by_class[:, self._common, None]
        step = (by_class - (self._slopes @ of_common)[:, :, 0]) * self._inverse
        own_step = (self._block_inverses @ of_common)[:, :, 0]
        step[:, self._common] = own_step - (step[:, None] @ self._slopes)[:, 0]
        return _as_step(step, gradient.dtype)


class SharedAxes:
    """One block for all the classes, about each one's own mean and times its own curvature.

    On the block's principal axes every class's is diagonal, so many classes cost no more than one.
    """

    def __init__(self, objective: Objective, theta: Array) -> None:
        share = sample_size(2 * len(theta)) / objective.summary.n_rows
        job = partial_hessian.pooled_block
        self._block, (sums, squares) = objective.data.total(job, objective.basis, theta, share)
        restore_missed(np.einsum("jj->j", self._block), squares.sum(axis=1))
        self._class_curvatures = positive(squares[-1]).astype(float)
        self._means = sums[:-1] / self._class_curvatures
        self.refactorising_work = tuning.EIGH_COST * len(theta) ** 3

    def factorise(self, ridge: Array) -> None:
        roots = np.sqrt(ridge[:-1])
        block = self._block[:-1, :-1]
        within_classes = block - self._means * self._class_curvatures @ self._means.T
        # On these axes the ridge is the identity, and the block is diagonal.
        sizes, axes = np.linalg.eigh(within_classes / roots / roots.T)
        axes /= roots
        # The sample's error can outweigh what is left once the means are taken out.
        sizes = np.maximum(sizes, np.einsum("ja,ja->a", axes, block @ axes) / 10)
        class_shares = self._class_curvatures / self._class_curvatures.sum()
        self._inverse = 1 / (1 + np.outer(sizes, class_shares))
        self._axes = axes
        self._intercept_curvatures = self._class_curvatures + ridge[-1]

    def inverse_times(self, gradient: Array) -> Array:
        step = np.empty(gradient.shape)
        along_axes = self._axes.T @ (gradient[:-1] - self._means * gradient[-1])
        np.matmul(self._axes, along_axes * self._inverse, out=step[:-1])
        coupling = np.einsum("jk,jk->k", self._means, step[:-1])
        step[-1] = gradient[-1] / self._intercept_curvatures - coupling
        return _centred(step).astype(gradient.dtype, copy=False)


class ClassBlocks:
    """One terms x terms block a class, from the rows that class is least sure about."""

    def __init__(self, objective: Objective, theta: Array) -> None:
        share = sample_size(len(theta) // 2) / objective.summary.n_rows
        job = partial_hessian.class_blocks
        blocks, diagonal = objective.data.total(job, objective.basis, theta, share)
        restore_missed(_diagonals(blocks), diagonal[:, -len(blocks) :])
        blocks *= moving_together(theta)
        # Small blocks are not worth compiling a second factorisation for.
        is_small = blocks.size < tuning.LARGE_MODEL
        self._unfactorised = blocks.astype(float, copy=False) if is_small else blocks
        # Large ones are factorised where they lie, to save memory.
        self.refactorising_work = len(blocks) * cholesky_cost(len(theta)) if is_small else np.inf

    def factorise(self, ridge: Array) -> None:
        is_kept = self.refactorising_work < np.inf
        self._blocks = self._unfactorised.copy() if is_kept else self._unfactorised
        _diagonals(self._blocks)[:] += ridge
        _factorise_in_place(self._blocks)

    def inverse_times(self, gradient: Array) -> Array:
        step = np.array(gradient.T[-len(self._blocks) :], self._blocks.dtype, order="C")
        n_threads = min(thread_count(tuning.MEMORY_COST * self._blocks.size), len(step))
        factor.solve_each(self._blocks, step, n_threads=n_threads)
        return _as_step(step, gradient.dtype)


class WeakTermsAndBlocks(ClassBlocks):
    """Class blocks, and the whole Hessian of the terms with the weakest ridge. Their steps add up.

    Classes that are hard to tell apart can shift together against little more than the ridge, which
    no class's own block sees. In a column of large units that is next to nothing. This is an
    additive Schwarz method (Dryja and Widlund, 1987).
    """

    def __init__(self, objective: Objective, theta: Array) -> None:
        super().__init__(objective, theta)
        weakest_first = np.argsort(objective.penalty.ridge[:, 0], kind="stable")
        self._is_weak = np.zeros(len(theta), bool)
        self._is_weak[weakest_first[: tuning.SMALL_MODEL // theta.shape[1]]] = True
        self._whole = Exact(objective.reduced_hessian(theta, self._is_weak))
        self.refactorising_work += self._whole.refactorising_work

    def factorise(self, ridge: Array) -> None:
        super().factorise(ridge)
        self._whole.factorise(ridge[self._is_weak])

    def inverse_times(self, gradient: Array) -> Array:
        step = super().inverse_times(gradient)
        step[self._is_weak] += self._whole.inverse_times(gradient[self._is_weak])
        return step


class Exact:
    """The whole Hessian, on all terms or those chosen. Rebuilt at every step, it is Newton's."""

    def __init__(self, reduced: ReducedHessian) -> None:
        K = reduced.theta.shape[1]
        self._matrix = reduced.matrix
        self.refactorising_work = cholesky_cost(len(reduced.matrix))
        self._moving_classes, self._centring = _centring(K, reduced.reference_class)

    def factorise(self, ridge: Array) -> None:
        d = len(ridge)
        n_moving = len(self._moving_classes)
        self._factor = self._matrix[None].copy()
        blocks = self._factor.reshape(n_moving, d, n_moving, d)
        shares = self._centring[:, self._moving_classes]
        np.einsum("kjcj->kcj", blocks)[:] += shares[:, :, None] * ridge[:, 0]
        _factorise_in_place(self._factor)

    def inverse_times(self, gradient: Array) -> Array:
        by_class = np.ascontiguousarray(gradient.T[self._moving_classes], float)
        factor.solve_each(self._factor, by_class.reshape(1, -1))
        return by_class.T @ self._centring


@lru_cache(maxsize=1)  # a small fit asks for the same at every step
def _centring(n_classes: int, reference_class: int) -> tuple[Array, Array]:
    """Return the classes that move, and the matrix that centres their steps over all the classes.

    Centring costs the loss nothing, and the ridge least.
    """
    moving_classes = np.flatnonzero(np.arange(n_classes) != reference_class)
    return moving_classes, np.eye(n_classes)[moving_classes] - 1 / n_classes


def moving_together(theta: Array) -> int:
    """Return how many classes move with one class's coefficient: both of two, or else one."""
    return 2 if theta.shape[1] == 2 else 1


def sample_size(n_parameters: int) -> int:
    """Return how many rows to draw, by their share of the curvature (Drineas et al., 2006)."""
    return max(tuning.ROWS_PER_PARAMETER * n_parameters, tuning.SMALLEST_SAMPLE)


def restore_missed(sampled: Array, diagonal: Array) -> None:
    """Mend a sampled diagonal. A term that it all but missed would invite a huge step."""
    np.copyto(sampled, diagonal, where=sampled < diagonal / 4)


def cholesky_cost(size: int) -> float:
    return size**2 * (size / 3 + 60)


def positive(curvature: Array) -> Array:
    """Replace what is not positive by one. A term with no curvature has no gradient either."""
    least = 1e-30 if curvature.dtype == np.float32 else 1e-290
    return np.where(curvature > least, curvature, 1)


def _diagonals(blocks: Array) -> Array:
    """Return a view, (terms, blocks), of the diagonals of some blocks."""
    return np.einsum("kjj->jk", blocks)


def _factorise_in_place(matrices: Array) -> None:
    count, size, _ = matrices.shape
    n_threads = min(thread_count(count * cholesky_cost(size)), count)
    scratch = np.empty((count, size), matrices.dtype)
    for first, stop in batches(count, n_threads * max(1, CALL_WORK // cholesky_cost(size))):
        factor.factorise_each(matrices[first:stop], scratch, n_threads=n_threads)


def _as_step(by_class: Array, dtype: np.dtype) -> Array:
    """Return a step shaped like theta, from each block's own."""
    if len(by_class) == 1:
        return np.column_stack([-by_class[0], by_class[0]]).astype(dtype, copy=False)
    return _centred(np.array(by_class.T, dtype, order="C"))


def _centred(step: Array) -> Array:
    K = step.shape[1]
    step -= step @ np.full((K, 1), 1 / K, step.dtype)  # faster than a mean along short rows
    return step
