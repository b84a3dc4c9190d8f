"""Dask: data larger than the workers' memory, and the price of distributing."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import softmax_numba as sn

from .measure import duration, header, median_time, row, timed
from .problems import Missing, load
from .race import Settings

_COLUMNS, _CLASSES = 50, 5


def dask(settings: Settings) -> None:
    try:
        import dask.array as da
    except ImportError:
        raise Missing("run `pip install '.[dask]'`") from None
    title = "Parquet on two workers of one thread and 1 GB each"
    header(title, "files", "rows", "time", "passes", "converged", "driver's peak", "workers' peak")
    with TemporaryDirectory() as folder:
        files = [Path(folder, f"{i}.parquet") for i in range(10 if settings.quick else 200)]
        for seed, file in enumerate(files):
            _write(file, 2_000 if settings.quick else 100_000, seed)
        for some in (files[: len(files) // 10], files):
            # A new process, so that its peak memory is the driver's alone.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as driver:
                cells = driver.submit(_fit_parquet, some).result()
            row(f"{sum(file.stat().st_size for file in some) / 1e9:.2f} GB", *cells)

    header("Persisted in 4 partitions, on local threads", "problem", "Dask", "in memory", "ratio")
    name = "digits" if settings.quick else "fashion"
    X, y = load(name)
    parts = [
        da.from_array(values, {0: -(-len(y) // 4), 1: -1}).persist() for values in (X, y[:, None])
    ]
    lazy, plain = median_time(partial(sn.fit, *parts)), median_time(partial(sn.fit, X, y))
    row(name, duration(lazy), duration(plain), f"{lazy / plain:.2f}x the time")


def _write(file: Path, n: int, seed: int) -> None:
    truth, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    X = rng.normal(size=(n, _COLUMNS)) @ truth.normal(size=(_COLUMNS, _COLUMNS))
    scores = X @ truth.normal(size=(_COLUMNS, _CLASSES)) / 30
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(file, use_dictionary=False)


def _peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _fit_parquet(files: list[Path]) -> tuple[Any, ...]:
    import dask.dataframe as dd
    from distributed import Client
    from softmax_numba._data.partitioned import PartitionedRows

    options = {"threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
    with Client(n_workers=2, host="127.0.0.1", **options) as client:
        table = dd.read_parquet(files)
        with mock.patch.object(
            PartitionedRows, "total", autospec=True, side_effect=PartitionedRows.total
        ) as spy:
            seconds, model = timed(partial(sn.fit, table.drop(columns="y"), table["y"]))
        peaks = _peak_megabytes(), max(client.run(_peak_megabytes).values())
        cells = f"{len(table):,}", duration(seconds), spy.call_count, model.converged
    return *cells, *[f"{peak:.0f} MB" for peak in peaks]
