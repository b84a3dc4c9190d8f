"""The solver's whole policy: when to step, to build new curvature, to try the proof and to stop.

Nothing here sees data. Costs are in iterations, for the methods that apply, best first.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from . import tuning
from .methods import Costs, Method

PROOF_ALLOWANCE = 100  # a fit has converged once its gap is proven within this many times `tol`

Ending = Literal["proof", "estimate", "rough"]


@dataclass(slots=True)
class Progress:
    """The fit so far. `method`, `age`, `passes` and `worth` carry over to the next penalty."""

    ending: Ending = "proof"  # "estimate" if no proof is affordable; "rough" if none is wanted
    tol: float = 0.0  # the estimate at which to end; a failed proof lowers it
    max_iter: int = 0
    n_iter: int = 0
    advance: float = tuning.ADVANCE  # the budget for curvature, beyond the passes so far
    always_exact: bool = False
    method: Method | None = None  # None if there is no curvature that can give a direction
    is_fresh: bool = False  # the curvature is of the present point
    age: int = 0  # passes since it was built
    n_steps: int = 1  # tried since then; that of an earlier penalty counts as used
    passes: int = 0  # in all
    worth: float = 1.0  # of a pass in that budget: see `price`
    fit_passes: int = 0  # at this penalty
    estimates: list[float] = field(default_factory=list)  # since a build or a new penalty
    least_estimate: float = math.inf
    aim: float = 0.0  # the estimate at which a proof without a Newton step should succeed
    idle: float = 0  # steps since the objective or the estimate fell; infinite after a failed step
    damping: float = 0.0  # curvature added to every term (Levenberg, 1944)
    empty_proofs: int = 0  # at this penalty, that gave next to no bound
    is_tried: bool = False  # a proof has failed at the present point

    @property
    def is_newton(self) -> bool:
        """Whether the present direction is exactly Newton's."""
        return self.is_fresh and not self.damping and bool(self.method and self.method.is_exact)


class Decision(NamedTuple):
    """What to do next, in this order. To do nothing is to stop."""

    reason: str
    prove: bool = False
    step: bool = False
    build: bool = False
    exactly: bool = False  # build the exact Hessian, whatever it costs


def decide(progress: Progress, costs: Costs) -> Decision:
    """The loop itself ends at a proof, or where `Goal` says that there is no optimum to find."""
    if progress.method is None:
        return Decision("no curvature serves at this point", build=True)
    return _near_the_end(progress) or _in_a_stall(progress, costs) or _on_the_way(progress, costs)


def choose(progress: Progress, costs: Costs, exactly: bool = False) -> Method:
    """The best method that the work so far pays for, or else the last."""
    budget = (progress.advance + progress.passes) * progress.worth
    exact = [method for method in costs if method.is_exact and (exactly or progress.always_exact)]
    affordable = (method for method, cost in costs.items() if cost <= budget)
    return exact[0] if exact else next(affordable, next(reversed(costs)))


def _near_the_end(p: Progress) -> Decision | None:
    estimate = p.estimates[-1]
    if p.ending == "proof" and not p.is_tried:
        # A proof from a Newton step finds a gap of a little over twice the estimate.
        if p.is_newton and 3 * estimate <= PROOF_ALLOWANCE * p.tol:
            return Decision("a Newton step should end the fit", prove=True)
        if estimate <= p.aim:
            return Decision("the estimate and the gradient are small enough", prove=True)
        if (
            p.fit_passes >= tuning.CRAWL
            and p.n_iter % tuning.CRAWL == tuning.CRAWL - 1
            and p.is_newton
        ):
            return Decision("Newton's method is crawling: look for the cause", prove=True)
    is_far_below = estimate <= p.tol and p.least_estimate <= p.tol * tuning.UNPROVEN_MARGIN
    if p.ending == "rough" and (estimate <= p.aim or is_far_below):
        return Decision("near enough for now")
    if p.ending == "estimate" and is_far_below:
        if p.is_fresh:
            return Decision("the estimate holds on fresh curvature")
        return Decision("check the estimate on fresh curvature", build=True)
    return Decision("max_iter is reached") if p.n_iter >= p.max_iter else None


def _in_a_stall(p: Progress, costs: Costs) -> Decision | None:
    exact = choose(p, costs, exactly=True)
    may_be_exact = exact.is_exact and p.method is not exact and p.ending != "rough"
    # With nothing better to turn to, wait longer: a proof can need gains too small to see.
    is_last_resort = not exact.is_exact and p.ending == "proof"
    if p.idle < tuning.PATIENCE * (5 if is_last_resort else 1):
        if may_be_exact and p.empty_proofs >= 2:
            reason = "partial curvature has twice given next to no bound"
            return Decision(reason, build=True, exactly=True)
        return None
    if p.n_steps == 0:
        return Decision("fresh curvature may end the stall", step=True)
    if p.n_steps > 1:
        return Decision("the steps have stalled", build=True)
    if may_be_exact:
        return Decision("partial curvature has stalled", build=True, exactly=True)
    return Decision("fresh curvature gains nothing")


def _on_the_way(p: Progress, costs: Costs) -> Decision:
    """Spend no more on new curvature than the steps since the last have cost."""
    best = choose(p, costs)
    if best.is_exact and costs[best] < 1:
        return Decision("the Hessian costs less than an iteration", step=True, build=True)
    remaining, spans_classes = _remaining_iterations(p), p.method and p.method.spans_classes
    is_near = spans_classes and p.estimates[-1] < tuning.NEWTON_REACH
    exact = choose(p, costs, exactly=True)
    if is_near and exact.is_exact and remaining > costs[exact] + 1:
        return Decision("a Newton step is the quickest end", step=True, build=True, exactly=True)
    wait = costs[best]
    if best is p.method and not spans_classes:
        wait = max(wait, p.fit_passes / 2)  # partial curvature gains less each time it is redone
    if best.is_exact and p.age > p.fit_passes:
        remaining += p.age  # on a path, the penalties to come may save as much again
    if p.age >= wait and remaining > tuning.PAYBACK * costs[best]:
        return Decision("new curvature costs less than the steps it saves", step=True, build=True)
    return Decision("the curvature still serves", step=True)


def _remaining_iterations(progress: Progress) -> float:
    """At the present rate, and with a proof's two passes; or zero if the rate is not known yet."""
    recent = progress.estimates[-tuning.RECENT :]
    if len(recent) < 2:
        return 0.0
    rate = math.log(recent[0] / recent[-1]) / (len(recent) - 1)
    return math.log(recent[-1] / progress.aim) / rate + 2 if rate > 0 else math.inf
