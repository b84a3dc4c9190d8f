"""The last two solutions of a path, and the start that they suggest for the next."""

import math

import numpy as np

from .._types import Array

_FURTHEST = 2  # times the last step in the penalty, that a straight line may be continued


class Trail:
    def __init__(self) -> None:
        self._stops: list[tuple[float, Array]] = []

    def add(self, strength: float, theta: Array) -> None:
        self._stops = [*self._stops[-1:], (strength, theta)]

    def reindex(self, size: int, sources: Array, targets: Array) -> None:
        """The terms have changed: row sources[i] becomes row targets[i], of `size`."""
        for i, (strength, theta) in enumerate(self._stops):
            moved = np.zeros((size, theta.shape[1]))
            moved[targets] = theta[sources]
            self._stops[i] = strength, moved

    def guess(self, strength: float, keeps_signs: bool) -> Array | None:
        """Continue in a straight line, on a log scale. A lasso's coefficients stop at zero."""
        if len(self._stops) < 2:
            return self._stops[0][1] if self._stops else None
        (earlier, before), (latest, last) = self._stops
        ratio = math.log(strength / latest) / (math.log(latest / earlier) or math.inf)
        if not 0 < ratio < _FURTHEST:
            return last
        guess = last + ratio * (last - before)
        return guess * (guess * last > 0) if keeps_signs else guess
