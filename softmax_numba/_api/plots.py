"""Plots of paths and of cross-validation. Needs matplotlib."""

from typing import Any

import numpy as np

from .._types import Array


def plot_path(penalties: Array, curves: Array, names: list[str], classes: Array, ax: Any) -> Any:
    """`curves` is (penalties, features, classes), most important feature first."""
    ax = _penalty_axes(penalties, ax)
    styles = ["-", "--", ":", "-."] if len(classes) <= 4 else []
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
    legend = ax.legend(
        handles, ["-"] * len(labels), fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5)
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        # Set afterwards: a legend hides a label that starts with _, and typesets one with $.
        text.set(text=label, parse_math=False, usetex=False)
    return ax


def plot_scores(scores: Any, chosen: float, ax: Any) -> Any:
    penalties = scores.index.to_numpy()
    ax = _penalty_axes(penalties, ax)
    loss, error = scores["log_loss"].to_numpy(), scores["log_loss_se"].to_numpy()
    ax.errorbar(penalties, loss, error, fmt="o-", markersize=3, ecolor="0.7", label="mean ± s.e.")
    ax.axvline(chosen, color="black", linestyle=":", label=f"chosen penalty, {chosen:.3g}")
    ax.set_ylabel("held-out log-loss")
    ax.legend()
    return ax


def _penalty_axes(penalties: Array, ax: Any) -> Any:
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError(
                "Plots need matplotlib: install softmax-numba's 'plot' extra."
            ) from error
        ax = pyplot.subplots(layout="constrained")[1]
    if penalties.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=np.min(penalties, where=penalties > 0, initial=1.0))
    ax.set_xlabel("penalty")
    return ax
