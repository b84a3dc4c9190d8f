"""Default searches for a ridge's penalty, on the same folds, and judged on rows left out."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit

import softmax_numba as sn

from . import cpu, ours
from .cpu import Timing
from .sources import Dataset

N_FOLDS = 5
_N_PARTS = 4  # of the rows, of which one is left out


def deal(y: np.ndarray, n_hands: int = N_FOLDS) -> np.ndarray:
    """Return a hand's number for each row. The rows are shuffled, and dealt class by class."""
    shuffled = np.random.default_rng(0).permutation(len(y))
    by_class = shuffled[np.argsort(y[shuffled], kind="stable")]
    hands = np.empty(len(y), int)
    hands[by_class] = np.arange(len(y)) % n_hands
    return hands


class Split(NamedTuple):
    training: Dataset
    folds: np.ndarray  # of the training rows
    left_out: Dataset

    def loss(self, model: Any) -> float:
        """Return the mean log-loss on the rows left out."""
        X, y = self.left_out
        return float(log_loss(y, model.predict_proba(X)))


def split(data: Dataset) -> Split:
    X, y = data
    is_left_out = deal(y, _N_PARTS) == 0
    training = X[~is_left_out], y[~is_left_out]
    return Split(training, deal(y[~is_left_out]), (X[is_left_out], y[is_left_out]))


class Search(NamedTuple):
    timing: Timing
    loss: float | None = None  # None if it was cut off

    def cells(self) -> list[object]:
        return [self.timing, "" if self.loss is None else f"{self.loss:#.4g}"]


def our_search(rows: Split, limit: float) -> Search:
    fit_cv = partial(sn.fit_cv, *rows.training, folds=rows.folds, progress=False)
    timing = ours.mean(fit_cv, limit)
    if timing.is_cut_off:
        return Search(timing)
    return Search(Timing(timing.seconds), rows.loss(timing.result.model))


def their_search(rows: Split, limit: float) -> Search:
    search = LogisticRegressionCV(cv=PredefinedSplit(rows.folds), scoring="neg_log_loss")
    timing = cpu.mean(partial(search.fit, *rows.training), limit)
    if timing.is_cut_off:
        return Search(timing)
    return Search(Timing(timing.seconds), rows.loss(search))
