"""Everything we use of Numba and llvmlite that they do not promise to keep.

Look here first after an upgrade. If any of it is missing, importing the library fails with one
error that names it.
"""

from importlib import import_module
from operator import attrgetter
from typing import Any

import numba
from llvmlite import ir


def _private(module: str, name: str) -> Any:
    try:
        return attrgetter(name)(import_module(module))
    except (ImportError, AttributeError):
        raise ImportError(
            f"softmax_numba needs {module}.{name}, which Numba {numba.__version__} does not have. "
            "Upgrade softmax-numba, or install a Numba from 0.62 to 0.68."
        ) from None


# For writing intrinsics.
alloca_once_value = _private("numba.core.cgutils", "alloca_once_value")
for_range = _private("numba.core.cgutils", "for_range")
get_or_insert_function = _private("numba.core.cgutils", "get_or_insert_function")
unpack_tuple = _private("numba.core.cgutils", "unpack_tuple")
# Intrinsics call these on the context that they are given.
for _method in ("cast", "get_constant", "get_value_type", "make_array"):
    _private("numba.core.base", f"BaseContext.{_method}")

# For calling a compiled function by its address.
for _method in ("call_function", "get_function_type", "return_status_propagate"):
    _private("numba.core.callconv", f"CPUCallConv.{_method}")
_private("numba.core.codegen", "JITCodeLibrary.get_pointer_to_function")

# For a type of our own.
AttributeTemplate = _private("numba.core.typing.templates", "AttributeTemplate")
Conversion = _private("numba.core.typeconv", "Conversion")

# For the disk cache.
CFunc = _private("numba.core.ccallback", "CFunc")
NullCache = _private("numba.core.caching", "NullCache")
AppDirs = _private("numba.misc.appdirs", "AppDirs")
dumps = _private("numba.core.serialize", "dumps")
reduce_compiled = _private("numba.core.compiler", "CompileResult._reduce")
rebuild_compiled = _private("numba.core.compiler", "CompileResult._rebuild")

# Compiled code allocates nothing, so it goes without reference counts, on which threads would
# contend. What Python never calls needs no wrapper, which would double its time to compile.
# And Numba's rewrites are for array expressions, of which there are none.
BARE = {"_nrt": False, "no_cpython_wrapper": True, "no_rewrites": True}
NO_WRAPPERS = {"no_cfunc_wrapper": True}
CALLED_FROM_PYTHON = NO_WRAPPERS | {"no_cpython_wrapper": False}
INLINE = NO_WRAPPERS | {"forceinline": True}
for _option in BARE | INLINE:
    _private("numba.core.cpu", f"CPUTargetOptions.{_option}")


_Compiler: Any = _private("numba.core.compiler", "Compiler")
_private("numba.core.codegen", "CPUCodegen.create_library")


class QuickCompiler(_Compiler):
    """Numba's pipeline without LLVM's first round of optimisation, which a later one repeats."""

    def define_pipelines(self) -> Any:
        codegen = self.state.targetctx.codegen()

        def only_set_layout(module: Any) -> None:
            module.data_layout = str(codegen.target_data)

        library = codegen.create_library(self.state.func_id.func_qualname)
        library.enable_object_caching()
        library._optimize_functions = only_set_layout
        self.state.library = library
        return super().define_pipelines()


def set_cache(compiler: Any, cache: Any) -> None:
    """Give a `CFunc`, or an `njit` function, another cache than Numba's own."""
    compiler._cache = cache


def address_of(jitted: Any) -> int:
    """Return where the machine code is, of an `njit` function that has one signature."""
    (compiled,) = jitted.overloads.values()
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def emit_numba_call(context: Any, builder: Any, name: str, signature: Any, args: Any) -> Any:
    """Call a symbol that has Numba's own calling convention, and pass on any exception."""
    convention = context.call_conv
    kind = convention.get_function_type(signature.return_type, signature.args)
    callee = get_or_insert_function(builder.module, kind, name)
    status, result = convention.call_function(
        builder, callee, signature.return_type, signature.args, args
    )
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return result


def emit_indirect_call(builder: Any, address: Any, result: Any, *args: Any) -> Any:
    """llvmlite can call only through a typed pointer. This is the one that we make."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.inttoptr(address, ir.PointerType(kind)), args)
