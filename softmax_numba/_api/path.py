"""`fit_path`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._inputs.arguments import integer, non_negative, number
from .._inputs.options import Options
from .._inputs.reading import read_problem
from .._machine.threads import using_threads
from .._model.model import Model
from .._types import Array
from .fitter import Fitter
from .plots import plot_path
from .progress import Progress

_MOST_CURVES = 2000


class _Models(Sequence[Model]):
    """Holds only nonzero coefficients where that saves much, and builds a Model on request."""

    def __init__(self, models: Iterable[Model]) -> None:
        self._stored = []
        for model in models:
            state, kept = model._state, None
            if np.count_nonzero(state.theta) < state.theta.size / 4:
                kept = np.flatnonzero(state.theta)
                state = state._replace(theta=state.theta.ravel()[kept])
            self._stored.append((state, kept))

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        state, kept = self._stored[index]
        if kept is not None:
            theta = np.zeros((state.schema.n_features + 1, len(state.classes)))
            theta.ravel()[kept] = state.theta
            state = state._replace(theta=theta)
        return Model(state)


class Path:
    """The result of `fit_path`: `models[i]` is the fit at `penalties[i]`."""

    def __init__(self, penalties: Array, models: Iterable[Model]) -> None:
        self.penalties = penalties
        self.models: Sequence[Model] = _Models(models)

    def plot(self, ax: Any = None) -> Any:
        """Draw the largest coefficients against the penalty. Takes and returns an Axes."""
        first = self.models[0]
        sizes = sum((np.abs(model.coef).max(axis=0) for model in self.models), np.zeros(1))
        shown = np.argsort(-sizes, kind="stable")[: max(1, _MOST_CURVES // len(first.classes))]
        curves, names = np.array([m.coef.T[shown] for m in self.models]), first.feature_names
        return plot_path(self.penalties, curves, [names[j] for j in shown], first.classes, ax)

    def __repr__(self) -> str:
        first, last = self.penalties[[0, -1]]
        return f"<Path: {len(self.penalties)} penalties from {first:.4g} to {last:.4g}>"


class Grid:
    """The penalties that the user gave, or the way to choose them."""

    def __init__(self, penalties: Any, n_penalties: Any, min_ratio: Any) -> None:
        self.size = integer("n_penalties", n_penalties, 1)
        self._ratio = number("min_ratio", min_ratio, 1, exclusive=True)
        self._given = None if penalties is None else non_negative("penalties", penalties)
        if self._given is not None:
            self.size = self._given.size
            if self._given.ndim != 1 or self.size == 0:
                raise ValueError("penalties must be a flat sequence with at least one value.")

    def penalties(self, fitter: Fitter) -> Array:
        if self._given is not None:
            return self._given
        return fitter.largest_penalty() * np.geomspace(1, self._ratio, self.size)


def fit_path(
    X: Any,
    y: Any,
    *,
    penalties: Any = None,
    n_penalties: int = 50,
    min_ratio: float = 1e-3,
    l1_ratio: float = 0.0,
    grouped: bool = False,
    penalty_factor: Any = None,
    standardize: bool = False,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: str | Mapping[Any, float] | None = None,
    tol: float = 1e-8,
    max_iter: int = 1000,
    init: Model | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Path:
    """Fit at many penalties, each fit starting from the last. Other arguments are `fit`'s.

    Args:
        penalties: The penalties, used in the order given; largest first is fastest.
        n_penalties: How many to choose if none are given, evenly spaced on a log scale. They
            start from the smallest penalty that zeroes every coefficient or, for a ridge, from
            one that about halves the best-determined coefficient.
        min_ratio: The last chosen penalty over the first.
    """
    grid = Grid(penalties, n_penalties, min_ratio)
    options = Options(
        l1_ratio, grouped, penalty_factor, standardize, fit_intercept, tol, max_iter, n_threads
    )
    with Progress(progress, grid.size) as bar, using_threads(options.n_threads):
        fitter = Fitter(read_problem(X, y, sample_weight, class_weight), options, bar)
        chosen = grid.penalties(fitter)
        return Path(chosen, fitter.path(chosen, init))
