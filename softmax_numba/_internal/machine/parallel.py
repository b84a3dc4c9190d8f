"""The one parallel loop. It runs the parts of any kernel, which it knows only by address."""

import ctypes
from functools import cache, partial

import numpy as np
from numba import njit, prange, types
from numba.extending import intrinsic

from ..types import Array
from . import threads
from .cache import load
from .calls import Frame, call_part
from .simd import Ir, Typed


@intrinsic
def _take_next(_: Typed, counter: Typed, thread: Typed) -> Typed:
    """counter[0], raised by one atomically. `thread` keeps Numba from hoisting the call."""

    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> Ir:
        cell = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", cell, context.get_constant(types.intp, 1), "monotonic")

    return types.intp(counter, thread), emit


@njit(parallel=True, nogil=True)
def run_parts(kernel: int, frame: int, results: Array, n_threads: int) -> float:
    """Let each thread take the next part until none is left. Return the sum of their results."""
    n_parts = len(results)
    taken = np.zeros(1, np.intp)
    for thread in prange(n_threads):
        part = _take_next(taken, thread)  # so that a slow core holds up no other
        while part < n_parts:
            results[part] = call_part(kernel, frame, part, thread)
            part = _take_next(taken, thread)
    total = 0.0
    for part in range(n_parts):  # in order, so that the threads do not affect it
        total += results[part]
    return total


@cache
def compile_loop() -> None:
    threads.start_pool()  # or else Numba would, and change the process's settings
    word = types.intp
    threads.compiling(partial(load, run_parts, (word, word, types.float64[::1], word)))


def run_in_parallel(kernel: int, frame: Frame, n_parts: int, n_threads: int) -> float | None:
    """Return the sum of the parts' results; or None, having done nothing, if the pool is in use."""
    n_threads = min(n_threads, n_parts)
    with threads.borrow_pool(n_threads) as borrowed:
        if not borrowed:
            return None
        compile_loop()
        return run_parts(kernel, ctypes.addressof(frame), np.empty(n_parts), n_threads)
