"""`corpus`: races on tables that nobody here chose."""

import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd

import softmax_numba as sn

from .. import held_out, ours, tables
from ..cpu import Timing
from ..glmnet import glmnet
from ..objective import TARGET, objective
from ..problems import shape, standardised
from ..race import race, scikit_learn_solvers
from ..report import Job, Row, Table, duration, times, verdict
from ..settings import Settings
from ..sources import Dataset, Options

_STRIDE = 5  # every fifth table is raced
_RIDGE_LIMIT = 2.0  # seconds
_PATH_LIMIT = 6.0
_SEARCH_LIMIT = 10.0
_CLEAR_DIFFERENCE = 1.01  # the ratio of two losses on the rows left out
_N_PENALTIES = 50
_COLUMNS = [
    "race",
    "tables",
    "ours, typically",
    "the peer",
    "geometric mean",
    "lost on",
    "worst",
    "notes",
]


class Heat(NamedTuple):
    """One table's part in a race: the seconds of each side."""

    ours: float
    theirs: float
    note: str = ""
    counts: bool = True


def corpus(settings: Settings) -> list[Table]:
    races: dict[str, Callable[[Dataset], Heat]] = {
        "ridge, against scikit-learn's best": partial(_ridge_heat, settings),
        "lasso path, against glmnet": _path_heat,
        "ridge search, against `LogisticRegressionCV`": _ridge_search_heat,
        "lasso search, against `cv.glmnet`": _lasso_search_heat,
    }
    jobs = []
    if not settings.only:
        for label, run_heat in races.items():
            jobs.append(Job(label, partial(_race_row, label, run_heat, settings)))
    return [Table("Races", _COLUMNS, jobs)]


def _race_row(label: str, run_heat: Callable[[Dataset], Heat], settings: Settings) -> list[Row]:
    heats = {}
    for name, table, y in tables.draw(settings.quick)[::_STRIDE]:
        X = np.ascontiguousarray(pd.get_dummies(table), float)
        heat = run_heat((X, y))
        heats[name] = heat
        settings.detail(name, shape((X, y)), duration(heat.ours), duration(heat.theirs), heat.note)
    return [[label, *summary(heats)]]


def summary(heats: dict[str, Heat]) -> Row:
    """Return the cells that sum up a race. The heats that do not count appear only in the notes."""
    counted = {name: heat for name, heat in heats.items() if heat.counts}
    our_typical = geometric_mean(heat.ours for heat in counted.values())
    their_typical = geometric_mean(heat.theirs for heat in counted.values())
    ratios = pd.Series({name: heat.theirs / heat.ours for name, heat in counted.items()})
    is_lost = ratios < 1
    notes = Counter(heat.note for heat in heats.values() if heat.note)
    return [
        len(counted),
        duration(our_typical),
        duration(their_typical),
        verdict(their_typical / our_typical),
        f"{is_lost.sum()} ({is_lost.mean():.0%})",
        f"{times(ratios.min())}: {ratios.idxmin()}",
        "; ".join(f"{note} on {count}" for note, count in notes.most_common()),
    ]


def _ridge_heat(settings: Settings, data: Dataset) -> Heat:
    options = {"penalty": 1.0}
    fit = ours.fit(data, options)
    seconds = fit.timing.seconds
    if fit.gap > TARGET:
        return Heat(seconds, _RIDGE_LIMIT, "**we miss the gap** (left out)", counts=False)
    outcome = race(scikit_learn_solvers(data), data, options, fit.optimum, _RIDGE_LIMIT, settings)
    if outcome.failed:
        return Heat(seconds, _RIDGE_LIMIT, "a peer fails (left out)", counts=False)
    if outcome.winner is None:
        note = f"no peer gets there in {duration(_RIDGE_LIMIT)} (left out)"
        return Heat(seconds, _RIDGE_LIMIT, note, counts=False)
    return Heat(seconds, outcome.timing.seconds)


def _path_heat(data: Dataset) -> Heat:
    data = standardised(data)
    X, y = data
    # With centred columns, this is the least penalty at which every coefficient is zero.
    indicators = np.eye(y.max() + 1)[y]
    first_penalty = np.abs(X.T @ indicators).max()
    penalties = first_penalty * np.geomspace(1, 1e-3, _N_PENALTIES)

    theirs = glmnet(data, {"l1_ratio": 1}, penalties.tolist(), limit=_PATH_LIMIT)
    fit_path = partial(sn.fit_path, X, y, penalties=penalties, l1_ratio=1, progress=False)
    timing = ours.mean(fit_path, _PATH_LIMIT)
    if timing.is_cut_off or theirs.timing.is_cut_off:
        return _cut_off_heat(timing, theirs.timing)

    heat = partial(Heat, timing.seconds, theirs.timing.seconds)
    for index, their_objective in enumerate(theirs.objectives):
        model = timing.result.models[index]
        our_objective = objective(data, model.coef, model.intercept, penalties[index], l1_ratio=1)
        if our_objective > (1 + TARGET) * their_objective:
            return heat("**our objective is above glmnet's**")
    if len(theirs.penalties) < _N_PENALTIES:
        return heat("glmnet stops early")
    return heat()


def _ridge_search_heat(data: Dataset) -> Heat:
    rows = held_out.split(standardised(data))
    mine = held_out.our_search(rows, _SEARCH_LIMIT)
    theirs = held_out.their_search(rows, _SEARCH_LIMIT)
    if mine.loss is None or theirs.loss is None:
        return _cut_off_heat(mine.timing, theirs.timing)

    heat = partial(Heat, mine.timing.seconds, theirs.timing.seconds)
    if mine.loss > _CLEAR_DIFFERENCE * theirs.loss:
        return heat("our loss is higher")
    if theirs.loss > _CLEAR_DIFFERENCE * mine.loss:
        return heat("our loss is lower")
    return heat()


def _lasso_search_heat(data: Dataset) -> Heat:
    X, y = data
    options: Options = {"l1_ratio": 1, "standardize": True}
    folds = held_out.deal(y)
    fit_cv = partial(sn.fit_cv, X, y, folds=folds, progress=False, **options)
    mine = ours.mean(fit_cv, _SEARCH_LIMIT)
    try:
        theirs = glmnet(data, options, folds=folds.tolist(), limit=_SEARCH_LIMIT).timing
    except ChildProcessError as error:
        print(f"cv.glmnet failed: {error}", file=sys.stderr)
        return Heat(mine.seconds, _SEARCH_LIMIT, "the peer fails (left out)", counts=False)
    if mine.is_cut_off or theirs.is_cut_off:
        return _cut_off_heat(mine, theirs)
    return Heat(mine.seconds, theirs.seconds)


def _cut_off_heat(mine: Timing, theirs: Timing) -> Heat:
    """Return a heat in which a side was cut off, and so counts as having taken the limit."""
    heat = partial(Heat, mine.seconds, theirs.seconds)
    if mine.is_cut_off and theirs.is_cut_off:
        return heat("both are cut off (left out)", counts=False)
    return heat("we are cut off" if mine.is_cut_off else "the peer is cut off")
