"""The columns of one class's Hessian that belong to a few common terms of sparse rows."""

from typing import NamedTuple

from ..machine.ordinary import Grid, Positions, ShortPositions, Vector, compiled
from .vectors import add_multiple, fill


class ScaledRows(NamedTuple):
    """CSR rows, already centred and scaled."""

    values: Vector
    indices: ShortPositions
    indptr: Positions


@compiled
def add_border(
    rows: ScaledRows, h: Vector, places: Positions, common: Vector, border: Grid
) -> None:
    """border[j, c] += sum_i h_i x_ij x_ic, where c is a common term's place in `places`.

    `places` is negative for the other terms. It and `border` end with the column of ones.
    `common` is scratch, for one row's common terms.
    """
    ones = len(border) - 1
    for i in range(len(h)):
        fill(common, 0.0)
        if places[ones] >= 0:
            common[places[ones]] = h[i]
        for position in range(rows.indptr[i], rows.indptr[i + 1]):
            place = places[rows.indices[position]]
            if place >= 0:
                common[place] = h[i] * rows.values[position]
        for position in range(rows.indptr[i], rows.indptr[i + 1]):
            add_multiple(border[rows.indices[position]], rows.values[position], common)
        add_multiple(border[ones], 1.0, common)
