"""The library's own warnings and errors."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np

DROP_OR_FILL = "Drop that row or fill in the value."


class ConvergenceWarning(UserWarning):
    """The fit stopped before it reached the optimum."""


class SeparationWarning(UserWarning):
    """The classes are separated, so no maximum-likelihood estimate exists."""


class SeparationError(ValueError):
    """The classes are separated, so there are no estimates to draw inferences from."""


class RowError(ValueError):
    """A fault in one row. A caller that has left rows out can give it the user's own number."""

    def __init__(
        self, before: str, row: SupportsIndex, after: str, remedy: str, is_gap: bool = False
    ) -> None:
        """The message is `before`, the row, `after` and a full stop, and then the remedy."""
        super().__init__(f"{before} {row}{after}. {remedy}")
        self.row = int(row)
        self.remedy = remedy
        self.is_gap = is_gap
        self._around = before, after

    def restated(self, row: SupportsIndex, remedy: str) -> "RowError":
        """The same fault, with another number for the row and another remedy."""
        before, after = self._around
        return RowError(before, row, after, remedy, self.is_gap)

    def __reduce__(self) -> tuple[Any, ...]:  # a Dask worker sends its errors as pickles
        before, after = self._around
        return RowError, (before, self.row, after, self.remedy, self.is_gap)


def listing(values: Iterable[Any], most: int = 8) -> str:
    """The first few values, for a message."""
    shown = [repr(v.item() if isinstance(v, np.generic) else v) for v in values]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the line that called the library."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("softmax_numba."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
