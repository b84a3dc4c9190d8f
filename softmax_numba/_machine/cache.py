"""Compiles a function for one signature, through Numba's disk cache."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from numba import cfunc, config, njit

from .simd import CPU, Typed
from .unstable import BARE

# Full fastmath would assume that nothing is NaN, and NaN is how bad input is noticed.
OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", **BARE}


@cache
def _sources() -> str:
    package = Path(__file__).parents[1]
    files = sorted([*package.glob("_core/*.py"), *package.glob("_machine/*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def unique_name(function: Callable[..., Any], signature: Typed) -> str:
    """Numba names cache files after the function, and watches only that function's own file.

    A name for each signature and CPU keeps processes and machines apart, and the hash of the
    sources retires stale code.
    """
    identity = f"{_sources()} {CPU} {function.__module__} {signature}"
    return f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


@cache
def native(function: Callable[..., Any], signature: Typed) -> Typed:
    """Compiled with C's calling convention, and kept for as long as the process lives."""
    if config.DISABLE_JIT:
        raise RuntimeError(
            "softmax_numba cannot run with NUMBA_DISABLE_JIT set: its kernels use vector "
            "instructions that Python cannot interpret. Unset the variable."
        )
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = unique_name(function, signature)
    return _through_cache(twin, lambda cached: cfunc(signature, cache=cached, **OPTIONS)(twin))


def load(jitted: Typed, signature: Typed) -> None:
    """Compile an `njit` function in place."""

    def compile_it(cached: bool) -> None:
        if cached:
            jitted.enable_caching()
        jitted.compile(signature)

    jitted.py_func.__qualname__ = unique_name(jitted.py_func, signature)
    _through_cache(jitted.py_func, compile_it)


def _through_cache(function: Callable[..., Any], compile_it: Callable[[bool], Typed]) -> Typed:
    try:
        try:
            return compile_it(True)
        except Exception:  # a damaged entry, which can raise anything: clear it
            njit(cache=True)(function).recompile()
            return compile_it(True)
    except (OSError, RuntimeError):  # nowhere to write
        return compile_it(False)
