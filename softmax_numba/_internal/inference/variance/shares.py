"""Tells y's rows of shares from its rows of counts.

The likelihood is the same for both, but a sandwich is not. A row of counts is several
observations, which differ among themselves. A row of shares is the outcome of just one.
"""

from typing import Any, NamedTuple

import numpy as np

from ...inputs.arrays import is_dask
from ...rows.rows import Data, Rows
from ...types import Array

NEARLY_ONE = 0.05  # rounded shares add up to within this of one
_WHOLE = 1e-9  # of a row's total: a count that was computed is this near a whole number
_ROUNDING = 0.005 / (1 - NEARLY_ONE)  # of a share that is given to two decimals


class Observations(NamedTuple):
    """What each row stands for."""

    sizes: Array  # of each of its observations, which multiplies that one's gradient
    is_count: Array  # whether they fall in different classes, or else all have the row's shares


class Shares(NamedTuple):
    """How to read a y that has fractions."""

    # How often each row was observed: `sample_weight`, or 1. None if it is the row's whole weight.
    frequencies: Array | float | None
    has_counts: bool  # false among percentages or amounts, of which a few are whole by chance

    def totals(self, rows: Rows) -> Array:
        """Return what each row of y added up to."""
        if self.frequencies is None:
            return np.ones(len(rows.weights))
        return rows.weights / self.frequencies


ONE_A_ROW = Shares(frequencies=1.0, has_counts=False)  # as in a survey, whatever the weights are


def observations(rows: Rows, shares: Shares | None) -> Observations:
    """Without `shares`, y is labels or counts."""
    n_rows = len(rows.weights)
    if shares is None:
        return Observations(np.ones(n_rows), np.full(n_rows, True))
    totals = shares.totals(rows)
    is_count = np.full(n_rows, False)
    if shares.has_counts:
        is_count = _is_whole(rows, totals, _WHOLE)
    return Observations(np.where(is_count, 1.0, totals), is_count)


def _is_whole(rows: Rows, totals: Array, tolerance: float) -> Array:
    """For each row, whether its shares of its total are whole, to within a part of that total."""
    counts = rows.targets.values * totals
    return np.asarray((np.abs(counts - counts.round()) <= tolerance * totals).all(axis=0))


class _Tally(NamedTuple):
    n_fractional: int  # rows of y
    n_amounts: int  # those of them that do not add up to one
    n_not_counts: int  # rows that, times their weights, are not whole
    n_not_trials: int  # nor even whole to within the rounding of a share
    rounded_counts: Array  # by class
    counts: Array


def _tally(rows: Rows, shares: Shares) -> _Tally:
    totals = shares.totals(rows)
    is_fractional = ~_is_whole(rows, totals, _WHOLE)
    counts = rows.targets.values * rows.weights
    return _Tally(
        n_fractional=is_fractional.sum(),
        n_amounts=(is_fractional & (np.abs(totals - 1) > NEARLY_ONE)).sum(),
        n_not_counts=(~_is_whole(rows, rows.weights, _WHOLE)).sum(),
        n_not_trials=(~_is_whole(rows, rows.weights, _ROUNDING)).sum(),
        rounded_counts=counts.round().sum(axis=1),
        counts=counts.sum(axis=1),
    )


def read_shares(data: Data, sample_weight: Any) -> Shares | None:
    """Return how to read a matrix y, or None if it is counts.

    In memory, `sample_weight` is that of the rows that are used.
    """
    frequencies = sample_weight if data.is_in_memory else None
    shares = Shares(1.0 if sample_weight is None else frequencies, has_counts=True)
    tally = data.total(_tally, shares)
    if not tally.n_fractional:
        return None
    if sample_weight is not None and not tally.n_amounts:
        if not tally.n_not_counts:
            return None
        if shares.frequencies is None:
            _require_totals_of_one(tally.counts.sum(), sample_weight)
        # Shares that their weights turn into counts are out of that many trials. Tiny shares are
        # all near a count of zero, which shows nothing.
        if not tally.n_not_trials and (tally.rounded_counts > tally.counts / 2).all():
            return None
    return shares._replace(has_counts=not tally.n_amounts)


def _require_totals_of_one(total_weight: float, sample_weight: Any) -> None:
    """A partition's rows have only the product of each total and its `sample_weight`."""
    given = sample_weight.sum().compute() if is_dask(sample_weight) else np.asarray(sample_weight)
    if abs(total_weight / np.sum(given, dtype=float) - 1) > NEARLY_ONE:
        raise ValueError(
            "On Dask, cov='robust' takes sample_weight only if y is labels, counts, or shares that "
            "add up to one. Divide each row of y by its total, or use X.compute()."
        )
