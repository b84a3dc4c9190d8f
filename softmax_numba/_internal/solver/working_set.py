"""A wide lasso, solved on the few terms that matter and then checked on all of them.

The proof on the working set holds for the whole problem if, at that proof's dual point, no term
outside has a critical penalty above the strength. `screening.py` measures those.
"""

import numpy as np

from ..types import Array
from . import tuning
from .fallbacks import minimise_lasso
from .goal import Goal, Solution
from .minimise import Solver
from .objective import Objective, Point
from .penalty import Penalty
from .proof import Proof
from .screening import Screening


class WorkingSet:
    """Keeps its terms, and the solver's curvature, from one penalty to the next."""

    def __init__(self, loss: Objective, unit: Penalty, solver: Solver, start: Array | None) -> None:
        self._loss = loss
        self._unit = unit
        self._solver = solver
        self._screening = Screening(loss, unit)
        # The set, and the problem on it. Until the first fit it is every term.
        self.terms = np.arange(loss.shape[0])
        self._inner_loss = loss
        self._inner_unit = unit
        self._latest: Point | Array = loss.start() if start is None else start
        self._critical_penalties = self._screening.of_gradient(loss.evaluate(self._latest).gradient)
        # The strength at which `_latest` is about optimal.
        self._strength = float(self._critical_penalties.max())

    def fit_at(self, strength: float, goal: Goal) -> Solution:
        """Return the solution, on the set's terms.

        A much weaker penalty is approached by rough fits at stronger ones, which keep the nonzero
        entries few: continuation (Hale, Yin and Zhang, 2008).
        """
        n_iter = 0
        is_far = strength < tuning.CONTINUATION * self._strength
        while True:
            level = max(strength, tuning.CONTINUATION * self._strength)
            if self._has_every_term or self._lacks_terms(level):
                self._choose_terms(level)
            rest = goal.after(n_iter)
            if rest.max_iter <= 0:  # so that what is reported is of the penalty that was asked for
                level = strength
                is_far = False
            elif is_far:
                rest = rest._replace(tol=tuning.ROUGH_TOL, is_rough=True)
            solution = self._fit_and_screen(level, rest)
            n_iter += solution.n_iter
            lacks_terms = self._lacks_terms(strength)
            if is_far:
                is_far = level > strength or lacks_terms
            elif not lacks_terms:
                return solution._replace(n_iter=n_iter, terms=self.terms)
            elif n_iter >= goal.max_iter or solution.point.value <= goal.floor:
                return Solution(solution.point, n_iter, converged=False, terms=self.terms)

    @property
    def _has_every_term(self) -> bool:
        return len(self.terms) == self._loss.shape[0]

    def _fit_and_screen(self, strength: float, goal: Goal) -> Solution:
        inner = self._inner_loss.with_penalty(self._inner_unit.scaled(strength))
        solution = minimise_lasso(self._solver, inner, self._latest, goal)
        self._latest = solution.point
        self._strength = strength
        if not self._has_every_term:
            dual_point = solution.proof or Proof.trivial(solution.point)
            self._critical_penalties = self._screening.at(inner, self.terms, dual_point, strength)
        return solution

    def _lacks_terms(self, strength: float) -> bool:
        is_wanted = self._critical_penalties > strength
        is_wanted[self.terms] = False
        return bool(is_wanted.any())

    def _choose_terms(self, strength: float) -> None:
        d, K = self._loss.shape
        is_fitted = isinstance(self._latest, Point)
        theta = self._latest.theta if isinstance(self._latest, Point) else self._latest
        # At one strength the set only grows, so that the fit ends.
        kept = self.terms
        if strength != self._strength or not is_fitted:
            kept = kept[theta.any(axis=1) | self._inner_unit.is_free]
        terms = self._nearest_terms(kept, strength)
        if len(terms) == d and self._has_every_term:
            return

        _, new_places, old_places = np.intersect1d(terms, self.terms, True, return_indices=True)
        self._latest = np.zeros((len(terms), K))
        self._latest[new_places] = theta[old_places]
        self.terms = terms
        self._inner_loss = self._loss if len(terms) == d else self._loss.restricted(terms)
        self._inner_unit = self._unit.select(terms)
        self._solver.forget_curvature()

    def _nearest_terms(self, kept: Array, strength: float) -> Array:
        """Return the kept terms and those nearest to entering, sorted. The set at most doubles."""
        d = self._loss.shape[0]
        ranking = self._critical_penalties.copy()
        ranking[kept] = np.inf
        terms = np.flatnonzero(ranking > tuning.WORKING_SET_SHARE * strength)
        # A smaller set than this would save little beside the softmax of every row.
        least = max(tuning.FIRST_ENTRIES, self._loss.summary.n_rows // tuning.ROWS_PER_PARAMETER)
        most = 2 * len(kept) + least
        if len(terms) > most:
            terms = np.sort(terms[np.argsort(-ranking[terms], kind="stable")[:most]])
        if len(terms) == 0:
            return np.arange(1)
        return np.arange(d) if 2 * len(terms) > d else terms  # not worth a copy of the columns
