"""`fit_cv`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.batches import batches
from .._data.rows import Rows
from .._data.scoring import LOG_PROBABILITIES
from .._errors import warn
from .._inputs.arguments import choice, is_dask, require_same_index
from .._inputs.folds import read_folds
from .._inputs.options import Options
from .._inputs.problem import subproblem
from .._inputs.reading import read_problem
from .._machine.threads import using_threads
from .._model.model import Model
from .._types import Array
from .fitter import Fitter
from .path import Grid
from .plots import plot_scores
from .progress import Progress

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation:
    """The result of `fit_cv`."""

    model: Model  # fitted on all rows at `penalty`
    penalty: float
    scores: "pd.DataFrame"  # by penalty: log_loss, log_loss_se, accuracy, accuracy_se

    def plot(self, ax: Any = None) -> Any:
        """Draw the held-out log-loss against the penalty. Takes and returns an Axes."""
        return plot_scores(self.scores, self.penalty, ax)

    def __repr__(self) -> str:
        chosen = self.scores.loc[self.penalty]
        return (
            f"<CrossValidation: penalty {self.penalty:.4g}, held-out log-loss "
            f"{chosen['log_loss']:.4g}, accuracy {chosen['accuracy']:.1%}>"
        )


def fit_cv(
    X: Any,
    y: Any,
    *,
    folds: Any = 5,
    groups: Any = None,
    rule: str = "min",
    seed: int = 0,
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
) -> CrossValidation:
    """Choose the penalty by held-out log-loss, then fit all rows. Other arguments are `fit_path`'s.

    Args:
        folds: A number of stratified folds, a scikit-learn splitter, or (train, test) pairs of
            row positions.
        groups: A label for each row. Rows that share one stay in the same fold.
        rule: "min" for the lowest log-loss, or "1se" for the largest penalty whose log-loss is
            within one standard error of that.
        seed: Decides which rows go to which fold.
        init: A model for the final fit to start from.
    """
    rule, grid = choice("rule", rule, "min", "1se"), Grid(penalties, n_penalties, min_ratio)
    options = Options(
        l1_ratio, grouped, penalty_factor, standardize, fit_intercept, tol, max_iter, n_threads
    )
    if is_dask(X):
        raise ValueError(
            "fit_cv does not take Dask data. Choose the penalty on a sample that fits in memory, "
            "or score the models of fit_path on rows that you hold out."
        )
    require_same_index(X=X, y=y, groups=groups)
    with using_threads(options.n_threads):
        problem = read_problem(X, y, sample_weight, class_weight)
        rows = problem.data
        assert isinstance(rows, Rows)
        splits = read_folds(folds, groups, seed, rows)
        if rule == "1se" and len(splits) < 2:
            raise ValueError("rule='1se' needs at least two splits in folds for a standard error.")
        with Progress(progress, len(splits) * grid.size + 1) as bar:
            fitter = Fitter(problem, options, bar)
            fitter.check_init(init)
            candidates = np.unique(grid.penalties(fitter))[::-1]
            sums = np.zeros((len(splits), len(candidates), 4))
            for fold, (train, test) in enumerate(splits):
                (training, present), held_out = subproblem(problem, train), rows.take(test)
                if len(present) > 1:
                    models = Fitter(training, options, bar).path(candidates)
                    sums[fold] = [
                        _score(m, held_out, present, len(problem.classes)) for m in models
                    ]
            scores = _summarise(sums, candidates)
            penalty = _choose(scores, rule, has_top=penalties is None and options.l1_ratio > 0)
            return CrossValidation(fitter.fit(penalty, init), penalty, scores)


def _score(model: Model, rows: Rows, present: Array, n_classes: int) -> Array:
    """Held-out sums: loss, its weight, right answers, their weight.

    A class that training lacked has infinite loss at every penalty, so it counts only as wrong.
    """
    sums = np.array([0, 0, 0, rows.weights.sum()])
    for start, stop in batches(len(rows.weights), 2e6 / n_classes):
        part = rows.take(slice(start, stop))
        counts = part.targets.probabilities()[:, present] * part.weights[:, None]
        log_p = model._predict(part.X, LOG_PROBABILITIES)
        right = counts[np.arange(len(counts)), log_p.argmax(axis=1)].sum()
        sums[:3] += -np.vdot(counts, log_p), counts.sum(), right
    return sums


def _summarise(sums: Array, penalties: Array) -> "pd.DataFrame":
    import pandas as pd

    sums = sums[sums[:, 0, 1] > 0]
    if not len(sums):
        raise ValueError(
            "No fold can be scored: each trains on one class, or holds out only classes that it "
            "did not train on. Choose other folds or groups."
        )
    scores = pd.DataFrame(index=pd.Index(penalties, name="penalty"))
    for name, (totals, weights) in (("log_loss", sums.T[:2]), ("accuracy", sums.T[2:])):
        mean = totals.sum(axis=1) / weights.sum(axis=1)
        variance = np.average((totals / weights - mean[:, None]) ** 2, axis=1, weights=weights)
        scores[name], scores[f"{name}_se"] = mean, np.sqrt(variance / (len(sums) - 1 or np.nan))
    return scores


def _choose(scores: "pd.DataFrame", rule: str, has_top: bool) -> float:
    """`has_top` says that a larger penalty than the first would give the same model."""
    loss, penalties = scores["log_loss"].to_numpy(), scores.index
    best = int(loss.argmin())
    edge = f"The best penalty, {penalties[best]:.3g}, is at the grid's edge."
    if len(loss) > 1 and best == len(loss) - 1 and penalties[best] > 0:
        warn(f"{edge} It is the smallest: lower min_ratio, or pass smaller penalties.", UserWarning)
    elif len(loss) > 1 and best == 0:
        advice = "no penalised column helps" if has_top else "pass larger penalties"
        warn(f"{edge} It is the largest: {advice}.", UserWarning)
    allowance = np.nan_to_num(scores["log_loss_se"].iloc[best]) if rule == "1se" else 0.0
    return float(penalties[np.argmax(loss <= loss[best] + allowance)])
