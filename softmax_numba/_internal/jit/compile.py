"""The decorators of compiled code. Each is stock Numba with our options, compiled on first use.

    @kernel     Python calls it: `njit(nogil=True)`. `@kernel_in_both_precisions` adds float32
    @helper     compiled code calls it: `register_jitable`
    @summing    a helper whose sums may be taken in any order, so that they vectorise
    @inlined    a helper of a few numbers, which must not stop its caller's loop from vectorising

`linking.py` makes the same functions several times quicker to compile, and keeps them on disk. It
needs Numba's private names, and is left out if any is missing. Compiled code allocates nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

import numba
import numpy as np
from numba import config, njit, typeof, types
from numba.extending import is_jitted, overload, register_jitable

from . import cache, threads
from .signatures import Typed, signatures

try:
    from . import linking
except ImportError:
    linking = None  # type: ignore[assignment]

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that nothing is NaN, and NaN is how bad input is noticed.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy"}
_SUMMING_OPTIONS = _OPTIONS | {"fastmath": {"contract", "reassoc"}}
INLINED_OPTIONS = _OPTIONS | (linking.INLINED if linking else {})

for _module in __name__, signatures.__module__:
    cache.watch(_module)

_NO_POOL = nullcontext(False)

kernels: list["Kernel"] = []  # all that have been defined
before_loading: list[Callable[[], None]] = []  # jobs that must precede any machine code


def helper(function: Function, options: dict[str, Any] = _OPTIONS) -> Function:
    """Let compiled code call a function. Called from Python, it runs as Python."""
    cache.watch(function.__module__)
    if linking:
        linking.register(function, [function], options)
    else:
        register_jitable(**options)(function)
    return function


def summing(function: Function) -> Function:
    return helper(function, _SUMMING_OPTIONS)


def inlined(function: Function) -> Function:
    cache.watch(function.__module__)
    register_jitable(**INLINED_OPTIONS)(function)
    return function


def by_first_argument(*versions: Callable[..., Any]) -> Callable[..., Any]:
    """Make one helper of several functions. The class of the first argument picks among them."""
    by_class = {next(iter(version.__annotations__.values())): version for version in versions}

    def call(first: Any, *rest: Any) -> Any:
        return by_class[type(first)](first, *rest)

    for version in versions:
        cache.watch(version.__module__)
    if linking:
        linking.register(call, versions, _OPTIONS)
    else:
        overload(call, _OPTIONS, strict=False)(lambda first, *_: by_class[first.instance_class])
    return call


class Kernel:
    """A function that Python calls. `py_func` is the same, uncompiled.

    One that is already `@njit(parallel=True)` gains a serial twin, in which `prange` is `range`.
    That serves small inputs, Dask's tasks, a forked child, and a caller that finds the pool in use.
    """

    def __init__(self, function: Any, precisions: tuple[Typed, ...]) -> None:
        self.py_func = getattr(function, "py_func", function)
        self.__doc__ = self.py_func.__doc__
        self._serial = _Entry(self.py_func, precisions)
        # An exception inside `prange` would be lost, and with it a failed check of an index.
        has_threads = is_jitted(function) and not config.BOUNDSCHECK
        self._parallel = _Entry(function, precisions) if has_threads else None
        cache.watch(self.py_func.__module__)
        kernels.append(self)

    def __call__(self, *args: Any, n_threads: int = 1) -> Any:
        if config.DISABLE_JIT:
            with np.errstate(all="ignore"):  # compiled code does not warn either
                return self.py_func(*args)
        wants_pool = n_threads > 1 and self._parallel is not None
        with threads.borrow_pool(n_threads) if wants_pool else _NO_POOL as has_pool:
            entry = self._parallel if has_pool and self._parallel else self._serial
            if entry.compiled:
                try:
                    return entry.dispatcher(*args)
                except TypeError:  # it has not been compiled for these types
                    pass
            entry.compile(entry.signature_for(args))
            return entry.dispatcher(*args)

    def compilations(self) -> Iterator[Callable[[], None]]:
        """Yield a job for each storage and precision, serial and parallel."""
        for entry in filter(None, (self._serial, self._parallel)):
            for signature in entry.signatures():
                yield partial(entry.compile, signature)


def kernel(function: Any) -> Kernel:
    return Kernel(function, (types.float64,))


def kernel_in_both_precisions(function: Any) -> Kernel:
    return Kernel(function, (types.float64, types.float32))


def require_saved() -> None:
    """Raise OSError unless all that this process has compiled is now on disk."""
    if not linking:
        raise OSError(
            f"softmax_numba cannot save machine code with Numba {numba.__version__}, so each "
            "process compiles what it needs. Upgrade softmax-numba, or install an older Numba."
        )
    linking.disk.require_saved()


class _Entry:
    """The machine code of a kernel, serial or parallel, for the signatures needed so far."""

    def __init__(self, function: Any, precisions: tuple[Typed, ...]) -> None:
        self._function = function
        self._is_parallel = is_jitted(function)
        self._py_func = function.py_func if self._is_parallel else function
        self._precisions = precisions
        self.dispatcher: Any = None
        self.compiled: set[Typed] = set()

    def signatures(self) -> list[Typed]:
        return signatures(self._py_func, self._precisions)

    def signature_for(self, args: tuple[Any, ...]) -> Typed:
        found = [typeof(arg) for arg in args]
        for signature in self.signatures():
            pairs = zip(found, signature.args, strict=True)
            if all(one == wanted or _are_numbers(one, wanted) for one, wanted in pairs):
                return signature
        raise TypeError(f"The kernel {self._py_func.__name__} cannot take {found}.")

    def compile(self, signature: Typed) -> None:
        if self._is_parallel:
            threads.start_pool()  # or else Numba would, and change the process's settings
        threads.compiling(partial(self._add, signature))

    def _add(self, signature: Typed) -> None:
        if signature in self.compiled:  # another thread was first
            return
        for job in before_loading:
            job()
        self.dispatcher = self.dispatcher or self._new_dispatcher()
        if linking:
            linking.compile_shell(self.dispatcher, signature)
        else:
            self.dispatcher.disable_compile(False)
            self.dispatcher.compile(signature)
        self.dispatcher.disable_compile()  # or it would compile on a thread that must hear Ctrl-C
        self.compiled.add(signature)

    def _new_dispatcher(self) -> Any:
        if linking:
            return linking.shell_for(self._py_func, _OPTIONS | {"parallel": self._is_parallel})
        return self._function if self._is_parallel else njit(self._function, nogil=True, **_OPTIONS)


def _are_numbers(*kinds: Typed) -> bool:
    return all(isinstance(kind, types.Number | types.Boolean) for kind in kinds)
