"""What follows, in order, when the solver's loop fails to prove an optimum."""

import math

import numpy as np

from ..rows.rows import Rows
from ..types import Array
from . import tuning
from .lasso.square_root import SQUARE_ROOT
from .loop import Solver
from .objective import Objective, Point
from .proof import Goal, Solution
from .ridge.whitened import minimise_whitened

_ILL_CONDITIONED = 1e-11  # the least eigenvalue of Gram matrix plus ridge, over the largest
_USUAL_LASSO_STEPS = 3 * tuning.CRAWL
_SQUARE_ROOT_PARAMETERS = 500  # each of its steps factorises rows x classes by this many


def finish_ridge(solver: Solver, objective: Objective, first: Solution, goal: Goal) -> Solution:
    """Go on from the solver's first try at a proof, with a ridge or with no penalty."""
    # 1. Trust a proof, unless columns are free: the slope along a near dependence of theirs can
    # hide in its rounding error.
    is_sure = first.converged and not objective.has_free_columns
    has_no_optimum = goal.pauses  # the caller has found that free columns separate the classes
    if is_sure or goal.is_over(first) or has_no_optimum:
        return first

    # 2. If the columns are not to blame, more steps are all that can help.
    if not (_can_factorise(objective, tuning.MAX_FACTOR_SIZE) and _is_ill_conditioned(objective)):
        return solver.resume() if first.is_paused else first

    # 3. Go on from there, on orthogonal mixtures of the columns.
    rest = goal.after(first.n_iter)
    whitened = minimise_whitened(objective, first.point.theta, rest, solver.report)
    if whitened.converged:
        return whitened.after(first.n_iter)

    # 4. Mixing spreads a huge cell over every column, so the plain terms may yet do better.
    plain = first.after(whitened.n_iter)
    if first.is_paused and whitened.gap > tuning.ROUGH_TOL:
        plain = solver.resume(n_spent=whitened.n_iter)
    # Take the lower. To displace a proven fit, the other must be low enough to refute its proof.
    margin = plain.gap if plain.converged else 0.0
    if whitened.point.value < (1 - margin) * plain.point.value:
        return whitened._replace(n_iter=plain.n_iter)
    return plain


def minimise_lasso(
    solver: Solver, objective: Objective, start: Array | Point, goal: Goal
) -> Solution:
    has_fallback = not (objective.penalty.grouped or goal.is_rough or goal.pauses)
    if not (has_fallback and _can_factorise(objective, _SQUARE_ROOT_PARAMETERS)):
        return solver.minimise(objective, start, goal)

    # 1. Take as many steps as well-conditioned columns ever need.
    brief = goal._replace(max_iter=min(goal.max_iter, _USUAL_LASSO_STEPS))
    solution = solver.minimise(objective, start, brief)
    if solution.converged or goal.is_over(solution):
        return solution
    was_cut_short = brief.is_over(solution)

    # 2. If the columns are to blame, step with the square root of the Hessian.
    if _is_ill_conditioned(objective):
        n_steps = min(goal.max_iter - solution.n_iter, tuning.CRAWL)
        careful = goal._replace(max_iter=n_steps, method=SQUARE_ROOT)
        second = Solver(solver.report).minimise(objective, solution.point.theta, careful)
        solution = second.after(solution.n_iter)

    # 3. Take the rest of the steps.
    if was_cut_short and not (solution.converged or goal.is_over(solution)):
        third = solver.minimise(objective, solution.point.theta, goal.after(solution.n_iter))
        solution = third.after(solution.n_iter)
    return solution


def _can_factorise(objective: Objective, most_parameters: int) -> bool:
    """Return whether the rows are at hand, and few enough to factorise as a dense matrix."""
    return (
        isinstance(objective.data, Rows)
        and objective.basis.n_columns > 0
        and math.prod(objective.shape) <= most_parameters
        and objective.summary.n_rows * objective.shape[0] <= tuning.DENSE_VALUES
    )


def _is_ill_conditioned(objective: Objective) -> bool:
    """Return whether a Hessian would lose too many digits. A term of zeros costs it none."""
    gram = objective.gram()
    used = np.flatnonzero(gram.diagonal())
    penalised = gram + np.diagflat(objective.penalty.ridge)
    sizes = np.linalg.eigvalsh(penalised[np.ix_(used, used)])
    return len(used) > 0 and bool(sizes[0] < _ILL_CONDITIONED * sizes[-1])
