"""Single lasso fits, and the search for a ridge's penalty."""

from functools import partial

import numpy as np

from . import ours
from .measure import TARGET, duration, row, verdict
from .plan import Job, Settings, Table
from .problems import stored
from .processes import peer_process
from .race import race_peers

SEARCH = {"penalties": np.geomspace(1e4, 1e-4, 10).tolist()}  # LogisticRegressionCV's defaults


def lasso(settings: Settings) -> list[Table]:
    names = settings.choose(["dna", "satellite", "letter", "wordnet"], quick=["wine"])
    jobs = [Job(n, 25 if n == "wordnet" else 5, partial(_lasso, n, settings)) for n in names]
    columns = ["problem", "penalty", "ours", "gap", "proven gap", "memory", "SAGA", "ratio"]
    return [Table("One fit", columns, jobs)]


def _lasso(name: str, settings: Settings, allowance: float) -> None:
    problem, options = name, {"penalty": 1.0, "l1_ratio": 1}
    if name != "wordnet":
        problem = f"{name}-standardised"
        options["penalty"] = ours.ask("largest_penalty", problem, {"l1_ratio": 1}) / 100
    fit = ours.measure("fit", problem, options, allowance / 5)
    memory = f"{ours.ask('peak_bytes', problem, options) / 1e6:.0f} MB"
    optimum = ours.ask("optimum", problem, options)
    saga = race_peers(["saga"], problem, options, optimum, allowance / 2, settings)
    gap = fit.objectives[0] / optimum - 1
    ratio = verdict(saga.low / fit.seconds, saga.high / fit.seconds)
    cells = fit, f"{gap:.0e}", fit.proven, memory, saga.cells["saga"]
    row(name, f"{options['penalty']:.3g}", *cells, ratio if gap <= TARGET else "we miss the gap")


def search(settings: Settings) -> list[Table]:
    names = settings.choose(["letter-standardised", "letter"], quick=["wine"])
    jobs = [Job(name, 14, partial(_search, name, settings)) for name in names]
    columns = ["problem", "ours", "`LogisticRegressionCV` at its defaults", "ratio"]
    return [Table("Choosing the penalty", columns, jobs)]


def _search(name: str, settings: Settings, allowance: float) -> None:
    mine = ours.measure("fit_cv", name, SEARCH, allowance / 5)
    limit = min(settings.limit, max(0.8 * allowance, mine.seconds))
    try:
        theirs = peer_process("sklearn", settings).ask("search", stored(name), timeout=limit)
    except TimeoutError:
        row(name, mine, f"> {duration(limit)}", verdict(limit / mine.seconds, np.inf))
    else:
        row(name, mine, duration(theirs), verdict(theirs / mine.seconds))
