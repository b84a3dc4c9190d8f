"""A wide lasso, solved on the few terms that matter and then checked on all of them.

A term's pull is the penalty's strength below which it leaves zero. The proof on the working set
holds for the whole problem if, at that proof's dual point, no term outside pulls harder.
"""

import numpy as np

from ..data.rows import Rows
from ..types import Array
from . import tuning
from .minimise import Goal, Solution, Solver
from .objective import Objective, Point
from .penalty import Penalty


class WorkingSet:
    """Keeps its terms, and the solver's curvature, from one penalty to the next."""

    def __init__(self, loss: Objective, unit: Penalty, solver: Solver, start: Array | None) -> None:
        self._loss, self._unit, self._solver = loss, unit, solver
        self._gauge = _Gauge(loss, unit)
        self._inner, self._inner_unit, self.terms = loss, unit, np.arange(loss.shape[0])
        self._latest: Point | Array = loss.start() if start is None else start
        self._pulls = self._gauge.of(loss.evaluate(self._latest).gradient)
        self._strength = float(self._pulls.max())  # at which the latest point is about optimal

    def solve(self, strength: float, goal: Goal) -> Solution:
        """The solution on `terms`.

        A much weaker penalty is approached by rough fits at stronger ones, which keep the nonzero
        entries few: continuation (Hale, Yin and Zhang, 2008).
        """
        n_iter, is_far = 0, strength < tuning.CONTINUATION * self._strength
        while True:
            level = max(strength, tuning.CONTINUATION * self._strength)
            if self._inner is self._loss or self._lacks_terms(level):
                self._choose_terms(level)
            rest = goal.after(n_iter)
            if rest.max_iter <= 0:
                level, is_far = strength, False
            elif is_far:
                rest = rest._replace(tol=tuning.ROUGH_TOL, is_rough=True)
            solution = self._fit(level, rest)
            n_iter += solution.n_iter
            is_short = self._lacks_terms(strength)
            if is_far:
                is_far = level > strength or is_short
            elif not is_short:
                return solution._replace(n_iter=n_iter)
            elif n_iter >= goal.max_iter or solution.point.value <= goal.floor:
                return Solution(solution.point, n_iter, False, has_failed=solution.has_failed)

    def _fit(self, strength: float, goal: Goal) -> Solution:
        inner = self._inner.with_penalty(self._inner_unit.scaled(strength))
        solution = self._solver.minimise(inner, self._latest, goal)
        self._latest, self._strength, proof = solution.point, strength, solution.proof
        if len(self.terms) < len(self._pulls):
            theta, step = (proof.theta, proof.step) if proof else (solution.point.theta, None)
            self._pulls = self._gauge.at(inner, self.terms, theta, step, strength)
        return solution

    def _lacks_terms(self, strength: float) -> bool:
        is_wanted = self._pulls > strength
        is_wanted[self.terms] = False
        return bool(is_wanted.any())

    def _choose_terms(self, strength: float) -> None:
        """At one strength the set only grows, so the fit ends. It at most doubles."""
        (d, K), ranking, latest = self._loss.shape, self._pulls.copy(), self._latest
        theta, kept = latest.theta if isinstance(latest, Point) else latest, self.terms
        if strength != self._strength or not isinstance(latest, Point):
            kept = kept[theta.any(axis=1) | self._inner_unit.is_free]
        ranking[kept] = np.inf
        terms = (ranking > tuning.WORKING_SET_SHARE * strength).nonzero()[0]
        least = self._loss.summary.n_rows // tuning.ROWS_PER_TERM
        most = 2 * len(kept) + max(tuning.FIRST_ENTRIES, least)
        if len(terms) > most:
            terms = np.sort(terms[np.argsort(-ranking[terms], kind="stable")[:most]])
        if 2 * len(terms) > d or len(terms) == 0:  # not worth a copy of the columns
            terms = np.arange(d if len(terms) else 1)
        if len(terms) == len(self.terms) == d:
            return
        self._inner = self._loss if len(terms) == d else self._loss.restricted(terms)
        self._inner_unit = self._unit.select(terms)
        targets = terms.searchsorted(self.terms)
        sources = (terms.take(targets, mode="clip") == self.terms).nonzero()[0]

        def moved(values: Array) -> Array:
            result = np.zeros((len(terms), K))
            result[targets[sources]] = values[sources]
            return result

        self.terms, self._latest = terms, moved(theta)
        self._solver.change_terms(moved)


class _Gauge:
    """Measures pulls. On dense rows in memory it skips the terms that cannot have come near."""

    def __init__(self, loss: Objective, unit: Penalty) -> None:
        self._loss, self._unit = loss, unit
        self._inverse = 1 / np.where(unit.is_free, np.inf, unit.lasso[:, 0])
        self._known: tuple[Array, Array] | None = None  # residuals, and the pulls that they gave

    def of(self, gradient: Array, terms: Array | slice = slice(None)) -> Array:
        sizes = np.ascontiguousarray(self._unit.sizes(gradient).T)  # a max along short rows is slow
        return sizes.max(axis=0) * self._inverse[terms]

    def at(
        self, inner: Objective, terms: Array, theta: Array, step: Array | None, strength: float
    ) -> Array:
        """The pulls at a dual point of the set. Only those proven below `strength` are guessed."""
        loss, rows = self._loss, inner.data
        step = np.zeros((1, theta.shape[1])) if step is None else step
        if isinstance(rows, Rows) and isinstance(rows.X, np.ndarray):
            residuals = np.empty((len(rows.weights), theta.shape[1]))
            rows.dual_gradient(inner.basis, theta, step, False, residuals)
            return self._of_residuals(residuals, strength)
        whole = np.zeros((2, *loss.shape))
        whole[0, terms], whole[1, terms[-len(step) :]] = theta, step
        return self.of(loss.data.total(Rows.dual_gradient, loss.basis, *whole, False).gradient)

    def _of_residuals(self, residuals: Array, strength: float) -> Array:
        rows, basis = self._loss.data, self._loss.basis
        assert isinstance(rows, Rows)
        if self._known is None:
            squares = rows.weighted_sums(basis, np.ones((len(residuals), 1)), n_powers=2)[1, :, 0]
            self._reach = np.sqrt(squares) * self._inverse
        else:
            # With r = c r0 + e, Cauchy and Schwarz give |x . r| <= |c| |x . r0| + |x| |e|.
            before, pulls = self._known
            likeness = float(np.vdot(residuals, before)) / (float(np.vdot(before, before)) or 1.0)
            squares = ((residuals - likeness * before) ** 2).sum(axis=0)
            drift = (squares.sum() if self._unit.grouped else squares.max()) ** 0.5
            pulls = abs(likeness) * pulls
            is_near = pulls > tuning.WORKING_SET_SHARE * strength
            near = (is_near | (pulls + drift * self._reach > strength)).nonzero()[0]
            if len(near) <= tuning.RESCAN_SHARE * len(pulls):
                sums = rows.columns(near).weighted_sums(basis.select(near), residuals)
                pulls[near] = self.of(sums[0, : len(near)], near)
                return pulls
        self._known = residuals, self.of(rows.weighted_sums(basis, residuals)[0])
        return self._known[1]
