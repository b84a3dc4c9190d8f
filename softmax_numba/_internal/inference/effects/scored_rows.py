"""Probabilities and their slopes for some rows: row by row, or summed with their derivatives.

There are K classes. Scores and probabilities are (K, rows), so that NumPy's loops run along the
rows. A sum is (K, 1 + K * terms): each class's weighted total, and then that total's derivatives
by the coefficients, which the delta method needs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from ...jit.threads import batches
from ...types import Array, Matrix
from ..variables import MatrixPart

_FEW_COLUMNS = 16  # so few cost less dense, even if they are mostly zeros
_VALUES_AT_ONCE = 1 << 20  # in a temporary array
_LEAST_ROWS = 256  # in a matrix product
_SAFE_SHIFT = 100  # between scores: the square of its exponential is far from overflow


_NO_CHANGE = MatrixPart(np.arange(0), np.empty((1, 0)))


@dataclass(frozen=True)
class ScoredRows(ABC):
    """A few rows, with the scores from the parts of the model matrix that they have so far."""

    coef: Array  # (terms, K), for the columns less their origin; the intercept's is last
    origin: Array
    weights: Array
    scores: Array
    parts: tuple[MatrixPart, ...] = ()

    def plus(self, *parts: MatrixPart) -> Self:
        """Return the same rows with these further columns."""
        centred = [piece for part in parts for piece in _centred(part, self.origin)]
        scores = self.scores
        for part in centred:
            scores = scores + part.scores(self.coef)
        return replace(self, scores=scores, parts=(*self.parts, *centred))

    @abstractmethod
    def probabilities(self, changes: MatrixPart = _NO_CHANGE) -> Array:
        """Return p once for each row of `changes`, which gives all rows those further columns."""

    @abstractmethod
    def slopes(self, column_slopes: list[MatrixPart]) -> Array:
        """Return p's slope by some variables, given the model matrix's slope by each."""


class SeparateRows(ScoredRows):
    """Gives each row's own values: (changes or variables, K, rows)."""

    def probabilities(self, changes: MatrixPart = _NO_CHANGE) -> Array:
        new_terms = changes.dense() - self.origin[changes.columns]
        shifts = new_terms @ self.coef[changes.columns]
        return softmax(self.scores + shifts[:, :, None], axis=1)

    def slopes(self, column_slopes: list[MatrixPart]) -> Array:
        p = softmax(self.scores, axis=0)
        return np.array([p * _log_slope(p, part, self.coef) for part in column_slopes])


class SummedRows(ScoredRows):
    """Gives weighted sums with their derivatives: (changes or variables, K, 1 + K * terms)."""

    def probabilities(self, changes: MatrixPart = _NO_CHANGE) -> Array:
        """Sum p_k, whose derivative by coef[l, c] is p_k (1{k = c} - p_c) x_l."""
        new_terms = changes.dense() - self.origin[changes.columns]
        shifts = new_terms @ self.coef[changes.columns]
        if np.abs(shifts - shifts[0]).max() < _SAFE_SHIFT:
            crossed = self._cross_shifted(shifts)
        else:
            crossed = np.vstack([self._cross_shifted(shift[None]) for shift in shifts])
        # A new term is the same in every row, so its sums are a multiple of the intercept's.
        crossed[..., changes.columns] = crossed[..., -1:] * new_terms[:, None, None]
        return _pack(crossed, _derivatives(crossed))

    def slopes(self, column_slopes: list[MatrixPart]) -> Array:
        """Sum e_k = p_k (u_k - p.u), where u = dx @ coef and dx is the model matrix's slope.

        Its derivative by coef[l, c] is
            (1{k = c} e_k - e_k p_c - e_c p_k) x_l  +  p_k (1{k = c} - p_c) dx_l
        """
        n_terms, K = self.coef.shape
        p = softmax(self.scores, axis=0)
        weighted_p = p * self.weights
        e = np.vstack([weighted_p * _log_slope(p, dx, self.coef) for dx in column_slopes])
        with_x = self._cross(e, p, self.parts).reshape(-1, K, K, n_terms)
        with_dx = np.array([self._cross(weighted_p, p, (dx,)) for dx in column_slopes])
        with_dx[..., -1] = 0  # the intercept has no slope
        return _pack(with_x, _derivatives(with_x + with_dx) - with_x.swapaxes(1, 2))

    def _cross_shifted(self, shifts: Array) -> Array:
        """Return the sums of w p_k p_c x_l with each shift added to the scores: (shifts, K, K, l).

        Going from the first shift to another multiplies each p_k by some b_k, and divides it by
        p.b. So one matrix product serves many shifts, with no more exponentials of the rows.
        """
        K, n_rows = self.scores.shape
        p = softmax(self.scores + shifts[0][:, None], axis=0)
        pairs = (p[:, None] * (p * self.weights)).reshape(K * K, n_rows)
        crossed = np.empty((len(shifts), K, K, len(self.coef)))
        for start, stop in batches(len(shifts), _VALUES_AT_ONCE / n_rows):
            b = softmax(shifts[start:stop] - shifts[0], axis=1)
            factors = b @ p
            np.square(factors, out=factors)
            np.reciprocal(factors, out=factors)
            sums = self._cross(factors, pairs, self.parts).reshape(len(b), K, K, -1)
            b_pairs = b[:, :, None] * b[:, None]
            crossed[start:stop] = sums * b_pairs[..., None]
        return crossed

    def _cross(self, left: Array, right: Array, parts: tuple[MatrixPart, ...]) -> Array:
        """Return the sums over rows of left_k right_c x_l, for these parts and the intercept."""
        crossed = np.zeros((len(left), len(right), len(self.coef)))
        crossed[:, :, -1] = left @ right.T
        for part in parts:
            if part.values.shape[0] == 1:
                crossed[:, :, part.columns] = crossed[:, :, -1:] * part.dense()
            elif len(part.columns):
                crossed[:, :, part.columns] = _triple_sums(left, right, part.values)
        return crossed


def _log_slope(p: Array, column_slope: MatrixPart, coef: Array) -> Array:
    """Return the slope of log p_k, which is u_k - p.u if u is the scores' slope."""
    u = column_slope.scores(coef)
    return u - (p * u).sum(axis=0)


def _triple_sums(left: Array, right: Array, X: Matrix) -> Array:
    """Return the sums over rows i of left[k, i] right[c, i] X[i, l].

    The narrower of `left` and X is multiplied by `right` first, to keep the temporary array small.
    """
    n_rows, n_columns = X.shape
    sums = np.zeros((len(left), len(right), n_columns))
    width = len(right) * min(len(left), n_columns)
    for start, stop in batches(n_rows, max(_VALUES_AT_ONCE / width, _LEAST_ROWS)):
        run = slice(start, stop)
        if n_columns <= len(left):
            x = X[run] if isinstance(X, np.ndarray) else X[run].toarray()
            pairs = (right[:, None, run] * x.T).reshape(-1, stop - start)
            sums += (left[:, run] @ pairs.T).reshape(sums.shape)
        else:
            pairs = (left[:, None, run] * right[:, run]).reshape(-1, stop - start)
            sums += (pairs @ X[run]).reshape(sums.shape)
    return sums


def _centred(part: MatrixPart, origin: Array) -> list[MatrixPart]:
    """Return the columns less their origin. Sparse columns whose origin is zero stay sparse."""
    columns, values = part
    if isinstance(values, np.ndarray) or len(columns) <= _FEW_COLUMNS:
        return [MatrixPart(columns, np.subtract(part.dense(), origin[columns], order="F"))]
    is_shifted = origin[columns] != 0
    shifted = MatrixPart(columns[is_shifted], values[:, is_shifted].toarray())
    unshifted = MatrixPart(columns[~is_shifted], values[:, ~is_shifted])
    return [*_centred(shifted, origin), unshifted]


def _derivatives(crossed: Array) -> Array:
    """Turn sums of e_k p_c x_l into sums of e_k (1{k = c} - p_c) x_l. The p_c add up to one."""
    derivatives = -crossed
    diagonal = np.einsum("ikkl->ikl", derivatives)  # a view
    diagonal += crossed.sum(axis=2)
    return derivatives


def _pack(crossed: Array, derivatives: Array) -> Array:
    """Put each sum of e_k before its derivatives. It is the sum of e_k p_c x_l over c, at x = 1."""
    totals = crossed[..., -1].sum(axis=2)
    return np.dstack([totals, derivatives.reshape(*totals.shape, -1)])
