"""Which text is a factor, and that each remedy for a bad column gives the right values."""

import datetime
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from ..helpers import assert_same_model, make_table
from .advice import MODELS, follow

X, Y = make_table(240)
AMOUNTS = (X["age"] * 60 - 500).abs().round(2)
CENTS = AMOUNTS.map("{:,.2f}".format)
DAYS = (X["age"] * 20).round() + 18_000
DATES = pd.to_datetime(DAYS, unit="D")
MINUTES = (X["age"] * 15).round()
TIMES = DATES + pd.to_timedelta(MINUTES, "min")
IS_GAP = X.index % 30 == 7


def message_of(function, *data, **options):
    with pytest.raises(ValueError) as caught:
        function(*data, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "column, meant",
    [
        (AMOUNTS.astype(str), AMOUNTS),
        (AMOUNTS.astype(str).mask(IS_GAP, "n/a"), AMOUNTS.mask(IS_GAP)),
        (AMOUNTS.astype(str).mask(IS_GAP, " "), AMOUNTS.mask(IS_GAP)),
        (AMOUNTS.astype(object).mask(IS_GAP, "?"), AMOUNTS.mask(IS_GAP)),
        (AMOUNTS.astype(str).str.replace(".", ","), AMOUNTS),
        ("$" + CENTS, AMOUNTS),
        (CENTS.str.replace(",", "'"), AMOUNTS),
        (CENTS.str.translate({44: ".", 46: ","}) + " €", AMOUNTS),
        (CENTS.str.translate({44: "\N{NO-BREAK SPACE}", 46: ","}), AMOUNTS),
        ((AMOUNTS - 1500).map("{:.2f}%".format).str.replace("-", "\N{MINUS SIGN}"), AMOUNTS - 1500),
        ((AMOUNTS / 9999).map("{:.3f}".format).str.replace(".", ","), (AMOUNTS / 9999).round(3)),
        (("($" + CENTS + ")").mask(IS_GAP, CENTS), (-AMOUNTS).mask(IS_GAP, AMOUNTS)),
        ((CENTS + "-").mask(IS_GAP, CENTS), (-AMOUNTS).mask(IS_GAP, AMOUNTS)),
        (CENTS.str.translate({48 + digit: 0xFF10 + digit for digit in range(10)}), AMOUNTS),
        (DATES.astype(str), DAYS),
        (DATES.astype(str).mask(IS_GAP, "unknown"), DAYS.mask(IS_GAP)),
        *[
            (DATES.dt.strftime(form), DAYS)
            for form in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y"]
        ],
        (TIMES.dt.strftime("%d %b %Y %I:%M %p"), DAYS + MINUTES / 1440),
        (TIMES.dt.strftime("%Y-%m-%dT%H:%M:%S+01:00"), DAYS + (MINUTES - 60) / 1440),
        (TIMES.dt.strftime("%H:%M"), MINUTES / 60),
        (DATES, DAYS),
        (DATES.mask(IS_GAP).dt.tz_localize("UTC"), DAYS.mask(IS_GAP)),
        (DATES.dt.date, DAYS),
        (DATES.dt.to_period("D"), DAYS),
        (TIMES - DATES, MINUTES * 60),
        (TIMES.dt.time, MINUTES * 60),
    ],
)
def test_the_remedy_gives_the_numbers_that_were_meant(column, meant):
    table = X.assign(age=column)
    model = sn.fit(X, Y)
    for message in message_of(sn.fit, table, Y), message_of(model.predict, table):
        assert_allclose(follow(message, table)["age"].to_numpy(float, na_value=np.nan), meant)


def test_booleans_that_became_text():
    model, table = sn.fit(X, Y), X.astype({"member": str})
    mended = follow(message_of(model.predict, table), table)
    assert_array_equal(model.predict_proba(mended), model.predict_proba(X))


@pytest.mark.parametrize(
    "texts, doubt",
    [(["01/02/2024", "03/04/2024"], "dayfirst=True"), (["1,234", "5,678"], "decimal=','")],
)
def test_a_remedy_says_where_it_had_to_guess(texts, doubt):
    assert doubt in message_of(sn.fit, X.assign(age=texts * 120), Y)


BAD = X.assign(price=CENTS, day=DATES.astype(str)[::-1].to_numpy(), wait=TIMES - DATES)
GOOD = X.assign(price=AMOUNTS, day=DAYS[::-1].to_numpy(), wait=MINUTES * 60)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
def test_one_error_mends_every_column(fit, kind):
    bad, good = (table.drop(columns=["age", "size"]) for table in (BAD, GOOD))
    expected = fit(good, Y)
    assert_same_model(fit(follow(message_of(fit, kind(bad), Y), kind(bad)), Y), expected)
    mended = follow(message_of(expected.predict, kind(bad)), kind(bad))
    assert_allclose(expected.predict_proba(mended), expected.predict_proba(good))


def test_on_dask():
    table = dd.from_pandas(BAD, 3)
    message = message_of(sn.fit, table, Y)
    assert "map_partitions" in message
    mended = table.map_partitions(lambda part: follow(message, part))
    assert_allclose(sn.fit(mended, Y).objective, sn.fit(GOOD, Y).objective)


@pytest.mark.parametrize("fit", [sn.fit, sn.infer])
def test_the_same_error_lists_the_gaps(fit):
    message = message_of(fit, BAD.assign(city=X["city"].mask(IS_GAP)), Y)
    assert "'price'" in message and "column 'city' (8)" in message


def test_a_prediction_names_new_levels_and_changed_types_together():
    table = X.assign(age="old", city="Rome", size=3)
    message = message_of(sn.fit(X, Y).predict, table)
    assert [line.split()[1] for line in message.splitlines()] == ["'age'", "'city'", "'size'"]


def test_very_many_bad_columns_are_all_named():
    table = pd.DataFrame({f"gene{j}": ["1,5", "2,5"] * 5 for j in range(100)})
    message = message_of(sn.fit, table, Y[:10])
    assert all(repr(name) in message for name in table) and message.count("to_numeric") == 20


@pytest.mark.parametrize(
    "levels",
    [
        ["18-29", "30-44", "45-64", "65+"],
        ["1", "2", "3+"],
        ["0", "1-2", "3-5", "6-12"],
        ["1-49", "50-99", "100-499"],
        ["<5", "5-10", ">10"],
        ["0.5-1.0", "1.0-1.5", "1.5+"],
        ["$0-$10,000", "$10,001-$50,000", "$50,001+"],
        ["1990-1999", "2000-2009"],
        ["2018-19", "2019-20", "2020-21"],
        ["9:00-12:00", "12:00-17:00"],
        ["1:10", "1:20", "1:50"],
        ["(0, 5]", "(5, 10]"],
        ["15-", "25-", "35-"],
        ["(0,5)", "(5,10)"],
        ["1/2", "1/4", "3/4"],
        ["1 to 10", "11 to 20", "21 and 30"],
        ["Jan 2020", "Feb 2020", "1st", "2020Q1"],
    ],
)
def test_bands_are_a_factor(levels):
    model = sn.fit(pd.DataFrame({"band": np.resize(levels, 240)}), Y)
    assert model.feature_names == [f"band[{level}]" for level in sorted(levels)]


CODES = X.index.to_series() % 15


@pytest.mark.parametrize(
    "column",
    [
        CODES.astype(str),
        (CODES / 2).astype(str),
        pd.to_datetime(CODES, unit="D").astype(str),
        pd.to_datetime(CODES, unit="D"),
        CODES.map(lambda code: datetime.date(2020, 1, 1 + code)),
        CODES.astype(object).mask(CODES == 3, "other"),
        CODES + 2**60,
    ],
)
def test_C_always_makes_a_factor(column):
    y = np.arange(240) % 7 < 3
    table, plain = X.assign(code=column), X.assign(code=CODES)
    result, expected = (sn.infer(each, y, formula="C(code) + age") for each in (table, plain))
    assert result.loglik == pytest.approx(expected.loglik)
    assert_allclose(result.model.predict_proba(table), expected.model.predict_proba(plain))
    assert set(result.predictions(over="code").index.get_level_values("code")) == set(column)


def test_a_formula_may_cut_up_text_that_looks_like_dates():
    table = X.assign(day=DATES.astype(str), month=DATES.dt.month % 10)
    y = np.arange(240) % 7 < 3
    with warnings.catch_warnings(action="error"):
        found = sn.infer(table, y, formula="day.str[6]")
    assert found.loglik == pytest.approx(sn.infer(table, y, formula="C(month)").loglik)
    assert "'day' is text that looks like dates" in message_of(sn.infer, table, y, formula="day")


@pytest.mark.parametrize("declared", [object, "category"])
@pytest.mark.parametrize("first", [[1, 2, 3], [1.0, 2.0, 3.0], [1, 2, None, 3]])
def test_codes_from_files_that_were_read_apart(first, declared):
    parts = [pd.Series(first * 20), pd.Series(["1", "2", "X"] * 20)]
    table = pd.concat(parts, ignore_index=True).astype(declared).to_frame("grade")
    y = np.arange(len(table)) % 2
    mended = follow(message_of(sn.fit, table, y, missing="drop"), table, choice=-1)
    names = sn.fit(mended, y, missing="drop").feature_names
    assert names == ["grade[1]", "grade[2]", "grade[3]", "grade[X]"]


def test_numbers_as_text_may_be_declared_categories():
    table = X.assign(age=CODES.astype(str))
    mended = follow(message_of(sn.fit, table, Y), table, choice=-1)
    assert "age[14]" in sn.fit(mended, Y).feature_names


JOBS = pd.Series(["clerk", "nurse", "cook"] * 80)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("padded", ["nurse ", " nurse", "nurse\r", "nurse\N{NO-BREAK SPACE}"])
def test_padding_does_not_split_a_level(padded, kind):
    table = kind(JOBS.mask(IS_GAP, padded).to_frame("job"))
    message = message_of(sn.fit, table, Y)
    assert repr(padded) in message and "'nurse'" in message and "clerk" not in message
    assert_same_model(sn.fit(follow(message, table), Y), sn.fit(JOBS.to_frame("job"), Y))
    assert f"job[{padded}]" in sn.fit(follow(message, table, choice=-1), Y).feature_names


@pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
def test_every_function_refuses_padded_twins(fit):
    table = X.assign(job=JOBS.mask(IS_GAP, "nurse "))
    assert "'job' has text that differs only in the spaces" in message_of(fit, table, Y)


def test_padding_that_no_partition_shows_alone():
    table = X.assign(job=JOBS.mask(X.index >= 120, JOBS + " "))
    assert "str.strip()" in message_of(sn.fit, dd.from_pandas(table, 2), Y)


@pytest.mark.parametrize("levels", [["clerk ", "cook  "], ["AA", "Aa", "aa"], ["A", "A-"]])
def test_even_padding_and_other_small_differences_are_levels(levels):
    model = sn.fit(pd.DataFrame({"job": np.resize(levels, 240)}), Y)
    assert model.feature_names == [f"job[{level}]" for level in levels]


WHOLE = X.astype({"size": str}).assign(y=Y)


@pytest.mark.parametrize(
    "unmade",
    [
        pl.from_pandas(WHOLE).lazy(),
        WHOLE.to_dict("records"),
        WHOLE.to_dict("list"),
        WHOLE.to_records(index=False),
    ],
    ids=["LazyFrame", "records", "columns", "structured"],
)
@pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
@pytest.mark.filterwarnings("error")
def test_what_is_not_yet_a_table(fit, unmade):
    expected = fit(WHOLE, "y")
    assert_same_model(fit(follow(message_of(fit, unmade, "y"), unmade), "y"), expected)
    assert message_of(fit, unmade, Y) == message_of(fit, unmade, "y")
    mended = follow(message_of(expected.predict, unmade), unmade)
    assert_array_equal(expected.predict(mended), expected.predict(WHOLE))


def test_one_record():
    model, record = sn.fit(WHOLE, "y"), WHOLE.to_dict("records")[0]
    mended = follow(message_of(model.predict, record), record)
    assert_array_equal(model.predict_proba(mended), model.predict_proba(WHOLE[:1]))


IDENTIFIED = X.assign(
    name=[f"person {i % 200}" for i in range(240)], mail=[f"{i}@x" for i in range(240)]
)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, lambda t: dd.from_pandas(t, 3)])
def test_identifiers_get_one_warning(kind):
    with pytest.warns(UserWarning, match=r"'name' \(200 in 240 rows\), 'mail'") as caught:
        sn.fit(kind(IDENTIFIED), Y)
    assert len(caught) == 1 and caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_declared_repeated_or_few_levels_get_none():
    sn.fit(IDENTIFIED.astype({"name": "category", "mail": "category"}), Y)
    sn.fit(X.assign(name=[f"person {i % 100}" for i in range(240)]), Y)
    sn.fit(IDENTIFIED[:10], Y[:10])
