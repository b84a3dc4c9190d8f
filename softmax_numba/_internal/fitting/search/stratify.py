"""Deals rows, or whole groups of rows, into folds that are alike in their shares of every class.

`lots` are random numbers, one for each row or group, that settle every tie.
"""

from typing import Any

import numpy as np

from ...rows.rows import Targets
from ...types import Array

# Placing a group takes a step of Python. Past this many, each is too small to unbalance a fold.
_MOST_PLACED = 5000


def deal_rows(n_folds: int, labels: Array, lots: Array) -> Array:
    """Return each row's fold. The rows are dealt out like cards, in order of class."""
    order = np.lexsort([lots, labels])
    return np.argsort(order) % n_folds


def deal_groups(
    n_folds: int, targets: Targets, weights: Array, group_of: Array, lots: Array
) -> Array:
    """Return each group's fold.

    Groups with a large share of some class go first, while there is still room to part them.
    """
    shares = _class_shares(targets, weights, group_of)
    largest_shares = np.maximum.reduceat(shares.data, shares.indptr[:-1])
    # Rounding lets the lots decide between shares that differ only by the order of a sum.
    order = np.lexsort([lots, -largest_shares.round(12)])
    large, small = np.split(order, [_MOST_PLACED])
    fold_of = np.empty(len(lots), np.intp)
    fold_of[large] = _place_greedily(n_folds, shares[large])
    if len(small):
        places = np.arange(len(small))  # keeps them in order of size
        fold_of[small] = deal_rows(n_folds, _main_classes(shares[small]), places)
    return fold_of


def _class_shares(targets: Targets, weights: Array, group_of: Array) -> Any:
    """A sparse (groups, classes) array: the share of each class's weight that is in each group."""
    from scipy import sparse

    if targets.is_soft:
        classes, rows = np.nonzero(targets.values)
        amounts = weights[rows] * targets.values[classes, rows]
    else:
        rows = np.arange(len(weights))
        classes = targets.labels()
        amounts = weights
    shares = sparse.csr_array((amounts, (group_of[rows], classes)))
    shares.data /= targets.totals(weights)[shares.indices]
    return shares


def _place_greedily(n_folds: int, shares: Any) -> Array:
    """Put each group in turn in the fold that has least of its classes, or else is smallest."""
    n_groups, n_classes = shares.shape
    held = np.zeros((n_classes, n_folds))  # each fold's share of each class
    sizes = np.zeros(n_folds)
    fold_of = np.empty(n_groups, np.intp)
    for group in range(n_groups):
        own = slice(shares.indptr[group], shares.indptr[group + 1])
        classes = shares.indices[own]
        overlaps = shares.data[own] @ held[classes]
        fold = np.lexsort([sizes, overlaps])[0]
        fold_of[group] = fold
        held[classes, fold] += shares.data[own]
        sizes[fold] += shares.data[own].sum()
    return fold_of


def _main_classes(shares: Any) -> Array:
    """The class of which each group has its largest share."""
    groups = np.repeat(np.arange(shares.shape[0]), np.diff(shares.indptr))
    largest_first = np.lexsort([-shares.data, groups])
    return shares.indices[largest_first[shares.indptr[:-1]]]
