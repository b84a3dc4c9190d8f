"""Which of a table's columns are numbers, and which are factors with what levels."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import listing
from ..types import Array
from .arguments import is_pandas
from .frames import cells_of

NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIME_KINDS = {"datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period"}

# Numbers as spreadsheets write them ("1,5", "$1 200", "(3.5%)"), and dates.
_NUMBER_LIKE = re.compile(
    r"[-+\N{MINUS SIGN}(<>$€£¥\s.,]*\d[\d\s.,'/:TZ+-]*([eE][-+]?\d+)?[%)$€£\s]*"
)
_MOST_CODES = 12  # up to this many whole numbers written as text are taken as category codes
_MOST_GATHERED = 100_000  # with more levels a partition is judged alone, to spare the driver


class Column(NamedTuple):
    name: Any
    levels: tuple[Any, ...] | None = None  # for a factor, which becomes one feature a level
    is_boolean: bool = False

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels)

    @property
    def feature_names(self) -> list[str]:
        if self.levels is None:
            return [str(self.name)]
        return [f"{self.name}[{level}]" for level in self.levels]


# What one partition shows of each column, and whether its levels are only undeclared text.
Survey = dict[Any, tuple[Column, bool]]


def survey_table(table: Any, types: list[Any] | None = None) -> Survey:
    require_unique(names := table.columns.tolist())
    return {
        name: (Column(name, None, dtype.kind == "b"), False)
        if dtype.kind in "biuf"
        else _survey_column(name, cells_of(table[name]))
        for name, dtype in zip(names, types or table.dtypes.tolist(), strict=True)
    }


def _survey_column(name: Any, values: Any) -> tuple[Column, bool]:
    import pandas as pd

    if is_pandas(values.dtype, "CategoricalDtype"):
        return Column(name, tuple(values.dtype.categories.tolist()) or None), False
    kind = kind_of(name, values)
    if kind in NUMBER_KINDS:
        return Column(name, None, kind == "boolean"), False
    if kind != "string":
        raise ValueError(
            f"Column {name!r} is neither all real numbers nor all text ({kind}). Convert it with "
            "pandas.to_numeric, or with astype('category') if its values are categories."
        )
    column = Column(name, tuple(sorted(pd.factorize(values)[1])) or None)
    if len(column.levels or ()) > _MOST_GATHERED:
        _refuse_numbers_as_text(column)
    return column, True


def kind_of(name: Any, values: Array) -> str:
    """pandas' word for what the values are, if a model can use them at all."""
    import pandas as pd

    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind in _TIME_KINDS:
        raise ValueError(
            f"Column {name!r} holds dates or times. Turn it into numbers, such as days since "
            "a start date, or into categories, such as the month."
        )
    if kind == "mixed" and any(map(pd.api.types.is_list_like, values)):
        raise ValueError(
            f"Column {name!r} holds a vector in each row. Stack them into a matrix, with "
            f"numpy.stack(X[{name!r}].to_numpy()), and pass that as X or as columns of X."
        )
    return kind


def settle_columns(surveys: Mapping[int, Survey]) -> list[Column]:
    """A table's columns, from the survey of each partition by its number."""
    (first, merged), *others = surveys.items()
    for name, (column, is_text) in merged.items() if others else ():
        versions = {number: survey[name][0] for number, survey in others}
        for number, version in versions.items():
            if (version.levels is None) != (column.levels is None):
                raise ValueError(
                    f"Column {name!r} holds text in one of partitions {first} and {number}, and "
                    "numbers or only missing values in the other. Give it one type, with no gaps."
                )
        if any(version != column for version in versions.values()):
            levels = {level for v in (column, *versions.values()) for level in v.levels or ()}
            column = Column(name, tuple(sorted(levels)) or None)
        merged[name] = column, is_text or any(survey[name][1] for _, survey in others)
    for column, is_text in merged.values():
        if is_text:
            _refuse_numbers_as_text(column)
    columns = [column for column, _ in merged.values()]
    require_unique([feature for column in columns for feature in column.feature_names])
    return columns


def _refuse_numbers_as_text(column: Column) -> None:
    levels = column.levels or ()
    numbers = [level for level in levels if _NUMBER_LIKE.fullmatch(level)]
    are_codes = len(numbers) <= _MOST_CODES and all(level.isdecimal() for level in numbers)
    if 2 * len(numbers) > len(levels) and not are_codes:
        others = sorted(set(levels) - set(numbers))
        raise ValueError(
            f"Column {column.name!r} is text that looks like numbers or dates "
            f"({listing(numbers, 3)}{'; but also ' + listing(others, 3) if others else ''}). "
            "Convert it with pandas.to_numeric, or read it with the right decimal= and "
            "na_values=. If its values are categories, say so with astype('category')."
        )


def require_unique(names: list[Any], owner: str = "X") -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"{owner} has duplicate column names: {listing(repeated)}. Rename them.")
