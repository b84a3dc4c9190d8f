"""The loss's second derivatives: sum_i w_i p_ik (1{k = c} - p_ic) x_ij x_il, whole or in part."""

from typing import NamedTuple

from .._machine.compile import Input, Output, kernel, parallel_kernel
from .._machine.simd import MAX_LANES, aligned, at, lanes, load, store, total, where, zeros
from .._machine.tiles import Strided, add_triangle, clear, transpose
from .blocks import ROWS, Task, block_starts
from .dense import PLAIN, SQUARES
from .products import Stored, add_sums, read_columns, read_rows, squared_norm
from .softmax import add_weighted_rows, one_less, phi, score

SAMPLED_ROWS = 2 * ROWS  # multiplied at a time
_GOLDEN_RATIO = 0.6180339887498949


class Layout(NamedTuple):
    """Some entries of theta, in order of class, and the shape of their sums."""

    slots: Input  # for each term, its place among the terms in use, or -1
    n_slots: int
    slot_of: Input  # for each entry
    starts: Input  # each class's first entry, and then the end
    line: int  # the entries, padded; a row of sums has this many, and then one class's
    step: int  # between rows of sums


@parallel_kernel
def add_hessian(
    part: int, thread: int, X: Stored, task: Task, layout: Layout, work: Output, out: Output
) -> None:
    """Sum the lower half, then each class's whole curvature. `assemble` makes the matrix.

    A class's own block has sums of its own: p - p^2 would lose the digits of p (1 - p).
    """
    size, line, step, starts = len(layout.slot_of), layout.line, layout.step, at(layout.starts, 0)
    columns = aligned(at(work, thread * work.shape[1]))
    crossed = at(columns, layout.n_slots * ROWS)  # (entries, ROWS), like `own`
    own, rows = at(crossed, line * ROWS), at(crossed, 2 * line * ROWS)
    sums, slot_of = at(out, part * out.shape[1]), at(layout.slot_of, 0)
    negligible = 1e-15 if lanes(own) == MAX_LANES else 1e-150  # subnormal products are slow
    for start in block_starts(task, part):
        block = score(X, task, thread, start)
        phi(block)
        clear(columns, layout.n_slots * ROWS)
        read_columns(X, block, at(layout.slots, 0), columns)
        for k in range(block.n_classes):
            curvature = zeros(own)
            for i in range(0, block.count, lanes(own)):
                p, weight = load(at(block.p, k * ROWS + i)), load(at(block.weights, i))
                p = where(p < negligible, 0.0, p)
                others = weight * one_less(p, load(at(block.miss, i)))
                curvature += p * others
                for a in range(starts[k], starts[k + 1]):
                    x = load(at(columns, slot_of[a] * ROWS + i))
                    store(at(own, a * ROWS + i), others * x)
                    store(at(crossed, a * ROWS + i), p * x)
            sums[size * step + k] += total(curvature)
        transpose(crossed, ROWS, rows, line, size, block.count)
        for a in range(0, size * ROWS, ROWS):
            for i in range(0, block.count, lanes(own)):
                cell = at(crossed, a + i)
                store(cell, load(cell) * load(at(block.weights, i)))
        left, right = Strided(crossed, ROWS, 1), Strided(rows, line, 1)
        if block.n_classes > 2 or 0 < starts[1] < size:  # one class alone has nothing to cross
            add_triangle(Strided(sums, step, 1), left, right, size, block.count)
        for k in range(block.n_classes):
            a = starts[k]
            left, right = Strided(at(own, a * ROWS), ROWS, 1), Strided(at(rows, a), line, 1)
            target = Strided(at(sums, a * step + line), step, 1)
            add_triangle(target, left, right, starts[k + 1] - a, block.count)


@kernel
def assemble(sums: Input, starts: Input, line: int, step: int, out: Output) -> None:
    """Add the parts' sums into a symmetric matrix, which starts at zero."""
    for k in range(len(starts) - 1):
        first = starts[k]
        for a in range(first, starts[k + 1]):
            target = at(out, a * out.shape[1])
            for part in range(len(sums)):
                row = at(sums, part * sums.shape[1] + a * step)
                for b in range(first):
                    target[b] -= row[b]
                for b in range(first, a + 1):
                    target[b] += row[line + b - first]
            for b in range(a):
                at(out, b * out.shape[1])[a] = target[b]


@parallel_kernel
def add_moments(
    part: int, thread: int, X: Stored, task: Task, norms: Output, curvatures: Output, out: Output
) -> None:
    """Sum h x and then h x^2, where h = w p (1 - p).

    If `norms` has room for the rows, it gets their |x|^2, and `curvatures` (K, rows) their h.
    """
    sums = at(out, part * out.shape[1])
    for start in block_starts(task, part):
        block = score(X, task, thread, start)
        phi(block)
        h = block.scores
        for i in range(0, block.count, lanes(h)):
            weight, miss = load(at(block.weights, i)), load(at(block.miss, i))
            for k in range(i, block.n_classes * ROWS, ROWS):
                store(
                    at(h, k), weight * load(at(block.p, k)) * one_less(load(at(block.p, k)), miss)
                )
        for i in range(block.count if len(norms) else 0):
            norms[start - task.start + i] = squared_norm(X, block, i)
            for k in range(block.n_classes):
                at(curvatures, k * len(norms) + start - task.start)[i] = h[k * ROWS + i]
        add_weighted_rows(X, block, h, PLAIN, sums)
        add_sums(X, block, SQUARES, at(sums, block.n_terms * block.width))


@parallel_kernel
def add_sampled_grams(
    k: int,
    thread: int,
    X: Stored,
    start: int,
    weights: Input,
    norms: Input,
    rates: Input,
    work: Output,
    out: Output,
) -> None:
    """The lower half of out[k] += an unbiased estimate of sum_i weights[k, i] x_i x_i^T.

    Row `start` + i is used with chance rates[k] * weights[k, i] * norms[i].
    """
    _, n_terms, line = out.shape
    rows, weight_of = aligned(at(work, thread * work.shape[1])), at(weights, k * len(norms))
    weighted, target = at(rows, SAMPLED_ROWS * line), Strided(at(out, k * n_terms * line), line, 1)
    count, threshold = 0, 0.5
    for i in range(len(norms)):
        # Thresholds spread evenly over (0, 1) stand in for random numbers.
        threshold += _GOLDEN_RATIO
        threshold -= 1.0 if threshold >= 1 else 0.0
        chance = rates[k] * weight_of[i] * at(norms, i)[0]
        if chance > threshold:
            read_rows(X, start + i, 1, at(rows, count * line))
            weight = weight_of[i] / (chance if chance < 1 else 1.0)
            for j in range(count * line, count * line + n_terms, lanes(rows)):
                store(at(weighted, j), load(at(rows, j)) * weight)
            count += 1
        if count == SAMPLED_ROWS or (count > 0 and i == len(norms) - 1):
            add_triangle(target, Strided(weighted, 1, line), Strided(rows, line, 1), n_terms, count)
            count = 0
