"""The measures that `fit_cv` can choose a penalty by.

To add one, write a function of log-probabilities and `Truth`, and give it a row in MEASURES.
Scoring, choosing and plotting follow. docs/internals.md lists the places that describe it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..types import Array, DataFrame

# Log-probabilities this close, relatively, are tied. Equal rows can differ by rounding error.
_TIE = 1e-12


class Truth(NamedTuple):
    """The labels of the rows that one fold holds out."""

    counts: Array  # (classes trained on, rows): the weight that each row gives to each class
    weights: Array  # each row's whole weight, with any for classes that the fold did not train on
    n_untrained: int  # how many of those classes the rows have


class FoldScore(NamedTuple):
    values: Array  # one for each penalty
    # Of this fold in the mean over folds: its rows' weight if the score is a mean over rows, and
    # otherwise one. It is zero if the fold has no such score.
    weight: float


class Measure(NamedTuple):
    column: str  # its name in `scores` and `best`
    label: str  # in words, for a plot
    # Takes log-probabilities, (penalties, classes trained on, rows), and the fold's truth.
    score: Callable[[Array, Truth], FoldScore]
    higher_is_better: bool = False  # such a score is at most 1
    is_plotted_as_loss: bool = False  # as 1 - score, although higher is better

    def as_loss(self, values: Array) -> Array:
        """What choosing a penalty minimises."""
        return 1 - values if self.higher_is_better else values

    def plotted(self, scores: DataFrame) -> tuple[Array, Array]:
        """The values to draw, and their standard errors."""
        values = scores[self.column].to_numpy()
        errors = scores[f"{self.column}_se"].to_numpy()
        return self.as_loss(values) if self.is_plotted_as_loss else values, errors


def _log_loss(log_p: Array, truth: Truth) -> FoldScore:
    """The mean of -log p(own class). A class not trained on is left out: its loss is infinite."""
    weight = truth.counts.sum()
    totals = log_p.reshape(len(log_p), -1) @ truth.counts.ravel()
    return FoldScore(-totals / weight, weight)


def _accuracy(log_p: Array, truth: Truth) -> FoldScore:
    """The share of rows whose most probable class is their own."""
    weight = truth.weights.sum()
    right = np.take_along_axis(truth.counts, log_p.argmax(axis=1), axis=0)
    return FoldScore(right.sum(axis=1) / weight, weight)


def _auc(log_p: Array, truth: Truth) -> FoldScore:
    """The area under each class's ROC curve against the rest, averaged over the classes present.

    Every fold counts equally. A class not trained on has probability zero in each row, so 1/2.
    """
    present = np.flatnonzero(truth.counts.any(axis=1))
    n_classes = len(present) + truth.n_untrained
    if n_classes < 2:
        return FoldScore(np.zeros(len(log_p)), 0.0)
    totals = np.full(len(log_p), truth.n_untrained / 2)
    for k in present:
        totals += _binary_auc(log_p[:, k], truth.counts[k], truth.weights - truth.counts[k])
    return FoldScore(totals / n_classes, 1.0)


def _binary_auc(log_p: Array, positives: Array, negatives: Array) -> Array:
    """For each row of `log_p`: P(a positive scores above a negative) + P(they tie) / 2.

    This is the Mann-Whitney statistic, where the two are drawn in proportion to their weights.
    """
    order = log_p.argsort(axis=1)
    rising = np.take_along_axis(log_p, order, axis=1)
    starts_run = np.ones(rising.shape, bool)  # a run is of tied scores
    starts_run[:, 1:] = np.diff(rising, axis=1) > _TIE * np.abs(rising[:, 1:])
    ends_run = np.roll(starts_run, -1, axis=1)

    # The share of the negatives that lie below each row's run, and that lie below or within it.
    shares = negatives[order] / negatives.sum()
    running = shares.cumsum(axis=1)
    below = np.maximum.accumulate(np.where(starts_run, running - shares, 0), axis=1)
    at_run_ends = np.where(ends_run, running, np.inf)
    up_to = np.minimum.accumulate(at_run_ends[:, ::-1], axis=1)[:, ::-1]
    return (positives[order] * (below + up_to) / 2).sum(axis=1) / positives.sum()


# By the value of `fit_cv`'s `measure`.
MEASURES = {
    "log_loss": Measure("log_loss", "log-loss", _log_loss),
    "error": Measure(
        "accuracy", "error rate", _accuracy, higher_is_better=True, is_plotted_as_loss=True
    ),
    "auc": Measure("auc", "AUC", _auc, higher_is_better=True),
}
ALWAYS_SCORED = "log_loss", "error"
