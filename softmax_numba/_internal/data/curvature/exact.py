"""The exact Hessian on some entries of theta. `core/hessian.py` has the formula and the kernels."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ...core import hessian
from ...core.blocks import ROWS
from ...machine.simd import CACHE_LINE, MAX_LANES
from ...types import Array
from ..basis import Basis
from ..padding import aligned_zeros, padded
from ..rows import Rows


class Entries(NamedTuple):
    """Some entries of theta, in order of class."""

    terms: Array
    classes: Array
    layout: hessian.Layout

    @classmethod
    def of(cls, is_chosen: Array) -> Self:
        """Return the entries where a mask that is shaped like theta is true."""
        classes, terms = is_chosen.T.nonzero()
        is_used = is_chosen.any(axis=1)
        n_slots = int(np.count_nonzero(is_used))
        slots = np.where(is_used, is_used.cumsum() - 1, -1)
        row_stride = padded(len(terms), np.float32) + MAX_LANES
        layout = hessian.Layout(
            slots=slots,
            n_slots=n_slots,
            slot_of=slots[terms],
            size=len(terms),
            starts=classes.searchsorted(np.arange(is_chosen.shape[1] + 1)),
            row_stride=row_stride,
            sums_stride=row_stride + padded(n_slots, np.float32),
        )
        return cls(terms, classes, layout)


class HessianSums(NamedTuple):
    matrix: Array  # (entries, padded entries)
    class_curvatures: Array  # each class's sum of w p (1 - p)


def hessian_sums(
    rows: Rows, basis: Basis, theta: Array, entries: Entries, by_entries: bool = False
) -> HessianSums:
    """Return the Hessian on some entries. `by_entries` suits sparse rows that store few."""
    passes = rows.passes(basis)
    layout = entries.layout
    K = theta.shape[1]
    more_work = layout.size * layout.sums_stride / 2
    sums_size = layout.size * layout.sums_stride + padded(K, passes.precision)
    sums = passes.new_sums(sums_size, more_work)
    n_threads = min(len(sums), passes.threads(more_work))
    theta_padded = passes.pad(theta)

    if by_entries and not passes.is_dense:
        lookup = hessian.Lookup(
            entry_of=np.full(theta.shape, -1),
            entries=np.empty((n_threads, layout.row_stride), np.intp),
            values=np.empty((n_threads, layout.row_stride), passes.precision),
        )
        lookup.entry_of[entries.terms, entries.classes] = np.arange(layout.size)
        kernel = hessian.add_sparse_hessian
        passes.run(kernel, theta_padded, sums, layout, lookup, more_work=more_work)
    else:
        scratch_size = (layout.n_slots + 3 * layout.row_stride) * ROWS + 2 * CACHE_LINE
        scratch: Array = np.zeros((n_threads, scratch_size), passes.precision)
        kernel = hessian.add_hessian
        passes.run(kernel, theta_padded, sums, layout, scratch, scratch_size, more_work=more_work)

    n_rows_of_curvatures = K // layout.row_stride + 1
    out = aligned_zeros(layout.size + n_rows_of_curvatures, layout.row_stride, np.float64)
    hessian.assemble(sums, len(sums), sums_size, layout, K, out)
    return HessianSums(matrix=out[: layout.size], class_curvatures=out[layout.size :].ravel()[:K])


class GradientAndHessian(NamedTuple):
    loss: float
    gradient: Array
    matrix: Array  # as in `HessianSums`
    class_curvatures: Array


def gradient_and_hessian(rows: Rows, basis: Basis, theta: Array) -> GradientAndHessian:
    """Return the loss with both its derivatives, for rows that are costly to read twice."""
    loss, gradient = rows.loss_gradient(basis, theta)
    every_entry = Entries.of(np.ones(theta.shape, bool))
    matrix, class_curvatures = hessian_sums(rows, basis, theta, every_entry)
    return GradientAndHessian(loss, gradient, matrix, class_curvatures)


def gram(rows: Rows, basis: Basis, by_entries: bool = False) -> Array:
    """Return sum w x x^T, which is four times the Hessian of two equally likely classes."""
    two_classes = replace(rows, targets=rows.targets._replace(n_classes=2), offset=None)
    theta = np.zeros((basis.n_terms, 2))
    second_class = Entries.of(np.tile([False, True], (basis.n_terms, 1)))
    sums = hessian_sums(two_classes, basis, theta, second_class, by_entries)
    return 4 * sums.matrix[:, : basis.n_terms]
