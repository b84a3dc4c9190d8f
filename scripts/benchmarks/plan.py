"""What to run, and how the budget of time is shared out."""

import re
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import NamedTuple, TextIO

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
    verbose: bool

    def choose(self, names: list[str], quick: list[str]) -> list[str]:
        return quick if self.quick else [n for n in names if not self.only or n in self.only]

    def detail(self, *cells: object) -> None:
        if self.verbose:
            print(*cells, sep="\t", file=sys.stderr)


class Job(NamedTuple):
    label: str
    weight: float  # about the seconds it needs on two cores
    run: Callable[[float], None]  # prints its rows, in about the seconds it is allowed


class Table(NamedTuple):
    title: str
    columns: list[str]
    jobs: list[Job]
    conclude: Callable[[], None] | None = None


def run_tables(tables: list[Table], budget: float, page: Path | None = None) -> bool:
    """Each job is allowed its share of the time that is left. Says whether none failed."""
    end, weights = time.monotonic() + budget, sum(j.weight for t in tables for j in t.jobs)
    least, is_sound = _LEAST_SHARE * budget / (weights or 1), True
    for table in (table for table in tables if table.jobs):
        print(f"\n### {table.title}\n")
        with redirect_stdout(Transcript(sys.stdout)) as transcript:
            row(*table.columns)
            print("|" + "---|" * len(table.columns))
            for job in table.jobs:
                is_sound &= _run(job, job.weight * max(least, (end - time.monotonic()) / weights))
                weights -= job.weight
            if table.conclude:
                table.conclude()
        if page:
            page.write_text(with_table(page.read_text(), table.title, transcript.getvalue()))
    return is_sound


def _run(job: Job, allowance: float) -> bool:
    try:
        job.run(allowance)
    except Missing as error:
        row(job.label, f"missing: {error}")
    except Exception:  # one row must not cost the rest of a long run
        traceback.print_exc()
        row(job.label, "failed")
        return False
    return True


class Transcript(StringIO):
    """Keeps what it passes on."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream

    def write(self, text: str) -> int:
        print(text, end="", file=self._stream, flush=True)
        return super().write(text)


def with_table(page: str, title: str, table: str) -> str:
    """Markdown with `table` in place of the one under the heading `title`, or else at its end."""
    found = re.search(rf"^#+ {re.escape(title)}\n(?:[^#|\n].*\n|\n)*((?:\|.*\n)+)", page, re.M)
    if not found:
        return f"{page}\n### {title}\n\n{table}"
    return page[: found.start(1)] + table + page[found.end(1) :]
