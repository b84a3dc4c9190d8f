"""Minimises a quadratic plus a sum of group norms: the inner problem of a proximal step."""

from typing import NamedTuple

import numpy as np

from .._core.algebra import descend_coordinates, solve_cholesky
from .._types import Array
from .curvature import cholesky, cholesky_cost

_MAX_SUPPORT = 2000  # nonzero coefficients that a Newton step may move
_MAX_ROUNDS = 30
_LENGTHS = np.linspace(1, 0, 6)[:, None, None]  # as powers of the first zero crossing


class Quadratic(NamedTuple):
    """A matrix on some groups of entries, as `descend_coordinates` describes it."""

    blocks: Array
    entries: Array
    ridge: Array
    bounds: Array
    U: Array
    signs: Array


def minimise_quadratic(model: Quadratic, thresholds: Array, x: Array, slopes: Array) -> Array:
    """Start from x, (groups, width), where the quadratic has these slopes.

    Coordinate descent finds which groups are zero, but crawls along correlated columns. So
    whenever it would take longer than a Newton step on the nonzero groups, that step is taken.
    """
    n_blocks, size, _ = model.blocks.shape
    gradient, projection = np.zeros(n_blocks * size), np.zeros(len(model.signs))
    gradient[model.entries] = slopes
    sweep_cost = 4 * x.size * (size + 2 * len(projection) + 100)
    sweeps = min(500, 10 + int((cholesky_cost(min(x.size, _MAX_SUPPORT)) + 2e6) / sweep_cost))
    gained, work = np.zeros(1), np.empty(x.shape[1])
    for _ in range(_MAX_ROUNDS):
        if descend_coordinates(
            tuple(model), thresholds, sweeps, x, gradient, projection, gained, work
        ):
            break
        groups = np.flatnonzero(x.any(axis=1) | (thresholds == 0))
        if not 0 < len(groups) * x.shape[1] <= _MAX_SUPPORT:
            break
        slopes = gradient[model.entries] + (model.U @ projection).reshape(x.shape)
        moves = np.zeros(x.shape)
        matrix = dense_part(model, groups)
        moves[groups], gain = _descend_support(
            matrix, thresholds[groups], x[groups], slopes[groups]
        )
        x += moves
        gained += gain
        if gain < 1e-2 * gained[0]:
            break
        step = np.zeros(len(gradient))
        step[model.entries] = moves
        gradient += times_blocks(model.blocks, step)
        gradient[model.entries] += model.ridge[:, None] * moves
        projection += model.signs * (moves.ravel() @ model.U)
    return x


def _descend_support(
    matrix: Array, thresholds: Array, x: Array, slopes: Array
) -> tuple[Array, float]:
    """Newton steps until one brings no group to zero. Returns the whole move and its gain.

    Handing back after a blocked step would zigzag, as coordinate descent would revive the group.
    """
    start, x, gained = x, x.copy(), 0.0
    alive = np.arange(len(x))
    for _ in range(_MAX_ROUNDS):
        move, gain = _newton(matrix, thresholds[alive], x[alive], slopes)
        x[alive] += move
        gained += gain
        survives = x[alive].any(axis=1) | (thresholds[alive] == 0)
        if survives.all() or not survives.any():
            break
        slopes = (slopes + (matrix @ move.ravel()).reshape(move.shape))[survives]
        kept = np.repeat(survives, x.shape[1])
        alive, matrix = alive[survives], matrix.compress(kept, axis=0).compress(kept, axis=1)
    return x - start, gained


def _newton(matrix: Array, thresholds: Array, x: Array, slopes: Array) -> tuple[Array, float]:
    """A move of groups that are nonzero or free, and how much it gains."""
    n_groups, width = x.shape
    norms = np.sqrt((x * x).sum(axis=1)) + 1e-150
    units, bent = x / norms[:, None], matrix.copy()
    if width > 1:  # a norm bends across its own direction
        across = np.eye(width) - units[:, :, None] * units[:, None, :]
        own = np.einsum("gkgc->gkc", bent.reshape(n_groups, width, n_groups, width))
        own += (thresholds / norms)[:, None, None] * across
    step = -(slopes + thresholds[:, None] * units)
    solve_cholesky(cholesky(bent[None]), step)

    # Try lengths from the first at which a group reaches zero up to one, stopping each group at
    # zero. Keep the best.
    rates = np.where(thresholds > 0, -(units * step).sum(axis=1) / norms, 0.0)
    lengths = max(rates.max(), 1.0) ** -_LENGTHS
    moves = np.where(lengths * rates[:, None] > 1 - 1e-12, -x, lengths * step)
    flat, moved = moves.reshape(len(moves), -1), x + moves
    growth = (moves * (x + moved)).sum(axis=2) / (np.sqrt((moved * moved).sum(axis=2)) + norms)
    values = ((flat @ matrix / 2 + slopes.ravel()) * flat).sum(axis=1) + growth @ thresholds
    best = values.argmin()
    return (moves[best], -values[best]) if values[best] < 0 else (0 * x, 0.0)


def times_blocks(blocks: Array, vector: Array) -> Array:
    size = blocks.shape[1]
    if size == 1:
        return blocks.ravel() * vector
    return (blocks[:, :, :size] @ vector.reshape(-1, size, 1)).ravel()


def dense_part(model: Quadratic, groups: Array) -> Array:
    """The matrix on some of the groups."""
    (n_blocks, size, line), width = model.blocks.shape, model.entries.shape[1]
    entries = model.entries[groups].ravel()
    matrix = model.blocks.reshape(-1, line).take(entries, axis=0).take(entries % size, axis=1)
    if n_blocks > 1:
        matrix *= np.equal.outer(entries // size, entries // size)
    if len(model.signs):
        U = model.U.reshape(len(model.entries), -1)[groups].reshape(len(entries), -1)
        matrix += U * model.signs @ U.T
    matrix.reshape(-1)[:: len(entries) + 1] += np.repeat(model.ridge[groups], width)
    return matrix
