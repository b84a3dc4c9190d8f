"""The loss's second derivatives, on some entries of theta. For entries (j, k) and (l, c):

    within a class, k = c      sum_i w_i p_ik (1 - p_ik) x_ij x_il
    between classes, k != c   -sum_i w_i p_ik p_ic x_ij x_il

The two kinds are summed apart, because p - p^2 would lose the digits of p (1 - p). A part's sums
have a row for each entry a, and only the lower half is summed:

    row a      [ between a and each entry before it | within: a and its class's entries so far ]
                 <---------- row_stride ---------->
                 <------------------------------ sums_stride ---------------------------------->
    last row   [ each class's curvature, sum_i w_i p_ik (1 - p_ik) ]
"""

from typing import NamedTuple

from ..machine.compile import Doubles, Ints, Reals, kernel, routine
from ..machine.simd import MAX_LANES, aligned, at, lanes, least, load, store, total, where, zeros
from ..machine.tiles import Strided, add_triangle, clear, transpose
from .blocks import ROWS, Block, Task, first_row
from .products import Stored, read_columns
from .softmax import DOMINANT, one_less, phi, score
from .sparse import Sparse


class Layout(NamedTuple):
    """Some entries of theta, in order of class, and the shape of their sums."""

    slots: Ints  # for each term, its place among the terms in use, or -1
    n_slots: int
    slot_of: Ints  # for each entry
    size: int  # how many entries there are
    starts: Ints  # each class's first entry, and then the end
    row_stride: int  # of the Hessian: the entries, padded
    sums_stride: int


class _Panels(NamedTuple):
    """A thread's scratch: the two sides of the products that make a block's Hessian."""

    columns: Reals  # (slots, ROWS): x
    between: Reals  # (entries, ROWS): p x, and later w p x
    within: Reals  # (entries, ROWS): w (1 - p) x
    by_row: Reals  # (ROWS, entries): p x


@routine
def _fill_panels(block: Block, layout: Layout, panels: _Panels) -> None:
    """Fill the other three panels from `columns`, and add to each class's curvature."""
    is_float32 = lanes(block.p) == MAX_LANES
    negligible = 1e-15 if is_float32 else 1e-150  # subnormal products are slow
    class_curvatures = at(block.sums, layout.size * layout.sums_stride)
    for k in range(block.n_classes):
        curvature = zeros(block.p)
        for i in range(0, block.n_rows, lanes(block.p)):
            p = load(at(block.p, k * ROWS + i))
            p = where(p < negligible, 0.0, p)
            others = load(at(block.weights, i)) * one_less(p, load(at(block.one_less_max_p, i)))
            curvature += p * others
            for a in range(layout.starts[k], layout.starts[k + 1]):
                x = load(at(panels.columns, layout.slot_of[a] * ROWS + i))
                store(at(panels.within, a * ROWS + i), others * x)
                store(at(panels.between, a * ROWS + i), p * x)
        class_curvatures[k] += total(curvature)

    transpose(panels.between, ROWS, panels.by_row, layout.row_stride, layout.size, block.n_rows)
    for a in range(layout.size):
        for i in range(0, block.n_rows, lanes(block.p)):
            cell = at(panels.between, a * ROWS + i)
            store(cell, load(cell) * load(at(block.weights, i)))


@routine
def _multiply_panels(block: Block, layout: Layout, panels: _Panels) -> None:
    """Add between @ by_row to the sums, and then each class's own part of within @ by_row."""
    has_several_classes = block.n_classes > 2 or 0 < layout.starts[1] < layout.size
    if has_several_classes:
        sums = Strided(block.sums, layout.sums_stride, 1)
        left = Strided(panels.between, ROWS, 1)
        right = Strided(panels.by_row, layout.row_stride, 1)
        add_triangle(sums, left, right, layout.size, block.n_rows)
    for k in range(block.n_classes):
        first = layout.starts[k]
        corner = at(block.sums, first * layout.sums_stride + layout.row_stride)
        sums = Strided(corner, layout.sums_stride, 1)
        left = Strided(at(panels.within, first * ROWS), ROWS, 1)
        right = Strided(at(panels.by_row, first), layout.row_stride, 1)
        add_triangle(sums, left, right, layout.starts[k + 1] - first, block.n_rows)


@kernel
def add_hessian(
    part: int, thread: int, X: Stored, task: Task, layout: Layout, scratch: Reals, scratch_size: int
) -> None:
    """Add the part's rows to its sums, by matrix products. `assemble` then makes the Hessian."""
    columns = aligned(at(scratch, thread * scratch_size))
    between = at(columns, layout.n_slots * ROWS)
    within = at(between, layout.row_stride * ROWS)
    panels = _Panels(columns, between, within, by_row=at(within, layout.row_stride * ROWS))
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        phi(block)
        clear(columns, layout.n_slots * ROWS)
        read_columns(X, block, layout.slots, columns)
        _fill_panels(block, layout, panels)
        _multiply_panels(block, layout, panels)


class Lookup(NamedTuple):
    """Finds the entries that a sparse row stores. The last two have a row for each thread."""

    entry_of: Ints  # (terms, K): each entry's place in the layout, or -1
    entries: Ints  # those of one row
    values: Reals  # p x, for each of those


@routine
def _add_sparse_row(X: Sparse, block: Block, i: int, layout: Layout, found: Lookup) -> None:
    """Add each pair of the entries that row i stores. Each is paired with those found before it."""
    K = block.n_classes
    weight = block.weights[i]
    first = X.indptr[block.start + i]
    stop = X.indptr[block.start + i + 1]
    n_ones = block.n_terms - X.n_columns
    n_found = 0
    for k in range(K):
        p = block.p[k * ROWS + i]
        others = weight * (1 - p if p < DOMINANT else block.one_less_max_p[i])
        block.sums[layout.size * layout.sums_stride + k] += p * others
        within = at(block.sums, layout.row_stride - layout.starts[k])
        n_of_earlier_classes = n_found
        for position in range(first, stop + n_ones):
            is_stored = position < stop  # or else it is the column of ones
            j = X.indices[position] if is_stored else X.n_columns
            x = X.values[position] if is_stored else 1.0
            a = found.entry_of[j * K + k]
            if a < 0:
                continue
            found.entries[n_found] = a
            found.values[n_found] = p * x
            n_found += 1
            between = at(block.sums, a * layout.sums_stride)
            for b in range(n_of_earlier_classes):
                between[found.entries[b]] += weight * p * x * found.values[b]
            for b in range(n_of_earlier_classes, n_found):
                low = least(a, found.entries[b])
                high = a + found.entries[b] - low
                within[high * layout.sums_stride + low] += others * x * found.values[b]


@kernel
def add_sparse_hessian(
    part: int, thread: int, X: Sparse, task: Task, layout: Layout, lookup: Lookup
) -> None:
    """Make the same sums as `add_hessian`, for rows that store few of the entries."""
    first = thread * layout.row_stride
    found = Lookup(lookup.entry_of, at(lookup.entries, first), at(lookup.values, first))
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        phi(block)
        for i in range(block.n_rows):
            _add_sparse_row(X, block, i, layout, found)


@kernel
def assemble(
    _: int, __: int, sums: Reals, n_parts: int, sums_size: int, layout: Layout, K: int, out: Doubles
) -> None:
    """Add the parts' sums into `out`, a symmetric matrix that starts at zero.

    After its last row come the classes' curvatures.
    """
    for k in range(K):
        curvatures = at(sums, layout.size * layout.sums_stride + k)
        for part in range(n_parts):
            out[layout.size * layout.row_stride + k] += curvatures[part * sums_size]
        first = layout.starts[k]
        for a in range(first, layout.starts[k + 1]):
            for b in range(a + 1):
                is_between_classes = b < first
                column = b if is_between_classes else layout.row_stride + b - first
                cell = at(sums, a * layout.sums_stride + column)
                value = 0.0
                for part in range(n_parts):
                    value += cell[part * sums_size]
                if is_between_classes:
                    value = -value
                out[a * layout.row_stride + b] = value
                out[b * layout.row_stride + a] = value
