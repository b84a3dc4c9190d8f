"""Fits the folds of a cross-validation, and scores them on the rows that they hold out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from ..data.rows import Rows
from ..data.scoring import LOG_PROBABILITIES, predict
from ..inputs.arrays import some_columns
from ..inputs.folds import Split
from ..inputs.options import Options
from ..inputs.problem import BYTES_PER_PARAMETER, Problem, subproblem
from ..inputs.schema import Schema
from ..machine.threads import for_each
from ..model.state import State
from ..types import Array, DataFrame
from .fitter import Fitter
from .progress import Progress

# Held-out probabilities are kept at every penalty while they number no more than this. Past it,
# the folds are fitted once more at the chosen penalty.
_MOST_KEPT = 1 << 23
# Folds run side by side while their copies of X, and their models, take no more than this. Larger
# ones take turns, and their passes use the threads.
_MOST_COPIED = 128 << 20


class Fold(NamedTuple):
    """One fold's results, each with an entry for every penalty."""

    log_loss: Array  # means over the held-out rows
    accuracy: Array
    log_loss_weight: float  # without the classes that training lacked, whose loss is infinite
    accuracy_weight: float
    rows: Array
    classes: Array  # the positions of those it trained on
    log_probabilities: list[Array]  # empty unless kept


class HeldOut:
    def __init__(
        self,
        problem: Problem,
        stand_in: Array | None,
        splits: list[Split],
        options: Options,
        progress: Progress,
    ) -> None:
        """`stand_in` is from `Fitter.stand_in`."""
        rows = problem.data
        assert isinstance(rows, Rows)
        if stand_in is not None:
            rows = replace(rows, X=np.ascontiguousarray(stand_in))
            problem = Problem(rows, Schema(stand_in.shape[1]), problem.classes)
            options = replace(options, penalty_factor=None)
        self._problem, self._rows, self._splits = problem, rows, splits
        self._options, self._progress = options, progress

    def run(self, penalties: Array, beside: Callable[[], object] | None = None) -> list[Fold]:
        """The folds that can be scored. `beside` is one more job for the threads that run them."""
        size = sum(len(test) for _, test in self._splits) * len(self._problem.classes)
        keep = len(penalties) == 1 or len(penalties) * size <= _MOST_KEPT
        jobs = [partial(self._fold, split, penalties, keep) for split in self._splits]
        summary, first = self._problem.summary, [beside] if beside else []
        most = _MOST_COPIED // (
            summary.n_bytes
            + BYTES_PER_PARAMETER * summary.mean.size * len(summary.class_weights)
            + 1
        )
        results = for_each(call, first + jobs, summary.pass_work, most)
        folds = [fold for fold in results[len(first) :] if fold]
        if not folds:
            raise ValueError(
                "No fold can be scored: each trains on one class, or holds out only classes that "
                "it did not train on. Choose other folds or groups."
            )
        return folds

    def probabilities(self, folds: list[Fold], penalties: Array, index: int) -> Array:
        """Each row's at `penalties[index]`: the mean over the folds that hold it out, or NaN."""
        if not folds[0].log_probabilities:
            folds, index = self.run(penalties[[index]]), 0
        sums = np.zeros((len(self._rows.weights), len(self._problem.classes)))
        counts = np.zeros((len(sums), 1))
        for fold in folds:
            sums[np.ix_(fold.rows, fold.classes)] += np.exp(fold.log_probabilities[index])
            counts[fold.rows] += 1
        return np.divide(sums, np.where(counts > 0, counts, np.nan), out=sums)

    def _fold(self, split: Split, penalties: Array, keep: bool) -> Fold | None:
        (training, classes), rows = subproblem(self._problem, split[0]), self._rows.take(split[1])
        counts = rows.targets.probabilities().take(classes, axis=1) * rows.weights[:, None]
        known_weight, weight = counts.sum(), rows.weights.sum()
        if len(classes) < 2 or known_weight == 0:
            return None
        if rows.offset is not None:
            rows.offset = rows.offset.take(classes, axis=1)
        loss, right = np.empty((2, len(penalties)))
        kept, row_starts = [], np.arange(0, counts.size, len(classes))
        for i, model in enumerate(Fitter(training, self._options, self._progress).path(penalties)):
            log_p = _log_probabilities(model._state, rows)
            loss[i] = -np.vdot(counts, log_p)
            right[i] = counts.take(row_starts + log_p.argmax(axis=1)).sum()
            if keep:
                kept.append(log_p)
        means = loss / known_weight, right / weight
        return Fold(*means, known_weight, weight, split[1], classes, kept)


def _log_probabilities(state: State, rows: Rows) -> Array:
    """`Model.predict_log_proba`, without its checks of rows that have passed them."""
    X = rows.X if state.features is None else some_columns(rows.X, state.features)
    result = predict(X, state.theta, LOG_PROBABILITIES, rows.offset)
    if result is None:
        raise ValueError("X has values so large that held-out scores overflow. Check its units.")
    return result


def score_table(folds: list[Fold], penalties: Array) -> DataFrame:
    """Means over all held-out rows, with standard errors from the spread between folds."""
    import pandas as pd

    columns = {}
    for name, means, weights in (
        ("log_loss", [f.log_loss for f in folds], [f.log_loss_weight for f in folds]),
        ("accuracy", [f.accuracy for f in folds], [f.accuracy_weight for f in folds]),
    ):
        columns[name] = mean = np.average(means, axis=0, weights=weights)
        variance = np.average((means - mean) ** 2, axis=0, weights=weights)
        columns[f"{name}_se"] = np.sqrt(variance / (len(folds) - 1 or np.nan))
    return pd.DataFrame(columns, index=pd.Index(penalties, name="penalty"))
