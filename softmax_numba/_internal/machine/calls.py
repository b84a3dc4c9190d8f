"""Calls a kernel from Python, through a frame that holds a word for each of its arguments.

Numba's own way into a function would take as long to compile as most kernels do. One way in serves
them all: every argument is a word or a record of words, which LLVM passes word by word, and a C
function ignores the words after its last.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .cache import native
from .simd import POINTER, Ir, Typed, address, at, emit_load
from .unstable import emit_indirect_call, unpack_tuple

# In place of an item size. A record's fields follow it.
INTEGER, ANY_SIZE, RECORD, END = range(4)
_C_CONTIGUOUS = 0x38  # PyBUF_C_CONTIGUOUS

Frame: TypeAlias = Any
_WORD, _INTP, _WORDS = ctypes.c_ssize_t, types.intp, types.CPointer(types.intp)
MAX_WORDS = 40  # after them is room for a Py_buffer, whose words 0 and 3 are data and item size
new_frame: Callable[[], Frame] = _WORD * (MAX_WORDS + 16)

_tuple_size = types.ExternalFunction("PyTuple_Size", _INTP(_INTP))
_tuple_item = types.ExternalFunction("PyTuple_GetItem", _INTP(_INTP, _INTP))
_as_integer = types.ExternalFunction("PyNumber_AsSsize_t", _INTP(_INTP, _INTP))
_get_buffer = types.ExternalFunction("PyObject_GetBuffer", types.intc(_INTP, _WORDS, types.intc))
_release_buffer = types.ExternalFunction("PyBuffer_Release", types.void(_WORDS))
_has_failed = types.ExternalFunction("PyErr_Occurred", _INTP())
_refuse = types.ExternalFunction("PyErr_BadArgument", types.intc())
_release_gil = types.ExternalFunction("PyEval_SaveThread", _INTP())
_take_gil = types.ExternalFunction("PyEval_RestoreThread", types.void(_INTP))


@intrinsic
def call_part(_: Typed, kernel: Typed, frame: Typed, part: Typed, thread: Typed) -> Typed:
    """`kernel` and `frame` are addresses."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        words = ir.ArrayType(args[1].type, MAX_WORDS)
        saved = emit_load(builder, builder.inttoptr(args[1], POINTER), words)
        return emit_indirect_call(
            builder, args[0], ir.DoubleType(), *args[2:], *unpack_tuple(builder, saved)
        )

    return types.float64(_INTP, _INTP, _INTP, _INTP), emit


def _enter(args: int, item_sizes: Any, frame: Any, kernel: int, n_parts: int) -> float:
    view, place, word = at(frame, MAX_WORDS), 0, 0
    for i in range(_tuple_size(args)):
        arg, is_record = _tuple_item(args, i), item_sizes[place] == RECORD
        place += is_record
        for field in range(_tuple_size(arg) if is_record else 1):
            value, wanted = _tuple_item(arg, field) if is_record else arg, item_sizes[place]
            if wanted == INTEGER:
                frame[word] = _as_integer(value, 0)
            elif wanted == END or _get_buffer(value, view, _C_CONTIGUOUS):
                return _refuse()
            else:
                frame[word], item_size = view[0], view[3]
                _release_buffer(view)
                if wanted != ANY_SIZE and wanted != item_size:
                    return _refuse()
            place, word = place + 1, word + 1
    if item_sizes[place] != END or _has_failed():
        return _refuse()
    result, state = 0.0, _release_gil()
    for part in range(n_parts):
        result += call_part(kernel, address(frame), part, 0)
    _take_gil(state)
    return result


@cache
def entrance() -> Callable[[tuple[Any, ...], bytes, Frame, int, int], float]:
    """enter(args, item sizes, frame, kernel, parts) fills the frame, and runs the parts in turn.

    It gives their results' sum, or raises a TypeError if the arguments do not match the sizes.
    """
    signature = types.float64(_INTP, types.CPointer(types.uint8), _WORDS, _INTP, _INTP)
    words = ctypes.py_object, ctypes.c_char_p, ctypes.c_void_p, _WORD, _WORD
    return ctypes.PYFUNCTYPE(ctypes.c_double, *words)(native(_enter, signature).address)
