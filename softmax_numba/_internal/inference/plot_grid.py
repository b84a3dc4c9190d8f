"""The values at which `Inference.plot` finds its predictions."""

import math
from typing import Any

import numpy as np

from ..data.rows import Data, Rows
from ..types import Array
from .margins import Grid, Margins

_MOST_CURVES = 12  # for each class, where `by` is a number
_N_QUANTILES = 1000
_TAIL = 0.02  # of the rows at each end, which may be outliers
_LEAST_FOR_TAILS = 10  # among fewer rows, none is an outlier
_N_POINTS = 40  # enough for a smooth curve


def plot_grid(margins: Margins, data: Data, name: Any, by: Any) -> Grid:
    """Return the values of `by`, if it is given, and then those of the variable that is plotted."""
    levels = list(margins.variable(name).levels)
    grid = {}
    if by is not None:
        grid[by] = list(margins.variable(by).levels)
        if by == name:
            raise ValueError(f"by must be another variable than the one plotted, but is {by!r}.")
        if not grid[by]:
            grid[by] = _few_values(margins, data, by)
    grid[name] = levels or _even_steps(margins, data, name)
    return grid


def _few_values(margins: Margins, data: Data, name: Any) -> list[Any]:
    values = data.total(_least_values, margins, name, combine=np.union1d).tolist()
    if len(values) > _MOST_CURVES:
        raise ValueError(
            f"by must be a factor, or a number with at most {_MOST_CURVES} values, but {name!r} "
            "has more. Choose some, and draw predictions(at=...) yourself."
        )
    return [int(value) if value.is_integer() else value for value in values]


def _least_values(rows: Rows, margins: Margins, name: Any) -> Array:
    """Return enough of a variable's distinct values to tell whether there are too many."""
    return np.unique(margins.values(rows, name)[rows.weights > 0])[: _MOST_CURVES + 1]


def _even_steps(margins: Margins, data: Data, name: Any) -> list[float]:
    """Step through a numeric variable's range, less any values that lie far from the rest."""
    values = np.sort(data.total(_quantiles, margins, name, combine=np.append))
    n_in_tail = math.ceil(_TAIL * len(values)) if len(values) >= _LEAST_FOR_TAILS else 0
    low = values[n_in_tail]
    high = values[-1 - n_in_tail]
    reach = high - low or np.inf
    near = values[(values >= low - reach) & (values <= high + reach)]
    return np.linspace(near[0], near[-1], _N_POINTS).tolist()


def _quantiles(rows: Rows, margins: Margins, name: Any) -> Array:
    """Return evenly spaced quantiles of a variable, with both ends."""
    values = np.sort(margins.values(rows, name)[rows.weights > 0])
    places = np.linspace(0, len(values) - 1, min(len(values), _N_QUANTILES), dtype=np.intp)
    return values[places]
