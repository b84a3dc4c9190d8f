"""`threads`: the wall time of a call by the number of threads, and the work that stays on one."""

import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import softmax_numba as sn

from ..problems import load
from ..processes import in_new_process
from ..report import Job, Row, Table, duration, times
from ..settings import Settings

_N_RUNS = 3  # of which the quickest counts, as the first may compile
_CALLS: dict[str, Callable[..., Any]] = {
    "fit": sn.fit,
    "ridge search": sn.fit_cv,
    "lasso search": partial(sn.fit_cv, l1_ratio=1, standardize=True),
}
_CASES = [
    ("letter", "fit"),
    ("tall", "fit"),
    ("fashion", "fit"),
    ("wordnet", "fit"),
    ("two-classes", "ridge search"),
    ("words-8", "ridge search"),
    ("satellite", "lasso search"),
]


class Run(NamedTuple):
    wall: float
    cpu: float  # summed over the threads

    def serial_share(self) -> float:
        """On two threads, cpu = serial + parallel, and wall = serial + parallel / 2."""
        return (2 * self.wall - self.cpu) / self.cpu


def threads(settings: Settings) -> list[Table]:
    n_cores = len(os.sched_getaffinity(0))
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= n_cores]
    columns = ["problem", "call", *[f"on {count}" for count in counts], "serial share"]
    cases = [("wine", call) for call in _CALLS] if settings.quick else _CASES
    jobs = []
    for name, call in cases:
        if settings.choose([name], quick=[name]):
            # A thread that spins while it waits would count as working.
            measure = partial(_row, name, call, counts)
            jobs.append(Job(name, partial(in_new_process, measure, OMP_WAIT_POLICY="passive")))
    return [Table("Threads", columns, jobs, needs_all_cores=True)]


def _row(name: str, call: str, counts: list[int]) -> list[Row]:
    runs = {}
    for count in counts:
        work = partial(_CALLS[call], *load(name), n_threads=count, progress=False)
        runs[count] = min(_run(work) for _ in range(_N_RUNS))
    cells = [f"{duration(run.wall)} ({times(runs[1].wall / run.wall)})" for run in runs.values()]
    share = f"{runs[2].serial_share():.0%}" if 2 in runs else "needs two cores"
    return [[name, call, *cells, share]]


def _run(work: Callable[[], Any]) -> Run:
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        work()
    return Run(time.perf_counter() - wall_start, time.process_time() - cpu_start)
