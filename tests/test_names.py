"""Names for an array's columns, and the columns that a model has selected."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from scipy import sparse

import softmax_numba as sn

from .helpers import assert_same_model, make_data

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


@pytest.mark.parametrize("weights", [{"class_weight": "balanced"}, {"sample_weight": 1 + Y}, {}])
def test_a_weighted_score_is_called_so(weights):
    cv = sn.fit_cv(X, Y, penalties=[1], measure="error", **weights)
    label = cv.plot(Figure().subplots()).get_ylabel()
    assert repr(cv).count("weighted accuracy") == repr(cv).count("weighted log") == 2 * len(weights)
    assert label == ("held-out weighted error rate" if weights else "held-out error rate")
