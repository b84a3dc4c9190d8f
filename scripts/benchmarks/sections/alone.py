"""`ours`: our side of the named problems, with no peer, to compare two versions of the library."""

from functools import partial

import softmax_numba as sn

from .. import cpu, held_out, ours
from ..cpu import Timing
from ..problems import load, standardised
from ..report import Job, Row, Table
from ..settings import LONGEST_CALL, Settings
from . import factors, lasso, paths, ridge, search

_COLUMNS = ["problem", "call", "time", "iterations", "objective", "proven gap"]
_SEARCH_COLUMNS = ["problem", "time", "loss on the rows left out"]


def alone(settings: Settings) -> list[Table]:
    jobs = []
    for name, penalty in ridge.choose_cases(ridge.CASES, settings):
        jobs.append(Job(name, partial(_ridge_row, name, penalty)))
    for name in factors.choose_problems(settings):
        for C in factors.CS:
            jobs.append(Job(name, partial(_ridge_row, name, factors.penalty_for(C))))
    for name in lasso.choose_problems(settings):
        jobs.append(Job(name, partial(_lasso_row, name)))
    for name in settings.choose(paths.TALL + paths.GENES, quick=["wine"]):
        jobs.append(Job(name, partial(_path_row, name, grouped=False)))
        jobs.append(Job(name, partial(_path_row, name, grouped=True)))
    searches = [Job(name, partial(_search_row, name)) for name in search.choose_problems(settings)]
    return [
        Table("Our fits alone", _COLUMNS, jobs),
        Table("Our searches alone", _SEARCH_COLUMNS, searches, last_row=cpu.geometric_means),
    ]


def _ridge_row(name: str, penalty: float) -> list[Row]:
    timing = ours.mean(partial(sn.fit, *load(name), penalty=penalty, progress=False))
    return [_row(name, f"ridge, penalty {penalty:g}", timing, [timing.result])]


def _lasso_row(name: str) -> list[Row]:
    data, options = lasso.prepare(name)
    timing = ours.mean(partial(sn.fit, *data, progress=False, **options))
    return [_row(name, f"lasso, penalty {options['penalty']:.3g}", timing, [timing.result])]


def _path_row(name: str, grouped: bool) -> list[Row]:
    X, y = standardised(load(name))
    timing = ours.mean(partial(sn.fit_path, X, y, l1_ratio=1, grouped=grouped, progress=False))
    call = "grouped path" if grouped else "lasso path"
    return [_row(name, call, timing, timing.result.models)]


def _search_row(name: str) -> list[Row]:
    return [[name, *held_out.our_search(search.prepare(name), LONGEST_CALL).cells()]]


def _row(name: str, call: str, timing: Timing, models: list[sn.Model]) -> Row:
    n_iter = sum(model.n_iter for model in models)
    return [name, call, timing, n_iter, f"{models[-1].objective:.9g}", ours.proven_gap(*models)]
