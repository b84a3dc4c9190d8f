"""Matches the values in a factor's column with the levels that a model was fitted on."""

from itertools import islice
from numbers import Number
from typing import Any

import numpy as np

from ..errors import listing
from ..lazy import cached_property
from ..types import Array, Unseen
from .arguments import is_blank
from .remedies import LONGEST_EXACT, ColumnFault, fault_of_type, spelling

UNSEEN = -1  # the code of a level that the model was not fitted on
GAP = -2  # the code of a missing value
_MOST_RENAMED = 1000  # in a message


class Levels:
    """One factor's levels."""

    def __init__(self, name: Any, levels: tuple[Any, ...]) -> None:
        self._name = name
        self._places = {level: place for place, level in enumerate(levels)}

    def codes(self, values: Any, unseen: Unseen) -> Array:
        """Return each value's position among the levels, or UNSEEN, or GAP."""
        import pandas as pd

        try:
            codes, distinct = pd.factorize(values)
        except TypeError:  # lists cannot be hashed
            raise ColumnFault(fault_of_type(self._name, values, "mixed")) from None
        self._refuse_rounded(np.asarray(distinct))
        levels = distinct.tolist()
        places = np.array([*(self._places.get(level, UNSEEN) for level in levels), GAP], np.intp)
        if UNSEEN in places:
            if not self._has_blank_level:
                places[:-1][is_blank(np.fromiter(levels, object))] = GAP
            self._check_new_levels([levels[i] for i in np.flatnonzero(places == UNSEEN)], unseen)
        return places[codes]  # pandas codes a gap as -1, the last

    def _refuse_rounded(self, distinct: Array) -> None:
        """Long codes that have passed through floats would match the wrong level, or none."""
        if distinct.dtype.kind != "f":
            return
        long = distinct[np.abs(distinct) >= 2.0 ** (np.finfo(distinct.dtype).nmant + 1)]
        for level in self._places if len(long) else ():
            if isinstance(level, int):
                rounded = distinct.dtype.type(level)
                if float(rounded) != level and rounded in long:
                    raise ColumnFault(
                        f"now holds floats, which have lost the last digits of codes such as "
                        f"{level}. pandas does that to integers beside a gap. Read the column "
                        "again, with dtype='Int64', or from records with dtype=object."
                    )

    def _check_new_levels(self, new_levels: list[Any], unseen: Unseen) -> None:
        """The text "1.0" is no new level beside "1" or 1. To ignore it would lose the column."""
        spellings = {level: spelling(level) for level in new_levels}
        known = self._by_spelling
        respelled = {level: known[each] for level, each in spellings.items() if each in known}
        retyped = [level for level in new_levels if _type_in_words(level) not in self._types]
        retyped += [new for new, old in respelled.items() if not _are_both_text(new, old)]
        column = f"X[{self._name!r}]"
        renaming = dict(islice(respelled.items(), _MOST_RENAMED))
        rename = f"`{column} = {column}.astype(object).replace({renaming})`"
        if retyped:
            raise ColumnFault(
                f"now holds {_type_in_words(retyped[0])}, such as {retyped[0]!r}, but the model "
                f"was fitted on levels of another type: {listing(self._places, 4)}. Read it as it "
                f"was read for the fit, or convert it with {rename if respelled else 'astype'}."
            )
        if respelled:
            raise ColumnFault(
                f"has known levels in another spelling: {listing(respelled, 4)} for "
                f"{listing(respelled.values(), 4)}. Read it as it was read for the fit, or spell "
                f"them as the model does, with {rename}. If they are new, give them other names."
            )
        if new_levels and unseen == "error":
            raise ColumnFault(
                f"has levels that the model was not fitted on: {listing(new_levels)}. Map them to "
                f"a known level ({listing(self._places)}), or predict with unseen='ignore'."
            )

    @cached_property
    def _has_blank_level(self) -> bool:
        """Only a model that was stored before blank text became a gap can have one."""
        return bool(is_blank(np.fromiter(self._places, object)).any())

    @cached_property
    def _types(self) -> set[str]:
        return set(map(_type_in_words, self._places))

    @cached_property
    def _by_spelling(self) -> dict[Any, Any]:
        """Each level by its `spelling`, and a long code also by that of the nearest float."""
        levels = {spelling(level): level for level in self._places}
        levels.pop("", None)  # a stored model's blank level
        for number, level in list(levels.items()):
            if isinstance(number, int) and abs(number) >= LONGEST_EXACT:
                levels[spelling(float(number))] = level
        return levels


def _are_both_text(first: Any, second: Any) -> bool:
    return isinstance(first, str) and isinstance(second, str)


def _type_in_words(level: Any) -> str:
    if isinstance(level, bool | np.bool_):
        return "booleans"
    if isinstance(level, Number):
        return "numbers"
    if isinstance(level, str):
        return "text"
    if hasattr(level, "tzinfo"):
        return "times without a zone" if level.tzinfo is None else "times with a zone"
    return f"values of type {type(level).__name__}"
