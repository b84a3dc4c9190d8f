"""The one parallel loop. It runs the parts of any kernel, which it knows only by address."""

import ctypes
from functools import cache, partial

import numpy as np
from numba import njit, prange, types

from .._types import Array
from . import threads
from .cache import load
from .calls import Frame, call_part


@njit(parallel=True, nogil=True)
def run_parts(kernel: int, frame: int, results: Array, n_threads: int) -> float:
    n_parts = len(results)
    for thread in prange(n_threads):
        for part in range(thread * n_parts // n_threads, (thread + 1) * n_parts // n_threads):
            results[part] = call_part(kernel, frame, part, thread)
    total = 0.0
    for part in range(n_parts):  # in order, so that the threads do not affect it
        total += results[part]
    return total


@cache
def _compile() -> None:
    word = types.intp
    threads.compiling(partial(load, run_parts, (word, word, types.float64[::1], word)))


def run_in_parallel(kernel: int, frame: Frame, n_parts: int, n_threads: int) -> float | None:
    """The sum of the parts' results; or None, having done nothing, if the pool is in use."""
    n_threads = min(n_threads, n_parts)
    with threads.borrow_pool(n_threads) as borrowed:
        if not borrowed:
            return None
        _compile()
        return run_parts(kernel, ctypes.addressof(frame), np.empty(n_parts), n_threads)
