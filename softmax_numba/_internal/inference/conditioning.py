"""Well-conditioned terms for the same model, so that only real dependence is refused.

A Gram matrix cannot tell year, year^2 and year^3 from collinear columns. So a column that others
nearly explain is replaced by its residual, scaled up, until none is left or one is only rounding.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, lapack

from ..data.basis import Basis
from ..data.rows import Rows
from ..data.summary import merge, summarise
from ..errors import listing
from ..solver.objective import Objective
from ..types import Array

_WEAK = 1e-6  # a column with less unexplained variance would cost the covariance over six digits
_ROUNDING, _FLOAT32_ROUNDING = 2e-14, 3e-6  # of a column that was computed from a few others


def condition(loss: Objective, names: list[str]) -> tuple[Objective, Array]:
    """The new loss and `mixing`: its terms are terms @ mixing, so loss's theta is mixing @ its."""
    (d, K), working, mixing = loss.shape, loss, np.eye(loss.shape[0])
    noise = _ROUNDING * (1 + np.append(np.abs(loss.basis.shift * loss.basis.scale), 0))
    while True:
        gram = working.gram() / loss.summary.weight
        if (is_noise := gram.diagonal() <= noise**2 @ mixing**2).any():
            j = is_noise.argmax()
            raise _dependence(np.abs(mixing[:-1, j]), np.sqrt(gram[j, j]), names)
        spread = gram - np.outer(gram[-1], gram[-1])
        spread[-1, -1] = 4  # above any term's variance, so that the intercept is the first pivot
        lower, pivots, rank, _ = lapack.dpstrf(spread, _WEAK, lower=True)
        if rank == d:
            return working, mixing
        if working is loss:
            n_long, n_fine = loss.data.total(_count_digits, loss.basis)
            noise[:-1] += _FLOAT32_ROUNDING * ((n_long == 0) & (n_fine > 0))
        strong, weak = np.split(pivots - 1, [rank])
        mixes, explained = np.eye(d)[:, weak], spread[np.ix_(strong, weak)]
        mixes[strong] = -cho_solve((lower[:rank, :rank], True), explained)
        mixes[-1] = -gram[-1] @ mixes
        data = working.data.map(_with_residuals, working.basis, mixes, weak)
        # `step` gives the new columns from the old terms, and then the new terms.
        step = np.diag(np.append(1 / working.basis.scale, 1))
        step[-1, :-1], step[:, weak] = working.basis.shift, mixes
        working = Objective.unpenalised(data, data.total(summarise, K, combine=merge), True)
        step[-1, :-1] -= working.basis.shift
        mixing = mixing @ (step * np.append(working.basis.scale, 1))


def _with_residuals(rows: Rows, basis: Basis, mixes: Array, columns: Array) -> Rows:
    slabs = rows.slabs(basis, np.zeros((len(mixes), rows.targets.n_classes)), len(mixes))
    residuals = np.vstack([slab.terms @ mixes for slab in slabs])
    order = np.arange(basis.n_columns)
    order[columns] = basis.n_columns + np.arange(len(columns))
    if isinstance(rows.X, np.ndarray):
        return replace(rows, X=np.hstack([rows.X, residuals])).columns(order)
    return replace(rows, X=sparse.hstack([rows.X, residuals], "csr")[:, order].sorted_indices())


def _count_digits(rows: Rows, basis: Basis) -> Array:
    """Values too long for float32, and values finer than quarters: a table hides its types."""
    d, counts = basis.n_columns, np.zeros((2, basis.n_columns))
    for slab in rows.slabs(basis, np.zeros((d + 1, rows.targets.n_classes)), d):
        values = slab.terms[:, :d] / basis.scale + basis.shift
        counts += np.count_nonzero([np.frexp(values)[0] % 2.0**-24, values % 0.25], axis=1)
    return counts


def _dependence(shares: Array, left: float, names: list[str]) -> ValueError:
    """A term is involved if its share in the vanishing mix is far more than what is left."""
    is_involved = shares >= np.clip(100 * left, 1e-9 * shares.max(), shares.max())
    culprits = listing(np.array(names)[is_involved], 20)
    advice = "Each is a linear combination of the others. Drop one, or use fit with a penalty."
    if is_involved.sum() == 1:
        advice = "It is constant, and infer adds the intercept itself. Drop it."
    return ValueError(f"Collinear terms: {culprits}. {advice}")
