"""What follows, in order, when the solver's loop fails to prove an optimum."""

import math
from dataclasses import replace

import numpy as np

from ..data.rows import Rows
from ..data.summary import summarise
from ..types import Array
from . import tuning
from .goal import Goal, Solution
from .minimise import Report, Solver
from .objective import Objective, Point
from .penalty import Penalty
from .proof import EPSILON, rounding_allowance
from .square_root import SQUARE_ROOT

_ILL_CONDITIONED = 1e-11  # the Gram matrix's least eigenvalue, over its largest
_USUAL_LASSO_STEPS = 3 * tuning.CRAWL
_SQUARE_ROOT_PARAMETERS = 500  # each of its steps factorises rows x classes by this many


def finish_ridge(solver: Solver, objective: Objective, first: Solution, goal: Goal) -> Solution:
    """Go on from the solver's first try at a proof, with a ridge or with no penalty."""
    # 1. Trust a proof, unless columns are free: the slope along a near dependence of theirs can
    # hide in its rounding error.
    is_sure = first.converged and not objective.has_free_columns
    if is_sure or goal.is_over(first) or goal.pauses:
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


def minimise_whitened(objective: Objective, start: Array, goal: Goal, report: Report) -> Solution:
    """Solve a ridge, or the loss alone, on orthogonal mixtures of nearly dependent columns.

    Their Hessian squares what float64 can barely hold. The mixtures make the same problem, up to
    rounding error in X, so its proof carries over. Outright dependence has been left out already.
    """
    rows = objective.data
    assert isinstance(rows, Rows)
    basis = objective.basis
    d = basis.n_columns
    terms = basis.terms(rows.X)[:, :d]
    mean = np.average(terms, 0, rows.weights) if basis.has_intercept else np.zeros(d)
    terms -= mean

    # 1. Mix the terms so that they and their ridge are orthonormal, and the ridge is diagonal.
    ridge_roots = np.sqrt(objective.penalty.ridge[:d])
    stacked = np.vstack([terms * np.sqrt(rows.weights)[:, None], np.diagflat(ridge_roots)])
    mixing = _orthonormal_mixing(stacked)
    _, mixed_ridge_roots, rotation = np.linalg.svd(ridge_roots * mixing)
    mixed_ridge_roots[np.count_nonzero(ridge_roots) :] = 0  # these are only rounding error
    mixing = mixing @ rotation.T

    # 2. Set up that problem.
    mixed_rows = replace(rows, X=terms @ mixing)
    summary = summarise(mixed_rows, objective.shape[1])
    mixed = Objective.unpenalised(mixed_rows, summary, basis.has_intercept)
    ridge = np.zeros((mixed.shape[0], 1))
    ridge[: len(rotation), 0] = (mixed_ridge_roots * mixed.basis.scale) ** 2
    mixed = mixed.with_penalty(Penalty.of(ridge))

    # 3. Solve it, from the mixture that has the start's scores unless the usual start is lower.
    coefficients = (stacked @ mixing).T @ (stacked @ start[:d])
    intercepts = start[d:].sum(axis=0) + mean @ start[:d]
    warm = mixed.basis.from_user_units(np.vstack([coefficients, intercepts]))
    with np.errstate(all="ignore"):
        first = min(mixed.evaluate(mixed.start()), mixed.evaluate(warm), key=lambda at: at.value)
    found = Solver(report).minimise(mixed, first, goal)

    # 4. Take its answer and its bound back.
    mixed_theta = mixed.to_user_units(found.point.theta)
    theta = np.empty(objective.shape)
    theta[:d] = mixing @ mixed_theta[:-1]
    theta[d:] = mixed_theta[-1] - mean @ theta[:d]
    point = objective.evaluate(theta)
    assert found.proof is not None
    rounding = rounding_allowance(objective, theta)
    lower_bound = max(found.proof.lower_bound - rounding, 0)
    proof = found.proof._replace(lower_bound=lower_bound, rounding=rounding)
    return Solution(point, found.n_iter, goal.is_met(point, proof), proof, found.has_failed)


def _orthonormal_mixing(columns: Array) -> Array:
    """Return M such that columns @ M is orthonormal. A column of zeros takes no part."""
    lengths = np.linalg.norm(columns, axis=0)
    used = np.flatnonzero(lengths)
    _, sizes, axes = np.linalg.svd(np.linalg.qr(columns[:, used] / lengths[used], "r"))
    mixing = np.zeros((len(lengths), len(used)))
    mixing[used] = axes.T / np.maximum(sizes, EPSILON) / lengths[used, None]
    return mixing
