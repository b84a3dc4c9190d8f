"""What is wrong with a column that a model cannot use, and the line of pandas that mends it.

A fault is the rest of a sentence that starts with the column's name, or "" if there is none. Its
code stands in backticks, and the tests run it.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress, islice
from typing import Any

import numpy as np

from ..errors import listing

LONGEST_EXACT = 2.0**53  # floats hold every integer below this
ON_DASK = "On Dask, run the remedies in a function that you give to X.map_partitions."
_MOST_CODES = 12  # up to this many whole numbers written as text are taken as category codes
_GAP_WORDS = {"NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan"}  # to pandas and Arrow
_MOST_EXPLAINED = 20  # columns; the rest are only named
_MOST_PARSED = 200  # levels, of those that may be dates; pandas takes 50 microseconds for each

_MAY_BE_READ = re.compile(r"\W*\d|[A-Za-z]{3,9}\.? \d")  # how any number or date starts
# Amounts as spreadsheets write them, such as "$1,200.50" or "1 200,5 %", by their decimal mark.
_AMOUNTS = {
    mark: re.compile(
        r"[-+$€£¥\s]*"
        rf"([1-9][0-9]?[0-9]?([{thousands}'\s][0-9]{{3}})+|[0-9]+)([{mark}][0-9]+)?"
        r"([eE][-+]?[0-9]+)?[%$€£¥\s]*"
    )
    for mark, thousands in (".,", ",.")
}
# Numbers as programs write them. Python would also read the codes "1_2" and "0e4567" as numbers.
_INTEGER = re.compile(r"[-+]?\d{1,100}")
_FLOAT = re.compile(r"[-+]?(\d{1,100}(\.\d*)?|\.\d+)(e[-+]\d\d?)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d?\d?([,' ]\d{3})+(\.\d+)?")  # "1,200" or "1 200.5"
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
_LEDGER_MINUS = r"^\s*(?:\((.*)\)|(.*)-)\s*$"  # "(12.50)" or "12.50-"
# pandas would read a date into nearly anything, such as the band "10-19". These are the shapes
# that it is asked about.
_DATE = re.compile(
    r"(\d+(?P<mark>[-/.])\d+(?P=mark)\d+"  # 2024-03-31 or 31.3.24
    r"|\d{4}[-/]\d\d"  # 2024-03
    r"|\d\d?[-/ ]?[A-Za-z]{3,9}[-/, ]*\d{2,4}"  # 31 Mar 2024
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4})"  # March 31, 2024
    r"([T, ]+\d\d?:\d\d.*)?"
)
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]")
_IN_DAYS = "({} - pandas.Timestamp(0, tz='UTC')) / pandas.Timedelta(days=1)"
_TIMES_AS_NUMBERS = {  # by pandas' word for the kind of values
    "datetime64": _IN_DAYS.format("pandas.to_datetime({}, utc=True)"),
    "datetime": _IN_DAYS.format("pandas.to_datetime({}, utc=True)"),
    "date": _IN_DAYS.format("pandas.to_datetime({}, utc=True)"),
    "period": _IN_DAYS.format("pandas.to_datetime({}.dt.start_time, utc=True)"),
    "timedelta64": "pandas.to_timedelta({}).dt.total_seconds()",
    "timedelta": "pandas.to_timedelta({}).dt.total_seconds()",
    "time": "pandas.to_timedelta({}.astype('string')).dt.total_seconds()",
}


class ColumnFault(Exception):
    """One column's fault, on its way to `bad_columns`."""


class BadColumns(ValueError):
    """Some of X's columns cannot be used."""


def bad_columns(faults: Mapping[Any, str], preface: str) -> BadColumns:
    """Return one error for all the faults, which are by column."""
    lines = [f"Column {name!r} {fault}" for name, fault in islice(faults.items(), _MOST_EXPLAINED)]
    if others := list(faults)[_MOST_EXPLAINED:]:
        lines.append(f"These columns cannot be used either: {listing(others, 1000)}.")
    if preface and any("`" in line for line in lines):
        lines.append(preface)
    return BadColumns("\n".join(lines))


def fault_of_text(name: Any, levels: Sequence[str]) -> str:
    """Amounts or dates that were read as text would get a level each, and a padded word two."""
    column = f"X[{name!r}]"
    may_be_read = 2 * sum(map(bool, map(_MAY_BE_READ.match, levels))) > len(levels)  # a quick test
    if may_be_read and (found := _as_numbers(column, column, levels) or _as_dates(column, levels)):
        return f"is text that looks like {found} {_if_categories(column, column)}"
    if twins := padded_twins(levels):
        return (
            f"has text that differs only in the spaces around it: {listing(twins, 4)}. Make each "
            f"one level with `{column} = {column}.str.strip()`. If the spaces matter, say so with "
            f"`{column} = {column}.astype('category')`."
        )
    return ""


def padded_twins(texts: Sequence[str]) -> list[str]:
    """Of distinct texts, those that another equals but for the spaces at its ends, side by side."""
    if len(set(map(str.strip, texts))) == len(texts):
        return []
    counts = Counter(map(str.strip, texts))
    return sorted((text for text in texts if counts[text.strip()] > 1), key=str.strip)


def fault_of_levels(name: Any, levels: Sequence[Any]) -> str:
    """Files that were read apart and then joined may hold one code as 1 and as "1"."""
    others = [level for level in levels if not isinstance(level, str)]
    if len(others) in (0, len(levels)):
        return ""
    texts = {spelling(level) for level in levels if isinstance(level, str)}
    twins = [level for level in others if spelling(level) in texts]
    if not twins:
        return ""
    column = f"X[{name!r}]"
    return (
        f"holds {listing(twins, 3)} both as text and not as text. Make each one level with "
        f"`{column} = {_as_text(column, others)}.astype('category')`."
    )


def fault_of_type(name: Any, values: Any, kind: str) -> str:
    """For values that are neither all numbers nor all text. `kind` is pandas' word for them."""
    import pandas as pd

    column = f"X[{name!r}]"
    if kind in _TIMES_AS_NUMBERS:
        return (
            "holds dates or times. Turn it into categories, such as the month, or into numbers "
            f"with `{column} = {_TIMES_AS_NUMBERS[kind].format(column)}`."
        )
    if any(map(pd.api.types.is_list_like, values)):
        return (
            "holds a vector in each row. Stack them into a matrix, with "
            f"numpy.stack({column}.to_numpy()), and pass that as X or as columns of X."
        )
    distinct = pd.factorize(values)[1].tolist()
    fault = f"is neither all real numbers nor all text ({kind})."
    texts = sorted(set(map(str, distinct)))
    if numbers := _as_numbers(column, f"{column}.astype(str)", texts):
        fault += f" It looks like {numbers}"
    source = _as_text(column, distinct) if kind.startswith("mixed") else column
    return f"{fault} {_if_categories(column, source)}"


def fault_of_numbers(name: Any, values: Any, kind: str) -> str:
    """For values of another kind, in a column that was numbers in training."""
    import pandas as pd

    if kind in _TIMES_AS_NUMBERS or any(map(pd.api.types.is_list_like, values)):
        return fault_of_type(name, values, kind)
    column = f"X[{name!r}]"
    texts = sorted({text for text in map(str, pd.factorize(values)[1]) if text.strip()})
    fault = "held numbers when the model was fitted, but now has text"
    if {text.lower() for text in texts} <= {"true", "false"}:
        booleans = {text: text.lower() == "true" for text in texts}
        return f"{fault}. Convert it with `{column} = {column}.astype(str).map({booleans})`."
    source = f"{column}.astype(str)"
    if found := _as_numbers(column, source, texts, allows_codes=False) or _as_dates(column, texts):
        return f"{fault} that looks like {found}"
    return (
        f"{fault} ({listing(texts, 3)}). Convert it as you did for the fit, or make gaps of all "
        f"but the numbers with `{column} = pandas.to_numeric({source}, errors='coerce')`."
    )


def _as_numbers(column: str, source: str, texts: Sequence[str], allows_codes: bool = True) -> str:
    """If most texts are numbers, say which and how to read them. `source` is code for the text."""
    import pandas as pd

    source, plain_texts = _in_plain_signs(source, texts)
    numbers = pd.to_numeric(np.array(plain_texts, object), errors="coerce")
    is_read: dict[str | None, Any] = {None: np.isfinite(numbers.astype(float)).tolist()}
    for decimal_mark, pattern in _AMOUNTS.items():
        is_read[decimal_mark] = [bool(pattern.fullmatch(text)) for text in plain_texts]
    mark = max(is_read, key=lambda mark: sum(is_read[mark]))  # the first of equals
    read = list(compress(texts, is_read[mark]))
    others = sorted(set(texts) - set(read))
    are_codes = len(read) <= _MOST_CODES and all(text.strip().isdecimal() for text in read)
    # Polars reads "1", "2" and "NA" as text, where other readers give numbers and gaps.
    is_text_for_gaps = bool(others) and _GAP_WORDS.issuperset(others)
    if 2 * len(read) <= len(texts) or (are_codes and allows_codes and not is_text_for_gaps):
        return ""

    characters = set("".join(compress(plain_texts, is_read[mark])))
    if mark is not None:
        for stray in sorted(characters - set(f"0123456789eE+-{mark}")):
            source += f".str.replace({stray!r}, '')"
    if mark == ",":
        source += ".str.replace(',', '.')"
    remedy = f"Convert it with `{column} = pandas.to_numeric({source}, errors='coerce')`"
    if others:
        remedy += f", which makes gaps of {listing(others, 3)}"
    if "," in characters and is_read["."] == is_read[","]:
        remedy += ". That takes the comma for thousands; if it is not, read it with decimal=','"
    return f"numbers ({listing(read, 3)}). {remedy}."


def _in_plain_signs(source: str, texts: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Return the texts with ASCII's digits and minus sign, and the code that does the same."""
    steps: dict[str, Callable[[str], str]] = {
        ".str.normalize('NFKC')": partial(unicodedata.normalize, "NFKC"),
        ".str.replace('\N{MINUS SIGN}', '-')": lambda text: text.replace("\N{MINUS SIGN}", "-"),
    }
    if len(texts) > _MOST_CODES:  # a few such are bands, as "(0,5)" and "65-" are
        code = rf".str.replace(r'{_LEDGER_MINUS}', r'-\1\2', regex=True)"
        steps[code] = partial(re.compile(_LEDGER_MINUS).sub, r"-\1\2")
    for code, step in steps.items():
        changed = list(map(step, texts))
        if changed != list(texts):
            source += code
            texts = changed
    return source, texts


def _as_dates(column: str, texts: Sequence[str]) -> str:
    """If most texts are dates, or times of day, say which and how to read them."""
    import pandas as pd

    dates = [text for text in texts if _DATE.fullmatch(text.strip())]
    clocks = [text for text in texts if _CLOCK.fullmatch(text.strip())]
    are_clocks = len(clocks) > max(len(dates), _MOST_CODES)  # a few are shifts, or ratios
    shaped = clocks if are_clocks else dates
    if 2 * len(shaped) <= len(texts):
        return ""
    fields = [match.groups() for text in shaped if (match := _DAY_AND_MONTH.match(text.strip()))]
    is_day_first = any(int(first) > 12 for first, _ in fields)
    is_month_first = any(int(second) > 12 for _, second in fields)
    options: dict[str, Any] = {"format": "mixed", "errors": "coerce", "utc": True}
    if fields:
        options["dayfirst"] = is_day_first
    sample = shaped[:: 1 + len(shaped) // _MOST_PARSED]
    if 2 * len(shaped) * pd.to_datetime(sample, **options).notna().mean() <= len(texts):
        return ""

    arguments = ", ".join(f"{key}={value!r}" for key, value in options.items())
    times = f"pandas.to_datetime({column}, {arguments})"
    if are_clocks:
        code = f"{times}.pipe(lambda time: time.dt.hour + time.dt.minute / 60)"
        return f"times of day ({listing(shaped, 3)}). Count hours with `{column} = {code}`."
    remedy = f"Count days with `{column} = {_IN_DAYS.format(times)}`"
    if others := sorted(set(texts) - set(shaped)):
        remedy += f", which makes gaps of any like {listing(others, 3)} that it cannot read"
    if fields and not (is_day_first or is_month_first):
        remedy += ". If the day comes before the month, make that dayfirst=True"
    return f"dates ({listing(shaped, 3)}). {remedy}."


def _as_text(column: str, values: Sequence[Any]) -> str:
    """Return code that makes text of a column. A gap stays one, and 1.0 becomes "1"."""
    code = f"{column}.astype(str).mask({column}.isna())"
    has_floats = any(isinstance(value, float) for value in values)
    return f"{code}.str.removesuffix('.0')" if has_floats else code


def _if_categories(column: str, source: str) -> str:
    return f"If its values are categories, say so with `{column} = {source}.astype('category')`."


def spelling(level: Any) -> Any:
    """Return what a code has in common with the forms that other readers and writers give it.

    It is the same for 1, 1.0, "1", "1.0", "1,0" and "01"; for "1000" and "1,000"; for 0.1 in single
    and double precision; for a date with and without its midnight; and for text in another case or
    with other spaces.
    """
    text = level.decode(errors="replace") if isinstance(level, bytes) else str(level)
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    if _GROUPED.fullmatch(text):
        text = re.sub("[,' ]", "", text)
    elif _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        number = float(text)
        if abs(number) >= LONGEST_EXACT:  # it may stand for many integers
            return str(number)
        return int(number) if number.is_integer() else str(np.float32(number))
    text = re.sub(r"[ t]00:00(:00(\.0+)?)?$", "", text)
    return re.sub(r"[-\N{EN DASH}_\s]+", " ", text)
