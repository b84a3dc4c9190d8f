"""Runs the solver and, where nearly dependent columns foil it, goes on by a more careful way."""

import math
from functools import cache, partial

import numpy as np

from ..data.rows import Rows
from ..types import Array
from . import tuning
from .goal import Goal, Solution
from .minimise import Solver
from .objective import Objective, Point
from .square_root import SQUARE_ROOT
from .whitened import minimise_whitened

_DEPENDENT = 1e-11  # the Gram matrix's least eigenvalue, over its largest


def minimise_with_remedies(
    solver: Solver, objective: Objective, start: Array | Point, goal: Goal
) -> Solution:
    if objective.penalty.is_smooth:
        return _minimise_smooth(solver, objective, start, goal)
    return _minimise_lasso(solver, objective, start, goal)


def _minimise_smooth(
    solver: Solver, objective: Objective, start: Array | Point, goal: Goal
) -> Solution:
    can_whiten = _fits_in_memory(objective, tuning.MAX_FACTOR_SIZE)
    is_dependent = cache(partial(_is_dependent, objective)) if can_whiten else lambda: False
    wary = goal._replace(is_hopeless=lambda point: goal.is_hopeless(point) or is_dependent())
    first = solver.minimise(objective, start, wary)
    # Without a ridge, the slope along a dependence can hide in the proof's rounding error.
    is_sure = first.converged and not objective.has_free_columns
    if is_sure or _is_over(first, goal) or not is_dependent() or goal.is_hopeless(first.point):
        return first
    rest = goal.after(first.n_iter)._replace(is_hopeless=lambda _: False)
    second = minimise_whitened(objective, solver.report, rest)
    if second.gap > tuning.ROUGH_TOL:  # a huge cell looks like dependence, and is better unmixed
        third = solver.minimise(objective, first.point.theta, rest.after(second.n_iter))
        second = third.after(second.n_iter)
    return second.after(first.n_iter)


def _minimise_lasso(
    solver: Solver, objective: Objective, start: Array | Point, goal: Goal
) -> Solution:
    has_remedy = not objective.penalty.grouped and not goal.is_rough
    if not (has_remedy and _fits_in_memory(objective, tuning.SMALL_MODEL // 2)):
        return solver.minimise(objective, start, goal)
    brief = goal._replace(max_iter=min(goal.max_iter, 3 * tuning.CRAWL))
    first = solver.minimise(objective, start, brief)
    if first.converged or _is_over(first, goal) or goal.is_hopeless(first.point):
        return first
    n_iter = first.n_iter
    best = first
    if _is_dependent(objective):
        careful = brief._replace(max_iter=min(goal.max_iter - n_iter, tuning.CRAWL))
        careful = careful._replace(method=SQUARE_ROOT)
        best = Solver(solver.report).minimise(objective, first.point.theta, careful)
        n_iter += best.n_iter
    was_cut_short = first.n_iter >= brief.max_iter
    if was_cut_short and not best.converged and n_iter < goal.max_iter:
        best = solver.minimise(objective, best.point.theta, goal.after(n_iter))
        n_iter += best.n_iter
    return best._replace(n_iter=n_iter)


def _is_over(solution: Solution, goal: Goal) -> bool:
    return solution.n_iter >= goal.max_iter or solution.point.value <= goal.floor


def _fits_in_memory(objective: Objective, most_parameters: int) -> bool:
    """Return whether the rows are at hand, and few enough to factorise as a dense matrix."""
    return (
        isinstance(objective.data, Rows)
        and objective.basis.n_columns > 0
        and math.prod(objective.shape) <= most_parameters
        and objective.summary.n_rows * objective.shape[0] <= tuning.DENSE_VALUES
    )


def _is_dependent(objective: Objective) -> bool:
    sizes = np.linalg.eigvalsh(objective.gram() + np.diagflat(objective.penalty.ridge))
    return bool(sizes[0] < _DEPENDENT * sizes[-1])
