"""One fold of a cross-validation: a path on its training rows, scored on those it holds out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...inputs.arguments import Options
from ...inputs.arrays import some_columns
from ...inputs.imputation import ImputingSchema
from ...inputs.problem import Problem, without_absent_classes
from ...inputs.schema import Schema
from ...jit.threads import batches
from ...results.measures import Measure, Truth
from ...results.predict import LOG_PROBABILITIES, from_scores
from ...results.state import State
from ...rows.repeats import merge_repeats
from ...rows.rows import Rows
from ...rows.summary import Summary
from ...solver.proof import PROOF_ALLOWANCE
from ...types import Array, Matrix
from ..fitter import Fitter
from ..grid import fit_among
from ..progress import Progress
from .splits import Split

_SCORES_AT_ONCE = 1 << 17  # penalties x classes x rows; scoring many together saves Python's time

_LIGHT = 0.02  # of the rows; a fold that merging leaves with so few keeps them in any case

_CHEAP_DIGITS = 1e6  # rows x features x classes
_FINE_TOL = 1e-10

# A survey's fits are loose once one has needed more than a few steps. They are within 1% of the
# optimum, or as much more as could not hide a signal that would undo the held-out loss's rise.
_FEW_STEPS = 5
_LOOSE_TOL = 1e-4
_LOOSEST_TOL = 3e-3
_CHEAP_LOOSE_TOL = 1e-6
# A survey ends once the held-out log-loss is this share above its least...
_CLEAR_RISE = 0.02
_LITTLE_LEFT = 0.1  # ...and the objective, for each training row, is below this share of that least


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What all the folds share."""

    rows: Rows
    schema: Schema
    classes: Array
    summary: Summary  # of all the rows; it sets the folds' share of threads and memory
    has_gaps: bool  # `rows` then has NaN, which each fold fills with its own means
    options: Options
    penalties: Array
    measures: Sequence[Measure]
    progress: Progress

    @property
    def has_cheap_digits(self) -> bool:
        """On a small table more digits cost little, and a single row can move a score far."""
        return math.prod(self.rows.X.shape) * len(self.classes) <= _CHEAP_DIGITS

    @property
    def tol(self) -> float:
        """The folds' own."""
        tol = self.options.tol
        return min(tol, max(tol / 100, _FINE_TOL)) if self.has_cheap_digits else tol

    def loose_tol(self, rise: float) -> float:
        """A survey's, once the held-out loss has risen by this share of the objective."""
        if self.has_cheap_digits:
            return _CHEAP_LOOSE_TOL
        return min(max(rise / 2 / PROOF_ALLOWANCE, _LOOSE_TOL), _LOOSEST_TOL)


class _Work(NamedTuple):
    """A fold's copies of the rows, and its solver. This is nearly all of its memory."""

    fitter: Fitter
    weight: float  # of the training rows
    X: Matrix  # of the held-out rows, like the next two
    offset: Array | None  # (classes trained on, rows)
    truth: Truth


class Keeps(NamedTuple):
    """What a fold has room to keep between calls, beside its scores. Each saves doing it again."""

    rows: bool
    models: bool  # which later fits start from
    probabilities: bool


class Fold:
    """A path that can be fitted at any of the plan's penalties, a few at a time.

    It never starts from the fit on all rows, which has seen the rows that it holds out.

    Attributes:
        is_scorable: False once it proves to train on one class, or to hold out none that it knows.
        classes: The positions of the classes that it trains on.
        scores: By each measure's column, a value for every penalty, or NaN or a guess.
        is_exact: For every penalty, whether its scores are from a fit that is not loose.
        weights: By each measure's column, this fold's weight in the mean over folds.
    """

    def __init__(self, plan: Plan, split: Split, keeps: Keeps) -> None:
        n_penalties = len(plan.penalties)
        self.split = split
        self.is_scorable = True
        self.classes = np.arange(0)
        self.scores = {measure.column: np.full(n_penalties, np.nan) for measure in plan.measures}
        self.is_exact = np.zeros(n_penalties, bool)
        self.weights: dict[str, float] = {}
        self._plan = plan
        self._keeps = keeps
        self._work: _Work | None = None
        self._models: dict[int, State] = {}
        self._log_probabilities: dict[int, Array] = {}

    def fit(self, places: Array) -> Iterator[None]:
        """Fit and score the penalties at these places, pausing after each fit."""
        work = self._prepared()
        if work is None:
            return
        later_models = fit_among(work.fitter, self._plan.penalties, places, self._models)
        # The models of a batch are held together, so their coefficients count too.
        n_values = len(self.classes) * sum(work.X.shape)
        for start, stop in batches(len(places), _SCORES_AT_ONCE / n_values):
            models = []
            for model in islice(later_models, stop - start):
                models.append(model)
                yield
            self._score(places[start:stop], models, work)
        self.is_exact[places] = True

    def survey(self, places: Array) -> Iterator[None]:
        """Do the same with less effort, to see the shape of the curve.

        The weakest penalties are the slowest to fit, and seldom win. They have only to show whether
        the held-out loss falls again, as it does when a signal enters late.
        """
        work = self._prepared()
        if work is None:
            return
        fitter = work.fitter
        tol = fitter.tol
        quiet_gap = fitter.quiet_gap
        log_losses = self.scores["log_loss"]
        n_done = 0
        for models in fitter.batches(self._plan.penalties[places]):
            batch = places[n_done : n_done + len(models)]
            n_done += len(models)
            self._score(batch, models, work)
            self.is_exact[batch] = fitter.tol == tol
            place = batch[-1]
            model = models[-1]
            least = np.nanmin(log_losses)
            has_risen = log_losses[place] > (1 + _CLEAR_RISE) * least
            if has_risen and model.objective < _LITTLE_LEFT * least * work.weight:
                # The rows are fitted so well that they have nothing more to teach. The loss can
                # only go on rising, so this one is a hopeful guess at the rest.
                for scores in self.scores.values():
                    scores[place:] = scores[place]
                self._plan.progress.expect(-int(np.sum(places > place)))
                break
            if model.n_iter > _FEW_STEPS or fitter.tol > tol:
                rise = (log_losses[place] - least) * work.weight / model.objective
                fitter.tol = max(tol, self._plan.loose_tol(rise))
                fitter.quiet_gap = np.inf  # no loose fit is reported
            yield
        fitter.tol = tol
        fitter.quiet_gap = quiet_gap

    def probabilities(self, place: int) -> Array:
        """The held-out rows' at one penalty: (rows, classes trained on)."""
        if place not in self._log_probabilities:
            self._keeps = self._keeps._replace(probabilities=True)
            if self._work and self._work.X.shape[0] < len(self.split.test):  # they were merged
                self._work = None
            self._plan.progress.expect(1)
            list(self.fit(np.array([place])))
        return np.exp(self._log_probabilities[place]).T

    def _prepared(self) -> _Work | None:
        """Copy the rows, unless they were kept. Return None if the fold cannot be scored."""
        if self._work is not None:
            return self._work
        plan = self._plan
        schema = plan.schema
        train = plan.rows.take(self.split.train)
        test = plan.rows.take(self.split.test)
        if plan.has_gaps:
            assert isinstance(schema, ImputingSchema)
            schema = schema.with_means_of(train.X, train.weights)
            train = replace(train, X=schema.fill(train.X))
            test = replace(test, X=schema.fill(test.X))
        train = merge_repeats(train) or train
        if not self._keeps.probabilities:  # those are for each row as it was given
            test = merge_repeats(test) or test
        train, self.classes = without_absent_classes(train)
        truth = _truth(test, self.classes)
        if len(self.classes) < 2 or not truth.counts.any():
            self.is_scorable = False
            return None
        problem = Problem(train, schema, plan.classes[self.classes])
        fitter = Fitter(problem, plan.options, plan.progress)
        fitter.tol = plan.tol
        fitter.needs_proofs = False
        fitter.quiet_gap = PROOF_ALLOWANCE * plan.options.tol  # the user asked for no more
        offset = None if test.offset is None else test.offset.T[self.classes]
        work = _Work(fitter, train.weights.sum(), test.X, offset, truth)
        n_rows = len(train.weights) + len(test.weights)
        is_light = n_rows <= _LIGHT * len(plan.rows.weights)
        self._work = work if self._keeps.rows or is_light else None
        return work

    def _score(self, places: Array, models: list[State], work: _Work) -> None:
        scores = _scores(models, work.X, work.offset)
        log_p = from_scores(scores, LOG_PROBABILITIES)
        for measure in self._plan.measures:
            score = measure.score(log_p, work.truth)
            self.scores[measure.column][places] = score.values
            self.weights[measure.column] = score.weight
        if self._keeps.models:
            self._models.update(zip(places.tolist(), models, strict=True))
        if self._keeps.probabilities:
            self._log_probabilities.update(zip(places.tolist(), log_p, strict=True))


def _truth(test: Rows, trained_classes: Array) -> Truth:
    counts = test.targets.probabilities().T * test.weights
    known_counts = counts[trained_classes]
    n_untrained = np.count_nonzero(counts.any(axis=1)) - np.count_nonzero(known_counts.any(axis=1))
    return Truth(known_counts, test.weights, int(n_untrained))


def _scores(states: list[State], X: Matrix, offset: Array | None) -> Array:
    """Every model's scores, (models, classes, rows), by one product."""
    thetas, features = _stacked(states)
    n_models, n_classes, n_terms = thetas.shape
    coefs = thetas[:, :, :-1].reshape(n_models * n_classes, n_terms - 1)
    X = X if features is None else some_columns(X, features)
    with np.errstate(all="ignore"):
        products = np.ascontiguousarray(coefs @ X.T)
        scores = products.reshape(n_models, n_classes, X.shape[0])
        scores += thetas[:, :, -1:]
        if offset is not None:
            scores += offset
    if not np.isfinite(scores).all():
        raise ValueError("X has values so large that held-out scores overflow. Check its units.")
    return scores


def _stacked(states: list[State]) -> tuple[Array, Array | None]:
    """Return (models, classes, features + 1), and which features those are, or None for all."""
    own_features = [state.features for state in states if state.features is not None]
    if len(own_features) < len(states):
        return np.array([state.full_theta().T for state in states]), None
    features = np.unique(np.concatenate(own_features))
    thetas = np.zeros((len(states), len(states[0].classes), len(features) + 1))
    for theta, state, own in zip(thetas, states, own_features, strict=True):
        places = np.append(np.searchsorted(features, own), -1)
        theta[:, places] = state.theta.T
    return thetas, features
