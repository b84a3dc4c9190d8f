"""Time to the optimum of a ridge fit, against every peer."""

import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import ours
from .measure import TARGET, row, verdict
from .plan import Job, Settings, Table
from .problems import SMALL, load, shape
from .race import race_peers

_PEERS = ["newton-cholesky", "newton-cg", "lbfgs", "sag", "intelex", "cyanure"]
_COLUMNS = ["problem", "rows x columns, classes", "ours", "proven gap", "fastest peer", "ratio"]
MOST_FOR_CHOLESKY = 5000  # coefficients; beyond, one of its iterations outlasts the race


class Race(NamedTuple):
    problem: str
    weight: float
    favourite: str  # the likely winner, which runs first
    penalty: float = 1.0

    def __str__(self) -> str:
        return self.problem + f", penalty {self.penalty:g}" * (self.penalty != 1)


_DENSE = [
    Race("dna", 6, "intelex"),
    Race("satellite", 6, "newton-cholesky"),
    Race("letter-standardised", 10, "sag"),
    Race("letter", 14, "cyanure"),
    Race("shuttle", 24, "newton-cholesky"),
    Race("probe-float32", 100, "newton-cg"),
    Race("probe-float64", 100, "intelex"),
    Race("fashion", 110, "cyanure"),
]
_TEXT = [
    Race("wordnet", 35, "sag"),
    Race("wordnet", 45, "sag", 0.1),
    Race("wordnet", 45, "sag", 0.01),
    Race("glosses", 35, "newton-cg"),
    Race("glosses", 45, "newton-cg", 0.1),
    Race("glosses-hypernyms", 20, "newton-cg"),
]
_SHAPES = [
    Race("two-classes", 6, "newton-cholesky"),
    Race("imbalanced", 10, "sag"),
    Race("many-classes", 12, "lbfgs"),
    Race("wide", 15, "newton-cg"),
    Race("tall", 25, "lbfgs"),
    Race("square", 25, "newton-cg"),
]
_GENES = [Race("ALL", 6, "newton-cg"), Race("NCI60", 4, "newton-cg")]
_SMALL = [Race(name, 2, "newton-cholesky") for name in SMALL]
_QUICK = [Race("digits", 2, "newton-cholesky")]


class Record(NamedTuple):
    ratios: tuple[float, float]  # bounds on the fastest peer's time over ours
    curves: dict[str, list[tuple[float, float]]]  # each solver's fits, as (seconds, gap)


def ridge(settings: Settings) -> list[Table]:
    dense: dict[Race, Record] = {}
    text: dict[Race, Record] = {}

    def conclude() -> None:
        if dense:
            low, high = np.exp(np.mean(np.log([r.ratios for r in dense.values()]), axis=0))
            row("geometric mean", *[""] * (len(_COLUMNS) - 2), verdict(low, high))
        if settings.plot and (dense or text):
            _plot(dense | {race: r for race, r in text.items() if race.penalty == 1}, settings.plot)

    tables = [
        _table("Small data", _SMALL, settings, {}),
        _table("Genes", _GENES, settings, {}),
        _table("Text and sentence embeddings", _TEXT, settings, text),
        _table("Dense data", _QUICK if settings.quick else _DENSE, settings, dense),
    ]
    tables = [table for table in tables if table.jobs]
    return [*tables[:-1], *(table._replace(conclude=conclude) for table in tables[-1:])]


def shapes(settings: Settings) -> list[Table]:
    return [_table("Other shapes", _SHAPES, settings, {})]


def _table(title: str, races: list[Race], settings: Settings, records: dict[Race, Record]) -> Table:
    names = settings.choose([race.problem for race in races], quick=["digits", "wine"])
    jobs = [
        Job(str(race), race.weight, partial(_run, race, settings, records))
        for race in races
        if race.problem in names
    ]
    return Table(title, _COLUMNS, jobs)


def _run(race: Race, settings: Settings, records: dict[Race, Record], allowance: float) -> None:
    options = {"penalty": race.penalty}
    fit = ours.measure("fit", race.problem, options, allowance / 8)
    optimum = ours.ask("optimum", race.problem, options)
    fits = [fit]
    for share in (0.15, 0.4) if settings.plot and race.penalty == 1 else ():
        early = options | {"max_iter": math.ceil(share * fit.n_iter) or 1}
        fits.append(ours.measure("fit", race.problem, early, 0))
    curve = [(fit.seconds, fit.objectives[0] / optimum - 1) for fit in fits]

    X, y = load(race.problem)
    names = sorted(_PEERS, key=lambda name: name != race.favourite)
    if X.shape[1] * (y.max() + 1) > MOST_FOR_CHOLESKY:
        names.remove("newton-cholesky")
    outcome = race_peers(names, race.problem, options, optimum, 0.9 * allowance, settings)
    ratios = outcome.low / fit.seconds, outcome.high / fit.seconds
    curves = {name: [t[:2] for t in peer.trials.values()] for name, peer in outcome.peers.items()}
    records[race] = Record(ratios, {"ours": curve} | curves)
    settings.detail(race, f"{fit.n_iter} iterations", outcome.cells)
    leader = min(outcome.peers, key=lambda name: outcome.peers[name].standing)
    ratio = verdict(*ratios) if curve[0][1] <= TARGET else "we miss the gap"
    row(race, shape(race.problem), fit, fit.proven, f"{leader}, {outcome.cells[leader]}", ratio)


def _plot(records: dict[Race, Record], file: Path) -> None:
    from matplotlib.figure import Figure

    n_rows = (len(records) + 2) // 3
    figure = Figure(figsize=(11, 2.7 * n_rows + 0.5), layout="constrained")
    for i, (race, record) in enumerate(records.items()):
        ax = figure.add_subplot(
            n_rows, 3, i + 1, title=str(race), xlabel="seconds", ylabel="relative gap"
        )
        for k, solver in enumerate(["ours", *_PEERS]):
            seconds, gaps = np.reshape(sorted(record.curves.get(solver, [])), (-1, 2)).T
            best = np.maximum(np.minimum.accumulate(gaps), 1e-10)
            ax.loglog(seconds, best, ".-", color=f"C{k - 1}" if k else "black", label=solver)
        ax.axhline(TARGET, color="0.6", linestyle=":")
        ax.tick_params(which="minor", labelbottom=False)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=7)
    figure.savefig(file, dpi=90)
