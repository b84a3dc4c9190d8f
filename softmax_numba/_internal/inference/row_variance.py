"""What an average owes to which rows were drawn, beside what it owes to the coefficients.

Let m be the mean of some values v over a group whose weights w add up to W, and J its derivative by
the coefficients. With H the information and s a row's score, row i moves m by

    w_i (v_i - m) / W  +  J H^-1 w_i s_i

Call the first part a_i. Both parts go through the same strata and clusters (Graubard and Korn,
1999), so the variance of m is

    var(a)  +  2 cov(a, s) H^-1 J^T  +  J V J^T

This module sums the first two. The last is the delta method's.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..data.basis import Basis
from ..data.batches import batches
from ..data.rows import Rows
from ..types import Array, Matrix
from .covariance import row_scores
from .study import Sampling

_VALUES_AT_ONCE = 1 << 20
_LEAST_ROWS = 200


class Averaged(NamedTuple):
    """Some means of values that each row has. A cell is one such value within one group."""

    values_of: Callable[[Rows, Array], Array]  # (rows, values), of the rows at some positions
    groups_of: Callable[[Rows], Array]  # each row's group, as a position in the next two
    means: Array  # (groups, values)
    weights: Array  # of each group


class Influence(NamedTuple):
    """How single rows move some weighted sums of cells, and how they move the coefficients."""

    averaged: Averaged
    mix: Any  # a sparse matrix, (cells, sums)
    basis: Basis
    theta: Array  # for the terms of `basis`

    def on_sums(self, rows: Rows, positions: Array, groups: Array) -> Matrix:
        """Return (v - m) / W, mixed: (rows, sums). A row moves only its own group's cells."""
        averaged = self.averaged
        residuals = averaged.values_of(rows, positions) - averaged.means[groups]
        residuals /= averaged.weights[groups, None]
        n_groups, n_values = averaged.means.shape
        if n_groups == 1:
            return residuals @ self.mix
        cells = groups[:, None] * n_values + np.arange(n_values)
        starts = np.arange(len(positions) + 1) * n_values
        shape = len(positions), averaged.means.size
        return sparse.csr_array((residuals.ravel(), cells.ravel(), starts), shape) @ self.mix

    def on_coefficients(self, rows: Rows, positions: Array) -> Array:
        """Return the rows' scores, (rows, classes x terms)."""
        return row_scores(rows.take(positions), self.basis, self.theta)

    @property
    def rows_at_once(self) -> int:
        width = self.averaged.means.shape[1] + self.theta.size
        return max(_VALUES_AT_ONCE // width, _LEAST_ROWS)


def independent_sums(rows: Rows, influence: Influence, with_scores: bool) -> tuple[Array, Array]:
    """Return var(a) and cov(a, s), where a row of weight w is w independent observations."""
    groups = influence.averaged.groups_of(rows)
    counted = np.flatnonzero(rows.weights)
    variances = np.zeros(influence.mix.shape[1])
    covariances = np.zeros((len(variances), influence.theta.size))
    for start, stop in batches(len(counted), influence.rows_at_once):
        positions = counted[start:stop]
        weights = rows.weights[positions]
        moves = influence.on_sums(rows, positions, groups[positions])
        variances += (moves * moves).T @ weights
        if with_scores:
            covariances += moves.T @ (weights[:, None] * influence.on_coefficients(rows, positions))
    return variances, covariances


def sampled_sums(rows: Rows, influence: Influence, sampling: Sampling) -> tuple[Array, Array]:
    """Return var(a) and cov(a, s) under a design.

    A stratum of n units, with totals a and s, adds (n sum(a s) - sum(a) sum(s)) / (n - 1).
    """
    strata = np.zeros(len(rows.weights), np.intp) if sampling.strata is None else sampling.strata
    n_strata = strata.max() + 1
    variances = np.zeros(influence.mix.shape[1])
    covariances = np.zeros((len(variances), influence.theta.size))
    stratum_moves: Any = sparse.csr_array((n_strata, len(variances)))
    stratum_scores = np.zeros((n_strata, influence.theta.size))
    for first_rows, moves, scores in _unit_totals(rows, influence, sampling.units):
        n_peers = sampling.n_peers[first_rows]
        factors = n_peers / (n_peers - 1)
        variances += (moves * moves).T @ factors
        covariances += moves.T @ (factors[:, None] * scores)
        into_strata = _adder(strata[first_rows], (n_peers - 1) ** -0.5, n_strata)
        stratum_moves = stratum_moves + into_strata @ moves
        stratum_scores += into_strata @ scores
    variances -= (stratum_moves * stratum_moves).sum(axis=0)
    covariances -= stratum_moves.T @ stratum_scores
    return variances, covariances


def _unit_totals(
    rows: Rows, influence: Influence, units: Array
) -> Iterator[tuple[Array, Matrix, Array]]:
    """Yield runs of whole units: one row of each, and their totals of a and of w s."""
    groups = influence.averaged.groups_of(rows)
    order = np.argsort(units, kind="stable")
    _, starts, ranks = np.unique(units[order], return_index=True, return_inverse=True)
    edges = np.append(starts, len(order))
    for first, last in batches(len(starts), influence.rows_at_once):
        moves: Any = sparse.csr_array((last - first, influence.mix.shape[1]))
        scores = np.zeros((last - first, influence.theta.size))
        for start, stop in batches(edges[last] - edges[first], influence.rows_at_once):
            run = slice(edges[first] + start, edges[first] + stop)
            positions = order[run]
            into_units = _adder(ranks[run] - first, rows.weights[positions], last - first)
            moves = moves + into_units @ influence.on_sums(rows, positions, groups[positions])
            scores += into_units @ influence.on_coefficients(rows, positions)
        yield order[starts[first:last]], moves, scores


def _adder(targets: Array, weights: Array, n_targets: int) -> Matrix:
    """The matrix that adds each row, times its weight, to its target."""
    shape = n_targets, len(targets)
    return sparse.csr_array((weights, (targets, np.arange(len(targets)))), shape)
