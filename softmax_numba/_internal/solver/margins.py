"""Searches for a direction under which no row prefers a rival class to its own.

A row's margin is its own class's score less the best score of any class. The search is a linear
programme: maximise the total margin, with no margin below zero (Konis, 2007). It has a constraint
for each row and class, but takes on only those that a trial direction breaks.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..data.basis import Basis
from ..data.rows import Rows
from ..machine.threads import interruptibly
from ..types import Array
from .objective import Objective

AT_ONCE = 300  # the constraints or parameters to take on, where all would cost too much
_TIE = 1e-8  # a margin this small, for scores of size one, counts as zero
_ROW_TIE = 1e-7  # the same, relative to what a row's own margin adds up
# The columns of a table of broken rows. The row's terms follow them.
_MARGIN, _OWN_CLASS, _RIVAL_CLASS, _FIRST_TERM = range(4)
# A search's limits. A step of the simplex method costs about constraints x variables.
_MOST_ROUNDS = 50
_MOST_SIMPLEX_WORK = 4e9  # a few seconds
_STEPS_TO_SET_UP = 50
_OUT_OF_STEPS = 1  # SciPy's status


class UndecidedError(Exception):
    """The search has neither found a direction nor ruled one out. The message says why."""


def search_space(objective: Objective, whiten: Array, heading: Array, space: Array) -> Array | None:
    """Return a separating direction, shaped like theta, or None if `space` holds none.

    The columns of `space` are directions in whitened terms, with class 0 held still. `heading` is
    where the fit was going, in the same terms. It is tried first. Raise UndecidedError if
    the work runs out, or the linear programme fails.
    """
    from scipy.optimize import linprog

    if space.shape[1] == 0:
        return None
    costs = _total_margin_costs(objective, whiten) @ space
    costs /= np.abs(costs).max(initial=1e-300)
    mix = heading @ space  # how much of each column of `space` to take
    mix /= np.linalg.norm(mix) or 1.0
    constraints = [np.zeros_like(mix)]
    slack = _TIE / 10
    work_left = _MOST_SIMPLEX_WORK
    for _ in range(_MOST_ROUNDS):
        by_class = whiten @ (space @ mix).reshape(-1, whiten.shape[1]).T
        direction = np.insert(by_class, 0, 0, axis=1)
        broken = _broken(objective, direction)
        if len(broken) == 0 and mix.any():
            return direction if holds_on_every_row(objective, direction) else None
        constraints += list(_rival_leads(broken, whiten, objective.shape[1]) @ space)
        step_work = len(constraints) * len(mix)
        most_steps = min(int(work_left / step_work), 20 * (len(constraints) + len(mix)))
        if work_left < _STEPS_TO_SET_UP * step_work:
            break
        options = {"primal_feasibility_tolerance": slack, "maxiter": most_steps}
        limits = [slack] * len(constraints)
        solve = partial(linprog, costs, constraints, limits, bounds=(-1, 1), options=options)
        solved = interruptibly(solve)
        if solved.status == _OUT_OF_STEPS:
            break
        if not solved.success:
            raise UndecidedError(f"its linear programme failed: {solved.message.rstrip('.')}")
        work_left -= (solved.nit + _STEPS_TO_SET_UP) * step_work
        mix = solved.x
        # A true direction can be stretched until it meets the box, and so gains a real margin.
        if np.abs(mix).max() <= 0.5 or solved.fun >= -1e-6:
            return None
    raise UndecidedError("its linear programme reached its limit of work")


def holds_on_every_row(objective: Objective, direction: Array) -> bool:
    """Return whether no row prefers a rival, judging ties by each row's own size.

    Where ties are absolute, one huge cell makes the rest of its column look tied.
    """
    if len(_broken(objective, direction, is_relative=True)) == 0:
        return True
    spans = np.ptp(direction, axis=1, keepdims=True)
    without_noise = np.where(spans > _ROW_TIE * np.abs(direction).max(), direction, 0.0)
    return len(_broken(objective, without_noise, is_relative=True)) == 0


def _total_margin_costs(objective: Objective, whiten: Array) -> Array:
    """Return the gradient at zero, which falls along any direction that raises the total margin."""
    without_offset = replace(objective, data=objective.data.map(partial(replace, offset=None)))
    gradient = without_offset.evaluate(np.zeros(objective.shape)).gradient
    return (gradient[:, 1:].T @ whiten).ravel()


def _rival_leads(broken: Array, whiten: Array, n_classes: int) -> Array:
    """Return, for each broken row, its rival's lead as a linear function of a direction."""
    indicators = np.eye(n_classes)[:, 1:]
    own = indicators[broken[:, _OWN_CLASS].astype(int)]
    rival = indicators[broken[:, _RIVAL_CLASS].astype(int)]
    terms = broken[:, _FIRST_TERM:] @ whiten
    leads = (rival - own)[:, :, None] * terms[:, None]
    return leads.reshape(len(broken), (n_classes - 1) * whiten.shape[1])


def _broken(objective: Objective, direction: Array, is_relative: bool = False) -> Array:
    """Return a table of the rows that most prefer a rival class."""
    relative = direction - direction[:, :1]
    return objective.data.total(
        _broken_rows, objective.basis, relative, is_relative, combine=_worst
    )


def _broken_rows(rows: Rows, basis: Basis, direction: Array, is_relative: bool) -> Array:
    found = np.empty((0, _FIRST_TERM + len(direction)))
    for terms, _, targets, weights in rows.slabs(basis, direction, sum(direction.shape)):
        scores = terms @ direction  # without any offset
        own = np.where(targets * weights[:, None] > 0, scores, np.inf)
        margins = own.min(axis=1) - scores.max(axis=1)
        tie = _ROW_TIE * np.abs(terms) @ np.ptp(direction, axis=1) if is_relative else _TIE
        table = np.column_stack([margins, own.argmin(axis=1), scores.argmax(axis=1), terms])
        found = _worst(found, table[margins < -tie])
    return found


def _worst(left: Array, right: Array) -> Array:
    both = np.vstack([left, right])
    _, order = np.unique(both[:, _MARGIN], return_index=True)  # equal ones are mostly repeats
    return both[order[:AT_ONCE]]
