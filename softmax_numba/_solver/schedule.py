"""Which curvature to build, and when: never spend much more on it than on everything else."""

import math

from .curvature import ClassBlocks, Curvature, Diagonal, Exact
from .objective import Objective

_OVERHEAD = 2e6  # Python's share of an iteration, in multiply-adds
_VECTOR_COST = 200  # the same for each parameter
_HARD = 200  # iterations; a problem that takes more needs Newton's method, whatever it costs
_ADVANCE = 6  # iterations' worth of work that the first curvature may cost


class Schedule:
    """Counts work in iterations. It estimates from shapes, not clocks, so fits are reproducible."""

    def __init__(self, objective: Objective) -> None:
        d, K = objective.shape
        iteration = objective.summary.pass_work + _VECTOR_COST * d * K + _OVERHEAD
        kinds: tuple[type[Curvature], ...] = (Exact, ClassBlocks, Diagonal)
        self._costs = {kind: kind.cost(objective) / iteration for kind in kinds}
        self._kind: type[Curvature] = Diagonal
        self._spent = 0
        self._age = 0
        self._gaps: list[float] = []

    def build(self) -> type[Curvature]:
        """The kind to build now, which is then counted as built."""
        self._kind, self._age, self._gaps = self._affordable(), 0, []
        return self._kind

    def record(self, gap: float, passes: int) -> None:
        self._spent += passes
        self._age += passes
        self._gaps.append(gap)

    def restart(self) -> None:
        """A new objective: the gaps so far say nothing of its progress."""
        self._gaps = []

    def is_due(self, target: float) -> bool:
        """Whether reaching `target` at the present rate would cost well over new curvature."""
        kind = self._affordable()
        cost, recent = self._costs[kind], self._gaps[-4:]
        if kind is Exact and self._spent > _HARD:
            cost = min(cost, 8)
        wait = 1.5 * cost
        if kind is Exact and self._kind is not Exact:
            wait = cost / 2  # it gains so much that it is worth having early
        elif kind is self._kind and kind is not Exact:
            # An approximation gains less each time it is redone, so the waits between them double.
            wait = max(wait, self._spent / 2)
        if self._age < wait:
            return False
        if len(recent) == 1:
            return cost < 1
        rate = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
        return math.log(recent[-1] / target) > rate * 2 * cost

    def _affordable(self) -> type[Curvature]:
        budget = _ADVANCE + self._spent
        return next((kind for kind, cost in self._costs.items() if cost <= budget), Diagonal)
