"""A hint to the processor, so that a pass does not wait for memory."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from ..types import Array
from .cache import watch
from .compile import INLINED_OPTIONS
from .signatures import Typed

watch(__name__)

CACHE_LINE = 64  # bytes


def prefetch(array: Array, first: int, count: int) -> None:
    """Start fetching array.flat[first : first + count]. No place is out of bounds."""


@overload(prefetch, INLINED_OPTIONS, strict=False)
def _prefetch(array: Typed, first: Typed, count: Typed) -> Any:
    def compiled(array: Array, first: int, count: int) -> None:
        address = types.intp(array.ctypes.data) + first * array.itemsize
        end = address + count * array.itemsize
        address -= address % CACHE_LINE
        while address < end:
            _fetch_line(address)
            address += CACHE_LINE

    return compiled


@intrinsic
def _fetch_line(_: Typed, address: Typed) -> Typed:
    def emit(_: Typed, builder: Any, __: Typed, args: Any) -> None:
        pointer = builder.inttoptr(args[0], ir.IntType(8).as_pointer())
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind)
        builder.call(hint, [pointer, flag(0), flag(2), flag(1)])  # data, to be read, into level 2

    return types.void(types.intp), emit
