"""`search`: choosing a ridge's penalty by cross-validation, against scikit-learn."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegressionCV

import softmax_numba as sn

from .. import cpu, ours
from ..problems import load
from ..report import Job, Row, Table
from ..settings import Settings

_PENALTIES = np.geomspace(1e4, 1e-4, 10)  # LogisticRegressionCV's default grid


def search(settings: Settings) -> list[Table]:
    names = settings.choose(["letter-standardised", "letter"], quick=["wine"])
    columns = ["problem", "ours", "`LogisticRegressionCV` at its defaults", "ratio"]
    jobs = [Job(name, partial(_row, name, settings)) for name in names]
    return [Table("Choosing the penalty", columns, jobs)]


def _row(name: str, settings: Settings) -> list[Row]:
    X, y = load(name)
    mine = ours.mean(partial(sn.fit_cv, X, y, penalties=_PENALTIES, progress=False))
    estimator = LogisticRegressionCV(scoring="neg_log_loss")
    theirs = cpu.mean(partial(estimator.fit, X, y), settings.peer_limit(mine.seconds))
    return [[name, mine, theirs, cpu.ratio(mine, theirs)]]
