"""Everything we use of Numba and llvmlite that they do not promise to keep.

Intrinsics also call `cast`, `get_constant` and `get_value_type` on the context they are given.
Look here first after an upgrade.
"""

from typing import Any

from llvmlite import ir
from numba.core.cgutils import alloca_once_value, for_range, get_or_insert_function, unpack_tuple

__all__ = ["alloca_once_value", "for_range", "get_or_insert_function", "unpack_tuple"]

# Compiled code allocates nothing, so it goes without reference counts, on which threads would
# contend. What Python never calls needs no wrapper, which would double its time to compile.
BARE = {"_nrt": False, "no_cpython_wrapper": True}
INLINE = {"no_cfunc_wrapper": True, "forceinline": True}


def emit_indirect_call(builder: Any, address: Any, result: Any, *args: Any) -> Any:
    """llvmlite can call only through a typed pointer. This is the one that we make."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.inttoptr(address, ir.PointerType(kind)), args)
