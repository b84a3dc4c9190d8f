"""Well-conditioned terms for the same model, so that only real dependence is refused.

A Gram matrix cannot tell year, year^2 and year^3 from collinear columns. So a column that others
nearly explain is replaced by its residual, scaled up, until none is left or one is only rounding.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, lapack

from ..data.basis import Basis
from ..data.rows import Data, Rows
from ..data.summary import merge, summarise
from ..solver.objective import Objective
from ..types import Array

_WEAK = 1e-6  # a column with less unexplained variance would cost the covariance over six digits
# The relative error of a column that was computed from a few others.
_ROUNDING = 2e-14
_FLOAT32_ROUNDING = 3e-6


class Conditioned(NamedTuple):
    """A loss on the terms `original terms @ mixing`. So the original's theta is mixing @ its."""

    loss: Objective
    mixing: Array


class DependenceError(ValueError):
    """Some combinations of the columns are constant, to within rounding error."""

    def __init__(self, combinations: Array) -> None:
        super().__init__("Some terms are collinear to within rounding error. Drop one of them.")
        self.combinations = combinations  # (columns, combinations), zero where not involved


def unpenalised_loss(data: Data, n_classes: int) -> Objective:
    """Return the negative log-likelihood of these rows, with an intercept."""
    summary = data.total(summarise, n_classes, combine=merge)
    return Objective.unpenalised(data, summary, True)


def condition(loss: Objective) -> Conditioned:
    """Return the same model on well-conditioned terms. Raise DependenceError if it has none."""
    # A column that lies far from zero, for its spread, has lost digits.
    distances = np.abs(loss.basis.shift * loss.basis.scale)
    rounding = _ROUNDING * (1 + np.append(distances, 0))
    current = Conditioned(loss, np.eye(loss.shape[0]))
    is_first_round = True
    while True:
        gram = current.loss.gram() / loss.summary.weight
        _require_more_than_rounding(gram.diagonal(), current.mixing, rounding)
        weak, residuals = _weak_terms(gram)
        if not len(weak):
            return current
        if is_first_round:
            rounding[:-1] += _FLOAT32_ROUNDING * _looks_like_float32(loss)
            is_first_round = False
        current = _with_residuals(current, weak, residuals)


def _require_more_than_rounding(mean_squares: Array, mixing: Array, rounding: Array) -> None:
    """Refuse any term that is no larger than the rounding errors of the columns it is made of."""
    is_noise = mean_squares <= rounding**2 @ mixing**2
    if not is_noise.any():
        return
    combinations = mixing[:-1, is_noise]
    shares = np.abs(combinations)
    largest = shares.max(axis=0)
    # A column is involved if its share in the combination is far more than what is left of that.
    left = np.sqrt(mean_squares[is_noise])
    is_involved = shares >= np.clip(100 * left, 1e-9 * largest, largest)
    raise DependenceError(np.where(is_involved, combinations / largest, 0))


def _weak_terms(gram: Array) -> tuple[Array, Array]:
    """Return the terms that others nearly explain, and the combinations that are their residuals.

    A Cholesky factorisation with pivoting takes the terms in order of their unexplained variance.
    """
    means = gram[-1]
    covariance = gram - np.outer(means, means)
    covariance[-1, -1] = 4  # above any term's variance, so that the intercept is the first pivot
    lower, pivots, rank, _ = lapack.dpstrf(covariance, _WEAK, lower=True)
    strong, weak = np.split(pivots - 1, [rank])
    residuals = np.zeros((len(gram), len(weak)))
    if len(weak):
        residuals[weak, np.arange(len(weak))] = 1
        slopes = cho_solve((lower[:rank, :rank], True), covariance[np.ix_(strong, weak)])
        residuals[strong] = -slopes
        residuals[-1] = -means @ residuals
    return weak, residuals


def _with_residuals(current: Conditioned, weak: Array, residuals: Array) -> Conditioned:
    """Replace each weak column by its residual, and standardise the columns afresh."""
    old = current.loss.basis
    data = current.loss.data.map(_replace_columns, old, weak, residuals)
    loss = unpenalised_loss(data, current.loss.shape[1])
    # The new columns are old terms @ step. The others than `weak` only undo their standardising.
    step = np.diag(np.append(1 / old.scale, 1))
    step[-1, :-1] = old.shift
    step[:, weak] = residuals
    # The new terms are (new columns - shift) * scale.
    step[-1, :-1] -= loss.basis.shift
    step *= np.append(loss.basis.scale, 1)
    return Conditioned(loss, current.mixing @ step)


def _replace_columns(rows: Rows, basis: Basis, columns: Array, combinations: Array) -> Rows:
    """Return the rows with these columns replaced by terms @ combinations."""
    no_theta = np.zeros((basis.n_terms, rows.targets.n_classes))
    slabs = rows.slabs(basis, no_theta, basis.n_terms)
    no_rows = np.empty((0, len(columns)))
    new_columns = np.vstack([no_rows, *(slab.terms @ combinations for slab in slabs)])
    order = np.arange(basis.n_columns)
    order[columns] = basis.n_columns + np.arange(len(columns))
    if isinstance(rows.X, np.ndarray):
        return replace(rows, X=np.hstack([rows.X, new_columns])).columns(order)
    return replace(rows, X=sparse.hstack([rows.X, new_columns], "csr")[:, order].sorted_indices())


def _looks_like_float32(loss: Objective) -> Array:
    """Tell which columns were rounded to float32. A table's matrix no longer shows their types."""
    n_too_long, n_fine = loss.data.total(_count_digits, loss.basis)
    return (n_too_long == 0) & (n_fine > 0)


def _count_digits(rows: Rows, basis: Basis) -> Array:
    """Count each column's values that float32 cannot hold, and those finer than quarters."""
    counts = np.zeros((2, basis.n_columns))
    no_theta = np.zeros((basis.n_terms, rows.targets.n_classes))
    for slab in rows.slabs(basis, no_theta, basis.n_terms):
        values = slab.terms[:, :-1] / basis.scale + basis.shift
        mantissas, _ = np.frexp(values)
        counts[0] += np.count_nonzero(mantissas % 2.0**-24, axis=0)
        counts[1] += np.count_nonzero(values % 0.25, axis=0)
    return counts
