"""The plot draws what `predictions` gives."""

import io
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..election import ELECTION

X = ELECTION[["age", "school", "tv"]].rename(columns={"tv": r"$\tv$"})
RESULT_ARGUMENTS = X, ELECTION["party"].cat.rename_categories(["_D", r"$\I$", "R"])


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
    assert labels[:3] == ["0.0, waves 0", "0.0, waves 2", "0.0, waves 3"]
    expected = result.predictions({"age": 91, "waves": 2})["probability"].iloc[0]
    assert_allclose(ax.lines[1].get_xydata()[-1], [91, expected])
    for by, message in (("age", "at most 12 values"), ("waves", "another variable")):
        with pytest.raises(ValueError, match=message):
            result.plot("waves", by=by)
