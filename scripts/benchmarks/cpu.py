"""CPU time of work on one thread, which other processes on the machine hardly change."""

import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba.core.event import install_timer
from threadpoolctl import ThreadpoolController

from .measure import MOST_COMPILING

ENOUGH = 0.2  # seconds of repeats that steady a mean, as in glmnet.R
_POLL = 0.05


class _CutOff(BaseException):
    """Like Ctrl-C, it passes through any `except Exception`."""


@contextmanager
def one_thread() -> Iterator[None]:
    """Also silences warnings. Slow to enter, so it goes round the timed calls."""
    import sklearn.linear_model  # noqa: F401, as only loaded libraries are limited

    with ThreadpoolController().limit(limits=1), warnings.catch_warnings(action="ignore"):
        yield


def once(function: Callable[[], Any], limit: float) -> tuple[float, Any]:
    """Seconds and result, or `limit` and None. A run that compiled or loaded kernels is redone."""

    def check(*_: Any) -> None:
        if time.process_time() - start > limit:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise _CutOff

    compiling: list[float] = []
    result, seconds, start = None, limit, time.process_time()
    previous = signal.signal(signal.SIGALRM, check)
    with install_timer("numba:compiler_lock", compiling.append), suppress(_CutOff):
        try:
            # A timer on the CPU clock would coarsen that clock to the scheduler's tick.
            signal.setitimer(signal.ITIMER_REAL, _POLL, _POLL)
            result, seconds = function(), time.process_time() - start
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)
    if sum(compiling) > MOST_COMPILING * seconds:
        return once(function, limit)
    return (seconds, result) if seconds < limit else (limit, None)


def mean(function: Callable[[], Any], limit: float) -> tuple[float, Any]:
    """Like `once`, but a quick call is repeated, and its first run does not count."""
    first, result = once(function, limit)
    times: list[float] = []
    while result is not None and first + sum(times) < ENOUGH:
        times.append(once(function, limit)[0])
    return sum(times) / len(times) if times else first, result
