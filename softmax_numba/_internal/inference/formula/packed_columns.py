"""Columns that are mostly zeros, as a formula's factors give them, and their products."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ...types import Array
from ..variables import MatrixPart

_MOST_DENSE = 64  # columns; more, if mostly zeros, come from a factor with many levels


class PackedColumns(NamedTuple):
    """A matrix of `width` columns, as the same number of entries in each row.

    Both arrays are (rows, entries). Either has one row if all its rows would be alike.
    """

    values: Array
    columns: Array
    width: int

    @classmethod
    def of_nonzeros(cls, matrix: Array) -> Self:
        """Use as few entries a row as will hold those that are not zero."""
        n_entries = np.count_nonzero(matrix, axis=1).max(initial=0)
        nonzeros_first = np.argsort(matrix == 0, axis=1, kind="stable")
        columns = nonzeros_first[:, :n_entries].copy()
        return cls(np.take_along_axis(matrix, columns, axis=1), columns, matrix.shape[1])

    @classmethod
    def of_all(cls, matrix: Array) -> Self:
        return cls(matrix, np.arange(matrix.shape[1])[None], matrix.shape[1])

    def times(self, other: "PackedColumns") -> "PackedColumns":
        """Multiply every column by every one of the other's. Ours vary fastest."""
        values = other.values[:, :, None] * self.values[:, None]
        columns = other.columns[:, :, None] * self.width + self.columns[:, None]
        return PackedColumns(
            values=values.reshape(len(values), -1),
            columns=columns.reshape(len(columns), -1),
            width=self.width * other.width,
        )


def side_by_side(pieces: dict[range, PackedColumns], n_rows: int = 1) -> MatrixPart:
    """Join the pieces, each of which is keyed by its columns in the model, in at least n_rows."""
    model_columns = np.array([j for span in pieces for j in span], np.intp)
    n_rows = max([n_rows, *(len(piece.values) for piece in pieces.values())])
    n_entries = sum(piece.values.shape[1] for piece in pieces.values())
    values = np.empty((n_rows, n_entries), order="F")
    columns = np.empty((n_rows, n_entries), np.intp, order="F")
    first_entry = 0
    first_column = 0
    for piece in pieces.values():
        entries = slice(first_entry, first_entry + piece.values.shape[1])
        values[:, entries] = piece.values
        columns[:, entries] = first_column + piece.columns
        first_entry = entries.stop
        first_column += piece.width

    shape = (n_rows, len(model_columns))
    if len(model_columns) <= max(_MOST_DENSE, 2 * n_entries):
        dense = np.zeros(shape)
        np.put_along_axis(dense, columns, values, axis=1)
        return MatrixPart(model_columns, dense)
    row_starts = np.arange(n_rows + 1) * n_entries
    stored = sparse.csr_array((values.ravel(), columns.ravel(), row_starts), shape)
    stored.eliminate_zeros()
    return MatrixPart(model_columns, stored.sorted_indices())
