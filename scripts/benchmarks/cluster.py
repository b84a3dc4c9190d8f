"""Dask: data larger than the workers' memory, and the price of distributing."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import softmax_numba as sn

from .measure import duration, median_time, row, timed
from .plan import Job, Settings, Table
from .problems import load
from .sources import python_module

_COLUMNS, _CLASSES = 50, 5


def readings(settings: Settings) -> list[Table]:
    jobs = [] if settings.only else [Job("Parquet", 20, lambda _: _readings(settings.quick))]
    return [Table("Readings", ["call", "rows", "readings", "time"], jobs)]


def _readings(is_quick: bool) -> None:
    python_module("dask")
    with TemporaryDirectory() as folder:
        files = _files(folder, 2 if is_quick else 5, is_quick)
        for label, options in ("ridge", {}), ("lasso", {"l1_ratio": 1, "penalty": 100}):
            n_rows, seconds, count, _ = _counted_fit(files, **options)
            row(label, n_rows, count, seconds)


def dask(settings: Settings) -> list[Table]:
    name = "digits" if settings.quick else "fashion"
    return [
        Table(
            "Larger than memory",
            ["files", "rows", "time", "readings", "converged", "driver's peak", "workers' peak"],
            [Job("Parquet", 400, lambda allowance: _parquet(settings.quick))],
        ),
        Table(
            "Persisted",
            ["problem", "Dask", "in memory", "ratio"],
            [Job(name, 30, partial(_persisted, name))],
        ),
    ]


def _parquet(is_quick: bool) -> None:
    python_module("distributed")
    with TemporaryDirectory() as folder:
        files = _files(folder, 10 if is_quick else 200, is_quick)
        for some in (files[: len(files) // 10], files):
            # A new process, so that its peak memory is the driver's alone.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as driver:
                cells = driver.submit(_fit_parquet, some).result()
            row(f"{sum(file.stat().st_size for file in some) / 1e9:.2f} GB", *cells)


def _persisted(name: str, allowance: float) -> None:
    python_module("dask")
    import dask.array as da

    X, y = load(name)
    parts = [
        da.from_array(values, {0: -(-len(y) // 4), 1: -1}).persist() for values in (X, y[:, None])
    ]
    lazy, plain = (median_time(partial(sn.fit, *data), allowance / 2) for data in (parts, (X, y)))
    row(name, duration(lazy), duration(plain), f"{lazy / plain:.2f}x the time")


def _files(folder: str, count: int, is_quick: bool) -> list[Path]:
    files = [Path(folder, f"{i}.parquet") for i in range(count)]
    for seed, file in enumerate(files):
        _write(file, 2_000 if is_quick else 100_000, seed)
    return files


def _write(file: Path, n: int, seed: int) -> None:
    truth, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    X = rng.normal(size=(n, _COLUMNS)) @ truth.normal(size=(_COLUMNS, _COLUMNS))
    scores = X @ truth.normal(size=(_COLUMNS, _CLASSES)) / 30
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(file, use_dictionary=False)


def _peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _noted(partition: pd.DataFrame, log: Path) -> pd.DataFrame:
    """Adds a byte to the log for each partition that is read."""
    with log.open("ab") as stream:
        stream.write(b".")
    return partition


def _counted_fit(files: list[Path], **options: Any) -> tuple[str, str, str, bool]:
    """Rows, time, the times that all of X was read, and whether the fit converged."""
    import dask.dataframe as dd

    table, log = dd.read_parquet(files), files[-1].with_suffix(".log")
    X = table.drop(columns="y")
    X = X.map_partitions(_noted, log, meta=X.dtypes.to_dict())
    log.write_bytes(b"")
    seconds, model = timed(partial(sn.fit, X, table["y"], progress=False, **options))
    count = log.stat().st_size / X.npartitions
    return f"{len(table):,}", duration(seconds), f"{count:.3g}", model.converged


def _fit_parquet(files: list[Path]) -> tuple[Any, ...]:
    from distributed import Client

    options = {"threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
    with Client(n_workers=2, host="127.0.0.1", **options) as client:
        cells = _counted_fit(files)
        peaks = _peak_megabytes(), max(client.run(_peak_megabytes).values())
    return *cells, *[f"{peak:.0f} MB" for peak in peaks]
