"""Measurements of the library. Each is made once, so that all tables show the same figure."""

from typing import Any, NamedTuple

from .measure import duration
from .problems import stored
from .processes import library_process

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
        return f"{self.gap:.0e}"


_made: dict[str, Measurement] = {}


def measure(function: str, problem: str, options: Options, allowance: float) -> Measurement:
    """The allowance limits repeats, and never ends a run."""
    key = repr((function, problem, sorted(options.items())))
    if key not in _made:
        request = function, stored(problem), options, allowance
        _made[key] = Measurement(*library_process().ask("measure", *request))
    return _made[key]


def ask(function: str, problem: str, options: Options) -> float:
    """The value of one of the other functions of `library`."""
    return library_process().ask(function, stored(problem), options)
