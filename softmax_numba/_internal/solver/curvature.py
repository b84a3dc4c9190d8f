"""Views of the Hessian, from cheap to exact. Each starts a quasi-Newton approximation."""

from functools import lru_cache
from typing import Protocol

import numpy as np

from ..core import algebra, factor
from ..data import curvature
from ..data.batches import batches
from ..data.passes import CALL_WORK
from ..machine.simd import MAX_LANES
from ..machine.threads import thread_count
from ..types import Array
from . import tuning
from .objective import Objective

_WORTH_FLOAT32 = 2e5  # values; fewer are not worth compiling a second factorisation for


class Curvature(Protocol):
    """Built at one theta. The rows of its gradients sum to zero, and so do those of its steps."""

    def factorise(self, ridge: Array) -> None:
        """Add the ridge and prepare `solve`."""

    def solve(self, gradient: Array) -> Array:
        """Inverse curvature times a gradient."""


class Diagonal:
    """Each coefficient's own curvature, and its coupling to the intercept."""

    def __init__(self, objective: Objective, theta: Array) -> None:
        self._sums, self._squares = _both(theta) * objective.moments(theta).astype(
            theta.dtype, copy=False
        )
        self._has_intercept = objective.basis.has_intercept

    def factorise(self, ridge: Array) -> None:
        # Centring each column on its mean under the class's weights removes that coupling.
        sums, squares = self._sums, self._squares
        totals = squares[-1] + squares.dtype.type(ridge[-1, 0])
        self._means = sums / positive(totals) if self._has_intercept else np.zeros_like(sums)
        self._means[-1] = 0
        sums *= self._means
        np.minimum(sums, (1 - 1e-5) * squares, out=sums)  # leave more than rounding error
        squares -= sums
        squares += ridge.astype(squares.dtype)
        self._inverse = np.reciprocal(positive(squares))

    def solve(self, gradient: Array) -> Array:
        gradient, K = gradient.astype(self._means.dtype, copy=False), gradient.shape[1]
        step, parts = np.empty_like(gradient), algebra.runs(*gradient.shape)
        sums = np.zeros((parts.get("n_parts", 1), K + MAX_LANES), gradient.dtype)
        algebra.solve_diagonal(
            gradient, *step.shape, self._means, self._inverse, sums, step, **parts
        )
        coupling = sums.sum(axis=0)
        step[-1] -= coupling[:K] - coupling.sum() / K
        return step


class Bordered:
    """For sparse rows with a few common terms, as a table with large factors has.

    Each class has a block for those. Every other term is regressed on them, and keeps a diagonal.
    """

    def __init__(self, objective: Objective, theta: Array) -> None:
        self._common = objective.common_terms()
        borders, squares = objective.data.total(
            curvature.borders, objective.basis, theta, self._common
        )
        self._borders, self._squares = (
            _both(theta) * borders[:, : len(theta)],
            _both(theta) * squares.T[-len(borders) :].astype(float),
        )

    def factorise(self, ridge: Array) -> None:
        common, borders, squares = self._common, self._borders, self._squares + ridge.T
        blocks = borders[:, common]
        np.einsum("kjj->kj", blocks)[:] = positive(squares[:, common]) * (1 + 1e-6)  # if dependent
        self._block_inverses = np.linalg.inv(blocks)
        self._slopes = borders @ self._block_inverses
        left = np.maximum(squares - np.einsum("kjc,kjc->kj", self._slopes, borders), 1e-5 * squares)
        self._inverse = 1 / positive(left)
        self._inverse[:, common] = 0

    def solve(self, gradient: Array) -> Array:
        K = gradient.shape[1]
        gradient = gradient[:, -len(self._borders) :]
        shared = gradient[self._common].T[:, :, None]
        step = (gradient.T - (self._slopes @ shared)[:, :, 0]) * self._inverse
        step[:, self._common] = (self._block_inverses @ shared)[:, :, 0] - (
            step[:, None] @ self._slopes
        )[:, 0]
        return _across_classes(step, gradient.dtype)


class SharedAxes:
    """One block for all the classes, about each one's own mean and times its own curvature.

    On the block's principal axes every class's is diagonal, so many classes cost no more than one.
    """

    def __init__(self, objective: Objective, theta: Array) -> None:
        self._block, (sums, squares) = objective.pooled_block(theta, sample_size(2 * len(theta)))
        self._totals = positive(squares[-1]).astype(float)
        self._means = sums[:-1] / self._totals

    def factorise(self, ridge: Array) -> None:
        roots, block = np.sqrt(ridge[:-1]), self._block[:-1, :-1]
        within = block - self._means * self._totals @ self._means.T
        sizes, axes = np.linalg.eigh(within / roots / roots.T)
        axes /= roots
        # The sample's error can outweigh what is left once the means are taken out.
        sizes = np.maximum(sizes, np.einsum("ja,ja->a", axes, block @ axes) / 10)
        self._inverse = 1 / (1 + np.outer(sizes, self._totals / self._totals.sum()))
        self._axes, self._totals = axes, self._totals + ridge[-1]

    def solve(self, gradient: Array) -> Array:
        step = np.empty(gradient.shape)
        along = self._axes.T @ (gradient[:-1] - self._means * gradient[-1])
        np.matmul(self._axes, along * self._inverse, out=step[:-1])
        step[-1] = gradient[-1] / self._totals - np.einsum("jk,jk->k", self._means, step[:-1])
        return _centred(step).astype(gradient.dtype, copy=False)


class ClassBlocks:
    """One terms x terms block a class, from the rows that class is least sure about."""

    def __init__(self, objective: Objective, theta: Array) -> None:
        self._blocks = objective.class_blocks(theta, sample_size(len(theta) // 2))
        self._blocks *= _both(theta)
        if self._blocks.size < _WORTH_FLOAT32:
            self._blocks = self._blocks.astype(float, copy=False)

    def factorise(self, ridge: Array) -> None:
        np.einsum("kjj->jk", self._blocks[:, :, : len(ridge)])[:] += ridge
        _factorise(self._blocks)

    def solve(self, gradient: Array) -> Array:
        K, d, line = self._blocks.shape
        step = np.zeros((K, line), self._blocks.dtype)
        step[:, :d] = gradient.T[-K:]
        n_threads = thread_count(tuning.MEMORY_COST * self._blocks.size)
        factor.solve_factors(self._blocks, d, line, step, n_parts=K, n_threads=n_threads)
        return _across_classes(step[:, :d], gradient.dtype)


class WeakTermsAndBlocks(ClassBlocks):
    """Those, and the whole Hessian of the terms with the weakest ridge. Their solves are added.

    Classes that are hard to tell apart can shift together against little more than the ridge, which
    no class's own block sees. In a column of large units that is next to nothing.
    """

    def __init__(self, objective: Objective, theta: Array) -> None:
        super().__init__(objective, theta)
        weakest_first = np.argsort(objective.penalty.ridge[:, 0], kind="stable")
        self._is_weak = np.zeros(len(theta), bool)
        self._is_weak[weakest_first[: tuning.WEAK_ENTRIES // theta.shape[1]]] = True
        self._whole = Exact(objective, theta, self._is_weak)

    def factorise(self, ridge: Array) -> None:
        super().factorise(ridge)
        self._whole.factorise(ridge[self._is_weak])

    def solve(self, gradient: Array) -> Array:
        step = super().solve(gradient)
        step[self._is_weak] += self._whole.solve(gradient[self._is_weak])
        return step


class Exact:
    """The whole Hessian, on all terms or those chosen. Rebuilt at every step, it is Newton's."""

    def __init__(
        self,
        objective: Objective,
        theta: Array,
        is_chosen: Array | None = None,
        sampled: bool = False,
    ) -> None:
        n_rows = sample_size(theta.size - len(theta)) if sampled else None
        self._reduced = objective.reduced_hessian(theta, is_chosen, n_rows)
        self._n_classes = theta.shape[1]

    def factorise(self, ridge: Array) -> None:
        self._factor = self._reduced.matrix[None].copy()
        if np.count_nonzero(ridge):
            cells, shares = _ridge_cells(len(ridge), self._n_classes, self._factor.shape[2])
            self._factor.ravel()[cells] += ridge * shares
        _factorise(self._factor)

    def solve(self, gradient: Array) -> Array:
        classes = self._reduced.entries.classes[:: len(gradient)]
        flat = np.zeros((1, self._factor.shape[2]))
        moving = flat[0, : len(classes) * len(gradient)].reshape(len(classes), -1)
        moving[:] = gradient.T[classes]
        factor.solve_factors(self._factor, *self._factor.shape[1:], flat)
        return moving.T @ _centring(self._n_classes)[classes]


def sample_size(n_parameters: int) -> int:
    """Rows are drawn by their share of the curvature (Drineas, Kannan and Mahoney, 2006)."""
    return max(tuning.ROWS_PER_PARAMETER * n_parameters, tuning.SMALLEST_SAMPLE)


@lru_cache(maxsize=4)
def _ridge_cells(n_terms: int, n_classes: int, line: int) -> tuple[Array, Array]:
    """Where each term's ridge falls in a reduced matrix, given that steps are centred."""
    first = np.arange(n_classes - 1) * n_terms
    cells = np.arange(n_terms)[:, None] * (line + 1) + np.add.outer(first * line, first).ravel()
    return cells, _centring(n_classes)[1:, 1:].ravel()


@lru_cache(maxsize=1)
def _centring(n_classes: int) -> Array:
    return np.eye(n_classes) - 1 / n_classes


def _factorise(matrices: Array) -> None:
    count, size, line = matrices.shape
    n_threads = thread_count(count * cholesky_cost(size)) if count > 1 else 1
    work = np.zeros((n_threads, factor.PANEL_ROWS * line), matrices.dtype)
    for first, last in batches(count, n_threads * max(1, CALL_WORK // cholesky_cost(size))):
        factor.factorise(
            matrices[first:last], size, line, work, n_parts=last - first, n_threads=n_threads
        )


def cholesky_cost(size: int) -> float:
    return size**2 * (size / 3 + 60)


def positive(curvature: Array) -> Array:
    """A term with no curvature has no gradient either, so any positive value serves."""
    return np.where(curvature > (1e-30 if curvature.itemsize == 4 else 1e-290), curvature, 1)


def _centred(step: Array) -> Array:
    K = step.shape[1]
    step -= step @ np.full((K, 1), 1 / K, step.dtype)  # faster than a mean along short rows
    return step


def _both(theta: Array) -> int:
    return 2 if theta.shape[1] == 2 else 1


def _across_classes(by_class: Array, dtype) -> Array:
    if len(by_class) == 1:
        return np.column_stack([-by_class[0], by_class[0]]).astype(dtype, copy=False)
    return _centred(np.array(by_class.T, dtype, order="C"))
