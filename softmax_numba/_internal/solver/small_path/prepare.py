"""Sets up `follow.py`, which solves a small problem's path without Python between steps.

On a small table the general solver's time is nearly all Python's.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...core.dense import Dense
from ...core.dual import FIRST_SIZE
from ...core.hessian import Grams, Layout
from ...jit.threads import batches
from ...rows.exact_hessian import Entries, new_grams
from ...rows.rows import Rows
from ...types import Array
from .. import tuning
from ..lasso.active_set import new_quadratic
from ..line_search import rounding_error
from ..loop import log
from ..objective import Objective
from ..penalty import Penalty, Strengths
from ..proof import ROUNDING_GAP, Goal, usual_chi_square
from . import follow
from .candidates import Candidates
from .follow import Fits, Limits, ProofScratch, Ridge
from .working_terms import INTERCEPT, Iterate, SmallRows

_BLOCK_LENGTH = 512
_DENSE_LASSO_REACH = 7  # times the limits in `tuning.py`
_MOST_CANDIDATES = 2000
# Python hears Ctrl-C, and a search can stop, only between calls.
_WORK_AT_ONCE = 2e6  # see `_work_of_a_fit`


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
    most_entries = _most_candidates(loss, unit) * (0.14 if unit.is_smooth else 4)
    largest_pass = tuning.SMALL_PASS * _reach(loss, unit)
    return is_plain and n_entries <= most_entries and n_rows * n_terms * K <= largest_pass


def _reach(loss: Objective, unit: Penalty) -> float:
    """The general solver has cheap curvature for a ridge, and cheap passes for sparse rows."""
    return 1.0 if unit.is_smooth or loss.summary.is_sparse else _DENSE_LASSO_REACH


def _most_candidates(loss: Objective, unit: Penalty) -> int:
    most_work = tuning.SMALL_HESSIAN * _reach(loss, unit)
    return min(int((most_work / (loss.summary.n_rows + 200)) ** 0.5), _MOST_CANDIDATES)


def _work_of_a_fit(loss: Objective, unit: Penalty) -> float:
    """Return about how many values a fit's passes read, with its Hessians in the same measure."""
    n_terms, K = loss.shape
    n_rows = loss.summary.n_rows
    n_entries = n_terms * (1 if K == 2 else K)
    size = n_entries if unit.has_ridge else min(n_entries, n_rows * (K - 1))  # a lasso's most
    return n_rows * n_entries + size * size * (n_rows + size) / 50


def follow_small_path(
    loss: Objective, unit: Penalty, goal: Goal, strengths: Array, start: Array | None
) -> Iterator[Fits]:
    """Yield the fits at a few strengths at a time, up to the first that this route cannot prove."""
    point = _first_point(loss, loss.start() if start is None else start)
    candidates = _room_for_candidates(loss, unit)
    rows = _in_blocks(loss, candidates)
    proof = _room_for_proof(loss, point.reference_class)
    # A user's single fit starts far away, where curvature changes fast, and is read more closely.
    is_alone = len(strengths) == 1 and not goal.is_rough
    limits = Limits(
        gap=goal.gap - ROUNDING_GAP / 2,
        n_steps=min(goal.max_iter, tuning.CRAWL),
        is_rough=goal.is_rough,
        usual_chi_square=usual_chi_square(loss),
        rounding=rounding_error(loss),
        payback=0.5 if is_alone else 2.0,
        n_last_steps=3 if is_alone else 1,
    )
    unit_strengths: Strengths | Ridge = unit.strengths(point.theta)
    if unit.is_smooth:
        unit_strengths = Ridge(unit_strengths.ridge, unit_strengths.lasso)
    n_penalised = [*strengths.tolist(), 0].index(0)  # zero needs the general solver
    for first, stop in batches(n_penalised, _WORK_AT_ONCE / _work_of_a_fit(loss, unit)):
        count = stop - first
        fits = Fits(strengths[first:stop], np.empty((count, *loss.shape)), np.empty((count, 3)))
        n_proven = follow.follow_path(rows, point, candidates, proof, unit_strengths, limits, fits)
        log.debug("the compiled path proves %d penalties of %d", n_proven, count)
        if n_proven == 0:
            return
        proven = Fits(*(values[:n_proven] for values in fits))
        if unit.is_smooth:  # rounding error may have shifted a term whose ridge is negligible
            _centre(proven, unit)
        gaps = proven.endings[:, follow.GAP]
        np.maximum(gaps + ROUNDING_GAP / 2, ROUNDING_GAP, out=gaps)
        yield proven
        if n_proven < count:
            return


def _centre(fits: Fits, unit: Penalty) -> None:
    """Take out each term's mean over the classes, and its ridge. The gaps can only fall."""
    K = fits.thetas.shape[2]
    means = fits.thetas.sum(axis=2) / K
    fits.thetas[:] -= means[:, :, None]
    fits.endings[:, follow.OBJECTIVE] -= fits.strengths * K * (means**2 @ unit.ridge[:, 0]) / 2


def _in_blocks(loss: Objective, candidates: Candidates) -> SmallRows:
    rows = loss.data
    assert isinstance(rows, Rows)
    if loss.summary.is_sparse:
        rows = replace(rows, X=rows.X.toarray())
    passes = rows.passes(loss.basis)
    blocks = passes.by_term(_BLOCK_LENGTH)
    assert isinstance(blocks.X, Dense)
    n_blocks = -(-passes.n_rows // blocks.length)
    n_lines = max(len(candidates.places), passes.n_classes)
    return SmallRows(
        X=blocks.X,
        task=passes.task(blocks, 0, passes.n_rows, n_threads=n_blocks),
        theta=passes.new_sums(1)[0],
        sums=passes.new_sums(1)[0],
        scaled=passes.scratch(1, n_lines, min(blocks.length, passes.n_rows))[0],
    )


def _first_point(loss: Objective, start: Array) -> Iterate:
    n_terms, K = loss.shape
    theta = start.copy()
    if K == 2:
        theta[:, 1] = (start[:, 1] - start[:, 0]) / 2
        theta[:, 0] = 0.0 - theta[:, 1]
    return Iterate(
        theta=theta,
        gradient=np.empty(theta.shape),
        loss=np.empty(1),
        penalty=Strengths(np.empty(n_terms), np.empty(n_terms), 1),
        terms=np.arange(n_terms),
        n_working=np.zeros(1, np.intp),
        reference_class=0 if K == 2 else int(loss.summary.class_weights.argmax()),
    )


def _room_for_candidates(loss: Objective, unit: Penalty) -> Candidates:
    n_terms, K = loss.shape
    room = min(n_terms * (1 if K == 2 else K), _most_candidates(loss, unit))
    quadratic = new_quadratic(np.empty((room, room)), n_groups=room)
    # The factor is discarded whenever a Hessian is summed, so it lends its room.
    between = quadratic.factor[None] if K > 2 else np.empty((1, room, 0))
    return Candidates(
        places=np.empty(room, np.intp),
        classes=np.empty(room, np.intp),
        starts=np.zeros(K + 1, np.intp),
        quadratic=quadratic,
        grams=Grams(between, np.empty((1, room, min(room, n_terms))), np.zeros((1, K))),
        age=np.zeros(1, np.intp),
        ridge=np.zeros(1),
        step=np.empty(room),
        slope_change=np.empty(room),
    )


def _room_for_proof(loss: Objective, reference_class: int) -> ProofScratch:
    n_terms, K = loss.shape
    is_moving = np.zeros(loss.shape, bool)
    is_moving[INTERCEPT] = np.arange(K) != reference_class
    intercepts = Entries.of(is_moving)
    return ProofScratch(
        intercepts=Layout(intercepts.terms, intercepts.starts),
        grams=new_grams(1, K - 1, 1, K, np.float64),
        hessian=np.empty((K - 1, K - 1)),
        step=np.empty(K),
        totals=np.empty(FIRST_SIZE + K),
        gradient=np.empty(loss.shape),
        noise=np.zeros((n_terms, 1)),
    )
