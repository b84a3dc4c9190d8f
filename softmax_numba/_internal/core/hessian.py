"""The loss's second derivatives: sum_i w_i p_ik (1{k = c} - p_ic) x_ij x_il, whole or in part."""

from typing import NamedTuple

from ..machine.compile import Doubles, Ints, Reals, kernel
from ..machine.simd import MAX_LANES, aligned, at, lanes, least, load, store, total, where, zeros
from ..machine.tiles import Strided, add_triangle, clear, transpose
from .blocks import ROWS, Task, first_row
from .dense import PLAIN, SQUARES
from .products import Stored, add_sums, read_columns, read_rows, squared_norm
from .softmax import add_weighted_rows, one_less, phi, score
from .sparse import Sparse

SAMPLED_ROWS = 2 * ROWS  # multiplied at a time
_GOLDEN_RATIO = 0.6180339887498949


class Layout(NamedTuple):
    """Some entries of theta, in order of class, and the shape of their sums."""

    slots: Ints  # for each term, its place among the terms in use, or -1
    n_slots: int
    slot_of: Ints  # for each entry
    size: int
    starts: Ints  # each class's first entry, and then the end
    line: int  # the entries, padded; a row of sums has this many, and then one class's
    step: int  # between rows of sums


@kernel
def add_hessian(
    part: int, thread: int, X: Stored, task: Task, layout: Layout, work: Reals, work_size: int
) -> None:
    """Sum the lower half, then each class's whole curvature. `assemble` makes the matrix.

    A class's own block has sums of its own: p - p^2 would lose the digits of p (1 - p).
    """
    size, line, step, starts = layout.size, layout.line, layout.step, layout.starts
    columns = aligned(at(work, thread * work_size))
    crossed = at(columns, layout.n_slots * ROWS)  # (entries, ROWS), like `own`
    own, rows = at(crossed, line * ROWS), at(crossed, 2 * line * ROWS)
    sums, slot_of = at(task.sums, part * task.sums_size), layout.slot_of
    negligible = 1e-15 if lanes(own) == MAX_LANES else 1e-150  # subnormal products are slow
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        phi(block)
        clear(columns, layout.n_slots * ROWS)
        read_columns(X, block, layout.slots, columns)
        for k in range(block.n_classes):
            curvature = zeros(own)
            for i in range(0, block.n_rows, lanes(own)):
                p, weight = load(at(block.p, k * ROWS + i)), load(at(block.weights, i))
                p = where(p < negligible, 0.0, p)
                others = weight * one_less(p, load(at(block.miss, i)))
                curvature += p * others
                for a in range(starts[k], starts[k + 1]):
                    x = load(at(columns, slot_of[a] * ROWS + i))
                    store(at(own, a * ROWS + i), others * x)
                    store(at(crossed, a * ROWS + i), p * x)
            sums[size * step + k] += total(curvature)
        transpose(crossed, ROWS, rows, line, size, block.n_rows)
        for a in range(0, size * ROWS, ROWS):
            for i in range(0, block.n_rows, lanes(own)):
                cell = at(crossed, a + i)
                store(cell, load(cell) * load(at(block.weights, i)))
        left, right = Strided(crossed, ROWS, 1), Strided(rows, line, 1)
        if block.n_classes > 2 or 0 < starts[1] < size:  # one class alone has nothing to cross
            add_triangle(Strided(sums, step, 1), left, right, size, block.n_rows)
        for k in range(block.n_classes):
            a = starts[k]
            left, right = Strided(at(own, a * ROWS), ROWS, 1), Strided(at(rows, a), line, 1)
            target = Strided(at(sums, a * step + line), step, 1)
            add_triangle(target, left, right, starts[k + 1] - a, block.n_rows)


@kernel
def add_sparse_hessian(
    part: int,
    thread: int,
    X: Sparse,
    task: Task,
    layout: Layout,
    work: Reals,
    entry_of: Ints,
    found: Ints,
) -> None:
    """`add_hessian` by the pairs of entries that a row stores. entry_of[j, k] is -1 if none."""
    K, step, sums = task.n_classes, layout.step, at(task.sums, part * task.sums_size)
    entries, values = at(found, thread * layout.line), at(work, thread * layout.line)
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        phi(block)
        for i in range(block.n_rows):
            first, stop, count = X.indptr[start + i], X.indptr[start + i + 1], 0
            for k in range(K):
                p, earlier = block.p[k * ROWS + i], count
                others = block.weights[i] * (1 - p if p < 0.75 else block.miss[i])
                sums[layout.size * step + k] += p * others
                for position in range(first, stop + task.n_terms - X.n_columns):
                    j = X.indices[position] if position < stop else X.n_columns
                    a, x = entry_of[j * K + k], X.values[position] if position < stop else 1.0
                    if a < 0:
                        continue
                    entries[count], values[count], count = a, p * x, count + 1
                    row, own = at(sums, a * step), at(sums, layout.line - layout.starts[k])
                    for b in range(earlier):
                        row[entries[b]] += block.weights[i] * p * x * values[b]
                    for b in range(earlier, count):
                        low = least(a, entries[b])
                        own[(a + entries[b] - low) * step + low] += others * x * values[b]


@kernel
def assemble(
    _: int, __: int, sums: Reals, n_parts: int, size: int, layout: Layout, K: int, out: Doubles
) -> None:
    """Add the parts' sums, each of this size, into a symmetric matrix that starts at zero.

    After its last row come the classes' whole curvatures.
    """
    line = layout.line
    for k in range(K):
        first = layout.starts[k]
        for part in range(n_parts):
            out[layout.size * line + k] += sums[part * size + layout.size * layout.step + k]
        for a in range(first, layout.starts[k + 1]):
            for b in range(a + 1):
                cell, value = (
                    at(sums, a * layout.step + (b if b < first else line + b - first)),
                    0.0,
                )
                for part in range(n_parts):
                    value += cell[part * size]
                out[a * line + b] = out[b * line + a] = -value if b < first else value


@kernel
def add_moments(
    part: int, thread: int, X: Stored, task: Task, n_kept: int, norms: Reals, curvatures: Reals
) -> None:
    """Sum h x and then h x^2, where h = w p (1 - p).

    If the task's rows are to be kept, `norms` gets their |x|^2, and `curvatures` (K, rows) their h.
    """
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        phi(block)
        h = block.scores
        for i in range(0, block.n_rows, lanes(h)):
            weight, miss = load(at(block.weights, i)), load(at(block.miss, i))
            for k in range(i, block.n_classes * ROWS, ROWS):
                store(
                    at(h, k), weight * load(at(block.p, k)) * one_less(load(at(block.p, k)), miss)
                )
        for i in range(block.n_rows if n_kept else 0):
            norms[start - task.start + i] = squared_norm(X, block, i)
            for k in range(block.n_classes):
                curvatures[k * n_kept + start - task.start + i] = h[k * ROWS + i]
        add_weighted_rows(X, block, h, PLAIN, block.sums)
        add_sums(X, block, SQUARES, at(block.sums, block.n_terms * block.width))


@kernel
def add_sampled_grams(
    k: int,
    thread: int,
    X: Stored,
    start: int,
    n_rows: int,
    weights: Reals,
    norms: Reals,
    rates: Doubles,
    n_terms: int,
    line: int,
    work: Reals,
    out: Reals,
) -> None:
    """The lower half of out[k] += an unbiased estimate of sum_i weights[k, i] x_i x_i^T.

    Row `start` + i is used with chance rates[k] * weights[k, i] * norms[i].
    """
    rows, weight_of = at(work, thread * 2 * SAMPLED_ROWS * line), at(weights, k * n_rows)
    weighted, target = at(rows, SAMPLED_ROWS * line), Strided(at(out, k * n_terms * line), line, 1)
    count, threshold = 0, 0.5
    for i in range(n_rows):
        # Thresholds spread evenly over (0, 1) stand in for random numbers.
        threshold += _GOLDEN_RATIO
        threshold -= 1.0 if threshold >= 1 else 0.0
        chance = rates[k] * weight_of[i] * norms[i]
        if chance > threshold:
            read_rows(X, start + i, 1, at(rows, count * line))
            weight = weight_of[i] / (chance if chance < 1 else 1.0)
            for j in range(count * line, count * line + n_terms, lanes(rows)):
                store(at(weighted, j), load(at(rows, j)) * weight)
            count += 1
        if count == SAMPLED_ROWS or (count > 0 and i == n_rows - 1):
            add_triangle(target, Strided(weighted, 1, line), Strided(rows, line, 1), n_terms, count)
            count = 0
