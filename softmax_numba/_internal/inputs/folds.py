"""Cross-validation splits."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.rows import Rows
from ..types import Array, PerRow
from .arguments import as_array, integer
from .labels import factorise


class Splitter(Protocol):
    """One of scikit-learn's."""

    def split(self, X: Any, y: Any, groups: Any, /) -> Iterable[tuple[Array, Array]]: ...


Folds: TypeAlias = int | PerRow | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
Split: TypeAlias = tuple[Array, Array]  # the positions of the training rows, and of those held out


def read_folds(
    folds: Any, X: Any, y: Any, groups: PerRow | None, seed: int, rows: Rows
) -> list[Split]:
    """X, y and groups are the user's own, for a splitter to read."""
    n = len(rows.weights)
    seed = integer("seed", seed, 0)
    labels = rows.targets.labels()
    members = None if groups is None else factorise("groups", groups, n)[1]
    if hasattr(folds, "get_n_splits"):  # a scikit-learn splitter
        folds = folds.split(X, labels if _needs_class_numbers(folds) else y, groups)
    elif not isinstance(folds, Iterable):
        return _deal(integer("folds", folds, 2), labels, members, rows.weights > 0, seed)
    elif groups is not None:
        raise ValueError("groups has no effect on splits given as folds. Pass only one of them.")
    elif _has_one_label_a_row(folds):
        used = np.flatnonzero(rows.weights)
        return _split_by(factorise("folds", folds, n)[1][used], used)
    splits = [_read_split(f"folds[{i}]", split, rows.weights) for i, split in enumerate(folds)]
    if not splits:
        raise ValueError("folds holds no splits. Pass (train, test) pairs, or a number of folds.")
    return splits


def _needs_class_numbers(splitter: Any) -> bool:
    """scikit-learn's stratified splitters cannot read counts, nor labels such as 0.5 or a date."""
    kind = type(splitter)
    return kind.__module__.startswith("sklearn.") and "Stratified" in kind.__name__


def _has_one_label_a_row(folds: Any) -> bool:
    if isinstance(folds, Sequence):
        return bool(folds) and np.isscalar(folds[0])
    return hasattr(folds, "__array__") and np.ndim(folds) == 1


def _split_by(fold_of: Array, used: Array) -> list[Split]:
    if fold_of.min() == fold_of.max():
        raise ValueError("folds puts every row in the same fold. At least two are needed.")
    return [(used[fold_of != fold], used[fold_of == fold]) for fold in np.unique(fold_of)]


def _deal(
    n_folds: int, labels: Array, members: Array | None, has_weight: Array, seed: int
) -> list[Split]:
    """Make folds that are alike in their shares of every class."""
    used = np.flatnonzero(has_weight)
    group_of = np.unique(used if members is None else members[used], return_inverse=True)[1]
    n_groups = group_of.max() + 1
    if n_groups < n_folds:
        unit = "rows" if members is None else "groups"
        raise ValueError(f"folds is {n_folds}, but there are only {n_groups} {unit}. Lower it.")
    lots = np.random.default_rng(seed).random(n_groups)
    if n_groups == len(used):  # single rows are dealt out like cards, in order of class
        order = np.lexsort([lots[group_of], labels[used]])
        return _split_by(np.argsort(order) % n_folds, used)
    return _split_by(_balance_groups(n_folds, labels[used], group_of, lots)[group_of], used)


def _balance_groups(n_folds: int, labels: Array, group_of: Array, lots: Array) -> Array:
    """Return each group's fold: the one that so far has least of the group's classes.

    Groups with a large share of some class go first, while there is still room to part them.
    """
    from scipy import sparse

    shares = sparse.csr_array((np.ones(len(labels)), (group_of, labels)))
    shares.data /= np.bincount(labels)[shares.indices]
    largest_shares = np.maximum.reduceat(shares.data, shares.indptr[:-1])
    held = np.zeros((shares.shape[1], n_folds))  # each fold's share of each class
    sizes = np.zeros(n_folds)
    fold_of = np.empty(len(lots), np.intp)
    for group in np.lexsort([lots, -largest_shares]):
        own = slice(shares.indptr[group], shares.indptr[group + 1])
        classes = shares.indices[own]
        overlaps = shares.data[own] @ held[classes]
        fold = np.lexsort([sizes, overlaps])[0]
        fold_of[group] = fold
        held[classes, fold] += shares.data[own]
        sizes[fold] += shares.data[own].sum()
    return fold_of


def _read_split(name: str, split: Any, weights: Array) -> Split:
    if not isinstance(split, Iterable) or len(split := list(split)) != 2:
        raise ValueError(f"{name} must be a pair: (training rows, held-out rows).")
    train, test = (_read_positions(name, part, weights) for part in split)
    if np.isin(test, train).any():
        raise ValueError(f"{name} has rows that are both trained on and held out. Keep them apart.")
    return train, test


def _read_positions(name: str, part: Any, weights: Array) -> Array:
    positions, n = as_array(name, part), len(weights)
    if positions.dtype == bool and positions.shape == (n,):
        positions = np.flatnonzero(positions)
    is_index = positions.ndim == 1 and positions.dtype.kind in "iu"
    if positions.size and not (is_index and positions.min() >= 0 and positions.max() < n):
        raise ValueError(f"{name} must hold row positions from 0 to {n - 1}, or boolean masks.")
    if not positions.size or not weights[positions].any():
        raise ValueError(f"{name} has a side with no rows, or none with any weight.")
    return positions
