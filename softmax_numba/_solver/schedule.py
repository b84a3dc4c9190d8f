"""Which curvature to build, and when: never spend much more on it than on everything else."""

import math

from .curvature import (
    ClassBlocks,
    Curvature,
    Diagonal,
    Exact,
    Sampled,
    SharedAxes,
    Unformed,
    cholesky_cost,
)
from .objective import Objective

_OVERHEAD = 1.5e6  # Python's share of an iteration, in multiply-adds
_VECTOR_COST = 200  # the same for each parameter
_HARD = 150  # passes; a fit that takes more needs Newton's method
_HARD_WAIT = 5  # passes between a hard fit's Hessians
_ADVANCE = 6  # iterations' worth of work that the first curvature may cost
_MOST_SWEPT = 100  # iterations' worth of work that a direction without a matrix may cost
_DEAREST_DIRECTION = 200  # the same for a lasso's direction from a matrix
_NEARLY_STILL = 1e-4  # an estimate below which the Hessian hardly changes
_RECENT = 4  # estimates that show the present rate of progress
_KINDS: tuple[type[Curvature], ...] = (Exact, Unformed, Sampled, ClassBlocks, SharedAxes, Diagonal)


class Schedule:
    """Counts work in iterations. It estimates from shapes, not clocks, so fits are reproducible."""

    def __init__(self) -> None:
        self.kind: type[Curvature] = Diagonal
        self.trusts_sweeps = True  # until a direction without a matrix fails to settle
        self._costs: dict[type[Curvature], float] = {}
        self._spent = self._spent_on_fit = self._age = 0
        self._estimates: list[float] = []
        self._is_stuck = self._is_finishing = self._is_matrix_dear = False

    def price(self, objective: Objective, n_moving: int) -> None:
        """`n_moving` is the number of entries that an exact Hessian would cover."""
        d, K = objective.shape
        iteration = objective.summary.pass_work + _VECTOR_COST * d * K + _OVERHEAD
        direction = 0.0 if objective.penalty.is_smooth else 3 * cholesky_cost(n_moving)
        self._is_matrix_dear = direction > _DEAREST_DIRECTION * iteration
        if self.kind in (Exact, Sampled) and not self._is_matrix_dear:
            iteration += direction  # a lasso factorises the matrix for each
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
        self._is_finishing = False
        return self.kind

    def record(self, estimate: float, passes: int) -> None:
        self._spent += passes
        self._spent_on_fit += passes
        self._age += passes
        self._estimates.append(estimate)

    def restart(self) -> None:
        """A new objective: the estimates so far say nothing of its progress."""
        self._estimates, self._spent_on_fit = [], 0
        self._is_stuck = self._is_finishing = False

    def spare_no_cost(self) -> bool:
        """Treat the fit as hard. Returns whether that allows better curvature than the last."""
        self._spent_on_fit += _HARD
        self._is_stuck = True
        return self._affordable() is Exact and self.kind is not Exact

    def is_due(self, target: float) -> bool:
        """Whether reaching `target` at the present rate would cost well over new curvature."""
        kind = self._affordable()
        cost = self._costs[kind]
        if kind is Exact and cost < 1:
            return True
        if kind is Exact and self._spent_on_fit >= _HARD:
            cost = min(cost, _HARD_WAIT)
        if kind is Sampled is self.kind and self._estimates[-1] < _NEARLY_STILL:
            return False  # another sample of the same Hessian would only lose the updates
        wait = 1.5 * cost
        if issubclass(kind, Exact) and not issubclass(self.kind, Exact):
            wait = cost / 2  # it gains so much that it is worth having early
        elif kind is self.kind and not issubclass(kind, Exact):
            # An approximation gains less each time it is redone, so the waits between them double.
            wait = max(wait, self._spent_on_fit / 2)
        return self._age >= wait and self._iterations_to(target) > 2 * cost

    def finish_exactly(self, target: float) -> bool:
        """Whether one Newton step, which would end the fit, is the quicker way. It is then next."""
        is_near = self.kind in (Exact, Sampled)
        self._is_finishing = is_near and self._iterations_to(target) > self.exact_cost + 1
        return self._is_finishing

    def _iterations_to(self, target: float) -> float:
        """At the present rate, or zero if that is not known yet."""
        recent = self._estimates[-_RECENT:]
        if len(recent) < 2:
            return 0.0
        rate = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
        return math.log(recent[-1] / target) / rate if rate > 0 else math.inf

    def _affordable(self) -> type[Curvature]:
        costs = self._costs
        most = math.inf if self._is_stuck else self._spent_on_fit * (self._spent_on_fit >= _HARD)
        if costs[Exact] < most or self._is_finishing:
            return Exact
        if self.trusts_sweeps and costs[Unformed] < min(costs[Exact], _MOST_SWEPT):
            return Unformed
        needless = {Unformed, Exact if 2 * costs[Sampled] < costs[Exact] else Sampled}
        needless |= {Exact, Sampled} if self._is_matrix_dear else set()
        budget = _ADVANCE + self._spent
        return next((k for k in costs if costs[k] <= budget and k not in needless), Diagonal)
