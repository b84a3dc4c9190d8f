"""`fit_path`: one problem, fitted at many penalties."""

from __future__ import annotations  # so that help() shows the types by name

from numpy.typing import ArrayLike

from ...model import Model
from ...paths import Path
from ..inputs.arguments import Options, PenaltyFactor
from ..inputs.training import Given, Missing, Training
from ..jit.threads import using_threads
from ..types import ClassWeight, Features, Names, Offset, PerRow, Response
from .fit import completed_from, fit, fitter_for
from .grid import Grid, fit_in_order
from .progress import Progress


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
    missing: Missing = "error",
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
    options = Options.among(locals())
    given = Given.among(locals())
    grid = Grid(penalties, n_penalties, min_ratio, max_features)
    with Progress(progress, grid.size) as bar, using_threads(options.n_threads):
        fitter = fitter_for(Training(given), options, bar)
        candidates = grid.penalties(fitter, options)
        models = fit_in_order(fitter, candidates, init, grid.max_features)
    return Path(candidates[: len(models)], models)
