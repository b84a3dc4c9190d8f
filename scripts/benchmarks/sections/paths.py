"""`paths` and `genes`: paths and their cross-validation, against glmnet."""

from functools import partial
from typing import NamedTuple

import numpy as np

import softmax_numba as sn

from .. import cpu, held_out, ours
from ..cpu import Timing
from ..glmnet import PeerPath, glmnet
from ..objective import objective
from ..problems import load, standardised
from ..report import Job, Row, Table
from ..settings import Settings
from ..sources import Dataset, Missing, Options

_KINDS: dict[str, Options] = {
    "lasso": {"l1_ratio": 1, "grouped": False},
    "elastic net": {"l1_ratio": 0.5, "grouped": False},
    "grouped": {"l1_ratio": 1, "grouped": True},
}
_COLUMNS = [
    "problem",
    "penalty",
    "ours",
    "proven gap",
    "peer",
    "its time",
    "ours above it",
    "it above ours",
    "ratio",
]
TALL = ["wine", "dna", "satellite", "letter"]
GENES = ["ALL", "NCI60"]


class OurPath(NamedTuple):
    timing: Timing
    penalties: list[float]
    objectives: list[float]
    proven_gap: str


def paths(settings: Settings) -> list[Table]:
    jobs = []
    for kind in ("lasso", "grouped"):
        for name in settings.choose(TALL, quick=["wine"]):
            jobs.append(Job(name, partial(_tall_rows, name, kind, settings)))
    return [Table("Paths", _COLUMNS, jobs)]


def genes(settings: Settings) -> list[Table]:
    path_jobs = []
    cv_jobs = []
    for name in settings.choose(GENES, quick=["wine"]):
        for kind in _KINDS:
            path_jobs.append(Job(name, partial(_gene_path_row, name, kind)))
            cv_jobs.append(Job(name, partial(_gene_cv_row, name, kind)))
    return [
        Table("Paths on genes", _COLUMNS, path_jobs),
        Table("Cross-validation on genes", _COLUMNS, cv_jobs),
    ]


def _tall_rows(name: str, kind: str, settings: Settings) -> list[Row]:
    """Compare paths at our penalties."""
    data = standardised(load(name))
    options = _KINDS[kind]
    timing = ours.mean(partial(sn.fit_path, *data, progress=False, **options))
    mine = _scored(timing, timing.result, data, options)

    limit = settings.peer_limit(timing.seconds)
    try:
        theirs = glmnet(data, options, mine.penalties, limit=limit)
    except Missing as error:
        return [[name, kind, mine.timing, mine.proven_gap, "glmnet", f"missing: {error}"]]
    return [[name, kind, *_comparison(mine, theirs)]]


def _gene_path_row(name: str, kind: str) -> list[Row]:
    """Compare paths at glmnet's own penalties."""
    data = standardised(load(name))
    options = _KINDS[kind]
    theirs = glmnet(data, options)
    penalties = theirs.penalties
    timing = ours.mean(partial(sn.fit_path, *data, penalties=penalties, progress=False, **options))
    mine = _scored(timing, timing.result, data, options)
    return [[name, f"{kind}, {len(penalties)} fits", *_comparison(mine, theirs)]]


def _gene_cv_row(name: str, kind: str) -> list[Row]:
    """Compare cross-validations at glmnet's own penalties, on the same folds."""
    X, y = standardised(load(name))
    options = _KINDS[kind]
    penalties = glmnet((X, y), options).penalties
    folds = held_out.deal(y)

    theirs = glmnet((X, y), options, penalties, folds.tolist())
    fit_cv = partial(sn.fit_cv, X, y, penalties=penalties, folds=folds, progress=False, **options)
    timing = ours.mean(fit_cv)
    mine = _scored(timing, timing.result.path, (X, y), options)
    return [[name, f"{kind}, {len(penalties)} fits", *_comparison(mine, theirs)]]


def _scored(timing: Timing, path: sn.Path, data: Dataset, options: Options) -> OurPath:
    penalties = [float(penalty) for penalty in path.penalties]
    objectives = []
    for model, penalty in zip(path.models, penalties, strict=True):
        objectives.append(objective(data, model.coef, model.intercept, penalty, **options))
    return OurPath(timing, penalties, objectives, ours.proven_gap(*path.models))


def _comparison(mine: OurPath, theirs: PeerPath) -> Row:
    """Return the cells that compare two paths, which start from the same penalty."""
    their_time = str(theirs.timing)
    ours_above = ""
    theirs_above = ""
    if not theirs.timing.is_cut_off:
        n_shared = min(len(mine.penalties), len(theirs.penalties))
        np.testing.assert_allclose(theirs.penalties[:n_shared], mine.penalties[:n_shared])
        excess = np.divide(theirs.objectives[:n_shared], mine.objectives[:n_shared]) - 1
        ours_above = _amount(-excess.min())
        theirs_above = _amount(excess.max())
        if n_shared < len(mine.penalties):
            their_time += f", stops at {n_shared} fits"
    ratio = cpu.Ratio(mine.timing, theirs.timing)
    return [mine.timing, mine.proven_gap, "glmnet", their_time, ours_above, theirs_above, ratio]


def _amount(excess: float) -> str:
    return f"{excess:.0e}" if excess > 0 else "never"
