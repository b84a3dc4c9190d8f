"""`ridge` and `shapes`: the time to the optimum of a ridge fit, against scikit-learn."""

from functools import partial
from typing import NamedTuple

from scipy import sparse

import softmax_numba as sn

from .. import cpu, ours
from ..problems import load, shape
from ..race import race, scikit_learn_solvers
from ..report import SHAPE, Job, Row, Table, megabytes
from ..settings import Settings

_COLUMNS = ["problem", SHAPE, "ours", "memory", "proven gap", "fastest peer", "ratio"]


class Case(NamedTuple):
    problem: str
    penalty: float = 1.0

    def __str__(self) -> str:
        if self.penalty == 1:
            return self.problem
        return f"{self.problem}, penalty {self.penalty:g}"


_DENSE = [
    Case("dna"),
    Case("satellite"),
    Case("letter-standardised"),
    Case("letter"),
    Case("shuttle"),
    Case("probe-float32"),
    Case("fashion"),
]
_TEXT = [
    Case("words-2"),
    Case("words-8"),
    Case("words-8", penalty=0.1),
    Case("characters-2"),
    Case("characters-8"),
    Case("wordnet"),
]
_GENES = [Case("ALL"), Case("NCI60")]
_SMALL = [Case(name) for name in ("iris", "wine", "glass", "cancer", "vehicle", "vowel")]
_SHAPES = [
    Case(name) for name in ("two-classes", "imbalanced", "many-classes", "wide", "tall", "square")
]
CASES = _DENSE + _TEXT + _GENES + _SMALL + _SHAPES


def choose_cases(cases: list[Case], settings: Settings) -> list[Case]:
    names = settings.choose([case.problem for case in cases], quick=["iris", "wine"])
    return [case for case in cases if case.problem in names]


def ridge(settings: Settings) -> list[Table]:
    return [
        _table("Dense data", _DENSE, settings),
        _table("Text", _TEXT, settings)._replace(last_row=cpu.geometric_means),
        _table("Genes", _GENES, settings),
        _table("Small data", _SMALL, settings),
    ]


def shapes(settings: Settings) -> list[Table]:
    return [_table("Other shapes", _SHAPES, settings)]


def _table(title: str, cases: list[Case], settings: Settings) -> Table:
    jobs = []
    for case in choose_cases(cases, settings):
        jobs.append(Job(str(case), partial(_race_row, case, settings)))
    return Table(title, _COLUMNS, jobs)


def _race_row(case: Case, settings: Settings) -> list[Row]:
    data = load(case.problem)
    options = {"penalty": case.penalty}
    fit = ours.fit(data, options)
    peak = ours.peak_bytes(partial(sn.fit, *data, penalty=case.penalty, progress=False))

    peers = [*scikit_learn_solvers(data), "sag"]
    X, y = data
    if sparse.issparse(X) and y.max() == 1:  # it has no softmax of more classes
        peers.insert(0, "liblinear")
    limit = settings.peer_limit(fit.timing.seconds)
    outcome = race(peers, data, options, fit.optimum, limit, settings)
    row = [
        str(case),
        shape(data),
        fit.timing,
        megabytes(peak),
        ours.proven_gap(fit.timing.result),
        outcome,
        fit.ratio(outcome.timing),
    ]
    return [row]
