"""`threads`: the wall time of a fit, by the number of threads."""

import os
import timeit
from functools import partial

import softmax_numba as sn

from ..problems import load
from ..report import Job, Row, Table, duration, times
from ..settings import Settings


def threads(settings: Settings) -> list[Table]:
    n_cores = len(os.sched_getaffinity(0))
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= n_cores]
    columns = ["problem"] + [f"on {count}" for count in counts]
    names = settings.choose(["letter", "tall", "probe-float32", "fashion"], quick=["digits"])
    jobs = [Job(name, partial(_row, name, counts)) for name in names]
    return [Table("Threads", columns, jobs, needs_all_cores=True)]


def _row(name: str, counts: list[int]) -> list[Row]:
    best_times = []
    for count in counts:
        fit = partial(sn.fit, *load(name), n_threads=count, progress=False)
        best_times.append(min(timeit.repeat(fit, number=1, repeat=3)))  # the first may compile
    cells = [f"{duration(seconds)} ({times(best_times[0] / seconds)})" for seconds in best_times]
    return [[name, *cells]]
