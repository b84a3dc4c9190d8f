"""Measures each term's critical penalty: the strength of a lasso below which it leaves zero."""

from typing import NamedTuple

import numpy as np

from ..data.rows import Rows
from ..types import Array
from . import tuning
from .objective import Objective
from .penalty import Penalty
from .proof import Proof


class _Scan(NamedTuple):
    """The last pass over every term."""

    residuals: Array  # (rows, K)
    critical_penalties: Array


class Screening:
    """On dense rows in memory, it skips terms that cannot have come near since the last scan."""

    def __init__(self, loss: Objective, unit: Penalty) -> None:
        self._loss = loss
        self._unit = unit
        self._inverse_thresholds = 1 / np.where(unit.is_free, np.inf, unit.lasso[:, 0])
        self._scan: _Scan | None = None

    def of_gradient(self, gradient: Array, terms: Array | slice = slice(None)) -> Array:
        """Return the critical penalties of these terms, from their rows of the loss's gradient."""
        sizes = np.ascontiguousarray(self._unit.sizes(gradient).T)  # a max along short rows is slow
        return sizes.max(axis=0) * self._inverse_thresholds[terms]

    def at(self, inner: Objective, terms: Array, proof: Proof, strength: float) -> Array:
        """Return all the critical penalties at the dual point of a proof on a few terms.

        Only those that are proven to be below `strength` may be guesses.
        """
        rows = inner.data
        if isinstance(rows, Rows) and isinstance(rows.X, np.ndarray):
            residuals = np.empty((len(rows.weights), proof.theta.shape[1]))
            rows.dual_gradient(inner.basis, proof.theta, proof.step, False, residuals)
            return self.of_residuals(residuals, strength)
        theta = np.zeros(self._loss.shape)
        theta[terms] = proof.theta
        step = np.zeros(self._loss.shape)
        step[terms[-len(proof.step) :]] = proof.step  # it may be for the intercept alone
        sums = self._loss.data.total(Rows.dual_gradient, self._loss.basis, theta, step, False)
        return self.of_gradient(sums.gradient)

    def of_residuals(self, residuals: Array, strength: float) -> Array:
        """Do the same from the rows' residuals w (q - y), whose sum with a term is its gradient."""
        rows = self._loss.data
        basis = self._loss.basis
        assert isinstance(rows, Rows)
        if self._scan is None:
            ones = np.ones((len(residuals), 1))
            lengths = np.sqrt(rows.weighted_sums(basis, ones, n_powers=2)[1, :, 0])
            self._lengths_over_thresholds = lengths * self._inverse_thresholds
        else:
            guesses, bounds = self._from_last_scan(self._scan, residuals)
            is_near = guesses > tuning.WORKING_SET_SHARE * strength
            doubtful = np.flatnonzero(is_near | (bounds > strength))
            if len(doubtful) <= tuning.RESCAN_SHARE * len(guesses):
                sums = rows.columns(doubtful).weighted_sums(basis.select(doubtful), residuals)
                guesses[doubtful] = self.of_gradient(sums[0, : len(doubtful)], doubtful)
                return guesses
        self._scan = _Scan(residuals, self.of_gradient(rows.weighted_sums(basis, residuals)[0]))
        return self._scan.critical_penalties

    def _from_last_scan(self, scan: _Scan, residuals: Array) -> tuple[Array, Array]:
        """Return guesses at the critical penalties, and upper bounds on them.

        With the residuals r = c r0 + e, Cauchy and Schwarz give |x . r| <= |c| |x . r0| + |x| |e|.
        """
        r0 = scan.residuals
        c = float(np.vdot(residuals, r0)) / (float(np.vdot(r0, r0)) or 1.0)
        squares_by_class = ((residuals - c * r0) ** 2).sum(axis=0)
        e_square = squares_by_class.sum() if self._unit.grouped else squares_by_class.max()
        guesses = abs(c) * scan.critical_penalties
        return guesses, guesses + e_square**0.5 * self._lengths_over_thresholds
