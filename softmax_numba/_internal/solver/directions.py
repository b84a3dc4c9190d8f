"""What the solver asks of a method, and what it gives one to be built from."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from ..types import Array
from .lasso.support import Support
from .objective import Objective, Point


class BuildContext(NamedTuple):
    """Where a method's curvature is built."""

    objective: Objective
    point: Point
    support: Support | None  # a lasso's
    damping: float  # curvature to add to every term


class Directions(ABC):
    """Curvature that was built at one point, and serves for the steps and penalties after it."""

    @abstractmethod
    def direction(self, objective: Objective, point: Point, is_fresh: bool) -> Array | None:
        """Return a step, shaped like theta, or None if the curvature must be built again.

        `is_fresh` says that it was built at this point, and then there must be a step.
        """

    def learn(self, before: Point, after: Point, length: float) -> None:  # noqa: B027
        """Take in a step of this length along the last direction."""

    def resume(self, point: Point) -> None:  # noqa: B027
        """Take in that the objective has changed, and the next direction is wanted from here."""
