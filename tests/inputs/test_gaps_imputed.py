"""`missing="impute"` gives the fit of the table that one would fill in by hand."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import softmax_numba as sn

from ..helpers import assert_same_model, make_data, make_gappy_table, peak_bytes

X, Y = make_gappy_table()
WEIGHTS = np.arange(400) % 4
KINDS = [pd.DataFrame, pd.DataFrame.convert_dtypes, pl.from_pandas, pa.table]
ARRAY, LABELS = make_data(300, 5)
ARRAY[np.abs(ARRAY) < 0.4] = 0
ARRAY[::7, 1] = ARRAY[LABELS == 0, 3] = np.nan
ARRAY.flags.writeable = False


def fit(*data, **options):
    return sn.fit(*data, missing="impute", tol=1e-13, **options)


def by_hand(table, weights=None):
    weights = np.ones(len(table)) if weights is None else weights
    filled = table.assign(city=table["city"].fillna("missing"))
    for name in ("age", "member", "income"):
        values = table[name].to_numpy(float, na_value=np.nan)
        is_gap = np.isnan(values)
        filled[name] = np.where(
            is_gap, np.average(values[~is_gap], weights=weights[~is_gap]), values
        )
        filled[f"{name}[missing]"] = is_gap
    return filled


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_cities", [3, 40])
@pytest.mark.parametrize("options", [{}, {"sample_weight": WEIGHTS + 1, "l1_ratio": 0.5}])
def test_a_table_equals_one_filled_by_hand(kind, n_cities, options):
    table = X.assign(city=X["city"] + (X.index % (n_cities // 3)).astype(str))
    filled = by_hand(table, options.get("sample_weight"))
    before = table.copy()
    model = fit(kind(table), Y, **options)
    expected = sn.fit(filled, Y, tol=1e-13, **options)
    assert model.feature_names[-4:] == [
        f"{c}[missing]" for c in ("age", "city", "member", "income")
    ]
    pd.testing.assert_frame_equal(
        model.coef_table(), expected.coef_table(), check_like=True, atol=1e-4
    )
    assert_allclose(model.predict_proba(kind(table)), expected.predict_proba(filled), atol=1e-5)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("kind", [np.asarray, np.asfortranarray, sparse.csr_array, np.float32])
def test_an_array_agrees_with_a_pipeline(kind):
    regression = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    pipeline = make_pipeline(SimpleImputer(add_indicator=True), regression).fit(ARRAY, LABELS)
    array = kind(ARRAY)
    before = pickle.dumps(array)
    model = fit(array, LABELS)
    assert model.feature_names == ["x0", "x1", "x2", "x3", "x4", "x1[missing]", "x3[missing]"]
    assert model.selected == [0, 1, 2, 3, 4]
    assert_allclose(model.coef, regression.coef_, atol=1e-4)
    later = np.where(np.eye(5, dtype=bool), np.nan, ARRAY[:5])  # also where training had no gap
    for rows in (kind(later), pd.DataFrame(later).convert_dtypes()):
        assert_allclose(model.predict_proba(rows), pipeline.predict_proba(later), atol=1e-5)
    assert pickle.dumps(array) == before


@pytest.mark.slow
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_many_rows_take_no_more_memory_than_the_imputer(kind):
    array, y = make_data(30_000, 20)
    array[np.random.default_rng(0).random(array.shape) < 0.1] = np.nan
    array = kind(array)
    imputer = SimpleImputer(add_indicator=True)
    assert_same_model(fit(array, y), sn.fit(imputer.fit_transform(array), y, tol=1e-13))
    ours = peak_bytes(lambda: sn.fit(array, y, missing="impute"))
    assert ours < 1.02 * peak_bytes(lambda: sn.fit(imputer.fit_transform(array), y))


@pytest.mark.parametrize("kind", [*KINDS, lambda table: dd.from_pandas(table, 1)])
@pytest.mark.parametrize(
    "empty", [None, np.nan, pd.array([None], "string"), pd.Categorical([None])]
)
def test_a_gap_where_training_had_none_is_the_mean_or_no_level(kind, empty):
    complete = X.dropna()
    model = fit(complete, Y[complete.index])
    assert not any("missing" in name for name in model.feature_names)
    row = complete[:1]
    expected = model.decision_function(
        row.assign(age=complete["age"].mean(), city="Rome"), unseen="ignore"
    )
    assert_allclose(model.decision_function(kind(row.assign(age=empty, city=empty))), expected)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_standardising_leaves_gap_terms_unscaled(l1_ratio):
    filled = by_hand(X)
    for name in ("age", "member", "income"):
        filled[name] /= filled[name].std(ddof=0)
    model = fit(X, Y, standardize=True, l1_ratio=l1_ratio)
    expected = sn.fit(filled, Y, tol=1e-13, l1_ratio=l1_ratio)
    assert_allclose(model.predict_proba(X), expected.predict_proba(filled), atol=1e-5)


@pytest.mark.parametrize(
    "gap",
    [
        pl.DataFrame({"time": [None]}),
        pl.DataFrame({"time": [None]}, {"time": pl.Int16}),
        pa.table({"time": pa.array([None], pa.float32())}),
        pd.DataFrame({"time": np.float32([np.nan])}),
        np.float32([[np.nan]]),
        sparse.csr_array(np.float32([[np.nan]])),
    ],
)
def test_a_mean_keeps_its_digits_whatever_type_the_gap_has(gap):
    times = pd.DataFrame({"time": 2e9 + X["age"]})
    model = fit(times, Y)
    expected = model.intercept + model.coef @ [times["time"].mean(), 1]
    assert_allclose(model.decision_function(gap)[0], expected, atol=1e-6)


def test_float32_rows_get_the_mean_that_the_fit_was_given():
    times = np.float32(2**24 + 2 * X[["age"]].round())
    model = fit(times, Y)
    losses = -model.predict_log_proba(times)[X.index, np.searchsorted(model.classes, Y)]
    assert losses.sum() + (model.coef**2).sum() / 2 == pytest.approx(model.objective)
    assert_array_equal(model.predict_proba(times), model.predict_proba(times.astype(float)))


def test_float32_rows_are_filled_in_float32():
    array, y = make_data(20_000, 200)
    array = array.astype(np.float32)
    array[::9, 3] = np.nan
    assert peak_bytes(lambda: sn.fit(array, y, missing="impute", n_threads=1)) < 1.8 * array.nbytes


@pytest.mark.parametrize("n_gaps", [0, 5])
def test_wide_sparse_data_costs_one_mean_a_column(n_gaps):
    width = 500_000
    rng = np.random.default_rng(0)
    rows, columns = np.arange(600) // 3, rng.choice(40, 600) * 12_000 + np.arange(600) % 3
    values = np.where(np.arange(600) < n_gaps, np.nan, rng.random(600))
    wide, y = sparse.csr_array((values, (rows, columns)), (200, width)), np.arange(200) % 3
    assert peak_bytes(lambda: fit(wide, y)) < 20 * width
    narrow = wide[:, np.unique(columns)].toarray()
    assert_allclose(fit(wide, y).predict_proba(wide), fit(narrow, y).predict_proba(narrow), 1e-5)


def test_an_unseen_level_is_no_gap():
    model = fit(X, Y)
    row = X[:1].assign(city="Rome")
    with pytest.raises(ValueError, match="not fitted on: 'Rome'"):
        model.predict(row)
    difference = model.decision_function(row.assign(city=None)) - model.decision_function(
        row, unseen="ignore"
    )
    assert_allclose(difference[0], model.coef_table().loc["city[missing]"])


def test_dask_arrays_are_predicted():
    model = fit(ARRAY, LABELS)
    lazy = da.from_array(ARRAY, 100)
    unknown_width = lazy[:, da.ones(5, dtype=bool)]
    for rows in (lazy, unknown_width):
        assert_allclose(model.predict_proba(rows), model.predict_proba(ARRAY))


@pytest.mark.parametrize(
    "empty", [np.nan, None, pd.array([None] * 400, "string"), pd.Categorical([None] * 400, ["a"])]
)
@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False, "standardize": True}, {"penalty": 0}]
)
def test_a_column_of_gaps_alone_gets_zero(empty, options):
    table = X[["age", "income"]]
    model = fit(table.assign(none=empty), Y, **options)
    assert not model.coef_table().filter(like="none", axis=0).any(axis=None)
    assert model.selected == ["age", "income"]
    expected = fit(table, Y, **options).predict_proba(table)
    assert_allclose(model.predict_proba(table.assign(none="new")), expected, atol=1e-5)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("constant", [0.1, 0.7, 1e9 / 3])
def test_a_constant_column_stays_constant(kind, constant):
    array = np.where(np.isnan(ARRAY[:, 3:4]), np.nan, constant)
    weights = np.random.default_rng(0).random(300)
    model = fit(kind(array), LABELS, standardize=True, sample_weight=weights)
    assert not model.coef[:, 0].any() and model.coef[:, 1].all()


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_weights_equal_repeated_or_dropped_rows(kind):
    weights = WEIGHTS[:300]
    array = ARRAY.copy()
    array[weights == 0, 0] = np.nan  # the column's only gaps
    array[weights == 0, 1] = 1e6
    array[weights > 0, 4] = np.nan  # its only values are in rows that do not count
    model = fit(kind(array), LABELS, sample_weight=weights)
    assert_same_model(model, fit(array.repeat(weights, axis=0), LABELS.repeat(weights)))


def test_class_weights_and_counts_weigh_the_mean():
    weights = np.where(LABELS == 1, 5, 1)
    expected = fit(ARRAY, LABELS, sample_weight=weights)
    assert_same_model(fit(ARRAY, LABELS, class_weight={1: 5}), expected)
    assert_same_model(fit(ARRAY, np.eye(3)[LABELS] * weights[:, None]), expected)


@pytest.mark.parametrize(
    "factors",
    [
        {"age": 0, "city": 3, "income": np.inf},
        [0, 3, 1, 1, np.inf],
        [0, 3, 3, 3, 1, 1, 1, np.inf],
        [0, 3, 3, 3, 1, 1, 1, np.inf, 0, 3, 1, np.inf],
    ],
    ids=["by name", "by column", "by plain feature", "by feature"],
)
def test_a_gap_term_takes_its_columns_penalty_factor(factors):
    filled = by_hand(X)
    own = {"age": 0, "age[missing]": 0, "city": 3, "income": np.inf, "income[missing]": np.inf}
    expected = sn.fit(filled, Y, penalty=10, penalty_factor=own, tol=1e-13)
    model = fit(X, Y, penalty=10, penalty_factor=factors)
    assert model.selected == ["age", "city", "member", "size"]
    assert_allclose(
        model.predict_proba(X[model.selected]), expected.predict_proba(filled), atol=1e-5
    )


@pytest.mark.parametrize("width", [5, 400])
def test_a_gap_term_alone_selects_its_column(width):
    array = np.random.default_rng(0).normal(size=(300, width)) / 100
    array[::7, 1] = array[LABELS == 0, 3] = np.nan
    names = [f"g{j}" for j in range(width)]
    options = {"l1_ratio": 1, "penalty": 20}
    unnamed = fit(array, LABELS, **options)
    assert unnamed.selected == [3] and not unnamed.coef[:, :width].any()
    named = fit(array, LABELS, feature_names=names, **options)
    assert named.selected == ["g3"]
    table = pd.DataFrame({"g3": array[:, 3]})
    assert_allclose(named.predict_proba(table), unnamed.predict_proba(array))
    assert_array_equal(named.predict(table) == 0, LABELS == 0)


def test_a_name_that_is_taken_gets_brackets():
    table = X[["age", "city"]].replace("Oslo", "missing").assign(**{"age[missing]": X["income"]})
    model = fit(table, Y)
    assert model.feature_names[-3:] == [
        "age[(missing)]",
        "city[(missing)]",
        "age[missing][missing]",
    ]
    expected = fit(X[["age", "city", "income"]], Y)
    assert_allclose(model.predict_proba(table), expected.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("data", [(X, Y), (ARRAY, LABELS)])
def test_init_finds_the_gap_terms(data):
    assert sn.fit(*data, missing="impute", init=fit(*data)).n_iter <= 1


def test_init_may_have_other_gap_terms():
    other = np.where(np.arange(5) == 1, 0, ARRAY)
    complete = np.nan_to_num(ARRAY)
    for start in (fit(other, LABELS), sn.fit(complete, LABELS)):
        assert_same_model(fit(ARRAY, LABELS, init=start), fit(ARRAY, LABELS))
    assert_same_model(
        sn.fit(complete, LABELS, init=fit(ARRAY, LABELS), tol=1e-13), fit(complete, LABELS)
    )


def test_a_path_imputes():
    path = sn.fit_path(X, Y, missing="impute", penalties=[10, 1], tol=1e-13)
    assert_same_model(path.models[1], fit(X, Y))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("width", [5, 1500])
def test_each_fold_learns_its_own_means(kind, width):
    fold_of = np.arange(60) % 3
    array, y = make_data(60, width)
    array[:, :3] += 5 * fold_of[:, None]
    array[::4, 0] = array[1, 1] = array[fold_of > 0, 2] = np.nan
    options = {"sample_weight": 1 + WEIGHTS[:60], "missing": "impute", "tol": 1e-13}
    cv = sn.fit_cv(kind(array), y, folds=fold_of, penalties=[3], **options)
    for test in fold_of == np.arange(3)[:, None]:
        model = fit(array[~test], y[~test], penalty=3, sample_weight=1 + WEIGHTS[:60][~test])
        assert_allclose(cv.held_out[test], model.predict_proba(array[test]), atol=1e-5)
    assert_same_model(cv.model, sn.fit(array, y, penalty=3, **options), atol=1e-4)


@pytest.mark.parametrize("columns", [list(X), ["city", "size"]])
def test_folds_of_a_table(columns):
    fold_of = np.arange(400) % 3
    table = X[columns]
    options = {"missing": "impute", "standardize": True, "tol": 1e-13}
    cv = sn.fit_cv(table, Y, folds=fold_of, penalties=[1], **options)
    for test in fold_of == np.arange(3)[:, None]:
        model = sn.fit(table[~test], Y[~test], **options)
        assert_allclose(cv.held_out[test], model.predict_proba(table[test]), atol=1e-5)


def test_a_sparse_column_that_leaves_out_nan_is_refused_with_both_remedies():
    with pytest.raises(ValueError, match=r"'age'.*fillna\(0\).*to_dense"):
        fit(X.assign(age=pd.arrays.SparseArray(X["age"])), Y)


def test_a_sparse_column_that_leaves_out_zeros():
    table = X.assign(age=pd.arrays.SparseArray(X["age"], fill_value=0))
    assert_same_model(fit(table, Y), fit(X, Y))
