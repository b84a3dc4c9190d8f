"""The kinds of compiled function. Each body is compiled once, on first use, for each precision.

Numba copies a callee into every caller and optimises it again there. A `routine` is instead called
by its address, so it is loaded before its callers are. Annotations give every signature, and hold
only integers and pointers, which compile several times faster than arrays.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args

from llvmlite import binding
from numba import from_dtype, types
from numba.extending import lower_builtin, register_jitable, type_callable

from . import threads
from .cache import OPTIONS, native, unique_name
from .calls import ANY_SIZE, END, INTEGER, MAX_WORDS, RECORD, entrance, new_frame
from .parallel import run_in_parallel
from .simd import Ir, Typed, emit_call
from .unstable import INLINE

# Pointers. Python passes C-contiguous arrays for them.
Reals: TypeAlias = Annotated[Any, "to numbers in the kernel's precision"]
Doubles: TypeAlias = Annotated[Any, "to float64"]
Singles: TypeAlias = Annotated[Any, "to float32"]
Ints: TypeAlias = Annotated[Any, "to intp"]
Indices: TypeAlias = Annotated[Any, "to int32"]
Bytes: TypeAlias = Annotated[Any, "to anything"]

Function: TypeAlias = Callable[..., Any]
Record = TypeVar("Record", bound=type)
Known: TypeAlias = dict[Any, Typed]  # the Numba type of each annotation, for one kernel

_POINTEES = {Doubles: types.float64, Singles: types.float32, Bytes: types.uint8}
_POINTEES |= {Ints: types.intp, Indices: types.int32}
_FIXED: Known = {int: types.intp, float: types.float64, None: types.void}
_FIXED |= {name: types.CPointer(pointee) for name, pointee in _POINTEES.items()}

inlined: Callable[[Function], Any] = register_jitable(**OPTIONS, **INLINE)
_versions: dict[Function, tuple[Function, ...]] = {}
_symbols: dict[tuple[Function, Typed], tuple[Typed, str]] = {}
_storages: set[type] = set()


def storage(record: Record) -> Record:
    """Marks a record as one way to hold X. A kernel is compiled for the one that it is given."""
    _storages.add(record)
    return record


def routine(*versions: Function) -> Any:
    """A function for compiled code to call. Of several versions, the annotations pick one."""

    def name() -> None: ...

    def result(*args: Typed) -> Typed:
        return _symbols[name, tuple(map(types.unliteral, args))][0]

    def lower(context: Typed, builder: Ir, signature: Typed, args: Ir) -> Ir:
        returned, symbol = _symbols[name, tuple(map(types.unliteral, signature.args))]
        return emit_call(builder, symbol, context.get_value_type(returned), *args)

    result.__wrapped__ = versions[0]  # type: ignore[attr-defined]  # Numba reads the parameters
    type_callable(name)(lambda _: result)
    lower_builtin(name, types.VarArg(types.Any))(lower)
    _versions[name] = versions
    return name


def _signature(function: Function, known: Known) -> Typed:
    """None if the function takes another storage's record."""
    *args, returned = (_resolve(a, known) for a in function.__annotations__.values())
    return None if None in args else returned(*args)


def _resolve(annotation: Any, known: Known) -> Typed:
    for option in (annotation, *get_args(annotation)):
        if option in known:
            return known[option]
    return None if annotation in _storages else _record(annotation, known)


def _record(record: type, known: Known) -> Typed:
    return types.NamedTuple([known[field] for field in record.__annotations__.values()], record)


def _load(function: Function, known: Known) -> int:
    """The function's address, once the routines that it calls are loaded."""
    for name in filter(callable, map(function.__globals__.get, function.__code__.co_names)):
        for version in _versions.get(name, ()):
            signature = _signature(version, known)
            if signature is not None and (name, signature.args) not in _symbols:
                symbol = unique_name(version, signature)
                binding.add_symbol(symbol, _load(version, known))
                _symbols[name, signature.args] = signature.return_type, symbol
    return int(native(function, _signature(function, known)).address)


class _Variant(NamedTuple):
    address: int
    item_sizes: bytes  # of each value that Python passes
    enter: Callable[..., float]


class Kernel:
    """A function that Python calls, whose first two parameters are a part and a thread.

    Python gives the others, and says how many parts there are and how many threads may run them.
    The first that it gives, or that record's first field, is an array in the kernel's precision.
    """

    def __init__(self, function: Function) -> None:
        self._function = function
        self._variants: dict[tuple[type, Any], _Variant] = {}

    def __call__(self, *args: Any, n_parts: int = 1, n_threads: int = 1) -> float:
        """The sum over the parts, if the kernel is annotated to return a float."""
        first = args[0]
        key = type(first), (first[0] if isinstance(first, tuple) else first).dtype
        variant = self._variants.get(key)
        if variant is None:
            variant = self._variants[key] = threads.compiling(partial(self._compile, *key))
        (address, item_sizes, enter), frame = variant, new_frame()
        if n_threads > 1 and n_parts > 1:
            enter(args, item_sizes, frame, address, 0)
            if (result := run_in_parallel(address, frame, n_parts, n_threads)) is not None:
                return result
        return enter(args, item_sizes, frame, address, n_parts)

    def _compile(self, first: type, precision: Any) -> _Variant:
        known = _FIXED | {Reals: types.CPointer(from_dtype(precision))}
        if issubclass(first, tuple):
            known[first] = _record(first, known)
        signature, sizes = _signature(self._function, known), []
        for kind in signature.args[2:]:
            sizes += [RECORD] * isinstance(kind, types.BaseTuple)
            for field in kind if isinstance(kind, types.BaseTuple) else [kind]:
                size = INTEGER if field == types.intp else field.dtype.bitwidth // 8
                sizes.append(ANY_SIZE if field == known[Bytes] else size)
        assert len(sizes) <= MAX_WORDS
        return _Variant(_load(self._function, known), bytes([*sizes, END]), entrance())


kernel: Callable[[Function], Kernel] = Kernel
