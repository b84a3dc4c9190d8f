"""The penalties of a path, and the fits along them."""

from typing import Any

import numpy as np

from ...model import Model
from ...paths import Path
from ..inputs.arguments import integer, non_negative, number
from ..inputs.options import Options
from ..types import Array
from .fitter import Fitter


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


class GrowingPath:
    """The fits on all rows, made only as far along the penalties as they are asked for."""

    def __init__(
        self, fitter: Fitter, penalties: Array, init: Model | None, max_features: int | None
    ) -> None:
        self.penalties = penalties
        self.models: list[Model] = []
        self.max_features = max_features
        self.limit = len(penalties)  # it falls if `max_features` ends the path
        self._later_models = fitter.path(penalties, init)

    def extend(self, count: int) -> None:
        """Fit until there are `count` models, or the path has ended."""
        while len(self.models) < min(count, self.limit):
            model = next(self._later_models)
            if self.max_features is None or model._state.n_nonzero <= self.max_features:
                self.models.append(model)
            elif self.models:
                self.limit = len(self.models)
            else:
                raise ValueError(
                    f"max_features is {self.max_features:,}, but the first penalty, "
                    f"{self.penalties[0]:.4g}, keeps {model._state.n_nonzero:,} features. Raise "
                    "max_features or the penalties. Only a lasso (l1_ratio above 0) drops "
                    "features, and only penalised ones."
                )

    def first(self, count: int) -> Path:
        """Return the path of the first `count` fits, or of as many as `max_features` allows."""
        self.extend(count)
        models = self.models[:count]
        return Path(self.penalties[: len(models)], models)
