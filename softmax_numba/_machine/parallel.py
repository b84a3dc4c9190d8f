"""The one parallel loop. It runs the parts of any kernel, which it knows only by address."""

import ctypes
from collections.abc import Callable
from functools import cache, partial

from llvmlite import ir
from numba import njit, prange, types
from numba.extending import intrinsic

from . import threads
from .cache import compiled
from .calls import Frame
from .simd import Ir, Typed
from .unstable import emit_indirect_call


@njit(parallel=True, nogil=True)
def run_parts(entry: int, kernel: int, frame: int, n_parts: int, n_threads: int) -> None:
    for thread in prange(n_threads):
        first, stop = thread * n_parts // n_threads, (thread + 1) * n_parts // n_threads
        _enter(entry, kernel, frame, first, stop, thread)


@intrinsic
def _enter(_: Typed, a: Typed, b: Typed, c: Typed, d: Typed, e: Typed, f: Typed) -> Typed:
    """Call the `Entry` at address `a` with the other five."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        return emit_indirect_call(builder, args[0], ir.DoubleType(), *args[1:])

    return types.float64(*[types.intp] * 6), emit


@cache
def _cached_loop() -> Callable[..., None]:
    job = partial(compiled, run_parts.py_func, (types.intp,) * 5, parallel=True, nogil=True)
    return threads.compiling(job)


def run_in_parallel(entry: int, kernel: int, frame: Frame, n_parts: int, n_threads: int) -> bool:
    """Returns False, having done nothing, if there is one part or another caller has the pool."""
    n_threads = min(n_threads, n_parts)
    if n_threads == 1:
        return False
    with threads.borrow_pool(n_threads) as borrowed:
        if borrowed:
            _cached_loop()(entry, kernel, ctypes.addressof(frame), n_parts, n_threads)
        return borrowed
