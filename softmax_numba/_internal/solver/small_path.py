"""Sets up `plain/small_path.py`, which solves a small problem's path without Python between steps.

On a small table the general solver's time is nearly all Python's. A single fit stays with it all
the same: compiling this route would take seconds to save a millisecond.
"""

from collections.abc import Iterator

import numpy as np

from ..data.batches import batches
from ..data.rows import Rows
from ..plain import small_path
from ..plain.penalty import NOISE_IN_EPSILONS, Strengths
from ..plain.small_pass import SmallRows
from ..plain.small_path import Candidates, Fits, Intercepts, Iterate, Limits
from ..types import Array
from . import tuning
from .active_set import new_quadratic
from .goal import Goal
from .minimise import log
from .objective import Objective
from .penalty import Penalty
from .proof import EPSILON, ROUNDING_GAP, usual_chi_square

_PENALTIES_AT_ONCE = 10  # Python hears Ctrl-C, and a search can stop, only between calls


def is_small(loss: Objective, unit: Penalty) -> bool:
    """Return whether the compiled route applies, and is likely to be the quicker."""
    n_terms, K = loss.shape
    n_rows = loss.summary.n_rows
    is_plain = (
        isinstance(loss.data, Rows)
        and loss.basis.has_intercept
        and not loss.summary.has_offset
        and not unit.grouped
        and not unit.has_free_columns(loss.basis)
        and n_terms > 1
    )
    n_entries = n_terms * (1 if K == 2 else K)
    # A ridge moves every entry, and builds their Hessian at each penalty. A lasso moves few.
    most_entries = _most_candidates(n_rows) * (0.14 if unit.is_smooth else 4)
    return is_plain and n_entries <= most_entries and n_rows * n_terms * K <= tuning.SMALL_PASS


def _most_candidates(n_rows: int) -> int:
    return int((tuning.SMALL_HESSIAN / (n_rows + 200)) ** 0.5)


def follow_small_path(
    loss: Objective, unit: Penalty, goal: Goal, strengths: Array, start: Array | None
) -> Iterator[Fits]:
    """Yield the fits at a few strengths at a time, up to the first that this route cannot prove."""
    rows = _transposed(loss)
    point = _first_point(loss, loss.start() if start is None else start)
    candidates = _room_for_candidates(loss)
    intercepts = _moving_intercepts(loss, point.reference_class)
    limits = Limits(
        gap=goal.gap - ROUNDING_GAP / 2,
        n_steps=min(goal.max_iter, tuning.CRAWL),
        candidate=tuning.CANDIDATE,
        usual_chi_square=usual_chi_square(loss),
        loss_rounding=NOISE_IN_EPSILONS * EPSILON * loss.summary.weight,
    )
    unit_strengths = unit.strengths(point.theta)
    memory = np.zeros(3)
    n_penalised = int(np.append(strengths > 0, False).argmin())  # zero needs the general solver
    for first, stop in batches(n_penalised, _PENALTIES_AT_ONCE):
        count = stop - first
        fits = Fits(strengths[first:stop], np.empty((count, *loss.shape)), np.empty((count, 3)))
        n_proven = small_path.follow_path(
            rows, point, candidates, intercepts, unit_strengths, limits, fits, memory
        )
        log.debug("the compiled path proves %d penalties of %d", n_proven, count)
        if n_proven == 0:
            return
        if unit.is_smooth:  # rounding error may have shifted a term whose ridge is negligible
            fits.thetas[:n_proven] -= fits.thetas[:n_proven].mean(axis=2, keepdims=True)
        gaps = fits.endings[:n_proven, small_path.GAP]
        np.maximum(gaps + ROUNDING_GAP / 2, ROUNDING_GAP, out=gaps)
        yield Fits(*(values[:n_proven] for values in fits))
        if n_proven < count:
            return


def _transposed(loss: Objective) -> SmallRows:
    rows = loss.data
    assert isinstance(rows, Rows)
    indicator = np.array(rows.targets.probabilities().T, order="C")
    return SmallRows(
        terms=np.ascontiguousarray(loss.basis.terms(rows.X).T),
        indicator=indicator,
        weights=rows.weights.copy(),
        p=np.empty(indicator.shape),
        work=np.empty((3, len(rows.weights))),
    )


def _first_point(loss: Objective, start: Array) -> Iterate:
    n_terms, K = loss.shape
    theta = start.copy()
    if K == 2:
        theta[:, 1] = (start[:, 1] - start[:, 0]) / 2
        theta[:, 0] = 0.0 - theta[:, 1]
    # A term's mean square is about one, so its gradient adds up values of about the rows' weight.
    noise = NOISE_IN_EPSILONS * EPSILON * loss.summary.weight
    return Iterate(
        theta=theta,
        gradient=np.empty(theta.shape),
        dual_gradient=np.empty(theta.shape),
        noise=np.full((n_terms, 1), noise),
        penalty=Strengths(np.empty(n_terms), np.empty(n_terms), 1),
        reference_class=0 if K == 2 else int(loss.summary.class_weights.argmax()),
    )


def _room_for_candidates(loss: Objective) -> Candidates:
    n_terms, K = loss.shape
    n_rows = loss.summary.n_rows
    room = min(n_terms * (1 if K == 2 else K), _most_candidates(n_rows))
    return Candidates(
        terms=np.empty(room, np.intp),
        classes=np.empty(room, np.intp),
        quadratic=new_quadratic(np.empty((room, room)), n_groups=room),
        step=np.empty(room),
        slope_change=np.empty(room),
        scaled=np.empty((room, n_rows)),
    )


def _moving_intercepts(loss: Objective, reference_class: int) -> Intercepts:
    n_terms, K = loss.shape
    return Intercepts(
        terms=np.full(K - 1, n_terms - 1),
        classes=np.flatnonzero(np.arange(K) != reference_class),
        hessian=np.empty((K - 1, K - 1)),
        step=np.empty(K - 1),
        scaled=np.empty((K - 1, loss.summary.n_rows)),
    )
