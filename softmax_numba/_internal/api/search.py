"""Advances the folds and the path on all rows together, until weaker penalties cannot win."""

from functools import partial

import numpy as np

from ..model.measures import MEASURES, Measure
from ..types import Array
from .grid import GrowingPath
from .held_out import HeldOut

_RUN = 3  # a curve has turned when this many penalties in a row are clearly worse than its best
_LEAST_RISE = 0.01  # "clearly": by a standard error, and by at least this share of the best
# A look at the curves comes every _RUN penalties. Where a pass over the rows is less work than
# this, in multiply-adds, a look costs more than a fit, and comes less often.
_LITTLE_WORK = 1e5
_LONG_STRIDE = 12


def search(path: GrowingPath, held_out: HeldOut, measure: Measure, n_required: int) -> int:
    """Fit at least `n_required` penalties, and return how many belong to the result.

    That is up to the first at which both the measure and the log-loss have turned upward. The
    log-loss counts because it is smooth, where an error rate can rise and fall by chance.
    """
    stride = _LONG_STRIDE if held_out.pass_work < _LITTLE_WORK else _RUN
    count = n_required
    while held_out.n_fitted < path.limit:
        if path.max_features is not None:  # the folds should go no further than the path does
            path.extend(count)
        count = min(count, path.limit)
        if count > held_out.n_fitted:
            held_out.extend(count, beside=[partial(path.extend, count)])
        is_over = _has_turned(held_out, measure)
        if is_over.any():
            is_over &= _has_turned(held_out, MEASURES["log_loss"])
        is_over[: n_required - 1] = False
        if is_over.any():
            return int(is_over.argmax()) + 1
        count += stride
    return path.limit


def n_required_penalties(penalties: Array, last_chance: float) -> int:
    """How many of the falling penalties it takes to reach the one where every column can enter."""
    return min(int(np.count_nonzero(penalties > last_chance)) + 1, len(penalties))


def _has_turned(held_out: HeldOut, measure: Measure) -> Array:
    """For each penalty, whether the curve up to it has clearly turned, and is not falling again."""
    means, errors = held_out.curve(measure)
    losses = measure.as_loss(means)
    places = np.arange(len(losses))
    # Each of these looks only at the curve up to its own place.
    least = np.minimum.accumulate(losses)
    best = np.maximum.accumulate(np.where(losses == least, places, 0))
    is_worse = losses > least + np.fmax(errors[best], _LEAST_RISE * least)
    last_good = np.maximum.accumulate(np.where(is_worse, 0, places))
    is_rising = losses >= losses[np.maximum(places - _RUN + 1, 0)]
    return (places - last_good >= _RUN) & is_rising
