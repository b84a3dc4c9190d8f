"""The penalty at which each column starts to matter, which depends on its units.

A default grid must reach down to the column in the smallest units, and a search must not give up
before it gets there.
"""

from dataclasses import dataclass

import numpy as np

from ..data.summary import Summary
from ..inputs.options import Options
from ..types import Array

_LAST_LASSO = 1e-3  # of the penalty at which the first feature enters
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
    deviations: Array  # what standardising divides by
    factors: Array  # from `penalty_factor`
    critical_penalties: Array  # where a lasso would let each in if it were alone; zero for a ridge

    def last_lasso(self, first: float) -> float:
        """Where a lasso leaves even the column of least spread nearly unpenalised.

            1e-3 * (the first penalty of the standardised problem) * (the least deviation)

        It is never above 1e-3 * `first`.
        """
        is_counted = self._is_counted()
        deviations = self.deviations[is_counted]
        critical_penalties = self.critical_penalties[is_counted]
        if self.options.standardize or not critical_penalties.any():
            return _LAST_LASSO * first
        standardised_first = (critical_penalties / deviations).max()
        return _LAST_LASSO * min(first, standardised_first * deviations.min())

    def last_ridge(self) -> float:
        """Where the penalty's ridge barely shrinks any column, or infinity if that is no aim.

        With more features than rows, the large columns fit every row before a small one counts.
        """
        is_tall = 0 < len(self.columns) <= self.summary.n_rows
        if self.options.l1_ratio == 1 or self.options.standardize or not is_tall:
            return np.inf
        # A column that the user has penalised heavily is not to be freed by a longer grid.
        factors = np.minimum(self.factors, np.median(self.factors))
        return _LAST_SHRINKAGE * self._least_of_columns(self._halving_penalties(factors))

    def last_chance(self) -> float:
        """The penalty by which every column has had its chance to enter. A search must reach it.

        A feature has had it once a lasso would let in even noise, and a ridge at most halves it.
        """
        chances = np.full(len(self.columns), np.inf)
        if self.options.l1_ratio < 1:
            chances = self._halving_penalties(self.factors)
        if self.options.l1_ratio > 0:
            chances = np.minimum(chances, self._noise_penalties())
        return self._least_of_columns(chances)

    def _least_of_columns(self, penalties: Array) -> float:
        """The least of the features' penalties, where a factor counts by a typical row's level."""
        least = penalties[self._is_counted() & ~self.is_level].min(initial=np.inf)
        levels = np.flatnonzero(self.is_level)
        factor_starts = np.flatnonzero(np.diff(self.columns[levels])) + 1
        for own in np.split(levels, factor_starts) if len(levels) else []:
            least = min(least, _weighted_median(penalties[own], self.spreads[own]))
        return float(least)

    def _noise_penalties(self) -> Array:
        """Where each feature's lasso equals the slope that noise has: sqrt(curvature * weight).

        That is the standard deviation of the slope if rows have equal weights. The lightest row's
        weight errs toward a longer search.
        """
        slopes = np.sqrt(self._curvatures() * self.summary.lightest)
        return slopes / (self.options.l1_ratio * self.factors) * self.weight_unit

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
