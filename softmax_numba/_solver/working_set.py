"""A wide lasso, solved on the few terms that matter and then checked on all of them."""

import numpy as np

from .._types import Array
from .minimise import Report, Solution, Solver
from .objective import Objective

_NARROW = 1000  # parameters; up to here the working set is every term
_NEAR = 0.8  # a term whose gradient is this share of its threshold may soon enter


class WorkingSetSolver:
    """Like `Solver`, it keeps its set and its curvature from one penalty to the next."""

    def __init__(self, tol: float, max_iter: int, report: Report) -> None:
        self._tol, self._max_iter, self._report = tol, max_iter, report
        self._solver = Solver(report)
        self._terms = np.empty(0, np.intp)
        self._inner: Objective | None = None

    def minimise(self, objective: Objective, theta: Array, floor: float = 0.0) -> Solution:
        penalty = objective.penalty
        if penalty.is_smooth or theta.size <= _NARROW:
            return self._solver.minimise(objective, theta, self._tol, self._max_iter, floor)
        n_iter, solution, tol = 0, None, self._tol
        while True:
            point = objective.evaluate(theta)
            # One score ranks the terms and tests optimality: a zero term is optimal up to 1.
            score = np.full(len(theta), np.inf)
            is_zero = (penalty.lasso[:, 0] > 0) & ~theta.any(axis=1)
            steepest = penalty.sizes(point.gradient).max(axis=1)
            score[is_zero] = steepest[is_zero] / penalty.lasso[is_zero, 0]
            is_wanted = score > 1
            is_wanted[self._terms] = False
            is_complete = not is_wanted.any()
            if solution is not None:
                is_final = is_complete and tol == self._tol
                if is_final or n_iter >= self._max_iter or point.value <= floor:
                    gap = solution.gap if is_final else max(solution.gap, tol)
                    return Solution(point, gap, n_iter, is_final and solution.converged)
            if self._inner is None or not is_complete:
                self._grow(objective, score, keep_all=solution is not None)
            assert self._inner is not None
            # While wanted terms are still left out, a rough answer is enough to rank them.
            is_rough = np.count_nonzero(score[self._terms] > 1) < np.count_nonzero(score > 1)
            tol = max(self._tol, 1e-1) if is_rough else self._tol
            inner = self._inner.with_penalty(penalty.select(self._terms))
            solution = self._solver.minimise(
                inner, theta[self._terms], tol, self._max_iter - n_iter, floor
            )
            n_iter += solution.n_iter
            theta = np.zeros(theta.shape)
            theta[self._terms] = solution.point.theta

    def _grow(self, objective: Objective, score: Array, keep_all: bool) -> None:
        (d, K), ranking = objective.shape, score.copy()
        if keep_all:  # within one solve the set only grows, so the loop ends
            ranking[self._terms] = np.inf
        n_kept = int(np.count_nonzero(ranking == np.inf))
        n_near = int(np.count_nonzero(ranking > _NEAR))
        size = max(1, min(2 * n_kept + max(10, 300 // K), n_near))
        self._terms = np.sort(np.argsort(-ranking, kind="stable")[:size])
        if 2 * size > d:  # not worth a copy of the columns
            self._terms = np.arange(d)
        self._inner = objective if len(self._terms) == d else objective.restricted(self._terms)
        self._solver = Solver(self._report)
