"""The loop's policy: when to step, to build new curvature, to try the proof and to stop.

`decide` and `choose` see only a `SolverState`, never the data, and change nothing. Costs are in
iterations. What follows when the loop fails is in `fallbacks.py`.
"""

import math
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from . import tuning
from .methods import Method, Prices
from .proof import PROOF_ALLOWANCE

_NEWTON_PROOF = 3  # a proof from a Newton step finds a gap of a little over twice the estimate
_PROOF_ITERATIONS = 2  # what a proof costs
_RETRY_FALL = 10  # in the estimated gap, before a failed proof is tried again
_MOST_EMPTY_PROOFS = 2  # from partial curvature, before the exact Hessian takes over
_PARTIAL_WAIT = 0.7  # of the passes so far: partial curvature gains less each time it is redone
_LAST_PATIENCE = 5  # times the usual, where there is no better curvature to turn to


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
    """The record of a fit so far. Its own methods keep it up to date."""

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

    @property
    def is_settled(self) -> bool:
        """Whether the estimated gap is small enough, and has been far smaller."""
        was_far_below = self.least_estimated_gap <= self.tol * tuning.UNPROVEN_MARGIN
        return was_far_below and self.estimated_gaps[-1] <= self.tol

    @property
    def is_near_enough(self) -> bool:
        """Whether a rough fit may end: a proof should succeed, or the estimate has settled."""
        return self.is_settled or self.estimated_gaps[-1] <= self.provable_at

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
        self.tol = min(self.tol, self.estimated_gaps[-1] / (1 if self.is_newton else _RETRY_FALL))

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


class Decision(NamedTuple):
    """What to do next, in this order. To do nothing is to stop."""

    reason: str
    prove: bool = False
    step: bool = False
    build: bool = False
    exactly: bool = False  # build the exact Hessian, whatever it costs


def decide(state: SolverState) -> Decision:
    """Say what the loop does next. It also ends at a proof, and may pause where one fails."""
    if state.curvature.method is None:
        return Decision("no curvature serves at this point", build=True)
    return _near_the_end(state) or _in_a_stall(state) or _on_the_way(state)


def choose(state: SolverState, prices: Prices, exactly: bool = False) -> Method:
    """Return the best method that the work so far pays for, or else the last.

    With `exactly`, return an exact one if any applies.
    """
    if exactly and (exact := _exact_method(prices)):
        return exact
    budget = (state.advance + state.curvature.all_passes) * prices.budget_per_pass
    affordable = [method for method, cost in prices.costs.items() if cost <= budget]
    return affordable[0] if affordable else list(prices.costs)[-1]


def _exact_method(prices: Prices) -> Method | None:
    return next((method for method in prices.costs if method.is_exact), None)


def _near_the_end(state: SolverState) -> Decision | None:
    estimated_gap = state.estimated_gaps[-1]
    if state.ending is Ending.PROOF and not state.has_tried_proof:
        if state.is_newton and _NEWTON_PROOF * estimated_gap <= PROOF_ALLOWANCE * state.tol:
            return Decision("a Newton step should end the fit", prove=True)
        if estimated_gap <= state.provable_at:
            return Decision("the estimate and the gradient are small enough", prove=True)
        if state.is_newton and (state.n_iter + 1) % tuning.CRAWL == 0:
            return Decision("Newton's method is crawling: look for the cause", prove=True)

    if state.ending is Ending.ROUGH and state.is_near_enough:
        return Decision("near enough for now")
    if state.ending is Ending.ESTIMATE and state.is_settled:
        if state.is_fresh:
            return Decision("the estimate holds on fresh curvature")
        return Decision("check the estimate on fresh curvature", build=True)
    if state.n_iter >= state.max_iter:
        return Decision("max_iter is reached")
    return None


def _in_a_stall(state: SolverState) -> Decision | None:
    exact = _exact_method(state.curvature.prices)
    may_turn_exact = (
        exact not in (None, state.curvature.method) and state.ending is not Ending.ROUGH
    )
    patience = tuning.PATIENCE
    if exact is None and state.ending is Ending.PROOF:
        patience *= _LAST_PATIENCE  # a proof can need gains too small to see
    if state.idle_steps < patience:
        if may_turn_exact and state.n_empty_proofs >= _MOST_EMPTY_PROOFS:
            reason = "partial curvature keeps giving next to no bound"
            return Decision(reason, build=True, exactly=True)
        return None
    if state.steps_since_build == 0:
        return Decision("fresh curvature may end the stall", step=True)
    if state.steps_since_build > 1:
        return Decision("the steps have stalled", build=True)
    if may_turn_exact:
        return Decision("partial curvature has stalled", build=True, exactly=True)
    return Decision("fresh curvature gains nothing")


def _on_the_way(state: SolverState) -> Decision:
    """Spend no more on new curvature than the steps since the last have cost."""
    curvature = state.curvature
    best = choose(state, curvature.prices)
    cost = curvature.prices.costs[best]
    if best.is_exact and cost < 1:
        return Decision("the Hessian costs less than an iteration", step=True, build=True)

    remaining = _remaining_iterations(state)
    exact = _exact_method(curvature.prices)
    is_near = state.spans_classes and state.estimated_gaps[-1] < tuning.NEWTON_REACH
    if is_near and exact and remaining > curvature.prices.costs[exact] + 1:
        return Decision("a Newton step is the quickest end", step=True, build=True, exactly=True)

    wait = cost
    if best == curvature.method and not best.spans_classes:
        wait = max(wait, _PARTIAL_WAIT * state.passes)
    is_from_earlier_penalty = curvature.age > state.passes
    if best.is_exact and is_from_earlier_penalty:
        remaining += curvature.age  # the penalties to come may save as much again
    if curvature.age >= wait and remaining > tuning.PAYBACK * cost:
        return Decision("new curvature costs less than the steps it saves", step=True, build=True)
    return Decision("the curvature still serves", step=True)


def _remaining_iterations(state: SolverState) -> float:
    """Return how many are left at the present rate, with a proof's; zero if it is unknown."""
    recent = state.estimated_gaps[-tuning.RECENT :]
    if len(recent) < 2:
        return 0.0
    rate = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
    if rate <= 0:
        return math.inf
    return math.log(recent[-1] / state.provable_at) / rate + _PROOF_ITERATIONS
