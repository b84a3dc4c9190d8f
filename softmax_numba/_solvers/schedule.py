"""Which curvature to build, and when: never spend much more on it than on everything else."""

import math

from .._objective import Objective
from .curvature import ClassBlocks, Curvature, Diagonal, Exact

_OVERHEAD = 2e6  # Python's share of an iteration, in multiply-adds
_VECTOR_COST = 200  # the same for each parameter
ADVANCE = 8  # iterations' worth of work that the first curvature may cost
WAIT = 0.5
GAIN = 2.0
BASE = 0.0


class Schedule:
    """Counts work in iterations, estimated from shapes, so that a fit is reproducible."""

    def __init__(self, objective: Objective) -> None:
        d, K = objective.shape
        iteration = objective.summary.pass_work + _VECTOR_COST * d * K + _OVERHEAD
        kinds: tuple[type[Curvature], ...] = (Exact, ClassBlocks, Diagonal)
        self._costs = {kind: kind.cost(objective) / iteration for kind in kinds}
        self._spent = 0.0
        self._age = 0
        self._gaps: list[float] = []

    def build(self) -> type[Curvature]:
        """The kind to build now, which is then counted as built."""
        kind = self._affordable()
        self._age, self._gaps = 0, []
        return kind

    def record(self, gap: float, passes: int) -> None:
        self._spent += passes
        self._age += passes
        self._gaps.append(gap)

    def restart(self) -> None:
        """A new objective: the gaps so far say nothing of its progress."""
        self._gaps = []

    def is_due(self, target: float) -> bool:
        """Whether reaching `target` at the present rate would cost more than new curvature."""
        cost = self._costs[self._affordable()]
        if self._age < WAIT * cost or not self._gaps:
            return False
        recent = self._gaps[-4:]
        if len(recent) == 1:
            return cost < 1
        rate = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
        return math.log(recent[-1] / target) > rate * (GAIN * cost + BASE)

    def _affordable(self) -> type[Curvature]:
        budget = ADVANCE + self._spent
        return next((kind for kind, cost in self._costs.items() if cost <= budget), Diagonal)
