"""Which curvature to build, and when: never spend much more on it than on everything else."""

import math

from .curvature import (
    MAX_FACTOR_SIZE,
    ClassBlocks,
    Curvature,
    Diagonal,
    Exact,
    Sampled,
    SharedAxes,
    cholesky_cost,
)
from .objective import Objective

_OVERHEAD = 1.5e6  # Python's share of an iteration, in multiply-adds
_VECTOR_COST = 200  # the same for each parameter
_HARD = 150  # passes; a fit that takes more needs Newton's method
_HARD_WAIT = 5  # passes between a hard fit's Hessians
_ADVANCE = 6  # iterations' worth of work that the first curvature may cost
_RECENT = 4  # estimates that show the present rate of progress
_KINDS: tuple[type[Curvature], ...] = (Exact, Sampled, ClassBlocks, SharedAxes, Diagonal)


class Schedule:
    """Counts work in iterations. It estimates from shapes, not clocks, so fits are reproducible."""

    def __init__(self) -> None:
        self.kind: type[Curvature] = Diagonal
        self._costs: dict[type[Curvature], float] = {}
        self._spent = self._spent_on_fit = self._age = 0
        self._estimates: list[float] = []
        self._is_stuck = False

    def price(self, objective: Objective, n_moving: int) -> None:
        """`n_moving` is the number of entries that an exact Hessian would cover."""
        d, K = objective.shape
        iteration = objective.summary.pass_work + _VECTOR_COST * d * K + _OVERHEAD
        if not objective.penalty.is_smooth and n_moving <= MAX_FACTOR_SIZE and self.kind is Exact:
            iteration += 3 * cholesky_cost(n_moving)  # each direction factorises the matrix anyway
        self._costs = {kind: kind.cost(objective, n_moving) / iteration for kind in _KINDS}

    @property
    def exact_cost(self) -> float:
        return self._costs[Exact]

    @property
    def has_better(self) -> bool:
        return self._affordable() is not self.kind

    def build(self) -> type[Curvature]:
        """The kind to build now, which is then counted as built."""
        self.kind, self._age, self._estimates = self._affordable(), 0, []
        return self.kind

    def record(self, estimate: float, passes: int) -> None:
        self._spent += passes
        self._spent_on_fit += passes
        self._age += passes
        self._estimates.append(estimate)

    def restart(self) -> None:
        """A new objective: the estimates so far say nothing of its progress."""
        self._estimates, self._spent_on_fit, self._is_stuck = [], 0, False

    def spare_no_cost(self) -> bool:
        """Treat the fit as hard. Returns whether that allows better curvature than the last."""
        self._spent_on_fit += _HARD
        self._is_stuck = True
        return self._affordable() is Exact and self.kind is not Exact

    def is_due(self, target: float) -> bool:
        """Whether reaching `target` at the present rate would cost well over new curvature."""
        kind = self._affordable()
        cost, recent = self._costs[kind], self._estimates[-_RECENT:]
        if kind is Exact and cost < 1:
            return True
        if kind is Exact and self._spent_on_fit >= _HARD:
            cost = min(cost, _HARD_WAIT)
        wait = 1.5 * cost
        if issubclass(kind, Exact) and not issubclass(self.kind, Exact):
            wait = cost / 2  # it gains so much that it is worth having early
        elif kind is self.kind and kind is not Exact:
            # An approximation gains less each time it is redone, so the waits between them double.
            wait = max(wait, self._spent_on_fit / 2)
        if self._age < wait or len(recent) < 2:
            return False
        rate = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
        return math.log(recent[-1] / target) > rate * 2 * cost

    def _affordable(self) -> type[Curvature]:
        most = math.inf if self._is_stuck else self._spent_on_fit * (self._spent_on_fit >= _HARD)
        if self._costs[Exact] < most:
            return Exact
        budget = _ADVANCE + self._spent
        needless = Exact if 2 * self._costs[Sampled] < self._costs[Exact] else Sampled
        kinds = (
            kind for kind, cost in self._costs.items() if cost <= budget and kind is not needless
        )
        return next(kinds, Diagonal)
