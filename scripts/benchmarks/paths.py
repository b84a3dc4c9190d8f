"""Paths and their cross-validation, against glmnet and adelie."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from . import ours
from .measure import SCORING, duration, row, verdict
from .ours import Measurement, Options
from .plan import Job, Settings, Table
from .problems import load, stored
from .processes import peer_process
from .sources import Dataset

_PENALTIES: dict[str, Options] = {
    "lasso": {"l1_ratio": 1, "grouped": False},
    "elastic net": {"l1_ratio": 0.5, "grouped": False},
    "grouped": {"l1_ratio": 1, "grouped": True},
}
_COLUMNS = ["problem", "penalty", "ours", "proven gap", "peer", "its time"]
_COLUMNS += ["ours above it", "it above ours", "ratio"]
_N_FOLDS = 5
_CLEAR_LEAD = 8  # a peer is never stopped before it has had this many times our time


class PeerPath(NamedTuple):
    seconds: float
    penalties: list[float]
    objectives: list[float]


def paths(settings: Settings) -> list[Table]:
    peers = [("lasso", "glmnet", 7), ("grouped", "glmnet", 6), ("grouped", "adelie", 5)]
    jobs = [
        Job(name, 1 if name == "wine" else weight, partial(_tall, name, kind, peer, settings))
        for kind, peer, weight in peers
        for name in settings.choose(["wine", "dna", "satellite", "letter"], quick=["wine"])
    ]
    return [Table("Paths", _COLUMNS, jobs)]


def genes(settings: Settings) -> list[Table]:
    names = settings.choose(["ALL", "NCI60"], quick=["wine"])
    return [
        Table(
            title,
            _COLUMNS,
            [
                Job(name, weight, partial(_wide, function, name, kind, settings))
                for name in names
                for kind in _PENALTIES
            ],
        )
        for function, title, weight in (
            ("fit_path", "Paths on genes", 2),
            ("fit_cv", "Cross-validation on genes", 6),
        )
    ]


def _tall(name: str, kind: str, peer: str, settings: Settings, allowance: float) -> None:
    problem, options = f"{name}-standardised", _PENALTIES[kind]
    path = ours.measure("fit_path", problem, options, allowance / 3)
    limit = min(settings.limit, max(allowance, _CLEAR_LEAD * path.seconds))
    try:
        if peer == "glmnet":
            theirs = glmnet("fit_path", load(problem), options, path.penalties, limit, settings)
        else:
            request = "grouped_path", stored(problem), path.penalties
            seconds, values = peer_process(peer, settings).ask(*request, timeout=limit + SCORING)
            theirs = PeerPath(seconds, path.penalties[: len(values)], values)
    except TimeoutError:
        bound = verdict(limit / path.seconds, np.inf)
        row(name, kind, path, path.proven, peer, f"> {duration(limit)}", "", "", bound)
    else:
        _compare(name, kind, path, peer, theirs)


_own_paths: dict[tuple[str, str], PeerPath] = {}


def _wide(function: str, name: str, kind: str, settings: Settings, allowance: float) -> None:
    problem, options = f"{name}-standardised", _PENALTIES[kind]
    if (name, kind) not in _own_paths:
        _own_paths[name, kind] = glmnet("fit_path", load(problem), options, [], None, settings)
    theirs = _own_paths[name, kind]
    options = options | {"penalties": theirs.penalties}
    label = f"{kind}, {len(theirs.penalties)} fits"
    if function == "fit_cv":
        options["folds"] = _folds(problem)
        theirs = glmnet(function, load(problem), options, theirs.penalties, None, settings)
    _compare(name, label, ours.measure(function, problem, options, allowance / 2), "glmnet", theirs)


def _folds(problem: str) -> list[int]:
    """Each class's rows are dealt out in turn."""
    places = np.argsort(np.argsort(load(problem)[1], kind="stable"))
    return (places % _N_FOLDS).tolist()


def glmnet(
    function: str,
    data: Dataset,
    options: Options,
    penalties: list[float],
    limit: float | None,
    settings: Settings,
) -> PeerPath:
    (X, y), process = data, peer_process("glmnet", settings)
    arrays = {"X": X.T, "y": y, "penalties": penalties, "folds": options.get("folds", [])}
    with TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.ascontiguousarray(values, float).tofile(Path(folder, name))
        request = function, folder, options["l1_ratio"], options["grouped"]
        return PeerPath(*process.ask(*request, timeout=limit and limit + SCORING, is_cpu=True))


def _compare(name: str, kind: str, mine: Measurement, peer: str, theirs: PeerPath) -> None:
    """The objectives are compared at each penalty where both have a fit."""
    i, j = np.nonzero(np.isclose(np.c_[mine.penalties], theirs.penalties, rtol=1e-9, atol=0))
    excess = np.array(theirs.objectives)[j] / np.array(mine.objectives)[i] - 1
    above = [f"{most:.0e}" if most > 0 else "never" for most in (-excess.min(), excess.max())]
    time = duration(theirs.seconds)
    if len(theirs.penalties) < len(mine.penalties):
        time += f", stops at {len(theirs.penalties)} fits"
    row(name, kind, mine, mine.proven, peer, time, *above, verdict(theirs.seconds / mine.seconds))
