"""The plot draws what `predictions` gives."""

import io

import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn

from .election import ELECTION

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


def test_points_along_a_factor():
    result = sn.infer(*RESULT_ARGUMENTS)
    ax = result.plot(r"$\tv$")
    ax.figure.savefig(io.BytesIO())
    expected = result.predictions({r"$\tv$": ["often", "seldom"]})["probability"]
    assert_allclose(ax.lines[2].get_ydata(), expected.xs("R", level="class"))
    assert result.plot("school", ax=ax) is ax
    with pytest.raises(ValueError, match="a factor"):
        result.plot("school", by="age")
