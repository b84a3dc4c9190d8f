"""The unpenalised likelihood: on well-conditioned terms, and maximised as closely as tests need.

A covariance would lose most of its digits on year, year^2 and year^3. So, of columns that are known
to be independent, one that others nearly explain is replaced by its residual, scaled up, until
none is left.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..rows.basis import Basis
from ..rows.rows import Data, Rows
from ..rows.summary import merge, summarise
from ..solver.dependence import regress_weak_terms
from ..solver.loop import Report
from ..solver.objective import Objective
from ..solver.routes import Outcome, maximise_likelihood
from ..solver.separation import Separation
from ..types import Array

_WEAK = 1e-3  # a term with a smaller residual would cost the covariance over six digits
_MOST_ROUNDS = 8  # each scales residuals up a thousand times, or more
_TOL = 1e-11
_MAX_ITER = 1000
_ADVICE = "Do not rely on the results. Drop near-duplicate columns or extreme rows."


class Conditioned(NamedTuple):
    """A loss on the terms `original terms @ mixing`. So the original's theta is mixing @ its."""

    loss: Objective
    mixing: Array


def unpenalised_loss(data: Data, n_classes: int) -> Objective:
    """Return the negative log-likelihood of these rows, with an intercept."""
    summary = data.total(summarise, n_classes, combine=merge)
    return Objective.unpenalised(data, summary, True)


def condition(loss: Objective) -> Conditioned:
    """Return the same model on well-conditioned terms."""
    n_terms = loss.shape[0]
    current = Conditioned(loss, np.eye(n_terms))
    for _ in range(_MOST_ROUNDS):
        gram = current.loss.gram() / loss.summary.weight
        weak, slopes = regress_weak_terms(gram, np.full(n_terms, _WEAK), has_intercept=True)
        if not len(weak):
            return current
        current = _with_residuals(current, weak, np.eye(n_terms)[:, weak] - slopes)
    raise ValueError("Some terms are collinear to within rounding error. Drop one of them.")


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


def maximise(loss: Objective, start: Array, report: Report = lambda _: None) -> Outcome:
    """Minimise the loss. Warn if that stops short, unless the classes are separated."""
    outcome = maximise_likelihood(loss, start, _TOL, _MAX_ITER, report)
    if not outcome.separation:
        outcome.warn_if_short(_ADVICE)
    return outcome


def separation_of(loss: Objective) -> Separation | None:
    """Fit only to find out whether the classes are separated, and how."""
    return maximise_likelihood(loss, loss.start(), _TOL, _MAX_ITER).separation
