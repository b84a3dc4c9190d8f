"""Rows spread over Dask partitions, on whichever scheduler is active."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self, TypeVar

from dask import delayed

from .._machine.threads import using_threads
from .._types import Array
from .rows import Rows, add

T = TypeVar("T")

_FAN_IN = 4


@dataclass
class PartitionedRows:
    """A task reads its rows and sums them in one go, so Dask never stores or moves that copy."""

    read: Callable[..., Rows]
    parts: list[tuple[Any, ...]]  # the delayed arguments of `read`

    def total(self, job: Callable[..., T], *args: Any, combine: Callable[[T, T], T] = add) -> T:
        """Results are combined on the workers, as a tree whose order no schedule can change."""
        task = delayed(Task(_apply, job, args, self.read))  # one copy of these in the graph
        results = [task.run(*part) for part in self.parts]
        while len(results) > 1:
            groups = [results[i : i + _FAN_IN] for i in range(0, len(results), _FAN_IN)]
            results = [delayed(reduce)(combine, group) for group in groups]
        return results[0].compute()

    def columns(self, columns: Array) -> Self:
        return self.map(Rows.columns, columns)

    def map(self, change: Callable[..., Rows], *args: Any) -> Self:
        return type(self)(partial(_apply, change, args, self.read), self.parts)


def _apply(job: Callable[..., T], args: Any, read: Callable[..., Rows], *part: Any) -> T:
    return job(read(*part), *args)


class Task:
    """A job and its first arguments, in a form that Dask does not look inside."""

    def __init__(self, job: Callable[..., Any], *args: Any) -> None:
        self._job = partial(job, *args)

    def run(self, *parts: Any) -> Any:
        with using_threads(1):  # Dask already runs a task on each core
            return self._job(*parts)
