"""`Inference.plot`: the values at which it finds its predictions, and how they are drawn."""

import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd

from ...results.plots import AT_RIGHT, LINE_STYLES, N_COLOURS, PLAIN_TEXT, add_legend, new_figure
from ...rows.rows import Data, Rows
from ...types import Array, Axes
from ..coefficients import as_list, class_position
from ..display import clip
from .margins import Grid, Margins

_MOST_CURVES = 12  # for each class, where `by` is a number
_N_QUANTILES = 1000
_TAIL = 0.02  # of the rows at each end, which may be outliers
_LEAST_FOR_TAILS = 10  # among fewer rows, none is an outlier
_N_POINTS = 40  # enough for a smooth curve

_MARKERS = "os^D"
_MOST_CLASSES_TOGETHER = 3  # with `by`
_PANEL_INCHES = 3.0, 2.5
_LEGEND_ROWS = 18  # in a column
_LONGEST_LABEL = 40
_LETTERS_AN_INCH = 11
_SHORTEST_LINE = 7  # letters
_Y_LABEL = "average probability, with 95% limits"


def choose_classes(wanted: Any, classes: Array) -> dict[int, Any]:
    """Return the classes to draw, by position. Of two, the first's curve mirrors the second's."""
    if wanted is None:
        wanted = classes[1:] if len(classes) == 2 else classes
    elif pd.api.types.is_hashable(wanted) and wanted in classes.tolist():
        wanted = [wanted]  # a class may be a tuple
    positions = [class_position("One of classes", label, classes) for label in as_list(wanted)]
    if not positions:
        raise ValueError("classes is empty. Name some, or pass None for the default.")
    return {k: classes[k] for k in positions}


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


def plot_probabilities(
    table: pd.DataFrame, grid: Grid, classes: dict[int, Any], is_factor: bool, ax: Axes | None
) -> Axes:
    """Draw `table`, the predictions on `plot_grid`: as bars for a factor, or else as bands."""
    *by, name = grid
    x = grid[name]
    groups = [f"{_short(by[0])} {_short(value)}" for value in grid[by[0]]] if by else [""]
    values = table[["probability", "lower", "upper"]].to_numpy().reshape(len(groups), len(x), -1, 3)
    curves = {k: values[:, :, k] for k in classes}

    is_crowded = len(classes) > _MOST_CLASSES_TOGETHER or len(groups) > len(LINE_STYLES)
    if ax is None and by and len(classes) > 1 and is_crowded:
        panels = _new_panels(len(classes))
        for panel, (k, label) in zip(panels, classes.items(), strict=True):
            lines = _draw(panel, x, [curves[k]], is_factor)
            panel.set_title(_short(label), **PLAIN_TEXT)
        panels[0].set_ylim(0, None)
        figure: Any = panels[0].figure
        figure.supxlabel(str(name), fontsize="medium", **PLAIN_TEXT)
        figure.supylabel(_Y_LABEL, fontsize="medium")
        _add_legend_beside(
            figure, list(zip(lines, groups, strict=True)), loc="outside right center"
        )
        return panels[0]

    axes = ax or new_figure().subplots()
    lines = _draw(axes, x, list(curves.values()), is_factor)
    axes.set_xlabel(str(name), **PLAIN_TEXT)
    axes.set(ylabel=_Y_LABEL, ylim=(0, None))
    labels = [
        f"{_short(label)}, {group}" if by else _short(label)
        for label in classes.values()
        for group in groups
    ]
    entries = list(zip(lines, labels, strict=True))
    if ax is None:
        _add_legend_beside(axes, entries, **AT_RIGHT)
    else:
        _add_legend_within(ax, entries)
    return axes


def _draw(ax: Axes, x: list[Any], by_class: list[Array], is_factor: bool) -> list[Any]:
    """Draw each class's (groups, x, 3) probabilities and limits. Return the lines in that order."""
    curves = np.concatenate(by_class)
    n_groups = len(by_class[0])
    styles = _MARKERS if is_factor else LINE_STYLES
    lines = []
    for i, curve in enumerate(curves):
        probability, lower, upper = curve.T
        if len(by_class) > 1 and n_groups > 1:
            hue, style = divmod(i, n_groups)
        else:  # the colours come round again in another style
            style, hue = divmod(i, N_COLOURS)
        colour = f"C{hue}"
        places: Any = x
        if is_factor:
            # A level's bars stand side by side, over half the distance to the next level.
            places = np.arange(len(x)) + 0.5 * ((i + 0.5) / len(curves) - 0.5)
            ax.vlines(places, lower, upper, color=colour)
        else:
            ax.fill_between(places, lower, upper, color=colour, alpha=0.15, linewidth=0)
        lines += ax.plot(places, probability, styles[style % len(styles)], color=colour)
    if is_factor:
        _label_levels(ax, x)
    return lines


def _label_levels(ax: Axes, levels: list[Any]) -> None:
    """Wrap the names to fit side by side, or turn them if there is little room."""
    labels = list(map(_short, levels))
    inches = ax.get_window_extent().width / ax.figure.dpi
    room = int(_LETTERS_AN_INCH * inches / len(levels))
    is_turned = room < min(_SHORTEST_LINE, max(map(len, labels)))
    if not is_turned:
        labels = [textwrap.fill(label, max(room, 1)) for label in labels]
    ax.set_xticks(range(len(levels)), labels, rotation=90 * is_turned, **PLAIN_TEXT)


def _short(label: Any) -> str:
    return clip(label, _LONGEST_LABEL)


def _new_panels(n_panels: int) -> list[Axes]:
    """Return a new figure's axes, which share their scale of probability."""
    n_columns = n_panels if n_panels <= 3 else math.ceil(math.sqrt(n_panels))
    n_rows = math.ceil(n_panels / n_columns)
    figure = new_figure()
    figure.set_size_inches(np.multiply(_PANEL_INCHES, (n_columns, n_rows)) + 0.5)
    panels = list(figure.subplots(n_rows, n_columns, sharey=True).flat)
    for spare in panels[n_panels:]:
        spare.remove()
    return panels[:n_panels]


def _add_legend_beside(owner: Any, entries: list[tuple[Any, str]], **place: Any) -> None:
    """Give our own axes or figure a legend. Enlarge the figure for it, and for tall labels."""
    n_columns = math.ceil(math.sqrt(len(entries) / _LEGEND_ROWS))
    legend = add_legend(owner, entries, ncols=n_columns, **place)
    figure = legend.figure
    legend_width, legend_height = legend.get_window_extent().size / figure.dpi
    first = figure.axes[0]
    labels = max(label.get_window_extent().height for label in first.get_xticklabels()) / figure.dpi
    width, height = figure.get_size_inches()
    height = max(height, legend_height + 1) + first.get_gridspec().nrows * labels
    figure.set_size_inches(width + max(legend_width - 1, 0), height)


def _add_legend_within(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    """The figure is the user's, so the legend shrinks until the axes hold it."""
    n_columns = math.ceil(math.sqrt(len(entries) / _LEGEND_ROWS))
    room = np.multiply(0.9, ax.get_window_extent().size)
    for size in (10, 8, 6, 4, 2, 1):
        legend = add_legend(ax, entries, ncols=n_columns, fontsize=size, loc="best")
        if (legend.get_window_extent().size <= room).all():
            break
