"""The kinds of compiled function. Each body is compiled once, on first use, for each precision.

Numba copies a callee into every caller and optimises it again there. A `routine` is instead called
by its address, so it must be loaded before its callers are: its annotations give its signature.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any, TypeAlias, get_args

import numpy as np
from llvmlite import binding
from numba import cfunc, typeof, types
from numba.extending import lower_builtin, register_jitable, type_callable

from . import threads
from .cache import compiled, unique_name
from .parallel import launch_parts, parallel_loop
from .simd import Ir, Typed, emit_call
from .unstable import BARE

# Pointers: to numbers in the kernel's precision, to float64, and to intp.
Reals: TypeAlias = Annotated[Any, "reals"]
Doubles: TypeAlias = Annotated[Any, "doubles"]
Ints: TypeAlias = Annotated[Any, "ints"]
# C-contiguous arrays. Inputs are typed read-only, so that one compilation serves both sorts.
Input: TypeAlias = Annotated[Any, "input"]
Output: TypeAlias = Annotated[Any, "output"]

# Full fastmath would assume that nothing is NaN, and NaN is how bad input is noticed.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy"}
_FIXED = {int: types.intp, float: types.float64, bool: types.boolean, None: types.void}
_FIXED |= {Doubles: types.CPointer(types.float64), Ints: types.CPointer(types.intp)}
_FRAME_WORDS = 256  # room for a parallel kernel's arguments

Function: TypeAlias = Callable[..., Any]
Known: TypeAlias = dict[Any, Typed]  # the Numba type of each annotation, for one kernel

inlined: Callable[[Function], Any] = register_jitable(
    **_OPTIONS, **BARE, no_cfunc_wrapper=True, forceinline=True
)
_versions: dict[Function, tuple[Function, ...]] = {}
_symbols: dict[tuple[Function, Typed], tuple[Typed, str]] = {}


def routine(*versions: Function) -> Any:
    """A function for compiled code to call. Of several versions, the annotations pick one."""

    def name() -> None: ...

    def result(*args: Typed) -> Typed:
        return _symbols[name, tuple(map(types.unliteral, args))][0]

    def lower(context: Typed, builder: Ir, signature: Typed, args: Ir) -> Ir:
        returned, symbol = _symbols[name, tuple(map(types.unliteral, signature.args))]
        return emit_call(builder, symbol, context.get_value_type(returned), *args)

    # Numba wants a typer with as many named parameters as the call has.
    type_callable(name)(lambda _: _with_parameters(result, versions[0]))
    lower_builtin(name, types.VarArg(types.Any))(lower)
    _versions[name] = versions
    return name


def _with_parameters(function: Function, like: Function) -> Function:
    wrapper = partial(function)
    wrapper.__wrapped__ = like  # type: ignore[attr-defined]
    return wrapper


def _resolve(annotation: Any, known: Known) -> Typed:
    """The Numba type, or None for a record that this kernel does not have."""
    for option in (annotation, *get_args(annotation)):
        if option in known:
            return known[option]
    fields = [known.get(field) for field in annotation.__annotations__.values()]
    return None if None in fields else types.BaseTuple.from_types(fields, annotation)


def _load_routines(caller: Function, known: Known) -> None:
    for name in map(caller.__globals__.get, caller.__code__.co_names):
        for version in _versions.get(name, ()) if callable(name) else ():
            *args, returned = (_resolve(a, known) for a in version.__annotations__.values())
            if None not in args and (name, tuple(args)) not in _symbols:
                _load_routines(version, known)
                symbol = unique_name(version, returned(*args))
                binding.add_symbol(symbol, _address(version, returned(*args)))
                _symbols[name, tuple(args)] = returned, symbol


@cache
def _native(function: Function, signature: Typed) -> Typed:
    return compiled(function, signature, cfunc, **_OPTIONS, **BARE)


def _address(function: Function, signature: Typed) -> int:
    return int(_native(function, signature).address)


def _type_of(value: Any, is_output: bool = False) -> Typed:
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(part) for part in value], type(value))
    if isinstance(value, np.ndarray):
        return typeof(value).copy(layout="C", readonly=not is_output)
    return typeof(value)


class Kernel:
    """A function that Python calls. The types of its first argument decide all the others.

    That argument is an array in the kernel's precision, or a record that starts with one.
    """

    def __init__(self, function: Function) -> None:
        self._function = function
        self._variants: dict[Any, Any] = {}

    def __call__(self, *args: Any) -> Any:
        return self._variant(args)(*args)

    def _variant(self, args: tuple[Any, ...]) -> Any:
        first = args[0]
        key = (
            (type(first), first[0].dtype, first[1].dtype)
            if isinstance(first, tuple)
            else first.dtype
        )
        if key not in self._variants:
            self._variants[key] = threads.compiling(partial(self._prepare, args))
        return self._variants[key]

    def _prepare(self, args: tuple[Any, ...]) -> Any:
        annotations = list(self._function.__annotations__.values())[-1 - len(args) : -1]
        kinds = [_type_of(arg, a is Output) for arg, a in zip(args, annotations, strict=True)]
        first = kinds[0][0] if isinstance(args[0], tuple) else kinds[0]
        records = {type(a): k for a, k in zip(args, kinds, strict=True) if isinstance(a, tuple)}
        _load_routines(self._function, _FIXED | records | {Reals: types.CPointer(first.dtype)})
        return self._compile(kinds)

    def _compile(self, kinds: list[Typed]) -> Any:
        return compiled(self._function, tuple(kinds), nogil=True, no_cfunc_wrapper=True, **_OPTIONS)


class ParallelKernel(Kernel):
    """A kernel that does one part of a job. Its first two parameters are the part and the thread.

    Python gives the others, and says how many parts there are and how many threads may run them.
    """

    def __call__(self, *args: Any, n_parts: int = 1, n_threads: int = 1) -> None:
        launch, address = self._variant(args)
        plain = tuple([tuple(arg) if isinstance(arg, tuple) else arg for arg in args])
        frame = np.empty(_FRAME_WORDS, np.intp)
        if n_threads > 1 and n_parts > 1:
            with threads.borrow_pool(n_threads) as borrowed:
                if borrowed:
                    entry = launch(address, plain, frame, 0)
                    return parallel_loop()(entry, frame, n_parts, min(n_threads, n_parts))
        launch(address, plain, frame, n_parts)

    def _compile(self, kinds: list[Typed]) -> Any:
        address = _address(self._function, types.void(types.intp, types.intp, *kinds))
        # Only plain tuples convert to read-only. In memory they are the same as records.
        plain = [types.Tuple(list(k)) if isinstance(k, types.BaseTuple) else k for k in kinds]
        signature = types.intp, types.Tuple(plain), types.intp[::1], types.intp
        return compiled(launch_parts, signature, nogil=True, no_cfunc_wrapper=True), address


kernel: Callable[[Function], Kernel] = Kernel
parallel_kernel: Callable[[Function], ParallelKernel] = ParallelKernel
