"""Sums of probabilities and of their slopes, with the derivatives that the delta method needs.

A sum is (K, 1 + K * terms): each class's value, then its derivatives by the coefficients. Scores
and probabilities are (K, rows), so that NumPy's loops run along the rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..data.batches import batches
from ..types import Array, Matrix

_FEW = 16  # columns, which cost less dense even if they are mostly zeros
_VALUES = 1 << 20  # in a temporary array
_SAFE_SHIFT = 100  # between scores: the square of its exponential is far from overflow


class Part(NamedTuple):
    """Some of the terms. The matrix has one row if all its rows would be alike."""

    columns: Array
    matrix: Matrix

    def dense(self) -> Array:
        return self.matrix if isinstance(self.matrix, np.ndarray) else self.matrix.toarray()

    def scores(self, coef: Array) -> Array:
        if isinstance(self.matrix, np.ndarray):
            return np.dot(coef[self.columns].T, self.matrix.T)
        return (self.matrix @ coef[self.columns]).T


_NO_CHANGE = Part(np.arange(0), np.empty((1, 0)))


class Scene(NamedTuple):
    """A few rows, with the terms that they have been given so far."""

    coef: Array  # for the terms less their origin; the intercept's is last
    origin: Array
    weights: Array
    scores: Array
    parts: list[Part]

    def plus(self, *parts: Part) -> "Scene":
        new = [piece for part in parts for piece in _centred(part, self.origin)]
        scores = sum((part.scores(self.coef) for part in new), self.scores)
        return self._replace(scores=scores, parts=self.parts + new)

    def sum_probabilities(self, changes: Part = _NO_CHANGE) -> Array:
        """Of p_k, whose derivative by coef[l, c] is p_k (1{k = c} - p_c) x_l: one for each change.

        A change gives every row the same further terms. That multiplies each p_k by one b_k and
        divides it by p.b, so one matrix product serves many changes, with no more exponentials.
        """
        (K, n), terms = self.scores.shape, changes.dense() - self.origin[changes.columns]
        shifts = terms @ self.coef[changes.columns]
        crossed = np.empty((len(shifts), K, K, len(self.coef)))
        is_safe = np.abs(shifts - shifts[0]).max() < _SAFE_SHIFT
        for start, stop in batches(len(shifts), _VALUES / n if is_safe else 1):
            if start == 0 or not is_safe:
                first = shifts[start]
                p = softmax(self.scores + first[:, None], axis=0)
                pairs = (p[:, None] * (p * self.weights)).reshape(K * K, n)
            b = softmax(shifts[start:stop] - first, axis=1)
            divisors = b @ p
            np.reciprocal(np.square(divisors, out=divisors), out=divisors)
            sums = self._cross(divisors, pairs, self.parts).reshape(len(b), K, K, -1)
            crossed[start:stop] = sums * (b[:, :, None] * b[:, None])[..., None]
        crossed[..., changes.columns] = crossed[..., -1:] * terms[:, None, None]
        return _pack(crossed, _derivatives(crossed))

    def sum_slopes(self, slopes: list[Part]) -> Array:
        """For each slope dx of the terms, of e_k = p_k (u_k - p.u), where u = dx @ coef.

        Its derivative is (1{k = c} e_k - e_k p_c - e_c p_k) x_l + p_k (1{k = c} - p_c) dx_l.
        """
        (d, K), p = self.coef.shape, softmax(self.scores, axis=0)
        weighted, us = p * self.weights, (dx.scores(self.coef) for dx in slopes)
        e = np.vstack([weighted * (u - (p * u).sum(axis=0)) for u in us])
        crossed = self._cross(e, p, self.parts).reshape(-1, K, K, d)
        direct = np.array([self._cross(weighted, p, [dx]) for dx in slopes])
        direct[..., -1] = 0  # the intercept has no slope
        return _pack(crossed, _derivatives(crossed + direct) - crossed.swapaxes(1, 2))

    def _cross(self, e: Array, p: Array, parts: list[Part]) -> Array:
        """Sums of e_k p_c x_l, for the parts and intercept. A narrow pair is multiplied first."""
        crossed = np.zeros((len(e), len(p), len(self.coef)))
        crossed[:, :, -1] = e @ p.T
        for columns, matrix in parts:
            sums = np.zeros((len(e), len(p) * len(columns)))
            if matrix.shape[0] == 1:
                sums += (crossed[:, :, -1:] * Part(columns, matrix).dense()).reshape(sums.shape)
            elif len(columns):
                size = max(_VALUES / len(p) / min(len(e), len(columns)), 256)
                for some in (slice(*run) for run in batches(p.shape[1], size)):
                    left, right, x = e[:, some], p[:, some], Part(columns, matrix[some])
                    if len(columns) <= len(e):
                        sums += left @ (right[:, None] * x.dense().T).reshape(sums.shape[1], -1).T
                    else:
                        pairs = (left[:, None] * right).reshape(-1, left.shape[1])
                        sums += (pairs @ x.matrix).reshape(sums.shape)
            crossed[:, :, columns] = sums.reshape(len(e), len(p), -1)
        return crossed


class RowScene(Scene):
    """The same quantities for each row, not summed: (changes or slopes, K, rows)."""

    def sum_probabilities(self, changes: Part = _NO_CHANGE) -> Array:
        shifts = (changes.dense() - self.origin[changes.columns]) @ self.coef[changes.columns]
        return softmax(self.scores + shifts[:, :, None], axis=1)

    def sum_slopes(self, slopes: list[Part]) -> Array:
        p = softmax(self.scores, axis=0)
        moves = (dx.scores(self.coef) for dx in slopes)
        return np.array([p * (u - (p * u).sum(axis=0)) for u in moves])


def _centred(part: Part, origin: Array) -> list[Part]:
    """The terms less their origin. What is sparse and not shifted stays so."""
    columns, matrix = part
    if isinstance(matrix, np.ndarray) or len(columns) <= _FEW:
        return [Part(columns, np.subtract(part.dense(), origin[columns], order="F"))]
    moves = origin[columns] != 0
    shifted = Part(columns[moves], matrix[:, moves].toarray())
    return [*_centred(shifted, origin), Part(columns[~moves], matrix[:, ~moves])]


def _derivatives(crossed: Array) -> Array:
    """The sums of e_k (1{k = c} - p_c) x_l, since the p_c add up to one."""
    result = -crossed
    np.einsum("ikkl->ikl", result)[:] += crossed.sum(axis=2)
    return result


def _pack(crossed: Array, derivatives: Array) -> Array:
    values = crossed[..., -1].sum(axis=2)  # the last term is one
    return np.dstack([values, derivatives.reshape(*values.shape, -1)])
