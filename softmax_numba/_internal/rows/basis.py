"""The terms that a model is linear in."""

from typing import NamedTuple, Self

import numpy as np

from ..types import Array, Matrix


class Basis(NamedTuple):
    """(column - shift) * scale for each column, and then maybe a column of ones.

    Sparse data shifts only the values that it stores, so only a full column may have a shift.
    """

    shift: Array
    scale: Array
    has_intercept: bool
    precision: type = np.float64  # of a pass's arithmetic

    @classmethod
    def plain(cls, n_columns: int, has_intercept: bool, precision: type = np.float64) -> Self:
        return cls(np.zeros(n_columns), np.ones(n_columns), has_intercept, precision)

    @property
    def n_columns(self) -> int:
        return len(self.shift)

    @property
    def n_terms(self) -> int:
        return len(self.shift) + self.has_intercept

    def equals(self, other: "Basis") -> bool:
        """Return whether two bases make the same terms, in the same precision."""
        if self is other:  # only a shortcut
            return True
        return (
            self.has_intercept == other.has_intercept
            and self.precision == other.precision
            and np.array_equal(self.shift, other.shift)
            and np.array_equal(self.scale, other.scale)
        )

    def select(self, columns: Array | slice) -> Self:
        return self._replace(shift=self.shift[columns], scale=self.scale[columns])

    def terms(self, X: Matrix) -> Array:
        """Return the terms of a few rows, as a dense float64 array."""
        terms = np.ones((X.shape[0], self.n_terms))
        columns = terms[:, : self.n_columns]
        np.subtract(X if isinstance(X, np.ndarray) else X.toarray(), self.shift, out=columns)
        columns *= self.scale
        return terms

    def to_user_units(self, theta: Array) -> Array:
        """Return the columns' coefficients, then a row of intercepts, for a theta or a stack.

        This is linear in theta.
        """
        d = self.n_columns
        result = np.empty((*theta.shape[:-2], d + 1, theta.shape[-1]))
        coefficients = result[..., :d, :]
        np.multiply(theta[..., :d, :], self.scale[:, None], out=coefficients)
        intercepts = theta[..., d, :] if self.has_intercept else 0.0
        result[..., d, :] = intercepts - self.shift @ coefficients
        return result

    def from_user_units(self, theta: Array) -> Array:
        """Undo `to_user_units`, for one theta."""
        result = theta[: self.n_terms].copy()
        result[self.n_columns :] += self.shift @ theta[:-1]
        result[: self.n_columns] /= self.scale[:, None]
        return result
