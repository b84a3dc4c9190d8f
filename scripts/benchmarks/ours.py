"""Measurements of the library. Each is made once, so that all tables show the same figure."""

import math
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

from .measure import duration
from .problems import stored
from .processes import checkout, library_process

Options = dict[str, Any]  # keyword arguments for the library


class Measurement(NamedTuple):
    seconds: float
    penalties: list[float]
    objectives: list[float]  # by the benchmark's own arithmetic, one for each penalty
    n_iter: int
    gap: float  # the largest `model.gap`
    is_converged: bool

    def __str__(self) -> str:
        return duration(self.seconds) + ", not converged" * (not self.is_converged)

    @property
    def proven(self) -> str:
        return "" if math.isnan(self.gap) else f"{self.gap:.0e}"


_MOST_TURNS = 7
_made: dict[str, Measurement] = {}


def measure(function: str, problem: str, options: Options, allowance: float) -> Measurement:
    """The allowance limits repeats, and never ends a run."""
    key = repr((function, problem, sorted(options.items())))
    if key not in _made:
        _made[key] = _measure(checkout(), function, problem, options, allowance)
    return _made[key]


def measure_in_turns(
    function: str, problem: str, options: Options, allowance: float, other: Path
) -> list[Measurement]:
    """Ours and another checkout's. They take turns, so that the machine's drift meets both."""
    end, request = time.monotonic() + allowance, (function, problem, options, 0.0)
    turns = [[_measure(folder, *request) for folder in (checkout(), other)]]
    while len(turns) < _MOST_TURNS and time.monotonic() + sum(m.seconds for m in turns[0]) < end:
        turns.append([_measure(folder, *request) for folder in (checkout(), other)])
    both = [
        runs[0]._replace(seconds=statistics.median(run.seconds for run in runs))
        for runs in zip(*turns, strict=True)
    ]
    _made[repr((function, problem, sorted(options.items())))] = both[0]
    return both


def _measure(
    folder: Path, function: str, problem: str, options: Options, allowance: float
) -> Measurement:
    request = function, stored(problem), options, allowance
    return Measurement(*library_process(folder).ask("measure", *request))


def ask(function: str, problem: str, options: Options) -> float:
    """The value of one of the other functions of `library`."""
    return library_process(checkout()).ask(function, stored(problem), options)
