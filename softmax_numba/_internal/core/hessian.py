"""The loss's second derivatives, on some entries of theta. For entries (j, k) and (l, c):

    within a class, k = c      sum_i w_i p_ik (1 - p_ik) x_ij x_il
    between classes, k != c   -sum_i w_i p_ik p_ic x_ij x_il

Each kind is a Gram matrix. They are summed apart, because p - p^2 would lose the digits of
p (1 - p).
"""

import math
from typing import NamedTuple

from numba import njit, prange

from ..jit.compile import helper, kernel_in_both_precisions
from ..jit.signatures import Grid, Positions, RealGrid, RealStack, RealVector
from .blocks import Block, Task, block_starts, open_block
from .matrices import add_gram, mirror
from .products import Stored, read_block, unpack_terms
from .softmax import one_less, phi, score
from .vectors import dot, fill


class Layout(NamedTuple):
    """Some entries of theta, in order of class."""

    lines: Positions  # where each one's term is in a block's `terms`
    starts: Positions  # each class's first entry, and then the end


class Grams(NamedTuple):
    """Lower halves, for each part."""

    between: RealStack  # (entries, entries), or empty if all the entries are of one class
    within: RealStack  # (entries, the most that a class has): each class's square
    class_curvatures: RealGrid  # each class's sum of w p (1 - p)


@helper
def _fill_roots(block: Block, k: int, is_within_class: bool, roots: RealVector) -> None:
    """Fill the root of w p (1 - p) if within a class, or else of w p p."""
    p = block.p[k]
    weights = block.weights
    one_less_max_p = block.one_less_max_p
    zero = p.dtype.type(0)
    negligible = p.dtype.type(1e-15 if p.itemsize == 4 else 1e-150)  # subnormal products are slow
    for i in range(len(roots)):
        other = one_less(p[i], one_less_max_p[i]) if is_within_class else p[i]
        roots[i] = zero if p[i] < negligible else math.sqrt(weights[i] * p[i] * other)


@helper
def _scale_terms(block: Block, lines: Positions, roots: RealVector, out: RealGrid) -> None:
    for a in range(len(lines)):
        term = block.terms[lines[a]]
        scaled = out[a]
        for i in range(len(roots)):
            scaled[i] = roots[i] * term[i]


@helper
def add_hessian(block: Block, layout: Layout, scaled: RealGrid, grams: Grams) -> None:
    """Add a block to its part's sums, after `phi`. `scaled` is scratch, with a line an entry."""
    starts = layout.starts
    part = block.part
    roots = block.work[0, : block.n_rows]
    has_several_classes = grams.between.size > 0
    for k in range(len(block.p)):
        first = starts[k]
        stop = starts[k + 1]
        lines = layout.lines[first:stop]
        own = scaled[first:stop]
        _fill_roots(block, k, True, roots)
        grams.class_curvatures[part, k] += dot(roots, roots)
        if first < stop:
            _scale_terms(block, lines, roots, own)
            add_gram(grams.within[part, first:], own, block.n_rows)
        if first < stop and has_several_classes:
            _fill_roots(block, k, False, roots)
            _scale_terms(block, lines, roots, own)
    if has_several_classes:
        add_gram(grams.between[part], scaled[: len(layout.lines)], block.n_rows)


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def hessian(
    X: Stored,
    task: Task,
    theta: RealGrid,
    slots: Positions,
    layout: Layout,
    scratch: RealStack,
    grams: Grams,
) -> None:
    """Add up each part's Gram matrices. `assemble` then makes the Hessian."""
    for thread in prange(len(task.lines)):
        for start in block_starts(task, thread):
            block = open_block(task, thread, start)
            read_block(X, block)
            score(X, task, block, theta)
            phi(block)
            unpack_terms(X, block, slots)
            add_hessian(block, layout, scratch[thread], grams)


@helper
def fill_from_grams(grams: Grams, starts: Positions, out: Grid) -> None:
    """Fill the symmetric Hessian with the sums of all the parts."""
    between = grams.between
    within = grams.within
    for k in range(len(starts) - 1):
        first = starts[k]
        for a in range(first, starts[k + 1]):
            of_earlier_classes = out[a, :first]
            of_own_class = out[a, first : a + 1]
            fill(out[a, : a + 1], 0.0)
            for part in range(len(within)):
                for b in range(len(of_earlier_classes)):
                    of_earlier_classes[b] -= between[part, a, b]
                for b in range(len(of_own_class)):
                    of_own_class[b] += within[part, a, b]
    mirror(out, starts[-1])


assemble = kernel_in_both_precisions(fill_from_grams)
