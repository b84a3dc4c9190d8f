"""Which of a table's columns are numbers, and which are factors with what levels."""

from collections import Counter
from collections.abc import Mapping
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..errors import listing, warn
from .arrays import blank_cells, is_blank, is_pandas
from .remedies import bad_columns, fault_of_levels, fault_of_text, fault_of_type
from .tables import cells_of

NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_MOST_GATHERED = 100_000  # with more levels a partition is judged alone, to spare the driver
# Text is taken for an identifier if it has this many levels, and this many for each row.
_FEWEST_IDENTIFIERS = 20
_IDENTIFIERS_PER_ROW = 2 / 3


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
    n_texts: int = 0  # how many rows hold text, unless its levels were declared
    fault: str = ""  # why it cannot be used, and the remedy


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
        declared = values.dtype.categories.tolist()
        levels = tuple(compress(declared, ~is_blank(np.fromiter(declared, object))))
        return Finding(Column(name, levels or None), fault=fault_of_levels(name, levels))
    kind, values = kind_of(values)
    if kind in NUMBER_KINDS:
        return Finding(Column(name, is_boolean=kind == "boolean"))
    if kind != "string":
        return Finding(Column(name), fault=fault_of_type(name, values, kind))
    codes, distinct = pd.factorize(values)
    texts = distinct.tolist()
    levels = tuple(sorted(text for text in texts if text.strip()))
    if len(levels) > _MOST_GATHERED and (fault := fault_of_text(name, levels)):
        return Finding(Column(name), fault=fault)
    is_level_by_code = np.array([*(bool(text.strip()) for text in texts), False])
    return Finding(Column(name, levels or None), int(is_level_by_code[codes].sum()))


def kind_of(values: Any) -> tuple[str, Any]:
    """Return pandas' word for what the values are, and the values.

    Blank text among values of another kind, as a spreadsheet has among numbers, becomes None.
    """
    from pandas.api.types import infer_dtype

    kind = infer_dtype(values, skipna=True)
    if kind.startswith("mixed") and (is_gap := blank_cells(values)).any():
        values = np.where(is_gap, None, values)
        kind = infer_dtype(values, skipna=True)
    return kind, values


def settle_columns(surveys: Mapping[int, Survey], preface: str) -> list[Column]:
    """Return a table's columns, from the survey of each partition by its number.

    `preface` goes before any remedies.
    """
    first, *others = surveys.values()
    findings = [_merged(name, surveys) for name in first] if others else list(first.values())
    faults = {}
    for column, n_texts, fault in findings:
        if n_texts:
            fault = fault_of_text(column.name, column.levels or ())
        if fault:
            faults[column.name] = fault
    if faults:
        raise bad_columns(faults, preface)
    columns = [finding.column for finding in findings]
    require_unique([feature for column in columns for feature in column.feature_names])
    _warn_of_identifiers(findings)
    return columns


def _merged(name: Any, surveys: Mapping[int, Survey]) -> Finding:
    """One column over all partitions. If their levels differ, it has them all, sorted."""
    findings = [survey[name] for survey in surveys.values()]
    if faulty := [finding for finding in findings if finding.fault]:
        return faulty[0]
    versions = {number: survey[name].column for number, survey in surveys.items()}
    first_number, column = next(iter(versions.items()))
    for number, version in versions.items():
        if (version.levels is None) != (column.levels is None):
            fault = (
                f"holds text in one of partitions {first_number} and {number}, and numbers or "
                "only missing values in the other. Give it one type, with no gaps."
            )
            return Finding(column, fault=fault)
    if any(version != column for version in versions.values()):
        levels = {level for version in versions.values() for level in version.levels or ()}
        in_order = sorted(levels, key=lambda level: (isinstance(level, str), level))
        column = Column(name, tuple(in_order) or None)
    if fault := fault_of_levels(name, column.levels or ()):
        return Finding(column, fault=fault)
    return Finding(column, sum(finding.n_texts for finding in findings))


def _warn_of_identifiers(findings: list[Finding]) -> None:
    """A feature for each row lets a model learn the rows by heart, and fails on every new one."""
    found = [
        f"{column.name!r} ({column.width:,} in {n_texts:,} rows)"
        for column, n_texts, _ in findings
        if n_texts and column.width >= max(_FEWEST_IDENTIFIERS, _IDENTIFIERS_PER_ROW * n_texts)
    ]
    if found:
        warn(
            f"X has text with a level for nearly every row, as an identifier has: column "
            f"{', '.join(found)}. Each level becomes a feature. Leave such a column out, or turn "
            "it into numbers or fewer groups. If it is meant as a factor, say so with "
            "astype('category')."
        )


def require_unique(names: list[Any], owner: str = "X") -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"{owner} has duplicate column names: {listing(repeated)}. Rename them.")
