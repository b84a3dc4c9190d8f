"""Arrays shaped for vector instructions: whole vectors long, and starting on a cache line."""

from collections.abc import Callable

import numpy as np

from ..machine.simd import CACHE_LINE, VECTOR_BYTES
from ..types import Array


def padded(count: int, precision: type) -> int:
    """Return `count`, rounded up to whole vectors."""
    lanes = VECTOR_BYTES // np.dtype(precision).itemsize
    return (count + lanes - 1) // lanes * lanes


def aligned_zeros(n_rows: int, length: int, precision: type) -> Array:
    return _aligned(np.zeros, n_rows, length, precision)


def aligned_empty(n_rows: int, length: int, precision: type) -> Array:
    return _aligned(np.empty, n_rows, length, precision)


def _aligned(new: Callable[..., Array], n_rows: int, length: int, precision: type) -> Array:
    flat = new(n_rows * length + CACHE_LINE, precision)
    bytes_to_next_line = -flat.ctypes.data % CACHE_LINE
    first = bytes_to_next_line // flat.itemsize
    return flat[first : first + n_rows * length].reshape(n_rows, length)
