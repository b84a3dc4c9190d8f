"""Calls a kernel from Python, through a frame that holds a word for each of its arguments.

Numba's own way into a function would take as long to compile as most kernels do.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from numba import types
from numba.extending import intrinsic

from . import threads
from .cache import native
from .simd import Ir, Typed, emit_load
from .unstable import emit_indirect_call, unpack_tuple

INTEGER, ANY_SIZE = 0, 1  # in place of an item size
_C_CONTIGUOUS = 0x38  # PyBUF_C_CONTIGUOUS

Frame: TypeAlias = Any
_WORD, _INTP, _WORDS = ctypes.c_ssize_t, types.intp, types.CPointer(types.intp)
_new_frame = _WORD * 64
_new_view = _WORD * 16  # a Py_buffer: its data is word 0, and its item size word 3

_tuple_size = types.ExternalFunction("PyTuple_Size", _INTP(_INTP))
_tuple_item = types.ExternalFunction("PyTuple_GetItem", _INTP(_INTP, _INTP))
_as_integer = types.ExternalFunction("PyNumber_AsSsize_t", _INTP(_INTP, _INTP))
_get_buffer = types.ExternalFunction("PyObject_GetBuffer", types.intc(_INTP, _WORDS, types.intc))
_release_buffer = types.ExternalFunction("PyBuffer_Release", types.void(_WORDS))


class Entry(NamedTuple):
    """Runs parts of a kernel: (its address, frame, first part, end of the parts, thread)."""

    address: int
    call: Callable[..., float]


def pack(args: tuple[Any, ...], item_sizes: bytes) -> Frame:
    """The arrays must outlive the frame."""
    values: list[Any] = []
    for arg in args:
        values += arg if isinstance(arg, tuple) else (arg,)
    frame, view = _new_frame(), _new_view()
    if len(values) != len(item_sizes) or _packer()(tuple(values), item_sizes, frame, view):
        raise TypeError("A kernel was given arguments of the wrong number or precision.")
    return frame


def _pack(values: int, item_sizes: Any, frame: Any, view: Any) -> int:
    for i in range(_tuple_size(values)):
        value = _tuple_item(values, i)
        if item_sizes[i] == INTEGER:
            frame[i] = _as_integer(value, 0)
        elif _get_buffer(value, view, _C_CONTIGUOUS):
            return 1
        else:
            frame[i], item_size = view[0], view[3]
            _release_buffer(view)
            if item_sizes[i] != ANY_SIZE and item_sizes[i] != item_size:
                return 1
    return 0


@cache
def _packer() -> Callable[..., int]:
    signature = _INTP(_INTP, types.CPointer(types.uint8), _WORDS, _WORDS)
    address = threads.compiling(lambda: native(_pack, signature).address)
    arguments = ctypes.py_object, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p
    return ctypes.PYFUNCTYPE(_WORD, *arguments)(address)  # type: ignore[no-any-return]


@intrinsic
def _call(_: Typed, address: Typed, frame: Typed, part: Typed, thread: Typed) -> Typed:
    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> Ir:
        saved = unpack_tuple(
            builder, emit_load(builder, args[1], context.get_value_type(frame.dtype))
        )
        return emit_indirect_call(
            builder, args[0], context.get_value_type(types.float64), *args[2:], *saved
        )

    return types.float64(address, frame, part, thread), emit


def _enter(address: int, frame: Any, first: int, stop: int, thread: int) -> float:
    result = 0.0
    for part in range(first, stop):
        result = _call(address, frame, part, thread)
    return result


def entry_for(signature: Typed) -> Entry:
    frame = types.CPointer(types.Tuple(signature.args[2:]))
    address = native(_enter, types.float64(_INTP, frame, _INTP, _INTP, _INTP)).address
    arguments = _WORD, ctypes.c_void_p, _WORD, _WORD, _WORD
    return Entry(address, ctypes.CFUNCTYPE(ctypes.c_double, *arguments)(address))
