"""One file gives one model, whichever library reads it."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from ..helpers import ROOT, assert_same_model, make_gappy_table, make_table
from .advice import MODELS, follow

X, Y = make_table()
GAPPY = make_gappy_table()[0].astype({"size": str}).assign(y=Y)
FILE = GAPPY.assign(city=GAPPY["city"].mask(GAPPY.index == 1, " ")).to_csv(index=False).encode()
GAPPY.loc[1, "city"] = None
READERS = {
    "pandas": pd.read_csv,
    "pandas on Arrow": lambda file: pd.read_csv(file, dtype_backend="pyarrow"),
    "pandas' categories": lambda file: pd.read_csv(file, dtype={"city": "category"}),
    "Polars": pl.read_csv,
    "Arrow": pyarrow.csv.read_csv,
    "Polars to Arrow": lambda file: pa.table(pl.read_csv(file)),
    "a spreadsheet": lambda file: pd.read_csv(file).astype(object).fillna(""),
}


def read(reader):
    return READERS[reader](io.BytesIO(FILE))


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
def test_blank_text_is_dropped_or_refused(fit, reader):
    model, expected = fit(read(reader), "y", missing="drop"), fit(GAPPY.dropna(), "y")
    assert model.feature_names == expected.feature_names
    assert_same_model(model, expected)
    counted = rf"'city' \({GAPPY['city'].isna().sum()}\)"
    with pytest.raises(ValueError, match=counted):
        fit(read(reader), "y")
    with pytest.raises(ValueError, match=counted):
        model.predict(read(reader), unseen="ignore")


@pytest.mark.parametrize("reader", READERS)
def test_blank_text_is_imputed(reader):
    model, expected = (sn.fit(table, "y", missing="impute") for table in (read(reader), GAPPY))
    assert model.feature_names == expected.feature_names
    assert_allclose(model.predict_proba(read(reader)), expected.predict_proba(GAPPY))


@pytest.mark.parametrize("word", ["NA", "N/A", "NULL"])
@pytest.mark.parametrize("missing", ["impute", "drop"])
def test_a_word_for_gaps_does_not_make_a_factor_of_small_numbers(word, missing):
    file = pd.DataFrame({"rooms": np.resize(["1", "2", "5", word], len(Y))}).to_csv(index=False)
    expected = sn.fit(pd.read_csv(io.StringIO(file)), Y, missing=missing)
    table = pl.read_csv(io.StringIO(file))
    with pytest.raises(ValueError, match=f"'rooms'.*makes gaps of '{word}'") as caught:
        sn.fit(table, Y, missing=missing)
    assert_same_model(sn.fit(follow(str(caught.value), table), Y, missing=missing), expected)
    as_codes = follow(str(caught.value), table, choice=-1)
    assert f"rooms[{word}]" in sn.fit(as_codes, Y).feature_names


def test_blank_text_on_dask_in_arrays_and_in_groups():
    model = sn.fit(GAPPY, "y", missing="impute")
    blank = GAPPY.fillna({"city": ""})
    assert_allclose(model.predict_proba(dd.from_pandas(blank, 3)), model.predict_proba(GAPPY))
    empty = model.predict_proba(GAPPY.assign(age=" "))
    assert_allclose(empty, model.predict_proba(GAPPY.assign(age=np.nan)))
    arrays = GAPPY[["age"]].astype(object).fillna("").to_numpy(), GAPPY[["age"]].to_numpy()
    assert_same_model(*(sn.fit(array, Y, missing="impute") for array in arrays))
    with pytest.raises(ValueError, match=r"groups has a missing value.*row 1\b"):
        sn.fit_cv(X, Y, groups=blank["city"], folds=2)


@pytest.mark.parametrize("fit", [MODELS["fit"], MODELS["infer"]])
def test_the_advice_for_blank_text_on_dask(fit):
    table = dd.from_pandas(GAPPY.fillna({"city": " "}), 3)
    with pytest.raises(ValueError) as caught:
        fit(table, "y")
    mended = follow(str(caught.value), table)
    assert fit(mended, "y").objective == pytest.approx(fit(GAPPY.dropna(), "y").objective)


def test_a_stored_blank_level_predicts_as_it_did():
    """Release 0.4.0 wrote this file, with missing="impute", and gave these probabilities."""
    model = sn.load(ROOT / "tests/data/model-blank-level.npz")
    assert model.feature_names == ["job[]", "job[cook]", "job[nurse]", "job[missing]"]
    rows = pd.DataFrame({"job": ["", "cook", None, " "]})
    stored = [0.744298, 0.255702, 0.624334, 0.5]
    assert_allclose(model.predict_proba(rows, unseen="ignore")[:, 1], stored, atol=1e-6)


def as_arrow_backed(values):
    return pd.Series(pa.array(values), dtype=pd.ArrowDtype(pa.int64()))


CODES = (2**61 + np.arange(400) % 4).tolist()
COLUMNS = [
    pl.Series,
    lambda values: pl.Series(values, dtype=pl.UInt64),
    lambda values: pl.Series(values, dtype=pl.Int128),
    pa.array,
    lambda values: pa.array(values).dictionary_encode(),
    as_arrow_backed,
    lambda values: pd.Series(values, dtype="Int64"),
]


def table_of(column):
    if isinstance(column, pl.Series):
        return pl.DataFrame({"code": column})
    return (pd.DataFrame if isinstance(column, pd.Series) else pa.table)({"code": column})


@pytest.mark.parametrize("n_repeats", [1, 3])
@pytest.mark.parametrize("kind", COLUMNS)
def test_long_codes_beside_a_null_are_predicted(kind, n_repeats):
    table = pd.DataFrame({"code": pd.Categorical(CODES)})
    model = sn.fit(table, Y, missing="impute")
    got = model.predict_proba(table_of(kind([None, *CODES * n_repeats])))
    assert_allclose(got[1:401], model.predict_proba(table))


@pytest.mark.parametrize("kind", [*COLUMNS, lambda values: [v or np.nan for v in values]])
def test_long_classes_and_groups_beside_a_null(kind):
    column = kind([None, *CODES[1:]])
    assert sorted(sn.fit(X, column, missing="drop").classes.tolist()) == CODES[:4]
    y = Y.mask(Y.index == 0)
    got, expected = (
        sn.fit_cv(X, y, groups=groups, folds=4, penalties=[1], missing="drop").scores
        for groups in (column, X.index % 4)
    )
    assert_allclose(got["log_loss"], expected["log_loss"])


@pytest.mark.parametrize("kind", COLUMNS)
def test_long_codes_beside_a_null_in_a_formula(kind):
    result = sn.infer(table_of(kind([None, *CODES[1:]])), Y, formula="C(code)", missing="drop")
    assert len({str(code) for code in CODES if str(code) in str(result.table().index)}) == 3


@pytest.mark.parametrize("kind", COLUMNS)
def test_long_codes_beside_a_null_as_groups_to_average_over(kind):
    averages = sn.infer(X, Y).predictions(over=kind([None, *CODES[1:]]))
    groups = averages.index.get_level_values(0).unique()
    assert len(groups) == 5 and sorted(groups.dropna().tolist()) == CODES[:4]


def test_integers_of_128_bits():
    huge = pl.Series([2**100 + i % 3 for i in range(400)], dtype=pl.Int128)
    small = pl.Series(np.arange(400) % 3, dtype=pl.Int128)
    weights = pl.Series(np.arange(400) % 3 + 1, dtype=pl.Int128)
    model = sn.fit(pl.DataFrame({"x": small}), huge, sample_weight=weights)
    assert model.classes.tolist() == huge[:3].to_list()
    codes = np.arange(400) % 3
    assert_array_equal(model.coef, sn.fit(codes[:, None], codes, sample_weight=codes + 1).coef)


def dictionary(index_type, value_type):
    plain = pa.dictionary(pa.int32(), pa.string())
    return lambda texts: texts.cast(plain).cast(pa.dictionary(index_type, value_type))


TEXT = "city", "y"
TEXTS = [
    lambda texts: texts.cast(pa.string_view()),
    dictionary(pa.uint32(), pa.string_view()),
    dictionary(pa.uint8(), pa.string()),
    dictionary(pa.uint64(), pa.large_string()),
    lambda texts: texts.dictionary_encode(null_encoding="encode"),
]


@pytest.mark.parametrize("in_pandas", [False, True])
@pytest.mark.parametrize("kind", TEXTS)
def test_arrows_kinds_of_text_at_any_number_of_rows(kind, in_pandas):
    def convert(table):
        texts = {name: kind(pa.array(table[name].tolist(), from_pandas=True)) for name in TEXT}
        arrow = pa.table({"age": table["age"].to_numpy()} | texts)
        return arrow.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else arrow

    plain = pd.concat([GAPPY[["age", *TEXT]]] * 3, ignore_index=True)
    for fit in MODELS.values():
        model = fit(convert(plain), "y", missing="drop")
    complete = plain.dropna()
    expected = sn.infer(complete, "y").model.predict_proba(complete)
    order = np.argsort(model.classes)
    for n_rows in (1, 4, len(complete)):
        got = model.predict_proba(convert(complete[:n_rows]))
        assert_allclose(got[:, order], expected[:n_rows], atol=1e-6)
    imputing = sn.fit(plain, "y", missing="impute")
    assert_allclose(imputing.predict_proba(convert(plain)), imputing.predict_proba(plain))
    apart = sn.fit(plain[["age"]], convert(plain)["city"], missing="drop")
    assert sorted(apart.classes) == ["Lima", "Oslo", "Pune"]


@pytest.mark.parametrize("n_rows", [3, 1200])
def test_a_dictionary_of_numbers_at_any_number_of_rows(n_rows):
    model = sn.fit(X[["age"]], Y)
    ages = np.resize(X["age"], n_rows)
    got = model.predict_proba(pa.table({"age": pa.array(ages).dictionary_encode()}))
    assert_array_equal(got, model.predict_proba(ages[:, None]))
