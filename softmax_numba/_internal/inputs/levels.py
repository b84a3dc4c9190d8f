"""Matches the values in a factor's column with the levels that a model was fitted on."""

from numbers import Number
from typing import Any

import numpy as np

from ..errors import listing
from ..lazy import cached_property
from ..types import Array, Unseen

UNSEEN = -1  # the code of a level that the model was not fitted on
GAP = -2  # the code of a missing value


class Levels:
    """One factor's levels."""

    def __init__(self, name: Any, levels: tuple[Any, ...]) -> None:
        self._name = name
        self._places = {level: place for place, level in enumerate(levels)}

    def codes(self, values: Any, unseen: Unseen) -> Array:
        """Return each value's position among the levels, or UNSEEN, or GAP."""
        import pandas as pd

        codes, distinct = pd.factorize(values)
        places = [self._places.get(level, UNSEEN) for level in distinct.tolist()]
        if UNSEEN in places:
            self._check_new_levels(distinct[np.equal(places, UNSEEN)].tolist(), unseen)
        return np.array([*places, GAP], np.intp)[codes]  # pandas codes a gap as -1, the last

    def _check_new_levels(self, new_levels: list[Any], unseen: Unseen) -> None:
        for level in new_levels:
            if self._has_changed_type(level):
                raise ValueError(
                    f"Column {self._name!r} now holds {_type_in_words(level)}, such as {level!r}, "
                    "but the model was fitted on levels of another type: "
                    f"{listing(self._places, 4)}. Convert it with astype."
                )
        if unseen == "error":
            raise ValueError(
                f"Column {self._name!r} has levels that the model was not fitted on: "
                f"{listing(new_levels)}. Map them to a known level "
                f"({listing(self._places)}), or predict with unseen='ignore'."
            )

    def _has_changed_type(self, level: Any) -> bool:
        """The text "1" is no new level beside the number 1. To ignore it would lose the column."""
        if _type_in_words(level) not in self._types:
            return True
        could_be_confused = len(self._types) > 1 or isinstance(level, float)
        return could_be_confused and _spelling(level) in self._spellings

    @cached_property
    def _types(self) -> set[str]:
        return set(map(_type_in_words, self._places))

    @cached_property
    def _spellings(self) -> set[str]:
        return set(map(_spelling, self._places))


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


def _spelling(level: Any) -> str:
    """The same text for 1, 1.0 and "1", and for 0.1 in single and double precision."""
    if not isinstance(level, float):
        return str(level)
    return str(int(level)) if level.is_integer() else str(np.float32(level))
