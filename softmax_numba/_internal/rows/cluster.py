"""Rows spread over Dask partitions, on whichever scheduler is active."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from dask import delayed

from ..jit.threads import using_threads
from ..types import Array
from .rows import Rows, add

T = TypeVar("T")

_FAN_IN = 4
_WITNESS_COLUMNS = 4  # enough that some vary, and few enough to cost little beside a pass
_WITNESS_ROUNDING = 1e-10  # shuffling y moves a sum by about 1 / sqrt(rows) of its size

UNSTEADY = (
    "The rows of X, or their pairing with y, the weights or the offset, changed between two passes "
    "over the Dask data. Dask repeats a join, a shuffle or a random draw for each of them, with "
    "another result. Keep them in one table and name the columns, as in fit(table, 'y'); if the "
    "table itself is random, persist it or write it to Parquet first."
)


@dataclass
class PartitionedRows:
    """A task reads its rows and sums them in one go, so Dask never stores or moves that copy."""

    is_in_memory: ClassVar[bool] = False
    read: Callable[..., Rows]
    parts: list[tuple[Any, ...]]  # the delayed arguments of `read`
    changes: tuple[tuple[Callable[..., Rows], Any], ...] = ()  # from `map`, with their arguments
    first_pass: dict[str, Array] = field(default_factory=dict)  # shared with the mapped copies

    def total(self, job: Callable[..., T], *args: Any, combine: Callable[[T, T], T] = add) -> T:
        """Results are combined on the workers, as a tree whose order no schedule can change."""
        jobs = (*self.changes, (job, args))
        task = delayed(OpaqueJob(_apply, self.read, jobs))  # so that the graph holds one copy
        results = [task.run(*part) for part in self.parts]
        while len(results) > 1:
            groups = [results[i : i + _FAN_IN] for i in range(0, len(results), _FAN_IN)]
            results = [delayed(_combine)(combine, group) for group in groups]
        result, witness = results[0].compute()
        sums, _ = witness
        first_sums, sizes = self.first_pass.setdefault("witness", witness)
        if not np.allclose(sums, first_sums, rtol=0, atol=_WITNESS_ROUNDING * sizes):
            raise ValueError(UNSTEADY)
        return result

    def columns(self, columns: Array) -> Self:
        return self.map(Rows.columns, columns)

    def map(self, change: Callable[..., Rows], *args: Any) -> Self:
        return replace(self, changes=(*self.changes, (change, args)))


def _apply(read: Callable[..., Rows], jobs: Any, *part: Any) -> tuple[Any, Array]:
    """Read a partition, and give each job the result of the last. Also return a witness."""
    rows = read(*part)
    result = rows
    for job, args in jobs:
        result = job(result, *args)
    return result, _witness(rows)


def _combine(combine: Callable[[T, T], T], group: list[tuple[T, Array]]) -> tuple[T, Array]:
    results, witnesses = zip(*group, strict=True)
    return reduce(combine, results), np.sum(witnesses, axis=0)


def _witness(rows: Rows) -> Array:
    """Return sums that depend on the rows' pairing but not their order, and a bound on each."""
    X = rows.X
    d = X.shape[1]
    with np.errstate(all="ignore"):  # a value out of range gets its own error
        if isinstance(X, np.ndarray):
            sample = np.array(X.T[:: math.ceil(d / _WITNESS_COLUMNS) or 1], float, order="C")
        else:
            sample = (X @ np.linspace(1, 2, d))[None]
        offsets = [] if rows.offset is None else [rows.offset[:, 0], rows.offset[:, -1]]
        paired = np.array([rows.targets.values[-1], rows.weights, *offsets])
        sizes = np.sqrt(np.outer([row @ row for row in paired], [row @ row for row in sample]))
        return np.where(sizes < 1e200, [paired @ sample.T, sizes], 0)


class OpaqueJob:
    """A job and its first arguments, in a form that Dask does not look inside."""

    def __init__(self, job: Callable[..., Any], *args: Any) -> None:
        self._job = partial(job, *args)

    def run(self, *parts: Any) -> Any:
        with using_threads(1):  # Dask already runs a task on each core
            return self._job(*parts)
