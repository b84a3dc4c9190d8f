"""The solver's whole policy: when to step, to build new curvature, to try the proof and to stop.

Nothing here sees data, or changes anything. Costs are in iterations.
"""

import math
from typing import NamedTuple

from . import tuning
from .goal import PROOF_ALLOWANCE
from .methods import Method, Prices
from .state import Ending, SolverState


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
        # A proof from a Newton step finds a gap of a little over twice the estimate.
        if state.is_newton and 3 * estimated_gap <= PROOF_ALLOWANCE * state.tol:
            return Decision("a Newton step should end the fit", prove=True)
        if estimated_gap <= state.provable_at:
            return Decision("the estimate and the gradient are small enough", prove=True)
        if state.is_newton and (state.n_iter + 1) % tuning.CRAWL == 0:
            return Decision("Newton's method is crawling: look for the cause", prove=True)

    was_far_below = state.least_estimated_gap <= state.tol * tuning.UNPROVEN_MARGIN
    is_settled = was_far_below and estimated_gap <= state.tol
    if state.ending is Ending.ROUGH and (is_settled or estimated_gap <= state.provable_at):
        return Decision("near enough for now")
    if state.ending is Ending.ESTIMATE and is_settled:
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
        # There is nothing better to turn to, and a proof can need gains too small to see.
        patience *= 5
    if state.idle_steps < patience:
        if may_turn_exact and state.n_empty_proofs >= 2:
            reason = "partial curvature has twice given next to no bound"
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
        wait = max(wait, state.passes / 2)  # partial curvature gains less each time it is redone
    is_from_earlier_penalty = curvature.age > state.passes
    if best.is_exact and is_from_earlier_penalty:
        remaining += curvature.age  # the penalties to come may save as much again
    if curvature.age >= wait and remaining > tuning.PAYBACK * cost:
        return Decision("new curvature costs less than the steps it saves", step=True, build=True)
    return Decision("the curvature still serves", step=True)


def _remaining_iterations(state: SolverState) -> float:
    """Return how many are left at the present rate, with a proof's two; zero if it is unknown."""
    recent = state.estimated_gaps[-tuning.RECENT :]
    if len(recent) < 2:
        return 0.0
    rate = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
    if rate <= 0:
        return math.inf
    return math.log(recent[-1] / state.provable_at) / rate + 2
