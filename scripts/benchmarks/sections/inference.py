"""`infer`: an unpenalised fit with standard errors, against statsmodels."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import softmax_numba as sn

from .. import cpu, ours
from ..problems import load
from ..report import Job, Row, Table
from ..settings import Settings
from ..sources import python_module, r_table


class Estimate(NamedTuple):
    loglik: float
    standard_errors: Any

    def __str__(self) -> str:
        text = f"{self.loglik:.6f}"
        if not np.isfinite(self.standard_errors).all():
            text += ", errors not finite"
        return text


class Study(NamedTuple):
    table: pd.DataFrame
    response: str
    formula: str  # its right side


def inference(settings: Settings) -> list[Table]:
    problems = settings.choose(["satellite", "letter"], quick=["synthetic"])
    studies = settings.choose(["anes96", "BEPS"], quick=["anes96"])
    return [
        Table(
            "Fit and standard errors",
            ["problem", "ours", "log-likelihood", "statsmodels", "its log-likelihood", "ratio"],
            [Job(name, partial(_array_row, name)) for name in problems],
        ),
        Table(
            "A formula and its effects",
            ["study", "rows", "ours", "statsmodels", "ratio"],
            [Job(name, partial(_study_rows, name)) for name in studies],
        ),
    ]


def _array_row(name: str) -> list[Row]:
    statsmodels = python_module("statsmodels.api")
    X, y = load(name)

    def our_estimate() -> Estimate:
        result = sn.infer(X, y, progress=False)
        return Estimate(result.loglik, result.table()["se"])

    def their_estimate() -> Estimate:
        with_ones = np.column_stack([np.ones(len(X)), X])
        result = statsmodels.MNLogit(y, with_ones).fit(disp=False)
        return Estimate(result.llf, result.bse)

    our_estimate()  # imports what it needs
    mine = ours.mean(our_estimate)
    theirs = cpu.mean(their_estimate)
    return [[name, mine, mine.result, theirs, theirs.result, cpu.Ratio(mine, theirs)]]


def _load_study(name: str) -> Study:
    if name == "anes96":
        table = python_module("statsmodels.api").datasets.anes96.load_pandas().data
        formula = "logpopul + selfLR + age + educ + income + C(vote)"
        return Study(table.astype({"PID": int}), "PID", formula)
    table = r_table("carData", name).rename(columns={"political.knowledge": "known"})
    table["vote"], _ = table["vote"].factorize()
    return Study(table, "vote", "age + gender + Blair + Hague + Kennedy + Europe + C(known)")


def _study_rows(name: str) -> list[Row]:
    statsmodels = python_module("statsmodels.api")
    study = _load_study(name)

    def our_effects(table: pd.DataFrame) -> Any:
        return sn.infer(table, study.response, formula=study.formula).marginal_effects()

    def their_effects(table: pd.DataFrame) -> Any:
        model = statsmodels.formula.mnlogit(f"{study.response} ~ {study.formula}", table)
        return model.fit(disp=False).get_margeff().summary_frame()

    # Each imports what it needs.
    our_effects(study.table)
    their_effects(study.table)

    rows: list[Row] = []
    for n_copies in (1, 10):
        table = pd.concat([study.table] * n_copies, ignore_index=True)
        mine = ours.mean(partial(our_effects, table))
        theirs = cpu.mean(partial(their_effects, table))
        rows.append([name, f"{len(table):,}", mine, theirs, cpu.Ratio(mine, theirs)])
    return rows
