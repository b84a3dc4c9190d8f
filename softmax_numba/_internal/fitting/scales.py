"""The penalty at which each column starts to matter, which depends on its units.

A default grid must reach down to the column in the smallest units.
"""

from dataclasses import dataclass

import numpy as np

from ..inputs.arguments import Options
from ..rows.summary import Summary
from ..types import Array

_LAST_LASSO = 1e-3  # of the penalty at which the first feature enters
_RARE = 0.1  # a sparse feature is rare, like most words, if a smaller share of rows store it
_LAST_PULL = 0.25  # of the penalty at which a single row would bring a rare feature in
_LAST_SHRINKAGE = 0.01  # the most that a grid's last ridge shrinks a column
_DUST = 2.0**-30  # of an ordinary deviation: rounding residue, as in an embedding's dead columns


@dataclass
class FeatureScales:
    """What is known before any fit. Each array covers the penalised features that vary."""

    options: Options
    summary: Summary  # of all the features, with weights divided by `weight_unit`
    weight_unit: float
    columns: Array  # the position of the column of X that the feature comes from
    is_level: Array
    spreads: Array  # weighted sums of squares about the mean
    n_stored: Array  # how many rows store a value, which for dense X is all
    deviations: Array  # what standardising divides by
    factors: Array  # from `penalty_factor`
    critical_penalties: Array  # where a lasso would let each in if it were alone; zero for a ridge

    def last_lasso(self, first: float) -> float:
        """Where a lasso leaves even the column of least spread nearly unpenalised.

            1e-3 * (the first penalty of the standardised problem) * (the least deviation)

        It is never above 1e-3 * `first`. A rare feature's deviation is small whatever its units,
        so it takes the grid no further than a little past where it would enter for a single row.
        """
        is_counted = self._is_counted()
        deviations = self.deviations[is_counted]
        critical_penalties = self.critical_penalties[is_counted]
        if self.options.standardize or not critical_penalties.any():
            return _LAST_LASSO * first
        standardised_first = (critical_penalties / deviations).max()
        lasts = _LAST_LASSO * standardised_first * deviations
        floors = np.where(self._is_rare(), _LAST_PULL * self._one_row_penalties(), 0)
        return min(_LAST_LASSO * first, np.maximum(lasts, floors[is_counted]).min())

    def last_ridge(self) -> float:
        """Where the penalty's ridge barely shrinks any column, or infinity if that is no aim.

        With more features than rows, the large columns fit every row before a small one counts.
        """
        is_tall = 0 < len(self.columns) <= self.summary.n_rows
        if self.options.l1_ratio == 1 or self.options.standardize or not is_tall:
            return np.inf
        # A column that the user has penalised heavily is not to be freed by a longer grid.
        factors = np.minimum(self.factors, np.median(self.factors))
        penalties = self._halving_penalties(factors)
        if self.options.l1_ratio > 0:  # `last_lasso` speaks for these
            penalties[self._is_rare()] = np.inf
        return _LAST_SHRINKAGE * self._least_of_columns(penalties)

    def _is_rare(self) -> Array:
        return (self.n_stored < _RARE * self.summary.n_rows) & ~self.is_level

    def _one_row_penalties(self) -> Array:
        """Where each feature's lasso equals a typical row's weight times a typical stored value."""
        weight = self.summary.weight / self.summary.n_rows
        values = np.sqrt(self.spreads / (weight * self.n_stored))
        return weight * values / (self.options.l1_ratio * self.factors) * self.weight_unit

    def _least_of_columns(self, penalties: Array) -> float:
        """The least of the features' penalties, where a factor counts by a typical row's level."""
        least = penalties[self._is_counted() & ~self.is_level].min(initial=np.inf)
        levels = np.flatnonzero(self.is_level)
        factor_starts = np.flatnonzero(np.diff(self.columns[levels])) + 1
        for own in np.split(levels, factor_starts) if len(levels) else []:
            least = min(least, _weighted_median(penalties[own], self.spreads[own]))
        return float(least)

    def _halving_penalties(self, factors: Array) -> Array:
        """Where each feature's ridge equals its curvature, and so halves its coefficient."""
        ridges = (1 - self.options.l1_ratio) * factors
        return self._curvatures() / ridges * self.weight_unit

    def _curvatures(self) -> Array:
        """The loss's second derivative in the model of intercepts alone: spread * p (1 - p).

        It is the mean over classes, for the coefficient that the penalty sees.
        """
        shares = self.summary.class_weights / self.summary.weight
        curvatures = self.spreads * np.mean(shares * (1 - shares))
        return curvatures / self.deviations**2 if self.options.standardize else curvatures

    def _is_counted(self) -> Array:
        """Leave out dust, which would stretch a grid over dozens of powers of ten."""
        if self.options.standardize or not len(self.deviations):
            return np.ones(len(self.deviations), bool)
        # Columns in huge units, such as timestamps, do not make dust of an ordinary one.
        ordinary = min(1.0, np.median(self.deviations))
        return self.deviations > _DUST * ordinary


def _weighted_median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    running = weights[order].cumsum()
    return values[order[np.searchsorted(running, running[-1] / 2)]]
