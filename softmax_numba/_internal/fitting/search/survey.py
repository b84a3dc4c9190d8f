"""Chooses among a grid's penalties, and finds which of them need fitting to do so.

A held-out curve is nearly smooth. So the folds first survey the whole grid in long strides, and a
spline through those scores guesses the rest. Penalties are then fitted wherever the guess, allowing
for its error, could change a rule's choice. Only fitted scores are reported.

A penalty's "place" is its position in the grid, which runs from the largest to the smallest.
"""

import math

import numpy as np

from ...inputs.training import Training
from ...results.measures import MEASURES, Measure
from ...types import Array
from ..grid import AllRows
from .held_out import Curve, HeldOut

TIE = 1e-14  # means this close differ only by the order of a sum

_SMALL_TABLE = 10_000  # rows x features x classes; fitting its whole grid is as quick as a search
# The survey's stride, in powers of ten. A lasso's curve turns more sharply than a ridge's.
_RIDGE_STRIDE = 1.2
_LASSO_STRIDE = 0.5
_FEWEST_STRIDES = 7

_LEAST_GAIN = 3e-4  # of the best loss; a penalty that cannot gain more is not worth fitting
_LOOSE_ERROR = 0.01  # of a loss: how far out it may be if a fold was fitted loosely
# How far a curve strays from a smooth one, in standard errors.
_SMOOTH_WIGGLE = 0.03
_JAGGED_WIGGLE = 3.0
_FEWEST_FOLDS = 4  # with fewer, a standard error is too uncertain to bound a jagged curve


def choose(curve: Curve, log_losses: Array) -> dict[str, int]:
    """The place that each rule chooses, on a curve of losses at falling penalties."""
    losses, errors = curve

    def settle_tie(is_tied: Array) -> int:
        """An error rate or an AUC can be the same for a good model and a nearly empty one."""
        return int(np.argmax(is_tied & (log_losses <= log_losses[is_tied].min() + TIE)))

    best = settle_tie(losses <= losses.min() + TIE)
    simplest = np.argmax(losses <= losses[best] + np.nan_to_num(errors[best]) + TIE)
    is_tied = np.abs(losses - losses[simplest]) <= TIE
    is_tied[best + 1 :] = False
    return {"min": best, "1se": settle_tie(is_tied)}


def surveyed_places(penalties: Array, l1_ratio: float, training: Training) -> Array:
    """The places in an even grid at which a search starts. They include both ends."""
    if math.prod(training.rows.X.shape) * len(training.problem.classes) <= _SMALL_TABLE:
        return np.arange(len(penalties))
    stride = _RIDGE_STRIDE if l1_ratio == 0 else _LASSO_STRIDE
    n_strides = max(math.ceil(np.log10(penalties[0] / penalties[-1]) / stride), _FEWEST_STRIDES)
    return np.unique(np.linspace(0, len(penalties) - 1, n_strides + 1).round().astype(int))


def search(held_out: HeldOut, measure: Measure, surveyed: Array, all_rows: AllRows) -> Array:
    """Return the places of the penalties that every fold, and `all_rows`, has fitted."""
    held_out.survey(surveyed)
    # Fits about the likely choices come first, since they settle most doubts about the rest.
    is_wanted = _likely(held_out, measure)
    while True:
        places = np.flatnonzero(is_wanted)
        held_out.fit(places, beside=all_rows.fit(places))
        is_wanted |= _could_matter(held_out, measure)
        if is_wanted.sum() == len(places):
            return places


def _likely(held_out: HeldOut, measure: Measure) -> Array:
    """For each penalty, whether it is beside a likely choice, or shows the curve at no cost."""
    log_loss = MEASURES["log_loss"]
    curve = _guess(held_out, measure)
    tie_breaker = curve if measure is log_loss else _guess(held_out, log_loss)
    choices = choose(curve, tie_breaker.means)
    best = choices["min"]
    simplest = choices["1se"]
    is_likely = np.zeros_like(held_out.is_scored)
    is_likely[max(best - 1, 0) : best + 2] = True
    is_likely[max(simplest - 1, 0) : simplest + 1] = True

    # The exact ones show the curve's shape, up to the first that is past the best.
    is_likely[:best] |= held_out.is_exact[:best]
    later = np.flatnonzero(held_out.is_exact & ~is_likely)
    is_likely[later[:1]] = True
    return is_likely


def _could_matter(held_out: HeldOut, measure: Measure) -> Array:
    """For each penalty, whether its exact score is needed to be sure of both rules' choices."""
    curve = _guess(held_out, measure)
    exact = np.flatnonzero(held_out.is_exact)
    log_losses = held_out.curve(MEASURES["log_loss"], exact).means
    choices = choose(Curve(curve.means[exact], curve.errors[exact]), log_losses)
    best = exact[choices["min"]]
    simplest = exact[choices["1se"]]

    # A larger penalty than the simplest has only to come within a standard error of the best.
    to_beat = np.full(len(curve.means), curve.means[best] * (1 - _LEAST_GAIN))
    to_beat[:simplest] = curve.means[best] + curve.errors[best]
    matters = curve.means - _doubts(held_out, measure, curve) <= to_beat + TIE
    matters[max(simplest - 1, 0) : simplest + 1] = True
    matters[best] = True
    # A curve can turn at a corner that no spline sees, so follow any slope to its end.
    around = slice(max(best - 1, 0), best + 2)
    matters[around] |= np.ptp(curve.means[around]) > _LEAST_GAIN * curve.means[best]

    # Doubts about the rest may vanish once the loose scores, and the guessed best, are exact.
    is_urgent = held_out.is_scored.copy()
    is_urgent[curve.means.argmin()] = True
    is_urgent &= matters
    return matters if held_out.is_exact[is_urgent].all() else is_urgent


def _guess(held_out: HeldOut, measure: Measure) -> Curve:
    """The loss at every penalty, by a spline through those that are scored."""
    from scipy.interpolate import CubicSpline

    places = np.arange(len(held_out.is_scored))
    scored = places[held_out.is_scored]
    means, errors = held_out.curve(measure, scored)
    losses = CubicSpline(scored, measure.as_loss(means))(places)
    losses[scored] = measure.as_loss(means)  # without rounding error, which would break ties
    return Curve(losses, np.interp(places, scored, np.nan_to_num(errors)))


def _doubts(held_out: HeldOut, measure: Measure, guess: Curve) -> Array:
    """How far below its guess each loss might be."""
    losses, errors = guess
    places = np.arange(len(losses))
    scored = places[held_out.is_scored]

    # A spline is least sure where it bends most.
    doubts = np.abs(losses - np.interp(places, scored, losses[scored])) / 2

    # An error rate or an AUC is jagged.
    errors = np.maximum(errors, errors[losses.argmin()])
    if measure.column != "log_loss":
        doubts += _JAGGED_WIGGLE * errors if held_out.n_folds >= _FEWEST_FOLDS else np.inf

    # A column that enters late makes a dip. Noise gains about one row's loss. If the curve has
    # risen and falls again it has met a signal, and may fall as far once more.
    rises = losses - np.minimum.accumulate(losses)
    dips = 1 / held_out.n_rows + _SMOOTH_WIGGLE * errors + np.maximum.accumulate(rises) - rises
    # None hides where the curve is flat.
    changes = np.abs(np.diff(losses[scored])).repeat(np.diff(scored))
    doubts[:-1] += np.minimum(dips[:-1], changes) * ~held_out.is_scored[:-1]

    is_loose = held_out.is_scored & ~held_out.is_exact
    return doubts + _LOOSE_ERROR * losses * is_loose
