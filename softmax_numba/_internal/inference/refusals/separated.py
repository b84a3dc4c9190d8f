"""The refusal of separated classes. It looks for the usual causes, and gives the ways out.

The causes are a column that gives y away, a level that lacks a class, and a class with few rows.
The terms to drop are found by fitting without them.
"""

from typing import Any, NamedTuple

import numpy as np

from ...errors import SeparationError, listing
from ...inputs.problem import Problem
from ...rows.rows import Data
from ...solver.objective import Objective
from ...types import Array
from ..estimated_columns import EstimatedColumns, Term
from ..likelihood import condition, separation_of
from ..study import Study
from ..variables import VariableTable
from .cells import (
    CellCounts,
    ColumnRanges,
    LevelList,
    column_ranges,
    count_cells,
    levels_of_columns,
    levels_of_formula,
)

_SMALL_CLASS = 10  # rows; so is a class with fewer rows than the model has terms
_TINY_SHARE = 0.1  # of the largest class's rows
_MOST_DESCRIBED = 5  # levels with empty cells, or small classes
_MOST_LEFT_OUT = 30  # levels; with more, it is simpler to drop their columns
_MOST_ROUNDS = 10  # of leaving out rows, each of which can empty further cells
# A refusal should be quick. A fit costs about rows x parameters^2, and its linear programme as
# much as 10 more rows for each parameter.
_MOST_WORK = 2e9
_ROWS_PER_PARAMETER = 10
_MOST_FITS = 30


class _Exclusion(NamedTuple):
    """Rows to leave out so that no cell is empty."""

    is_level_out: Array
    is_class_out: Array
    counts: CellCounts  # of the rows that remain


def separation_error(
    finding: str, study: Study, columns: EstimatedColumns, loss: Objective
) -> SeparationError:
    """`finding` says which classes are separated by what. `loss` is on the estimated columns."""
    problem = study.problem
    levels, leaks = _levels_and_numeric_leaks(problem, study.table)
    no_level = np.full(len(levels.names), False)
    no_class = np.full(len(problem.classes), False)
    counts = count_cells(problem.data, levels, no_level, no_class)
    leaks += [name for name in _leaking_factors(levels, counts) if name not in leaks]
    leaks_by_level = np.array([owner in leaks for owner in levels.owners], bool)
    is_empty = counts.is_empty & ~leaks_by_level[:, None]
    is_small = counts.by_class < max(_SMALL_CLASS, loss.shape[0])

    sentences = [finding]
    if leaks:
        verb = "determines" if len(leaks) == 1 else "each determine"
        names = listing(leaks, len(leaks))
        sentences.append(f"{names} {verb} y, and so may leak the answer or be an identifier.")
    if is_empty.any():
        sentences.append(_describe_empty_cells(levels, problem.classes, counts, is_empty))
    if is_small.any() or not (leaks or is_empty.any()):
        sentences.append(_describe_small_classes(problem.classes, counts.by_class, is_small))

    sentences.append("Use firth=True for finite estimates, or fit with a penalty.")
    suspects = leaks + _owners(levels, is_empty.any(axis=1))
    sentences.append(_remedy_by_dropping(study, columns, loss, suspects))
    sentences.append(_remedy_by_subset(problem, levels, counts, leaks, leaks_by_level))
    return SeparationError(" ".join(sentences))


def _levels_and_numeric_leaks(
    problem: Problem, table: VariableTable | None
) -> tuple[LevelList, list[Any]]:
    """A number leaks y if each class has a range of it to itself."""
    schema: Any = problem.schema
    if table is None:
        numeric = {c.name: span.start for c, span in schema.spans() if c.levels is None}
    else:
        numeric = {t.name: t.positions[0] for t in schema.terms if len(t.positions) == 1}
    positions = np.array(list(numeric.values()), np.intp)
    ranges = problem.data.total(column_ranges, positions, combine=ColumnRanges.merged)
    leaks = [name for name, is_leak in zip(numeric, ranges.are_apart, strict=True) if is_leak]
    if table is not None:
        return levels_of_formula(schema, table, problem.summary.n_rows), leaks
    is_binary = np.full(schema.n_features, False)
    is_binary[positions] = ranges.is_binary
    return levels_of_columns(schema, is_binary), leaks


def _leaking_factors(levels: LevelList, counts: CellCounts) -> list[Any]:
    """A factor leaks y if none of its levels has two classes."""
    is_innocent = (np.count_nonzero(counts.by_cell, axis=1) > 1) | levels.is_interaction
    innocent = _owners(levels, is_innocent)
    return [owner for owner in dict.fromkeys(levels.owners) if owner not in innocent]


def _describe_empty_cells(
    levels: LevelList, classes: Array, counts: CellCounts, is_empty: Array
) -> str:
    lacking = np.flatnonzero(is_empty.any(axis=1))
    cells = [
        f"{levels.names[j]!r} has 0 of its {_rows(counts.by_level[j])} in "
        f"{_classes(classes[is_empty[j]])}"
        for j in lacking[:_MOST_DESCRIBED]
    ]
    if len(lacking) > _MOST_DESCRIBED:
        cells.append(f"and {len(lacking) - _MOST_DESCRIBED:,} more")
    return f"Empty cells: {'; '.join(cells)}."


def _describe_small_classes(classes: Array, sizes: Array, is_small: Array) -> str:
    n_small = np.count_nonzero(is_small)
    shown = np.argsort(sizes, kind="stable")[: np.clip(n_small, 1, _MOST_DESCRIBED)]
    parts = [f"{listing(classes[[k]])} has {_rows(sizes[k])}" for k in shown]
    if n_small > len(shown):
        parts.append(f"and {n_small - len(shown):,} more")
    return f"The smallest {'class' if len(shown) == 1 else 'classes'}: {'; '.join(parts)}."


def _remedy_by_dropping(
    study: Study, columns: EstimatedColumns, loss: Objective, suspects: list[Any]
) -> str:
    """`suspects` are the names of the columns or terms that leak y or have empty cells."""
    suspect_names = set(map(str, suspects))
    suspect_terms = [term for term in columns.terms if term.name in suspect_names]
    to_drop = terms_to_drop(loss, columns.terms, suspect_terms)
    if to_drop is not None:
        return f"Or drop {columns.as_given(to_drop)}, without which the estimate exists."
    return f"Or drop {suspects}." if suspects else "Or drop some of those terms."


def _remedy_by_subset(
    problem: Problem, levels: LevelList, counts: CellCounts, leaks: list[Any], leaks_by_level: Array
) -> str:
    how = "with subset=" if problem.data.is_in_memory else "by filtering the Dask data"
    can_go = ~leaks_by_level & ~levels.is_interaction  # an interaction needs all its combinations
    is_level_out, is_class_out, left = _plan_exclusion(problem.data, levels, counts, can_go)
    is_worthwhile = (
        counts.total / 2 <= left.total < counts.total
        and np.count_nonzero(left.by_class) > 1
        and np.count_nonzero(is_level_out) <= _MOST_LEFT_OUT
    )
    if not is_worthwhile:
        return f"Or merge levels or classes, or leave some out {how}."
    left_out = []
    if is_class_out.any():
        left_out.append(_classes(problem.classes[is_class_out], len(is_class_out)))
    if is_level_out.any():
        left_out.append(listing(np.array(levels.names)[is_level_out], _MOST_LEFT_OUT))
    remedy = (
        f"leave out the {_rows(counts.total - left.total)} of {' and of '.join(left_out)} {how}"
    )
    is_constant = left.by_level == left.total
    is_unusable = ~leaks_by_level & (left.is_empty.any(axis=1) | is_constant)
    if to_drop := leaks + _owners(levels, is_unusable):
        remedy += f" and drop {to_drop}"
    return f"Or merge levels or classes, or {remedy}, which leaves no empty cell."


def _plan_exclusion(data: Data, levels: LevelList, counts: CellCounts, can_go: Array) -> _Exclusion:
    """Leave out the tiny classes. Then for each empty cell, leave out its class or its level."""
    is_level_out = np.full(len(counts.by_level), False)
    is_class_out = counts.by_class < min(_SMALL_CLASS, _TINY_SHARE * counts.by_class.max())
    if is_class_out.any():
        counts = count_cells(data, levels, is_level_out, is_class_out)
    for _ in range(_MOST_ROUNDS):
        is_empty = counts.is_empty & can_go[:, None]
        if not is_empty.any():
            break
        rows_lacking_class = counts.by_level @ is_empty
        is_class_cheaper = counts.by_class < rows_lacking_class
        if is_class_cheaper.any():
            # Only the smallest: without those, leaving out levels may lose fewer rows.
            sizes = np.where(is_class_cheaper, counts.by_class, np.inf)
            is_class_out |= sizes <= 2 * sizes.min()
        else:
            is_level_out |= is_empty.any(axis=1)
        counts = count_cells(data, levels, is_level_out, is_class_out)
    return _Exclusion(is_level_out, is_class_out, counts)


def _owners(levels: LevelList, is_chosen: Array) -> list[Any]:
    """Return the columns or terms that have any of the chosen levels."""
    return list(dict.fromkeys(levels.owners[j] for j in np.flatnonzero(is_chosen)))


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _classes(labels: Array, most: int = 8) -> str:
    return f"{'class' if len(labels) == 1 else 'classes'} {listing(labels, most)}"


def terms_to_drop(loss: Objective, terms: list[Term], suspects: list[Term]) -> list[Term] | None:
    """Return the suspects, and any further terms that must go for a maximum to exist.

    Return None if finding out would take long.
    """
    if not loss.data.is_in_memory:
        return None
    dropped = list(suspects)
    work = 0
    for _ in range(_MOST_FITS):
        # Left in, an interaction would take over the columns of a term that it contains.
        dropped = [term for term in terms if term in dropped or any(map(term.contains, dropped))]
        kept = np.delete(np.arange(loss.shape[0]), [j for term in dropped for j in term.positions])
        n_parameters = len(kept) * loss.shape[1]
        work += (loss.summary.n_rows + _ROWS_PER_PARAMETER * n_parameters) * n_parameters**2
        if work > _MOST_WORK:
            return None
        smaller, mixing = condition(loss.restricted(kept))
        separation = separation_of(smaller)
        if separation is None:
            return dropped or None
        # The next to go is the term that does most of the separating.
        shares = np.zeros(loss.shape[0])
        shares[kept] = np.ptp(mixing @ separation.direction, axis=1)
        dropped.append(max(terms, key=lambda term: shares[term.positions].max()))
    return None
