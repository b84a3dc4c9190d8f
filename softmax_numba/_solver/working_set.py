"""A wide lasso, solved on the few terms that matter and then checked on all of them.

A term's pull is the penalty's strength below which it leaves zero. The proof on the working set
holds for the whole problem if, at that proof's dual point, no term outside pulls harder.
"""

import numpy as np

from .._data.rows import Rows
from .._types import Array
from .minimise import Goal, Solution, Solver
from .objective import Objective
from .penalty import Penalty
from .trail import Trail

_NEAR = 0.85  # a term that pulls at this share of the strength may soon enter
_FIRST_PARAMETERS = 300  # that a set starts with; then it at most doubles
_ROWS_PER_TERM = 10  # a smaller set would save little beside the softmax of every row
_RANKING_TOL = 1e-2  # enough to rank the terms that are still left out
_SETTLING_TOL = 1e-4  # enough to show that none is, before a proof is paid for
_STALE_SHARE = 0.06  # of the terms; when more need a look, a pass over all of X is as quick


class WorkingSet:
    """Keeps its terms, and the solver's curvature, from one penalty to the next."""

    def __init__(self, loss: Objective, unit: Penalty, solver: Solver) -> None:
        self._loss, self._unit, self._solver = loss, unit, solver
        self._gauge = _Gauge(loss, unit)
        self._trail = Trail()
        self._terms = np.arange(loss.shape[0])
        self._inner, self._inner_unit = loss, unit
        self._pulls: Array | None = None

    def solve(self, strength: float, start: Array | None, goal: Goal) -> tuple[Array, Solution]:
        """The terms in the set, and the solution on them."""
        theta = self._trail.guess(strength, not self._unit.grouped)
        is_far = theta is None
        if theta is None or self._pulls is None:
            theta = self._loss.start() if start is None else start
            self._pulls = self._gauge.of(self._loss.evaluate(theta).gradient)
        n_iter, is_first = 0, True
        while True:
            if self._inner is self._loss or self._lacks_terms(strength):
                theta = self._choose_terms(theta, strength, keeps_all=not is_first)
            inner = self._inner.with_penalty(self._inner_unit.scaled(strength))
            rest, is_first = goal._replace(max_iter=goal.max_iter - n_iter), False
            is_whole = len(self._terms) == len(self._pulls)
            is_short = int(np.count_nonzero(self._pulls > strength)) > 2 * len(theta)
            if (is_short or (is_far and not is_whole)) and rest.max_iter > 0:
                rough = rest._replace(tol=_RANKING_TOL if is_short else _SETTLING_TOL)
                theta, steps = self._solver.approach(inner.in_float32_if_safe(), theta, rough)
                self._pulls = self._gauge.at(inner, self._terms, theta, None, strength)
                is_far = is_short or self._lacks_terms(strength)
                n_iter += steps + 1
                continue
            solution = self._solver.minimise(inner, theta, rest)
            n_iter, theta, proof = n_iter + solution.n_iter, solution.point.theta, solution.proof
            if not is_whole:
                origin, step = (theta, None) if proof is None else (proof.theta, proof.step)
                self._pulls = self._gauge.at(inner, self._terms, origin, step, strength)
            if self._lacks_terms(strength):
                if n_iter < goal.max_iter and solution.point.value > goal.floor:
                    continue
                solution = Solution(
                    solution.point, 0, False, proof and proof._replace(lower_bound=0)
                )
            self._trail.add(strength, theta)
            return self._terms, solution._replace(n_iter=min(n_iter, goal.max_iter))

    def _lacks_terms(self, strength: float) -> bool:
        assert self._pulls is not None
        is_wanted = self._pulls > strength
        is_wanted[self._terms] = False
        return bool(is_wanted.any())

    def _choose_terms(self, theta: Array, strength: float, keeps_all: bool) -> Array:
        """Change the set, and return theta on it. Within one fit it only grows, so the fit ends."""
        assert self._pulls is not None
        (d, K), ranking = self._loss.shape, self._pulls.copy()
        kept = (
            self._terms if keeps_all else self._terms[theta.any(axis=1) | self._inner_unit.is_free]
        )
        ranking[kept] = np.inf
        terms = (ranking > _NEAR * strength).nonzero()[0]
        most = 2 * len(kept) + max(
            10, _FIRST_PARAMETERS // K, self._loss.summary.n_rows // _ROWS_PER_TERM
        )
        if len(terms) > most:
            terms = np.sort(terms[np.argsort(-ranking[terms], kind="stable")[:most]])
        if 2 * len(terms) > d or len(terms) == 0:  # not worth a copy of the columns
            terms = np.arange(d if len(terms) else 1)
        if len(terms) == len(self._terms) == d:
            return theta
        self._inner = self._loss if len(terms) == d else self._loss.restricted(terms)
        self._inner_unit = self._unit.select(terms)
        self._solver.forget_curvature()
        targets = terms.searchsorted(self._terms)
        sources = (terms.take(targets, mode="clip") == self._terms).nonzero()[0]
        self._terms, moved = terms, np.zeros((len(terms), K))
        moved[targets[sources]] = theta[sources]
        self._trail.reindex(len(terms), sources, targets[sources])
        return moved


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
        return self.of(loss.data.total(Rows.dual_gradient, loss.basis, *whole, False)[1][0])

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
            near = (
                (pulls + drift * self._reach > strength) | (pulls > _NEAR * strength)
            ).nonzero()[0]
            if len(near) <= _STALE_SHARE * len(pulls):
                sums = rows.columns(near).weighted_sums(basis.select(near), residuals)
                pulls[near] = self.of(sums[0, : len(near)], near)
                return pulls
        self._known = residuals, self.of(rows.weighted_sums(basis, residuals)[0])
        return self._known[1]
