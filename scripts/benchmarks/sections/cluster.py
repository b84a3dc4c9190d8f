"""`readings` and `dask`: data larger than the workers' memory, and the price of distributing."""

import math
import time
import timeit
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import softmax_numba as sn

from ..problems import load
from ..processes import in_new_process
from ..report import Job, Row, Table, duration, megabytes, times
from ..settings import Settings
from ..sources import python_module

_N_COLUMNS = 50
_N_CLASSES = 5
_N_PARTITIONS = 4  # of a persisted array


class CountedFit(NamedTuple):
    """The cells that describe a fit to Parquet files."""

    rows: str
    time: str
    readings: str  # the times that all of X was read
    converged: bool


def readings(settings: Settings) -> list[Table]:
    jobs = [] if settings.only else [Job("Parquet", partial(_readings_rows, settings.quick))]
    return [Table("Readings", ["call", "rows", "readings", "time"], jobs, needs_all_cores=True)]


def dask(settings: Settings) -> list[Table]:
    name = "digits" if settings.quick else "fashion"
    return [
        Table(
            "Larger than memory",
            ["files", "rows", "time", "readings", "converged", "driver's peak", "workers' peak"],
            [Job("Parquet", partial(_cluster_rows, settings.quick))],
            needs_all_cores=True,
        ),
        Table(
            "Persisted",
            ["problem", "Dask", "in memory", "ratio"],
            [Job(name, partial(_persisted_row, name))],
            needs_all_cores=True,
        ),
    ]


def _readings_rows(is_quick: bool) -> list[Row]:
    python_module("dask")
    with TemporaryDirectory() as folder:
        files = _write_files(folder, 2 if is_quick else 5, is_quick)
        ridge = _counted_fit(files)
        lasso = _counted_fit(files, l1_ratio=1, penalty=100)
    return [
        ["ridge", ridge.rows, ridge.readings, ridge.time],
        ["lasso", lasso.rows, lasso.readings, lasso.time],
    ]


def _cluster_rows(is_quick: bool) -> list[Row]:
    python_module("distributed")
    rows: list[Row] = []
    with TemporaryDirectory() as folder:
        all_files = _write_files(folder, 10 if is_quick else 100, is_quick)
        a_tenth = all_files[: len(all_files) // 10]
        for files in (a_tenth, all_files):
            # A new process, so that its peak memory is the driver's alone.
            rows.append(in_new_process(partial(_fit_on_cluster, files)))
    return rows


def _fit_on_cluster(files: list[Path]) -> Row:
    from distributed import Client

    with Client(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
    ) as client:
        fit = _counted_fit(files)
        driver_peak = _peak_resident_bytes()
        workers_peak = max(client.run(_peak_resident_bytes).values())
    size = sum(file.stat().st_size for file in files)
    return [f"{size / 1e9:.2f} GB", *fit, megabytes(driver_peak), megabytes(workers_peak)]


def _peak_resident_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    kilobytes = status.split("VmHWM:")[1].split()[0]
    return 1024 * int(kilobytes)


def _persisted_row(name: str) -> list[Row]:
    da = python_module("dask.array")
    X, y = load(name)
    rows_each = math.ceil(len(y) / _N_PARTITIONS)
    lazy_X = da.from_array(X, chunks=(rows_each, -1)).persist()
    lazy_y = da.from_array(y[:, None], chunks=(rows_each, -1)).persist()
    lazy = _best_wall_time(lazy_X, lazy_y)
    plain = _best_wall_time(X, y)
    return [[name, duration(lazy), duration(plain), f"{times(lazy / plain)} the time"]]


def _best_wall_time(X: Any, y: Any) -> float:
    return min(timeit.repeat(partial(sn.fit, X, y, progress=False), number=1, repeat=3))


def _write_files(folder: str, n_files: int, is_quick: bool) -> list[Path]:
    """Write Parquet files whose rows all come from one softmax model."""
    n_rows = 2_000 if is_quick else 100_000
    truth = np.random.default_rng(0)
    mixing = truth.normal(size=(_N_COLUMNS, _N_COLUMNS))
    coef = truth.normal(size=(_N_COLUMNS, _N_CLASSES)) / 30
    files = []
    for index in range(n_files):
        rng = np.random.default_rng([1, index])
        X = rng.normal(size=(n_rows, _N_COLUMNS)) @ mixing
        y = np.argmax(X @ coef + rng.gumbel(size=(n_rows, _N_CLASSES)), axis=1)
        table = pd.DataFrame(X).add_prefix("x").assign(y=y)
        file = Path(folder, f"{index}.parquet")
        table.to_parquet(file, use_dictionary=False)
        files.append(file)
    return files


def _logged(partition: pd.DataFrame, log: Path) -> pd.DataFrame:
    """Add a byte to the log, so that its size counts the partitions read by every process."""
    with log.open("ab") as stream:
        stream.write(b".")
    return partition


def _counted_fit(files: list[Path], **options: Any) -> CountedFit:
    import dask.dataframe as dd

    table = dd.read_parquet(files)
    log = files[-1].with_suffix(".log")
    X = table.drop(columns="y")
    X = X.map_partitions(_logged, log, meta=X.dtypes.to_dict())
    log.write_bytes(b"")

    start = time.perf_counter()
    model = sn.fit(X, table["y"], progress=False, **options)
    seconds = time.perf_counter() - start
    n_readings = log.stat().st_size / X.npartitions
    return CountedFit(f"{len(table):,}", duration(seconds), f"{n_readings:.3g}", model.converged)
