"""The entries of a lasso that may move. All the others stay at zero.

A group is one entry of theta, or one term's K entries if the lasso is grouped. Two classes have
opposite coefficients at the optimum, so only the second's are candidates, and the first's follow.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..data.curvature import Entries
from ..plain.penalty import find_kkt_ratios
from ..types import Array
from . import tuning
from .objective import Objective, Point


class Support(NamedTuple):
    """Packed vectors hold its entries in order of class."""

    is_chosen: Array  # shaped like theta
    entries: Entries
    cells: Array  # of theta, flattened
    width: int  # of a group
    has_every_entry: bool

    @staticmethod
    def of(is_chosen: Array, grouped: bool) -> "Support":
        return _support(is_chosen.tobytes(), is_chosen.shape, grouped)

    @staticmethod
    def at(objective: Objective, point: Point) -> "Support":
        """The groups that are nonzero, free, or near their thresholds.

        Far from the optimum, many correlated columns are near and few will stay, so only the
        steepest are taken.
        """
        theta, summary, grouped = point.theta, objective.summary, objective.penalty.grouped
        if summary.n_rows * theta.size**2 < tuning.PYTHON_COST:  # too small to be worth choosing
            return _support(None, theta.shape, grouped)
        (pulls, n_held), least = _pulls(point), tuning.CANDIDATE
        n_near = np.count_nonzero(pulls >= least)
        most = tuning.GROWTH * n_held + tuning.FIRST_ENTRIES
        if n_near > most:
            least = np.partition(pulls, -int(most), axis=None)[-int(most)]
        elif tuning.GROWTH * n_near > pulls.size:
            least = 0  # the rest cost less than a rebuild for one of them
        return Support.of(pulls >= least, grouped)

    def pulls_outside(self, point: Point) -> Array:
        """Each slope over its threshold, and zero within the support."""
        pulls = _pulls(point)[0]
        pulls.put(self.cells, 0)
        return pulls

    def lacks_entries(self, point: Point) -> bool:
        return not self.has_every_entry and bool(np.count_nonzero(self.pulls_outside(point) > 1))

    def unpack(self, moves: Array) -> Array:
        step = np.zeros(self.is_chosen.shape)
        step.put(self.cells, moves)
        if self.is_chosen.shape[1] == 2:
            step.put(self.cells - 1, -moves)
        return step


class Site(NamedTuple):
    """Where a method is built."""

    objective: Objective
    point: Point
    support: Support | None  # a lasso's
    damping: float


@lru_cache(maxsize=4)  # a path asks for the same one again and again
def _support(mask: bytes | None, shape: tuple[int, int], grouped: bool) -> Support:
    d, K = shape
    is_chosen = np.ones(shape, bool) if mask is None else np.frombuffer(mask, bool).reshape(shape)
    entries = Entries.of(is_chosen & (np.arange(K) >= (K == 2)))
    cells = entries.terms * K + entries.classes
    return Support(is_chosen, entries, cells, K if grouped else 1, len(cells) == d * (K - (K == 2)))


def _pulls(point: Point) -> tuple[Array, float]:
    pulls = np.empty(point.theta.shape)
    find_kkt_ratios(point.theta, point.gradient, point.penalty.strengths(pulls), pulls)
    if pulls.shape[1] == 2:
        pulls[:, 0] = 0
    return pulls, np.count_nonzero(pulls == np.inf)
