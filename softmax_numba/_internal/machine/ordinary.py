"""Compiles ordinary Numba functions of arrays, on first use and through our disk cache.

Numba would copy a helper into each caller and optimise it again there, at every level of calls.
That takes three times as long as compiling each once, and calling it by its address, as is done
here. An exception still reaches Python, such as the IndexError of NUMBA_BOUNDSCHECK=1.
"""

from collections.abc import Callable, Iterator
from functools import cache
from types import FunctionType, ModuleType
from typing import Annotated, Any, TypeAlias, TypeVar, get_args, get_origin

from numba import config, njit, types
from numba.extending import lower_builtin, type_callable

from ..types import Array
from . import lapack, threads
from .cache import OPTIONS, define_symbol, load, unique_name
from .references import Reference
from .simd import Ir, Typed
from .unstable import CALLED_FROM_PYTHON, QuickCompiler, emit_numba_call

Function = TypeVar("Function", bound=Callable[..., Any])

# Annotations give a compiled function its signature. Every array is writable and C-contiguous.
Vector: TypeAlias = Annotated[Array, types.float64[::1]]
Grid: TypeAlias = Annotated[Array, types.float64[:, ::1]]
Stack: TypeAlias = Annotated[Array, types.float64[:, :, ::1]]
Positions: TypeAlias = Annotated[Array, types.intp[::1]]
ShortPositions: TypeAlias = Annotated[Array, types.int32[::1]]
ShortVector: TypeAlias = Annotated[Array, types.float32[::1]]

_SCALARS = {int: types.intp, float: types.float64, bool: types.boolean, None: types.void}
_helpers: dict[Callable[..., Any], bool] = {}  # whether each may reorder its sums


def helper(function: Function, may_reorder: bool = False) -> Function:
    """Let compiled code call a function. Called from Python, it runs as Python."""
    _helpers[function] = may_reorder
    signature = _helper_signature(function)

    def typer(*_: Typed) -> Typed:
        return signature

    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> Ir:
        return emit_numba_call(context, builder, _symbol(function), signature, args)

    typer.__wrapped__ = function  # type: ignore[attr-defined]  # Numba reads the parameters
    type_callable(function)(lambda _: typer)
    lower_builtin(function, types.VarArg(types.Any))(emit)
    return function


def summing(function: Function) -> Function:
    """A `helper` whose sums may be taken in any order, so that they can use vector instructions."""
    return helper(function, may_reorder=True)


class compiled:
    """A function that Python calls, which releases the GIL. `py_func` is the same, uncompiled."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function
        self.__doc__ = function.__doc__
        self._jitted: Any = None

    def __call__(self, *args: Any) -> Any:
        if self._jitted is None:
            self.compile()
        return self._jitted(args)

    def compile(self) -> None:
        """Make the function ready to call, from the cache or from the source."""
        threads.compiling(self._load)

    def _load(self) -> None:
        if self._jitted is not None:  # another thread was first
            return
        function = self.py_func
        lapack.link()
        if function not in _helpers:
            helper(function)
        _link(function)
        shell = FunctionType(_shell.__code__, {"_function": function}, function.__name__)
        shell.__module__ = function.__module__
        jitted = njit(
            shell, nogil=True, pipeline_class=QuickCompiler, **OPTIONS | CALLED_FROM_PYTHON
        )
        *parameters, _returned = function.__annotations__.values()
        load(jitted, (types.BaseTuple.from_types(tuple(map(_numba_type, parameters))),))
        jitted.disable_compile()  # an array of another type is then a TypeError
        self._jitted = jitted


_function: Any = None  # each copy of `_shell` has its own


def _shell(args: tuple[Any, ...]) -> Any:
    """What Numba wraps for Python, so that the function itself is compiled only once."""
    return _function(*args)


@cache
def _link(function: Callable[..., Any]) -> None:
    """Compile a helper, after those that it calls."""
    for callee in _callees(function):
        _link(callee)
    define_symbol(_symbol(function), function, _helper_signature(function), _helpers[function])


def _symbol(function: Callable[..., Any]) -> str:
    return unique_name(function, (_helper_signature(function), config.BOUNDSCHECK))


def _callees(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    names = function.__code__.co_names
    values = [function.__globals__.get(name) for name in names]
    modules = [value for value in values if isinstance(value, ModuleType)]
    values += [vars(module).get(name) for module in modules for name in names]
    return (value for value in values if isinstance(value, FunctionType) and value in _helpers)


def _helper_signature(function: Callable[..., Any]) -> Typed:
    *parameters, returned = map(_numba_type, function.__annotations__.values())
    passed = [Reference(p) if isinstance(p, types.BaseNamedTuple) else p for p in parameters]
    return returned(*passed)


def _numba_type(annotation: Any) -> Typed:
    if get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    if get_origin(annotation) is tuple:
        return types.Tuple([_numba_type(item) for item in get_args(annotation)])
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    fields = [_numba_type(field) for field in annotation.__annotations__.values()]
    return types.BaseTuple.from_types(fields, annotation)
