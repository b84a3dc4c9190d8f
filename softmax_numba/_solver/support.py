"""Curvature on the groups of a lasso that are not zero, for `orthant`."""

import numpy as np

from .._data.batches import batches
from .._types import Array
from .curvature import positive
from .objective import Objective

_BLOCK_VALUES = 4e7  # that the blocks may hold in all
_LARGEST_BLOCK = 3000
_VALUE_COST = 4000  # multiply-adds, or their equivalent in time, to make one value of a block
_RISE = 1 + 1e-6  # on the diagonal, for words that only ever come together
_CONFINING_ROUNDS = 5


class GroupDiagonal:
    """The loss's diagonal, plus each norm's bend across its own direction."""

    life = 50  # steps before a change of the zeros is worth new curvature

    def __init__(self, diagonal: Array, x: Array, thresholds: Array) -> None:
        lengths = np.linalg.norm(x, axis=1, keepdims=True)
        # A group can leave zero only along its slope, so there its classes share one curvature.
        diagonal = np.where(lengths > 0, diagonal, diagonal.max(axis=1, keepdims=True))
        lengths[lengths == 0] = np.inf
        self._diagonal, self._units, self._bends = diagonal, x / lengths, thresholds / lengths

    def factorise(self, ridge: Array) -> None:
        own = positive(self._diagonal + ridge)
        self._inverse = 1 / (own + self._bends)
        # Sherman and Morrison's formula, with its denominator summed from positive terms.
        rest = (self._units**2 * own * self._inverse).sum(axis=1, keepdims=True)
        self._radial = self._units * self._inverse * np.sqrt(self._bends / positive(rest))

    def solve(self, gradient: Array) -> Array:
        along = np.einsum("gk,gk->g", self._radial, gradient)[:, None]
        return gradient * self._inverse + self._radial * along

    def confine(self, moves: Array, x: Array, outward: Array, is_free: Array) -> Array:
        """A group that shrinks turns by the same angle, so its sideways move shrinks with it."""
        squares = np.einsum("gk,gk->g", x, x)[:, None]
        growth = np.einsum("gk,gk->g", x, moves)[:, None] / positive(squares)
        return moves + np.clip(growth, -1, 0) * ~is_free * (moves - growth * x)


class ClassSupports:
    """For sparse X: each class's exact curvature on its nonzero entries, and else a diagonal."""

    def __init__(self, objective: Objective, theta: Array, terms: Array, classes: Array) -> None:
        support, self._runs = np.flatnonzero(theta[terms, classes]), []
        size = min(_LARGEST_BLOCK, _BLOCK_VALUES / (len(support) + 1))
        for run in np.split(support, np.flatnonzero(np.diff(classes[support])) + 1):
            self._runs += [run[start:stop] for start, stop in batches(len(run), size)]
        runs = [(int(classes[run[0]]), terms[run]) for run in self._runs]
        *self._blocks, diagonal = objective.sparse_blocks(theta, runs)
        self._diagonal = diagonal[terms, classes, None]
        cost = _VALUE_COST * sum(block.size for block in self._blocks)
        self.life = 10 + int(cost / (objective.summary.pass_work + _VALUE_COST * theta.size / 4))

    def factorise(self, ridge: Array) -> None:
        from scipy.linalg import cholesky

        self._diagonal = positive(self._diagonal + ridge)
        for block, run in zip(self._blocks, self._runs, strict=True):
            np.fill_diagonal(block, positive(block.diagonal() + ridge[run, 0]) * _RISE)
        self._factors = [
            cholesky(block.T, overwrite_a=True, check_finite=False) for block in self._blocks
        ]

    def solve(self, gradient: Array) -> Array:
        from scipy.linalg.blas import dtrsv

        step = gradient / self._diagonal
        for factor, run in zip(self._factors, self._runs, strict=True):
            step[run, 0] = dtrsv(factor, dtrsv(factor, gradient[run, 0], trans=1))
        return step

    def confine(self, moves: Array, x: Array, outward: Array, is_free: Array) -> Array:
        """The nearest moves, in this curvature's norm, that take no entry through zero.

        Dependent columns make long moves that cancel. Stopping one alone would leave the others.
        """
        signs, ends = np.sign(outward[:, 0]), (x + moves)[:, 0]
        for factor, run in zip(self._factors, self._runs, strict=True):
            if (ends[run] * signs[run] <= 0).any():
                moves[run, 0] = (
                    _project(factor, ends[run], signs[run], ~is_free[run, 0]) - x[run, 0]
                )
        return moves


def _project(factor: Array, ends: Array, signs: Array, is_bounded: Array) -> Array:
    """The nearest point to `ends` with these signs, or zeros, from the forces that hold it."""
    from scipy.linalg import solve_triangular
    from scipy.optimize import nnls

    result, is_held = ends, np.zeros(len(ends), bool)
    for _ in range(_CONFINING_ROUNDS):
        is_past = is_bounded & ~is_held & (result * signs <= 0)
        if not is_past.any():
            break
        is_held |= is_past
        above, below = (
            np.flatnonzero(is_held & (signs >= 0)),
            np.flatnonzero(is_held & (signs <= 0)),
        )
        held = np.append(above, below)
        normals = np.zeros((len(ends), len(held)))
        normals[held, range(len(held))] = np.repeat([1, -1], [len(above), len(below)])
        pushes = solve_triangular(factor, normals, trans=1, check_finite=False)
        try:
            forces = nnls(pushes, -factor @ ends, maxiter=30 * len(held))[0]
        except RuntimeError:  # it cycled; the caller's clipping and line search still hold
            break
        result = ends + solve_triangular(factor, pushes @ forces, check_finite=False)
        result[held[forces > 0]] = 0
    return result
