"""Solve, then check that there was an optimum to find."""

from typing import NamedTuple

from .._types import Array
from .minimise import Solver
from .objective import Objective
from .separation import Separation, find_separation, floor_of


class Outcome(NamedTuple):
    theta: Array  # (terms, K)
    value: float
    gap: float
    n_iter: int
    converged: bool
    separation: Separation | None


def solve(objective: Objective, theta: Array, tol: float, max_iter: int) -> Outcome:
    """Minimise an unpenalised objective from `theta`."""
    floor = floor_of(objective) if objective.is_convex else 0.0
    point, gap, n_iter, converged = Solver().minimise(objective, theta, tol, max_iter, floor)
    separation = find_separation(objective, point) if objective.is_convex else None
    return Outcome(point.theta, point.value, gap, n_iter, converged, separation)
