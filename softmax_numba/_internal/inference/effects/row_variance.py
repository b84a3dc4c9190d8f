"""What an average owes to which rows were drawn, beside what it owes to the coefficients.

Let m be the mean of some values v over a group whose weights w add up to W, and J its derivative by
the coefficients. With H the information and s a row's gradient, row i moves m by

    w_i (v_i - m) / W  +  J H^-1 w_i s_i

Call the first part a_i; it is zero outside the group. Both parts go through the same strata and
clusters, so the variance of m is

    var(a)  +  2 cov(a, s) H^-1 J^T  +  J V J^T

This module sums var(a) and cov(a, s). The last term is the delta method's.

A cell is one value's mean in one group. A row moves only its own group's cells, so the cost here
does not grow with the number of groups.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ...jit.threads import batches
from ...rows.basis import Basis
from ...rows.rows import Rows
from ...types import Array
from ..variance.covariance import row_gradients
from ..variance.sampling_design import Sampling
from ..variance.shares import Shares, observations

_VALUES_AT_ONCE = 1 << 20
_LEAST_ROWS = 200
_NOBODY = -1


class RowValues(NamedTuple):
    """The values behind some cells."""

    values_of: Callable[[Rows, Array], Array]  # of the rows at some positions: (rows, values)
    groups_of: Callable[[Rows], Array]  # each row's group, as a position in the next two
    means: Array  # (groups, values)
    weights: Array  # of each group


class References(NamedTuple):
    """Cell (g, v) is compared with cell (groups[g], values[v])."""

    groups: Array
    values: Array


class RowMoments(NamedTuple):
    """What this module sums, for each cell. The first two axes are (groups, values)."""

    variances: Array  # var(a)
    with_reference: Array  # the covariance of a with its reference cell's a, if there is one
    with_gradients: Array  # cov(a, s), along a third axis; that is empty if it was not asked for

    def plus(self, other: Self) -> Self:
        return type(self)(*map(np.add, self, other))


class Influence(NamedTuple):
    """How single rows move the cells, and how they move the coefficients."""

    cells: RowValues
    references: References | None
    basis: Basis
    theta: Array | None  # for the terms of `basis`; None if cov(a, s) is not wanted

    @property
    def n_gradients(self) -> int:
        return 0 if self.theta is None else self.theta.size

    @property
    def rows_at_once(self) -> int:
        width = self.cells.means.shape[1] + self.n_gradients
        return max(_VALUES_AT_ONCE // max(width, 1), _LEAST_ROWS)

    def no_moments(self) -> RowMoments:
        shape = self.cells.means.shape
        return RowMoments(np.zeros(shape), np.zeros(shape), np.zeros((*shape, self.n_gradients)))

    def of_rows(self, rows: Rows, positions: Array, groups: Array) -> "_Totals":
        """Return (v - m) / W and s for the rows at these positions. Each row is its own owner."""
        own_groups = groups[positions]
        moves = self.cells.values_of(rows, positions) - self.cells.means[own_groups]
        moves /= self.cells.weights[own_groups, None]
        gradients = np.empty((len(positions), 0))
        if self.theta is not None:
            gradients = row_gradients(rows.take(positions), self.basis, self.theta)
        return _Totals(positions, gradients, np.arange(len(positions)), own_groups, moves)


class _Totals(NamedTuple):
    """Sums of s and a for some owners, which are rows, clusters or strata.

    An owner has one entry of a for each group that it has rows in. Entries are sorted by owner and
    then by group.
    """

    owners: Array  # their numbers
    gradients: Array  # (owners, parameters)
    entry_owners: Array  # positions in `owners`
    entry_groups: Array
    moves: Array  # (entries, values)

    def summed(self, new_owners: Array, weights: Array, n_groups: int) -> "_Totals":
        """Add each owner's sums, times its weight, to those of its new owner."""
        owners, places = np.unique(new_owners, return_inverse=True)
        keys = places[self.entry_owners] * n_groups + self.entry_groups
        keys, entry_places = np.unique(keys, return_inverse=True)
        return _Totals(
            owners=owners,
            gradients=_add_rows(self.gradients, weights, places),
            entry_owners=keys // n_groups,
            entry_groups=keys % n_groups,
            moves=_add_rows(self.moves, weights[self.entry_owners], entry_places),
        )

    def followed_by(self, other: "_Totals") -> "_Totals":
        other = other._replace(entry_owners=other.entry_owners + len(self.owners))
        return _Totals(*map(np.concatenate, zip(self, other, strict=True)))

    def run(self, start: int, stop: int) -> "_Totals":
        """Return the owners at positions from `start` to `stop`."""
        entries = slice(*np.searchsorted(self.entry_owners, [start, stop]))
        return _Totals(
            owners=self.owners[start:stop],
            gradients=self.gradients[start:stop],
            entry_owners=self.entry_owners[entries] - start,
            entry_groups=self.entry_groups[entries],
            moves=self.moves[entries],
        )


class _Collector:
    """Sums totals by cluster or by stratum, when they come in order, a batch at a time."""

    def __init__(self, n_groups: int) -> None:
        self._n_groups = n_groups
        self._unfinished: _Totals | None = None

    def add(self, totals: _Totals, owners: Array, weights: Array, next_owner: int) -> _Totals:
        """Return the totals of those `owners` that are complete: all but `next_owner`."""
        if self._unfinished is not None:
            totals = self._unfinished.followed_by(totals)
            owners = np.append(self._unfinished.owners, owners)
            weights = np.append(1.0, weights)
        totals = totals.summed(owners, weights, self._n_groups)
        n_complete = int(np.count_nonzero(totals.owners != next_owner))
        self._unfinished = None
        if n_complete < len(totals.owners):
            self._unfinished = totals.run(n_complete, n_complete + 1)
        return totals.run(0, n_complete)


def independent_moments(rows: Rows, influence: Influence, shares: Shares | None) -> RowMoments:
    """Sum the moments over independent observations. Without `shares`, a row has w of them."""
    factors = rows.weights * observations(rows, shares).sizes
    moments = influence.no_moments()
    groups = influence.cells.groups_of(rows)
    counted = np.flatnonzero(rows.weights)
    order = counted[np.argsort(groups[counted], kind="stable")]  # so a batch has few groups
    for start, stop in batches(len(order), influence.rows_at_once):
        positions = order[start:stop]
        totals = influence.of_rows(rows, positions, groups)
        _add_products(moments, totals, factors[positions], influence.references)
    return moments


def sampled_moments(rows: Rows, influence: Influence, sampling: Sampling) -> RowMoments:
    """Sum the moments under clusters or a design.

    A stratum of n units, whose totals are a and s, adds (n sum(a s) - sum(a) sum(s)) / (n - 1).
    """
    moments = influence.no_moments()
    groups = influence.cells.groups_of(rows)
    units = sampling.units
    strata = np.zeros_like(units) if sampling.strata is None else sampling.strata
    stratum_of_unit = np.zeros(units.max() + 1, np.intp)
    stratum_of_unit[units] = strata
    units_in_stratum = np.zeros(strata.max() + 1)
    units_in_stratum[strata] = sampling.n_peers

    order = np.lexsort([units, strata])
    by_unit = _Collector(len(influence.cells.weights))
    by_stratum = _Collector(len(influence.cells.weights))
    for start, stop in batches(len(order), influence.rows_at_once):
        positions = order[start:stop]
        next_unit = units[order[stop]] if stop < len(order) else _NOBODY
        next_stratum = strata[order[stop]] if stop < len(order) else _NOBODY

        of_rows = influence.of_rows(rows, positions, groups)
        of_units = by_unit.add(of_rows, units[positions], rows.weights[positions], next_unit)
        own_strata = stratum_of_unit[of_units.owners]
        n = units_in_stratum[own_strata]
        _add_products(moments, of_units, n / (n - 1), influence.references)

        of_strata = by_stratum.add(of_units, own_strata, np.ones(len(n)), next_stratum)
        n = units_in_stratum[of_strata.owners]
        _add_products(moments, of_strata, -1 / (n - 1), influence.references)
    return moments


def _add_products(
    moments: RowMoments, totals: _Totals, factors: Array, references: References | None
) -> None:
    """Add each owner's a a, a a_reference and a s, times its factor, to the moments."""
    groups = totals.entry_groups
    if not len(groups):
        return
    entry_factors = factors[totals.entry_owners]
    present, places = np.unique(groups, return_inverse=True)
    moments.variances[present] += _add_rows(totals.moves**2, entry_factors, places)
    if references is not None:
        products = totals.moves * _reference_moves(totals, references)
        moments.with_reference[present] += _add_rows(products, entry_factors, places)
    if totals.gradients.size:
        ends = np.bincount(places).cumsum()
        by_group = np.split(np.argsort(places, kind="stable"), ends[:-1])
        for group, entries in zip(present, by_group, strict=True):
            scaled = totals.moves[entries] * entry_factors[entries, None]
            moments.with_gradients[group] += (
                scaled.T @ totals.gradients[totals.entry_owners[entries]]
            )


def _reference_moves(totals: _Totals, references: References) -> Array:
    """For each entry, return its owner's a for the reference cells: zero if it has none there."""
    n_groups = len(references.groups)
    keys = totals.entry_owners * n_groups + totals.entry_groups
    wanted = totals.entry_owners * n_groups + references.groups[totals.entry_groups]
    found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    moves = totals.moves[found][:, references.values]
    moves[keys[found] != wanted] = 0
    return moves


def _add_rows(values: Array, weights: Array, targets: Array) -> Array:
    """Add each row of `values`, times its weight, to the row of the result that is its target."""
    n_rows = len(targets)
    shape = (targets.max(initial=-1) + 1, n_rows)
    return sparse.csc_array((weights, targets, np.arange(n_rows + 1)), shape) @ values
