"""The levels of a model's discrete terms, and how many rows of each class they have.

A cell is one level in one class. If a cell is empty, the classes are separated.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...inputs.schema import Schema
from ...jit.threads import batches
from ...rows.rows import Data, Rows
from ...types import Array, Matrix
from ..variables import VariableTable

_VALUES_AT_ONCE = 1 << 20


class DiscreteTerm(NamedTuple):
    """A formula's term that is made only of factors and of 0/1 values."""

    name: str
    level_names: list[str]  # for an interaction, every combination
    codes: Array  # each row's position in `level_names`
    is_interaction: bool


def discrete_terms(schema: Any, table: VariableTable) -> list[DiscreteTerm]:
    """`schema` is a formula's, and `table` has its training rows."""
    terms = []
    for term in schema.terms:
        factors = schema.factors_of(term)
        values = [factor.numbers(table) for factor in factors]
        is_discrete = [
            bool(factor.levels) or (own.shape[1] == 1 and np.isin(own, (0, 1)).all())
            for factor, own in zip(factors, values, strict=True)
        ]
        if not factors or not all(is_discrete):
            continue
        names = [[f"{f.label}[{level}]" for level in f.levels or (0, 1)] for f in factors]
        places = tuple(own[:, 0].astype(np.intp) for own in values)
        codes = np.ravel_multi_index(places, tuple(map(len, names)))
        level_names = [":".join(combination) for combination in product(*names)]
        terms.append(DiscreteTerm(term.name, level_names, np.asarray(codes), len(factors) > 1))
    return terms


class LevelList(NamedTuple):
    """Every level of every discrete term or column, in one list."""

    names: list[str]
    owners: list[Any]  # the name of each level's column or term
    is_interaction: Array
    # They come from X's indicator columns, then from the zeros and the ones of its 0/1 columns.
    # With a formula they come from `of_formula` instead, which has a row for each row.
    indicator_columns: Array
    binary_columns: Array
    of_formula: Matrix | None

    def indicators(self, X: Matrix, run: slice) -> Matrix:
        """Return a sparse (rows, levels) matrix of ones for a run of X's rows."""
        if self.of_formula is not None:
            return self.of_formula[run]
        X = X[run]
        ones = _dense(X[:, self.binary_columns])
        parts = [X[:, self.indicator_columns], 1 - ones, ones]
        return sparse.hstack([sparse.csr_array(part, dtype=float) for part in parts], "csr")


def levels_of_columns(schema: Schema, is_binary: Array) -> LevelList:
    """`is_binary` tells, for each feature, whether it has only zeros and ones."""
    names = []
    owners = []
    indicator_columns: list[int] = []
    binary = {}
    for column, span in schema.spans():
        if column.levels is not None:
            names += column.feature_names
            owners += [column.name] * len(span)
            indicator_columns += span
        elif is_binary[span.start]:
            binary[span.start] = column
    for value in (0, 1):
        for column in binary.values():
            names.append(f"{column.name}[{bool(value) if column.is_boolean else value}]")
            owners.append(column.name)
    return LevelList(
        names=names,
        owners=owners,
        is_interaction=np.full(len(names), False),
        indicator_columns=np.array(indicator_columns, np.intp),
        binary_columns=np.array(list(binary), np.intp),
        of_formula=None,
    )


def levels_of_formula(schema: Schema, table: VariableTable, n_rows: int) -> LevelList:
    terms = discrete_terms(schema, table)
    parts = [sparse.csr_array((n_rows, 0))]
    for term in terms:
        entries = (np.ones(n_rows), term.codes, np.arange(n_rows + 1))
        parts.append(sparse.csr_array(entries, (n_rows, len(term.level_names))))
    level_terms = [term for term in terms for _ in term.level_names]
    return LevelList(
        names=[name for term in terms for name in term.level_names],
        owners=[term.name for term in level_terms],
        is_interaction=np.array([term.is_interaction for term in level_terms], bool),
        indicator_columns=np.arange(0),
        binary_columns=np.arange(0),
        of_formula=sparse.hstack(parts, "csr"),
    )


class CellCounts(NamedTuple):
    """Numbers of rows. A row of counts or shares is in each class that it has any of."""

    by_cell: Array  # (levels, classes)
    by_level: Array
    by_class: Array
    total: int

    @property
    def is_empty(self) -> Array:
        """Which cells are empty, although their level and their class have rows."""
        return (self.by_cell == 0) & (self.by_level[:, None] > 0) & (self.by_class > 0)


def count_cells(
    data: Data, levels: LevelList, is_level_out: Array, is_class_out: Array
) -> CellCounts:
    """Count the rows that are in none of the levels and classes that are left out."""
    counts = data.total(_count, levels, is_level_out, is_class_out).astype(np.int64)
    return CellCounts(counts[:-1, :-1], counts[:-1, -1], counts[-1, :-1], int(counts[-1, -1]))


def _count(rows: Rows, levels: LevelList, is_level_out: Array, is_class_out: Array) -> Array:
    """Return (levels + 1, classes + 1), with the totals last."""
    counts = np.zeros((len(is_level_out) + 1, len(is_class_out) + 1))
    width = len(is_class_out) + len(levels.binary_columns)
    for start, stop in batches(len(rows.weights), _VALUES_AT_ONCE / width):
        run = slice(start, stop)
        indicators = levels.indicators(rows.X, run)
        is_in = (rows.weights[run] > 0) & (indicators @ is_level_out.astype(float) == 0)
        in_class = (rows.targets.take(run).probabilities() > 0) & ~is_class_out & is_in[:, None]
        in_class = np.column_stack([in_class, in_class.any(axis=1)]).astype(float)
        counts[:-1] += indicators.T @ in_class
        counts[-1] += in_class.sum(axis=0)
    return counts


class ColumnRanges(NamedTuple):
    lowest: Array  # (classes, columns)
    highest: Array
    is_binary: Array  # whether a column has only zeros and ones

    def merged(self, other: "ColumnRanges") -> "ColumnRanges":
        return ColumnRanges(
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            self.is_binary & other.is_binary,
        )

    @property
    def are_apart(self) -> Array:
        """For each column, whether no two classes' ranges overlap."""
        lowest = np.sort(self.lowest, axis=0)
        highest = np.sort(self.highest, axis=0)
        return np.asarray((highest[:-1] < lowest[1:]).all(axis=0))


def column_ranges(rows: Rows, columns: Array) -> ColumnRanges:
    """Return the range of each of these columns in each class."""
    n_classes = rows.targets.n_classes
    lowest = np.full((n_classes, len(columns)), np.inf)
    highest = -lowest
    is_binary = np.full(len(columns), True)
    for start, stop in batches(len(rows.weights), _VALUES_AT_ONCE / (n_classes + len(columns))):
        run = slice(start, stop)
        X = _dense(rows.X[run][:, columns])
        in_class = rows.targets.take(run).probabilities().T * rows.weights[run] > 0
        for k, members in enumerate(in_class):
            values = X[members]
            lowest[k] = np.minimum(lowest[k], values.min(axis=0, initial=np.inf))
            highest[k] = np.maximum(highest[k], values.max(axis=0, initial=-np.inf))
            is_binary &= ((values == 0) | (values == 1)).all(axis=0)
    return ColumnRanges(lowest, highest, is_binary)


def _dense(X: Matrix) -> Array:
    return X if isinstance(X, np.ndarray) else X.toarray()
