"""A last resort for nearly dependent columns, whose Hessian squares what float64 can barely hold.

The terms are replaced by orthogonal mixtures of them, over which the ridge is still diagonal. That
is the same problem, up to rounding error in X, so its proof carries over.
"""

from dataclasses import replace

import numpy as np

from ..data.rows import Rows
from ..data.summary import summarise
from . import tuning
from .minimise import Goal, Report, Solution, Solver
from .objective import Objective
from .penalty import Penalty
from .proof import rounding_allowance

_DEPENDENT = 1e-11  # the Gram matrix's least eigenvalue, over its largest
_NULL = 4e-15  # a singular value that rounding error alone can make, relative to the largest


def needs_whitening(objective: Objective) -> bool:
    (d, K), n = objective.shape, objective.summary.n_rows
    is_small = (
        objective.basis.n_columns > 0
        and d * K <= tuning.MAX_FACTOR_SIZE
        and n * d <= tuning.DENSE_VALUES
    )
    if not (objective.penalty.is_smooth and isinstance(objective.data, Rows) and is_small):
        return False
    sizes = np.linalg.eigvalsh(objective.gram() + np.diagflat(objective.penalty.ridge))
    return bool(sizes[0] < _DEPENDENT * sizes[-1])


def minimise_whitened(objective: Objective, report: Report, goal: Goal) -> Solution:
    rows, basis, d = objective.data, objective.basis, objective.basis.n_columns
    assert isinstance(rows, Rows)
    terms, roots = basis.terms(rows.X)[:, :d], np.sqrt(objective.penalty.ridge[:d])
    uncentred_lengths = np.sqrt(np.einsum("i,ij,ij->j", rows.weights, terms, terms))
    mean = np.average(terms, 0, rows.weights) * basis.has_intercept
    terms -= mean
    stacked = np.vstack([terms * np.sqrt(rows.weights)[:, None], np.diagflat(roots)])
    lengths = np.linalg.norm(stacked, axis=0)
    # A free term that is constant is the intercept over again, or is zero. What centring leaves of
    # it is rounding error, which must not be scaled up: it takes no part, and so gets zero.
    varies = lengths > _NULL * uncentred_lengths
    mixing = np.zeros((d, 0))
    if varies.any():
        unit_columns = stacked[:, varies] / lengths[varies]
        _, sizes, axes = np.linalg.svd(np.linalg.qr(unit_columns, "r"))
        is_kept = sizes > _NULL * sizes[0]
        mixing = np.zeros((d, np.count_nonzero(is_kept)))
        mixing[varies] = axes[is_kept].T / sizes[is_kept] / lengths[varies, None]
    _, ridge_roots, turn = np.linalg.svd(roots * mixing)
    ridge_roots[np.count_nonzero(roots) :] = 0
    mixing = mixing @ turn.T

    mixed = replace(rows, X=terms @ mixing)
    inner = Objective.unpenalised(mixed, summarise(mixed, objective.shape[1]), basis.has_intercept)
    ridge = np.zeros((inner.shape[0], 1))
    ridge[: len(turn), 0] = (ridge_roots * inner.basis.scale) ** 2
    inner = inner.with_penalty(Penalty.of(ridge))
    found = Solver(report).minimise(inner, inner.start(), goal)

    small, theta = inner.to_user_units(found.point.theta), np.empty(objective.shape)
    theta[:d] = mixing @ small[:-1]
    theta[d:] = small[-1] - mean @ theta[:d]
    point = objective.evaluate(theta)
    assert found.proof is not None
    rounding = rounding_allowance(objective, theta)
    proof = found.proof._replace(
        lower_bound=max(found.proof.lower_bound - rounding, 0), rounding=rounding
    )
    return Solution(point, found.n_iter, goal.is_met(point, proof), proof)
