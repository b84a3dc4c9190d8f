"""Running the code of a formula's factor, such as `log(income)`, on the variables.

Pickles hold that code, so every name that it can call must stay.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.cast import as_columns

from ...types import Array
from ..variables import VariableTable
from .arithmetic import HELPERS

INTEGERS = "integers"  # the `meanings` of a variable that X held as integers
STATES = "__transform_states__"  # where the code finds each transform's knots or means


class Categories(NamedTuple):
    """What `C` returns in a formula."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


# `hashed` does its work in formulaic's encoder, which is never run.
FUNCTIONS = {name: f for name, f in TRANSFORMS.items() if name != "hashed"} | {"C": Categories}


class Input(NamedTuple):
    """A variable that code reads. It is kept as floats, and handed over with its type in X."""

    variable: Any
    meanings: Any  # an array of the levels that its numbers stand for; INTEGERS; or None for floats

    @property
    def is_integer(self) -> bool:
        return isinstance(self.meanings, str)

    @property
    def has_levels(self) -> bool:
        return self.meanings is not None and not self.is_integer

    def as_in_X(self, numbers: Array) -> Any:
        if self.has_levels:
            return self.meanings[numbers.astype(np.intp)]
        if self.is_integer and is_whole(numbers).all():
            return numbers.astype(np.int64)
        return numbers


class FactorCode(NamedTuple):
    label: str  # as the user wrote it
    text: str
    inputs: dict[str, Input]  # by their names in `text`
    transform_states: dict[int, Any]  # the first run fills in each transform's knots or means

    @property
    def variables(self) -> list[Any]:
        return list(dict.fromkeys(each.variable for each in self.inputs.values()))

    @property
    def bare_input(self) -> Input | None:
        """The variable, if the code is nothing but its name."""
        return self.inputs.get(self.text)

    def run(self, table: VariableTable, extends_splines: bool = False) -> Any:
        """Return the code's value. Raise ValueError if it fails."""
        arrays = np.broadcast_arrays(*[table[each.variable] for each in self.inputs.values()])
        values = {
            name: each.as_in_X(numbers)
            for (name, each), numbers in zip(self.inputs.items(), arrays, strict=True)
        }
        if self.bare_input:
            return values[self.text]
        namespace = FUNCTIONS | HELPERS | {STATES: self.transform_states}
        if extends_splines:
            namespace["bs"] = _extended_spline
        for name, own in values.items():
            namespace[name] = pd.Series(own, copy=True)
        try:
            with np.errstate(all="ignore"):  # a value that is not finite is refused later, by row
                return eval(self.text, namespace)
        except Exception as error:  # the code is the user's
            raise ValueError(f"In formula, {self.label} fails: {error!r}") from error

    def runs_of_one_type(self, table: VariableTable) -> list[Array]:
        """Split the rows by which integer variables are whole in them. Return [] if all agree.

        A fraction in one row must not turn the other rows' integers into floats.
        """
        patterns = np.zeros(1, np.intp)
        for each in self.inputs.values():
            if each.is_integer:
                patterns = 2 * patterns + is_whole(table[each.variable])
        if (patterns == patterns[0]).all():
            return []
        return [np.flatnonzero(patterns == pattern) for pattern in np.unique(patterns)]


def _extended_spline(*args: Any, **options: Any) -> Any:
    """A step from the last row of bs(a - b), to find its slope, may cross the spline's bound."""
    return TRANSFORMS["bs"](*args, **{"extrapolation": "extend"} | options)


def is_whole(numbers: Array) -> Array:
    """Tell which floats are integers that int64 can hold."""
    return (numbers == np.rint(numbers)) & (np.abs(numbers) < 2.0**63)


def columns_of(value: Any) -> dict[Any, Any]:
    """Return the columns of some code's numeric value, by name. A lone column's name is None."""
    columns = as_columns(value)
    return dict(columns.items()) if isinstance(columns, dict) else {None: columns}


def labels_of(value: Any) -> Any:
    """Return each row's label, from some code's categorical value."""
    data = value.data if isinstance(value, Categories) else value
    data = getattr(data, "__wrapped__", data)  # formulaic's transforms wrap their results
    return data if isinstance(data, np.ndarray | pd.Categorical) else pd.Series(data)
