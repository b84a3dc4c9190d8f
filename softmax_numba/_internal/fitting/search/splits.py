"""The `folds` argument, in any of its forms, turned into training rows and held-out rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...errors import RowError
from ...inputs.arguments import integer
from ...inputs.arrays import as_array, require_length
from ...inputs.labels import as_indexable, factorise_labels
from ...inputs.missing import as_the_user_sees, find_gaps, take_rows
from ...inputs.training import Training
from ...rows.rows import Rows
from ...types import Array, PerRow
from .stratify import deal_groups, deal_rows


class Splitter(Protocol):
    """One of scikit-learn's."""

    def split(self, X: Any, y: Any, groups: Any, /) -> Iterable[tuple[Array, Array]]: ...


Folds: TypeAlias = int | PerRow | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


class Split:
    """One fold, as positions of rows.

    Where folds are many, each trains on nearly the same rows, and lists of those would take
    quadratic memory. So a split keeps only the ends of the runs in which it differs from another.
    """

    def __init__(self, train: Array, test: Array, usual_counts: Array) -> None:
        """`usual_counts`, which all the splits share, is how often that other one uses each row."""
        self.test = test
        self._usual_counts = usual_counts
        differences = np.bincount(train, minlength=len(usual_counts)) - usual_counts
        steps = np.diff(differences, prepend=0)
        self._places = np.flatnonzero(steps)
        self._steps = steps[self._places]

    @property
    def train(self) -> Array:
        """The training rows, in order."""
        steps = np.zeros_like(self._usual_counts)
        steps[self._places] = self._steps
        return np.repeat(np.arange(len(steps)), self._usual_counts + steps.cumsum())


def as_splits(pairs: Iterable[tuple[Array, Array]], n_rows: int) -> list[Split]:
    """Store (train, test) pairs of positions, holding only one of them whole at a time."""
    splits: list[Split] = []
    for train, test in pairs:
        if not splits:
            usual_counts = np.bincount(train, minlength=n_rows)
        splits.append(Split(train, test, usual_counts))
    return splits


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
    splits = as_splits(_read_pairs(folds, training), len(rows.weights))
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
        return factorise_labels(name, take_rows(name, labels, kept), len(training.rows.weights))[1]
    except RowError as error:
        raise as_the_user_sees(error, kept, inputs={}, advice="") from None


def _ask_splitter(splitter: Splitter, data: SplitterData, training: Training) -> Iterable[Any]:
    """Give the splitter the user's y, or class numbers if it is one that cannot read that.

    scikit-learn's stratified splitters cannot read counts, gaps, or labels such as 0.5.
    """
    kind = type(splitter)
    if not (kind.__module__.startswith("sklearn.") and "Stratified" in kind.__name__):
        return splitter.split(*data)
    if np.ndim(data.y) == 1 and not find_gaps("y", data.y).counts:
        with suppress(ValueError, TypeError):
            pairs = iter(splitter.split(*data))
            return chain([next(pairs)], pairs)  # it reads y when it makes the first pair
    labels = training.rows.targets.labels()
    # A dropped row joins the commonest class, since a class of its own might be too small to split.
    labels = training.in_given_rows(labels, dropped=int(np.bincount(labels).argmax()))
    return splitter.split(data.X, labels, data.groups)


def _has_one_label_a_row(folds: Any) -> bool:
    if isinstance(folds, Sequence):
        return bool(folds) and np.isscalar(folds[0])
    return hasattr(folds, "__array__") and np.ndim(folds) == 1


def _split_by(fold_of: Array, used: Array) -> list[Split]:
    """Hold out each fold in turn. `fold_of` has an entry for each of the `used` rows."""
    if fold_of.min() == fold_of.max():
        raise ValueError("folds puts every row in the same fold. At least two are needed.")
    pairs = ((used[fold_of != fold], used[fold_of == fold]) for fold in np.unique(fold_of))
    return as_splits(pairs, n_rows=used[-1] + 1)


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


def _read_pairs(pairs: Iterable[Any], training: Training) -> Iterator[tuple[Array, Array]]:
    """Check the user's splits, and renumber them. One with a side wholly dropped is left out."""
    weights = training.rows.weights
    places = training.in_given_rows(np.arange(len(weights)), dropped=-1)
    for i, pair in enumerate(pairs):
        name = f"folds[{i}]"
        train, test = (places[side] for side in _read_pair(name, pair, len(places)))
        train = train[train >= 0]
        test = test[test >= 0]
        if not (len(train) and len(test)):
            continue
        if not (weights[train].any() and weights[test].any()):
            raise ValueError(f"{name} has a side with no rows that have any weight.")
        yield train, test


def _read_pair(name: str, pair: Any, n_rows: int) -> tuple[Array, Array]:
    sides = list(pair) if isinstance(pair, Iterable) else []
    if len(sides) != 2:
        raise ValueError(f"{name} must be a pair: (training rows, held-out rows).")
    train, test = (_read_positions(name, side, n_rows) for side in sides)
    if np.isin(test, train).any():
        raise ValueError(f"{name} has rows that are both trained on and held out. Keep them apart.")
    return train, test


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
