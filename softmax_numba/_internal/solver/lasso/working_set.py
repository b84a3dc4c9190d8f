"""A wide lasso, solved on the few terms that matter and then checked on all of them.

The proof on the working set holds for the whole problem if, at that proof's dual point, no term
outside has a critical penalty above the strength. That is the strength below which a term
leaves zero, and `Screening` measures it.
"""

from typing import NamedTuple

import numpy as np

from ...rows.rows import Rows
from ...types import Array
from .. import tuning
from ..fallbacks import minimise_lasso
from ..loop import Solver
from ..objective import Objective, Point
from ..penalty import Penalty
from ..proof import Goal, Proof, Solution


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


class _Scan(NamedTuple):
    """The last pass over every term."""

    residuals: Array  # (rows, K)
    critical_penalties: Array


class Screening:
    """On dense rows in memory, it skips terms that cannot have come near since the last scan."""

    def __init__(self, loss: Objective, unit: Penalty) -> None:
        self._loss = loss
        self._unit = unit
        self._inverse_thresholds = 1 / np.where(unit.is_free, np.inf, unit.lasso[:, 0])
        self._scan: _Scan | None = None

    def of_gradient(self, gradient: Array, terms: Array | slice = slice(None)) -> Array:
        """Return the critical penalties of these terms, from their rows of the loss's gradient."""
        sizes = np.ascontiguousarray(self._unit.sizes(gradient).T)  # a max along short rows is slow
        return sizes.max(axis=0) * self._inverse_thresholds[terms]

    def at(self, inner: Objective, terms: Array, proof: Proof, strength: float) -> Array:
        """Return all the critical penalties at the dual point of a proof on a few terms.

        Only those that are proven to be below `strength` may be guesses.
        """
        rows = inner.data
        if isinstance(rows, Rows) and isinstance(rows.X, np.ndarray):
            residuals = np.empty((len(rows.weights), proof.theta.shape[1]))
            rows.dual_gradient(inner.basis, proof.theta, proof.step, False, residuals)
            return self.of_residuals(residuals, strength)
        theta = np.zeros(self._loss.shape)
        theta[terms] = proof.theta
        step = np.zeros(self._loss.shape)
        step[terms[-len(proof.step) :]] = proof.step  # it may be for the intercept alone
        sums = self._loss.data.total(Rows.dual_gradient, self._loss.basis, theta, step, False)
        return self.of_gradient(sums.gradient)

    def of_residuals(self, residuals: Array, strength: float) -> Array:
        """Do the same from the rows' residuals w (q - y), whose sum with a term is its gradient."""
        rows = self._loss.data
        basis = self._loss.basis
        assert isinstance(rows, Rows)
        if self._scan is None:
            ones = np.ones((len(residuals), 1))
            lengths = np.sqrt(rows.weighted_sums(basis, ones, n_powers=2)[1, :, 0])
            self._lengths_over_thresholds = lengths * self._inverse_thresholds
        else:
            guesses, bounds = self._from_last_scan(self._scan, residuals)
            is_near = guesses > tuning.WORKING_SET_SHARE * strength
            doubtful = np.flatnonzero(is_near | (bounds > strength))
            if len(doubtful) <= tuning.RESCAN_SHARE * len(guesses):
                sums = rows.columns(doubtful).weighted_sums(basis.select(doubtful), residuals)
                guesses[doubtful] = self.of_gradient(sums[0, : len(doubtful)], doubtful)
                return guesses
        self._scan = _Scan(residuals, self.of_gradient(rows.weighted_sums(basis, residuals)[0]))
        return self._scan.critical_penalties

    def _from_last_scan(self, scan: _Scan, residuals: Array) -> tuple[Array, Array]:
        """Return guesses at the critical penalties, and upper bounds on them.

        With the residuals r = c r0 + e, Cauchy and Schwarz give |x . r| <= |c| |x . r0| + |x| |e|.
        """
        r0 = scan.residuals
        c = float(np.vdot(residuals, r0)) / (float(np.vdot(r0, r0)) or 1.0)
        squares_by_class = ((residuals - c * r0) ** 2).sum(axis=0)
        e_square = squares_by_class.sum() if self._unit.grouped else squares_by_class.max()
        guesses = abs(c) * scan.critical_penalties
        return guesses, guesses + e_square**0.5 * self._lengths_over_thresholds
