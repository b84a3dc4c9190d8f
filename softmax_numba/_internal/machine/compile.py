"""The kinds of compiled function. Each body is compiled once, on first use, for each precision.

Numba copies a callee into every caller and optimises it again there. A `routine` is instead called
by its address, so it is loaded before its callers are. Annotations give every signature, and hold
only integers and pointers, which compile several times faster than arrays.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args

import numpy as np
from numba import from_dtype, types
from numba.extending import lower_builtin, register_jitable, type_callable

from . import threads
from .cache import OPTIONS, c_function, define_symbol, unique_name
from .calls import ANY_FLOATS, END, MAX_WORDS, entrance, new_frame
from .parallel import run_in_parallel
from .parameters import Parameter, mismatch, parameters_of
from .simd import Ir, Typed
from .unstable import INLINE, emit_numba_call

# Pointers. Python passes C-contiguous arrays for them.
Reals: TypeAlias = Annotated[Any, "to numbers in the kernel's precision"]
Doubles: TypeAlias = Annotated[Any, "to float64"]
Ints: TypeAlias = Annotated[Any, "to intp"]
Indices: TypeAlias = Annotated[Any, "to int32"]
AnyReals: TypeAlias = Annotated[Any, "to the bytes of float32s or float64s"]

Function: TypeAlias = Callable[..., Any]
Record = TypeVar("Record", bound=type)
Known: TypeAlias = dict[Any, Typed]  # the Numba type of each annotation, for one kernel

_PRECISIONS = np.dtype(np.float64), np.dtype(np.float32)
_POINTEES = {Doubles: types.float64, AnyReals: types.uint8, Ints: types.intp, Indices: types.int32}
_FIXED: Known = {int: types.intp, float: types.float64, None: types.void}
_FIXED |= {name: types.CPointer(pointee) for name, pointee in _POINTEES.items()}

inlined: Callable[[Function], Any] = register_jitable(**OPTIONS, **INLINE)


class _Symbol(NamedTuple):
    """A routine that has been compiled for some argument types."""

    name: str
    signature: Typed


_versions: dict[Function, tuple[Function, ...]] = {}  # of each routine
_symbols: dict[tuple[Function, Typed], _Symbol] = {}
_storages: set[type] = set()


def storage(record: Record) -> Record:
    """Marks a record as one way to hold X. A kernel is compiled for the one that it is given."""
    _storages.add(record)
    return record


def routine(*versions: Function) -> Any:
    """A function for compiled code to call. Of several versions, the annotations pick one."""

    def handle() -> None:
        """Stands for the routine in its callers' source."""

    def symbol(argument_types: Typed) -> _Symbol:
        return _symbols[handle, tuple(map(types.unliteral, argument_types))]

    def result(*args: Typed) -> Typed:
        return symbol(args).signature.return_type

    def lower(context: Typed, builder: Ir, signature: Typed, args: Ir) -> Ir:
        callee = symbol(signature.args)
        return emit_numba_call(context, builder, callee.name, callee.signature, args)

    result.__wrapped__ = versions[0]  # type: ignore[attr-defined]  # Numba reads the parameters
    type_callable(handle)(lambda _: result)
    lower_builtin(handle, types.VarArg(types.Any))(lower)
    _versions[handle] = versions
    return handle


def _signature(function: Function, known: Known) -> Typed:
    """Return the signature that the annotations give, or None if they name another storage."""
    *args, returned = (_resolve(a, known) for a in function.__annotations__.values())
    return None if None in args else returned(*args)


def _resolve(annotation: Any, known: Known) -> Typed:
    for option in (annotation, *get_args(annotation)):
        if option in known:
            return known[option]
    return None if annotation in _storages else _record(annotation, known)


def _record(record: type, known: Known) -> Typed:
    fields = [known[field] for field in record.__annotations__.values()]
    return types.BaseTuple.from_types(fields, record)


def _define_routines(function: Function, known: Known) -> None:
    """Compile the routines that a function calls, each after its own."""
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    for handle in filter(callable, named):
        for version in _versions.get(handle, ()):
            signature = _signature(version, known)
            if signature is not None and (handle, signature.args) not in _symbols:
                name = unique_name(version, signature)
                _define_routines(version, known)
                define_symbol(name, version, signature)
                _symbols[handle, signature.args] = _Symbol(name, signature)


class Variant(NamedTuple):
    """What a kernel is compiled for."""

    holder: type  # of its first argument: a storage, or an array
    precision: Any  # a NumPy dtype


class _MachineCode(NamedTuple):
    address: int
    parameters: list[Parameter]
    kinds: bytes  # of those parameters
    enter: Callable[..., float]


class Kernel:
    """A function that Python calls, whose first two parameters are a part and a thread.

    Python gives the others, and says how many parts there are and how many threads may run them.
    The first that it gives, or that record's first field, is an array in the kernel's precision.
    """

    def __init__(self, function: Function, precisions: Sequence[Any] = _PRECISIONS) -> None:
        self._function = function
        self._precisions = precisions
        self._name = function.__name__
        self._compiled: dict[Variant, _MachineCode] = {}

    def __call__(self, *args: Any, n_parts: int = 1, n_threads: int = 1) -> float:
        """Run the parts, and return the sum of their results if the kernel returns a float."""
        code = self.compile(self._variant_for(args))
        frame = new_frame()
        try:
            if n_threads > 1 and n_parts > 1:
                code.enter(args, code.kinds, frame, code.address, 0)  # only fills the frame
                result = run_in_parallel(code.address, frame, n_parts, n_threads)
                if result is not None:
                    return result
            return code.enter(args, code.kinds, frame, code.address, n_parts)
        except TypeError:
            raise mismatch(self._name, code.parameters, args) from None

    def variants(self) -> Iterator[Variant]:
        """Yield all that the kernel can be compiled for."""
        _part, _thread, first, *_ = self._function.__annotations__.values()
        storages = [option for option in (first, *get_args(first)) if option in _storages]
        for holder in storages or [np.ndarray]:
            for precision in self._precisions:
                yield Variant(holder, precision)

    def compile(self, variant: Variant) -> _MachineCode:
        """Return the machine code for a variant, from memory, from the cache or from the source."""
        code = self._compiled.get(variant)
        if code is None:
            code = threads.compiling(partial(self._load_variant, variant))
            self._compiled[variant] = code
        return code

    def _variant_for(self, args: tuple[Any, ...]) -> Variant:
        first = args[0]
        is_stored = type(first) in _storages
        array = first[0] if is_stored else first
        if not isinstance(array, np.ndarray) or array.dtype not in _PRECISIONS:
            raise mismatch(self._name, [Parameter("its first argument", ANY_FLOATS)], [array])
        return Variant(type(first) if is_stored else np.ndarray, array.dtype)

    def _load_variant(self, variant: Variant) -> _MachineCode:
        if variant not in self.variants():
            given = f"{variant.holder.__name__} of {variant.precision}"
            raise TypeError(f"The kernel {self._name} cannot start with {given}.")
        known = _FIXED | {Reals: types.CPointer(from_dtype(variant.precision))}
        if variant.holder in _storages:
            known[variant.holder] = _record(variant.holder, known)
        _part, _thread, *names, _return = self._function.__annotations__
        signature = _signature(self._function, known)
        parameters: list[Parameter] = []
        for name, numba_type in zip(names, signature.args[2:], strict=True):
            parameters += parameters_of(self._name, name, numba_type)
        assert len(parameters) <= MAX_WORDS
        kinds = bytes([parameter.kind for parameter in parameters] + [END])
        _define_routines(self._function, known)
        address = c_function(self._function, signature).address
        return _MachineCode(address, parameters, kinds, entrance())


def kernel(function: Function) -> Kernel:
    """Make a kernel that works in float32 and in float64."""
    return Kernel(function)


def float64_kernel(function: Function) -> Kernel:
    """Make a kernel that works in float64 alone."""
    return Kernel(function, [np.dtype(np.float64)])
