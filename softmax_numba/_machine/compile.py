"""Compile options, the disk cache, and the choice between a kernel's serial and parallel twins."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numba import njit, typeof, types
from numba.extending import register_jitable

from . import threads

# Full fastmath would assume that nothing is NaN, and NaN is how bad input is noticed.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy"}

# Helpers allocate nothing, so they go without reference counts, on which threads would contend.
HELPER_OPTIONS = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Unlike njit, register_jitable does not compile again for each literal argument.
helper: Callable[[Callable[..., Any]], Any] = register_jitable(**HELPER_OPTIONS)
inlined: Callable[[Callable[..., Any]], Any] = register_jitable(**HELPER_OPTIONS, forceinline=True)


class Kernel:
    """A function called from Python, compiled on first use for each set of argument types.

    Its last `n_outputs` arguments are written. All other arrays are typed read-only, so that
    writable and read-only inputs share machine code. Every array is C-contiguous.
    """

    def __init__(self, function: FunctionType, n_outputs: int) -> None:
        self._function = function
        self._n_outputs = n_outputs
        self._variants: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *args: Any, n_threads: int = 1) -> Any:
        if n_threads > 1:
            with threads.borrow_pool(n_threads) as borrowed:
                if borrowed:
                    return self._variant(args, parallel=True)(*args)
        return self._variant(args, parallel=False)(*args)

    def _variant(self, args: tuple[Any, ...], parallel: bool) -> Any:
        # The first argument, a tuple when it is a matrix, and the outputs decide all other types.
        n_inputs = len(args) - self._n_outputs
        deciding = (args[0] if type(args[0]) is tuple else args[:1]) + args[n_inputs:]
        key = (parallel, *[part.dtype for part in deciding if isinstance(part, np.ndarray)])
        if key not in self._variants:
            signature = (*map(_read_only, args[:n_inputs]), *map(typeof, args[n_inputs:]))
            job = partial(_compile, self._function, signature, parallel)
            self._variants[key] = threads.interruptibly(job)
        return self._variants[key]


def kernel(n_outputs: int) -> Callable[[Any], Kernel]:
    return partial(Kernel, n_outputs=n_outputs)


def _read_only(value: Any) -> Any:
    if isinstance(value, tuple):
        return types.Tuple([_read_only(part) for part in value])
    if isinstance(value, np.ndarray):
        return typeof(value).copy(readonly=True)
    return typeof(value)


@cache
def _sources() -> bytes:
    return b"".join(
        path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("_[cm][oa][rc]*/*.py"))
    )


def _compile(function: FunctionType, signature: tuple[Any, ...], parallel: bool) -> Any:
    # Numba names cache files after the function and watches only that function's own file.
    # One name a variant keeps twins and processes apart; the sources' hash retires stale code.
    digest = hashlib.sha256(_sources() + repr((signature, parallel)).encode()).hexdigest()
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__name__}_{digest[:16]}"
    jit = partial(njit, parallel=parallel, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    try:
        try:
            return jit([signature], cache=True)(twin)
        except Exception:  # a damaged entry, which can raise anything: clear it
            jit(cache=True)(twin).recompile()
            return jit([signature], cache=True)(twin)
    except (OSError, RuntimeError):  # nowhere to write
        return jit([signature])(twin)
