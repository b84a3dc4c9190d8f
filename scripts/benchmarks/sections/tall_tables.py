"""`tall-tables`: the corpus's tall tables with factors, as DataFrames and without a peer."""

from functools import partial

import softmax_numba as sn

from .. import ours, tables
from ..problems import shape
from ..report import SHAPE, Job, Row, Table
from ..settings import LONGEST_CALL, Settings

_TALL = 50_000  # rows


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
