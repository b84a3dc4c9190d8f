"""The entries of a lasso that may move. All the others stay at zero.

A group is one entry of theta, or one term's K entries if the lasso is grouped. Two classes have
opposite coefficients at the optimum, so only the second's are candidates, and the first's follow.
"""

from typing import NamedTuple, Self

import numpy as np

from ...rows.exact_hessian import Entries
from ...types import Array
from .. import tuning
from ..objective import Objective, Point
from ..penalty import find_kkt_ratios


class Support(NamedTuple):
    """Some entries of theta. A packed vector has a value for each, in order of class."""

    is_chosen: Array  # shaped like theta
    entries: Entries
    cells: Array  # their places in theta, flattened
    width: int  # of a group

    @classmethod
    def of(cls, is_chosen: Array, grouped: bool) -> Self:
        K = is_chosen.shape[1]
        entries = Entries.of(is_chosen & [False, True] if K == 2 else is_chosen)
        return cls(is_chosen, entries, entries.terms * K + entries.classes, K if grouped else 1)

    @classmethod
    def at(cls, objective: Objective, point: Point) -> Self:
        """Choose the groups that are nonzero, free, or near their thresholds.

        Far from the optimum, many correlated columns are near and few will stay, so only the
        steepest are taken.
        """
        grouped = objective.penalty.grouped
        if objective.summary.n_rows * point.theta.size**2 < tuning.PYTHON_COST:
            return cls.of(np.ones(point.theta.shape, bool), grouped)  # choosing would cost more
        ratios = kkt_ratios(point)
        least = tuning.CANDIDATE
        n_near = np.count_nonzero(ratios >= least)
        most = int(tuning.GROWTH * np.count_nonzero(ratios == np.inf) + tuning.FIRST_ENTRIES)
        if np.count_nonzero(ratios > 1) < tuning.MAX_FACTOR_SIZE:
            most = min(most, tuning.MAX_FACTOR_SIZE)  # mere candidates must not rule out a Hessian
        if n_near > most:
            least = np.partition(ratios, -most, axis=None)[-most]
        elif tuning.GROWTH * n_near > ratios.size:
            least = 0  # the rest cost less than a rebuild for one of them
        return cls.of(ratios >= least, grouped)

    def kkt_ratios_outside(self, point: Point) -> Array:
        """Return each entry's `kkt_ratios`, or zero if it is within the support."""
        ratios = kkt_ratios(point)
        ratios.put(self.cells, 0)
        return ratios

    def lacks_entries(self, point: Point) -> bool:
        return bool((self.kkt_ratios_outside(point) > 1).any())

    def unpack(self, moves: Array) -> Array:
        """Return a packed vector as a step, shaped like theta."""
        step = np.zeros(self.is_chosen.shape)
        step.put(self.cells, moves)
        if self.is_chosen.shape[1] == 2:
            step[:, 0] -= step[:, 1]
        return step


def kkt_ratios(point: Point) -> Array:
    """Return each entry's slope over its threshold, or infinity if it is nonzero or free.

    An entry should leave zero if that is above one. The first of two classes gets zero.
    """
    ratios = np.empty(point.theta.shape)
    find_kkt_ratios(point.theta, point.gradient, point.penalty.strengths(ratios), ratios)
    if point.theta.shape[1] == 2:
        ratios[:, 0] = 0
    return ratios
