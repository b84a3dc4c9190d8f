"""A start for a ridge at a new penalty, guessed from its fits at others."""

import math
from collections.abc import Mapping

import numpy as np

from ...types import Array

_REACH = 1.0  # in log strength: how far a line beyond the fits is better than the last of them


class Predictor:
    """The optimum is smooth in the logarithm of the strength. A lasso's has kinks.

    A guess follows the curve through the two nearest fits on each side. Past the last fit that is a
    line: a parabola would multiply, from fit to fit, errors in directions that are nearly flat.
    """

    def __init__(self, optima: Mapping[float, Array]) -> None:
        """`optima` are thetas by strength."""
        self._given = dict(optima)
        self._latest: dict[float, Array] = {}

    def remember(self, strength: float, theta: Array) -> None:
        latest = self._latest | {strength: theta}
        self._latest = dict(list(latest.items())[-2:])

    def guess(self, strength: float) -> Array | None:
        """Return a theta, or None if no fits are near enough."""
        known = self._given | self._latest
        optima = {math.log(other / strength): theta for other, theta in known.items()}
        below = sorted(node for node in optima if node <= 0)[-2:]
        above = sorted(node for node in optima if node > 0)[:2]
        nodes = below + above
        is_between = bool(below and above)
        if len(nodes) < 2 or not (is_between or min(map(abs, nodes)) < _REACH):
            return None
        guess = np.zeros_like(optima[nodes[0]])
        for node in nodes:  # Lagrange's formula
            weight = math.prod(other / (other - node) for other in nodes if other != node)
            guess += weight * optima[node]
        return guess
