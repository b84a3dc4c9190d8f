"""Runs the jobs of each table, and prints their rows in order.

Most jobs measure CPU time on one thread, so they can run side by side, in a pool of processes.
Those that need all the cores run afterwards, in this process.
"""

import multiprocessing
import os
import signal
import traceback
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from .report import Job, Row, Table, markdown_header, markdown_row, with_table
from .sources import Missing

_FAILED = "failed"
_THREAD_COUNTS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"]


def run_tables(tables: list[Table], n_processes: int, page: Path | None = None) -> bool:
    """Print the tables, and write them into `page`. Return whether every job ran without error."""
    tables = [table for table in tables if table.jobs]
    pooled = [table for table in tables if not table.needs_all_cores]
    rows = []
    with one_thread_pool(n_processes) as pool:
        # `map` submits at once, so later tables are under way while the first is printed.
        pending = [pool.map(_run_job, table.jobs) for table in pooled]
        for table, results in zip(pooled, pending, strict=True):
            rows += _publish(table, results, page)
    for table in tables:
        if table.needs_all_cores:
            rows += _publish(table, map(_run_job, table.jobs), page)
    return not any(_FAILED in row for row in rows)


@contextmanager
def one_thread_pool(n_processes: int) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool in which every library, and every process that a job starts, has one thread."""
    # The pool's temporary files go in one folder, which is removed even after Ctrl-C.
    with TemporaryDirectory() as scratch:
        environment = dict.fromkeys(_THREAD_COUNTS, "1") | {"TMPDIR": scratch}
        spawn = multiprocessing.get_context("spawn")
        with (
            mock.patch.dict(os.environ, environment),
            ProcessPoolExecutor(n_processes, spawn, initializer=_end_at_ctrl_c) as pool,
        ):
            yield pool


def _end_at_ctrl_c() -> None:
    """Without this, a process of the pool would go on to its next job."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _run_job(job: Job) -> list[Row]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return job.run()
    except Missing as error:
        return [[job.label, f"missing: {error}"]]
    except Exception:  # one row must not cost the rest of a long run
        traceback.print_exc()
        return [[job.label, _FAILED]]


def _publish(table: Table, results: Iterable[list[Row]], page: Path | None) -> list[Row]:
    """Print each job's rows as they come, then write the table into the page. Return the rows."""
    text = markdown_header(table.columns)
    print(f"\n### {table.title}\n\n{text}", end="", flush=True)
    rows = []
    for row in _rows(table, results):
        line = markdown_row(row, len(table.columns))
        print(line, end="", flush=True)
        text += line
        rows.append(row)
    if page:
        page.write_text(with_table(page.read_text("utf-8"), table.title, text), "utf-8")
    return rows


def _rows(table: Table, results: Iterable[list[Row]]) -> Iterator[Row]:
    rows = []
    for result in results:
        yield from result
        rows += result
    if table.last_row and len(rows) > 1:
        yield table.last_row(rows)
