"""`fit_cv`."""

from __future__ import annotations  # so that help() shows the types by name

from functools import cache, partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ...model import Model
from ...paths import CrossValidation, Path, _measured
from ..data.rows import Rows
from ..errors import require_memory, warn
from ..inputs.arguments import choice, is_dask, require_same_index
from ..inputs.folds import Folds, read_folds
from ..inputs.options import Options, PenaltyFactor
from ..inputs.reading import read_problem, take_columns
from ..machine.threads import using_threads
from ..types import Array, ClassWeight, DataFrame, Features, Names, Offset, PerRow, Response
from .fit import completed_from
from .fitter import Fitter
from .held_out import HeldOut, score_table
from .path import Grid, fit_path
from .progress import Progress

_TIE = 1e-14  # means this close differ only by the order of a sum


@completed_from(fit_path)
def fit_cv(
    X: Features,
    y: Response,
    *,
    folds: Folds = 5,
    groups: PerRow | None = None,
    measure: Literal["log_loss", "error"] = "log_loss",
    rule: Literal["min", "1se"] = "min",
    seed: int = 0,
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
) -> CrossValidation:
    """Choose the penalty by cross-validation, along a path of fits that each minimise

        sum_i w_i * loss_i + penalty * ((1 - l1_ratio) / 2 * |coef|_2^2 + l1_ratio * |coef|_1)

    The result's `model` is the fit on all rows. A warning says if the best penalty is the largest
    or the smallest tried.

    Args:
        X: An array, a SciPy sparse matrix, or a pandas, Polars or Arrow table (text and
            categorical columns become one feature a level). Not Dask data.
        folds: A number of stratified folds, a fold number for each row (or the name of a column
            of X that holds them), a scikit-learn splitter, or (train, test) pairs of row positions.
        groups: A label for each row, or the name of a column of X. Rows that share one stay in
            the same fold.
        measure: What to minimise on held-out rows: "log_loss", or "error" for 1 - accuracy.
        rule: "min" for the penalty with the lowest measure, or "1se" for the largest penalty
            within one standard error of that. Ties go to the larger penalty.
        seed: Decides which rows go to which fold.
        penalties: The penalties to try.
        init: A model for the path on all rows to start from.
    """
    options, grid = Options.among(locals()), Grid(penalties, n_penalties, min_ratio, max_features)
    choice("measure", measure, "log_loss", "error")
    choice("rule", rule, "min", "1se")
    if is_dask(X):
        raise ValueError(
            "fit_cv does not take Dask data. Choose the penalty on a sample that fits in memory, "
            "or score the models of fit_path on rows that you hold out."
        )
    features, per_row = take_columns(
        X, y=y, sample_weight=sample_weight, offset=offset, groups=groups, folds=folds
    )
    require_same_index(X=features, **per_row)
    folds, groups = per_row.pop("folds"), per_row.pop("groups")
    with using_threads(options.n_threads):
        problem = read_problem(
            features, class_weight=class_weight, feature_names=feature_names, **per_row
        )
        assert isinstance(problem.data, Rows)
        n, K = len(problem.data.weights), len(problem.classes)
        job = f"Holding out {n:,} rows of {K:,} classes"
        require_memory(16 * n * K, job, "Choose the penalty on a sample of the rows.")
        splits = read_folds(folds, X, per_row["y"], groups, seed, problem.data)
        if rule == "1se" and len(splits) < 2:
            raise ValueError("rule='1se' needs at least two splits in folds for a standard error.")
        with Progress(progress, (len(splits) + 1) * grid.size) as bar:
            fitter = Fitter(problem, options, bar)
            candidates = np.unique(grid.penalties(fitter, options))[::-1]
            whole = cache(partial(grid.follow, fitter, candidates, init))
            # The folds wait for the path on all rows only if it may end early, or shrink X.
            is_first = max_features is not None or fitter.may_have_stand_in
            tried = whole().penalties if is_first else candidates
            held_out = HeldOut(problem, fitter.stand_in(), splits, options, bar)
            results, path = held_out.run(tried, beside=whole), whole()
            scores = score_table(results, path.penalties)
            lowest, simplest = _choose(*_measured(scores, measure)[1:])
            index = lowest if rule == "min" else simplest
            probabilities = held_out.probabilities(results, path.penalties, index)
    _warn_at_edge(lowest, path.penalties, candidates, penalties is None)
    best = _best_table(scores, path, [lowest, simplest])
    model, penalty = path.models[index], float(path.penalties[index])
    is_weighted = sample_weight is not None or class_weight is not None
    return CrossValidation(model, penalty, scores, best, path, probabilities, measure, is_weighted)


def _choose(loss: Array, errors: Array) -> tuple[int, int]:
    """The positions that "min" and "1se" choose, the penalties being in falling order."""
    least = loss.min() + _TIE
    lowest = int(np.argmax(loss <= least))
    return lowest, int(np.argmax(loss <= least + np.nan_to_num(errors[lowest])))


def _best_table(scores: DataFrame, path: Path, positions: list[int]) -> DataFrame:
    import pandas as pd

    columns = {
        "penalty": path.penalties[positions],
        "features": [path.models[i]._state.n_nonzero for i in positions],
        **{name: scores[name].to_numpy()[positions] for name in ("log_loss", "accuracy")},
    }
    return pd.DataFrame(columns, index=pd.Index(["min", "1se"], name="rule"))


def _warn_at_edge(lowest: int, fitted: Array, candidates: Array, is_default: bool) -> None:
    if len(candidates) == 1 or fitted[lowest] == 0 or 0 < lowest < len(fitted) - 1:
        return
    if lowest == len(candidates) - 1:
        advice = "smallest: lower min_ratio, or pass smaller penalties"
    elif lowest == len(fitted) - 1:
        advice = "smallest that max_features allows"
    elif len(fitted) < len(candidates):
        advice = "largest, though one that max_features rules out may be better"
    else:
        advice = (
            f"largest: {'no penalised column helps' if is_default else 'pass larger penalties'}"
        )
    edge = f"The best penalty, {fitted[lowest]:.3g}, is at the grid's edge."
    warn(f"{edge} It is the {advice}.", UserWarning)
