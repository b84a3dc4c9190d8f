"""Whether the free terms have a direction that harms no row and helps one."""

from fractions import Fraction

import numpy as np
from scipy import optimize, sparse

from .objective import LONG

MAX_NONZEROS = 3e5  # of the linear programme in float64
MAX_EXACT_WORK = 5e7  # cells updated, times their length in 64-bit words: a few seconds


def is_separated(objective):
    """True, False or None (too large to tell). False is exact, since it accuses the library."""
    counts, K = objective.weights[:, 0] > 0, objective.shape[1]
    X, targets = objective.X[counts][:, objective.is_free], objective.targets[counts]
    if np.count_nonzero(targets) * K * X.shape[1] > MAX_NONZEROS:
        return None
    X = X.toarray() if sparse.issparse(X) else X
    X = X[:, X.any(axis=0)]
    if not X.size:
        return False
    leads = _leads(_whitened(X), targets)
    result = optimize.linprog(-leads.sum(axis=0), -leads, np.zeros(len(leads)), bounds=(-1, 1))
    if result.success and -result.fun > 1e-6:
        return True
    return _is_exactly_separated(_leads(X, targets))


def _leads(X, targets):
    """Maps a direction to the lead of each row's own classes over the others. Class 0 stays put."""
    rows, own = targets.nonzero()
    identity = np.eye(targets.shape[1])[:, 1:]
    signs = identity[own][:, None, :] - identity
    return (X[rows][:, None, :, None] * signs[:, :, None, :]).reshape(len(rows) * len(identity), -1)


def _whitened(X):
    """Scaling a row or mixing columns changes no answer, and suits absolute tolerances."""
    X = X / [np.quantile(abs(column[column != 0]), 0.5, method="lower") for column in X.T]
    for _ in range(2):
        X /= np.maximum(np.linalg.norm(X, axis=1, keepdims=True), 1e-300)
        _, sizes, axes = np.linalg.svd(X, full_matrices=False)
        keep = sizes > 1e-14 * sizes[0]
        X = (X.astype(LONG) @ (axes[keep].T / sizes[keep])).astype(float)
    return X


def _is_exactly_separated(leads):
    """By Stiemke's lemma there is no direction exactly when some z >= 1 has z @ leads = 0.

    The simplex method's first phase looks for z - 1, in whole numbers, so nothing is rounded.
    """
    equations = []
    for column in leads[leads.any(axis=1)].T:
        fractions = [Fraction(value) for value in column]
        unit = max(value.denominator for value in fractions)  # all are powers of two
        whole = [int(value * unit) for value in fractions]
        sign = -1 if sum(whole) > 0 else 1
        equations.append([sign * value for value in [*whole, -sum(whole)]])
    table = np.array(equations, dtype=object)
    table, divisor, work = np.vstack([table, table.sum(axis=0)]), 1, 0
    while table[-1, -1] > 0:  # the last row is the equations' total shortfall
        column = table[-1, :-1].argmax()
        if table[-1, column] <= 0:
            return True
        work += table.size * (1 + divisor.bit_length() // 64)
        if work > MAX_EXACT_WORK:
            return None
        rows = np.flatnonzero(table[:-1, column] > 0)
        row = min(rows, key=lambda row: Fraction(table[row, -1], table[row, column]))
        pivot = table[row].copy()
        table = (table * pivot[column] - np.outer(table[:, column], pivot)) // divisor
        table[row], divisor = pivot, pivot[column]
    return False
