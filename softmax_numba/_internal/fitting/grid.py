"""The penalties of a path, and the fits along them."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from ...model import Model
from ..inputs.arguments import Options, integer, number
from ..inputs.arrays import non_negative
from ..results.state import State
from ..types import Array
from .fitter import Fitter
from .progress import Progress


class Grid:
    """The penalties that the user gave, or the way to choose them, and where to stop."""

    def __init__(self, penalties: Any, n_penalties: Any, min_ratio: Any, max_features: Any) -> None:
        self.size = integer("n_penalties", n_penalties, 1)
        self._min_ratio = None
        if min_ratio is not None:
            self._min_ratio = number("min_ratio", min_ratio, 1, exclusive=True)
        self.max_features = None
        if max_features is not None:
            self.max_features = integer("max_features", max_features, 0)
        self.given = None
        if penalties is not None:
            self.given = non_negative("penalties", penalties)
            self.size = self.given.size
            if self.given.ndim != 1 or self.size == 0:
                raise ValueError("penalties must be a flat sequence with at least one value.")

    @property
    def is_default(self) -> bool:
        """Whether the user has left it to the library where the grid ends."""
        return self.given is None and self._min_ratio is None

    def penalties(self, fitter: Fitter, options: Options) -> Array:
        if self.given is not None:
            return self.given
        first = fitter.largest_penalty()
        if self._min_ratio is not None:
            return first * np.geomspace(1, self._min_ratio, self.size)
        scales = fitter.feature_scales()
        last = fitter.smallest_ridge() if options.l1_ratio == 0 else scales.last_lasso(first)
        return np.geomspace(first, min(last, scales.last_ridge()), self.size)


def fit_in_order(
    fitter: Fitter, penalties: Array, init: Model | None, max_features: int | None
) -> list[Model]:
    """Fit each penalty, up to the first that keeps more than `max_features`."""
    models: list[Model] = []
    for model in fitter.path(penalties, init):
        if max_features is None or model._state.n_nonzero <= max_features:
            models.append(model)
        elif models:
            break
        else:
            raise ValueError(
                f"max_features is {max_features:,}, but the first penalty, "
                f"{penalties[0]:.4g}, keeps {model._state.n_nonzero:,} features. Raise "
                "max_features or the penalties. Only a lasso (l1_ratio above 0) drops "
                "features, and only penalised ones."
            )
    return models


def fit_among(
    fitter: Fitter,
    penalties: Array,
    places: Array,
    fitted: Mapping[int, State],
    init: Model | None = None,
) -> Iterator[State]:
    """Yield the fits at some places of the grid, starting from the nearest of those `fitted`."""
    known = sorted(fitted)
    following = np.searchsorted(known, places).tolist()
    nearest = {i for after in following for i in known[max(after - 2, 0) : after + 2]}
    by_penalty = {penalties[i]: fitted[i] for i in sorted(nearest)}
    return chain.from_iterable(fitter.batches(penalties[places], init, by_penalty))


class AllRows:
    """A search's fits on all rows, by place among the penalties that `max_features` allows."""

    def __init__(
        self,
        fitter: Fitter,
        penalties: Array,
        init: Model | None,
        max_features: int | None,
        progress: Progress,
    ) -> None:
        self.fitter = fitter
        self.models: dict[int, Model] = {}
        self.penalties = penalties
        self._init = init
        self._progress = progress
        if max_features is not None:  # only fitting shows where that ends the grid
            progress.expect(len(penalties))
            self.models = dict(enumerate(fit_in_order(fitter, penalties, init, max_features)))
            self.penalties = penalties[: len(self.models)]

    def fit(self, places: Array) -> Iterator[None]:
        """Fit those of these places that have no model yet, pausing after each."""
        missing = np.setdiff1d(places, list(self.models))
        if len(missing):
            self._progress.expect(len(missing))
            fitted = {place: model._state for place, model in self.models.items()}
            states = fit_among(self.fitter, self.penalties, missing, fitted, self._init)
            for place, state in zip(missing.tolist(), states, strict=True):
                self.models[place] = Model(state)
                yield
