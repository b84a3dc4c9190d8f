"""What to run, and how the budget of time is shared out."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .measure import row
from .sources import Missing

_LEAST_SHARE = 0.6  # of its planned time that a job keeps, however late the run is


@dataclass(frozen=True)
class Settings:
    pythons: tuple[str, ...]  # other interpreters that may have peers installed
    limit: float  # seconds for one fit by a peer
    only: tuple[str, ...]
    quick: bool
    plot: Path | None
    baseline: Path | None  # another checkout of the library

    def choose(self, names: list[str], quick: list[str]) -> list[str]:
        return quick if self.quick else [n for n in names if not self.only or n in self.only]


class Job(NamedTuple):
    label: str
    weight: float  # about the seconds it needs on two cores
    run: Callable[[float], None]  # prints its rows, in about the seconds it is allowed


class Table(NamedTuple):
    title: str
    columns: list[str]
    jobs: list[Job]
    conclude: Callable[[], None] | None = None


def run_tables(tables: list[Table], budget: float) -> bool:
    """Each job is allowed its share of the time that is left. Says whether none failed."""
    end, weights = time.monotonic() + budget, sum(j.weight for t in tables for j in t.jobs)
    least, is_sound = _LEAST_SHARE * budget / (weights or 1), True
    for table in (table for table in tables if table.jobs):
        print(f"\n### {table.title}\n")
        row(*table.columns)
        print("|" + "---|" * len(table.columns))
        for job in table.jobs:
            allowance = job.weight * max(least, (end - time.monotonic()) / weights)
            weights -= job.weight
            try:
                job.run(allowance)
            except Missing as error:
                row(job.label, f"missing: {error}")
            except Exception:  # one row must not cost the rest of a long run
                traceback.print_exc()
                row(job.label, "failed")
                is_sound = False
        if table.conclude:
            table.conclude()
    return is_sound
