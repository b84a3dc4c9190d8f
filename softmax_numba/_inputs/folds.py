"""Cross-validation splits."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._data.rows import Rows
from .._types import Array
from .arguments import as_array, integer
from .labels import factorise


def read_folds(folds: Any, groups: Any, seed: Any, rows: Rows) -> list[tuple[Array, Array]]:
    """(training rows, held-out rows) for each fold."""
    n, seed = len(rows.weights), integer("seed", seed, 0)
    labels = rows.targets.labels()
    members = None if groups is None else factorise("groups", groups, n)[1]
    if hasattr(folds, "get_n_splits"):  # a scikit-learn splitter
        folds = folds.split(np.empty((n, 0)), labels, members)
    elif isinstance(folds, str) or not isinstance(folds, Iterable):
        return _deal(integer("folds", folds, 2), labels, members, rows.weights > 0, seed)
    elif groups is not None:
        raise ValueError("groups has no effect on splits given as folds. Pass only one of them.")
    splits = [_read_split(f"folds[{i}]", split, rows.weights) for i, split in enumerate(folds)]
    if not splits:
        raise ValueError("folds holds no splits. Pass (train, test) pairs, or a number of folds.")
    return splits


def _deal(
    n_folds: int, labels: Array, members: Array | None, has_weight: Array, seed: int
) -> list[tuple[Array, Array]]:
    """Deal groups out like cards, in order of class and size, so that the folds are alike."""
    used, unit = np.flatnonzero(has_weight), "rows" if members is None else "groups"
    _, first, group_of, sizes = np.unique(
        used if members is None else members[used], True, True, return_counts=True
    )
    if len(sizes) < n_folds:
        raise ValueError(f"folds is {n_folds}, but there are only {len(sizes)} {unit}. Lower it.")
    order = np.lexsort(
        [np.random.default_rng(seed).random(len(sizes)), -sizes, labels[used][first]]
    )
    fold_of = (np.argsort(order) % n_folds)[group_of]
    return [(used[fold_of != fold], used[fold_of == fold]) for fold in range(n_folds)]


def _read_split(name: str, split: Any, weights: Array) -> tuple[Array, Array]:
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
