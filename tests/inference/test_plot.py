"""The plot draws what `predictions` gives."""

import io
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..election import ELECTION

X = ELECTION[["age", "school", "tv"]].rename(columns={"tv": r"$\tv$"})
RESULT_ARGUMENTS = X, ELECTION["party"].cat.rename_categories(["_D", r"$\I$", "R"])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def labels_of(legend):
    return [text.get_text() for text in legend.get_texts()]


def test_curves_and_bands_by_a_factor():
    result = sn.infer(*RESULT_ARGUMENTS)
    ax = result.plot("age", by="school")
    ax.figure.savefig(io.BytesIO())  # fails if a name is typeset
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels[0] == "_D, school a" and labels[7] == "R, school b"
    oldest = result.predictions({"age": 91, "school": "b"}).iloc[2]
    assert_allclose(ax.lines[7].get_xydata()[-1], [91, oldest["probability"]])
    corners = ax.collections[7].get_paths()[0].vertices
    assert_allclose(sorted(set(corners[corners[:, 0] == 91, 1])), oldest[["lower", "upper"]])
    assert ax.lines[7].get_xdata()[0] == 19


@pytest.mark.parametrize("formula", [None, "age"])
@pytest.mark.parametrize("n", [40, 944])
def test_one_outlier_does_not_stretch_the_axis(formula, n):
    table = ELECTION[["age", "vote"]][:n]
    for outlier in (999, -999):
        odd = table.assign(age=table["age"].mask(table.index == 5, outlier))
        x = (
            sn.infer(odd, "vote", formula=formula)
            .plot("age", ax=Figure().subplots())
            .lines[0]
            .get_xdata()
        )
        assert [x[0], x[-1]] == table["age"].drop(5).agg(["min", "max"]).tolist()


def test_a_column_that_is_nearly_always_zero_keeps_its_range():
    table = ELECTION[["vote"]].assign(rare=3.0 * (ELECTION.index % 100 == 0))
    x = sn.infer(table, "vote").plot("rare", ax=Figure().subplots()).lines[0].get_xdata()
    assert [x[0], x[-1]] == [0, 3]


def test_points_along_a_factor():
    result = sn.infer(*RESULT_ARGUMENTS)
    ax = result.plot(r"$\tv$")
    ax.figure.savefig(io.BytesIO())
    expected = result.predictions({r"$\tv$": ["often", "seldom"]})["probability"]
    assert_allclose(ax.lines[2].get_ydata(), expected.xs("R", level="class"))
    assert result.plot("school", ax=ax) is ax
    with pytest.raises(ValueError, match="a factor"):
        result.plot("school", by="age")


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        sn.infer(*RESULT_ARGUMENTS).plot("age")


@pytest.mark.parametrize("formula", [None, "age * I(waves**2)"])
def test_curves_by_a_number_with_few_values(formula):
    table = ELECTION[["vote", "age"]].assign(waves=np.take([3, 0, 2], ELECTION.index % 3))
    result = sn.infer(table, "vote", formula=formula)
    ax = result.plot("age", by="waves", ax=Figure().subplots())
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["1.0, waves 0", "1.0, waves 2", "1.0, waves 3"]
    expected = result.predictions({"age": 91, "waves": 2})["probability"].iloc[1]
    assert_allclose(ax.lines[1].get_xydata()[-1], [91, expected])
    for by, message in (("age", "at most 12 values"), ("waves", "another variable")):
        with pytest.raises(ValueError, match=message):
            result.plot("waves", by=by)


def test_classes_are_drawn_in_the_order_asked():
    result = sn.infer(*RESULT_ARGUMENTS)
    ax = result.plot("age", classes=["R", "_D"])
    assert labels_of(ax.get_legend()) == ["R", "_D"]
    oldest = result.predictions({"age": 91})["probability"].to_numpy()
    assert_allclose([line.get_ydata()[-1] for line in ax.lines], oldest[[2, 0]])
    assert labels_of(result.plot("age", classes="_D").get_legend()) == ["_D"]
    for classes, message in (("Green", "classes is 'Green'.*'R'"), ([], "classes is empty")):
        with pytest.raises(ValueError, match=message):
            result.plot("age", classes=classes)


def test_of_two_classes_only_the_second_is_drawn_unless_both_are_asked_for():
    result = sn.infer(X.rename(columns={"age": "class"}), ELECTION["vote"] == 1)
    ax = result.plot("class")
    assert labels_of(ax.get_legend()) == ["True"] and ax.get_xlabel() == "class"
    assert len(result.plot("class", classes=[False, True]).lines) == 2


def test_with_by_each_of_many_classes_has_a_panel():
    result = sn.infer(X, ELECTION["PID"].astype(int))
    figure = result.plot("age", by="school").figure
    assert [panel.get_title() for panel in figure.axes] == list("0123456")
    assert labels_of(figure.legends[0]) == ["school a", "school b", "school c"]
    oldest = result.predictions({"school": "c", "age": 91})
    assert_allclose([ax.lines[2].get_ydata()[-1] for ax in figure.axes], oldest["probability"])
    assert figure.axes[0].get_ylim()[1] > max(ax.dataLim.y1 for ax in figure.axes)
    assert len(result.plot("age", by="school", classes=[0, 3, 6]).figure.axes) == 1
    assert len(result.plot("age", by="school", ax=Figure().subplots()).lines) == 21


@pytest.mark.parametrize("outcome, n_levels", [("vote", 45), ("party", 4), ("PID", 6)])
@pytest.mark.parametrize("is_own_figure", [True, False])
@pytest.mark.filterwarnings("error")  # matplotlib warns if its layout fails
def test_the_legend_fits_the_figure(outcome, n_levels, is_own_figure):
    names = [f"{i % n_levels} is a level with a very long name indeed" for i in range(944)]
    result = sn.infer(ELECTION[["age"]].assign(place=names), ELECTION[outcome])
    given = None if is_own_figure else Figure().subplots()
    ax = result.plot("age", by="place", ax=given)
    ax.figure.draw_without_rendering()
    extent = (ax.get_legend() or ax.figure.legends[0]).get_window_extent()
    assert (extent.min >= 0).all() and (extent.max <= ax.figure.bbox.max).all()
    assert ax.get_window_extent().width > 2 * ax.figure.dpi
