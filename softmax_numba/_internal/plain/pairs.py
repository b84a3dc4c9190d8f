"""The Hessian of sparse rows, by pairs of the values that a row stores.

The Hessian is sum_i (x_i x_i^T) (x) C_i, where C_i = w_i (diag(p_i) - p_i p_i^T). Both factors are
symmetric, so only lower halves are summed: `pairs` has a row for each pair of terms, and in it a
value for each pair of classes. Each pair of stored values then adds to one contiguous run.
"""

from typing import NamedTuple

from ..core.vectors import add_multiple
from ..machine.arrays import Grid, Positions, Vector
from ..machine.compile import helper, inlined, kernel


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
