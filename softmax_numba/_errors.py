"""The library's own warnings and errors, and the check that a job fits in memory."""

import math
import os
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


class ConvergenceWarning(UserWarning):
    """The fit stopped before it reached the optimum."""


class SeparationWarning(UserWarning):
    """The classes are separated, so no maximum-likelihood estimate exists."""


class SeparationError(ValueError):
    """The classes are separated, so there are no estimates to draw inferences from."""


def listing(values: Iterable[Any], most: int = 8) -> str:
    """The first few values, for a message."""
    shown = [repr(v.item() if isinstance(v, np.generic) else v) for v in values]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the line that called the library."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("softmax_numba."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@cache
def _memory() -> float:
    """The least of the machine's memory, the container's limit and the address space's."""
    if sys.platform == "win32":  # where a large allocation fails by itself
        return math.inf
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(file).read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    if n_bytes > _memory():
        raise ValueError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and this process may use "
            f"{_memory() / 1e9:,.1f} GB. {remedy}"
        )
