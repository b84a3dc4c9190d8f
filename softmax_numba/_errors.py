"""The library's own warnings and errors, and the check that a job fits in memory."""

import os
import sys
import warnings
from functools import cache


class ConvergenceWarning(UserWarning):
    """The fit stopped before it reached the optimum."""


class SeparationWarning(UserWarning):
    """The classes are separated, so no maximum-likelihood estimate exists."""


class SeparationError(ValueError):
    """The classes are separated, so there are no estimates to draw inferences from."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the line that called the library."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("softmax_numba."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@cache
def _memory() -> float:
    if not hasattr(os, "sysconf"):  # Windows, where a large allocation fails by itself
        return float("inf")
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    if n_bytes > _memory():
        raise ValueError(
            f"{job} needs about {n_bytes / 1e9:,.0f} GB of memory, and this machine has "
            f"{_memory() / 1e9:,.0f} GB. {remedy}"
        )
