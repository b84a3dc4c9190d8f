"""Plots of paths, of cross-validation and of average probabilities. Needs matplotlib."""

from itertools import cycle
from typing import Any, Literal

import numpy as np

from ..types import Array, Axes, DataFrame
from .state import State

_STYLES: tuple[Literal["-", "--", ":", "-."], ...] = ("-", "--", ":", "-.")
_MOST_CURVES = 2000  # more are slow to draw, and only add to the grey
_MOST_COUNTS = 12  # numbers of features along the top, so that they do not touch
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # users' text stays text


def plot_path(penalties: Array, states: list[State], ax: Axes | None) -> Axes:
    classes, names = states[0].classes, states[0].schema.feature_names
    shown, curves = _largest_curves(states)
    ax, styles, names = _penalty_axes(penalties, ax), _STYLES, [names[j] for j in shown]
    if len(classes) > len(styles):  # each curve is then named by itself
        styles, names = (), [f"{name}, class {label}" for name in names for label in classes]
        curves = curves.reshape(len(penalties), -1, 1)
        sizes = np.abs(curves).sum(axis=(0, 2))
        order = np.argsort(-sizes, kind="stable")[: max(1, np.count_nonzero(sizes))]
        curves, names = curves[:, order], [names[j] for j in order]
    handles, labels = [], []
    for j, name in enumerate(names):
        is_named = j < 10  # the length of matplotlib's colour cycle
        look = {"color": f"C{j}"} if is_named else {"color": "0.8", "linewidth": 0.6, "zorder": 1}
        lines = ax.plot(penalties, curves[:, j], **look)
        for line, style in zip(lines, styles, strict=False):
            line.set_linestyle(style)
        if is_named:
            handles.append(lines[0])
            labels.append(name)
    for label, style in zip(classes, styles, strict=False):
        handles.append(type(handles[0])([], [], color="black", linestyle=style))
        labels.append(f"class {label}")
    ax.set_ylabel("coefficient")
    return _with_legend(ax, handles, labels, fontsize="small")


def _largest_curves(states: list[State]) -> tuple[Array, Array]:
    """Features, most important first, and their coefficients: (penalties, features, classes)."""
    every, K = np.arange(states[0].schema.n_features), len(states[0].classes)
    held = [every if state.features is None else state.features for state in states]
    sizes = np.zeros(len(every))
    for state, features in zip(states, held, strict=True):
        sizes[features] += np.abs(state.theta[:-1]).max(axis=1)
    count = max(1, min(np.count_nonzero(sizes), _MOST_CURVES // K))
    shown = np.argsort(-sizes, kind="stable")[:count]
    curves = np.zeros((len(states), len(shown), K))
    for curve, state, features in zip(curves, states, held, strict=True):
        is_held = np.isin(shown, features)
        curve[is_held] = state.theta[np.searchsorted(features, shown[is_held])]
    return shown, curves


def plot_scores(penalties: Array, name: str, loss: Array, errors: Array, ax: Axes | None) -> Axes:
    ax = _penalty_axes(penalties, ax)
    ax.errorbar(penalties, loss, errors, fmt="o-", markersize=3, ecolor="0.7", label="mean ± s.e.")
    ax.set_ylabel(name)
    return ax


def mark_choices(ax: Axes, counts: Any, best: DataFrame) -> None:
    """Add each rule's choice, and the numbers of features: `counts`, a Series by penalty."""
    for row, style in zip(best.itertuples(), cycle((":", "--"))):
        label = f"{row.Index}: penalty {row.penalty:.3g}, {row.features:,} features"
        ax.axvline(row.penalty, color="black", linestyle=style, linewidth=1, label=label)
    top, shown = ax.secondary_xaxis("top"), counts.iloc[:: -(-len(counts) // _MOST_COUNTS)]
    top.set_xticks(shown.index, shown, fontsize="small")
    top.set_xticks([], minor=True)
    top.set_xlabel("features")
    ax.legend(framealpha=1)


def plot_probabilities(table: DataFrame, is_factor: bool, ax: Axes | None) -> Axes:
    """`table` is from `predictions`, indexed by any grouping factor, a variable and the class."""
    *by, x, classes = [table.index.unique(j) for j in range(table.index.nlevels)]
    groups = [f", {by[0].name} {level}" for level in by[0]] if by else [""]
    bands = table.drop(columns="se").to_numpy().reshape(len(groups), len(x), len(classes), 3)
    looks = list(zip(groups, cycle("os^Dv" if is_factor else _STYLES)))
    ax, places, handles, labels = ax or _new_axes(), x, [], []
    for k, g in np.ndindex(len(classes), len(groups)):
        (middle, lower, upper), (group, style) = bands[g, :, k].T, looks[g]
        if is_factor:  # side by side, so that no bar hides another
            places = np.arange(len(x)) + 0.5 * ((k + (g + 0.5) / len(groups)) / len(classes) - 0.5)
            ax.vlines(places, lower, upper, color=f"C{k}")
            ax.set_xticks(range(len(x)), map(str, x), **_PLAIN)
        else:
            ax.fill_between(x, lower, upper, color=f"C{k}", alpha=0.15, linewidth=0)
        handles += ax.plot(places, middle, style, color=f"C{k}")
        labels.append(f"{classes[k]}{group}")
    ax.set_xlabel(str(x.name), **_PLAIN)
    ax.set(ylabel="average probability, with 95% limits", ylim=(0, None))
    return _with_legend(ax, handles, labels)


def _with_legend(ax: Axes, handles: list[Any], labels: list[str], **look: Any) -> Axes:
    blanks = ["-"] * len(labels)  # a legend hides a label that starts with _
    legend = ax.legend(handles, blanks, loc="center left", bbox_to_anchor=(1, 0.5), **look)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **_PLAIN)
    return ax


def _new_axes() -> Axes:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib: install softmax-numba's 'plot' extra.") from error
    return pyplot.subplots(layout="constrained")[1]


def _penalty_axes(penalties: Array, ax: Axes | None) -> Axes:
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
