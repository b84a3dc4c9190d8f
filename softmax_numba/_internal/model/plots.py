"""Plots of paths, of cross-validation and of average probabilities. Needs matplotlib."""

import math
from itertools import cycle
from typing import Any, Literal

import numpy as np

from ..types import Array, Axes, DataFrame
from .state import State

_LINE_STYLES: tuple[Literal["-", "--", ":", "-."], ...] = ("-", "--", ":", "-.")
_MARKERS = "os^Dv"
_N_COLOURS = 10  # in matplotlib's cycle
_GREY: dict[str, Any] = {"color": "0.8", "linewidth": 0.6, "zorder": 1}
_MOST_CURVES = 2000  # more are slow to draw, and only add to the grey
_MOST_COUNTS = 12  # numbers of features along the top, so that they do not touch
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a name may hold a $


def plot_path(penalties: Array, states: list[State], ax: Axes | None) -> Axes:
    """Draw the coefficients against the penalty. The largest are coloured, and the rest grey."""
    classes = states[0].classes
    feature_names = states[0].schema.feature_names
    features, curves = _largest_curves(states)
    names = [feature_names[j] for j in features]
    # A colour marks a feature and a line style a class, if there are styles enough.
    class_styles = {}
    if len(classes) <= len(_LINE_STYLES):
        class_styles = dict(zip(classes, _LINE_STYLES, strict=False))
    else:
        names, curves = _each_class_apart(names, classes, curves)

    ax = _penalty_axes(penalties, ax)
    legend = []
    for j, name in enumerate(names):
        is_coloured = j < _N_COLOURS
        look = {"color": f"C{j}"} if is_coloured else _GREY
        lines = ax.plot(penalties, curves[:, j], **look)
        for line, style in zip(lines, class_styles.values(), strict=False):
            line.set_linestyle(style)
        if is_coloured:
            legend.append((lines[0], name))
    from matplotlib.lines import Line2D

    for label, style in class_styles.items():
        legend.append((Line2D([], [], color="black", linestyle=style), f"class {label}"))
    ax.set_ylabel("coefficient")
    _add_legend(ax, legend, fontsize="small")
    return ax


def _largest_curves(states: list[State]) -> tuple[Array, Array]:
    """Return features, largest first, and their coefficients: (penalties, features, classes)."""
    n_features = states[0].schema.n_features
    n_classes = len(states[0].classes)
    every_feature = np.arange(n_features)
    stored = [every_feature if state.features is None else state.features for state in states]
    sizes = np.zeros(n_features)
    for state, features in zip(states, stored, strict=True):
        sizes[features] += np.abs(state.theta[:-1]).max(axis=1)
    shown = _largest_nonzero(sizes)[: max(1, _MOST_CURVES // n_classes)]
    curves = np.zeros((len(states), len(shown), n_classes))
    for coefficients, state, features in zip(curves, states, stored, strict=True):
        is_stored = np.isin(shown, features)
        coefficients[is_stored] = state.theta[np.searchsorted(features, shown[is_stored])]
    return shown, curves


def _each_class_apart(names: list[str], classes: Array, curves: Array) -> tuple[list[str], Array]:
    """Return names and curves, largest first, in which each coefficient counts as a feature."""
    names = [f"{name}, class {label}" for name in names for label in classes]
    curves = curves.reshape(len(curves), -1, 1)
    shown = _largest_nonzero(np.abs(curves).sum(axis=(0, 2)))
    return [names[j] for j in shown], curves[:, shown]


def _largest_nonzero(sizes: Array) -> Array:
    """Return the positions of the nonzero sizes, largest first; or one position, if all are 0."""
    return np.argsort(-sizes, kind="stable")[: max(1, np.count_nonzero(sizes))]


def plot_scores(penalties: Array, name: str, means: Array, errors: Array, ax: Axes | None) -> Axes:
    """Draw a held-out measure against the penalty, with its standard errors."""
    ax = _penalty_axes(penalties, ax)
    ax.errorbar(penalties, means, errors, fmt="o-", markersize=3, ecolor="0.7", label="mean ± s.e.")
    ax.set_ylabel(name)
    return ax


def mark_choices(ax: Axes, feature_counts: Any, best: DataFrame) -> None:
    """Add a line at each rule's choice. `feature_counts`, a Series by penalty, goes on top."""
    for row, style in zip(best.itertuples(), cycle((":", "--"))):
        label = f"{row.Index}: penalty {row.penalty:.3g}, {row.features:,} features"
        ax.axvline(row.penalty, color="black", linestyle=style, linewidth=1, label=label)
    step = math.ceil(len(feature_counts) / _MOST_COUNTS)
    shown = feature_counts.iloc[::step]
    top = ax.secondary_xaxis("top")
    top.set_xticks(shown.index, shown, fontsize="small")
    top.set_xticks([], minor=True)
    top.set_xlabel("features")
    ax.legend(framealpha=1)


def plot_probabilities(table: DataFrame, is_factor: bool, ax: Axes | None) -> Axes:
    """Draw each class's probability along a variable: as bars for a factor, or else as bands.

    `table` is from `predictions`. Its index is any grouping variable, this one, and the class.
    """
    *by, x, classes = [table.index.unique(j) for j in range(table.index.nlevels)]
    groups = [f", {by[0].name} {level}" for level in by[0]] if by else [""]
    styles = cycle(_MARKERS if is_factor else _LINE_STYLES)
    group_styles = [next(styles) for _ in groups]
    values = table[["probability", "lower", "upper"]].to_numpy()
    values = values.reshape(len(groups), len(x), len(classes), 3)

    ax = ax or _new_axes()
    legend = []
    for k, g in np.ndindex(len(classes), len(groups)):
        probability, lower, upper = values[g, :, k].T
        colour = f"C{k}"
        if is_factor:
            # A level's bars stand side by side, over half the distance to the next level.
            share = (k + (g + 0.5) / len(groups)) / len(classes)
            places = np.arange(len(x)) + 0.5 * (share - 0.5)
            ax.vlines(places, lower, upper, color=colour)
        else:
            places = x
            ax.fill_between(places, lower, upper, color=colour, alpha=0.15, linewidth=0)
        (line,) = ax.plot(places, probability, group_styles[g], color=colour)
        legend.append((line, f"{classes[k]}{groups[g]}"))
    if is_factor:
        ax.set_xticks(range(len(x)), map(str, x), **_PLAIN_TEXT)
    ax.set_xlabel(str(x.name), **_PLAIN_TEXT)
    ax.set(ylabel="average probability, with 95% limits", ylim=(0, None))
    _add_legend(ax, legend)
    return ax


def _add_legend(ax: Axes, entries: list[tuple[Any, str]], **look: Any) -> None:
    """Put a legend to the right of the axes. Each entry is a line and its label."""
    lines = [line for line, _ in entries]
    blanks = ["-"] * len(entries)  # the labels come later, as a legend hides any that starts with _
    legend = ax.legend(lines, blanks, loc="center left", bbox_to_anchor=(1, 0.5), **look)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **_PLAIN_TEXT)


def _new_axes() -> Axes:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: install softmax-numba's 'plot' extra.") from error
    return pyplot.subplots(layout="constrained")[1]


def _penalty_axes(penalties: Array, ax: Axes | None) -> Axes:
    """Return axes with the penalty on a log scale, which turns linear near a penalty of zero."""
    ax = ax or _new_axes()
    from matplotlib.ticker import LogFormatter

    if penalties.all():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(LogFormatter())  # the default's labels overlap on a short path
    else:
        ax.set_xscale("symlog", linthresh=np.min(penalties, where=penalties > 0, initial=1.0))
    ax.set_xlabel("penalty")
    return ax
