"""The record of a fit so far, which is all that `decide` sees. Only its own methods change it."""

import math
from dataclasses import dataclass, field
from enum import Enum

from . import tuning
from .methods import Method, Prices


class Ending(Enum):
    """What a fit is to end on."""

    PROOF = "a proof"
    ESTIMATE = "the estimated gap, since no proof is affordable"
    ROUGH = "the estimated gap, since no proof is wanted yet"


@dataclass(slots=True)
class CurvatureRecord:
    """What is known of the curvature. It lasts from one penalty of a path to the next."""

    method: Method | None = None  # None if there is no curvature that can give a direction
    prices: Prices = field(default_factory=lambda: Prices({}, 1.0))
    age: int = 0  # passes since it was built
    all_passes: int = 0  # at every penalty so far; they pay for better curvature


@dataclass(slots=True)
class SolverState:
    # What was asked for.
    ending: Ending
    max_iter: int
    tol: float  # the estimated gap at which to end; a failed proof lowers it
    advance: float = tuning.ADVANCE  # the budget for curvature, beyond the passes so far

    # The curvature.
    curvature: CurvatureRecord = field(default_factory=CurvatureRecord)
    is_fresh: bool = False  # it was built at the present point
    steps_since_build: int = 1  # that of an earlier penalty counts as used
    damping: float = 0.0  # added to every term at the next build (Levenberg, 1944)

    # Progress at this penalty.
    n_iter: int = 0
    passes: int = 0
    estimated_gaps: list[float] = field(default_factory=list)  # since the last build
    least_estimated_gap: float = math.inf
    provable_at: float = 0.0  # the estimated gap at which a proof should succeed without Newton
    idle_steps: float = 0  # since the last milestone; infinite after a step that failed
    milestone_value: float = math.inf  # the value and estimated gap when either last fell
    milestone_gap: float = math.inf

    # Proofs at this penalty.
    has_tried_proof: bool = False  # at the present point
    n_empty_proofs: int = 0  # that gave next to no bound

    @property
    def is_newton(self) -> bool:
        """Whether the present direction is exactly Newton's."""
        method = self.curvature.method
        return self.is_fresh and not self.damping and method is not None and method.is_exact

    @property
    def spans_classes(self) -> bool:
        return self.curvature.method is not None and self.curvature.method.spans_classes

    def record_direction(self, estimated_gap: float, provable_at: float) -> None:
        self.estimated_gaps.append(estimated_gap)
        self.least_estimated_gap = min(self.least_estimated_gap, estimated_gap)
        self.provable_at = provable_at

    def record_no_direction(self) -> None:
        assert not self.is_fresh, "new curvature must give a direction"
        self.curvature.method = None

    def record_failed_proof(self, proven_gap: float) -> None:
        self.has_tried_proof = True
        if proven_gap > tuning.ROUGH_TOL:
            self.n_empty_proofs += 1
        # Newton's next step gains many digits by itself.
        self.tol = min(self.tol, self.estimated_gaps[-1] / (1 if self.is_newton else 10))

    def record_step(self, passes: int, value: float | None, rounding_error: float) -> None:
        """`value` is the objective's after the step, or None if the step failed."""
        self.n_iter += 1
        self.steps_since_build += 1
        self.passes += passes
        self.curvature.age += passes
        self.curvature.all_passes += passes
        if value is None:
            self.idle_steps = math.inf
            return
        self.is_fresh = False
        self.has_tried_proof = False
        self.idle_steps += 1
        has_fallen = value < self.milestone_value * (1 - rounding_error)
        if has_fallen or self.estimated_gaps[-1] < self.milestone_gap / 2:
            self.idle_steps = 0
            self.milestone_value = min(value, self.milestone_value)
            self.milestone_gap = self.estimated_gaps[-1]

    def record_step_length(self, length: float, curvature_met: float) -> None:
        """Damp the next curvature if a fresh one overshot far. Call it before `record_step`."""
        if length == 1:
            self.damping = 0.0
        elif 0 < length < tuning.OVERSHOOT and self.is_fresh and self.spans_classes:
            self.damping = max(self.damping, curvature_met)

    def record_build(self, method: Method, prices: Prices, least_budget: float) -> None:
        """`least_budget` keeps a later build from falling back to a cheaper method."""
        self.curvature.method = method
        self.curvature.prices = prices
        self.curvature.age = 0
        self.curvature.all_passes = max(self.curvature.all_passes, math.ceil(least_budget))
        self.is_fresh = True
        self.has_tried_proof = False
        self.steps_since_build = 0
        self.estimated_gaps = []
