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


def set_cache(compiler: Any, cache: Any) -> None:
    """Give a `CFunc`, or an `njit` function, another cache than Numba's own."""
    compiler._cache = cache


def emit_indirect_call(builder: Any, address: Any, result: Any, *args: Any) -> Any:
    """llvmlite can call only through a typed pointer. This is the one that we make."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.inttoptr(address, ir.PointerType(kind)), args)
