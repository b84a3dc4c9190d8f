"""The one parallel loop. It runs the parts of any kernel, which it knows only by address."""

import ctypes
from collections.abc import Callable
from functools import cache, partial

from numba import njit, prange, types

from . import threads
from .cache import compiled
from .calls import Frame, call_part


@njit(parallel=True, nogil=True)
def run_parts(kernel: int, frame: int, n_parts: int, n_threads: int) -> None:
    for thread in prange(n_threads):
        for part in range(thread * n_parts // n_threads, (thread + 1) * n_parts // n_threads):
            call_part(kernel, frame, part, thread)


@cache
def _cached_loop() -> Callable[..., None]:
    """`run_parts`, through our cache: Numba's own would not notice a change of CPU or source."""
    job = partial(compiled, run_parts.py_func, (types.intp,) * 4, parallel=True, nogil=True)
    return threads.compiling(job)


def run_in_parallel(kernel: int, frame: Frame, n_parts: int, n_threads: int) -> bool:
    """Returns False, having done nothing, if there is one part or another caller has the pool."""
    n_threads = min(n_threads, n_parts)
    if n_threads == 1:
        return False
    with threads.borrow_pool(n_threads) as borrowed:
        if borrowed:
            _cached_loop()(kernel, ctypes.addressof(frame), n_parts, n_threads)
        return borrowed
