"""Views of the Hessian, from cheap to exact. Each starts a quasi-Newton approximation."""

from functools import lru_cache
from typing import Protocol

import numpy as np

from .._core import algebra
from .._data.batches import batches
from .._data.passes import CALL_WORK
from .._data.rows import Rows
from .._machine.simd import MAX_LANES
from .._machine.threads import thread_count
from .._types import Array
from .objective import Objective

MAX_FACTOR_SIZE = 4000  # a larger Cholesky factorisation would hold off Ctrl-C for over a second
_BLOCKS_BYTES = 512 << 20  # the class blocks may take this much memory, or as much as X
_MEMORY_COST = 12  # multiply-adds in the time it takes to stream one value from memory
_SAMPLE_PER_TERM, _SMALLEST_SAMPLE = 4, 1000  # rows that estimate a class's block well enough
_ROWS_PER_ENTRY = 8  # the same for the whole Hessian
_WORTH_FLOAT32 = 2e5  # values; fewer are not worth compiling a second factorisation for
_MANY_CLASSES = 12  # with fewer, a block for each costs no more than one set of axes
_MOST_AXES = 1500  # finding more would hold off Ctrl-C
_EIGH_COST = 15  # multiply-adds for each cube of the size
_SWEPT_VALUES = 4e6  # rows x terms that are worth sweeping again and again
_CACHED_VALUES = 4e4  # rows x classes that stay in cache through a sweep
_SWEEPS_COST = 200  # multiply-adds for each row and entry, over all the sweeps of one direction


class Invertible(Protocol):
    def factorise(self, ridge: Array) -> None:
        """Add the ridge and prepare `solve`."""

    def solve(self, gradient: Array) -> Array:
        """Inverse curvature times a gradient."""


class Curvature(Invertible, Protocol):
    """Built at one theta. The rows of its gradients sum to zero, and so do those of its steps."""

    def __init__(self, objective: Objective, theta: Array) -> None: ...

    @staticmethod
    def cost(objective: Objective, n_moving: int) -> float:
        """Multiply-adds to build it, or infinity if it is too large."""


class Diagonal:
    """Each coefficient's own curvature, and its coupling to the intercept."""

    def __init__(self, objective: Objective, theta: Array) -> None:
        self._sums, self._squares = objective.moments(theta).astype(theta.dtype, copy=False)
        self._has_intercept = objective.basis.has_intercept

    @staticmethod
    def cost(objective: Objective, n_moving: int) -> float:
        d, K = objective.shape
        return 2 * objective.summary.pass_work + 12 * _MEMORY_COST * d * K

    def blocks(self) -> Array:
        """The loss's curvature as symmetric diagonal blocks, over theta.T flattened."""
        return np.ascontiguousarray(self._squares.T).reshape(-1, 1, 1)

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
        flat = np.empty(gradient.size + MAX_LANES, gradient.dtype)
        coupling = np.zeros(K + MAX_LANES, gradient.dtype)
        algebra.solve_diagonal(
            gradient, *gradient.shape, self._means, self._inverse, coupling, flat
        )
        step = flat[: gradient.size].reshape(gradient.shape)
        step[-1] -= coupling[:K] - coupling.sum() / K
        return step


class SharedAxes:
    """One block for all the classes, about each one's own mean and times its own curvature.

    On the block's principal axes every class's is diagonal, so many classes cost no more than one.
    """

    def __init__(self, objective: Objective, theta: Array) -> None:
        self._block, (sums, squares) = objective.pooled_block(
            theta, _ROWS_PER_ENTRY * 2 * len(theta)
        )
        self._totals = positive(squares[-1]).astype(float)
        self._means = sums[:-1] / self._totals

    @staticmethod
    def cost(objective: Objective, n_moving: int) -> float:
        (d, K), summary = objective.shape, objective.summary
        is_suited = objective.penalty.is_smooth and objective.basis.has_intercept
        if not is_suited or K < _MANY_CLASSES or not 1 < d < min(_MOST_AXES, summary.n_rows / 8):
            return np.inf
        return 2 * summary.pass_work + d**3 * (_ROWS_PER_ENTRY + _EIGH_COST)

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
        self._blocks = objective.class_blocks(theta, self._sample_size(len(theta)))
        if self._blocks.size < _WORTH_FLOAT32:
            self._blocks = self._blocks.astype(float, copy=False)

    @staticmethod
    def _sample_size(n_terms: int) -> int:
        return max(_SAMPLE_PER_TERM * n_terms, _SMALLEST_SAMPLE)

    @staticmethod
    def cost(objective: Objective, n_moving: int) -> float:
        (d, K), summary = objective.shape, objective.summary
        if d > MAX_FACTOR_SIZE or 8 * K * d * d > max(_BLOCKS_BYTES, summary.n_bytes):
            return np.inf
        if not objective.penalty.is_smooth and _MEMORY_COST * n_moving * d > summary.pass_work:
            return np.inf  # each of a direction's many sweeps would outlast a pass
        rows = min(summary.n_rows, ClassBlocks._sample_size(d))
        return 2 * summary.pass_work + K * (rows * d * (d + 32) / 2 + cholesky_cost(d))

    def blocks(self) -> Array:
        """As for `Diagonal`."""
        d = self._blocks.shape[1]
        for block in self._blocks[:, :, :d]:
            block[:] = np.tril(block) + np.tril(block, -1).T
        return self._blocks

    def factorise(self, ridge: Array) -> None:
        np.einsum("kjj->jk", self._blocks[:, :, : len(ridge)])[:] += ridge
        _factorise(self._blocks)

    def solve(self, gradient: Array) -> Array:
        K, d, line = self._blocks.shape
        step = np.zeros((K, line), self._blocks.dtype)
        step[:, :d] = gradient.T
        n_threads = thread_count(_MEMORY_COST * self._blocks.size)
        algebra.solve_factors(self._blocks, d, line, step, n_parts=K, n_threads=n_threads)
        return _centred(np.array(step[:, :d].T, gradient.dtype, order="C"))


class Exact:
    """The whole Hessian, on all terms or those chosen. Rebuilt at every step, it is Newton's."""

    def __init__(self, objective: Objective, theta: Array, is_chosen: Array | None = None) -> None:
        self._reduced = objective.reduced_hessian(theta, is_chosen)
        self._n_classes = theta.shape[1]

    @staticmethod
    def cost(objective: Objective, n_moving: int) -> float:
        return _hessian_cost(objective, n_moving, objective.summary.n_rows)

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
        algebra.solve_factors(self._factor, *self._factor.shape[1:], flat)
        return moving.T @ _centring(self._n_classes)[classes]


class Sampled(Exact):
    """The whole Hessian, from the rows with most curvature and a sample of the rest."""

    def __init__(self, objective: Objective, theta: Array) -> None:
        share = self.share(objective, theta.size - len(theta))
        self._reduced = objective.reduced_hessian(theta, None, share)
        self._n_classes = theta.shape[1]

    @staticmethod
    def share(objective: Objective, n_moving: int) -> float:
        return max(_ROWS_PER_ENTRY * n_moving, _SMALLEST_SAMPLE) / objective.summary.n_rows

    @staticmethod
    def cost(objective: Objective, n_moving: int) -> float:
        rows = Sampled.share(objective, n_moving) * objective.summary.n_rows
        return objective.summary.pass_work + _hessian_cost(objective, n_moving, rows)


class Unformed(Exact):
    """The whole Hessian, left as the rows that it is summed from. Only a price: see `few_rows`."""

    @staticmethod
    def cost(objective: Objective, n_moving: int) -> float:
        (d, K), n_rows, penalty = objective.shape, objective.summary.n_rows, objective.penalty
        is_suited = (
            isinstance(objective.data, Rows)
            and not (penalty.is_smooth or objective.is_float32)
            and n_rows < min(2 * n_moving, _SWEPT_VALUES / d, _CACHED_VALUES / K)
            and np.count_nonzero(penalty.is_free) == objective.basis.has_intercept
        )
        return _SWEEPS_COST * n_moving * (n_rows + 60) if is_suited else np.inf


def _hessian_cost(objective: Objective, size: int, n_rows: float) -> float:
    if size > MAX_FACTOR_SIZE:
        return np.inf
    row_work = size * (size * (1 + 1 / objective.shape[1]) / 2 + 40)
    return objective.summary.pass_work + n_rows * row_work + cholesky_cost(size)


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
    work = np.zeros((n_threads, algebra.PANEL_ROWS * line), matrices.dtype)
    for first, last in batches(count, n_threads * max(1, CALL_WORK // cholesky_cost(size))):
        algebra.factorise(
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
