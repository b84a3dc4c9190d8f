"""CPU time of a call, which other processes on the machine hardly change."""

import gc
import math
import signal
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from .report import Row, duration, times, verdict

ENOUGH = 0.2  # seconds of repeats that steady a mean, as in glmnet.R
_POLL = 0.05  # seconds between looks at the clock

Call = Callable[[], Any]


class Timing(NamedTuple):
    seconds: float  # the limit, if the call was cut off
    result: Any = None
    is_cut_off: bool = False

    def __str__(self) -> str:
        if self.is_cut_off:
            return f"> {duration(self.seconds)}"
        return duration(self.seconds)


class _CutOff(BaseException):
    """Like Ctrl-C, it passes through any `except Exception`."""


def once(call: Call, limit: float = math.inf) -> Timing:
    """Time one run. It is cut off at `limit`, or as soon afterwards as it comes back to Python."""

    def check_clock(*_: Any) -> None:
        if time.process_time() - start > limit:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise _CutOff

    previous_handler = signal.signal(signal.SIGALRM, check_clock)
    gc.disable()  # as `timeit` does: a collection of others' objects can outlast a small fit
    start = time.process_time()
    try:
        try:
            # A timer on the CPU clock would coarsen that clock to the scheduler's tick.
            signal.setitimer(signal.ITIMER_REAL, _POLL, _POLL)
            result = call()
            seconds = time.process_time() - start
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _CutOff:
        return Timing(limit, is_cut_off=True)
    finally:
        gc.enable()
        signal.signal(signal.SIGALRM, previous_handler)
    if seconds > limit:
        return Timing(limit, is_cut_off=True)
    return Timing(seconds, result)


def steadied(first: Timing, call: Call) -> Timing:
    """Return `first`, or if that run was too quick to trust, the mean of some more."""
    if first.is_cut_off or first.seconds >= ENOUGH:
        return first
    repeats: list[float] = []
    while first.seconds + sum(repeats) < ENOUGH:
        repeats.append(once(call).seconds)
    return Timing(statistics.mean(repeats), first.result)


def mean(call: Call, limit: float = math.inf) -> Timing:
    return steadied(once(call, limit), call)


class Ratio(NamedTuple):
    """Prints as their time over ours. That is only a bound if either was cut off."""

    ours: Timing
    theirs: Timing

    def __str__(self) -> str:
        quotient = self.theirs.seconds / self.ours.seconds
        if self.ours.is_cut_off and self.theirs.is_cut_off:
            return "both are cut off"
        if self.ours.is_cut_off:
            return f"< {verdict(quotient)}"
        if self.theirs.is_cut_off:
            return f"> {times(quotient)}"
        return verdict(quotient)


def geometric_means(rows: list[Row]) -> Row:
    """Return a row with the mean of each column that has a time, or a ratio, in every row."""
    means: list[object] = ["geometric mean"]
    columns: list[Sequence[Any]] = list(zip_longest(*rows))
    for cells in columns[1:]:
        if all(isinstance(cell, Timing) for cell in cells):
            means.append(_typical(cells))
        elif all(isinstance(cell, Ratio) for cell in cells):
            ours, theirs = zip(*cells, strict=True)
            means.append(Ratio(_typical(ours), _typical(theirs)))
        else:
            means.append("")
    return means


def _typical(timings: Sequence[Timing]) -> Timing:
    seconds = statistics.geometric_mean(timing.seconds for timing in timings)
    return Timing(seconds, is_cut_off=any(timing.is_cut_off for timing in timings))
