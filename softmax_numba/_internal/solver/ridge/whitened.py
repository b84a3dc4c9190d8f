"""A last resort for a ridge on nearly dependent columns, or for no penalty."""

from dataclasses import replace

import numpy as np

from ...rows.rows import Rows
from ...rows.summary import summarise
from ...types import Array
from ..loop import Report, Solver
from ..objective import Objective
from ..penalty import Penalty
from ..proof import Goal, Solution, prove, rounding_allowance
from ..slack import EPSILON

_LEAST_MIXED = 1e-9  # a smaller value is left with under seven digits


def minimise_whitened(objective: Objective, start: Array, goal: Goal, report: Report) -> Solution:
    """Solve a ridge, or the loss alone, on orthogonal mixtures of nearly dependent columns.

    Their Hessian squares what float64 can barely hold. The mixtures make the same problem, up to
    rounding error in X, so its proof carries over, unless a huge value makes that error swamp the
    rest of its column. Outright dependence has been left out already.
    """
    rows = objective.data
    assert isinstance(rows, Rows)
    basis = objective.basis
    d = basis.n_columns
    terms = basis.terms(rows.X)[:, :d]
    is_faithful = _survive_mixing(terms)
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
    if not is_faithful:
        with np.errstate(all="ignore"):
            proof = prove(objective, point, np.ones(len(theta), bool))
    return Solution(point, found.n_iter, goal.is_met(point, proof), proof, found.has_failed)


def _survive_mixing(terms: Array) -> bool:
    """Return whether most of each term's values keep their digits beside values of about one."""
    sizes = np.abs(terms)
    n_nonzero = np.count_nonzero(sizes, axis=0)
    n_tiny = n_nonzero - np.count_nonzero(sizes > _LEAST_MIXED, axis=0)
    return bool((4 * n_tiny <= n_nonzero).all())


def _orthonormal_mixing(columns: Array) -> Array:
    """Return M such that columns @ M is orthonormal. A column of zeros takes no part."""
    lengths = np.linalg.norm(columns, axis=0)
    used = np.flatnonzero(lengths)
    _, sizes, axes = np.linalg.svd(np.linalg.qr(columns[:, used] / lengths[used], "r"))
    mixing = np.zeros((len(lengths), len(used)))
    mixing[used] = axes.T / np.maximum(sizes, EPSILON) / lengths[used, None]
    return mixing
