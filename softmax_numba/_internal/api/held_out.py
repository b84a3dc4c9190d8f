"""Runs the folds of a cross-validation in step, within a budget of memory, and pools them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from ..data.summary import Summary
from ..inputs.folds import Split
from ..inputs.problem import BYTES_PER_PARAMETER
from ..machine.threads import for_each
from ..model.measures import Measure
from ..types import Array
from .fold import Fold, Plan

# Held-out probabilities are kept at every penalty while they number no more than this. Past it,
# the folds are fitted once more at the chosen penalty.
_MOST_KEPT = 1 << 23
# Folds run side by side while their copies of X, and their models, take no more bytes than this.
# Larger ones take turns, and their passes use the threads. Paused folds may hold as much again.
_MOST_BYTES = 128 << 20
_MOST_READY = 10  # folds; each holds a copy of the rows, and there may be a fold for every row
_LARGEST_HESSIAN = 4000  # parameters; the solver forms none larger


class Curve(NamedTuple):
    """A measure's mean over the folds at each penalty, and the standard error of that."""

    means: Array
    errors: Array


def can_keep_probabilities(n_penalties: int, n_classes: int, splits: list[Split]) -> bool:
    n_held_out = sum(len(split.test) for split in splits)
    return n_penalties * n_classes * n_held_out <= _MOST_KEPT


class HeldOut:
    """All the folds, each fitted at the first `n_fitted` penalties of the plan."""

    def __init__(self, plan: Plan, splits: list[Split], summary: Summary) -> None:
        """`summary` is of all the rows, and sets the folds' share of threads and memory."""
        self.n_fitted = 0
        self.pass_work = summary.pass_work
        self._plan = plan
        self._summary = summary
        n_parameters = summary.mean.size * len(plan.classes)
        fold_bytes = summary.n_bytes + BYTES_PER_PARAMETER * n_parameters + 1
        self._most_running = _MOST_BYTES // fold_bytes
        # A paused solver keeps its Hessian and that one's factor. Which folds stay ready depends
        # on sizes alone, so that the number of threads changes no result.
        hessian_bytes = 16 * min(n_parameters, _LARGEST_HESSIAN) ** 2
        n_ready = min(_MOST_BYTES // (fold_bytes + hessian_bytes), _MOST_READY)
        self._folds = [Fold(plan, split, i < n_ready) for i, split in enumerate(splits)]

    def extend(self, count: int, beside: Sequence[Callable[[], None]] = ()) -> None:
        """Take every fold to `count` penalties. `beside` are more jobs for the same threads."""
        jobs = [*beside, *(partial(fold.extend, count) for fold in self._folds)]
        for_each(call, jobs, self.pass_work, self._most_running)
        self.n_fitted = count
        self._folds = [fold for fold in self._folds if fold.is_scorable]
        if not self._folds:
            raise ValueError(
                "No fold can be scored: each trains on one class, or holds out only classes that "
                "it did not train on. Choose other folds or groups."
            )

    def curve(self, measure: Measure) -> Curve:
        """The weighted mean of the folds' scores. Its error is sqrt(variance / (folds - 1))."""
        folds = [fold for fold in self._folds if fold.weights[measure.column] > 0]
        if not folds:
            raise ValueError(
                f"No fold has a held-out {measure.label}, which needs rows of at least two "
                "classes. Choose fewer or stratified folds, or another measure."
            )
        scores = np.array([fold.scores[measure.column][: self.n_fitted] for fold in folds])
        weights = np.array([fold.weights[measure.column] for fold in folds])
        shares = weights[:, None] / weights.sum()
        means = (shares * scores).sum(axis=0)
        if len(folds) == 1:
            return Curve(means, np.full(self.n_fitted, np.nan))
        variances = (shares * (scores - means) ** 2).sum(axis=0)
        return Curve(means, np.sqrt(variances / (len(folds) - 1)))

    def probabilities(self, index: int) -> Array:
        """Each row's at one penalty: the mean over the folds that hold it out, or NaN."""
        for fold in self._folds:
            fold.release()
        if not self._plan.keeps_probabilities:
            penalty = self._plan.penalties[[index]]
            plan = replace(self._plan, penalties=penalty, measures=[], keeps_probabilities=True)
            again = HeldOut(plan, [fold.split for fold in self._folds], self._summary)
            again.extend(1)
            return again.probabilities(0)
        sums = np.zeros((len(self._plan.rows.weights), len(self._plan.classes)))
        counts = np.zeros((len(sums), 1))
        for fold in self._folds:
            sums[np.ix_(fold.split.test, fold.classes)] += np.exp(fold.log_probabilities[index]).T
            counts[fold.split.test] += 1
        sums /= np.where(counts > 0, counts, np.nan)
        return sums
