"""`lasso`: one fit, against scikit-learn's SAGA."""

from functools import partial

import softmax_numba as sn

from .. import ours
from ..problems import load, standardised
from ..race import race
from ..report import Job, Row, Table, megabytes
from ..settings import Settings
from ..sources import Dataset, Options


def choose_problems(settings: Settings) -> list[str]:
    return settings.choose(["dna", "satellite", "letter", "wordnet"], quick=["wine"])


def lasso(settings: Settings) -> list[Table]:
    columns = ["problem", "penalty", "ours", "gap", "proven gap", "memory", "SAGA", "ratio"]
    jobs = [Job(name, partial(_row, name, settings)) for name in choose_problems(settings)]
    return [Table("One fit", columns, jobs)]


def prepare(name: str) -> tuple[Dataset, Options]:
    """Return the data and the penalty. Dense data gets a hundredth of its path's first penalty."""
    if name == "wordnet":
        return load(name), {"penalty": 1.0, "l1_ratio": 1}
    data = standardised(load(name))
    first_penalty = sn.fit_path(*data, n_penalties=1, l1_ratio=1).penalties[0]
    return data, {"penalty": float(first_penalty) / 100, "l1_ratio": 1}


def _row(name: str, settings: Settings) -> list[Row]:
    data, options = prepare(name)
    fit = ours.fit(data, options)
    peak = ours.peak_bytes(partial(sn.fit, *data, progress=False, **options))
    limit = settings.peer_limit(fit.timing.seconds)
    saga = race(["saga"], data, options, fit.optimum, limit, settings)
    if saga.failed:
        raise ChildProcessError("SAGA failed, so there is no race.")
    row = [
        name,
        f"{options['penalty']:.3g}",
        fit.timing,
        f"{fit.gap:.0e}",
        ours.proven_gap(fit.timing.result),
        megabytes(peak),
        saga.timing,
        fit.ratio(saga.timing),
    ]
    return [row]
