"""Runs the folds of a cross-validation, within a budget of memory, and pools them."""

from collections.abc import Iterator
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from ...inputs.problem import BYTES_PER_PARAMETER
from ...jit.threads import for_each, take_turns
from ...results.measures import Measure
from ...types import Array
from .fold import Fold, Keeps, Plan
from .splits import Split

# Folds run side by side while their copies of X, and their solvers, take no more bytes than this.
# Larger ones take turns, and their passes use the threads. Between fits, the folds may keep as much
# in copies of X, as much in models, and half as much in held-out probabilities.
_MOST_BYTES = 128 << 20
_MOST_COPIES = 10  # that are kept, since there may be a fold for every row


class Curve(NamedTuple):
    """A measure's mean over the folds at each penalty, and the standard error of that."""

    means: Array
    errors: Array


class HeldOut:
    """All the folds, each scored at the same penalties of the plan.

    Attributes:
        is_scored: For every penalty, whether it has been.
        is_exact: For every penalty, whether it has been with no loose fit.
        n_rows: How many rows of equal weight would be as informative as those held out.
    """

    def __init__(self, plan: Plan, splits: list[Split], is_search: bool) -> None:
        """In a search the folds are fitted more than once, and keep what saves them time."""
        summary = plan.summary
        self.is_scored = np.zeros(len(plan.penalties), bool)
        self.is_exact = np.zeros(len(plan.penalties), bool)
        is_held_out = np.zeros(len(plan.rows.weights), bool)
        for split in splits:
            is_held_out[split.test] = True
        weights = plan.rows.weights[is_held_out]
        self.n_rows = 1 / np.sum((weights / weights.sum()) ** 2)
        self._plan = plan
        self._pass_work = summary.pass_work

        # What a fold keeps depends on sizes alone, so that the number of threads changes no result.
        n_parameters = summary.mean.size * len(plan.classes)
        solver_bytes = BYTES_PER_PARAMETER * n_parameters + 1  # about a search's models too
        self._most_running = _MOST_BYTES // (summary.n_bytes + solver_bytes)
        n_held_out = sum(len(split.test) for split in splits)
        n_scored = len(plan.penalties) // (2 if is_search else 1)  # a search seldom fits more
        probability_bytes = 8 * n_scored * len(plan.classes) * n_held_out
        n_copies = min(self._most_running, _MOST_COPIES) if is_search else 0
        self._keeps_all_rows = len(splits) <= n_copies
        self._folds = []
        for i, split in enumerate(splits):
            keeps = Keeps(
                rows=i < n_copies,
                models=is_search and i < _MOST_BYTES // solver_bytes,
                probabilities=probability_bytes <= _MOST_BYTES / 2,
            )
            self._folds.append(Fold(plan, split, keeps))

    @property
    def n_folds(self) -> int:
        return len(self._folds)

    def survey(self, places: Array) -> None:
        """Score these penalties: in each fold, loosely once its fits are slow."""
        self._plan.progress.expect(self.n_folds * len(places))
        self._run([fold.survey(places) for fold in self._folds], places)

    def fit(self, places: Array, beside: Iterator[None]) -> None:
        """Score these penalties exactly. `beside` is one more job for the same threads."""
        jobs = [beside]
        for fold in self._folds:
            missing = places[~fold.is_exact[places]]
            self._plan.progress.expect(len(missing))
            if len(missing):
                jobs.append(fold.fit(missing))
        self._run(jobs, places)

    def _run(self, jobs: list[Iterator[None]], places: Array) -> None:
        if self._keeps_all_rows:  # then folds that are under way take no more memory
            take_turns(jobs, self._pass_work)
        else:
            for_each(list, jobs, self._pass_work, self._most_running)
        self._folds = [fold for fold in self._folds if fold.is_scorable]
        if not self._folds:
            raise ValueError(
                "No fold can be scored: each trains on one class, or holds out only classes that "
                "it did not train on. Choose other folds or groups."
            )
        self.is_scored[places] = True
        self.is_exact = np.all([fold.is_exact for fold in self._folds], axis=0)

    def curve(self, measure: Measure, places: Array) -> Curve:
        """The weighted mean of the folds' scores. Its error is sqrt(variance / (folds - 1))."""
        folds = [fold for fold in self._folds if fold.weights[measure.column] > 0]
        if not folds:
            raise ValueError(
                f"No fold has a held-out {measure.label}, which needs rows of at least two "
                "classes. Choose fewer or stratified folds, or another measure."
            )
        scores = np.array([fold.scores[measure.column][places] for fold in folds])
        weights = np.array([fold.weights[measure.column] for fold in folds])
        shares = weights[:, None] / weights.sum()
        means = (shares * scores).sum(axis=0)
        if len(folds) == 1:
            return Curve(means, np.full(len(places), np.nan))
        variances = (shares * (scores - means) ** 2).sum(axis=0)
        return Curve(means, np.sqrt(variances / (len(folds) - 1)))

    def probabilities(self, place: int) -> Array:
        """Each row's at one penalty: the mean over the folds that hold it out, or NaN."""
        jobs = [partial(fold.probabilities, place) for fold in self._folds]
        results = for_each(call, jobs, self._pass_work, self._most_running)
        sums = np.zeros((len(self._plan.rows.weights), len(self._plan.classes)))
        counts = np.zeros((len(sums), 1))
        for fold, probabilities in zip(self._folds, results, strict=True):
            sums[np.ix_(fold.split.test, fold.classes)] += probabilities
            counts[fold.split.test] += 1
        sums /= np.where(counts > 0, counts, np.nan)
        return sums
