"""`over`: the groups of rows that averages are taken within."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...errors import listing
from ...inputs.arrays import is_blank
from ...inputs.tables import as_frame, is_table
from ...types import Array
from ..given_rows import GivenRows
from ..variables import Variable


class Grouping(NamedTuple):
    """One item of `over`."""

    name: Any
    numbers: Array | None  # of each row's group; None for a variable, whose values serve
    labels: dict[Any, Any]  # by number; a number that is not here is its own label

    @classmethod
    def of_values(cls, name: Any, values: Any) -> Self:
        """Number the distinct values in order. The gaps are a last group."""
        try:
            codes, labels = pd.factorize(values, sort=True)
        except (TypeError, NotImplementedError) as error:
            raise ValueError(
                f"over's values for {name!r} cannot be sorted into groups ({error}). "
                "Convert them to one type of number or text."
            ) from error
        is_gap_code = np.append(is_blank(np.asarray(labels)), True)  # the last is for code -1
        numbers = np.where(is_gap_code[codes], len(labels), codes)
        are_integers = pd.api.types.infer_dtype(np.asarray(labels)) == "integer"
        gap = pd.NA if are_integers else np.nan  # beside NaN, pandas would make them floats
        return cls(name, numbers, dict(enumerate([*labels, gap])))


class GroupSources(NamedTuple):
    """All that `over` can refer to."""

    variables: dict[Any, Variable]
    spare_columns: dict[Any, Any] | None  # None once a pickle has left them out
    given_rows: GivenRows | None  # None on Dask, and where a stored result has no record

    def read(self, over: Any) -> list[Grouping]:
        """`over` is None, a name, a value for each row, a list of those, or a table of values."""
        items = self._items(over)
        names = [item for item in items if self._is_name(item)]
        groupings: dict[Any, Grouping] = {}
        for item in items:
            if self._holds_row_values(item):
                name = _free_name(getattr(item, "name", None), [*names, *groupings])
                groupings[name] = Grouping.of_values(name, self._used_values(item))
            else:
                grouping = self._named(item)
                groupings[item] = grouping
        return list(groupings.values())

    def _items(self, over: Any) -> list[Any]:
        if over is None:
            return []
        if is_table(over):
            return [column for _, column in as_frame(over).items()]
        if self._holds_row_values(over) or not pd.api.types.is_list_like(over):
            return [over]
        return list(over)

    def _is_name(self, item: Any) -> bool:
        if not pd.api.types.is_hashable(item):
            return False
        return item in self.variables or item in (self.spare_columns or {})

    def _holds_row_values(self, item: Any) -> bool:
        """Tell a value for each row from a name, and from a list of names or of such values."""
        if not hasattr(item, "__len__") or isinstance(item, str | bytes):
            return False
        is_column = hasattr(item, "to_numpy") and not isinstance(item, pd.Index)
        if is_column or hasattr(item, "dask"):
            return True
        if all(map(self._is_name, item)):  # names are each given once, and rows' values repeat
            return len(set(item)) < len(item) and self._is_long_enough(item)
        if isinstance(item, list | tuple) and any(hasattr(each, "shape") for each in item[:1]):
            return np.ndim(item[0]) == 0
        return hasattr(item, "shape") or self._is_long_enough(item)

    def _is_long_enough(self, item: Any) -> bool:
        if self.given_rows is None:
            return len(item) > len(self.variables)
        return bool(len(item) >= np.count_nonzero(self.given_rows.is_used))

    def _used_values(self, values: Any) -> Any:
        if self.given_rows is None:
            raise ValueError(
                "over takes only names here, because this result is on Dask, or has no record "
                "of which rows it left out."
            )
        return self.given_rows.used_values(values)

    def _named(self, name: Any) -> Grouping:
        if not self._is_name(name):
            raise self._unknown(name)
        if name in self.variables:
            levels = self.variables[name].levels
            return Grouping(name, None, {number: level for level, number in levels.items()})
        assert self.spare_columns is not None
        return Grouping.of_values(name, self.spare_columns[name])

    def _unknown(self, name: Any) -> ValueError:
        known = listing([*self.variables, *(self.spare_columns or {})], 20)
        if self.spare_columns is None:
            fault = (
                f"over names {name!r}, which is none of the variables: {known}. X's other columns "
                "were left out when this result was pickled."
            )
        else:
            fault = (
                f"over names {name!r}, which is none of the variables or of X's columns with a "
                f"few repeated values: {known}."
            )
        if self.given_rows is None:
            return ValueError(fault)
        return ValueError(
            f"{fault} Pass a value for each row ({len(self.given_rows.is_used):,}) instead, as in "
            f"over=X[{name!r}]."
        )


def _free_name(wanted: Any, taken: list[Any]) -> Any:
    """Return a column's own name if it has one that is not taken, or else "group", "group 2"..."""
    name = "group" if wanted in (None, "") or wanted in taken else wanted
    number = 1
    while name in taken:
        number += 1
        name = f"group {number}"
    return name
