"""`sweep`, `sweep-infer` and `tall-tables`: the corpus as DataFrames, without a peer."""

import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import softmax_numba as sn

from .. import ours, tables
from ..cpu import Call
from ..problems import shape
from ..report import SHAPE, Job, Row, Table, duration
from ..settings import LONGEST_CALL, Settings

_SLOW = 6.0  # seconds
_TALL = 50_000  # rows
_CALLS: dict[str, Callable[..., Any]] = {
    "ridge": sn.fit,
    "ridge, penalty 0.001": partial(sn.fit, penalty=1e-3),
    "lasso": partial(sn.fit, l1_ratio=1),
    "grouped": partial(sn.fit, l1_ratio=1, grouped=True),
    "ridge path": sn.fit_path,
    "lasso path": partial(sn.fit_path, l1_ratio=1),
}
_COLUMNS = [
    "call",
    "tables",
    "geometric mean",
    "warnings",
    "exceptions",
    f"over {duration(_SLOW)}",
    "the five slowest",
]

Refusals = tuple[type[Exception], ...]  # the exceptions that are a call's proper answer


def sweep(settings: Settings) -> list[Table]:
    jobs = []
    for label, function in _CALLS.items():
        jobs.append(Job(label, partial(_sweep_row, label, function, (), settings)))
    return [Table("Every table, without a peer", _COLUMNS, jobs)]


def sweep_infer(settings: Settings) -> list[Table]:
    # Many tables have collinear columns or separated classes, which `infer` is right to refuse.
    refusals = (ValueError, sn.SeparationError)
    job = Job("`infer`", partial(_sweep_row, "`infer`", sn.infer, refusals, settings))
    return [Table("Inference on every table", _COLUMNS, [job])]


def _sweep_row(
    label: str, function: Callable[..., Any], refusals: Refusals, settings: Settings
) -> list[Row]:
    timings = {}
    names_by_ending = defaultdict(list)
    for name, table, y in tables.draw(settings.quick):
        call = partial(function, table, y, progress=False)
        timing = ours.once(partial(ending, call, refusals), LONGEST_CALL)
        timings[name] = timing
        names_by_ending[timing.result].append(name)
        settings.detail(label, name, shape((table, y)), timing, timing.result)

    count = str(len(timings))
    if refusals:
        count += f", {len(names_by_ending['refused'])} refused"
    seconds = {name: timing.seconds for name, timing in timings.items()}
    slow = [name for name in seconds if seconds[name] > _SLOW]
    slowest = sorted(seconds, key=lambda name: seconds[name], reverse=True)[:5]
    row = [
        label,
        count,
        duration(geometric_mean(seconds.values())),
        _count_and_examples(names_by_ending["warned"]),
        _count_and_examples(names_by_ending["raised"]),
        f"{len(slow)} ({len(slow) / len(seconds):.1%})",
        ", ".join(f"{name} {timings[name]}" for name in slowest),
    ]
    return [row]


def ending(call: Call, refusals: Refusals) -> str:
    """Run the call, and say how it ended: fitted, warned, refused or raised."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            call()
        except Exception as error:
            if type(error) in refusals:  # not a subclass, as LinAlgError is of ValueError
                return "refused"
            traceback.print_exc()
            return "raised"
    return "warned" if caught else "fitted"


def _count_and_examples(names: list[str]) -> str:
    if not names:
        return "0"
    examples = names[:3]
    if len(names) > len(examples):
        examples.append("...")
    return f"{len(names)}: {', '.join(examples)}"


def tall_tables(settings: Settings) -> list[Table]:
    columns = ["table", SHAPE, "levels", "ours", "iterations", "proven gap"]
    jobs = [] if settings.only else [Job("tall tables", partial(_tall_rows, settings))]
    return [Table("Tall tables with factors", columns, jobs)]


def _tall_rows(settings: Settings) -> list[Row]:
    rows: list[Row] = []
    for name, table, y in tables.draw(settings.quick):
        n_levels = int(table.select_dtypes("category").nunique().sum())
        is_chosen = len(table) >= _TALL and n_levels > 0
        if not (is_chosen or settings.quick):
            continue
        timing = ours.mean(partial(sn.fit, table, y, progress=False), LONGEST_CALL)
        row = [name, shape((table, y)), n_levels, timing]
        if not timing.is_cut_off:
            row += [timing.result.n_iter, ours.proven_gap(timing.result)]
        rows.append(row)
    return rows
