"""What a minimisation is asked for, and what it gives back."""

import math
from typing import NamedTuple, Self

from ..types import Array
from .methods import Method
from .objective import Point
from .proof import ROUNDING_GAP, Proof

PROOF_ALLOWANCE = 100  # a fit has converged once its gap is proven within this many times `tol`
_WORST_ROUNDING = 1e-8  # a larger gap is never put down to rounding error


class Goal(NamedTuple):
    tol: float
    max_iter: int
    floor: float = 0.0  # a value this low ends the search, unconverged
    pauses: bool = False  # return when a proof first fails, so that the caller can look for why
    is_rough: bool = False  # stop on the estimated gap, with no proof
    method: Method | None = None  # use this one throughout, whatever it costs

    @property
    def gap(self) -> float:
        """The relative gap to be proven."""
        return max(PROOF_ALLOWANCE * self.tol, ROUNDING_GAP)

    def after(self, n_iter: int) -> Self:
        """Return the goal with the iterations that are left after so many."""
        return self._replace(max_iter=self.max_iter - n_iter)

    def is_over(self, solution: "Solution") -> bool:
        """Return whether the steps are used up, or the floor is reached."""
        return solution.n_iter >= self.max_iter or solution.point.value <= self.floor

    def is_met(self, point: Point, proof: Proof) -> bool:
        """Return whether the proof is good enough for `Model.converged`.

        A `tol` that asks for more than float64 can show is met at rounding level.
        """
        rounding_level = 2 * proof.rounding / (point.value or 1.0) + ROUNDING_GAP
        return proof.relative_gap(point) <= max(self.gap, min(rounding_level, _WORST_ROUNDING))


class Solution(NamedTuple):
    point: Point
    n_iter: int
    converged: bool
    proof: Proof | None = None
    has_failed: bool = False  # it stopped for want of a good direction, and not for rounding error
    is_paused: bool = False  # as the goal asked; `Solver.resume` goes on
    terms: Array | None = None  # those that the point is on, if not all; the rest are zero

    @property
    def gap(self) -> float:
        return math.inf if self.proof is None else self.proof.relative_gap(self.point)

    def after(self, n_iter: int) -> Self:
        """Return the solution with so many earlier iterations counted in."""
        return self._replace(n_iter=n_iter + self.n_iter)
