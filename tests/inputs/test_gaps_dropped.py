"""`missing="drop"` gives the fit of the rows that have no gap."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import softmax_numba as sn

from ..helpers import assert_same_model, make_gappy_table

X, Y = make_gappy_table()
X.loc[X["age"].isna().argmax(), "city"] = "Rome"  # a level that goes with its row
IS_KEPT = X.notna().all(axis=1).to_numpy()
WEIGHTS = np.arange(400) % 3
FITS = [
    sn.fit,
    lambda *data, **options: sn.fit_path(*data, n_penalties=3, **options).models[1],
    lambda *data, **options: sn.fit_cv(*data, penalties=[1], **options).model,
]


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
def test_tables(fit, kind):
    table = X.assign(y=Y, w=WEIGHTS)
    options = {"sample_weight": "w", "class_weight": "balanced", "standardize": True}
    model = fit(kind(table), "y", missing="drop", **options)
    assert "city[Rome]" not in model.feature_names
    assert_array_equal(np.sort(model.coef), np.sort(fit(kind(table[IS_KEPT]), "y", **options).coef))


@pytest.mark.parametrize("kind", [np.array, sparse.coo_array, np.ndarray.tolist, np.float32])
def test_arrays(kind):
    array = X[["age", "income"]].to_numpy()
    is_kept = ~np.isnan(array).any(axis=1)
    model = sn.fit(kind(array), Y.tolist(), missing="drop")
    assert_array_equal(model.coef, sn.fit(kind(array[is_kept]), Y[is_kept]).coef)


def test_gaps_in_y_and_in_the_offset():
    y = Y.mask(Y.index < 20).mask(Y.index == 20, " ")
    offset = np.random.default_rng(0).normal(size=(400, 3))
    offset[21:40, 1] = np.nan
    is_kept = IS_KEPT & (Y.index >= 40)
    expected = sn.fit(X[is_kept], Y[is_kept], offset=offset[is_kept])
    assert_same_model(sn.fit(X, y, offset=offset, missing="drop"), expected)


def test_gaps_in_counts():
    counts = pd.get_dummies(Y, dtype=float)
    counts.iloc[:40, 1] = np.nan
    is_kept = IS_KEPT & (Y.index >= 40)
    assert_same_model(sn.fit(X, counts, missing="drop"), sn.fit(X[is_kept], Y[is_kept]))


def test_an_offset_may_have_a_column_for_a_class_that_goes():
    y = Y.mask(X["age"].isna(), "air").mask(X["city"].isna())
    offset = np.random.default_rng(0).normal(size=(400, 4))
    expected = sn.fit(X[IS_KEPT], Y[IS_KEPT], offset=offset[IS_KEPT, 1:])
    assert_same_model(sn.fit(X, y, offset=offset, missing="drop"), expected)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"X": X.assign(none=np.nan)}, r"leaves none.*'none' \(400\).*missing='impute'"),
        ({"y": Y[1:].to_numpy()}, "X has 400, y has 399"),
        ({"y": Y[::-1]}, "different indexes"),
        ({"y": None}, "y must have a value for each row"),
        ({"sample_weight": WEIGHTS[IS_KEPT]}, r"sample_weight must have one value.*\(400\)"),
        ({"groups": WEIGHTS[IS_KEPT]}, r"groups must have one value.*\(400\)"),
        ({"folds": [([0, 1], [400])]}, "from 0 to 399"),
        (
            {"folds": np.where(X.index == X.index[IS_KEPT][9], np.nan, WEIGHTS)},
            f"row {X.index[IS_KEPT][9]}\\.",
        ),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        sn.fit_cv(**{"X": X, "y": Y} | arguments, missing="drop")


def assert_same_search(got, expected):
    assert got.scores.equals(expected.scores)
    assert_array_equal(got.held_out[IS_KEPT], expected.held_out)
    assert np.isnan(got.held_out[~IS_KEPT]).all()


@pytest.mark.parametrize("name", [None, "folds", "groups"])
def test_folds_of_the_rows_that_are_left(name):
    labels = np.where(IS_KEPT, np.arange(400) % 7, np.nan)  # a dropped row needs none
    given, kept = ({name: values} if name else {} for values in (labels, labels[IS_KEPT]))
    got = sn.fit_cv(X, Y, penalties=[1], missing="drop", **given)
    assert_same_search(got, sn.fit_cv(X[IS_KEPT], Y[IS_KEPT], penalties=[1], **kept))


@pytest.mark.filterwarnings("ignore:The groups parameter")
@pytest.mark.parametrize("splitter", [KFold(3), StratifiedKFold(3), GroupKFold(3)])
def test_positions_are_the_users(splitter):
    groups = np.arange(400) % 7
    splits = list(splitter.split(X, Y, groups))
    masks = [[np.isin(np.arange(400), side) for side in split] for split in splits]
    kept_masks = [[mask[IS_KEPT] for mask in pair] for pair in masks]
    expected = sn.fit_cv(X[IS_KEPT], Y[IS_KEPT], folds=kept_masks, penalties=[1])
    for folds in ({"folds": splits}, {"folds": masks}, {"folds": splitter, "groups": groups}):
        assert_same_search(sn.fit_cv(X, Y, penalties=[1], missing="drop", **folds), expected)


def test_a_stratified_splitter_with_gaps_in_y():
    y = Y.mask(X["age"].isna())
    cv = sn.fit_cv(X, y, folds=StratifiedKFold(3), penalties=[1], missing="drop")
    assert_array_equal(np.isfinite(cv.held_out).all(axis=1), IS_KEPT)


def test_a_split_that_holds_out_only_dropped_rows_is_skipped():
    rows = np.arange(400)
    splits = [(rows >= 200, rows < 200), (IS_KEPT, ~IS_KEPT)]
    got, expected = (
        sn.fit_cv(X, Y, folds=s, penalties=[1], missing="drop") for s in (splits, splits[:1])
    )
    assert got.scores.equals(expected.scores)
