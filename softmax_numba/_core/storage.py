"""The three things a kernel asks of a matrix, each for dense and for CSR storage.

A matrix is the tuple (shift, scale, values, is_transposed) when dense and (shift, scale, values,
indices, indptr, n_columns) when sparse. Kernels see (value - shift) * scale, in the precision of
`shift`. Values past the last column read as zero, so a shift of -1 there makes the ones column.
Sparse storage shifts only the values it stores.

A `block` is (first row, number of rows). Per-class values for it are a (K, ROWS) array.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from .._machine.compile import HELPER_OPTIONS, helper, inlined
from .._machine.simd import MAX_LANES, at, lanes, load, load_some, prefetch, store, zeros
from .._machine.tiles import ROWS, add_product, transpose_square

_STRIP = ROWS  # columns unpacked at a time; a square strip fits the first-level cache
_LOOKAHEAD = 8  # stored values between fetching a row of theta and using it


def workspace_size(n_classes: int) -> int:
    """The length of the `work` array that `block_scores` and `add_weighted_rows` need."""
    return ROWS * (max(_STRIP, n_classes) + MAX_LANES)


@inlined
def padded(size: int, like: Any) -> int:
    return (size + lanes(like) - 1) // lanes(like) * lanes(like)


@inlined
def clear(target: Any, size: int) -> None:
    for i in range(0, size, lanes(target)):
        store(at(target, i), zeros(target))


@inlined
def _prefetch_vector(source: Any, like: Any) -> None:
    prefetch(source)
    if lanes(like) > lanes(source):  # a float32 vector's worth of float64 spans two cache lines
        prefetch(at(source, lanes(source)))


@helper
def _read_strip(matrix: Any, block: Any, strip: Any, by_row: bool, squared: bool, out: Any) -> None:
    """Fill `out` with a block's `strip` (first column, width), one row or one column a line."""
    shift, scale, values, is_transposed = matrix
    (start, count), (first, width) = block, strip
    n_lines, length = values.shape
    size, spare = lanes(out), at(out, ROWS * _STRIP)
    must_turn = by_row == is_transposed
    for line in range(padded(width, out) if is_transposed else ROWS):
        target = at(spare, line % size * ROWS) if must_turn else at(out, line * ROWS)
        if is_transposed:
            j = first + line
            present = count if j < n_lines else 0
            source = at(values, j * length + start if present else 0)  # far addresses are slow
            for i in range(0, ROWS, size):
                x = (load_some(at(source, i), present - i, out) - shift[j]) * scale[j]
                store(at(target, i), x * x if squared else x)
                _prefetch_vector(at(source, i + ROWS), out)
        else:
            source = at(values, (start + line) * length + first)
            present = length - first if line < count else 0
            for j in range(0, width, size):
                x = load_some(at(source, j), present - j, out) - load(at(shift, first + j))
                x = x * load(at(scale, first + j))
                store(at(target, j), x * x if squared else x)
                _prefetch_vector(at(source, j + _STRIP), out)
        if must_turn and line % size == size - 1:
            for j in range(0, ROWS if is_transposed else width, size):
                transpose_square(at(spare, j), ROWS, at(out, j * ROWS + line + 1 - size), ROWS)


def _dense_scores(matrix: Any, block: Any, squared: bool, theta: Any, out: Any, work: Any) -> None:
    n_terms, K = theta.shape
    clear(out, K * ROWS)
    for first in range(0, n_terms, _STRIP):
        width = _STRIP if first + _STRIP < n_terms else n_terms - first
        _read_strip(matrix, block, (first, width), False, squared, work)
        add_product(out, ROWS, at(theta, first * K), (1, K), work, ROWS, (K, block[1], width))


def _dense_sum(
    matrix: Any, block: Any, squared: bool, weights: Any, shape: Any, out: Any, work: Any
) -> None:
    n_terms, K = shape
    for first in range(0, n_terms, _STRIP):
        width = _STRIP if first + _STRIP < n_terms else n_terms - first
        _read_strip(matrix, block, (first, width), True, squared, work)
        sizes = (K, width, block[1])
        add_product(at(out, first), len(matrix[0]), weights, (ROWS, 1), work, ROWS, sizes)


def _dense_row(matrix: Any, i: int, out: Any) -> None:
    shift, scale, values, is_transposed = matrix
    n_lines, length = values.shape
    if is_transposed:
        for j in range(len(shift)):
            out[j] = ((at(values, j * length)[i] if j < n_lines else 0) - shift[j]) * scale[j]
    else:
        for j in range(0, len(shift), lanes(out)):
            x = load_some(at(values, i * length + j), length - j, out)
            store(at(out, j), (x - load(at(shift, j))) * load(at(scale, j)))


@inlined
def _add_multiple(target: Any, factor: float, source: Any, count: int, upcoming: Any) -> None:
    """target += factor * source. The last vector adds zeros past `count`."""
    for k in range(0, count, lanes(target)):
        prefetch(at(upcoming, k))
        term = load_some(at(source, k), count - k, target) * factor
        store(at(target, k), load(at(target, k)) + term)


@inlined
def _stored(matrix: Any, position: int, squared: bool) -> tuple[int, float, int]:
    """A stored value's column, the value, and a column that will be needed soon."""
    shift, scale, values, indices = matrix[0], matrix[1], matrix[2], matrix[3]
    j = at(indices, position)[0]
    x = (at(values, position)[0] - at(shift, j)[0]) * at(scale, j)[0]
    soon = at(indices, position + _LOOKAHEAD)[0] if position + _LOOKAHEAD < len(indices) else j
    return j, x * x if squared else x, soon


def _sparse_scores(matrix: Any, block: Any, squared: bool, theta: Any, out: Any, work: Any) -> None:
    indptr, n_columns = matrix[4], matrix[5]
    (start, count), (n_terms, K) = block, theta.shape
    line = padded(K, work)
    clear(work, ROWS * line)
    for i in range(count):
        row = at(work, i * line)
        if n_terms > n_columns:
            _add_multiple(row, 1.0, at(theta, n_columns * K), K, row)
        for position in range(indptr[start + i], indptr[start + i + 1]):
            j, x, soon = _stored(matrix, position, squared)
            _add_multiple(row, x, at(theta, j * K), K, at(theta, soon * K))
    for i in range(0, ROWS, lanes(work)):
        for k in range(0, K, lanes(work)):
            transpose_square(at(work, i * line + k), line, at(out, k * ROWS + i), ROWS)


def _sparse_sum(
    matrix: Any, block: Any, squared: bool, weights: Any, shape: Any, out: Any, work: Any
) -> None:
    indptr, n_columns = matrix[4], matrix[5]
    (start, count), (n_terms, K) = block, shape
    line = padded(K, work)
    for i in range(0, ROWS, lanes(work)):
        for k in range(0, K, lanes(work)):
            transpose_square(at(weights, k * ROWS + i), ROWS, at(work, i * line + k), line)
    for i in range(count):
        row = at(work, i * line)
        if n_terms > n_columns:
            _add_multiple(at(out, n_columns * K), 1.0, row, K, row)
        for position in range(indptr[start + i], indptr[start + i + 1]):
            j, x, soon = _stored(matrix, position, squared)
            _add_multiple(at(out, j * K), x, row, K, at(out, soon * K))


def _sparse_row(matrix: Any, i: int, out: Any) -> None:
    shift, indptr, n_columns = matrix[0], matrix[4], matrix[5]
    clear(out, len(shift))
    out[n_columns] = -shift[n_columns]
    for position in range(indptr[i], indptr[i + 1]):
        j, x, _ = _stored(matrix, position, False)
        out[j] = x


def _by_storage(dense: Callable[..., None], sparse: Callable[..., None]) -> Any:
    """One name for both versions; the matrix's type picks one when a kernel is compiled."""

    def name() -> None: ...

    overload(name, jit_options=HELPER_OPTIONS, strict=False)(
        lambda *args: dense if len(args[0]) == 4 else sparse
    )
    return name


# out (K, ROWS) = theta.T @ block.T
block_scores = _by_storage(_dense_scores, _sparse_scores)
# out += weights (K, ROWS) @ block. Dense: out is (K, len(shift)). Sparse: it is (n_terms, K).
add_weighted_rows = _by_storage(_dense_sum, _sparse_sum)
# out (len(shift),) = one row
read_row = _by_storage(_dense_row, _sparse_row)
