"""One fold of a cross-validation: a path on its training rows, scored on those it holds out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...model import Model
from ..data.batches import batches
from ..data.rows import Rows
from ..inputs.arrays import some_columns
from ..inputs.folds import Split
from ..inputs.imputation import ImputingSchema
from ..inputs.options import Options
from ..inputs.problem import Problem, without_absent_classes
from ..inputs.schema import Schema
from ..model.measures import Measure, Truth
from ..model.state import State
from ..types import Array, Matrix
from .fitter import Fitter
from .progress import Progress

_SCORES_AT_ONCE = 1 << 17  # penalties x classes x rows; scoring many together saves Python's time


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What all the folds share."""

    rows: Rows
    schema: Schema
    classes: Array
    has_gaps: bool  # `rows` then has NaN, which each fold fills with its own means
    options: Options
    penalties: Array
    measures: Sequence[Measure]
    keeps_probabilities: bool
    progress: Progress


class _Work(NamedTuple):
    """A fold's copies of the rows, and its solver. This is nearly all of its memory."""

    later_models: Iterator[Model]
    X: Matrix  # of the held-out rows, like the next two
    offset: Array | None  # (classes trained on, rows)
    truth: Truth


class Fold:
    """A path that can be continued a few penalties at a time.

    Attributes:
        is_scorable: False once it proves to train on one class, or to hold out none that it knows.
        classes: The positions of the classes that it trains on.
        scores: By each measure's column, a value for every penalty so far.
        weights: By each measure's column, this fold's weight in the mean over folds.
        log_probabilities: If the plan keeps them, (classes, held-out rows) for every penalty.
    """

    def __init__(self, plan: Plan, split: Split, stays_ready: bool) -> None:
        """Unless it `stays_ready`, a pause frees all but its last fit, from which it resumes."""
        self.split = split
        self.is_scorable = True
        self.classes = np.arange(0)
        self.scores = {measure.column: np.zeros(len(plan.penalties)) for measure in plan.measures}
        self.weights: dict[str, float] = {}
        self.log_probabilities: list[Array] = []
        self._plan = plan
        self._stays_ready = stays_ready
        self._n_fitted = 0
        self._work: _Work | None = None
        self._latest: Model | None = None

    def extend(self, count: int) -> None:
        """Fit and score until `count` penalties are done."""
        work = self._work or self._prepare()
        if work is None:
            self.is_scorable = False
            return
        # The models of a batch are held together, so their coefficients count too.
        n_values = len(self.classes) * sum(work.X.shape)
        for start, stop in batches(count - self._n_fitted, _SCORES_AT_ONCE / n_values):
            models = list(islice(work.later_models, stop - start))
            self._score([model._state for model in models], work)
            self._latest = models[-1]
        is_finished = count == len(self._plan.penalties)
        self._work = work if self._stays_ready and not is_finished else None
        if is_finished:
            self._latest = None

    def release(self) -> None:
        """Free all but the results."""
        self._work = None
        self._latest = None

    def _prepare(self) -> _Work | None:
        """Copy the rows and start the path. Return None if the fold cannot be scored."""
        plan = self._plan
        schema = plan.schema
        train = plan.rows.take(self.split.train)
        test = plan.rows.take(self.split.test)
        if plan.has_gaps:
            assert isinstance(schema, ImputingSchema)
            schema = schema.with_means_of(train.X, train.weights)
            train = replace(train, X=schema.fill(train.X))
            test = replace(test, X=schema.fill(test.X))
        train, self.classes = without_absent_classes(train)
        truth = _truth(test, self.classes)
        if len(self.classes) < 2 or not truth.counts.any():
            return None
        problem = Problem(train, schema, plan.classes[self.classes])
        fitter = Fitter(problem, plan.options, plan.progress)
        later_models = fitter.path(plan.penalties[self._n_fitted :], self._latest)
        offset = None if test.offset is None else test.offset.T[self.classes]
        return _Work(later_models, test.X, offset, truth)

    def _score(self, states: list[State], work: _Work) -> None:
        """Record the next few penalties' scores."""
        log_p = _log_softmax(_scores(states, work.X, work.offset))
        places = slice(self._n_fitted, self._n_fitted + len(states))
        for measure in self._plan.measures:
            score = measure.score(log_p, work.truth)
            self.scores[measure.column][places] = score.values
            self.weights[measure.column] = score.weight
        if self._plan.keeps_probabilities:
            self.log_probabilities.extend(log_p)
        self._n_fitted = places.stop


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


def _log_softmax(scores: Array) -> Array:
    """Over the classes, in place: s - max(s) - log1p(the sum of exp(s - max(s)), less one).

    The one is left out of the sum, not subtracted, to keep the digits of a log near zero.
    """
    scores -= scores.max(axis=1, keepdims=True)
    is_largest = scores == 0
    odds = np.exp(scores)
    odds -= is_largest
    others = odds.sum(axis=1, keepdims=True) + (is_largest.sum(axis=1, keepdims=True) - 1)
    scores -= np.log1p(others)
    return scores
