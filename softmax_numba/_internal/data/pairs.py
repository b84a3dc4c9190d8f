"""The exact Hessian of sparse rows, such as a table with factors, by `plain/pairs.py`."""

import math
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ..machine.threads import for_each, stop_if_abandoned
from ..plain.pairs import Scratch, SparseRows, add_pairs, unpack_pairs
from ..types import Array
from .basis import Basis
from .batches import batches
from .curvature.exact import Entries, HessianSums
from .rows import Rows, add

_VALUES_AT_ONCE = 1 << 17  # of the scratch for a run of rows, to stay in cache
_ROWS_A_PART = 20_000  # parts are fixed by the problem, so threads do not change the sum
_MOST_PARTS = 8


def n_pairs(count: float) -> float:
    """Return the number of pairs among so many things, each paired with itself too."""
    return count * (count + 1) // 2


def hessian_by_pairs(rows: Rows, basis: Basis, theta: Array, entries: Entries) -> HessianSums:
    """Return the Hessian on some entries."""
    n_rows = len(rows.weights)
    classes, class_places = np.unique(entries.classes, return_inverse=True)
    slots = _number_slots(rows, basis, entries.terms)
    rows.passes(basis)  # once, before the threads ask for it

    n_parts = min(_MOST_PARTS, n_rows // _ROWS_A_PART + 1)
    parts = [range(*ends) for ends in batches(n_rows, math.ceil(n_rows / n_parts))]
    sum_part = partial(_sum_part, rows, basis, theta, slots, classes)
    part_sums = for_each(sum_part, parts or [range(0)], rows.X.nnz * n_pairs(len(classes)))
    pairs, class_curvatures = reduce(add, part_sums)

    hessian = np.empty((len(entries.terms), len(entries.terms)))
    entry_slots = slots.of_term[entries.terms]
    unpack_pairs(pairs, entry_slots, class_places, np.argsort(entry_slots), hessian)
    return HessianSums(hessian, class_curvatures)


class _Slots(NamedTuple):
    """Places for the terms in use. Those that every row stores, the full terms, come first."""

    of_term: Array  # -1 for the other terms, and for an intercept that the model lacks
    n_used: int
    n_full: int


def _sum_part(
    rows: Rows, basis: Basis, theta: Array, slots: _Slots, classes: Array, part: range
) -> tuple[Array, Array]:
    """Return some rows' `pairs`, and each class's sum of w p (1 - p) over them."""
    n_class_pairs = int(n_pairs(len(classes)))
    n_full_pairs = int(n_pairs(slots.n_full))
    run_length = max(_VALUES_AT_ONCE // (n_full_pairs + n_class_pairs), 64)
    longest_run = min(run_length, len(part))
    scratch = Scratch(
        slots=np.empty(slots.n_used, np.intp),
        values=np.empty(slots.n_used),
        full_products=np.empty((longest_run, n_full_pairs)),
        covariances=np.empty((longest_run, n_class_pairs)),
    )
    pairs = np.zeros((int(n_pairs(slots.n_used)), n_class_pairs))
    class_curvatures = np.zeros(theta.shape[1])
    for start, stop in batches(len(part), run_length):
        stop_if_abandoned()
        run = slice(part.start + start, part.start + stop)
        p = rows.passes(basis).probabilities(theta, run.start, run.stop)
        weights = rows.weights[run].copy()  # the user's may be read-only
        add_pairs(_sparse_rows(rows, basis, run, slots), p, weights, classes, scratch, pairs)
        pairs[:n_full_pairs] += scratch.full_products[: len(p)].T @ scratch.covariances[: len(p)]
        class_curvatures += weights @ (p * (1 - p))
    return pairs, class_curvatures


def _number_slots(rows: Rows, basis: Basis, terms: Array) -> _Slots:
    n_stored = np.bincount(rows.X.indices, minlength=basis.n_columns)
    is_full = np.append(n_stored == len(rows.weights), True)
    used = np.unique(terms)
    full_first = used[np.argsort(~is_full[used], kind="stable")]
    slot_of = np.full(basis.n_columns + 1, -1)
    slot_of[full_first] = np.arange(len(used))
    return _Slots(slot_of, n_used=len(used), n_full=int(np.count_nonzero(is_full[used])))


def _sparse_rows(rows: Rows, basis: Basis, run: slice, slots: _Slots) -> SparseRows:
    indptr = rows.X.indptr[run.start : run.stop + 1].astype(np.intp)
    stored = slice(indptr[0], indptr[-1])
    return SparseRows(
        values=rows.passes(basis).stored.values[stored].astype(float),
        slots=slots.of_term[rows.X.indices[stored]],
        indptr=indptr - indptr[0],
        intercept_slot=int(slots.of_term[-1]),
        n_full=slots.n_full,
    )
