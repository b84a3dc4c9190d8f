"""`factors`: two classes and large factors, against scikit-learn."""

import warnings
from functools import partial
from typing import Any

from sklearn import linear_model

import softmax_numba.sklearn

from .. import cpu, factor_tables, ours
from ..problems import load, shape
from ..race import race
from ..report import SHAPE, Job, Row, Table
from ..settings import LONGEST_CALL, Settings
from ..sources import Dataset

CS = [0.1, 1, 10]
_PEERS = ["liblinear", "newton-cg", "lbfgs"]


def penalty_for(C: float) -> float:
    """Return our penalty for scikit-learn's C. It has one row w, where we have -w / 2 and w / 2."""
    return 2 / C


def choose_problems(settings: Settings) -> list[str]:
    return settings.choose(factor_tables.REAL, quick=[factor_tables.STAND_IN])


def factors(settings: Settings) -> list[Table]:
    names = choose_problems(settings)
    return [
        Table(
            "One fit with large factors",
            ["table", SHAPE, "C", "ours", "proven gap", "fastest peer", "ratio"],
            [Job(name, partial(_race_rows, name, settings)) for name in names],
            last_row=cpu.geometric_means,
        ),
        Table(
            "A search for C",
            ["table", "ours", "our warnings", "scikit-learn", "its warnings", "ratio"],
            [Job(name, partial(_search_row, name)) for name in names],
            last_row=cpu.geometric_means,
        ),
    ]


def _race_rows(name: str, settings: Settings) -> list[Row]:
    data = load(name)
    rows: list[Row] = []
    for C in CS:
        options = {"penalty": penalty_for(C)}
        fit = ours.fit(data, options)
        limit = settings.peer_limit(fit.timing.seconds)
        outcome = race(_PEERS, data, options, fit.optimum, limit, settings)
        gap = ours.proven_gap(fit.timing.result)
        rows.append([name, shape(data), C, fit.timing, gap, outcome, fit.ratio(outcome.timing)])
    return rows


def _search_row(name: str) -> list[Row]:
    data = load(name)
    our_search = partial(_count_warnings, softmax_numba.sklearn.LogisticRegressionCV, data)
    their_search = partial(_count_warnings, linear_model.LogisticRegressionCV, data)
    mine = ours.mean(our_search, LONGEST_CALL)
    theirs = cpu.mean(their_search, LONGEST_CALL)
    row: list[object] = [name]
    for timing in (mine, theirs):
        n_warnings = "" if timing.is_cut_off else timing.result
        row += [timing, n_warnings]
    row.append(cpu.Ratio(mine, theirs))
    return [row]


def _count_warnings(search_class: Any, data: Dataset) -> int:
    """Fit a `LogisticRegressionCV`, and count its warnings."""
    search = search_class(scoring="neg_log_loss", max_iter=1000)
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.simplefilter("ignore", FutureWarning)  # about defaults, and not about this fit
        search.fit(*data)
    return len(caught)
