"""Three views of the Hessian, from cheap to exact. Each starts the solvers' quasi-Newton model."""

from typing import Protocol

import numpy as np

from .._core.algebra import solve_cholesky
from .._machine.threads import for_each, thread_count
from .._types import Array
from .objective import Objective

MAX_FACTOR_SIZE = 4000  # a larger Cholesky factorisation would hold off Ctrl-C for over a second
_BLOCKS_BYTES = 512 << 20  # the class blocks may take this much memory, or as much as X
_MEMORY_COST = 12  # multiply-adds in the time it takes to stream one value from memory


class Curvature(Protocol):
    """Built at one theta."""

    def __init__(self, objective: Objective, theta: Array) -> None: ...

    @staticmethod
    def cost(objective: Objective) -> float:
        """Multiply-adds to build it, or infinity if it is too large."""

    def blocks(self) -> Array:
        """The loss's curvature as symmetric diagonal blocks, over theta.T flattened."""

    def factorise(self, ridge: Array) -> None:
        """Add the ridge and prepare `solve`. This uses up `blocks`."""

    def solve(self, gradient: Array) -> Array:
        """Inverse curvature times a gradient whose rows sum to zero; so do the result's."""


class Diagonal:
    """Each coefficient's own curvature, and its coupling to the intercept."""

    def __init__(self, objective: Objective, theta: Array) -> None:
        precision = objective.basis.shift.dtype
        self._sums, self._squares = objective.moments(theta).astype(precision, copy=False)
        self._has_intercept = objective.has_intercept

    @staticmethod
    def cost(objective: Objective) -> float:
        return 2 * objective.summary.pass_work + 12 * _MEMORY_COST * _size(objective)

    def blocks(self) -> Array:
        return np.ascontiguousarray(self._squares.T).reshape(-1, 1, 1)

    def factorise(self, ridge: Array) -> None:
        # Centring each column on its mean under the class's weights removes that coupling.
        totals = self._squares[-1] if self._has_intercept else np.full_like(self._sums[-1], np.inf)
        self._means = self._sums / positive(totals)
        self._means[-1] = 0
        centred = np.maximum(self._squares - self._means * self._sums, 1e-6 * self._squares)
        self._inverse = 1 / positive(centred + ridge.astype(centred.dtype))

    def solve(self, gradient: Array) -> Array:
        step = self._means * gradient[-1]
        np.subtract(gradient, step, out=step)
        step *= self._inverse
        step[-1] -= np.einsum("jk,jk->k", self._means, step)
        return _centred(step)


class ClassBlocks:
    """One terms x terms block a class, from the rows that class is least sure about."""

    def __init__(self, objective: Objective, theta: Array) -> None:
        self._blocks = objective.class_blocks(theta, self._sample_size(len(theta)))

    @staticmethod
    def _sample_size(n_terms: int) -> int:
        return max(4 * n_terms, 1000)

    @staticmethod
    def cost(objective: Objective) -> float:
        (d, K), summary = objective.shape, objective.summary
        if d > MAX_FACTOR_SIZE or 8 * K * d * d > max(_BLOCKS_BYTES, summary.n_bytes):
            return np.inf
        rows = min(summary.n_rows, ClassBlocks._sample_size(d))
        return 4 * summary.pass_work + K * (rows * d * (d + 16) / 2 + cholesky_cost(d))

    def blocks(self) -> Array:
        d = self._blocks.shape[1]
        for block in self._blocks[:, :, :d]:
            block[:] = np.tril(block) + np.tril(block, -1).T
        return self._blocks

    def factorise(self, ridge: Array) -> None:
        K, d, _ = self._blocks.shape
        square = self._blocks[:, :, :d]
        np.einsum("kjj->jk", square)[:] += ridge

        def factorise_some(blocks: Array) -> None:
            blocks[:] = cholesky(blocks)

        work = K * cholesky_cost(d)
        for_each(factorise_some, np.array_split(square, min(K, 1 + int(work // 3e7))), work)

    def solve(self, gradient: Array) -> Array:
        step = np.array(gradient.T, dtype=float, order="C")
        n_threads = thread_count(_MEMORY_COST * self._blocks.size)
        solve_cholesky(self._blocks, step, n_threads=n_threads)
        return _centred(step.T.copy())


class Exact:
    """The whole Hessian. Rebuilt at every step, it gives Newton's method."""

    def __init__(self, objective: Objective, theta: Array) -> None:
        self._hessian = objective.hessian(theta)

    @staticmethod
    def cost(objective: Objective) -> float:
        (d, K), summary = objective.shape, objective.summary
        if d * K > MAX_FACTOR_SIZE:
            return np.inf
        grams = summary.n_rows * K * (K - 1) / 2 * d * (d + 16) / 2
        return summary.pass_work + grams + cholesky_cost(d * (K - 1)) + 100 * (d * K) ** 2

    def blocks(self) -> Array:
        K, d = self._hessian.shape[:2]
        return self._hessian.reshape(1, K * d, K * d)

    def factorise(self, ridge: Array) -> None:
        # Adding one vector to every class changes nothing, so one class stands still: the one
        # with most curvature. A nearly separated class then keeps the digits of its own.
        K, d = self._hessian.shape[:2]
        still = np.einsum("kjkj->k", self._hessian).argmax()
        self._moving = np.arange(K) != still
        reduced = self._hessian.compress(self._moving, axis=0).compress(self._moving, axis=2)
        np.einsum("kjcj->jkc", reduced)[:] += ridge[:, :, None] * (np.eye(K - 1) - 1 / K)
        self._factor = cholesky(reduced.reshape(1, (K - 1) * d, (K - 1) * d))

    def solve(self, gradient: Array) -> Array:
        moving = gradient.T.compress(self._moving, axis=0)
        solve_cholesky(self._factor, moving)
        step = np.zeros(gradient.shape)
        step[:, self._moving] = moving.T
        return _centred(step)


def cholesky(matrices: Array) -> Array:
    """Factors of a stack of lower halves, whose diagonals are raised, in place, as little as works.

    The rise is relative, so the columns' units do not matter.
    """
    diagonal = np.einsum("gjj->gj", matrices)
    diagonal[:] = positive(diagonal)
    for rise in (1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2):
        diagonal *= 1 + rise
        try:
            return np.linalg.cholesky(matrices)
        except np.linalg.LinAlgError:
            continue
    return np.sqrt(diagonal)[:, :, None] * np.eye(matrices.shape[1])


def cholesky_cost(size: int) -> float:
    return size**2 * (size / 3 + 150)


def positive(curvature: Array) -> Array:
    """A term with no curvature has no gradient either, so any positive value serves."""
    return np.where(curvature > np.finfo(curvature.dtype).tiny ** 0.7, curvature, 1.0)


def _centred(step: Array) -> Array:
    K = step.shape[1]
    step -= step @ np.full((K, 1), 1 / K, step.dtype)  # faster than a mean along short rows
    return step


def _size(objective: Objective) -> int:
    return objective.shape[0] * objective.shape[1]
