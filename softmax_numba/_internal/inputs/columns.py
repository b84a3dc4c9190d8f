"""Which of a table's columns are numbers, and which are factors with what levels."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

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
    """One column of X, as a model remembers it."""

    name: Any
    levels: tuple[Any, ...] | None = None  # for a factor, which becomes one feature a level
    is_boolean: bool = False

    @property
    def width(self) -> int:
        """The number of features that it becomes."""
        return 1 if self.levels is None else len(self.levels)

    @property
    def feature_names(self) -> list[str]:
        if self.levels is None:
            return [str(self.name)]
        return [f"{self.name}[{level}]" for level in self.levels]


class Finding(NamedTuple):
    """What some rows show of one column."""

    column: Column
    is_plain_text: bool = False  # its levels are whatever text occurs, and were not declared


Survey: TypeAlias = dict[Any, Finding]  # by column name, for a table or one partition of it


def survey_table(table: Any, types: list[Any] | None = None) -> Survey:
    """Look at each column of a pandas DataFrame. `types` are its dtypes, if they are at hand."""
    names = table.columns.tolist()
    require_unique(names)
    survey = {}
    for name, dtype in zip(names, types or table.dtypes.tolist(), strict=True):
        if dtype.kind in "biuf":
            survey[name] = Finding(Column(name, is_boolean=dtype.kind == "b"))
        else:
            survey[name] = _survey_column(name, cells_of(table[name]))
    return survey


def _survey_column(name: Any, values: Any) -> Finding:
    """A column with no levels, because it is all gaps, counts as one of numbers."""
    import pandas as pd

    if is_pandas(values.dtype, "CategoricalDtype"):
        levels = tuple(values.dtype.categories.tolist())
        return Finding(Column(name, levels or None))
    kind = kind_of(name, values)
    if kind in NUMBER_KINDS:
        return Finding(Column(name, is_boolean=kind == "boolean"))
    if kind != "string":
        raise ValueError(
            f"Column {name!r} is neither all real numbers nor all text ({kind}). Convert it with "
            "pandas.to_numeric, or with astype('category') if its values are categories."
        )
    levels = tuple(sorted(pd.factorize(values)[1]))
    column = Column(name, levels or None)
    if len(levels) > _MOST_GATHERED:
        _refuse_numbers_as_text(column)
    return Finding(column, is_plain_text=True)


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
    """Return a table's columns, from the survey of each partition by its number."""
    first, *others = surveys.values()
    findings = [_merged(name, surveys) for name in first] if others else list(first.values())
    for finding in findings:
        if finding.is_plain_text:
            _refuse_numbers_as_text(finding.column)
    columns = [finding.column for finding in findings]
    require_unique([feature for column in columns for feature in column.feature_names])
    return columns


def _merged(name: Any, surveys: Mapping[int, Survey]) -> Finding:
    """One column over all partitions. If their levels differ, it has them all, sorted."""
    versions = {number: survey[name].column for number, survey in surveys.items()}
    first_number, column = next(iter(versions.items()))
    for number, version in versions.items():
        if (version.levels is None) != (column.levels is None):
            raise ValueError(
                f"Column {name!r} holds text in one of partitions {first_number} and {number}, and "
                "numbers or only missing values in the other. Give it one type, with no gaps."
            )
    if any(version != column for version in versions.values()):
        levels = {level for version in versions.values() for level in version.levels or ()}
        column = Column(name, tuple(sorted(levels)) or None)
    is_plain_text = any(survey[name].is_plain_text for survey in surveys.values())
    return Finding(column, is_plain_text)


def _refuse_numbers_as_text(column: Column) -> None:
    """A column of amounts that was read as text would become a factor with a level for each."""
    levels = column.levels or ()
    numbers = [level for level in levels if _NUMBER_LIKE.fullmatch(level)]
    are_codes = len(numbers) <= _MOST_CODES and all(level.isdecimal() for level in numbers)
    if 2 * len(numbers) > len(levels) and not are_codes:
        examples = listing(numbers, 3)
        if others := sorted(set(levels) - set(numbers)):
            examples += f"; but also {listing(others, 3)}"
        raise ValueError(
            f"Column {column.name!r} is text that looks like numbers or dates "
            f"({examples}). "
            "Convert it with pandas.to_numeric, or read it with the right decimal= and "
            "na_values=. If its values are categories, say so with astype('category')."
        )


def require_unique(names: list[Any], owner: str = "X") -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"{owner} has duplicate column names: {listing(repeated)}. Rename them.")
