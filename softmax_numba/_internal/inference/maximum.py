"""Finding the maximum of a likelihood, with the accuracy that tests and errors need."""

from ..solver.driver import Outcome, maximise_likelihood
from ..solver.minimise import Report
from ..solver.objective import Objective
from ..solver.separation import Separation
from ..types import Array

_TOL = 1e-11
_MAX_ITER = 1000
_ADVICE = "Do not rely on the results. Drop near-duplicate columns or extreme rows."


def maximise(loss: Objective, start: Array, report: Report = lambda _: None) -> Outcome:
    """Minimise the loss. Warn if that stops short, unless the classes are separated."""
    outcome = maximise_likelihood(loss, start, _TOL, _MAX_ITER, report)
    if not outcome.separation:
        outcome.warn_if_short(_ADVICE)
    return outcome


def separation_of(loss: Objective) -> Separation | None:
    """Fit only to find out whether the classes are separated, and how."""
    return maximise_likelihood(loss, loss.start(), _TOL, _MAX_ITER).separation
