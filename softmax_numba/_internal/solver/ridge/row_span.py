"""A wide ridge, solved in the span of its rows: with a column for each row, not each feature.

Let T be the penalised terms, each over the root of its ridge, and T T^T = L L^T. A plain ridge on L
has the same optimum. A model is then finished and proven on X itself. Cross-validation's folds,
which need only scores, stay on L.
"""

from dataclasses import replace

import numpy as np

from ...jit.threads import batches, for_each, interruptibly
from ...rows.rows import Rows
from ...rows.summary import summarise
from ...types import Array
from .. import tuning
from ..objective import Objective
from ..penalty import Penalty

_CHUNK_VALUES = 1 << 18  # of T at a time, to stay in cache
_GRAM_PARTS = 4
_WELL_CONDITIONED = 1e-3  # L's least pivot over its longest row; a worse one loses too much


class RowSpan:
    """The smaller problem, as `loss` and `unit`, and the way back to the whole one."""

    def __init__(self, loss: Objective, unit: Penalty) -> None:
        assert isinstance(loss.data, Rows)
        self._rows = loss.data
        basis = loss.basis
        d = basis.n_columns
        self._free = np.flatnonzero(unit.is_free[:d])
        # A free term is not in T: its scale there is zero.
        self._ridge_scale = np.where(unit.is_free, np.inf, unit.ridge[:, 0])[:, None] ** -0.5
        self._basis = basis._replace(scale=basis.scale * self._ridge_scale[:d, 0])
        self._axes: Array | None = None  # Q, if L came from a QR factorisation of T^T
        self._factor, self._is_precise = self._factorise()

        free_terms = basis.select(self._free).terms(self._rows.X[:, self._free])
        X = np.hstack([self._factor, free_terms[:, : len(self._free)]])
        rows = replace(self._rows, X=X)
        self.loss = Objective.unpenalised(rows, summarise(rows, loss.shape[1]), basis.has_intercept)
        n = len(self._factor)
        ridge = np.zeros((self.loss.shape[0], 1))
        ridge[:n, 0] = self.loss.basis.scale[:n] ** 2
        self.unit = Penalty.of(ridge)

    @property
    def stand_in(self) -> Array | None:
        """L, if a plain ridge on any of its rows predicts the others just as one on X would."""
        return self._factor if self._is_precise and len(self._free) == 0 else None

    def expand(self, theta: Array) -> Array:
        """Return the theta of the whole problem that gives the same scores."""
        from scipy.linalg import solve_triangular

        small = self.loss.to_user_units(theta)
        n = len(self._factor)
        d = self._basis.n_columns
        if self._axes is None:
            row_mix = solve_triangular(self._factor.T, small[:n], check_finite=False)
            whole = self._rows.weighted_sums(self._basis, np.ascontiguousarray(row_mix))[0]
            small[-1] += self._constant * row_mix.sum(axis=0)
        else:
            whole = np.zeros((self._basis.n_terms, theta.shape[1]))
            whole[:d] = self._axes @ small[:n]
        whole *= self._ridge_scale
        whole[self._free] = small[n:-1]
        whole[d:] = small[-1]
        return whole

    def _factorise(self) -> tuple[Array, bool]:
        """Return L, and whether it keeps T's digits. QR does, but needs T whole."""
        factor = interruptibly(self._by_cholesky)
        pivots = factor.diagonal()
        if pivots.min() > _WELL_CONDITIONED * np.linalg.norm(factor, axis=1).max():
            return factor, True
        has_room = len(factor) * self._basis.n_columns <= tuning.DENSE_VALUES
        if has_room or not pivots.all():
            return interruptibly(self._by_qr), True
        return factor, False

    def _terms(self, columns: slice) -> Array:
        part = self._basis._replace(has_intercept=False).select(columns)
        return part.terms(self._rows.X[:, columns])

    def _by_cholesky(self) -> Array:
        n, d = self._rows.X.shape
        chunks = [slice(*chunk) for chunk in batches(d, max(_CHUNK_VALUES / n, 256))]
        grams = np.zeros((min(_GRAM_PARTS, len(chunks)), n, n))

        def add_part(part: int) -> None:
            for columns in chunks[part :: len(grams)]:
                terms = self._terms(columns)
                grams[part] += terms @ terms.T

        for_each(add_part, range(len(grams)), n * n * d / 2)
        gram = grams.sum(axis=0)
        # Centred rows are dependent. A constant column mends that, and the intercept makes it idle.
        self._constant = gram.trace() / n**2 if self._basis.has_intercept else 0.0
        try:
            return np.linalg.cholesky(gram + self._constant)
        except np.linalg.LinAlgError:
            return np.zeros((n, n))

    def _by_qr(self) -> Array:
        terms = self._terms(slice(None)).T
        order = np.argsort(-np.abs(terms).max(axis=1))  # largest first keeps the small ones' digits
        axes, upper = np.linalg.qr(terms[order])
        self._axes = axes[np.argsort(order)]
        return upper.T
