"""The exact Hessian of sparse rows, such as factors make, by pairs of the values that a row stores.

The Hessian is sum_i (x_i x_i^T) (x) C_i, where C_i = w_i (diag(p_i) - p_i p_i^T). Both factors are
symmetric, so only lower halves are summed: `pairs` has a row for each pair of terms, and in it a
value for each pair of classes. Each pair of stored values then adds to one contiguous run.
"""

import math
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ..core.vectors import add_multiple
from ..jit.compile import helper, inlined, kernel
from ..jit.signatures import Grid, Positions, Vector
from ..jit.threads import batches, for_each, stop_if_abandoned
from ..types import Array
from .basis import Basis
from .exact_hessian import Entries, HessianSums
from .rows import Rows, add

_VALUES_AT_ONCE = 1 << 17  # of the scratch for a run of rows, to stay in cache
_ROWS_A_PART = 20_000  # parts are fixed by the problem, so threads do not change the sum
_MOST_PARTS = 8


class SparseRows(NamedTuple):
    """Some CSR rows, already centred and scaled."""

    values: Vector
    slots: Positions  # each value's term, as a place among those in use; negative if it is not
    indptr: Positions
    intercept_slot: int
    n_full: int  # the first slots are of terms that every row stores


class Scratch(NamedTuple):
    """Room for one row's values, and for the two factors of the full terms' product."""

    slots: Positions  # of one row's values, with those of the full terms first
    values: Vector
    full_products: Grid  # (rows, pairs of full terms)
    covariances: Grid  # (rows, pairs of classes)


@inlined
def _pair(a: int, b: int) -> int:
    """Return the place of (a, b), or of (b, a), in a packed lower half."""
    return a * (a + 1) // 2 + b if a >= b else b * (b + 1) // 2 + a


@helper
def _fill_covariance(p: Vector, weight: float, classes: Positions, out: Vector) -> None:
    """Fill the lower half of one row's C, on some of the classes."""
    for a in range(len(classes)):
        k = classes[a]
        scaled = weight * p[k] if p[k] > 1e-150 else 0.0  # subnormal products are slow
        first = _pair(a, 0)
        for b in range(a):
            out[first + b] = -scaled * p[classes[b]]
        others = 1 - p[k]
        if p[k] > 0.75:  # that would have lost its digits
            others = 0.0
            for c in range(len(p)):
                others += p[c] if c != k else 0.0
        out[first + a] = scaled * others


@helper
def _gather(rows: SparseRows, i: int, scratch: Scratch) -> int:
    """Copy row i's values that are in use, with each full term in its own slot. Return how many."""
    count = rows.n_full
    if rows.intercept_slot >= 0:
        scratch.values[rows.intercept_slot] = 1.0
    for position in range(rows.indptr[i], rows.indptr[i + 1]):
        slot = rows.slots[position]
        if slot >= rows.n_full:
            scratch.slots[count] = slot
            scratch.values[count] = rows.values[position]
            count += 1
        elif slot >= 0:
            scratch.values[slot] = rows.values[position]
    return count


@kernel
def add_pairs(
    rows: SparseRows, p: Grid, weights: Vector, classes: Positions, scratch: Scratch, pairs: Grid
) -> None:
    """Add these rows to `pairs`, except for the pairs of two full terms.

    Those are one matrix product, scratch.full_products.T @ scratch.covariances.
    """
    values = scratch.values
    for i in range(len(weights)):
        covariance = scratch.covariances[i]
        _fill_covariance(p[i], weights[i], classes, covariance)
        count = _gather(rows, i, scratch)
        place = 0
        for a in range(rows.n_full):
            for b in range(a + 1):
                scratch.full_products[i, place] = values[a] * values[b]
                place += 1
        for a in range(rows.n_full, count):
            slot = scratch.slots[a]
            first = _pair(slot, 0)
            for b in range(a + 1):
                place = first + b if b < rows.n_full else _pair(slot, scratch.slots[b])
                if len(covariance) == 1:  # two classes
                    pairs[place, 0] += values[a] * values[b] * covariance[0]
                else:
                    add_multiple(pairs[place], values[a] * values[b], covariance)


@kernel
def unpack_pairs(
    pairs: Grid, slots: Positions, classes: Positions, by_slot: Positions, hessian: Grid
) -> None:
    """Fill the Hessian on some entries, given each one's places among the terms and the classes.

    `by_slot` lists the entries term by term, so that a term's pairs stay in cache.
    """
    for a in by_slot:
        for b in range(len(slots)):
            hessian[a, b] = pairs[_pair(slots[a], slots[b]), _pair(classes[a], classes[b])]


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
