"""Compiles each function once, keeps it on disk, and lets other compiled code call it by address.

Stock Numba copies a callee into every caller and optimises it again there, at every level of
calls, which takes four times as long. This is only an accelerator: no kernel depends on it. It is
the one file that uses Numba's private names, and importing it fails if any is missing.
"""

import hashlib
import pickle
from collections.abc import Callable, Sequence
from functools import cache
from inspect import signature as parameters_of
from types import FunctionType
from typing import Any

from llvmlite import binding, ir
from llvmlite.binding import create_pass_builder, create_pipeline_tuning_options
from numba import config, njit, types
from numba.core.callconv import CPUCallConv
from numba.core.cgutils import alloca_once_value, get_or_insert_function
from numba.core.codegen import CPUCodegen, JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUTargetOptions
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)
from numba.misc.appdirs import AppDirs

from .cache import Cache, software, watch
from .signatures import Typed, signatures

Function = Callable[..., Any]
Options = dict[str, Any]
Ir = Any  # an LLVM value or builder

# Compiled code allocates nothing, so it goes without reference counts, on which threads would
# contend. What Python never calls needs no wrapper, which would double its time to compile.
# And Numba's rewrites are for array expressions, of which there are none.
_CALLED_FROM_PYTHON = {"_nrt": False, "no_rewrites": True, "no_cfunc_wrapper": True}
_CALLED_BY_ADDRESS = _CALLED_FROM_PYTHON | {"no_cpython_wrapper": True}
_INLINED = _CALLED_BY_ADDRESS | {"forceinline": True}

_PRIVATE_ATTRIBUTES: dict[type, Sequence[str]] = {
    CPUCallConv: ["call_function", "get_function_type", "return_status_propagate"],
    CPUCodegen: ["create_library", "magic_tuple"],
    JITCodeLibrary: ["enable_object_caching", "get_pointer_to_function"],
    CompileResult: ["_rebuild", "_reduce"],
    CPUTargetOptions: list(_INLINED),
    Dispatcher: ["add_overload"],
}
for _owner, _names in _PRIVATE_ATTRIBUTES.items():
    if not all(hasattr(_owner, name) for name in _names):
        raise ImportError(f"Numba's {_owner.__name__} lacks one of {_names}.")

watch(__name__)
disk = Cache(AppDirs(appname="numba", appauthor=False).user_cache_dir)
_loaded: dict[str, Any] = {}  # each symbol's compiled function, which lasts as long as the process
_callees: list[list[str]] = []  # the symbols called by each function that is now being compiled


def register(handle: Function, versions: Sequence[Function], options: Options) -> None:
    """Make a call of `handle`, in compiled code, a call of the version that takes its arguments."""

    @cache
    def cases() -> dict[Typed, Function]:
        return {
            _by_reference(signature): version
            for version in versions
            for signature in signatures(version, (types.float64, types.float32))
        }

    def typing(context: Typed) -> Function:
        def typer(*args: Typed) -> Typed:
            fitting = (case for case in cases() if all(map(context.can_convert, args, case.args)))
            return next(fitting, None)

        typer.__signature__ = parameters_of(versions[0])  # type: ignore[attr-defined]
        return typer

    def emit(context: Typed, builder: Ir, signature: Typed, args: Ir) -> Ir:
        function = cases()[signature.replace(pysig=None)]
        symbol = _compile(function, signature, options | _CALLED_BY_ADDRESS)
        _callees[-1].append(symbol)
        convention = context.call_conv
        kind = convention.get_function_type(signature.return_type, signature.args)
        callee = get_or_insert_function(builder.module, kind, symbol)
        status, result = convention.call_function(
            builder, callee, signature.return_type, signature.args, args
        )
        with builder.if_then(status.is_error, likely=False):  # such as a failed check of an index
            convention.return_status_propagate(builder, status)
        return result

    type_callable(handle)(typing)
    lower_builtin(handle, types.VarArg(types.Any))(emit)


def shell_for(function: Function, options: Options) -> Any:
    """Return a dispatcher that does nothing but call the function, which is then a helper too."""
    name = function.__name__ + "_in_parallel" * options["parallel"]
    handle = FunctionType(function.__code__, {})
    register(handle, [function], options)
    namespace = {"__name__": function.__module__, "_function": handle}
    return njit(FunctionType(_shell.__code__, namespace, f"{name}_from_python"))


_function: Any = None  # each copy of `_shell` has its own


def _shell(*args: Any) -> Any:
    return _function(*args)


def compile_shell(dispatcher: Any, signature: Typed) -> None:
    """Do as `dispatcher.compile(signature)` would."""
    packed = signature.return_type(types.BaseTuple.from_types(signature.args))
    with global_compiler_lock:
        symbol = _compile(dispatcher.py_func, packed, _CALLED_FROM_PYTHON | {"nogil": True})
        dispatcher.add_overload(_loaded[symbol])


def _compile(function: Function, signature: Typed, options: Options) -> str:
    """Make a function ready to call, from the disk or from its source. Return its symbol."""
    module = function.__module__
    variant = f"{signature} {options.get('parallel', False)}"
    identity = f"{_machine()} {software(module)} {module} {variant}"
    symbol = f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    if _load(symbol):
        return symbol
    # Numba makes its own symbols from the name, and those of other processes must not clash.
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = symbol
    jitted = njit(renamed, pipeline_class=_QuickCompiler, **options)
    _callees.append([])
    try:
        jitted.compile(signature)
    finally:
        callees = _callees.pop()
    (compiled,) = jitted.overloads.values()
    assert not compiled.library.has_dynamic_globals, "it holds an address of this process"
    disk.write(symbol, pickle.dumps((callees, dumps(compiled._reduce()))))
    _define(symbol, compiled)
    return symbol


def _load(symbol: str) -> bool:
    """Load a function from the disk, after all that it calls. Return whether that worked."""
    if symbol in _loaded:
        return True
    stored = disk.read(symbol)
    if stored is None:
        return False
    callees, machine_code = pickle.loads(stored)
    if not all(map(_load, callees)):
        return False
    context = cpu_target.target_context
    context.refresh()
    _define(symbol, CompileResult._rebuild(context, *pickle.loads(machine_code)))
    return True


def _define(symbol: str, compiled: Any) -> None:
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    binding.add_symbol(symbol, address)
    _loaded[symbol] = compiled


@cache
def _machine() -> str:
    """Return the architecture, system, CPU and features that Numba compiles for."""
    return f"{cpu_target.target_context.codegen().magic_tuple()} {config.BOUNDSCHECK}"


class _QuickCompiler(Compiler):
    """Numba's pipeline with one round of LLVM's optimisation in place of three.

    It does not unroll loops either, which would add half to the time and gain nothing here.
    """

    def define_pipelines(self) -> Any:
        codegen = self.state.targetctx.codegen()
        library = codegen.create_library(self.state.func_id.func_qualname)

        def only_set_layout(module: Any) -> None:
            module.data_layout = str(codegen.target_data)

        def optimise() -> None:
            tuning = create_pipeline_tuning_options(speed_level=2)
            tuning.loop_vectorization = True
            tuning.loop_interleaving = True
            tuning.slp_vectorization = True  # for the octets of `core/sparse.py`
            tuning.loop_unrolling = False
            builder = create_pass_builder(codegen._tm, tuning)
            builder.getModulePassManager().run(library._final_module, builder)

        library.enable_object_caching()
        library._optimize_functions = only_set_layout
        if hasattr(codegen, "_tm") and hasattr(library, "_final_module"):
            library._optimize_final_module = optimise
        self.state.library = library
        return super().define_pipelines()


INLINED = _INLINED | {"pipeline_class": _QuickCompiler}


# Numba would copy every word of every array in a NamedTuple, at each call and each attribute, and
# LLVM takes seconds to optimise those copies away. So helpers get a pointer to it.


def _by_reference(signature: Typed) -> Typed:
    return signature.return_type(*map(_referred_to, signature.args))


def _referred_to(kind: Typed) -> Typed:
    return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


class _Reference(types.Type):
    """A pointer to a `record`, which is Numba's type for a NamedTuple."""

    def __init__(self, record: Typed) -> None:
        self.record = record
        super().__init__(f"reference({record})")

    def can_convert_from(self, context: Typed, other: Typed) -> Typed:
        return Conversion.safe if other == self.record else None

    def field_type(self, name: str) -> Typed:
        return _referred_to(self.record[self.record.fields.index(name)])


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Typed, reference: _Reference) -> None:
        pointer = manager.lookup(reference.record).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Typed:
        return reference.field_type(name) if name in reference.record.fields else None


@lower_getattr_generic(_Reference)
def _read_field(_: Typed, builder: Ir, reference: _Reference, pointer: Ir, name: str) -> Ir:
    index = ir.IntType(32)
    field = builder.gep(pointer, [index(0), index(reference.record.fields.index(name))])
    return field if isinstance(reference.field_type(name), _Reference) else builder.load(field)


@lower_cast(types.BaseNamedTuple, _Reference)
def _refer_to(_: Typed, builder: Ir, __: Typed, ___: Typed, record: Ir) -> Ir:
    return alloca_once_value(builder, record)
