"""The one parallel loop. It runs the parts of any kernel, which it knows only by address."""

import ctypes
from functools import cache, partial

from numba import njit, prange, types

from . import threads
from .cache import load
from .calls import Frame, call_part


@njit(parallel=True, nogil=True)
def run_parts(kernel: int, frame: int, n_parts: int, n_threads: int) -> None:
    for thread in prange(n_threads):
        for part in range(thread * n_parts // n_threads, (thread + 1) * n_parts // n_threads):
            call_part(kernel, frame, part, thread)


@cache
def _compile() -> None:
    threads.compiling(partial(load, run_parts, (types.intp,) * 4))


def run_in_parallel(kernel: int, frame: Frame, n_parts: int, n_threads: int) -> bool:
    """Returns False, having done nothing, if there is one part or another caller has the pool."""
    n_threads = min(n_threads, n_parts)
    if n_threads == 1:
        return False
    with threads.borrow_pool(n_threads) as borrowed:
        if borrowed:
            _compile()
            run_parts(kernel, ctypes.addressof(frame), n_parts, n_threads)
        return borrowed
