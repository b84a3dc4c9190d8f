"""Names for an array's columns reach every table, plot and message."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from scipy import sparse

import softmax_numba as sn

from ..helpers import assert_same_model, make_data

X, Y = make_data(signal=2)
NAMES = ["TP53", "CD4+", "$x$", "_y"]
TABLE = pd.DataFrame(X, columns=NAMES)
FITS = [
    sn.fit,
    lambda *data, **options: sn.fit_path(*data, penalties=[1], **options).models[0],
    lambda *data, **options: sn.fit_cv(*data, penalties=[1], **options).model,
    lambda *data, **options: sn.infer(*data, **options).model,
]


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_named_array_is_like_a_table(fit, kind, tmp_path):
    fit(kind(X), Y, feature_names=np.array(NAMES)).save(tmp_path / "model")
    model = sn.load(tmp_path / "model")
    assert model.coef_table().index.tolist() == ["intercept", *NAMES]
    assert_same_model(model, fit(TABLE, Y), atol=1e-3)
    assert_array_equal(model.predict(kind(X)), model.predict(TABLE.iloc[:, ::-1]))
    spoiled = kind(np.where(np.arange(4) == 2, np.nan, X))
    for call in (lambda: model.predict(spoiled), lambda: fit(spoiled, Y, feature_names=NAMES)):
        with pytest.raises(ValueError, match=r"row 0, column '\$x\$'"):
            call()


@pytest.mark.parametrize("kind", [tuple, iter, pd.Index, pd.Series, lambda n: dict.fromkeys(n)])
def test_names_in_any_ordered_collection(kind):
    assert sn.fit(da.from_array(X), Y, feature_names=kind(NAMES)).feature_names == NAMES


def test_names_reach_factors_warnings_plots_and_tests():
    named = {"feature_names": NAMES}
    assert not sn.fit(X, Y, penalty_factor={"CD4+": np.inf}, **named).coef[:, 1].any()
    with pytest.warns(sn.SeparationWarning, match="TP53"):
        sn.fit(X, X[:, 0] > 0, penalty=0, **named)
    legend = sn.fit_path(X, Y, n_penalties=2, **named).plot(Figure().subplots()).get_legend()
    assert {text.get_text() for text in legend.get_texts()} > set(NAMES)
    result = sn.infer(X, Y, **named)
    for table in (result.table(), result.marginal_effects()):
        assert set(table.index.get_level_values("term")) >= set(NAMES)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    "data, names, message",
    [
        (X, NAMES[:3], r"feature_names must have one value for each column of X \(4\)"),
        (X, "abcd", "feature_names must be a list"),
        (X, set(NAMES), "feature_names must be a list"),
        (X, ["a", "b", 1, "1"], "feature_names has duplicate column names: '1'"),
        (X, [[name] for name in NAMES], "feature_names must have one value"),
        (TABLE, NAMES, "feature_names is for arrays"),
    ],
)
def test_bad_names(fit, data, names, message):
    with pytest.raises(ValueError, match=message):
        fit(data, Y, feature_names=names)


def test_a_plot_of_many_classes_names_each_curves_class():
    X, y = make_data(300, 4, 6, signal=3)
    path = sn.fit_path(X, y + 10, l1_ratio=1, n_penalties=4, feature_names=NAMES)
    ax = path.plot(Figure().subplots())
    labels = [text.get_text().split(", class ") for text in ax.get_legend().get_texts()]
    assert len(labels) == 10
    for (name, label), line in zip(labels, ax.lines, strict=False):
        curve = [model.coef_table().loc[name, int(label)] for model in path.models]
        assert_array_equal(line.get_ydata(), curve)
