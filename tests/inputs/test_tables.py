"""pandas, Polars and Arrow tables as they are."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import softmax_numba as sn

from ..helpers import assert_same_model, make_table, peak_bytes

X, Y = make_table()


def test_factors_become_named_columns():
    model = sn.fit(X, Y)
    cities = ["city[Lima]", "city[Oslo]", "city[Pune]"]
    assert model.feature_names == ["age", *cities, "member", "size[small]", "size[large]"]
    dummies = pd.get_dummies(X, prefix_sep="[").rename(columns=lambda c: c + "]" * ("[" in c))
    assert_same_model(model, sn.fit(dummies[model.feature_names].to_numpy(float), Y))
    table = model.coef_table()
    assert table.loc["city[Oslo]", "car"] == model.coef[1, 2]
    assert_array_equal(table.loc["intercept"], model.intercept)


@pytest.mark.parametrize(
    "table", [X.convert_dtypes(), X.astype({"age": object, "city": object, "member": object})]
)
def test_nullable_and_object_columns(table):
    assert_array_equal(sn.fit(table, Y).coef, sn.fit(X, Y).coef)


def test_prediction_matches_columns_and_levels_by_name():
    model = sn.fit(X, Y)
    other = X.iloc[:9, ::-1].assign(extra=pd.Timestamp(0), size=X["size"].astype(str))
    other["city"] = pd.Categorical(other["city"], ["Rome", "Pune", "Oslo", "Lima"])
    assert_array_equal(model.predict_proba(other), model.predict_proba(X)[:9])
    assert sn.fit(X.iloc[:, ::-1], Y, init=model).n_iter <= 1


@pytest.mark.slow
def test_a_wide_factor_needs_memory_for_rows_alone():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": pd.Categorical(rng.integers(5000, size=50_000)), "x": rng.random(50_000)}
    )
    y = rng.integers(3, size=50_000)
    assert peak_bytes(lambda: sn.fit(table, y)) < 3e7
    model = sn.fit(table, y, tol=1e-12)
    residuals = pd.DataFrame(np.eye(3)[y] - model.predict_proba(table))
    assert_allclose(
        residuals.groupby(table["id"], observed=True).sum().T, model.coef[:, :-1], atol=1e-3
    )


def test_a_few_codes_written_as_text_are_a_factor():
    assert sn.fit(X.assign(age=["1", "2"] * 200), Y).feature_names[:2] == ["age[1]", "age[2]"]


def test_twelve_codes_are_the_most():
    codes = pd.DataFrame({"month": (np.arange(400) % 13).astype(str)})
    assert len(sn.fit(codes.replace("0", "1"), Y).feature_names) == 12
    with pytest.raises(ValueError, match="'month' is text that looks like numbers"):
        sn.fit(codes, Y)


def with_cell(column, value):
    table = X.astype({column: object})
    table.loc[5, column] = value
    return table


@pytest.mark.parametrize(
    "table, message",
    [
        (with_cell("age", np.nan), "row 5, column 'age'"),
        (with_cell("age", pd.NA).convert_dtypes(), "row 5, column 'age'"),
        (with_cell("member", None), "row 5, column 'member'"),
        (with_cell("city", None), "row 5, column 'city'"),
        (with_cell("age", "n/a"), "'age'.*to_numeric"),
        (with_cell("age", "n/a").astype({"age": str}), "'age'.*to_numeric"),
        (X.assign(age=["1,5", "2,5"] * 200), "'age'.*to_numeric"),
        (X.assign(age=[f"${i:,}" for i in range(1000, 1400)]), "'age'.*to_numeric"),
        (X.assign(age=pd.date_range("2020", periods=400)), "'age' holds dates"),
        (X.assign(age=pd.date_range("2020", periods=400).astype(str)), "'age'.*to_datetime"),
        (pd.concat([X, X["age"]], axis=1), "duplicate column names: 'age'"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(ValueError, match=message):
        sn.fit(table, Y)
    with pytest.raises(ValueError, match=message):
        sn.fit(X, Y).predict(table)


@pytest.mark.parametrize(
    "table, message",
    [
        (X.drop(columns="city"), "lacks.*'city'"),
        (with_cell("city", "Rome"), "'city'.*'Rome'"),
        (np.zeros((2, 7)), "must be a DataFrame"),
    ],
)
def test_bad_tables_to_predict(table, message):
    with pytest.raises(ValueError, match=message):
        sn.fit(X, Y).predict(table)


def to_polars(table):
    enums = {c: pl.Enum(list(table[c].cat.categories)) for c in table.select_dtypes("category")}
    return pl.from_pandas(table).cast(enums)


def to_arrow(table):
    whole = pa.table(table).replace_schema_metadata()
    return pa.concat_tables([whole[:150], whole[150:]])


def to_arrow_backed(table):
    return to_arrow(table).to_pandas(types_mapper=pd.ArrowDtype)


def to_batch(table):
    return to_arrow(table).combine_chunks().to_batches()[0]


KINDS = [pd.DataFrame, to_polars, to_arrow, to_arrow_backed, to_batch]
FULL = X.assign(
    code=pd.Categorical.from_codes(np.arange(400) % 2, ["20.5", "10", "30"]),
    mode=pd.Categorical(Y, ["walk", "car", "bus"]),
    w=np.arange(400) % 3,
)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_one_model(kind):
    expected, table = sn.fit(FULL, "mode", sample_weight="w"), kind(FULL)
    features = kind(FULL.drop(columns=["mode", "w"]))
    for model in (
        sn.fit(table, "mode", sample_weight="w"),
        sn.fit(features, table["mode"], sample_weight=table["w"]),
        sn.fit(features, kind(FULL[["mode"]]), sample_weight=table["w"]),
    ):
        assert model.classes.tolist() == ["walk", "car", "bus"]
        assert model.feature_names[-3:] == ["code[20.5]", "code[10]", "code[30]"]
        assert_array_equal(model.coef, expected.coef)
    shuffled = FULL.iloc[:, ::-1].assign(extra=[[1, 2]] * 400)
    for other in KINDS:
        assert_array_equal(model.predict_proba(other(shuffled)), expected.predict_proba(FULL))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_counts_and_numbers_alone_in_every_kind(kind, iris):
    table = pd.DataFrame(iris[0], columns=list("abcd"))
    counts = pd.DataFrame(np.eye(3)[iris[1]], columns=list("zyx"))
    model = sn.fit(kind(table), kind(counts))
    assert model.classes.tolist() == list("zyx")
    assert_array_equal(model.predict(kind(table.iloc[:, ::-1])), model.predict(iris[0]))
    unnamed = sn.fit(*iris)
    assert_array_equal(unnamed.predict(kind(table)), unnamed.predict(iris[0]))


@pytest.mark.parametrize("kind", KINDS[1:4])
@pytest.mark.parametrize(
    "table, message",
    [
        *[
            (X.assign(**{c: X[c].convert_dtypes().mask(X.index == 5)}), f"row 5, column '{c}'")
            for c in X
        ],
        (X.assign(age=pd.array([1, None] * 200)), "row 1, column 'age'"),
        (X.assign(age=["1,5", "2,5"] * 200), "'age'.*to_numeric"),
        (X.assign(age=pd.date_range("2020", periods=400, tz="UTC")), "'age' holds dates"),
        (X.assign(age=pd.date_range("2020", periods=400).date), "'age' holds dates"),
        (X.assign(age=pd.to_timedelta(np.arange(400))), "'age' holds dates"),
    ],
)
def test_bad_tables_of_other_kinds(kind, table, message):
    with pytest.raises(ValueError, match=message):
        sn.fit(kind(table), Y)
    with pytest.raises(ValueError, match=message):
        sn.fit(X, Y).predict(kind(table))


@pytest.mark.parametrize("kind", KINDS)
def test_missing_labels_and_weights(kind):
    for name in ("mode", "w"):
        holed = FULL.assign(**{name: FULL[name].mask(FULL.index == 5)})
        with pytest.raises(ValueError, match=r"(row|position) 5"):
            sn.fit(kind(holed), "mode", sample_weight="w")


def test_a_polars_categorical_has_only_its_own_levels():
    table = to_polars(X).with_columns(
        pl.col("city").cast(pl.Categorical),
        code=pl.Series(["20", "10"] * 200, dtype=pl.Categorical),
    )
    names = sn.fit(table, Y).feature_names
    assert names == [*sn.fit(X, Y).feature_names, "code[10]", "code[20]"]


def test_a_table_without_an_index_pairs_by_position():
    backwards = Y.set_axis(Y.index[::-1])
    for table in (to_polars(X), pa.table(X.set_axis(X.index * 7 % 400))):
        assert_array_equal(sn.fit(table, backwards).coef, sn.fit(X, Y).coef)
    assert sn.fit(to_polars(FULL), "mode", sample_weight=FULL["w"][::-1]).converged


@pytest.mark.parametrize("index", [["age"], ["city", "age"], [X.index * 7, "age"]])
def test_an_arrow_column_counts_even_if_it_was_an_index(index):
    table = pa.Table.from_pandas(X.assign(mode=Y).set_index(index))
    names = [name for name in table.column_names if name in X]
    model, expected = sn.fit(table, "mode"), sn.fit(X[names], Y)
    assert model.feature_names == expected.feature_names
    assert_array_equal(model.predict_proba(table), expected.predict_proba(X))


VECTORS = pd.DataFrame({"v": list(np.ones((400, 3)))})


@pytest.mark.parametrize(
    "table",
    [*[kind(VECTORS) for kind in KINDS], pl.DataFrame({"v": np.ones((400, 3))}), VECTORS["v"]],
)
def test_a_column_of_vectors_should_be_stacked(table):
    with pytest.raises(ValueError, match=r"numpy\.stack"):
        sn.fit(table, Y)


@pytest.mark.parametrize("n_levels", [3, 50])
def test_sparse_columns_among_others(n_levels):
    table = X.assign(city=[f"c{i % n_levels}" for i in range(400)], ones=np.arange(400) % 5 + 1)
    table["age"] = table["age"].clip(45) - 45
    fills = {"age": 0, "member": False, "ones": 1, "city": "c0"}
    thin = table.assign(
        **{c: pd.arrays.SparseArray(table[c], fill_value=v) for c, v in fills.items()}
    )
    model = sn.fit(thin, Y, tol=1e-13)
    assert_same_model(model, sn.fit(table, Y, tol=1e-13))
    assert_allclose(model.predict_proba(thin.iloc[:, ::-1]), model.predict_proba(table))


@pytest.mark.slow
def test_a_sparse_frame_is_never_densified():
    matrix = sparse.random_array((20_000, 200), density=1e-3, random_state=0, format="csc")
    columns = {f"x{j}": matrix[:, [j]].toarray()[:, 0] for j in range(200)}
    table = pd.DataFrame({k: pd.arrays.SparseArray(v, fill_value=0) for k, v in columns.items()})
    gaps = pd.DataFrame(
        {k: pd.arrays.SparseArray(np.where(v, v, np.nan)) for k, v in columns.items()}
    )
    y = np.arange(20_000) % 3
    unnamed = sn.fit(matrix, y)
    assert_same_model(sn.fit(table, y), unnamed)

    def use():
        sn.fit(table.assign(y=y), "y", n_threads=1).predict(table)  # each thread has a Hessian
        unnamed.predict(table)
        with pytest.raises(ValueError, match=r"missing.*'x0'.*fillna"):
            sn.fit(gaps, y)

    assert peak_bytes(use) < 8 * table.size / 5


def test_big_endian_data():
    y = pd.factorize(Y)[0].astype(">i4")
    table = pd.DataFrame({"age": X["age"].to_numpy(">f8"), "city": X["city"], "n": y[::-1]})
    reordered = pd.DataFrame({name: table[name] for name in ("n", "city", "age")})
    for result in (sn.infer(table, y), sn.infer(table.assign(y=y), "y")):
        assert result.table().loc[1].shape == result.table().loc[2].shape
        assert result.model.coef_table()[2].shape == (6,)
        assert_array_equal(result.model.predict(reordered), result.model.predict(table))


def test_a_model_of_an_array_reads_a_table_as_numpy_does():
    table = pd.DataFrame({"age": X["age"], "stars": pd.Categorical(np.arange(400) % 5)})
    model = sn.fit(table.to_numpy(), Y)
    assert_array_equal(model.predict_proba(table), model.predict_proba(table.to_numpy()))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_row_costs_nothing_for_each_level(kind):
    sites = pd.Categorical([f"s{i}" for i in range(50_000)])
    table = pd.DataFrame({"site": sites, "x": np.arange(50_000) % 7})
    model, row = sn.fit(table, np.arange(50_000) % 3), kind(table[777:778])
    assert peak_bytes(lambda: model.predict(row)) < 50_000
    assert_allclose(model.predict_proba(row), model.predict_proba(table)[777:778])
