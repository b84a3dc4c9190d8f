"""The slope of a formula's code by one variable, found row by row from secants.

Four secants are extrapolated to a tangent, which is exact for a quartic. Each row's step shrinks
until its estimate settles, or rounding makes it worse.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...types import Array
from ..variables import VariableTable

# The secants' ends, in steps, and their weights.
_CENTRAL, _FORWARD, _BACKWARD = range(3)
_OFFSETS = np.array([[-1, -0.5, 0.5, 1], [0.25, 0.5, 0.75, 1], [-0.25, -0.5, -0.75, -1]])
_WEIGHTS = np.array([[-1 / 6, 2 / 3, 2 / 3, -1 / 6], [4, -6, 4, -1], [4, -6, 4, -1]])

_STEPS = np.exp(-2.0 * np.arange(1, 40))  # in standard deviations; no period divides two of them
_FINEST = 1e-13  # of the value: a smaller step is lost in its rounding
_FLAT_STEPS = 5  # before this many, a slope of zero may only mean that the steps clear a bump

# Relative changes in the estimate from one step to the next.
_SETTLED = 1e-8  # enough to stop
_BEARABLE = 1e-4  # the most that is accepted
_NO_ROUNDING = 0.1  # more than rounding can explain

Function = Callable[[VariableTable], Array]  # gives (rows, columns)


def differentiate(function: Function, table: VariableTable, name: Any, training: Array) -> Array:
    """Return the slopes, (rows, columns), by a variable with these training values.

    A row whose estimates never settle lies on a jump, or where the slope is infinite. It gets NaN.
    """
    centre = function(table)
    least = training.min()
    greatest = training.max()
    unit = training.std() or abs(least) or 1
    slopes = np.full(centre.shape, np.nan)
    errors = np.full(len(centre), _BEARABLE)  # of each row's slope so far
    rows = np.arange(len(centre))  # those that are still being refined
    previous = np.full(centre.shape, np.nan)  # their estimates at the last step
    for n_steps, step in enumerate(_STEPS * unit):
        # Stay within the training values, where a spline or a root is defined.
        x = table[name][rows]
        sides = np.select([x - step < least, x + step > greatest], [_FORWARD, _BACKWARD], _CENTRAL)
        own = {variable: values[rows] for variable, values in table.items()}
        with np.errstate(all="ignore"):
            secants = _secants(function, own, name, centre[rows], step * _OFFSETS[sides])
            estimate = np.einsum("it,itj->ij", _WEIGHTS[sides], secants)
            if n_steps == 0:  # what a slope of zero is measured against
                typical = np.nan_to_num(np.abs(secants), posinf=0).max(axis=1) + 1e-300
            changes = np.abs(estimate - previous) / (np.abs(previous) + typical[rows])
        error = changes.max(axis=1)

        errors[rows[error > _NO_ROUNDING]] = _BEARABLE  # the larger steps missed something
        is_better = error < errors[rows]
        slopes[rows[is_better]] = previous[is_better]
        errors[rows[is_better]] = error[is_better]

        has_no_slope_yet = errors[rows] == _BEARABLE
        goes_on = np.where(is_better, error > _SETTLED, has_no_slope_yet)
        if n_steps < _FLAT_STEPS:
            goes_on |= (np.abs(estimate) <= _SETTLED * typical[rows]).all(axis=1)
        goes_on &= step > _FINEST * np.abs(x)
        rows = rows[goes_on]
        previous = estimate[goes_on]
        if not len(rows):
            break
    return np.where(errors[:, None] < _BEARABLE, slopes, np.nan)


def _secants(
    function: Function, table: VariableTable, name: Any, centre: Array, moves: Array
) -> Array:
    """Return (rows, moves, columns): the slopes from each row to where its variable is moved."""
    x = table[name][:, None]
    moved = x + moves
    near = {variable: values.repeat(moves.shape[1]) for variable, values in table.items()}
    near[name] = moved.ravel()
    try:
        ends = function(near).reshape(*moves.shape, -1)
    except ValueError:  # the code takes only integers, as `flags & 4` does
        return np.full((*moves.shape, centre.shape[1]), np.nan)
    return (ends - centre[:, None]) / (moved - x)[:, :, None]  # the moves as they were rounded
