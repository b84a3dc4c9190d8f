"""Values of y that would become classes by mistake: blank or padded text, and shares."""

from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn
from softmax_numba.sklearn import LogisticRegression, LogisticRegressionCV, SoftmaxClassifier

from ..helpers import make_data

X, Y = make_data(120)
SHARES = np.arange(120) // 20 / 5
FITS = [sn.fit, sn.fit_path, sn.fit_cv, sn.infer]


def with_blank(blank=""):
    labels = np.array(["bus", "car", "walk"])[Y]
    labels[70::5] = blank
    return labels


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("blank", ["", "  ", "\t", "\N{NO-BREAK SPACE}"])
def test_blank_text_is_a_gap(fit, blank):
    with pytest.raises(ValueError, match=r"y has a missing value \(blank text\) in row 70\b"):
        fit(X, with_blank(blank))


@pytest.mark.parametrize(
    "kind",
    [list, pd.Series, pd.Categorical, pd.DataFrame, pl.Series, pa.array, lambda y: y.astype("S")],
)
def test_blank_text_in_any_container(kind):
    with pytest.raises(ValueError, match=r"blank text\) in row 70\b"):
        sn.fit(X, kind(with_blank()))


def test_blank_text_in_a_later_partition():
    table = pd.DataFrame({"x": X[:, 0], "y": with_blank()})
    with pytest.raises(ValueError, match=r"blank text\) in row 70\b"):
        sn.fit(dd.from_pandas(table, 2), "y")


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("estimator", [LogisticRegression, LogisticRegressionCV, SoftmaxClassifier])
def test_the_estimators_refuse_blank_text_by_the_users_row(estimator):
    with pytest.raises(ValueError, match=r"blank text\) in row 70\. Drop that row or fill"):
        estimator().fit(X, with_blank(" "))


@pytest.mark.parametrize("fit", FITS)
def test_padding_that_splits_a_class_gets_one_warning(fit):
    with pytest.warns(UserWarning) as caught:
        fit(X, with_blank("car "))
    assert sum("around them: 'car', 'car '." in str(each.message) for each in caught) == 1


def test_a_blank_category_with_no_rows_is_harmless():
    y = pd.Categorical.from_codes(Y + 1, ["", "bus", "car", "walk"])
    assert sn.fit(X, y).classes.tolist() == ["bus", "car", "walk"]


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    "y",
    [
        SHARES,
        SHARES[:, None],
        SHARES.astype(np.float32),
        pd.Series(SHARES, dtype="Float64"),
        pl.Series(SHARES),
        [Decimal(str(share)) for share in SHARES],
        np.arange(120) % 4 / 3,
    ],
)
def test_shares_are_refused_with_the_two_column_form(fit, y):
    with pytest.raises(ValueError, match=r"like shares.*column_stack\(\[1 - y, y\]\)"):
        fit(X, y)


def test_shares_that_no_partition_shows_alone():
    with pytest.raises(ValueError, match="like shares"):
        sn.fit(da.from_array(X, 40), da.from_array(SHARES, 40))


@pytest.mark.parametrize(
    "y, n_classes", [(Y / 2, 3), (2 * SHARES, 6), (pd.Series(SHARES, dtype="category"), 6)]
)
@pytest.mark.parametrize("kind", [np.asarray, lambda X: da.from_array(X, 40)])
def test_fractions_that_are_labels(kind, y, n_classes):
    assert len(sn.fit(kind(X), y).classes) == n_classes


def test_the_two_column_form_fits_the_shares():
    model = sn.fit(X, np.column_stack([1 - SHARES, SHARES]), tol=1e-12)
    assert_allclose(model.predict_proba(X)[:, 1].mean(), SHARES.mean(), atol=1e-6)


def test_a_matrix_of_zeros_and_ones_is_counts():
    both = np.column_stack([np.ones(120), np.arange(120) % 2])
    assert_allclose(sn.fit(np.zeros((120, 1)), both).predict_proba([[0]]), [[2 / 3, 1 / 3]])
