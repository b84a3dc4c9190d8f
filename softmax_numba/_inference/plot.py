"""Each class's average probability along a variable. Needs matplotlib."""

from collections.abc import Callable, Hashable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from .._types import Axes
from .estimate import Estimate
from .margins import Margins

_POINTS = 40  # enough for a smooth curve
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # users' text stays text


def plot_predictions(
    predictions: Callable[..., pd.DataFrame],
    estimate: Estimate,
    margins: Margins,
    variable: Hashable,
    by: Hashable,
    ax: Axes | None,
) -> Axes:
    from matplotlib import pyplot

    at = {} if by is None else {by: margins.levels(by)}
    if by == variable or None in at.values():
        raise ValueError(f"by must be another variable, and a factor, but it is {by!r}.")
    groups = [""] if by is None else [f", {by} {level}" for level in at[by] or ()]
    levels, classes = margins.levels(variable), estimate.classes
    x: Any = np.arange(len(levels or ()))
    if not levels:
        x = np.linspace(*margins.extent(estimate.data, variable), _POINTS)
    table = predictions(at | {variable: levels or x}).drop(columns="se")
    bands = table.to_numpy().reshape(len(groups), len(x), len(classes), 3)
    ax = ax or pyplot.subplots(layout="constrained")[1]
    looks = list(zip(groups, cycle("os^Dv" if levels else ["-", "--", ":", "-."])))
    handles, labels = [], []
    for k, g in np.ndindex(len(classes), len(groups)):
        (middle, lower, upper), (group, style) = bands[g, :, k].T, looks[g]
        if levels:  # side by side, so that no bar hides another
            places = x + 0.5 * ((k + (g + 0.5) / len(groups)) / len(classes) - 0.5)
            ax.vlines(places, lower, upper, color=f"C{k}")
            ax.set_xticks(x, map(str, levels), **_PLAIN)
        else:
            places = x
            ax.fill_between(x, lower, upper, color=f"C{k}", alpha=0.15, linewidth=0)
        handles += ax.plot(places, middle, style, color=f"C{k}")
        labels.append(f"{classes[k]}{group}")
    ax.set_xlabel(str(variable), **_PLAIN)
    ax.set(ylabel="average probability, with 95% limits", ylim=(0, None))
    legend = ax.legend(handles, ["-"] * len(labels), loc="center left", bbox_to_anchor=(1, 0.5))
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **_PLAIN)  # afterwards: a legend hides a label that starts with _
    return ax
