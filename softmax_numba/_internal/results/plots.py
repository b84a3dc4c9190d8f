"""Plots of paths and of cross-validation, and what all plots share. Needs matplotlib."""

import math
from itertools import cycle
from typing import Any, Literal

import numpy as np

from ..types import Array, Axes, DataFrame
from .state import State

LINE_STYLES: tuple[Literal["-", "--", ":", "-."], ...] = ("-", "--", ":", "-.")
N_COLOURS = 10  # in matplotlib's cycle
_GREY: dict[str, Any] = {"color": "0.8", "linewidth": 0.6, "zorder": 1}
_MOST_CURVES = 2000  # more are slow to draw, and only add to the grey
_MOST_COUNTS = 12  # numbers of features along the top, so that they do not touch
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # a name may hold a $
AT_RIGHT: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}  # of the axes


def plot_path(penalties: Array, states: list[State], ax: Axes | None) -> Axes:
    """Draw the coefficients against the penalty. The largest are coloured, and the rest grey."""
    classes = states[0].classes
    feature_names = states[0].schema.feature_names
    features, curves = _largest_curves(states)
    names = [feature_names[j] for j in features]
    # A colour marks a feature and a line style a class, if there are styles enough.
    class_styles = {}
    if len(classes) <= len(LINE_STYLES):
        class_styles = dict(zip(classes, LINE_STYLES, strict=False))
    else:
        names, curves = _each_class_apart(names, classes, curves)

    ax = _penalty_axes(penalties, ax)
    legend = []
    for j, name in enumerate(names):
        is_coloured = j < N_COLOURS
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
    add_legend(ax, legend, fontsize="small", **AT_RIGHT)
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


def add_legend(owner: Any, entries: list[tuple[Any, str]], **look: Any) -> Any:
    """Give axes or a figure a legend, and return it. Each entry is a line and its label."""
    lines = [line for line, _ in entries]
    blanks = ["-"] * len(entries)  # the labels come later, as a legend hides any that starts with _
    legend = owner.legend(lines, blanks, **look)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN_TEXT)
    return legend


def new_figure() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: install softmax-numba's 'plot' extra.") from error
    return pyplot.figure(layout="constrained")


def _penalty_axes(penalties: Array, ax: Axes | None) -> Axes:
    """Return axes with the penalty on a log scale, which turns linear near a penalty of zero."""
    ax = ax or new_figure().subplots()
    from matplotlib.ticker import LogFormatter

    if penalties.all():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(LogFormatter())  # the default's labels overlap on a short path
    else:
        ax.set_xscale("symlog", linthresh=np.min(penalties, where=penalties > 0, initial=1.0))
    ax.set_xlabel("penalty")
    return ax
