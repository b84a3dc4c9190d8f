"""`fit_path`."""

from __future__ import annotations  # so that help() shows the types by name

import numpy as np
from numpy.typing import ArrayLike

from ...model import Model
from ...paths import Path
from ..inputs.arguments import integer, non_negative, number
from ..inputs.options import Options, PenaltyFactor
from ..inputs.reading import read_problem
from ..machine.threads import using_threads
from ..types import Array, ClassWeight, Features, Names, Offset, PerRow, Response
from .fit import completed_from, fit
from .fitter import Fitter
from .progress import Progress


class Grid:
    """The penalties that the user gave, or the way to choose them, and where to stop."""

    def __init__(
        self, penalties: object, n_penalties: object, min_ratio: object, max_features: object
    ) -> None:
        self.size = integer("n_penalties", n_penalties, 1)
        self._ratio = (
            None if min_ratio is None else number("min_ratio", min_ratio, 1, exclusive=True)
        )
        self._most = None if max_features is None else integer("max_features", max_features, 0)
        self._given = None if penalties is None else non_negative("penalties", penalties)
        if self._given is not None:
            self.size = self._given.size
            if self._given.ndim != 1 or self.size == 0:
                raise ValueError("penalties must be a flat sequence with at least one value.")

    def penalties(self, fitter: Fitter, options: Options) -> Array:
        if self._given is not None:
            return self._given
        largest = fitter.largest_penalty()
        if self._ratio is not None:
            return largest * np.geomspace(1, self._ratio, self.size)
        scales = fitter.feature_scales()
        smallest = fitter.smallest_ridge() if options.l1_ratio == 0 else scales.last_lasso(largest)
        return np.geomspace(largest, min(smallest, scales.last_ridge()), self.size)

    def follow(self, fitter: Fitter, penalties: Array, init: Model | None) -> Path:
        models: list[Model] = []
        for model in fitter.path(penalties, init):
            if self._most is not None and model._state.n_nonzero > self._most:
                break
            models.append(model)
        if not models:
            raise ValueError(
                f"max_features is {self._most:,}, but the first penalty, {penalties[0]:.4g}, keeps "
                f"{model._state.n_nonzero:,} features. Raise max_features or the penalties. Only "
                "a lasso (l1_ratio above 0) drops features, and only penalised ones."
            )
        return Path(penalties[: len(models)], models)


@completed_from(fit)
def fit_path(
    X: Features,
    y: Response,
    *,
    penalties: ArrayLike | None = None,
    n_penalties: int = 50,
    min_ratio: float | None = None,
    max_features: int | None = None,
    l1_ratio: float = 0.0,
    grouped: bool = False,
    penalty_factor: PenaltyFactor | None = None,
    standardize: bool = False,
    fit_intercept: bool = True,
    sample_weight: PerRow | None = None,
    class_weight: ClassWeight | None = None,
    offset: Offset | None = None,
    feature_names: Names | None = None,
    tol: float = 1e-8,
    max_iter: int = 1000,
    init: Model | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Path:
    """Fit a softmax regression at many penalties, each fit starting from the last. Each minimises

        sum_i w_i * loss_i + penalty * ((1 - l1_ratio) / 2 * |coef|_2^2 + l1_ratio * |coef|_1)

    Args:
        penalties: The penalties, used in the order given; largest first is fastest.
        n_penalties: How many to choose if none are given, evenly spaced on a log scale. They
            start from the smallest penalty that zeroes every coefficient or, for a ridge, from
            nearly the intercept-only model.
        min_ratio: The last chosen penalty over the first. By default a lasso's is 1e-3, or less
            if the column of least spread needs that to enter. A ridge goes on until it barely
            acts on any column, or the rows are fitted almost exactly.
        max_features: End the path before the first fit with more nonzero features than this.
        init: A model for the first fit to start from.
    """
    options, grid = Options.among(locals()), Grid(penalties, n_penalties, min_ratio, max_features)
    with Progress(progress, grid.size) as bar, using_threads(options.n_threads):
        problem = read_problem(X, y, sample_weight, class_weight, offset, feature_names)
        fitter = Fitter(problem, options, bar)
        return grid.follow(fitter, grid.penalties(fitter, options), init)
