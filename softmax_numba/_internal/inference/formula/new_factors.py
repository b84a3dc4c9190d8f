"""Making a formula's factor from the training rows, which fix its levels, knots and means."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from ...errors import listing
from ...inputs.columns import NUMBER_KINDS
from ...inputs.remedies import LONGEST_EXACT
from ...types import Array
from ..estimated_columns import require_small
from ..variables import VariableTable
from .factor_code import Categories, FactorCode, columns_of, labels_of
from .factors import Contrast, Factor, rows_of_table
from .packed_columns import PackedColumns

_MOST_PROBED = 8  # columns or levels of a factor, whose extreme rows are evaluated alone
_SAME = 1e-9  # a relative difference between two evaluations that is only rounding
_LAST_DIGITS = 1e-6  # of a column's range: a change that the last digits should not make


class NewFactor(NamedTuple):
    """A factor, with what laying out the model's columns needs to know of it."""

    factor: Factor
    spans_intercept: bool  # whether its full columns add up to a constant
    full_names: list[str]
    reduced_names: list[str]


def make_factor(code: FactorCode, table: VariableTable, inside_C: Any) -> NewFactor:
    """`inside_C` is the variable if the code is C(variable, ...), and otherwise None."""
    value = code.run(table)
    columns = {None: value.data} if isinstance(value, Categories) else columns_of(value)
    is_one_column = None in columns
    if is_one_column and np.shape(columns[None]) != table[code.variables[0]].shape:
        raise ValueError(f"The formula's {code.label} must give one value for each row.")
    if isinstance(value, Categories):
        new = _categorical(code, value, inside_C)
    elif is_one_column and not _holds_numbers(value):
        new = _categorical(code, Categories(value), inside_C)
    else:
        metadata = getattr(value, "__formulaic_metadata__", None)
        names = [code.label if field is None else f"{code.label}[{field}]" for field in columns]
        new = NewFactor(Factor(code), bool(metadata and metadata.spans_intercept), names, names[1:])
    if not new.factor.code.bare_input:
        numbers = new.factor.numbers(table)
        _require_row_wise(new.factor, table, numbers)
        _require_no_lost_digits(new.factor, table, numbers)
        if numbers.shape[1] > 1 and np.allclose(numbers.sum(axis=1), 1, _SAME, 0):
            new = new._replace(spans_intercept=True)  # formulaic does not say so of cr() and cc()
    return new


def _holds_numbers(value: Any) -> bool:
    return pd.api.types.infer_dtype(getattr(value, "__wrapped__", value)) in NUMBER_KINDS


def _categorical(code: FactorCode, value: Categories, inside_C: Any) -> NewFactor:
    levels = _used_levels(code.label, value)
    name = code.label
    if inside_C is not None:  # from now on, the variable itself gives the labels
        levels = as_integers_if_whole(levels)
        code = code._replace(text=next(iter(code.inputs)))
        name = inside_C
    try:
        contrasts = _as_contrasts(value.contrasts)
        reduced = np.asarray(contrasts.get_coding_matrix(levels, True), float)
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"In formula, {code.label} fails: {error}") from error
    full = reduced if isinstance(contrasts, CustomContrasts) else np.eye(len(levels))
    contrast = Contrast(
        reference=int(reduced.any(axis=1).argmin()),  # the level that is all zeros, or the first
        full=PackedColumns.of_nonzeros(full),
        reduced=PackedColumns.of_nonzeros(reduced),
    )

    def column_names(is_reduced: bool) -> list[str]:
        form = contrasts.get_factor_format(levels, is_reduced).replace("[T.", "[")
        fields = contrasts.get_coding_column_names(levels, is_reduced)
        return [form.format(name=name, field=field) for field in fields]

    return NewFactor(
        factor=Factor(code, tuple(levels), contrast),
        spans_intercept=value.spans_intercept,
        full_names=column_names(is_reduced=False),
        reduced_names=column_names(is_reduced=True),
    )


def _used_levels(label: str, value: Categories) -> list[Any]:
    """Return the levels that some row has: in the order that C() lists them, or else sorted."""
    codes, seen = pd.factorize(labels_of(value), sort=True)
    if (codes < 0).any():
        raise ValueError(f"The formula's {label} has missing values. Change the term.")
    require_small(len(seen), 2)
    used = seen.tolist()
    if value.levels is None:
        return used
    if unlisted := set(used) - set(value.levels):
        raise ValueError(f"The formula's {label} must also list {listing(unlisted)}.")
    return [level for level in value.levels if level in used]


def _as_contrasts(given: Any) -> Any:
    """C() takes nothing, a class of contrasts, an instance, or a matrix."""
    if given is None:
        return TreatmentContrasts()
    if isinstance(given, type):
        given = given()
    return given if isinstance(given, Contrasts) else CustomContrasts(given)


def as_integers_if_whole(numbers: list[Any]) -> list[Any]:
    """So that a level is named year[2020], not year[2020.0]."""
    are_whole = all(isinstance(number, float) and number.is_integer() for number in numbers)
    return [int(number) for number in numbers] if are_whole else numbers


def _require_row_wise(factor: Factor, table: VariableTable, together: Array) -> None:
    """x - x.mean() would be computed afresh for each prediction, and so be wrong."""
    own = {name: table[name] for name in factor.variables}
    sizes = np.abs(np.nan_to_num(together, posinf=0, neginf=0)).max(axis=0)
    tolerance = 1e-12 * np.minimum(sizes, 1)  # for values that round to nearly zero
    for rows in _probes(np.column_stack(list(own.values())), together, bool(factor.levels)):
        apart = factor.numbers(rows_of_table(own, rows))
        is_alike = apart.shape == together[rows].shape
        if not is_alike or not np.isclose(apart, together[rows], _SAME, tolerance, True).all():
            raise ValueError(
                f"The formula's {factor.label} depends on other rows, so it cannot predict. Use "
                "center() or scale(), or add it to X as a column."
            )


def _probes(inputs: Array, outputs: Array, is_categorical: bool) -> list[Array]:
    """Return sets of rows that are likely to give other outputs apart from the rest, if any do."""
    singles = [inputs.argmin(axis=0), inputs.argmax(axis=0)]
    if is_categorical:
        _, first_of_level = np.unique(outputs[:, 0], return_index=True)
        singles.append(first_of_level[:_MOST_PROBED])
    else:
        probed = np.nan_to_num(outputs[:, :_MOST_PROBED])
        singles += [probed.argmin(axis=0), probed.argmax(axis=0)]
    # Each half has another mean and other quantiles, and its rows have other neighbours.
    falling = np.lexsort(inputs.T)[::-1]
    halves = [half for half in np.array_split(falling, 2) if len(half)]
    return [*np.unique(np.concatenate(singles))[:, None], *halves]


def _require_no_lost_digits(factor: Factor, table: VariableTable, numbers: Array) -> None:
    """Refuse code that reads the last digits of an integer that is too long for a float."""
    for each in factor.code.inputs.values():
        values = table[each.variable]
        is_long = np.abs(values) >= LONGEST_EXACT
        if each.is_integer and is_long.any():
            next_floats = np.where(is_long, np.nextafter(values, np.inf), values)
            moved = factor.numbers(table | {each.variable: next_floats}, extends_splines=True)
            with np.errstate(invalid="ignore"):
                if (np.abs(moved - numbers) > _LAST_DIGITS * np.ptp(numbers, axis=0)).any():
                    raise lost_digits(each.variable)


def lost_digits(variable: Any) -> ValueError:
    return ValueError(
        f"Column {variable!r} has integers of 16 digits or more, which a formula would round. "
        "Convert it with astype('category'), or compute the term in X."
    )
