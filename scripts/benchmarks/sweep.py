"""Every table of the corpus as a DataFrame, without a peer: what warns, fails or is slow."""

import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import pandas as pd

import softmax_numba as sn

from . import cpu, tables
from .measure import duration, row
from .plan import Job, Settings, Table

_SLOW = 6.0  # seconds
_CALLS: dict[str, Callable[..., Any]] = {
    "ridge": sn.fit,
    "ridge, penalty 0.001": partial(sn.fit, penalty=1e-3),
    "lasso": partial(sn.fit, l1_ratio=1),
    "grouped": partial(sn.fit, l1_ratio=1, grouped=True),
    "ridge path": sn.fit_path,
    "lasso path": partial(sn.fit_path, l1_ratio=1),
}
_COLUMNS = ["call", "tables", "geometric mean", "warnings", "exceptions"]
_COLUMNS += [f"over {duration(_SLOW)}", "the five slowest"]


def sweep(settings: Settings) -> list[Table]:
    jobs = [Job(name, 1, partial(_run, name, call, (), settings)) for name, call in _CALLS.items()]
    return [Table("Every table, without a peer", _COLUMNS, jobs)]


def sweep_infer(settings: Settings) -> list[Table]:
    """Many tables have collinear columns or separated classes, which `infer` is right to refuse."""
    run = partial(_run, "`infer`", sn.infer, (ValueError, sn.SeparationError), settings)
    return [Table("Inference on every table", _COLUMNS, [Job("infer", 1, run)])]


def _run(
    label: str,
    call: Callable[..., Any],
    refusals: tuple[type[Exception], ...],
    settings: Settings,
    allowance: float,
) -> None:
    seconds, endings = {}, defaultdict(list)
    with cpu.one_thread():
        for name, X, y in tables.draw(settings.quick):
            fit = partial(call, X, y, n_threads=1, progress=False)
            seconds[name], ending = cpu.once(partial(_ending, fit, refusals), settings.limit)
            endings[ending].append(name)
            settings.detail(label, name, X.shape, y.max() + 1, duration(seconds[name]), ending)
    times = pd.Series(seconds)
    slowest = [
        f"{n} {'> ' * (s >= settings.limit)}{duration(s)}" for n, s in times.nlargest(5).items()
    ]
    row(
        label,
        f"{len(times)}" + f", {len(endings['refused'])} refused" * bool(refusals),
        duration(geometric_mean(times)),
        *[_some(endings[ending]) for ending in ("warned", "raised")],
        f"{(times > _SLOW).sum()} ({(times > _SLOW).mean():.1%})",
        ", ".join(slowest),
    )


def _ending(fit: Callable[[], Any], refusals: tuple[type[Exception], ...]) -> str:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            fit()
        except Exception as error:
            if type(error) in refusals:  # not a subclass, as LinAlgError is of ValueError
                return "refused"
            traceback.print_exc()
            return "raised"
    return "warned" if caught else "fitted"


def _some(names: list[str]) -> str:
    return f"{len(names)}: {', '.join(names[:3])}{', ...' * (len(names) > 3)}" if names else "0"
