"""The `folds` argument, in any of its forms, turned into training rows and held-out rows."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.rows import Rows
from ..types import Array, PerRow
from .arguments import as_array, integer
from .labels import factorise
from .stratify import deal_groups, deal_rows


class Splitter(Protocol):
    """One of scikit-learn's."""

    def split(self, X: Any, y: Any, groups: Any, /) -> Iterable[tuple[Array, Array]]: ...


Folds: TypeAlias = int | PerRow | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


class Split(NamedTuple):
    """One fold, as positions of rows."""

    train: Array
    test: Array


def read_folds(
    folds: Any, X: Any, y: Any, groups: PerRow | None, seed: int, rows: Rows
) -> list[Split]:
    """X, y and groups are the user's own, for a splitter to read."""
    n_rows = len(rows.weights)
    seed = integer("seed", seed, 0)
    members = None if groups is None else factorise("groups", groups, n_rows)[1]
    if hasattr(folds, "split"):
        folds = _ask_splitter(folds, X, y, groups, rows.targets.labels())
    elif not isinstance(folds, Iterable):
        return _stratified_splits(integer("folds", folds, 2), rows, members, seed)
    elif groups is not None:
        raise ValueError("groups has no effect on splits given as folds. Pass only one of them.")
    elif _has_one_label_a_row(folds):
        used = np.flatnonzero(rows.weights)
        return _split_by(factorise("folds", folds, n_rows)[1][used], used)
    splits = [_read_split(f"folds[{i}]", split, rows.weights) for i, split in enumerate(folds)]
    if not splits:
        raise ValueError("folds holds no splits. Pass (train, test) pairs, or a number of folds.")
    return splits


def _ask_splitter(splitter: Splitter, X: Any, y: Any, groups: Any, labels: Array) -> list[Any]:
    """Give the splitter the user's y, or class numbers if it is one that cannot read that.

    scikit-learn's stratified splitters cannot read counts, gaps, or labels such as 0.5.
    """
    kind = type(splitter)
    if not (kind.__module__.startswith("sklearn.") and "Stratified" in kind.__name__):
        return list(splitter.split(X, y, groups))
    if np.ndim(y) == 1:
        with suppress(ValueError, TypeError):
            return list(splitter.split(X, y, groups))
    return list(splitter.split(X, labels, groups))


def _has_one_label_a_row(folds: Any) -> bool:
    if isinstance(folds, Sequence):
        return bool(folds) and np.isscalar(folds[0])
    return hasattr(folds, "__array__") and np.ndim(folds) == 1


def _split_by(fold_of: Array, used: Array) -> list[Split]:
    """Hold out each fold in turn. `fold_of` has an entry for each of the `used` rows."""
    if fold_of.min() == fold_of.max():
        raise ValueError("folds puts every row in the same fold. At least two are needed.")
    return [Split(used[fold_of != fold], used[fold_of == fold]) for fold in np.unique(fold_of)]


def _stratified_splits(n_folds: int, rows: Rows, members: Array | None, seed: int) -> list[Split]:
    """Make folds that are alike in their shares of every class. `members` numbers the groups."""
    used = np.flatnonzero(rows.weights)
    group_of = np.unique(used if members is None else members[used], return_inverse=True)[1]
    n_groups = group_of.max() + 1
    if n_groups < n_folds:
        unit = "rows" if members is None else "groups"
        raise ValueError(f"folds is {n_folds}, but there are only {n_groups} {unit}. Lower it.")
    lots = np.random.default_rng(seed).random(n_groups)
    targets = rows.targets.take(used)
    if members is None:
        return _split_by(deal_rows(n_folds, targets.labels(), lots), used)
    fold_of_group = deal_groups(n_folds, targets, rows.weights[used], group_of, lots)
    return _split_by(fold_of_group[group_of], used)


def _read_split(name: str, split: Any, weights: Array) -> Split:
    sides = list(split) if isinstance(split, Iterable) else []
    if len(sides) != 2:
        raise ValueError(f"{name} must be a pair: (training rows, held-out rows).")
    train, test = (_read_positions(name, side, weights) for side in sides)
    if np.isin(test, train).any():
        raise ValueError(f"{name} has rows that are both trained on and held out. Keep them apart.")
    return Split(train, test)


def _read_positions(name: str, side: Any, weights: Array) -> Array:
    positions = as_array(name, side)
    n = len(weights)
    if positions.dtype == bool and positions.shape == (n,):
        positions = np.flatnonzero(positions)
    is_index = positions.ndim == 1 and positions.dtype.kind in "iu"
    if positions.size and not (is_index and positions.min() >= 0 and positions.max() < n):
        raise ValueError(f"{name} must hold row positions from 0 to {n - 1}, or boolean masks.")
    if not positions.size or not weights[positions].any():
        raise ValueError(f"{name} has a side with no rows, or none with any weight.")
    return positions
