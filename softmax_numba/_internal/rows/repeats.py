"""Merges rows that are equal in X, label and offset into one row with all their weight.

Every sum over the rows stays the same. A hash proposes which rows are equal, and comparing their
values decides. The hash is in integers, so no thread count or memory layout can change it.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..jit.threads import batches
from ..types import Array, Matrix
from .rows import Rows

_FEWEST_ROWS = 25_000  # among fewer, merging costs about as much as it saves
_PROMISING = 1 / 3  # of the rows; if more seem to be distinct, hashing them all would not pay
_MOST_DISTINCT = 1 / 2  # of the rows, once they are hashed; this limits the copy of X
_SAMPLE = 4  # times the root of the rows, which holds about 8 equal pairs for each repeat of a row
_BATCH_VALUES = 1 << 16  # few enough to stay in the cache


def merge_repeats(rows: Rows) -> Rows | None:
    """Return the distinct rows with their total weights, or None if that would not pay."""
    n_rows = len(rows.weights)
    if n_rows < _FEWEST_ROWS or _estimate_distinct(rows) > _PROMISING * n_rows:
        return None
    firsts = _first_places(_hashes(rows))
    if np.count_nonzero(firsts == np.arange(n_rows)) > _MOST_DISTINCT * n_rows:
        return None
    for matrix in _matrices(rows):
        strays = _unequal_rows(matrix, firsts)
        firsts[strays] = strays
    weights = _add_up(rows.weights, firsts)
    kept = np.flatnonzero(weights)
    return replace(rows.take(kept), weights=weights[kept])


def _estimate_distinct(rows: Rows) -> float:
    """Return about the least number of distinct rows that a random sample allows.

    This is Chao's estimate, for a sample without replacement. It goes by the rows seen once and
    twice, so one very common row does not pass for many repeats.
    """
    n_rows = len(rows.weights)
    size = int(_SAMPLE * math.sqrt(n_rows))
    sample = np.random.default_rng(0).choice(n_rows, size, replace=False, shuffle=False)
    _, counts = np.unique(_hashes(rows.take(np.sort(sample))), return_counts=True)
    once = np.count_nonzero(counts == 1)
    twice = np.count_nonzero(counts == 2)
    unseen = once**2 / (2 * twice + once * size / (n_rows - size)) if once else 0
    return len(counts) + unseen


def _matrices(rows: Rows) -> list[Matrix]:
    """Return all that two rows must share."""
    matrices = [rows.X, rows.targets.values.T]
    return matrices if rows.offset is None else [*matrices, rows.offset]


def _slices(matrix: Matrix) -> Iterator[slice]:
    n_rows = matrix.shape[0]
    for start, stop in batches(n_rows, _BATCH_VALUES * n_rows / (matrix.size + n_rows)):
        yield slice(start, stop)


def _hashes(rows: Rows) -> Array:
    """Return a random combination of the bits of each row's values, modulo 2^64."""
    rng = np.random.default_rng(0)
    hashes = np.zeros(len(rows.weights), np.uint64)
    for matrix in _matrices(rows):
        multipliers = rng.bit_generator.random_raw(matrix.shape[1])
        for part in _slices(matrix):
            block = matrix[part]
            if isinstance(block, np.ndarray):
                hashes[part] += np.einsum("ij,j->i", _bits(block), multipliers)
            else:
                bits = type(block)((_bits(block.data), block.indices, block.indptr), block.shape)
                hashes[part] += bits @ multipliers
    return hashes


def _bits(values: Array) -> Array:
    """Return an integer for each value. Zero gives zero, whatever its sign."""
    bits = np.add(values, 0.0, dtype=float).view(np.uint64)
    bits ^= bits >> 32  # a round number has only high bits, which a product would push out
    return bits


def _first_places(hashes: Array) -> Array:
    """Return, for each row, the first row whose hash has the same high bits. Spoil `hashes`.

    With each row's place in the low bits, a plain sort does the work of a slower, stable argsort.
    """
    n_rows = len(hashes)
    n_bits = n_rows.bit_length()
    hashes >>= n_bits
    hashes <<= n_bits
    hashes |= np.arange(n_rows, dtype=np.uint64)
    hashes.sort()
    places = hashes.view(np.int64) & ((1 << n_bits) - 1)
    hashes >>= n_bits
    starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    firsts = np.empty_like(places)
    firsts[places] = places[starts].repeat(np.diff(starts, append=n_rows))
    return firsts


def _unequal_rows(matrix: Matrix, firsts: Array) -> Array:
    """Return the rows that differ from their row in `firsts`."""
    is_unequal = np.zeros(len(firsts), bool)
    for part in _slices(matrix):
        differences = matrix[part] != _take(matrix, firsts[part])
        is_unequal[part][differences.nonzero()[0]] = True
    return np.flatnonzero(is_unequal)


def _take(matrix: Matrix, places: Array) -> Matrix:
    """Return these rows in the matrix's own layout, which is the quickest to copy and compare."""
    if not isinstance(matrix, np.ndarray):
        return matrix[places]
    if matrix.flags.c_contiguous:
        return matrix.take(places, axis=0)
    return matrix.T.take(places, axis=1).T


def _add_up(weights: Array, places: Array) -> Array:
    """Return the total weight at each place.

    A running sum of a million equal weights loses five digits. That of their float32 parts is
    exact, and what those leave over is too small for its error to matter.
    """
    coarse = weights.astype(np.float32)
    return np.bincount(places, coarse) + np.bincount(places, weights - coarse)
