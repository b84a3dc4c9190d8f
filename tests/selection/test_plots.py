"""Plots of paths and of cross-validation."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from ..helpers import make_data

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


def test_plots_show_labels_as_plain_text():
    X, y = make_data()
    X, y = (
        pd.DataFrame(X, columns=["$\\bad$", "_under", "a$b", "c"]),
        np.array(["$x^$", "y", "z"])[y],
    )
    for result in (sn.fit_cv(X, y, penalties=[0, 1, 10]), sn.fit_path(X, y, n_penalties=3)):
        ax = Figure().subplots()
        assert result.plot(ax) is ax
        ax.figure.draw_without_rendering()
    assert {text.get_text() for text in ax.get_legend().get_texts()} >= {*X.columns, "class $x^$"}
    assert len(result.plot().lines) == 12


def test_plots_show_the_results():
    X, y = make_data(100, 300, signal=5)
    cv = sn.fit_cv(X, y, l1_ratio=1, n_penalties=6, min_ratio=0.1, measure="error")
    ax = cv.plot(Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata().astype(float), 1 - cv.scores["accuracy"])
    assert [line.get_xdata()[0] for line in ax.lines[-2:]] == cv.best["penalty"].tolist()
    counts = [int(label.get_text()) for label in ax.child_axes[0].get_xticklabels()]
    assert counts == cv.path.table()["features"].tolist()
    coefs = np.array([model.coef for model in cv.path.models])
    largest = np.abs(coefs).max(axis=1).sum(axis=0).argmax()
    lines = cv.path.plot(Figure().subplots()).lines
    assert_array_equal(np.transpose([line.get_ydata() for line in lines[:3]]), coefs[..., largest])


@pytest.mark.parametrize(
    "weights", [{"class_weight": "balanced"}, {"sample_weight": 1 + np.arange(200) % 3}, {}]
)
def test_a_weighted_score_is_called_so(weights):
    cv = sn.fit_cv(*make_data(), penalties=[1], measure="error", **weights)
    label = cv.plot(Figure().subplots()).get_ylabel()
    assert repr(cv).count("weighted accuracy") == repr(cv).count("weighted log") == 2 * len(weights)
    assert label == ("held-out weighted error rate" if weights else "held-out error rate")
