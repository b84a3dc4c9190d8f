"""The exact Hessian of sparse rows, such as a table with factors. `plain/pairs.py` has the method."""

from functools import reduce

import numpy as np

from ..machine.threads import for_each, stop_if_abandoned
from ..plain.pairs import Scratch, SparseRows, add_pairs, unpack_pairs
from ..types import Array
from .basis import Basis
from .batches import batches
from .curvature import Entries
from .passes import zeros
from .rows import Rows, add
from .scoring import probabilities_of_terms

_VALUES_AT_ONCE = 1 << 17  # of the scratch for a run of rows, to stay in cache
_ROWS_A_PART = 20_000  # parts are fixed by the problem, so threads do not change the sum
_MOST_PARTS = 8


def half(count: float) -> float:
    """Return the number of pairs among so many things, each paired with itself too."""
    return count * (count + 1) // 2


def hessian_by_pairs(
    rows: Rows, basis: Basis, theta: Array, entries: Entries
) -> tuple[Array, Array]:
    """Return the Hessian on some entries, with padded rows, and each class's sum of w p (1 - p)."""
    n_rows = len(rows.weights)
    classes, class_places = np.unique(entries.classes, return_inverse=True)
    slot_of, n_full = _slots(rows, basis, entries.terms)
    n_slots = slot_of.max() + 1
    shape = int(half(n_slots)), int(half(len(classes)))
    n_full_pairs = int(half(n_full))
    run_length = max(_VALUES_AT_ONCE // (n_full_pairs + shape[1]), 64)

    def sum_part(part: tuple[int, int]) -> tuple[Array, Array]:
        pairs = np.zeros(shape)
        class_curvatures = np.zeros(theta.shape[1])
        scratch = Scratch(
            slots=np.empty(n_slots, np.intp),
            values=np.empty(n_slots),
            full_products=np.empty((min(run_length, n_rows), n_full_pairs)),
            covariances=np.empty((min(run_length, n_rows), shape[1])),
        )
        for start, stop in batches(part[1] - part[0], run_length):
            stop_if_abandoned()
            run = slice(part[0] + start, part[0] + stop)
            sparse_rows = _sparse_rows(rows, basis, run, slot_of, n_full)
            p = probabilities_of_terms(rows, basis, theta, run)
            weights = rows.weights[run].copy()
            add_pairs(sparse_rows, p, weights, classes, scratch, pairs)
            pairs[:n_full_pairs] += (
                scratch.full_products[: len(p)].T @ scratch.covariances[: len(p)]
            )
            class_curvatures += weights @ (p * (1 - p))
        return pairs, class_curvatures

    rows.passes(basis)  # once, before the threads ask for it
    n_parts = min(_MOST_PARTS, n_rows // _ROWS_A_PART + 1)
    parts = list(batches(n_rows, -(-n_rows // n_parts))) or [(0, 0)]
    pairs, class_curvatures = reduce(add, for_each(sum_part, parts, rows.X.nnz * shape[1]))
    hessian = zeros(len(entries.terms), entries.layout.line, np.float64)
    slots = slot_of[entries.terms]
    unpack_pairs(pairs, slots, class_places, np.argsort(slots), hessian)
    return hessian, class_curvatures


def _slots(rows: Rows, basis: Basis, terms: Array) -> tuple[Array, int]:
    """Number the terms in use, with those that every row stores first. Return how many those are.

    The others, and an intercept that the model lacks, get -1.
    """
    n_stored = np.bincount(rows.X.indices, minlength=basis.n_columns)
    is_full = np.append(n_stored == len(rows.weights), True)
    used = np.unique(terms)
    full_first = used[np.argsort(~is_full[used], kind="stable")]
    slot_of = np.full(basis.n_columns + 1, -1)
    slot_of[full_first] = np.arange(len(used))
    return slot_of, int(np.count_nonzero(is_full[used]))


def _sparse_rows(rows: Rows, basis: Basis, run: slice, slot_of: Array, n_full: int) -> SparseRows:
    indptr = rows.X.indptr[run.start : run.stop + 1].astype(np.intp)
    stored = slice(indptr[0], indptr[-1])
    return SparseRows(
        values=rows.passes(basis).stored.values[stored].astype(float),
        slots=slot_of[rows.X.indices[stored]],
        indptr=indptr - indptr[0],
        intercept_slot=int(slot_of[-1]),
        n_full=n_full,
    )
