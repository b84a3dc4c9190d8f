"""The `folds` argument, in any of its forms, turned into training rows and held-out rows."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.rows import Rows
from ..errors import RowError
from ..types import Array, PerRow
from .arguments import as_array, integer, require_length
from .categories import as_indexable, factorise
from .gaps import as_the_user_sees, find_gaps, take_rows
from .stratify import deal_groups, deal_rows
from .training import Training


class Splitter(Protocol):
    """One of scikit-learn's."""

    def split(self, X: Any, y: Any, groups: Any, /) -> Iterable[tuple[Array, Array]]: ...


Folds: TypeAlias = int | PerRow | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


class Split(NamedTuple):
    """One fold, as positions of rows."""

    train: Array
    test: Array


class SplitterData(NamedTuple):
    """The user's own data, with every row, for a splitter to read."""

    X: Any
    y: Any
    groups: Any


def read_folds(folds: Any, data: SplitterData, seed: int, training: Training) -> list[Split]:
    """The user counts rows in their own data. The splits count only the rows that were kept."""
    seed = integer("seed", seed, 0)
    rows = training.rows
    members = None if data.groups is None else _number_rows("groups", data.groups, training)
    if hasattr(folds, "split"):
        folds = _ask_splitter(folds, data, training)
    elif not isinstance(folds, Iterable):
        return _stratified_splits(integer("folds", folds, 2), rows, members, seed)
    elif data.groups is not None:
        raise ValueError("groups has no effect on splits given as folds. Pass only one of them.")
    elif _has_one_label_a_row(folds):
        used = np.flatnonzero(rows.weights)
        return _split_by(_number_rows("folds", folds, training)[used], used)
    splits = _read_splits(folds, training)
    if not splits:
        raise ValueError(
            "folds holds no splits with rows on both sides. Pass (train, test) pairs, or a number "
            "of folds."
        )
    return splits


def _number_rows(name: str, labels: Any, training: Training) -> Array:
    """Number the kept rows' groups or folds. A row that was dropped needs none."""
    kept = training.kept
    if kept is not None:
        labels = as_indexable(name, labels)
        require_length(name, labels, training.n_given)
    try:
        return factorise(name, take_rows(name, labels, kept), len(training.rows.weights))[1]
    except RowError as error:
        raise as_the_user_sees(error, kept, inputs={}, advice="") from None


def _ask_splitter(splitter: Splitter, data: SplitterData, training: Training) -> list[Any]:
    """Give the splitter the user's y, or class numbers if it is one that cannot read that.

    scikit-learn's stratified splitters cannot read counts, gaps, or labels such as 0.5.
    """
    kind = type(splitter)
    if not (kind.__module__.startswith("sklearn.") and "Stratified" in kind.__name__):
        return list(splitter.split(*data))
    if np.ndim(data.y) == 1 and not find_gaps("y", data.y).counts:
        with suppress(ValueError, TypeError):
            return list(splitter.split(*data))
    labels = training.rows.targets.labels()
    # A dropped row joins the commonest class, since a class of its own might be too small to split.
    labels = training.in_given_rows(labels, dropped=int(np.bincount(labels).argmax()))
    return list(splitter.split(data.X, labels, data.groups))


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


def _read_splits(pairs: Iterable[Any], training: Training) -> list[Split]:
    """Check the user's splits, and renumber them. One with a side wholly dropped is left out."""
    weights = training.rows.weights
    places = training.in_given_rows(np.arange(len(weights)), dropped=-1)
    splits = []
    for i, pair in enumerate(pairs):
        name = f"folds[{i}]"
        train, test = (places[side] for side in _read_split(name, pair, len(places)))
        split = Split(train[train >= 0], test[test >= 0])
        if not (len(split.train) and len(split.test)):
            continue
        if not (weights[split.train].any() and weights[split.test].any()):
            raise ValueError(f"{name} has a side with no rows that have any weight.")
        splits.append(split)
    return splits


def _read_split(name: str, pair: Any, n_rows: int) -> Split:
    sides = list(pair) if isinstance(pair, Iterable) else []
    if len(sides) != 2:
        raise ValueError(f"{name} must be a pair: (training rows, held-out rows).")
    train, test = (_read_positions(name, side, n_rows) for side in sides)
    if np.isin(test, train).any():
        raise ValueError(f"{name} has rows that are both trained on and held out. Keep them apart.")
    return Split(train, test)


def _read_positions(name: str, side: Any, n_rows: int) -> Array:
    positions = as_array(name, side)
    if positions.dtype == bool and positions.shape == (n_rows,):
        positions = np.flatnonzero(positions)
    if not positions.size:
        raise ValueError(f"{name} has a side with no rows.")
    is_index = positions.ndim == 1 and positions.dtype.kind in "iu"
    if not (is_index and positions.min() >= 0 and positions.max() < n_rows):
        raise ValueError(
            f"{name} must hold row positions from 0 to {n_rows - 1}, or boolean masks."
        )
    return positions
