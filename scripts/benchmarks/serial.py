"""The share of a job that runs on one thread, which limits what more cores can give."""

import os
import sys
from functools import cache, partial

from .measure import duration, row
from .ours import Options
from .plan import Job, Settings, Table
from .problems import shape, stored
from .processes import Process, checkout
from .sources import Missing

_JOBS: list[tuple[str, str, Options, float]] = [
    ("fit", "study", {}, 2),
    ("infer", "study", {}, 3),
    ("fit", "fashion", {}, 12),
    ("fit", "wordnet", {}, 6),
    ("fit_cv", "satellite", {}, 5),
    ("fit_cv", "few-rows", {"l1_ratio": 1}, 5),
]
_COLUMNS = ["call", "problem", "rows x columns, classes", "time", "cores in use", "serial share"]
_COLUMNS += ["most gain on 16 cores"]


def serial(settings: Settings) -> list[Table]:
    names = settings.choose([job[1] for job in _JOBS], quick=["study"])
    jobs = [Job(job[1], job[3], partial(_run, *job[:3])) for job in _JOBS if job[1] in names]
    return [Table("Serial share", _COLUMNS, jobs)]


def amdahl(cores_in_use: float) -> tuple[float, float]:
    """From CPU time over wall time on two threads: the serial share, and the gain on 16."""
    share = min(max(2 / cores_in_use - 1, 0), 1)
    return share, 1 / (share + (1 - share) / 16)


@cache
def _process() -> Process:
    """Its idle threads sleep at once, as their spinning would count as work."""
    return Process(
        [sys.executable, "-m", "benchmarks.worker", "library"],
        ["warm_up"],
        PYTHONPATH=str(checkout()),
        OMP_WAIT_POLICY="passive",
        OPENBLAS_THREAD_TIMEOUT="4",
        OPENBLAS_NUM_THREADS="2",
        NUMBA_THREADING_LAYER_PRIORITY="omp workqueue tbb",
    )


def _run(function: str, problem: str, options: Options, allowance: float) -> None:
    if len(os.sched_getaffinity(0)) < 2:
        raise Missing("a second core")
    request = "usage", function, stored(problem), options | {"n_threads": 2}, allowance
    seconds, cores = _process().ask(*request)
    share, gain = amdahl(cores)
    call = f"`{function}`" + ", lasso" * ("l1_ratio" in options)
    row(
        call,
        problem,
        shape(problem),
        duration(seconds),
        f"{cores:.2f}",
        f"{share:.0%}",
        f"{gain:.1f}x",
    )
