"""The same calls in this checkout of the library and in another."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import ours
from .lasso import SEARCH
from .measure import row, verdict
from .plan import Job, Settings, Table
from .problems import SMALL, shape


class Call(NamedTuple):
    problem: str
    weight: float
    label: str = "ridge"
    options: ours.Options = {"penalty": 1.0}  # noqa: RUF012, as nothing changes it
    function: str = "fit"


_MEDIUM = ["dna", "satellite", "letter-standardised", "letter", "shuttle", "ALL", "NCI60"]
_CALLS = [
    *(Call(name, 7) for name in SMALL),
    *(Call(name, 7) for name in _MEDIUM),
    Call("fashion", 26),
    Call("wordnet", 11),
    Call("glosses", 9),
    Call("glosses-hypernyms", 15),
    Call("glosses-hypernyms", 45, "ridge, penalty 0.1", {"penalty": 0.1}),
    Call("ALL", 20, "ridge `fit_cv`, 10 penalties", SEARCH, "fit_cv"),
    Call("wordnet", 90, "lasso", {"penalty": 1.0, "l1_ratio": 1}),
]


def baseline(settings: Settings) -> list[Table]:
    if not (folder := settings.baseline):
        return []
    names = settings.choose([call.problem for call in _CALLS], quick=["iris", "wine"])
    jobs = [
        Job(c.problem, c.weight, partial(_run, c, folder)) for c in _CALLS if c.problem in names
    ]
    columns = ["problem", "rows x columns, classes", "call", "ours", "iterations", "proven gap"]
    columns += ["baseline", "its iterations", "its objective less ours", "ratio"]
    return [Table("Against the baseline", columns, jobs)]


def _run(call: Call, folder: Path, allowance: float) -> None:
    new, old = ours.measure_in_turns(call.function, call.problem, call.options, allowance, folder)
    excess = f"{old.objectives[0] / new.objectives[0] - 1:.0e}"
    if old.penalties != new.penalties:
        excess = "another penalty"
    cells = new, new.n_iter, new.proven, old, old.n_iter, excess
    row(call.problem, shape(call.problem), call.label, *cells, verdict(old.seconds / new.seconds))
