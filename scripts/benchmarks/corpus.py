"""Races on tables that nobody here chose, on one thread."""

import math
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd

import softmax_numba as sn

from . import cpu, peers, tables
from .measure import TARGET, duration, objective, row, times, verdict
from .paths import glmnet
from .plan import Job, Settings, Table
from .ridge import MOST_FOR_CHOLESKY
from .sources import Dataset

_STRIDE = 5
_RIDGE_LIMIT, _PATH_LIMIT = 2.0, 6.0  # seconds
_SOLVERS = ["newton-cholesky", "newton-cg", "lbfgs"]
_TOLERANCES = [10.0**-exponent for exponent in range(1, 13)]
_COLUMNS = ["race", "tables", "ours, typically", "the peer", "geometric mean", "lost on"]
_COLUMNS += ["worst", "notes"]


class Heat(NamedTuple):
    """One table's part in a race."""

    ours: float
    theirs: float
    note: str = ""
    counts: bool = True


def corpus(settings: Settings) -> list[Table]:
    if settings.only:
        return []
    races: list[tuple[str, float, Callable[[Dataset], Heat]]] = [
        ("ridge, against scikit-learn's best", 60, ridge_heat),
        ("lasso path, against glmnet", 130, partial(path_heat, settings=settings)),
    ]
    jobs = [Job(name, weight, partial(_race, name, heat, settings)) for name, weight, heat in races]
    return [Table("Races", _COLUMNS, jobs)]


def _race(label: str, run: Callable[[Dataset], Heat], settings: Settings, allowance: float) -> None:
    heats = {}
    with cpu.one_thread():
        for name, table, y in tables.draw(settings.quick)[::_STRIDE]:
            X = np.ascontiguousarray(pd.get_dummies(table), float)
            heats[name] = heat = run((X, y))
            settings.detail(name, X.shape, y.max() + 1, *map(duration, heat[:2]), heat.note)
    row(label, *summary(heats))


def summary(heats: dict[str, Heat]) -> list[object]:
    notes = pd.Series([heat.note for heat in heats.values() if heat.note]).value_counts()
    counted = {name: heat for name, heat in heats.items() if heat.counts}
    ratios = pd.Series({name: heat.theirs / heat.ours for name, heat in counted.items()})
    ours, theirs = map(geometric_mean, zip(*(heat[:2] for heat in counted.values()), strict=True))
    return [
        len(counted),
        duration(ours),
        duration(theirs),
        verdict(theirs / ours),
        f"{(ratios < 1).sum()} ({(ratios < 1).mean():.0%})",
        f"{times(ratios.min())}: {ratios.idxmin()}",
        "; ".join(f"{note} on {count}" for note, count in notes.items()),
    ]


def ridge_heat(data: Dataset) -> Heat:
    (X, y), best = data, _RIDGE_LIMIT
    seconds, model = cpu.mean(partial(sn.fit, X, y, n_threads=1), math.inf)
    exact = sn.fit(X, y, tol=1e-11, init=model, n_threads=1)
    goal = (1 + TARGET) * objective(data, exact.coef, exact.intercept)
    if objective(data, model.coef, model.intercept) > goal:
        return Heat(seconds, best, "**we miss the gap** (left out)", False)
    for solver in _SOLVERS[int(X.shape[1] * (y.max() + 1) > MOST_FOR_CHOLESKY) :]:
        best = _at_loosest_tolerance(solver, data, goal, best)
    if best == _RIDGE_LIMIT:
        return Heat(seconds, best, f"no peer gets there in {duration(best)} (left out)", False)
    return Heat(seconds, best)


def _at_loosest_tolerance(solver: str, data: Dataset, goal: float, best: float) -> float:
    """The solver's time to `goal`, or `best` if that is less."""
    for tol in _TOLERANCES:
        model = peers.estimator(solver, data, {"penalty": 1.0}, {"tol": tol, "max_iter": 10**6}, 1)
        # A single run is noisy, so it has some grace.
        if cpu.once(fit := partial(model.fit, *data), min(2 * best, _RIDGE_LIMIT))[1] is None:
            break
        if objective(data, *peers.coefficients(solver, model)) <= goal:
            return min(best, cpu.mean(fit, _RIDGE_LIMIT)[0])
    return best


def path_heat(data: Dataset, settings: Settings) -> Heat:
    X, y = data = (data[0] - data[0].mean(axis=0)) / data[0].std(axis=0), data[1]
    penalties = np.abs(X.T @ np.eye(y.max() + 1)[y]).max() * np.geomspace(1, 1e-3, 50)
    options = {"l1_ratio": 1, "grouped": False}
    try:
        theirs = glmnet("fit_path", data, options, penalties.tolist(), _PATH_LIMIT, settings)
    except TimeoutError:
        theirs = None
    fit = partial(sn.fit_path, X, y, penalties=penalties, l1_ratio=1, n_threads=1, progress=False)
    seconds, path = cpu.mean(fit, _PATH_LIMIT)
    if theirs is None or theirs.seconds > _PATH_LIMIT:
        note = "glmnet is cut off" if path else "both are cut off (left out)"
        return Heat(seconds, _PATH_LIMIT, note, bool(path))
    if path is None:
        return Heat(seconds, theirs.seconds, "we are cut off")
    for model, penalty, value in zip(path.models, penalties, theirs.objectives, strict=False):
        if objective(data, model.coef, model.intercept, penalty, 1) > (1 + TARGET) * value:
            return Heat(seconds, theirs.seconds, "**our objective is above glmnet's**")
    return Heat(seconds, theirs.seconds, "glmnet stops early" * (len(theirs.penalties) < 50))
