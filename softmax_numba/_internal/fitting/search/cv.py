"""`fit_cv`: chooses a penalty by scores on held-out rows."""

from __future__ import annotations  # so that help() shows the types by name

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ....model import Model
from ....paths import CrossValidation, Path
from ...errors import warn
from ...inputs.arguments import Options, PenaltyFactor, choice, require_memory
from ...inputs.arrays import is_dask
from ...inputs.problem import Problem
from ...inputs.schema import Schema
from ...inputs.tables import require_same_index, take_columns
from ...inputs.training import Given, Missing, Training
from ...jit.threads import using_threads
from ...results.measures import ALWAYS_SCORED, MEASURES, Measure
from ...types import Array, ClassWeight, DataFrame, Features, Names, Offset, PerRow, Response
from ..fit import completed_from, fitter_for
from ..grid import AllRows, Grid
from ..path import fit_path
from ..progress import Progress
from .fold import Plan
from .held_out import Curve, HeldOut
from .splits import Folds, Split, SplitterData, read_folds
from .survey import TIE, choose, search, surveyed_places


@completed_from(fit_path)
def fit_cv(
    X: Features,
    y: Response,
    *,
    folds: Folds = 5,
    groups: PerRow | None = None,
    measure: Literal["log_loss", "error", "auc"] = "log_loss",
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
    missing: Missing = "error",
    feature_names: Names | None = None,
    tol: float = 1e-8,
    max_iter: int = 1000,
    init: Model | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Choose the penalty by cross-validation, along a path of fits that each minimise

        sum_i w_i * loss_i + penalty * ((1 - l1_ratio) / 2 * |coef|_2^2 + l1_ratio * |coef|_1)

    The result's `model` is the fit on all rows. A warning says if the chosen penalty is the
    largest or the smallest of the grid.

    Unless `penalties` or `min_ratio` is given, it looks over the whole grid, but `scores` and
    `path` may leave out penalties that neither rule could choose.

    Args:
        X: An array, a SciPy sparse matrix, or a pandas, Polars or Arrow table (text and
            categorical columns become one feature a level). Not Dask data.
        folds: A number of stratified folds, a fold number for each row (or the name of a column
            of X that holds them), a scikit-learn splitter, or (train, test) pairs of row positions.
        groups: A label for each row, or the name of a column of X. Rows that share one stay in
            the same fold.
        measure: What to choose by on held-out rows: "log_loss", "error" for 1 - accuracy, or
            "auc" for the one-against-rest AUC, averaged over each fold's classes and then folds.
        rule: "min" for the penalty with the best measure, or "1se" for the largest penalty
            within one standard error of that. Ties go to the best log-loss, and then to the larger
            penalty.
        seed: Decides which rows go to which fold.
        penalties: The penalties to try. All of them are fitted.
        init: A model for the path on all rows to start from.
    """
    options = Options.among(locals())
    if is_dask(X):
        raise ValueError(
            "fit_cv does not take Dask data. Choose the penalty on a sample that fits in memory, "
            "or score the models of fit_path on rows that you hold out."
        )
    given = Given.among(locals())
    grid = Grid(penalties, n_penalties, min_ratio, max_features)
    chosen_measure = MEASURES[choice("measure", measure, *MEASURES)]
    measures = [MEASURES[name] for name in dict.fromkeys([*ALWAYS_SCORED, measure])]
    choice("rule", rule, "min", "1se")
    with using_threads(options.n_threads):
        training, splits = _read(given, folds, groups, seed)
        if rule == "1se" and len(splits) < 2:
            raise ValueError("rule='1se' needs at least two splits in folds for a standard error.")
        with Progress(progress, n_fits=0) as bar:
            # 1. Lay out the path on all rows, and one for each fold.
            fitter = fitter_for(training, options, bar)
            candidates = np.unique(grid.penalties(fitter, options))[::-1]
            all_rows = AllRows(fitter, candidates, init, grid.max_features, bar)
            places = np.arange(len(all_rows.penalties))
            if grid.is_default:
                places = surveyed_places(all_rows.penalties, options.l1_ratio, training)
            is_search = len(places) < len(all_rows.penalties)
            with training.restating_errors():  # the plan's summary also covers excluded columns
                plan = _plan_folds(training, all_rows, places, options, measures, bar)
            held_out = HeldOut(plan, splits, is_search)

            # 2. Fit them at every penalty that could be chosen.
            if is_search:
                places = search(held_out, chosen_measure, places, all_rows)
            else:
                held_out.fit(places, beside=all_rows.fit(places))
            path = Path(candidates[places], [all_rows.models[i] for i in places.tolist()])

            # 3. Choose.
            scores = _score_table(held_out, measures, places, path.penalties)
            choices = _choose(scores, chosen_measure)
            probabilities = training.in_given_rows(held_out.probabilities(places[choices[rule]]))
    _warn_at_edge(scores, chosen_measure, rule, candidates, len(all_rows.penalties), grid)
    return CrossValidation(
        model=path.models[choices[rule]],
        penalty=float(path.penalties[choices[rule]]),
        scores=scores,
        best=_best_table(scores, path, measures, choices),
        path=path,
        held_out=probabilities,
        _measure=measure,
        _is_weighted=sample_weight is not None or class_weight is not None,
    )


def _read(
    given: Given, folds: Folds, groups: PerRow | None, seed: int
) -> tuple[Training, list[Split]]:
    """Read the data and the splits. `folds` and `groups` may name columns, like the others."""
    features, per_row = take_columns(
        given.X,
        y=given.y,
        sample_weight=given.sample_weight,
        offset=given.offset,
        groups=groups,
        folds=folds,
    )
    require_same_index(X=features, **per_row)
    folds = per_row.pop("folds")
    groups = per_row.pop("groups")
    training = Training(replace(given, X=features, **per_row), keeps_unfilled=True)
    n_rows = len(training.rows.weights)
    n_classes = len(training.problem.classes)
    job = f"Holding out {n_rows:,} rows of {n_classes:,} classes"
    require_memory(16 * n_rows * n_classes, job, "Choose the penalty on a sample of the rows.")
    return training, read_folds(folds, SplitterData(given.X, per_row["y"], groups), seed, training)


def _plan_folds(
    training: Training,
    all_rows: AllRows,
    places: Array,
    options: Options,
    measures: list[Measure],
    progress: Progress,
) -> Plan:
    """A wide ridge's fits at `places` may find fewer columns that give the folds the same fits."""
    problem = training.problem
    rows = training.unfilled or training.rows
    # Such a stand-in mixes the columns, after which no fold could fill in means of its own.
    if all_rows.fitter.may_have_stand_in and training.unfilled is None:
        list(all_rows.fit(places))
        if (stand_in := all_rows.fitter.stand_in()) is not None:
            rows = replace(rows, X=np.ascontiguousarray(stand_in))
            problem = Problem(rows, Schema(stand_in.shape[1]), problem.classes)
            options = replace(options, penalty_factor=None)
    return Plan(
        rows=rows,
        schema=problem.schema,
        classes=problem.classes,
        summary=problem.summary,
        has_gaps=training.unfilled is not None,
        options=options,
        penalties=all_rows.penalties,
        measures=measures,
        progress=progress,
    )


def _score_table(
    held_out: HeldOut, measures: list[Measure], places: Array, penalties: Array
) -> DataFrame:
    import pandas as pd

    columns = {}
    for measure in measures:
        columns[measure.column], columns[f"{measure.column}_se"] = held_out.curve(measure, places)
    return pd.DataFrame(columns, index=pd.Index(penalties, name="penalty"))


def _choose(scores: DataFrame, measure: Measure) -> dict[str, int]:
    """The row of `scores` that each rule chooses."""
    losses = measure.as_loss(scores[measure.column].to_numpy())
    errors = scores[f"{measure.column}_se"].to_numpy()
    return choose(Curve(losses, errors), scores["log_loss"].to_numpy())


def _best_table(
    scores: DataFrame, path: Path, measures: list[Measure], choices: dict[str, int]
) -> DataFrame:
    import pandas as pd

    positions = list(choices.values())
    columns = {
        "penalty": path.penalties[positions],
        "features": [path.models[i]._state.n_nonzero for i in positions],
    }
    for measure in measures:
        columns[measure.column] = scores[measure.column].to_numpy()[positions]
    return pd.DataFrame(columns, index=pd.Index(list(choices), name="rule"))


def _warn_at_edge(
    scores: DataFrame, measure: Measure, rule: str, candidates: Array, n_allowed: int, grid: Grid
) -> None:
    """Warn if the rule has chosen a penalty at an end of the grid."""
    chosen = _choose(scores, measure)[rule]
    penalty = scores.index[chosen]
    if len(candidates) == 1 or penalty == 0:
        return
    values = scores[measure.column].to_numpy()
    gains = scores["log_loss"].iloc[0] - scores["log_loss"].to_numpy()
    # Settling a tie may move the choice off the largest penalty, and leave it nearly as empty.
    is_like_largest = abs(values[chosen] - values[0]) <= TIE and gains[chosen] < gains.max() / 2
    if penalty == candidates[-1]:
        advice = "the smallest: lower min_ratio, or pass smaller penalties"
    elif penalty == candidates[n_allowed - 1]:
        advice = "the smallest that max_features allows"
    elif chosen > 0 and not is_like_largest:
        return
    elif gains.max() > TIE and (grid.given is None or chosen > 0):
        advice = (
            f"at or near the largest, but {scores.index[gains.argmax()]:.3g} has a better "
            "log-loss. For useful probabilities, choose with measure='log_loss' and rule='min'"
        )
    elif n_allowed < len(candidates):
        advice = "the largest, though one that max_features rules out may be better"
    elif grid.given is None:
        advice = "the largest: no penalised column helps"
    else:
        advice = "the largest: pass larger penalties"
    by_rule = "" if rule == "min" else f" by rule={rule!r}"
    warn(f"The best penalty{by_rule}, {penalty:.3g}, is at the grid's edge. It is {advice}.")
